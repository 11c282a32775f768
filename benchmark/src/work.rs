//! The commands that are timed: how each is started, checked and undone.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::server::Server;
use crate::shell::Shell;
use crate::workspace::{DATA, Workspace, data_file};
use crate::{archive, disk};

/// One of the two things that a row compares: a kind of work in a workspace.
pub(crate) struct Side {
    pub(crate) work: Work,
    pub(crate) workspace: Workspace,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Work {
    Uncached,
    Traced,
    Cached,
    CachedAndBuilt,
    FreshCheckout,
    Downloaded,
    Restored,
    SandboxedNextest,
    FirstStage,
    Fetch,
    CargoTest,
    CargoNoRun,
    Nextest,
    Find,
    CopyAsLinks,
    Tar,
}

/// Where `cp -rs` writes, in the benchmark's folder.
const LINKS: &str = "links";
/// Holds the fresh checkouts, in the benchmark's folder.
const CHECKOUTS: &str = "checkouts";
/// Where `tar` writes, in the workspace.
const UNPACKED: &str = "unpacked";
/// The local cache of the runs that use the remote cache, in the benchmark's folder.
const OTHER_CACHE: &str = "cache/other";
/// Where `fetch` installs, in the benchmark's folder.
const ARCHIVES: &str = "cache/archives-v1";

impl Side {
    pub(crate) fn command(&self, shell: &Shell) -> Result<Command> {
        const JSON: &str = "--message-format=json";
        let mut root = self.workspace.root(shell);
        if self.work == Work::FreshCheckout {
            let name = format!("{:?}", std::time::SystemTime::UNIX_EPOCH.elapsed()?);
            let copy = shell.folder.join(CHECKOUTS).join(name);
            disk::copy_sources(&root, &copy)?;
            root = copy;
        }
        let mut command = shell.command(match self.work {
            Work::Find => "find",
            Work::CopyAsLinks => "cp",
            Work::Tar => "tar",
            _ => "cargo",
        });
        match self.work {
            Work::Uncached => command.args(["runfiles", "test", "--no-cache", JSON]),
            Work::Cached => command.args(["runfiles", "test", "--build=needed", JSON]),
            // Each fresh checkout is at a new path.
            Work::FreshCheckout => command
                .args(["runfiles", "test", "--build=needed", JSON])
                .env("CARGO_RUNFILES_PATH_INDEPENDENT", "true"),
            Work::CachedAndBuilt => command.args(["runfiles", "test", "--build=all", JSON]),
            Work::Traced => command.args(["runfiles", "test", "--no-cache", "--sandbox=trace", JSON]),
            // Only the warm-up has anything to upload.
            Work::Downloaded => command
                .args(["runfiles", "test", "--build=needed", JSON, "--remote-upload", "--remote-cache"])
                .args(shell.server.as_ref().map(Server::url))
                .env("CARGO_RUNFILES_CACHE_DIR", shell.folder.join(OTHER_CACHE)),
            Work::Restored => command.args(["runfiles", "cached", "check", "--workspace"]),
            Work::SandboxedNextest => command.args(["runfiles", "nextest"]),
            Work::FirstStage => command.args(["runfiles", "stage-runfiles", JSON]),
            Work::Fetch => command.args(["runfiles", "fetch"]),
            Work::Tar => command.args(["-xf", archive::FILE]).arg(format!("--one-top-level={UNPACKED}")),
            Work::CargoTest => command.arg("test"),
            Work::CargoNoRun => command.args(["test", "--no-run"]),
            Work::Nextest => command.args(["nextest", "run"]),
            Work::Find => command.args([DATA, "-printf", r"%s %T@\n"]),
            Work::CopyAsLinks => command.arg("-rs").arg(root.join(DATA)).arg(shell.folder.join(LINKS)),
        };
        command.current_dir(root);
        Ok(command)
    }

    /// Checks that a run that printed `stdout` did the work that the row names.
    pub(crate) fn check(&self, [stdout, stderr]: &[String; 2]) -> Result<()> {
        match (self.work, &self.workspace) {
            (Work::Restored, Workspace::Libraries(count)) => {
                ensure!(stderr.contains(&format!(" 0 units compiled, {count} restored")), "not every unit was restored")
            }
            (
                Work::Uncached
                | Work::Traced
                | Work::Cached
                | Work::CachedAndBuilt
                | Work::FreshCheckout
                | Work::Downloaded,
                workspace,
            ) => {
                let finished = events(stdout, "test-finished")?;
                let ran: Vec<_> = finished.iter().filter(|event| event["status"] != "skipped").collect();
                ensure!(!ran.is_empty(), "no target ran");
                if let Some(expected) = workspace.targets() {
                    ensure!(ran.len() == expected, "{} targets ran instead of {expected}", ran.len());
                }
                if self.work == Work::Downloaded {
                    let shared = events(stdout, "remote-cache")?;
                    ensure!(
                        shared.iter().any(|event| event["downloaded"] == ran.len()),
                        "not every result was downloaded"
                    );
                }
                ensure!(
                    self.work != Work::FreshCheckout || ran.iter().all(|event| event["built"] == false),
                    "a target was built"
                );
                let cached = !matches!(self.work, Work::Uncached | Work::Traced);
                for event in ran {
                    ensure!(
                        event["cached"] == cached,
                        "{} was {}cached",
                        event["id"],
                        if cached { "not " } else { "" }
                    );
                }
            }
            (Work::FirstStage, Workspace::Files(count)) => {
                let last = Path::new("_main").join(data_file(count - 1));
                ensure!(trees(stdout)?.iter().any(|tree| tree.join(&last).is_file()), "the data was not staged");
            }
            _ => {}
        }
        Ok(())
    }

