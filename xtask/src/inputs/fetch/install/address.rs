//! Where a request goes, and with which credentials.

use anyhow::{Context, Result, ensure};
use base64::Engine as _;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use ureq::http::Uri;

use crate::inputs::fetch::url::UrlParts;

/// What people write in a URL, but a request line may not hold.
const UNSENDABLE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

/// An `http` or `https` URL, with its credentials taken out.
#[derive(Clone)]
pub(super) struct Address {
    pub(super) uri: Uri,
    /// The value of the `Authorization` header.
    pub(super) authorization: Option<String>,
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self> {
        let parts = UrlParts::of(url);
        ensure!(!parts.has_bad_port(), "its port is no number; in a password, write `/ ? #` as `%2F %3F %23`");
        let UrlParts { scheme, userinfo, host, path, query } = parts;
        let scheme = scheme.to_ascii_lowercase();
        ensure!(scheme == "http" || scheme == "https", "it is not an http or https URL");
        let uri = utf8_percent_encode(&format!("{scheme}://{host}{path}{query}"), UNSENDABLE).to_string();
        let authorization = userinfo.map(|userinfo| {
            let pair = if userinfo.contains(':') { userinfo.to_owned() } else { format!("{userinfo}:") };
            basic(&percent_decode_str(&pair).collect::<Vec<_>>())
        });
        Ok(Self { uri: uri.parse().context("it is not a valid URL")?, authorization })
    }

    /// Where a `Location` header leads. Credentials go along only to the same scheme, host and port.
    pub(super) fn follow(&self, location: &str) -> Result<Self> {
        let scheme = self.uri.scheme_str().unwrap_or_default();
        let origin = format!("{scheme}://{}", self.uri.authority().map_or("", |authority| authority.as_str()));
        let path = self.uri.path();
        let has_scheme = location.find([':', '/', '?', '#']).is_some_and(|end| location[end..].starts_with(':'));
        let mut next = Self::parse(&match location.as_bytes() {
            _ if has_scheme => location.to_owned(),
            [b'/', b'/', ..] => format!("{scheme}:{location}"),
            [b'/', ..] => format!("{origin}{location}"),
            [b'?', ..] => format!("{origin}{path}{location}"),
            _ => {
                let mut folder = parent(path);
                let mut rest = location.trim_start_matches("./");
                while let Some(below) = rest.strip_prefix("../") {
                    (folder, rest) = (parent(folder), below);
                }
                format!("{origin}{folder}/{rest}")
            }
        })?;
        if next.uri.scheme() == self.uri.scheme() && next.uri.authority() == self.uri.authority() {
            next.authorization = next.authorization.or_else(|| self.authorization.clone());
        }
        Ok(next)
    }
}

/// The value of a header for basic authentication, given `USER:PASSWORD`.
pub(super) fn basic(pair: &[u8]) -> String {
    format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(pair))
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_follow_a_redirect_to_the_same_origin_only() {
        let start = Address::parse("https://me:a%2Fb@host/x/y/z?q").unwrap();
        assert_eq!(start.authorization.as_deref(), Some("Basic bWU6YS9i"));
        for (location, uri, keeps) in [
            ("w", "https://host/x/y/w", true),
            ("../w?a=b:c", "https://host/x/w?a=b:c", true),
            ("/w", "https://host/w", true),
            ("?r", "https://host/x/y/z?r", true),
            ("//other/w", "https://other/w", false),
            ("https://host:8/w", "https://host:8/w", false),
            ("http://host/w", "http://host/w", false),
        ] {
            let next = start.follow(location).unwrap();
            assert_eq!((next.uri.to_string().as_str(), next.authorization.is_some()), (uri, keeps));
        }
        assert!(start.follow("file:///srv/a").is_err());
    }
}
