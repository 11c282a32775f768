//! Paths in keys and entries, written relative to a *place*: a well-known folder such as the workspace or Cargo's home.
//!
//! A result can thus be valid in another checkout, build folder, Cargo home and home folder. Unless [`PathSharing`] is
//! on, the real paths count too, and only the units of downloaded packages are shared between paths.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::path_sharing::{FixedPathDigests, PathSharing};
use crate::cargo::{Cargo, LIBRARY_PATH, relative, search_path, steers_cargo};
use crate::cas::{Digest, Hasher};
use crate::files::{PathResolution, RawPath, slashed};

/// The first character of each place's name. No real path or argument can contain this character.
const MARK: char = '\0';
const WORKSPACE: &str = "\0workspace";
const TARGET_DIR: &str = "\0target";
const BUILD_DIR: &str = "\0build";
const SYSROOT: &str = "\0sysroot";
const CARGO_HOME: &str = "\0cargo";
const RUSTUP_HOME: &str = "\0rustup";
const CACHE: &str = "\0cache";
const HOME: &str = "\0home";

/// The places that differ from one checkout to the next.
const OF_CHECKOUT: [&str; 3] = [WORKSPACE, TARGET_DIR, BUILD_DIR];

/// A path that starts with the name of a well-known folder, such as the workspace. Any other path stays absolute.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct PortablePath(pub(super) RawPath);

/// The well-known folders of this machine, such as the workspace and Cargo's home, from which paths are named.
#[derive(Clone, Default)]
pub(crate) struct WellKnownFolders {
    sharing: PathSharing,
    /// If true, [`WellKnownFolders::neutral`] replaces only the paths of the workspace and of its build folders.
    is_checkout_only: bool,
    /// Each path that names a place, as given or with links resolved, and the place's name. The longest path is first.
    spellings: Vec<(String, String)>,
    /// The name of each place, and the place's path with links resolved.
    ends: Vec<(String, PathBuf)>,
    /// The symlinks that the paths of the places lead through.
    links: Vec<PathBuf>,
    root: PathBuf,
    /// The top of the Git repository that holds the workspace, or else the workspace's root.
    checkout: PathBuf,
    /// The search paths and the programs that the user's variables and Cargo's configuration name, free of links.
    named: Vec<PathBuf>,
}

impl WellKnownFolders {
    pub(crate) fn new(cargo: &Cargo, cache: &Path, sharing: PathSharing) -> Self {
        let workspace = &cargo.workspace;
        let launcher = &cargo.launcher;
        let home = std::env::home_dir().unwrap_or_default();
        let mut places = Self::at(&workspace.root_as_given);
        let top = workspace.root.ancestors().find(|above| above.join(".git").exists());
        if let Some(top) = top.filter(|top| !home.starts_with(top)) {
            places.checkout = top.to_owned();
        }
        let cargo_home = &launcher.config.home;
        for (name, path) in [
            (TARGET_DIR, &*workspace.target_dir),
            (BUILD_DIR, &workspace.build_dir),
            (SYSROOT, &cargo.toolchain.sysroot),
            (CARGO_HOME, cargo_home),
            (RUSTUP_HOME, &launcher.rustup_home()),
            (CACHE, cache),
            (HOME, &home),
        ] {
            places.add(name, path);
        }
        let searched = ["PATH", LIBRARY_PATH].into_iter().flat_map(|name| search_path(&launcher.env, name));
        let searched = searched.chain(launcher.config.vendor_folders());
        let words = launcher
            .env
            .iter()
            .filter(|(name, _)| name.to_str().is_some_and(steers_cargo))
            .filter_map(|(_, value)| value.to_str());
        let words = words
            .flat_map(|value| value.split([' ', '=', '\x1f']))
            .map(PathBuf::from)
            .chain(launcher.config.named_paths());
        let named =
            searched.chain(words.filter(|path| path.is_absolute() && path.is_file())).filter(|path| path.is_absolute());
        let routes = named.map(|path| PathResolution::of(&path));
        places.named =
            routes.flat_map(|route| route.links.into_iter().map(|(link, _)| link).chain([route.end])).collect();
        places.named.retain(|path| !places.checkout.starts_with(path));
        // `PATH` may lead into a home folder that is not the one in `HOME`.
        for entry in
            search_path(&launcher.env, "PATH").iter().filter(|entry| PathResolution::of(entry).links.is_empty())
        {
            let is_home =
                |above: &&Path| *above == home || *above == "/root" || above.parent() == Some("/home".as_ref());
            let is_elsewhere =
                [WORKSPACE, TARGET_DIR, SYSROOT].iter().any(|name| places.portable(entry).0.starts_with(name));
            let rest = match entry.ancestors().skip(1).find(is_home) {
                _ if *entry == cargo_home.join("bin") => ".cargo/bin".into(),
                Some(home) if !is_elsewhere => relative(entry, home),
                _ => continue,
            };
            places.add(&format!("{MARK}PATH {}", slashed(&rest).replace('/', " ")), entry);
        }
        Self { sharing, ..places }
    }

