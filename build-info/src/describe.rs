//! What a stamp says to people: links, a short revision and text for `--version`.

use crate::BuildInfo;
use crate::remote::{Forge, Remote};

const SHORT_LENGTH: usize = 7;

impl BuildInfo {
    /// The link to the commit, on any forge that is known or was named in `Cargo.toml`.
    pub fn commit_url(&self) -> Option<String> {
        self.link().map(|(_, url)| url)
    }

    /// The link to the commit, if the remote is on GitHub or on a host that `Cargo.toml` names as a GitHub server.
    pub fn github_commit_url(&self) -> Option<String> {
        self.link().filter(|(forge, _)| *forge == Forge::GitHub).map(|(_, url)| url)
    }

    /// The abbreviated commit, such as `1a2b3c4`, or `1a2b3c4*` if the repository was dirty.
    pub fn short_revision(&self) -> Option<String> {
        let short: String = self.git_commit.chars().take(SHORT_LENGTH).collect();
        (!short.is_empty()).then(|| short + if self.repo_dirty { "*" } else { "" })
    }

    /// The version and short revision on one line, for `-V`. An example is `1.2.0 (1a2b3c4*)`.
    pub fn short_description(&self) -> String {
        let version = if self.version.is_empty() { "unknown version" } else { &self.version };
        self.short_revision().map_or_else(|| version.to_owned(), |revision| format!("{version} ({revision})"))
    }

    /// The short description, and below it a line for each known fact: text for `--version`.
    pub fn long_description(&self) -> String {
        let dirty = if self.repo_dirty && !self.git_commit.is_empty() { " (with uncommitted changes)" } else { "" };
        let facts = [
            ("commit", format!("{}{dirty}", self.git_commit)),
            ("url", self.commit_url().unwrap_or_default()),
            ("describe", self.git_describe.clone()),
            ("branch", self.git_branch.clone()),
            ("target", self.target.clone()),
            ("profile", self.profile.clone()),
            ("features", self.features.join(", ")),
            ("rustc", self.rustc_version.clone()),
        ];
        let known = facts.iter().filter(|(_, value)| !value.is_empty());
        known.fold(self.short_description(), |text, (name, value)| {
            format!("{text}\n{name}: {}", value.replace(char::is_control, " "))
        })
    }

    fn link(&self) -> Option<(Forge, String)> {
        let remote = Remote::parse(&self.git_remote_url)?;
        let forge = Forge::named(&self.git_forge).or_else(|| remote.public_forge())?;
        Some((forge, remote.commit_url(forge, &self.git_commit)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stamp(remote: &str, forge: &str) -> BuildInfo {
        BuildInfo {
            version: "1.2.0".to_owned(),
            git_commit: "1a2b3c4d5e".to_owned(),
            git_branch: "two\nlines".to_owned(),
            git_remote_url: remote.to_owned(),
            git_forge: forge.to_owned(),
            repo_dirty: true,
            ..BuildInfo::default()
        }
    }

    #[test]
    fn descriptions_hold_what_is_known() {
        assert_eq!(BuildInfo::default().long_description(), "unknown version");
        assert_eq!(
            stamp("git@github.com:o/r.git", "").long_description(),
            "1.2.0 (1a2b3c4*)\ncommit: 1a2b3c4d5e (with uncommitted changes)\n\
             url: https://github.com/o/r/commit/1a2b3c4d5e\nbranch: two lines"
        );
    }

    #[test]
    fn a_named_forge_keeps_its_web_port_but_not_its_ssh_port() {
        let web = stamp("https://git.example.com:8443/a/b/c.git", "gitlab");
        assert_eq!(web.commit_url().unwrap(), "https://git.example.com:8443/a/b/c/-/commit/1a2b3c4d5e");
        assert_eq!(web.github_commit_url(), None);
        let ssh = stamp("ssh://git.example.com:2222/o/r", "github");
        assert_eq!(ssh.github_commit_url().unwrap(), "https://git.example.com/o/r/commit/1a2b3c4d5e");
    }
}
