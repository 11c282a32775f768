//! One try at one URL, with the settings that Cargo uses for its own downloads.

use std::io::{self, Read};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use rustls::ALL_VERSIONS;
use ureq::http::{Response, Uri, header};
use ureq::typestate::WithoutBody;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::{Agent, Body, Proxy, ProxyProtocol, RequestBuilder};

use super::address::{self, Address};
use super::pace::SpeedLimitedReader;
use super::settings::HttpSettings;
use super::transport::ConnectionLayers;
use super::{proxy, tls};
use crate::cargo::Launcher;
use crate::error::UsageError;
use crate::inputs::fetch::url;

const MOST_REDIRECTS: usize = 10;

pub(super) struct Client {
    pub(super) settings: HttpSettings,
    /// Cargo's `http.proxy`, or else git's, which is asked only if there is something to download.
    configured_proxy: OnceLock<Option<String>>,
}

/// Why a try failed.
pub(super) struct DownloadFailure {
    pub(super) why: String,
    /// The least wait before another try; `None` where that would be of no use.
    pub(super) retry_after: Option<Duration>,
}

impl DownloadFailure {
    pub(super) fn lasting(why: impl std::fmt::Display) -> Self {
        Self { why: format!("{why:#}"), retry_after: None }
    }

    pub(super) fn passing(why: impl std::fmt::Display) -> Self {
        Self { why: why.to_string(), retry_after: Some(Duration::ZERO) }
    }
}

impl Client {
    pub(super) fn new(cargo: &Launcher) -> Result<Self, UsageError> {
        Ok(Self { settings: HttpSettings::of(cargo)?, configured_proxy: OnceLock::new() })
    }

    /// Requests `url`. Returns the response body, and its size if the server states it.
    pub(super) fn get(&self, url: &str) -> Result<(impl Read + use<>, Option<u64>), DownloadFailure> {
        if self.settings.is_offline {
            return Err(DownloadFailure::lasting(
                "not tried, as Cargo is offline; run `cargo runfiles fetch` while online",
            ));
        }
        let mut address = Address::parse(url).map_err(DownloadFailure::lasting)?;
        for redirects in 0..=MOST_REDIRECTS {
            let placed = |mut failure: DownloadFailure| {
                if redirects > 0 {
                    failure.why += &format!(" (redirected to {})", url::shown(&address.uri.to_string()));
                }
                failure
            };
            let response = self.request(&address).map_err(placed)?;
            let location = response.headers().get(header::LOCATION).filter(|_| response.status().is_redirection());
            if let Some(location) = location {
                let next = address.follow(&String::from_utf8_lossy(location.as_bytes()));
                address = next.context("cannot follow its redirect").map_err(DownloadFailure::lasting)?;
            } else if response.status().is_success() {
                let size = response.body().content_length();
                let body = response.into_body().into_reader();
                return Ok((SpeedLimitedReader::new(body, self.settings.low_speed_limit, self.settings.timeout), size));
            } else {
                return Err(placed(refusal(&response)));
            }
        }
        Err(DownloadFailure::lasting(format!("more than {MOST_REDIRECTS} redirects")))
    }

    fn request(&self, address: &Address) -> Result<Response<Body>, DownloadFailure> {
        let configured = self.configured_proxy.get_or_init(|| self.settings.proxy.clone().or_else(proxy::of_git));
        let proxy = proxy::choose(&address.uri, configured.as_deref(), |name| std::env::var(name).ok());
        let proxy = proxy.map_err(DownloadFailure::lasting)?;
        let mut request = self.prepare(&address.uri, proxy.as_ref()).map_err(DownloadFailure::lasting)?;
        if let Some(authorization) = &address.authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        request.call().map_err(|error| {
            let mut failure = self.failure(error);
            failure.why.extend(proxy.map(|proxy| format!(" (through the proxy {}:{})", proxy.host(), proxy.port())));
            failure
        })
    }

