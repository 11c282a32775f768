//! One try at one URL, with the settings that Cargo uses for its own downloads.

use std::io::{self, Read};
use std::str::FromStr;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use ureq::http::{Response, Uri, header};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, Proxy};

use super::address::{self, Address};
use crate::cargo::Launcher;
use crate::error::Usage;

const MOST_REDIRECTS: usize = 10;

pub(super) struct Client {
    is_offline: bool,
    /// How often a URL is tried again.
    pub(super) retries: u32,
    /// For connecting, and for each silence after that.
    timeout: Duration,
    /// Cargo's `http.proxy`, which beats the environment.
    proxy: Option<String>,
    agent: OnceLock<Agent>,
}

/// Why a try failed.
pub(super) struct Failure {
    pub(super) why: String,
    /// The least wait before another try; `None` where that would be of no use.
    pub(super) retry_after: Option<Duration>,
}

impl Failure {
    pub(super) fn lasting(why: impl std::fmt::Display) -> Self {
        Self { why: format!("{why:#}"), retry_after: None }
    }

    pub(super) fn passing(why: impl std::fmt::Display) -> Self {
        Self { why: why.to_string(), retry_after: Some(Duration::ZERO) }
    }
}

impl Client {
    pub(super) fn new(cargo: &Launcher) -> Result<Self, Usage> {
        let offline_by_flag = cargo.options.offline || cargo.options.frozen;
        Ok(Self {
            is_offline: offline_by_flag || setting(cargo, ["net", "offline"])?.unwrap_or(false),
            retries: setting(cargo, ["net", "retry"])?.unwrap_or(3),
            timeout: Duration::from_secs(setting(cargo, ["http", "timeout"])?.unwrap_or(30_u32).into()),
            proxy: cargo.config.scalar(&["http", "proxy"]),
            agent: OnceLock::new(),
        })
    }

    /// The body, and its size where the server tells.
    pub(super) fn get(&self, url: &str) -> Result<(impl Read + use<>, Option<u64>), Failure> {
        if self.is_offline {
            return Err(Failure::lasting("not tried, as Cargo is offline; run `cargo runfiles fetch` while online"));
        }
        let mut address = Address::parse(url).map_err(Failure::lasting)?;
        for redirects in 0..=MOST_REDIRECTS {
            let placed = |mut failure: Failure| {
                if redirects > 0 {
                    failure.why += &format!(" (redirected to {})", address::shown(&address.uri.to_string()));
                }
                failure
            };
            let response = self.request(&address).map_err(placed)?;
            let location = response.headers().get(header::LOCATION).filter(|_| response.status().is_redirection());
            if let Some(location) = location {
                let next = address.follow(&String::from_utf8_lossy(location.as_bytes()));
                address = next.context("cannot follow its redirect").map_err(Failure::lasting)?;
            } else if response.status().is_success() {
                let size = response.body().content_length();
                return Ok((response.into_body().into_reader(), size));
            } else {
                return Err(placed(refusal(&response)));
            }
        }
        Err(Failure::lasting(format!("more than {MOST_REDIRECTS} redirects")))
    }

    fn request(&self, address: &Address) -> Result<Response<Body>, Failure> {
        let mut request = self.agent.get_or_init(|| self.new_agent()).get(&address.uri);
        if let Some(authorization) = &address.authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        let proxy = self.proxy_for(&address.uri)?;
        let through = proxy.as_ref().map(|proxy| format!(" (through the proxy {}:{})", proxy.host(), proxy.port()));
        request.config().proxy(proxy).build().call().map_err(|error| {
            let mut failure = self.failure(error);
            failure.why += &through.unwrap_or_default();
            failure
        })
    }

    fn new_agent(&self) -> Agent {
        // The other provider is a large C build, and what is downloaded is checked against its digest anyway.
        #[allow(deprecated, reason = "ring has no post-quantum key exchange")]
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let timeout = Some(self.timeout).filter(|timeout| !timeout.is_zero());
        Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("cargo-runfiles/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            // Each hop is ours, as it needs its own proxy and credentials.
            .max_redirects(0)
            .max_idle_connections(0)
            .timeout_resolve(timeout)
            .timeout_connect(timeout)
            .timeout_recv_response(timeout)
            .timeout_per_read(timeout)
            .timeout_per_write(timeout)
            .build()
            .new_agent()
    }

    /// Left alone, ureq would use one scheme's proxy for the other too.
    fn proxy_for(&self, uri: &Uri) -> Result<Option<Proxy>, Failure> {
        let own = format!("{}_proxy", uri.scheme_str().unwrap_or_default());
        let names = [own.clone(), own.to_uppercase(), "all_proxy".to_owned(), "ALL_PROXY".to_owned()];
        let from_env = || names.iter().find_map(|name| std::env::var(name).ok().filter(|text| !text.is_empty()));
        let Some(text) = self.proxy.clone().or_else(from_env).filter(|text| !text.is_empty()) else { return Ok(None) };
        let proxy = Proxy::new(&text).map_err(|_| Failure::lasting("the proxy's address is not a valid URL"))?;
        // Only a builder takes exceptions.
        let exceptions = std::env::var("no_proxy").or_else(|_| std::env::var("NO_PROXY")).unwrap_or_default();
        let exceptions = exceptions.split(',').map(str::trim).filter(|host| !host.is_empty());
        let judge = exceptions.fold(Proxy::builder(proxy.protocol()), |builder, host| builder.no_proxy(host)).build();
        if judge.is_ok_and(|judge| judge.is_no_proxy(uri)) {
            Ok(None)
        } else if text.starts_with("socks") {
            Err(Failure::lasting("SOCKS proxies are not supported"))
        } else {
            Ok(Some(proxy))
        }
    }

    pub(super) fn failure(&self, error: ureq::Error) -> Failure {
        use ureq::Error;
        match error {
            Error::Timeout(_) => Failure::passing(format!("timed out after {} s", self.timeout.as_secs())),
            Error::Io(error) if error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>()) => {
                Failure::lasting(error)
            }
            Error::Io(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Failure::passing("the connection was cut off")
            }
            Error::Io(error) => Failure::passing(error),
            // Its text quotes the query.
            Error::BadUri(_) => Failure::lasting("it is not a valid URL"),
            Error::Rustls(_) | Error::Tls(_) | Error::Http(_) => Failure::lasting(error),
            _ => Failure::passing(error),
        }
    }
}

fn refusal(response: &Response<Body>) -> Failure {
    let status = response.status();
    let asked = || {
        let text = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?.trim();
        let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
        text.parse().ok().map(Duration::from_secs).or_else(until_date)
    };
    let may_pass = status.is_server_error() || [408, 425, 429].contains(&status.as_u16());
    Failure { why: format!("HTTP {status}"), retry_after: may_pass.then(|| asked().unwrap_or_default()) }
}

fn setting<T: FromStr>(cargo: &Launcher, key: [&str; 2]) -> Result<Option<T>, Usage> {
    let parse =
        |text: String| text.parse().map_err(|_| Usage(format!("Cargo's `{}` cannot be {text:?}", key.join("."))));
    cargo.config.scalar(&key).filter(|text| !text.is_empty()).map(parse).transpose()
}
