//! Plain data that every stage shares: what is to run, and what came of it.

pub(crate) mod cases;
mod control;
pub(crate) mod output;
mod request;
mod result;
mod runfiles;
mod scratch;
mod subject;

pub(crate) use control::{Control, OnOutput, Purpose};
pub(crate) use request::{Action, Env, Grant, Outline, Sources, absolute};
pub(crate) use result::{AccessLog, ActionResult, Hints, Names, Termination, Touch, Touches};
pub(crate) use runfiles::{COPIES, INDEX, Mount, REPO_MAPPING, Runfiles, holds_copies, manifest_of, tree_of};
#[cfg(target_os = "linux")]
pub(crate) use scratch::TARGET_TMP;
pub(crate) use scratch::{Scratch, WRITTEN};
pub(crate) use subject::Subject;
