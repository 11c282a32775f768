//! Finds what has changed in a project, with a git repository that is kept outside the project.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{self, Shell};

pub(super) struct Snapshots<'a> {
    shell: &'a Shell,
    root: PathBuf,
    store: PathBuf,
}

pub(super) struct Change {
    pub(super) path: PathBuf,
    pub(super) lines_added: usize,
}

impl<'a> Snapshots<'a> {
    pub(super) fn of(shell: &'a Shell, root: &Path, store: &Path) -> Result<Self> {
        shell::stdout(shell.command("git").args(["init", "--quiet", "--bare"]).arg(store))?;
        Ok(Self { shell, root: root.to_owned(), store: store.to_owned() })
    }

    /// Takes a snapshot of the project's files, without build folders, and returns the id of its git tree.
    pub(super) fn take(&self) -> Result<String> {
        shell::stdout(self.git().args(["add", "--all", "--force", "--", ".", ":(exclude,glob)**/target/**"]))?;
        Ok(shell::stdout(self.git().arg("write-tree"))?.trim_end().to_owned())
    }

    pub(super) fn changes(&self, from: &str, to: &str) -> Result<Vec<Change>> {
        let listed = shell::stdout(self.git().args(["diff", "--numstat", "--no-renames", "-z", from, to]))?;
        let change = |line: &str| {
            let (added, rest) = line.split_once('\t')?;
            // Git counts no lines in a binary file.
            Some(Change { path: rest.split_once('\t')?.1.into(), lines_added: added.parse().unwrap_or(0) })
        };
        listed.split_terminator('\0').map(change).collect::<Option<_>>().context("cannot read what `git diff` printed")
    }

    fn git(&self) -> Command {
        let mut git = self.shell.command("git");
        git.env("GIT_DIR", &self.store).env("GIT_WORK_TREE", &self.root).current_dir(&self.root);
        git
    }
}
