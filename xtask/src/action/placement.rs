//! Which actions go to a remote executor.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use data_rules::Tag;

use super::Action;

/// The properties that a worker has to have, sorted as the API asks.
pub(crate) type Platform = BTreeSet<(String, String)>;

/// With each of these, a target needs something that only this machine has.
const LOCAL_TAGS: [Tag; 6] =
    [Tag::NoRemote, Tag::UsesCargo, Tag::NoSandbox, Tag::RealFilesystem, Tag::RequiresNetwork, Tag::Exclusive];

#[derive(Clone)]
pub(crate) struct Placement {
    pub(crate) platform: Platform,
    /// The user's variables whose values may leave this machine.
    pub(crate) sent_variables: BTreeSet<OsString>,
    pub(crate) root: PathBuf,
    /// Why nothing of this command goes.
    pub(crate) refusal: Option<&'static str>,
}

impl Placement {
    /// The platform that `action` runs on, or why it runs here. An outline gets the same answer as its action.
    pub(crate) fn of(&self, action: &Action) -> Result<&Platform, String> {
        let is_secret = |name: &&OsString| action.env.contains_key(*name) && !self.sent_variables.contains(*name);
        Err(if let Some(why) = self.refusal {
            why.to_owned()
        } else if let Some(tag) = LOCAL_TAGS.into_iter().find(|tag| action.has(*tag)) {
            format!("it is tagged `{tag}`")
        } else if action.is_doctest {
            "doctests need the Rust toolchain".to_owned()
        } else if !action.host_paths.is_empty() {
            "it has `host-paths`, or other paths outside the workspace".to_owned()
        } else if !action.cwd.starts_with(&self.root) {
            "its package lies outside the workspace's folder".to_owned()
        } else if action.env.contains_key(OsStr::new("LLVM_PROFILE_FILE")) {
            "this is a coverage run".to_owned()
        } else if let Some(name) = action.private.iter().find(is_secret).map(|name| name.display()) {
            format!(
                "it gets the variable {name}, which may be a secret; `--remote-env {name}` lets it leave this machine"
            )
        } else {
            return Ok(&self.platform);
        })
    }
}
