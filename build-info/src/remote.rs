//! Parses git's forms of a remote URL, and builds each forge's link to a commit.

use std::fmt;

/// A remote on another machine. It holds no user, password, query or fragment.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Remote {
    /// The URL's scheme. `None` for scp's form, `host:path`.
    scheme: Option<String>,
    /// The host's name, in lower case.
    pub(crate) host: String,
    port: Option<u16>,
    path: String,
    /// Whether the ssh user was `git`, which is the same for everyone and so no secret.
    as_git: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Forge {
    GitHub,
    GitLab,
    Bitbucket,
    Gitea,
}

/// Each public forge with its host names. The host that serves its web pages comes first.
const PUBLIC: [(Forge, &[&str]); 4] = [
    (Forge::GitHub, &["github.com", "www.github.com", "ssh.github.com"]),
    (Forge::GitLab, &["gitlab.com", "www.gitlab.com", "altssh.gitlab.com"]),
    (Forge::Bitbucket, &["bitbucket.org", "www.bitbucket.org", "altssh.bitbucket.org"]),
    (Forge::Gitea, &["codeberg.org", "www.codeberg.org"]),
];

impl Forge {
    pub(crate) fn named(name: &str) -> Option<Self> {
        let names = [
            ("github", Self::GitHub),
            ("gitlab", Self::GitLab),
            ("bitbucket", Self::Bitbucket),
            ("gitea", Self::Gitea),
        ];
        names.into_iter().find(|(known, _)| *known == name).map(|(_, forge)| forge)
    }
}

impl Remote {
    /// Parses a remote's URL. `None` for a local path, and for any text that might still hold credentials.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (scheme, user, address, path) = match text.split_once("://") {
            Some((scheme, rest)) => {
                let scheme = scheme.to_ascii_lowercase();
                let scheme = scheme.trim_start_matches("git+").trim_end_matches("+git");
                let (authority, path) = rest.split_once('/')?;
                let (user, address) = authority.rsplit_once('@').unwrap_or(("", authority));
                let is_known =
                    ["https", "http", "ssh", "git"].contains(&scheme) && !authority.contains(['?', '#', '\\']);
                is_known.then(|| (Some(scheme.to_owned()), user, address, path))?
            }
            None => {
                let (user, rest) = text.split_once('@').filter(|(user, _)| !user.contains('/')).unwrap_or(("", text));
                let (address, path) = rest.split_at(rest.find("]:").map(|at| at + 1).or_else(|| rest.find(':'))?);
                // A host of one letter is a Windows drive, and `::` names a git remote helper.
                (address.len() > 1 && !path.starts_with("::")).then_some((None, user, address, &path[1..]))?
            }
        };
        let (host, port) = match address.rsplit_once(':').filter(|_| !address.ends_with(']')) {
            Some((host, port)) => (host, if port.is_empty() { None } else { Some(port.parse().ok()?) }),
            None => (address, None),
        };
        let path = path.split(['?', '#']).next()?;
        let is_host = !host.is_empty() && host.chars().all(|c| c.is_alphanumeric() || "-._[:]".contains(c));
        // An `@` in the path may be the end of a password that contains a slash, so such a URL is refused.
        (is_host && !path.is_empty() && !path.contains('@')).then(|| Self {
            as_git: user == "git" && scheme.as_deref().is_none_or(|scheme| scheme == "ssh"),
            host: host.trim_end_matches('.').to_lowercase(),
            path: path.to_owned(),
            scheme,
            port,
        })
    }

    pub(crate) fn public_forge(&self) -> Option<Forge> {
        self.public().map(|(forge, _)| forge)
    }

    fn public(&self) -> Option<(Forge, &'static str)> {
        PUBLIC.iter().find(|(_, hosts)| hosts.contains(&self.host.as_str())).map(|(forge, hosts)| (*forge, hosts[0]))
    }

    pub(crate) fn commit_url(&self, forge: Forge, commit: &str) -> Option<String> {
        let site = match (self.public(), self.scheme.as_deref(), self.port) {
            (Some((_, host)), ..) => format!("https://{host}"),
            (None, Some(scheme @ ("http" | "https")), Some(port)) => format!("{scheme}://{}:{port}", self.host),
            (None, Some("http"), None) => format!("http://{}", self.host),
            _ => format!("https://{}", self.host),
        };
        let path = self.path.trim_end_matches('/');
        let path = path
            .rsplit_once('.')
            .filter(|(_, ending)| ending.eq_ignore_ascii_case("git"))
            .map_or(path, |(stem, _)| stem);
        let mut parts: Vec<_> = path.split('/').filter(|part| !part.is_empty()).map(str::to_owned).collect();
        // Cargo's `repository` often points at a folder: `owner/name/tree/main/crate`.
        match forge {
            Forge::GitLab => parts.truncate(parts.iter().position(|part| part == "-").unwrap_or(parts.len())),
            _ if self.public().is_some() => parts.truncate(2),
            Forge::Bitbucket => parts = bitbucket_server_page(&parts)?,
            _ => {}
        }
        let is_plain = |part: &String| {
            !matches!(part.as_str(), "." | "..") && part.chars().all(|c| c.is_alphanumeric() || "-._~%+".contains(c))
        };
        let is_commit = !commit.is_empty() && commit.chars().all(|c| c.is_ascii_alphanumeric());
        let page = match forge {
            Forge::GitHub | Forge::Gitea => "commit",
            Forge::GitLab => "-/commit",
            Forge::Bitbucket => "commits",
        };
        (parts.len() >= 2 && parts.iter().all(is_plain) && is_commit)
            .then(|| format!("{site}/{}/{page}/{commit}", parts.join("/")))
    }
}

