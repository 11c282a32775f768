//! URLs: where they lead, and what of them may be printed.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::Engine as _;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use ureq::http::Uri;

/// What people write in a URL, but a request line may not hold.
const UNSENDABLE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

/// An `http` or `https` URL, with its credentials taken out.
#[derive(Clone)]
pub(super) struct Address {
    pub(super) uri: Uri,
    /// The value of the `Authorization` header.
    pub(super) authorization: Option<String>,
}

struct Parts<'a> {
    scheme: &'a str,
    userinfo: Option<&'a str>,
    host: &'a str,
    path: &'a str,
    /// With its `?`.
    query: &'a str,
}

impl<'a> Parts<'a> {
    fn of(url: &'a str) -> Self {
        let until = |text: &'a str, ends: &[char]| text.split_at(text.find(ends).unwrap_or(text.len()));
        let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
        let (rest, query) = until(until(rest, &['#']).0, &['?']);
        let (authority, path) = until(rest, &['/']);
        let (userinfo, host) = authority.rsplit_once('@').map_or((None, authority), |(user, host)| (Some(user), host));
        Self { scheme, userinfo, host, path, query }
    }

    /// Whether what follows the host's colon is no port. It is then the start of a password with a bare `/`, `?` or `#`.
    fn has_bad_port(&self) -> bool {
        let after_address = self.host.rsplit(']').next().unwrap_or_default();
        after_address.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err())
    }
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self> {
        let parts = Parts::of(url);
        ensure!(!parts.has_bad_port(), "its port is no number; in a password, write `/ ? #` as `%2F %3F %23`");
        let Parts { scheme, userinfo, host, path, query } = parts;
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
                let (mut folder, mut rest) = (parent(path), location.trim_start_matches("./"));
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

/// `url` without its credentials and its query, either of which may be a secret.
pub(super) fn shown(url: &str) -> String {
    let parts = Parts::of(url);
    if parts.has_bad_port() && url.contains('@') {
        return format!("{}://…", parts.scheme);
    }
    format!("{}://{}{}", parts.scheme, parts.host, parts.path)
}

/// The file that a `file://` URL names, from `root` if it is relative; `None` for any other URL.
pub(super) fn local_path(url: &str, root: &Path) -> Option<Result<PathBuf>> {
    let Parts { scheme, host, path, .. } = Parts::of(url);
    scheme.eq_ignore_ascii_case("file").then(|| {
        let path = if host == "localhost" { path.to_owned() } else { format!("{host}{path}") };
        let path = percent_decode_str(&path).decode_utf8().context("its path is not UTF-8")?;
        let has_drive = cfg!(windows) && matches!(path.as_bytes(), [b'/', _, b':', ..]);
        Ok(root.join(&path[usize::from(has_drive)..]))
    })
}

/// The last part of the URL's path, if that can name a file.
pub(super) fn file_name(url: &str) -> Option<String> {
    let Parts { scheme, host, path, .. } = Parts::of(url);
    let path = if path.is_empty() && scheme.eq_ignore_ascii_case("file") { host } else { path };
    let name = percent_decode_str(path.rsplit('/').next()?).decode_utf8().ok()?;
    let is_plain = Path::new(&*name).file_name().is_some_and(|last| last == &*name);
    (is_plain && !name.contains('\0')).then(|| name.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_not_shown() {
        assert_eq!(shown("https://me:p@ss@host:8/a/b.tar?token=1#x"), "https://host:8/a/b.tar");
        assert_eq!(shown("https://me:pa/ss@host/a"), "https://…");
        assert_eq!(shown("http://[::1]/a@b"), "http://[::1]/a@b");
    }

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

    #[test]
    fn a_file_name_is_one_plain_component() {
        assert_eq!(file_name("https://host/a/b%20c.txt?d/e").as_deref(), Some("b c.txt"));
        let nameless = ["https://host", "https://host/a/", "https://host/..", "https://host/..%2Fa"];
        assert_eq!(nameless.map(file_name), [None, None, None, None]);
    }
}
