//! Which actions go to a remote executor.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use data_rules::{DataProvenance, Node, Tag};

use super::Action;

/// The properties that a worker has to have, sorted as the API asks.
pub(crate) type Platform = BTreeSet<(String, String)>;

/// A target with any of these tags needs something that only this machine has.
const LOCAL_TAGS: [Tag; 6] =
    [Tag::NoRemote, Tag::UsesCargo, Tag::NoSandbox, Tag::RealFilesystem, Tag::RequiresNetwork, Tag::Exclusive];

#[derive(Clone)]
pub(crate) struct RemotePlacement {
    pub(crate) platform: Platform,
    /// Whether the user has promised that the platform changes whenever the workers do.
    pub(crate) is_said_to_be_pinned: bool,
    /// The user's variables whose values may leave this machine.
    pub(crate) sent_variables: BTreeSet<OsString>,
    pub(crate) root: PathBuf,
    /// The reason why no action of this command may go to a remote executor.
    pub(crate) refusal: Option<&'static str>,
}

impl RemotePlacement {
    /// Returns the platform that represents the workers in the cache key of `action`, or the reason why `action` has to
    /// run locally. An outline gets the same answer as its action.
    pub(crate) fn of(&self, action: &Action) -> Result<Platform, String> {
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
            // A pass that was cached under `--remote-platform-pinned` must not be reused once the flag is dropped.
            let promise = self.is_said_to_be_pinned.then(|| ("--remote-platform-pinned".to_owned(), "true".to_owned()));
            return Ok(self.platform.iter().cloned().chain(promise).collect());
        })
    }

    /// True if the platform changes whenever the workers' programs and libraries do, so it can represent them in a key.
    pub(crate) fn pins_workers(&self) -> bool {
        self.is_said_to_be_pinned || self.platform.iter().any(|(_, value)| names_image_by_digest(value))
    }
}

/// True if `value` ends like a reference to a container image by digest: `IMAGE@sha256:HEX`.
fn names_image_by_digest(value: &str) -> bool {
    let digest = value.rsplit_once('@').and_then(|(_, digest)| digest.split_once(':'));
    digest.is_some_and(|(function, hex)| {
        matches!((function, hex.len()), ("sha256", 64) | ("sha512", 128))
            && hex.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

/// The files that the `entries` name singly. Files that come with a folder or a glob are left out.
pub(crate) fn files_named_by(entries: &[DataProvenance]) -> BTreeSet<PathBuf> {
    let mut named = BTreeSet::new();
    for DataProvenance { entry, files, .. } in entries {
        // A link brings two paths, its own and its target's.
        let paths: Vec<_> = files.leaves().take(3).collect();
        let is_named = |path: &&PathBuf| {
            let before = path.file_name().and_then(|name| entry.strip_suffix(name.to_str()?));
            before.is_some_and(|before| before.is_empty() || before.ends_with(['/', ':']))
        };
        let is_link = |path: &PathBuf| matches!(files.get(path), Some(Node::Link(_)));
        let is_one_file =
            paths.iter().filter(is_named).any(|path| paths.len() == 1 || (paths.len() == 2 && is_link(path)));
        if is_one_file && !entry.contains('*') {
            named.extend(paths);
        }
    }
    named
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_digest_names_an_image() {
        let hex = "0123456789abcdef".repeat(4);
        assert!(names_image_by_digest(&format!("docker://debian:12@sha256:{hex}")));
        for value in ["docker://debian:latest", "debian@sha256:DIGEST", "debian@sha256:0123", &hex, "pool@2:1"] {
            assert!(!names_image_by_digest(value), "{value}");
        }
    }
}