/// The path of a repository's page on a self-hosted Bitbucket, given that of a clone URL or of any of its pages.
///
/// A clone's path is `KEY/NAME` over ssh, and `scm/KEY/NAME` below the site's own path over HTTP. A personal
/// repository has `~USER` for its key.
fn bitbucket_server_page(parts: &[String]) -> Option<Vec<String>> {
    let (site, key, name) = match parts {
        [key, name] => (&[][..], key, name),
        [site @ .., scm, key, name] if scm == "scm" => (site, key, name),
        _ => {
            let is_page = |four: &[String]| matches!(four[0].as_str(), "projects" | "users") && four[2] == "repos";
            return parts.windows(4).position(is_page).map(|at| parts[..at + 4].to_vec());
        }
    };
    // Clone URLs spell a project's key in lower case.
    let (kind, owner) = key.strip_prefix('~').map_or(("projects", key.to_uppercase()), |user| ("users", user.into()));
    Some([site, &[kind.into(), owner, "repos".into(), name.clone()]].concat())
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scheme, host, port, path, as_git } = self;
        let user = if *as_git { "git@" } else { "" };
        match (scheme, port) {
            (None, _) => write!(f, "{user}{host}:{path}"),
            (Some(scheme), None) => write!(f, "{scheme}://{user}{host}/{path}"),
            (Some(scheme), Some(port)) => write!(f, "{scheme}://{user}{host}:{port}/{path}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Forge, Remote};
    use crate::commit_url_for;

    #[test]
    fn every_spelling_of_one_repository_gives_one_link() {
        for remote in [
            "git@github.com:Own/Repo.git",
            "github.com:Own/Repo",
            "org-1@github.com:/Own/Repo.git/",
            "ssh://git@github.com/Own/Repo.git",
            "git+ssh://git@github.com:22/Own/Repo",
            "ssh://git@ssh.github.com:443/Own/Repo.git",
            "git://github.com/Own/Repo.git",
            "HTTPS://GitHub.COM/Own/Repo.GIT",
            "http://www.github.com/Own/Repo//",
            " https://user:p@ss@github.com:443/Own/Repo.git?token=x#y\n",
            "https://github.com/Own/Repo/tree/main/crate",
        ] {
            assert_eq!(
                commit_url_for(remote, "1a2b").as_deref(),
                Some("https://github.com/Own/Repo/commit/1a2b"),
                "{remote}"
            );
        }
    }

    #[test]
    fn each_forge_has_its_own_page() {
        for (remote, url) in [
            ("ssh://git@altssh.gitlab.com:443/a/b/c.git", "https://gitlab.com/a/b/c/-/commit/1a"),
            ("https://gitlab.com/a/b/-/tree/main", "https://gitlab.com/a/b/-/commit/1a"),
            ("https://me@bitbucket.org/a/b.git", "https://bitbucket.org/a/b/commits/1a"),
            ("git@codeberg.org:a/b.js.git", "https://codeberg.org/a/b.js/commit/1a"),
        ] {
            assert_eq!(commit_url_for(remote, "1a").as_deref(), Some(url));
        }
    }

    #[test]
    fn a_self_hosted_bitbucket_has_pages_by_project_or_user() {
        let link = |remote| Remote::parse(remote).unwrap().commit_url(Forge::Bitbucket, "1a");
        for (remote, page) in [
            ("https://me@host/scm/KEY/app.git", "https://host/projects/KEY/repos/app"),
            ("ssh://git@host:7999/key/app.git", "https://host/projects/KEY/repos/app"),
            ("git@host:scm/app.git", "https://host/projects/SCM/repos/app"),
            ("http://host:7990/tools/scm/scm/key/app", "http://host:7990/tools/scm/projects/KEY/repos/app"),
            ("https://host/code/scm/~ann/app.git", "https://host/code/users/ann/repos/app"),
            ("ssh://git@host:7999/~ann/app.git", "https://host/users/ann/repos/app"),
            ("https://host/code/projects/KEY/repos/app/browse/src", "https://host/code/projects/KEY/repos/app"),
            ("https://host/users/ann/repos/app", "https://host/users/ann/repos/app"),
        ] {
            assert_eq!(link(remote), Some(format!("{page}/commits/1a")), "{remote}");
        }
        assert_eq!(["https://host/a", "https://host/a/b/c"].map(link), [None, None]);
    }

    #[test]
    fn look_alikes_and_local_paths_give_no_link() {
        for remote in [
            "https://github.com.example.org/a/b",
            "https://github.com@example.org/a/b",
            "https://example.org#@github.com/a/b",
            "https://example.org/github.com/a/b",
            "https://notgithub.com/a/b",
            "https://github.com/a",
            "https://github.com/a/\"b",
            "file://github.com/a/b",
            "/srv/github.com:a/b",
            "C:\\a\\b",
            "",
        ] {
            assert_eq!(commit_url_for(remote, "1a"), None, "{remote}");
        }
        assert_eq!(commit_url_for("https://github.com/a/b", ""), None);
    }

    #[test]
    fn credentials_are_never_kept() {
        for (remote, kept) in [
            ("https://x-access-token:secret@example.org/a/b.git", Some("https://example.org/a/b.git")),
            ("https://secret@example.org:8443/a/b?secret#secret", Some("https://example.org:8443/a/b")),
            ("secret@example.org:a/b", Some("example.org:a/b")),
            ("git:secret@example.org:a/b", Some("example.org:a/b")),
            ("git@[::1]:a/b", Some("git@[::1]:a/b")),
            ("https://user:sec/ret@example.org/a/b", None),
            ("https://sec/ret@example.org/a/b", None),
            ("ext::ssh -i secret example.org", None),
        ] {
            assert_eq!(Remote::parse(remote).map(|remote| remote.to_string()).as_deref(), kept, "{remote}");
        }
    }
}
