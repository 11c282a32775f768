//! Caches of passes. A pass is reused only while all that its run could see is unchanged.
//!
//! What is known before a run makes the key. What only the run can tell is kept with the pass, and
//! is checked at each look-up.

mod action_cache;
mod blur;
mod compiled;
mod digests;
mod discovered;
mod entry;
mod folder;
mod history;
mod input;
mod key;
mod local;
mod merkle;
mod path_sharing;
mod personal_text;
mod places;
mod process;
mod processor;
mod redaction;
#[cfg(feature = "remote-cache")]
mod remote;
mod scan;
mod source_keys;
mod tracker;
mod unit_site;

pub(crate) use action_cache::{ActionCache, Miss, Traffic};
pub(crate) use compiled::variables_read_by;
pub(crate) use entry::ActionCacheEntry;
pub(crate) use folder::CacheFolder;
pub(crate) use history::History;
pub(crate) use key::KeyedAction;
pub(crate) use local::{FIRST_RUN, LocalCache};
pub(crate) use path_sharing::PathSharing;
pub(crate) use places::Places;
pub(crate) use redaction::{SHORTEST_SECRET, SHORTEST_UNNAMED};
#[cfg(feature = "remote-cache")]
pub(crate) use remote::RemoteCache;
pub(crate) use source_keys::SourceKeys;
pub(crate) use tracker::{InputTracker, UncacheableReason, is_coverage};
