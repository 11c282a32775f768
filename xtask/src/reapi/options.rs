//! The options that name a server.

use std::time::Duration;

use clap::Args;

use crate::cargo::HEADER_VARIABLE;

const DEFAULT_TIMEOUT: &str = "10";

// The address and the headers are checked after clap, whose errors would quote them.
#[derive(Args)]
#[cfg_attr(not(feature = "remote-cache"), allow(dead_code))]
#[command(next_help_heading = "Remote cache")]
#[group(skip)]
pub(crate) struct Options {
    /// Reuse the passes that this server holds: grpc://HOST[:PORT], or grpcs:// for TLS
    #[arg(long, value_name = "URL", env = "CARGO_RUNFILES_REMOTE_CACHE", hide_env_values = true)]
    pub(super) remote_cache: Option<String>,
    /// Also send it the passes of this run
    #[arg(long, env = "CARGO_RUNFILES_REMOTE_UPLOAD", value_parser = switch)]
    pub(super) remote_upload: bool,
    /// The server's instance name
    #[arg(long, value_name = "NAME", env = "CARGO_RUNFILES_REMOTE_INSTANCE")]
    pub(super) remote_instance: Option<String>,
    /// A header for every call, such as credentials; may be repeated, or hold one on each line
    #[arg(long, value_name = "NAME=VALUE", env = HEADER_VARIABLE, hide_env_values = true)]
    pub(super) remote_header: Vec<String>,
    /// Go on without the server once it has been silent for this long, and retry no call for longer
    #[arg(long, value_name = "SECONDS", env = "CARGO_RUNFILES_REMOTE_TIMEOUT", default_value = DEFAULT_TIMEOUT, value_parser = seconds)]
    pub(super) remote_timeout: Duration,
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
