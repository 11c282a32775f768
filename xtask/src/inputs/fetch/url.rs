//! Takes URLs apart as they are written, to find where they lead and which parts are safe to print.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use percent_encoding::percent_decode_str;

pub(super) struct UrlParts<'a> {
    pub(super) scheme: &'a str,
    pub(super) userinfo: Option<&'a str>,
    pub(super) host: &'a str,
    pub(super) path: &'a str,
    /// The query, including its `?`.
    pub(super) query: &'a str,
}

impl<'a> UrlParts<'a> {
    pub(super) fn of(url: &'a str) -> Self {
        let until = |text: &'a str, ends: &[char]| text.split_at(text.find(ends).unwrap_or(text.len()));
        let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
        let (rest, query) = until(until(rest, &['#']).0, &['?']);
        let (authority, path) = until(rest, &['/']);
        let (userinfo, host) = authority.rsplit_once('@').map_or((None, authority), |(user, host)| (Some(user), host));
        Self { scheme, userinfo, host, path, query }
    }

    /// True if what follows the host's colon is no port. It then starts a password with a bare `/`, `?` or `#`.
    pub(super) fn has_bad_port(&self) -> bool {
        let after_address = self.host.rsplit(']').next().unwrap_or_default();
        after_address.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err())
    }
}

/// `url` without its credentials and its query, either of which may be a secret.
pub(super) fn shown(url: &str) -> String {
    let parts = UrlParts::of(url);
    if parts.has_bad_port() && url.contains('@') {
        return format!("{}://…", parts.scheme);
    }
    format!("{}://{}{}", parts.scheme, parts.host, parts.path)
}

/// The file that a `file://` URL names, from `root` if it is relative; `None` for any other URL.
pub(super) fn local_path(url: &str, root: &Path) -> Option<Result<PathBuf>> {
    let UrlParts { scheme, host, path, .. } = UrlParts::of(url);
    scheme.eq_ignore_ascii_case("file").then(|| {
        let path = if host == "localhost" { path.to_owned() } else { format!("{host}{path}") };
        let path = percent_decode_str(&path).decode_utf8().context("its path is not UTF-8")?;
        let has_drive = cfg!(windows) && matches!(path.as_bytes(), [b'/', _, b':', ..]);
        Ok(root.join(&path[usize::from(has_drive)..]))
    })
}

/// The last part of the URL's path, if that can name a file.
pub(super) fn file_name(url: &str) -> Option<String> {
    let UrlParts { scheme, host, path, .. } = UrlParts::of(url);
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
    fn a_file_name_is_one_plain_component() {
        assert_eq!(file_name("https://host/a/b%20c.txt?d/e").as_deref(), Some("b c.txt"));
        let nameless = ["https://host", "https://host/a/", "https://host/..", "https://host/..%2Fa"];
        assert_eq!(nameless.map(file_name), [None, None, None, None]);
    }
}
