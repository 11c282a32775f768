//! Plain data that every stage shares: actions, which describe what to run, and their results.

pub(crate) mod cases;
mod control;
mod denied_resource;
pub(crate) mod libtest;
pub(crate) mod output;
mod placement;
mod request;
mod result;
mod runfiles;
mod scratch;
mod shard;
mod subject;
mod untracked;
pub(crate) mod written;

pub(crate) use control::{OnOutput, RunControl, RunPurpose, SLOW_EVERY};
pub(crate) use denied_resource::{DeniedResource, LocalServerAddress};
#[cfg(remote_execution)]
pub(crate) use placement::Platform;
pub(crate) use placement::{RemotePlacement, files_named_by};
pub(crate) use request::{AccessGrant, Action, ActionOutline, Env, VisibleSources, absolute};
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(crate) use result::MissingPath;
#[cfg(target_os = "linux")]
pub(crate) use result::VariableUse;
pub(crate) use result::{AccessLog, ActionResult, NameLookUps, RunHints, Termination, TouchKind, Touches};
pub(crate) use runfiles::{COPIES, INDEX, REPO_MAPPING, Runfiles, RunfilesRoot, holds_copies, manifest_of, tree_of};

pub(crate) use scratch::{ScratchFolders, TARGET_TMP, WRITTEN};
pub(crate) use shard::{Shard, ShardingPlan};
pub(crate) use subject::TestOrGenruleId;
pub(crate) use untracked::{Cure, Untracked};
