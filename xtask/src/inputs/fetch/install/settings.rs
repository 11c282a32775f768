//! Cargo's `http` and `net` tables.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use rustls::{ALL_VERSIONS, ProtocolVersion, SupportedProtocolVersion};

use crate::cargo::Launcher;
use crate::error::UsageError;

pub(super) struct HttpSettings {
    pub(super) is_offline: bool,
    /// How many times a failed download from one URL is retried.
    pub(super) retries: u32,
    /// For connecting, and for being below `low_speed_limit` after that. Zero is no limit.
    pub(super) timeout: Duration,
    /// The speed, in bytes a second, below which a download fails once `timeout` has passed.
    pub(super) low_speed_limit: u32,
    pub(super) proxy: Option<String>,
    pub(super) cainfo: Option<PathBuf>,
    pub(super) proxy_cainfo: Option<PathBuf>,
    pub(super) check_revoke: Option<bool>,
    pub(super) tls_versions: Vec<&'static SupportedProtocolVersion>,
    pub(super) user_agent: String,
}

impl HttpSettings {
    pub(super) fn of(cargo: &Launcher) -> Result<Self, UsageError> {
        let old_timeout = || std::env::var("HTTP_TIMEOUT").ok()?.parse::<u32>().ok();
        let version = |key: &[&str]| match cargo.config.scalar(key).as_deref() {
            None | Some("default") => Ok(None),
            Some("tlsv1" | "tlsv1.0" | "tlsv1.1") => Ok(Some(ProtocolVersion::TLSv1_1)),
            Some("tlsv1.2") => Ok(Some(ProtocolVersion::TLSv1_2)),
            Some("tlsv1.3") => Ok(Some(ProtocolVersion::TLSv1_3)),
            Some(other) => Err(bad_value(key, other)),
        };
        let oldest = version(&["http", "ssl-version"])?.or(version(&["http", "ssl-version", "min"])?);
        let newest = version(&["http", "ssl-version", "max"])?;
        let allowed = oldest.map_or(0, u16::from)..=newest.map_or(u16::MAX, u16::from);
        let cainfo = cargo.config.path(&["http", "cainfo"]);
        let offline_by_flag = cargo.options.offline || cargo.options.frozen;
        Ok(Self {
            is_offline: offline_by_flag || setting(cargo, &["net", "offline"])?.unwrap_or(false),
            retries: setting(cargo, &["net", "retry"])?.unwrap_or(3),
            timeout: Duration::from_secs(
                setting(cargo, &["http", "timeout"])?.or_else(old_timeout).unwrap_or(30).into(),
            ),
            low_speed_limit: setting(cargo, &["http", "low-speed-limit"])?.unwrap_or(10),
            proxy: cargo.config.scalar(&["http", "proxy"]),
            proxy_cainfo: cargo.config.path(&["http", "proxy-cainfo"]).or_else(|| cainfo.clone()),
            cainfo,
            check_revoke: setting(cargo, &["http", "check-revoke"])?,
            tls_versions: ALL_VERSIONS.iter().copied().filter(|it| allowed.contains(&it.version.into())).collect(),
            user_agent: (cargo.config.scalar(&["http", "user-agent"]))
                .unwrap_or_else(|| concat!("cargo-runfiles/", env!("CARGO_PKG_VERSION")).to_owned()),
        })
    }

    /// What is asked for, matters for security, and is not done.
    pub(super) fn warning(&self) -> Option<String> {
        let text = "Cargo's `http.check-revoke` works only on Windows; revoked certificates may be accepted";
        (self.check_revoke == Some(true) && !cfg!(windows)).then(|| text.to_owned())
    }
}

fn setting<T: FromStr>(cargo: &Launcher, key: &[&str]) -> Result<Option<T>, UsageError> {
    let parse = |text: String| text.parse().map_err(|_| bad_value(key, &text));
    cargo.config.scalar(key).filter(|text| !text.is_empty()).map(parse).transpose()
}

fn bad_value(key: &[&str], text: &str) -> UsageError {
    UsageError(format!("Cargo's `{}` cannot be {text:?}", key.join(".")))
}