    fn prepare(&self, uri: &Uri, proxy: Option<&Proxy>) -> Result<RequestBuilder<WithoutBody>> {
        let HttpSettings { cainfo, proxy_cainfo, check_revoke, tls_versions, .. } = &self.settings;
        let is_https = uri.scheme_str() == Some("https");
        let protocol = proxy.map(Proxy::protocol);
        let tls = |bundle: &Option<_>, versions| {
            ensure!(
                !(cfg!(windows) && bundle.is_some() && *check_revoke == Some(true)),
                "Cargo's `http.check-revoke` cannot be obeyed together with `http.cainfo` or `http.proxy-cainfo`"
            );
            tls::config(bundle.as_deref(), versions)
        };
        let mut layers = ConnectionLayers {
            server_tls: is_https.then(|| tls(cainfo, &tls_versions[..])).transpose()?,
            proxy_tls: (protocol == Some(ProxyProtocol::Https)).then(|| tls(proxy_cainfo, ALL_VERSIONS)).transpose()?,
            forward_to: None,
        };
        let forwards = !is_https && matches!(protocol, Some(ProxyProtocol::Http | ProxyProtocol::Https));
        let (Some(forwarder), Some(server)) = (proxy.filter(|_| forwards), uri.authority()) else {
            return Ok(self.agent(proxy, layers).get(uri));
        };
        layers.forward_to = Some(format!("http://{server}"));
        let scheme = if layers.proxy_tls.is_some() { "https" } else { "http" };
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let url = format!("{scheme}://{}:{}{}{query}", forwarder.host(), forwarder.port(), uri.path());
        let mut request = self.agent(None, layers).get(url).header(header::HOST, server.as_str());
        if let Some(user) = forwarder.username() {
            let pair = format!("{user}:{}", forwarder.password().unwrap_or_default());
            request = request.header(header::PROXY_AUTHORIZATION, address::basic(pair.as_bytes()));
        }
        Ok(request)
    }

    /// An agent for one request, as each hop has its own proxy and credentials.
    fn agent(&self, proxy: Option<&Proxy>, layers: ConnectionLayers) -> Agent {
        let timeout = Some(self.settings.timeout).filter(|timeout| !timeout.is_zero());
        // Silence is only the lowest speed.
        let silence = timeout.filter(|_| self.settings.low_speed_limit > 0);
        let config = Agent::config_builder()
            .proxy(proxy.cloned())
            .user_agent(&self.settings.user_agent)
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections(0)
            .timeout_resolve(timeout)
            .timeout_connect(timeout)
            .timeout_recv_response(silence)
            .timeout_per_read(silence)
            .timeout_per_write(silence);
        Agent::with_parts(config.build(), layers.connector(), DefaultResolver::default())
    }

    pub(super) fn failure(&self, error: ureq::Error) -> DownloadFailure {
        use ureq::Error;
        match error {
            Error::Timeout(_) => {
                DownloadFailure::passing(format!("timed out after {} s", self.settings.timeout.as_secs()))
            }
            Error::Io(error) if error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>()) => {
                DownloadFailure::lasting(error)
            }
            Error::Io(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                DownloadFailure::passing("the connection was cut off")
            }
            Error::Io(error) => DownloadFailure::passing(error),
            // Its text quotes the query.
            Error::BadUri(_) => DownloadFailure::lasting("it is not a valid URL"),
            Error::Tls(_) | Error::Http(_) => DownloadFailure::lasting(error),
            _ => DownloadFailure::passing(error),
        }
    }
}

fn refusal(response: &Response<Body>) -> DownloadFailure {
    let status = response.status();
    let asked = || {
        let text = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?.trim();
        let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
        text.parse().ok().map(Duration::from_secs).or_else(until_date)
    };
    let may_pass = status.is_server_error() || [408, 425, 429].contains(&status.as_u16());
    DownloadFailure { why: format!("HTTP {status}"), retry_after: may_pass.then(|| asked().unwrap_or_default()) }
}
