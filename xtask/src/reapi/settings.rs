//! The servers that a command is to use.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use super::options::Options;
#[cfg(feature = "remote-cache")]
use super::server::ServerConfig;
use crate::action::RemotePlacement;
use crate::cargo::Config;
use crate::error::UsageError;

const DEFAULT_JOBS: usize = 32;

#[derive(Default)]
pub(crate) struct RemoteSettings {
    pub(crate) cache: Option<ServerConfig>,
    pub(crate) executor: Option<ClusterOptions>,
    /// The environment variables whose values may go to a remote cache or executor, as `--remote-env` names them.
    pub(crate) sent_variables: BTreeSet<OsString>,
}

#[cfg_attr(not(remote_execution), expect(dead_code))]
pub(crate) struct ClusterOptions {
    pub(crate) server: ServerConfig,
    pub(crate) placement: RemotePlacement,
    pub(crate) jobs: usize,
}

/// What has gone to a remote executor so far.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct RemoteProgress {
    /// How many bytes of inputs were sent, after any compression.
    pub(crate) bytes: u64,
    pub(crate) queued: usize,
    pub(crate) running: usize,
    pub(crate) finished: usize,
}

#[cfg(not(feature = "remote-cache"))]
#[derive(Clone)]
pub(crate) enum ServerConfig {}

#[cfg(not(feature = "remote-cache"))]
impl ServerConfig {
    fn new(flag: &str, _: &str, _: &Options) -> Result<Self, UsageError> {
        Err(UsageError(format!(
            "`{flag}` needs the feature `remote-cache`, which this build lacks\n\
             in an xtask crate, add `features = [\"remote-cache\"]` to the dependency on cargo-runfiles\n\
             otherwise, install again with `--features remote-cache`"
        )))
    }
}

impl RemoteSettings {
    /// An empty address means no server, as CI systems give that for an unset variable. `root` is the workspace root.
    pub(crate) fn new(given: &Options, config: &Config, root: &Path) -> Result<Self, UsageError> {
        let options = given.configured(config)?;
        if options.remote_cache.is_none() && options.remote_upload == Some(true) {
            return Err(UsageError("`--remote-upload` needs `--remote-cache URL`".to_owned()));
        }
        if options.remote_env.iter().flatten().any(|name| name.is_empty() || name.contains('=')) {
            return Err(UsageError(
                "`--remote-env` takes a name alone; `--test-env` gives a variable its value".to_owned(),
            ));
        }
        let server = |flag, address: &Option<String>| {
            let address = address.as_deref().map(str::trim).filter(|address| !address.is_empty());
            address.map(|address| ServerConfig::new(flag, address, &options)).transpose()
        };
        let sent_variables: BTreeSet<_> = options.remote_env.iter().flatten().map(OsString::from).collect();
        let executor = server("--remote-executor", &options.remote_executor)?.map(|server| ClusterOptions {
            jobs: options.remote_jobs.map_or(DEFAULT_JOBS, |jobs| jobs.get().into()),
            placement: RemotePlacement {
                platform: options.remote_platform.iter().flatten().cloned().collect(),
                is_said_to_be_pinned: options.remote_platform_pinned == Some(true),
                sent_variables: sent_variables.clone(),
                root: root.to_owned(),
                refusal: None,
            },
            server,
        });
        if executor.is_some() && !cfg!(remote_execution) {
            return Err(UsageError("`--remote-executor` needs Linux on x86-64 or aarch64".to_owned()));
        }
        Ok(Self { cache: server("--remote-cache", &options.remote_cache)?, executor, sent_variables })
    }
}
