//! The ways in which a CI job can build and test a checkout: with the tool, with one of its peers, or with no cache.

use std::fmt;
use std::path::Path;
use std::process::Command;

use crate::shell::{self, Shell};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Tester {
    #[value(skip)]
    Tool,
    /// Plain Cargo, with an empty build folder.
    #[value(skip)]
    Cargo,
    /// Plain Cargo, with the build folder of the job before. This is what rust-cache gives, without the time to unpack it.
    KeptFolder,
    Sccache,
    Mbx,
    Kache,
}

/// What a job does.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    Test,
    Build,
}

/// The flags of every run. `rust-version` is ignored, as a commit may ask for a newer Rust than it needs.
pub(super) const SELECTION: [&str; 2] = ["--workspace", "--ignore-rust-version"];

impl Tester {
    /// A kept build folder, and the compile caches that are on `PATH`.
    pub(crate) fn available_peers(shell: &Shell) -> Vec<Self> {
        let is_installed = |peer: &Self| shell::stdout(shell.command(&peer.to_string()).arg("--version")).is_ok();
        let caches = [Self::Sccache, Self::Mbx, Self::Kache].into_iter().filter(is_installed);
        [Self::KeptFolder].into_iter().chain(caches).collect()
    }

    /// The command of a job, which keeps its cache in the folder `cache`.
    pub(super) fn command(self, shell: &Shell, goal: Goal, cache: &Path) -> Command {
        let mut command = self.with_cache(shell.command(if self == Self::Mbx { "mbx" } else { "cargo" }), cache);
        if matches!(self, Self::Sccache | Self::Kache) {
            command.env("RUSTC_WRAPPER", self.to_string());
        }
        command.args::<&[&str], _>(match (self, goal) {
            (Self::Tool, Goal::Test) => &["runfiles", "test", "--message-format=json"],
            (Self::Tool, Goal::Build) => &["runfiles", "cached", "build"],
            (_, Goal::Test) => &["test", "--no-fail-fast"],
            (_, Goal::Build) => &["build"],
        });
        command.args(SELECTION);
        command
    }

    /// Ends the server that a job has left running, as the end of a CI job would.
    pub(super) fn end_job(self, shell: &Shell, cache: &Path) {
        let stop: &[&str] = match self {
            Self::Sccache => &["--stop-server"],
            Self::Kache => &["daemon", "stop"],
            _ => return,
        };
        // It fails if the job has started no server.
        let _ = self.with_cache(shell.command(&self.to_string()), cache).args(stop).output();
    }

    fn with_cache(self, mut command: Command, cache: &Path) -> Command {
        match self {
            Self::Tool => command.env("CARGO_RUNFILES_CACHE_DIR", cache),
            // With a socket of its own, this server is never mistaken for one of the user's.
            Self::Sccache => {
                command.env("SCCACHE_DIR", cache).env("SCCACHE_SERVER_UDS", cache.with_extension("socket"))
            }
            Self::Mbx => command.env("MBX_CACHE_DIR", cache),
            Self::Kache => command.env("KACHE_CACHE_DIR", cache),
            Self::Cargo | Self::KeptFolder => &mut command,
        };
        command
    }
}

impl fmt::Display for Tester {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Tool => "ours",
            Self::Cargo => "cargo",
            Self::KeptFolder => "kept-folder",
            Self::Sccache => "sccache",
            Self::Mbx => "mbx",
            Self::Kache => "kache",
        })
    }
}