    /// Removes what a run left behind that would let the next run skip its work.
    pub(crate) fn undo(&self, shell: &Shell, stdout: &str) -> Result<()> {
        match self.work {
            Work::FirstStage => trees(stdout)?.iter().try_for_each(|tree| {
                disk::remove(tree)?;
                disk::remove(&tree.with_extension("runfiles_manifest"))
            }),
            Work::Downloaded => ["results-v1", "blobs-v1"]
                .iter()
                .try_for_each(|bucket| disk::remove(&shell.folder.join(OTHER_CACHE).join(bucket))),
            Work::Restored => disk::remove(&self.workspace.root(shell).join("target")),
            Work::FreshCheckout => disk::remove(&shell.folder.join(CHECKOUTS)),
            Work::Fetch | Work::Tar => self.remove_unpacked(shell),
            Work::CopyAsLinks => disk::remove(&shell.folder.join(LINKS)),
            _ => Ok(()),
        }
    }

    /// Removes the unpacked archive. Fails if it is not there, because the run then did not do its work.
    fn remove_unpacked(&self, shell: &Shell) -> Result<()> {
        let folder = match self.work {
            Work::Tar => self.workspace.root(shell).join(UNPACKED),
            _ => shell.folder.join(ARCHIVES).read_dir()?.next().context("no archive was installed")??.path(),
        };
        let is_whole = matches!(self.workspace, Workspace::Archive(archive) if archive.is_unpacked_in(&folder));
        ensure!(is_whole, "{self}: the archive was not unpacked");
        disk::remove(&folder)
    }
}

impl fmt::Display for Side {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let work = match self.work {
            Work::Uncached => "`test --no-cache`",
            Work::Cached => "`test --build needed`, all cached",
            Work::CachedAndBuilt => "`test --build all`, all cached",
            Work::FreshCheckout => "`test --build needed` in a fresh checkout, all cached",
            Work::Traced => "`test --no-cache --sandbox trace`",
            Work::Downloaded => "`test`, all from the remote cache",
            Work::Restored => "`cached check` with an empty build folder",
            Work::SandboxedNextest => "`nextest`",
            Work::FirstStage => "first `stage-runfiles`",
            Work::Fetch => "`fetch`",
            Work::Tar => "`tar -xf`",
            Work::CargoTest => "`cargo test`",
            Work::CargoNoRun => "`cargo test --no-run`",
            Work::Nextest => "`cargo nextest run`",
            Work::Find => "`find -printf`",
            Work::CopyAsLinks => "`cp -rs`",
        };
        write!(out, "{work}, {}", self.workspace)
    }
}

pub(crate) fn events(stdout: &str, kind: &str) -> Result<Vec<Value>> {
    let parse = |line| serde_json::from_str(line).with_context(|| format!("the tool printed `{line}`, not JSON"));
    let mut events: Vec<Value> = stdout.lines().map(parse).collect::<Result<_>>()?;
    events.retain(|event| event["event"] == kind);
    Ok(events)
}

fn trees(stdout: &str) -> Result<Vec<PathBuf>> {
    let tree = |event: &Value| event["runfiles"].as_str().map(PathBuf::from).context("a `staged` event has no tree");
    events(stdout, "staged")?.iter().map(tree).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(work: Work, cached: &[bool]) -> Result<(), String> {
        let line = |cached| format!(r#"{{"event":"test-finished","id":"a","status":"passed","cached":{cached}}}"#);
        let stdout = cached.iter().map(line).collect::<Vec<_>>().join("\n");
        Side { work, workspace: Workspace::Targets(2) }
            .check(&[stdout, String::new()])
            .map_err(|error| error.to_string())
    }

    #[test]
    fn a_run_counts_only_if_it_did_what_the_row_names() {
        assert_eq!(check(Work::Cached, &[true, true]), Ok(()));
        assert_eq!(check(Work::Uncached, &[false, false]), Ok(()));
        assert_eq!(check(Work::Cached, &[true, false]).unwrap_err(), r#""a" was not cached"#);
        assert_eq!(check(Work::Uncached, &[true, false]).unwrap_err(), r#""a" was cached"#);
        assert_eq!(check(Work::Cached, &[true]).unwrap_err(), "1 targets ran instead of 2");
        assert_eq!(check(Work::Downloaded, &[true, true]).unwrap_err(), "not every result was downloaded");
        assert_eq!(check(Work::Cached, &[]).unwrap_err(), "no target ran");
    }
}