    /// A copy of these places with [`PathSharing::On`].
    pub(super) fn path_independent(&self) -> Self {
        Self { sharing: PathSharing::On, ..self.clone() }
    }

    /// A copy of these places in which the checkout may move, while all other paths count as they are.
    pub(super) fn checkout_independent(&self) -> Self {
        Self { is_checkout_only: true, ..self.path_independent() }
    }

    /// Whether the checkout's paths look the same in any text: they lead through no link, and need no quotes or escapes.
    pub(super) fn has_plain_checkout_paths(&self) -> bool {
        let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-+@~".contains(&byte));
        let mut spellings = self.spellings.iter().filter(|(_, name)| OF_CHECKOUT.contains(&name.as_str()));
        self.root.to_str().is_some()
            && spellings.all(|(spelling, name)| {
                is_plain(spelling) && self.path(&PortablePath(RawPath(name.into()))) == Path::new(spelling)
            })
    }

    /// The real paths of the checkout and of its build folders.
    pub(super) fn checkout_paths(&self) -> impl Iterator<Item = &Path> {
        let ends = self.ends.iter().filter(|(name, _)| OF_CHECKOUT.contains(&name.as_str())).map(|(_, end)| &**end);
        ends.filter(|end| !end.starts_with(&self.checkout)).chain([&*self.checkout])
    }

    /// Reverses [`WellKnownFolders::neutral`] of [`WellKnownFolders::checkout_independent`] places, with the paths of this checkout.
    pub(super) fn with_checkout_paths(&self, text: String) -> String {
        let path = |name: &str| self.path(&PortablePath(RawPath(name.into())));
        OF_CHECKOUT.iter().fold(text, |text, name| text.replace(name, &path(name).to_string_lossy()))
    }

    /// The paths that every result is tied to, or `None` if results hold at any path.
    pub(super) fn fixed_paths(&self) -> Option<FixedPathDigests> {
        (self.sharing != PathSharing::On).then(|| self.main_paths())
    }

    /// Digests of the real paths that any test or any member's unit may be given, or may have compiled into it.
    pub(super) fn main_paths(&self) -> FixedPathDigests {
        let digest = |names: &[&str]| {
            let spellings = self.spellings.iter().filter(|(_, name)| names.contains(&name.as_str()));
            spellings
                .fold(&mut Hasher::default(), |hasher, (spelling, name)| hasher.bytes(name).bytes(spelling))
                .finish()
        };
        // A path that is not UTF-8 has no spelling.
        let checkout = Hasher::default().text(&self.root).digest(digest(&[WORKSPACE])).finish();
        let others = digest(&[TARGET_DIR, BUILD_DIR, SYSROOT, CARGO_HOME, RUSTUP_HOME]);
        FixedPathDigests { checkout, all: Hasher::default().digest(checkout).digest(others).finish() }
    }

    /// The line of `--explain` for a result that was made with the paths `before`, if the current paths differ.
    pub(super) fn explain_move(&self, before: Option<FixedPathDigests>) -> Option<String> {
        self.sharing.explain(before, self.fixed_paths())
    }

    /// A set with only one folder: the workspace at `root`.
    pub(crate) fn at(root: &Path) -> Self {
        let real = PathResolution::of(root).end;
        let mut places = Self { checkout: real.clone(), root: real, ..Self::default() };
        places.add(WORKSPACE, root);
        places
    }

    /// Adds a place. If a path gets two names, or a name gets two paths, the first one added wins.
    fn add(&mut self, name: &str, path: &Path) {
        let PathResolution { end, links, .. } = PathResolution::of(path);
        if !path.is_absolute() || end.parent().is_none() || self.ends.iter().any(|(known, _)| known == name) {
            return;
        }
        for spelling in [path.components().as_path(), &end].into_iter().filter_map(Path::to_str) {
            if self.spellings.iter().all(|(known, _)| known != spelling) {
                self.spellings.push((spelling.to_owned(), name.to_owned()));
            }
        }
        self.spellings.sort_by_key(|(spelling, _)| std::cmp::Reverse(spelling.len()));
        self.links.extend(links.into_iter().map(|(link, _)| link));
        self.ends.push((name.to_owned(), end));
    }

