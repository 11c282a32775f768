//! Sharing passes with other machines, through a server that speaks Bazel's Remote Execution API.
//!
//! A remote pass is copied into the local cache, and is then judged as a local one is.

#[cfg(not(feature = "remote-cache"))]
mod absent;
#[cfg(feature = "remote-cache")]
mod blobs;
#[cfg(feature = "remote-cache")]
mod client;
#[cfg(feature = "remote-cache")]
mod describe;
#[cfg(feature = "remote-cache")]
mod link;
#[cfg(feature = "remote-cache")]
mod retry;
#[cfg(feature = "remote-cache")]
mod server;
#[cfg(feature = "remote-cache")]
mod sharing;
#[cfg(feature = "remote-cache")]
mod streams;
#[cfg(feature = "remote-cache")]
mod tree;

use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;

use crate::cargo::HEADER_VARIABLE;
use crate::error::Usage;

#[cfg(not(feature = "remote-cache"))]
pub(crate) use absent::{Remote, Server};
#[cfg(feature = "remote-cache")]
pub(crate) use {server::Server, sharing::Remote};

const DEFAULT_TIMEOUT: &str = "10";

// The address and the headers are checked after clap, whose errors would quote them.
#[derive(Args)]
#[command(next_help_heading = "Remote cache")]
#[group(skip)]
pub(crate) struct Options {
    /// Reuse the passes that this server holds: grpc://HOST[:PORT], or grpcs:// for TLS
    #[arg(long, value_name = "URL", env = "CARGO_RUNFILES_REMOTE_CACHE", hide_env_values = true)]
    remote_cache: Option<String>,
    /// Also send it the passes of this run
    #[arg(long, env = "CARGO_RUNFILES_REMOTE_UPLOAD", value_parser = switch)]
    remote_upload: bool,
    /// The server's instance name
    #[arg(long, value_name = "NAME", env = "CARGO_RUNFILES_REMOTE_INSTANCE")]
    remote_instance: Option<String>,
    /// A header for every call, such as credentials; may be repeated, or hold one on each line
    #[arg(long, value_name = "NAME=VALUE", env = HEADER_VARIABLE, hide_env_values = true)]
    remote_header: Vec<String>,
    /// Go on without the server once it has been silent for this long, and retry no call for longer
    #[arg(long, value_name = "SECONDS", env = "CARGO_RUNFILES_REMOTE_TIMEOUT", default_value = DEFAULT_TIMEOUT, value_parser = seconds)]
    remote_timeout: Duration,
}

/// What a run got from the server and gave to it, counted in passes.
#[derive(Clone, Copy)]
pub(crate) struct Traffic {
    pub(crate) downloaded: usize,
    pub(crate) uploaded: usize,
}

impl Options {
    /// An empty address names none, as CI systems give that for a variable that is not set.
    pub(crate) fn server(&self) -> Result<Option<Server>> {
        match self.remote_cache.as_deref().map(str::trim) {
            Some("") => Ok(None),
            Some(address) => Ok(Some(Server::new(address, self)?)),
            None if self.remote_upload => bail!(Usage("`--remote-upload` needs `--remote-cache URL`".to_owned())),
            None => Ok(None),
        }
    }
}

fn switch(text: &str) -> Result<bool, &'static str> {
    match text.trim().to_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "" | "0" | "false" | "no" | "off" => Ok(false),
        _ => Err("expected `true` or `false`"),
    }
}

fn seconds(text: &str) -> Result<Duration, std::num::ParseIntError> {
    let text = Some(text.trim()).filter(|text| !text.is_empty()).unwrap_or(DEFAULT_TIMEOUT);
    text.parse::<std::num::NonZeroU16>().map(|seconds| Duration::from_secs(seconds.get().into()))
}
