//! The options that name a server, from flags and variables and else from Cargo's configuration.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, FromArgMatches};
use toml_edit::{Item, Value};

use crate::cargo::{Config, HEADER_VARIABLE};
use crate::error::UsageError;

/// The table of Cargo's configuration, whose keys are the flags without their dashes.
const TABLE: &str = "runfiles";

// The addresses, the headers and the variables are checked after clap, whose errors would quote them.
#[derive(Args, Clone)]
#[cfg_attr(not(remote_execution), allow(dead_code))]
#[command(next_help_heading = "Remote cache and execution")]
#[group(skip)]
pub(crate) struct Options {
    /// Reuse the passes that this server holds: grpc://HOST[:PORT], or grpcs:// for TLS
    #[arg(long, value_name = "URL", env = "CARGO_RUNFILES_REMOTE_CACHE", hide_env_values = true)]
    pub(super) remote_cache: Option<String>,
    /// Also send it the passes of this run
    #[arg(long, value_name = "BOOL", env = "CARGO_RUNFILES_REMOTE_UPLOAD", value_parser = switch)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(super) remote_upload: Option<bool>,
    /// Run tests and genrules on the workers of this server
    #[arg(long, value_name = "URL", env = "CARGO_RUNFILES_REMOTE_EXECUTOR", hide_env_values = true)]
    pub(super) remote_executor: Option<String>,
    /// A property that a worker has to have, such as its image; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = property)]
    pub(super) remote_platform: Option<Vec<(String, String)>>,
    /// Promise that the platform changes whenever the workers do, so that their passes can be cached
    #[arg(long, value_name = "BOOL", env = "CARGO_RUNFILES_REMOTE_PLATFORM_PINNED", value_parser = switch)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(super) remote_platform_pinned: Option<bool>,
    /// How many run there at once, apart from those that run here [default: 32]
    #[arg(long, value_name = "N")]
    pub(super) remote_jobs: Option<NonZeroU16>,
    /// Let the value of this variable leave this machine, also inside built files; may be repeated
    #[arg(long, value_name = "NAME")]
    pub(super) remote_env: Option<Vec<String>>,
    /// Run here once nothing has left the server's queue for this long [default: three timeouts]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub(super) remote_queue_timeout: Option<Seconds>,
    /// The server's instance name
    #[arg(long, value_name = "NAME", env = "CARGO_RUNFILES_REMOTE_INSTANCE")]
    pub(super) remote_instance: Option<String>,
    /// A header for every call, such as credentials; may be repeated, or hold one on each line
    #[arg(long, value_name = "NAME=VALUE", env = HEADER_VARIABLE, hide_env_values = true)]
    pub(super) remote_header: Option<Vec<String>>,
    /// The PEM file with which to prove to a grpcs:// server who we are
    #[arg(long, value_name = "FILE")]
    pub(super) remote_client_certificate: Option<PathBuf>,
    /// The PEM file with its private key [default: the same file]
    #[arg(long, value_name = "FILE")]
    pub(super) remote_client_key: Option<PathBuf>,
    /// Go on without the server once it has been silent for this long, and retry no call for longer [default: 10]
    #[arg(long, value_name = "SECONDS", env = "CARGO_RUNFILES_REMOTE_TIMEOUT", value_parser = seconds)]
    pub(super) remote_timeout: Option<Seconds>,
}

/// A duration that was given in seconds. `None` means the default, which is what an empty variable selects.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "remote-cache"), allow(dead_code))]
pub(super) struct Seconds(pub(super) Option<Duration>);

impl Options {
    /// These options, with each missing option filled in from the highest-priority table of `config` that has it.
    pub(super) fn configured(&self, config: &Config) -> Result<Self, UsageError> {
        config.tables(TABLE).try_fold(self.clone(), |stronger, (table, file, base)| {
            let place = file.map_or("--config".into(), |file| file.display().to_string());
            let mut weaker = Self::of_table(table).map_err(|why| UsageError(format!("[{TABLE}] in {place}: {why}")))?;
            let paths = weaker.remote_client_certificate.iter_mut().chain(&mut weaker.remote_client_key);
            paths.for_each(|path| *path = base.join(&*path));
            Ok(stronger.or(weaker))
        })
    }

    fn of_table(table: &Item) -> Result<Self, String> {
        let parser = Self::augment_args(clap::Command::new(TABLE).no_binary_name(true));
        let mut words = Vec::new();
        for (key, item) in table.as_table_like().ok_or("it has to be a table")?.iter() {
            let known: Vec<_> = parser.get_arguments().filter_map(clap::Arg::get_long).collect();
            if !known.contains(&key) {
                return Err(format!("unknown key `{key}`; the keys are {}", known.join(", ")));
            }
            let values =
                values_of(item).ok_or(format!("`{key}` holds a value that is no string, number or boolean"))?;
            words.extend(values.into_iter().map(|value| format!("--{key}={value}")));
        }
        let parsed = parser.try_get_matches_from(words).and_then(|matches| Self::from_arg_matches(&matches));
        parsed
            .map_err(|error| error.to_string().lines().take(1).map(|line| line.trim_start_matches("error: ")).collect())
    }

    fn or(self, other: Self) -> Self {
        Self {
            remote_cache: self.remote_cache.or(other.remote_cache),
            remote_upload: self.remote_upload.or(other.remote_upload),
            remote_executor: self.remote_executor.or(other.remote_executor),
            remote_platform: self.remote_platform.or(other.remote_platform),
            remote_platform_pinned: self.remote_platform_pinned.or(other.remote_platform_pinned),
            remote_jobs: self.remote_jobs.or(other.remote_jobs),
            remote_env: self.remote_env.or(other.remote_env),
            remote_queue_timeout: self.remote_queue_timeout.or(other.remote_queue_timeout),
            remote_instance: self.remote_instance.or(other.remote_instance),
            remote_header: self.remote_header.or(other.remote_header),
            remote_client_certificate: self.remote_client_certificate.or(other.remote_client_certificate),
            remote_client_key: self.remote_client_key.or(other.remote_client_key),
            remote_timeout: self.remote_timeout.or(other.remote_timeout),
        }
    }
}

/// The flag values for a configuration `item`. A list gives one for each element, and a table gives `KEY=VALUE`s.
fn values_of(item: &Item) -> Option<Vec<String>> {
    let text = |value: &Value| match value {
        Value::String(text) => Some(text.value().clone()),
        Value::Integer(number) => Some(number.value().to_string()),
        Value::Boolean(flag) => Some(flag.value().to_string()),
        _ => None,
    };
    match (item.as_table_like(), item.as_array()) {
        (Some(table), _) => {
            table.iter().map(|(key, item)| Some(format!("{key}={}", text(item.as_value()?)?))).collect()
        }
        (_, Some(list)) => list.iter().map(text).collect(),
        _ => Some(vec![text(item.as_value()?)?]),
    }
}

fn switch(text: &str) -> Result<bool, &'static str> {
    match text.trim().to_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "" | "0" | "false" | "no" | "off" => Ok(false),
        _ => Err("expected `true` or `false`"),
    }
}

fn seconds(text: &str) -> Result<Seconds, std::num::ParseIntError> {
    let seconds = Some(text.trim()).filter(|text| !text.is_empty()).map(str::parse::<NonZeroU16>).transpose()?;
    Ok(Seconds(seconds.map(|seconds| Duration::from_secs(seconds.get().into()))))
}

fn property(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.trim().is_empty()).ok_or("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}