    pub(super) fn portable(&self, path: &Path) -> PortablePath {
        let below = |(spelling, name): &(String, String)| Some(Path::new(name).join(path.strip_prefix(spelling).ok()?));
        let nearest =
            self.spellings.iter().find(|(spelling, _)| starts_with(path.as_os_str().as_encoded_bytes(), spelling));
        match nearest {
            _ if path.starts_with(&self.checkout)
                && nearest.is_none_or(|(place, _)| self.checkout.starts_with(place)) =>
            {
                self.beside(path)
            }
            _ => PortablePath(nearest.and_then(below).as_deref().unwrap_or(path).components().as_path().into()),
        }
    }

    /// `path` relative to the workspace, with `..` where it lies outside.
    pub(super) fn beside(&self, path: &Path) -> PortablePath {
        PortablePath(Path::new(WORKSPACE).join(relative(path, &self.root)).components().as_path().into())
    }

    /// Whether a run may have reached `path`, which is outside the checkout, by a relative path from the checkout.
    pub(super) fn may_be_beside(&self, path: &Path) -> bool {
        let shared = self.checkout.ancestors().find(|above| path.starts_with(above));
        let is_placed = |portable: PortablePath| match portable.0.strip_prefix(HOME) {
            Ok(rest) => rest.as_os_str().as_encoded_bytes().starts_with(b"."),
            Err(_) => portable.0.is_relative(),
        };
        shared.is_some_and(|shared| shared.parent().is_some())
            && !is_placed(self.portable(path))
            && !self.named.iter().any(|named| path.starts_with(named))
    }

    /// The folders above the checkout, the nearest first.
    pub(super) fn above(&self) -> impl Iterator<Item = &Path> {
        self.checkout.ancestors().skip(1)
    }

    /// The real path of `portable` on this machine. If the place is unknown here, the result names no file.
    pub(super) fn path(&self, PortablePath(portable): &PortablePath) -> PathBuf {
        let mut parts = portable.components();
        let place = parts.next().and_then(|first| self.ends.iter().find(|(name, _)| first.as_os_str() == &**name));
        let Some((_, start)) = place else { return portable.0.clone() };
        let ups = parts.clone().take_while(|part| *part == Component::ParentDir).count();
        start.ancestors().nth(ups).unwrap_or("/".as_ref()).components().chain(parts.skip(ups)).collect()
    }

    /// How a report names `path`, which may be a [`PortablePath`].
    pub(super) fn shown(&self, path: &Path) -> String {
        let path = self.path(&PortablePath(path.into()));
        slashed(path.strip_prefix(&self.root).unwrap_or(&path)).replace(MARK, "")
    }

    /// `text` as it enters a key. Under [`PathSharing::On`], the path of each place is replaced with the place's name.
    pub(super) fn neutral<'t>(&self, text: &'t OsStr) -> Cow<'t, OsStr> {
        if self.sharing == PathSharing::On { self.with_names(text) } else { text.into() }
    }

    /// `text`, with the path of each place replaced by the place's name.
    fn with_names<'t>(&self, text: &'t OsStr) -> Cow<'t, OsStr> {
        let Some(mut rest) = text.to_str().filter(|text| text.contains('/')) else { return text.into() };
        let mut done = String::new();
        while let Some(at) = rest.find('/') {
            done.push_str(&rest[..at]);
            rest = &rest[at..];
            // A flag such as `-L` may stand right before a path.
            let word = done.rsplit([' ', ',', '=', ':', '\x1f', '\n', '"']).next().unwrap_or_default();
            let may_start = word.is_empty() || (word.len() == 2 && word.starts_with('-'));
            let mut places = self
                .spellings
                .iter()
                .filter(|(_, name)| !self.is_checkout_only || OF_CHECKOUT.contains(&name.as_str()));
            let place =
                may_start.then(|| places.find(|(spelling, _)| starts_with(rest.as_bytes(), spelling))).flatten();
            let (length, name) = place.map_or((1, "/"), |(spelling, name)| (spelling.len(), name));
            done.push_str(name);
            rest = &rest[length..];
        }
        OsString::from(done + rest).into()
    }

    /// Whether `path` is a place, or a folder or link that leads to a place. Such a path exists on every machine.
    pub(super) fn is_on_the_way(&self, path: &Path) -> bool {
        self.links.iter().any(|link| link == path) || self.ends.iter().any(|(_, end)| end.starts_with(path))
    }

    /// A digest of the real paths of all places.
    pub(super) fn digest(&self) -> Digest {
        self.spellings.iter().fold(&mut Hasher::default(), |hasher, (spelling, _)| hasher.bytes(spelling)).finish()
    }

    /// Whether `text` is a part of the path of a place, as the user's name may be.
    pub(super) fn has_in_a_spelling(&self, text: &[u8]) -> bool {
        self.spellings().any(|place| memchr::memmem::find(place.as_bytes(), text).is_some())
    }

    pub(super) fn spellings(&self) -> impl Iterator<Item = &str> {
        self.spellings.iter().map(|(spelling, _)| spelling.as_str())
    }
}

