//! Which proxy serves a URL, by the rules of Cargo and of curl, which Cargo downloads with.

use std::net::IpAddr;
use std::process::Stdio;

use anyhow::{Context, Result};
use ureq::http::Uri;
use ureq::{Proxy, ProxyProtocol};

use crate::cargo::git;

/// The port of an HTTP proxy whose address names no port. curl has the same default.
const DEFAULT_PORT: u16 = 1080;

/// `configured` is Cargo's or git's `http.proxy`. It beats the variables, and an empty one means no proxy.
pub(super) fn choose(
    uri: &Uri,
    configured: Option<&str>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Proxy>> {
    let first = |names: &[&str]| names.iter().find_map(|name| variable(name).filter(|text| !text.is_empty()));
    // Not `HTTP_PROXY`, which a web server sets from a request's `Proxy` header.
    let own: &[_] = if uri.scheme_str() == Some("https") { &["https_proxy", "HTTPS_PROXY"] } else { &["http_proxy"] };
    let address = configured.map(str::to_owned).or_else(|| first(own)).or_else(|| first(&["all_proxy", "ALL_PROXY"]));
    let is_spared = first(&["no_proxy", "NO_PROXY"]).is_some_and(|list| spares(&list, uri.host().unwrap_or_default()));
    let address = address.filter(|address| !address.is_empty() && !is_spared);
    address.map(|address| parse(&address).context("the proxy's address is not a valid URL")).transpose()
}

/// `http.proxy` in the user's or the system's git configuration.
pub(super) fn of_git() -> Option<String> {
    let mut git = git();
    // Cargo reads no repository's configuration, and none that variables give.
    git.args(["--git-dir=", "config", "--get", "http.proxy"]).stdin(Stdio::null());
    for suffix in ["", "_COUNT", "_GLOBAL", "_PARAMETERS", "_SYSTEM"] {
        git.env_remove(format!("GIT_CONFIG{suffix}"));
    }
    let output = git.output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn parse(address: &str) -> Option<Proxy> {
    let proxy = Proxy::new(address).ok()?;
    let authority = proxy.uri().authority()?;
    match authority.port_u16() {
        None if !authority.as_str().ends_with(authority.host()) => None,
        None if proxy.protocol() == ProxyProtocol::Http => {
            Proxy::new(&format!("http://{authority}:{DEFAULT_PORT}")).ok()
        }
        _ => Some(proxy),
    }
}

/// Whether `host` is in a `no_proxy` list. Names are never resolved, so an address matches only addresses.
fn spares(list: &str, host: &str) -> bool {
    let mut entries = list.split(',').filter_map(|entry| entry.split_whitespace().next());
    list == "*"
        || match host.trim_matches(['[', ']']).parse() {
            Ok(address) => entries.any(|entry| network_holds(entry, address).unwrap_or(false)),
            Err(_) => entries.any(|entry| domain_holds(entry, host)),
        }
}

fn domain_holds(domain: &str, host: &str) -> bool {
    let dotted = |name: &str| format!(".{}", name.trim_matches('.').to_ascii_lowercase());
    dotted(host).ends_with(&dotted(domain))
}

/// `None` if `network` is no address or CIDR range of the same family.
fn network_holds(network: &str, address: IpAddr) -> Option<bool> {
    let (base, length) = network.split_once('/').map_or((network, None), |(base, length)| (base, Some(length)));
    let (shared, width) = match (base.parse().ok()?, address) {
        (IpAddr::V4(base), IpAddr::V4(address)) => ((base.to_bits() ^ address.to_bits()).leading_zeros(), 32),
        (IpAddr::V6(base), IpAddr::V6(address)) => ((base.to_bits() ^ address.to_bits()).leading_zeros(), 128),
        _ => return None,
    };
    // curl takes a length of 0 for none.
    Some(shared >= length.map(str::parse).transpose().ok()?.filter(|length| *length > 0).unwrap_or(width))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `variables` is `NAME=VALUE`, apart by spaces.
    fn chosen(url: &str, configured: Option<&str>, variables: &str) -> Option<String> {
        let variable =
            |name: &str| variables.split(' ').find_map(|pair| Some(pair.strip_prefix(&format!("{name}="))?.to_owned()));
        let proxy = choose(&url.parse().unwrap(), configured, variable).unwrap()?;
        Some(format!("{}:{}", proxy.host(), proxy.port()))
    }

    #[test]
    fn the_setting_beats_the_scheme_s_variable_which_beats_that_for_all() {
        for (url, configured, variables, proxy) in [
            ("http://h", Some("a:1"), "http_proxy=b:1", Some("a:1")),
            ("http://h", Some(""), "http_proxy=b:1", None),
            ("http://h", Some("a:1"), "no_proxy= NO_PROXY=h", None),
            ("http://h", Some("a:1"), "no_proxy=other NO_PROXY=h", Some("a:1")),
            ("http://h", None, "HTTP_PROXY=a:1 https_proxy=b:1", None),
            ("http://h", None, "http_proxy=a:80 all_proxy=b:1", Some("a:80")),
            ("http://h", None, "http_proxy= ALL_PROXY=socks5h://b", Some("b:1080")),
            ("https://h", None, "HTTPS_PROXY=a:1 https_proxy=http://me:pw@b/", Some("b:1080")),
            ("https://h", None, "HTTPS_PROXY=https://a http_proxy=b:1 all_proxy=c:1", Some("a:443")),
        ] {
            assert_eq!(chosen(url, configured, variables).as_deref(), proxy, "{url} {configured:?} {variables}");
        }
        assert!(parse("ftp://a").is_none() && parse("http://a:port").is_none());
    }

    #[test]
    fn no_proxy_holds_domains_and_networks() {
        for (list, spared, others) in [
            ("*", "a 10.0.0.1", ""),
            ("a,*", "a", "b"),
            ("corp.test", "corp.test A.b.CORP.test corp.test.", "xcorp.test corp.test.org test"),
            (" .Corp.test. ,, b", "corp.test a.corp.test b", "c"),
            ("*.corp.test,corp.test:80,.", "", "a.corp.test corp.test"),
            ("10.1.0.0/15,127.0.0.1,0.9", "10.0.0.1 10.1.255.255 127.0.0.1", "10.2.0.0 127.0.0.2 9.0.0.9 localhost"),
            ("10.0.0.1/33,10.0.0.2/x,0.0.0.0/0", "", "10.0.0.1 10.0.0.2"),
            ("::1,fc00::/7", "[0::1] [fd12::3]", "[::2] [fe00::1] 0.0.0.1"),
        ] {
            spared.split_whitespace().for_each(|host| assert!(spares(list, host), "{list} {host}"));
            others.split_whitespace().for_each(|host| assert!(!spares(list, host), "{list} {host}"));
        }
    }
}
