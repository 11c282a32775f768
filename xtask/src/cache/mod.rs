//! Caches of passes and of compiled units. Each is reused only while all that its run could see is unchanged.
//!
//! The inputs that are known before a run make the cache key. The inputs that only the run reveals are stored with the
//! pass, and each look-up checks that they are unchanged.

mod action_cache;
mod blur;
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
mod tracker;
mod units;

pub(crate) use action_cache::{ActionCache, CacheMiss, LOOK_UPS, RemoteTraffic};
pub(crate) use entry::ActionCacheEntry;
pub(crate) use folder::CacheFolder;
pub(crate) use history::History;
pub(crate) use key::{KeyedAction, is_about_built_files};
pub(crate) use local::{FIRST_RUN, LocalCache};
pub(crate) use path_sharing::PathSharing;
pub(crate) use places::WellKnownFolders;
pub(crate) use redaction::{SHORTEST_SECRET, SHORTEST_UNNAMED};
#[cfg(feature = "remote-cache")]
pub(crate) use remote::RemoteCache;
pub(crate) use tracker::{InputTracker, UncacheableReason, is_coverage};
pub(crate) use units::{
    BuildSummary, RestoreMode, UnitCache, UnitCacheOptions, UnitFate, UnitKeys, UnitReport, UnitStatus,
    variables_read_by,
};