impl PortablePath {
    /// Whether the path is in Cargo's or rustup's home, whose downloads differ from one user to the next.
    pub(super) fn is_among_downloads(&self) -> bool {
        self.0.starts_with(CARGO_HOME) || self.0.starts_with(RUSTUP_HOME)
    }

    /// The path relative to the user's home folder, if it is in that folder and in no more specific place.
    pub(super) fn below_home(&self) -> Option<String> {
        self.0.strip_prefix(HOME).ok().map(slashed)
    }

    /// Whether the path is in a build folder.
    pub(super) fn is_built(&self) -> bool {
        self.0.starts_with(TARGET_DIR) || self.0.starts_with(BUILD_DIR)
    }

    /// Whether the path is written relative to the workspace or to a build folder.
    pub(super) fn is_near(&self) -> bool {
        OF_CHECKOUT.iter().any(|name| self.0.starts_with(name))
    }
}

/// Whether `text` starts with the whole path `start`, and not with a longer name.
fn starts_with(text: &[u8], start: &str) -> bool {
    text.strip_prefix(start.as_bytes())
        .is_some_and(|rest| matches!(rest.first(), None | Some(b'/' | b':' | b'\n' | b'"')))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn places(checkout: &str, home: &str) -> WellKnownFolders {
        let root = Path::new(checkout).join("rust");
        let mut places = WellKnownFolders { checkout: checkout.into(), ..WellKnownFolders::at(&root) };
        places.add(TARGET_DIR, &root.join("target"));
        places.add(HOME, home.as_ref());
        places
    }

    #[test]
    fn a_path_is_found_again_in_another_checkout_and_home() {
        let here = places("/h/ann/src/one", "/h/ann");
        let there = places("/ci/two", "/h/bot");
        for (path, moved) in [
            ("/h/ann/src/one/rust", "/ci/two/rust"),
            ("/h/ann/src/one/rust/target/debug/a", "/ci/two/rust/target/debug/a"),
            ("/h/ann/src/one/data/a", "/ci/two/data/a"),
            ("/h/ann/.gitconfig", "/h/bot/.gitconfig"),
            ("/h/anne/x", "/h/anne/x"),
        ] {
            assert_eq!(there.path(&here.portable(path.as_ref())), Path::new(moved));
        }
        assert_eq!(there.path(&here.beside("/h/ann/src/other".as_ref())), Path::new("/ci/other"));
        let beside =
            ["/h/ann/src/other", "/h/ann/.gitconfig", "/usr/lib"].map(|path| here.may_be_beside(path.as_ref()));
        assert_eq!(beside, [true, false, false]);
    }

    #[test]
    fn a_text_moves_with_the_checkout_and_keeps_other_paths() {
        let text = "/h/ann/w/rust/target/a.d: /h/ann/x /h/ann/w/rusty\n{\"a\":\"/h/ann/w/rust\"}";
        let neutral = places("/h/ann/w", "/h/ann").checkout_independent().neutral(text.as_ref()).into_owned();
        let moved = places("/ci", "/h/bot").with_checkout_paths(neutral.into_string().unwrap());
        assert_eq!(moved, "/ci/rust/target/a.d: /h/ann/x /h/ann/w/rusty\n{\"a\":\"/ci/rust\"}");
        assert!(places("/ci", "/h").has_plain_checkout_paths() && !places("/c i", "/h").has_plain_checkout_paths());
    }

    #[test]
    fn only_whole_paths_in_a_text_are_replaced() {
        let text = "-L/h/ann/lib:/h/ann x=/h/ann/w/rust/target/a /usr/h/ann /h/anne";
        let neutral = "-L\0home/lib:/h/ann x=\0target/a /usr/h/ann /h/anne";
        let places = places("/h/ann/w", "/h/ann");
        assert_eq!(&*places.path_independent().neutral(text.as_ref()), neutral);
        assert_eq!(&*places.neutral(text.as_ref()), text, "by default a path counts as it is");
    }
}
