//! All that edits can change, as a value: the workspace's files, the host's, and how commands are started.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};
use std::{env, fmt};

use crate::support::{self, Project};

#[derive(Clone, Default, PartialEq)]
pub(super) struct State {
    /// By their paths from the workspace's root. Those of the host start with `..`.
    pub(super) nodes: BTreeMap<PathBuf, Node>,
    pub(super) variables: BTreeMap<&'static str, &'static str>,
    /// The folders that come first on `PATH`, from the folder that holds the workspace.
    pub(super) path: Vec<&'static str>,
    pub(super) umask: &'static str,
    /// For the tests, apart by spaces.
    pub(super) arguments: &'static str,
    /// Whether commands run as root where this test does not, and as an ordinary user where it does.
    pub(super) is_other_user: bool,
    /// The folder of every fresh checkout, while a test depends on its path and `path-independent` is off.
    pub(super) fixed_checkout: Option<&'static str>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Node {
    File { text: String, mode: u32 },
    Folder { mode: u32 },
    Link(String),
}

impl State {
    pub(super) fn first() -> Self {
        let mut state = Self { path: vec!["late/bin", "bin", "sdk/current"], umask: "022", ..Self::default() };
        state.variables.insert("TZ", "UTC0");
        for entry in concat!("\n", include_str!("workspace.txt")).split("\n-- ").skip(1) {
            let (head, text) = entry.split_once('\n').unwrap_or((entry, ""));
            match head.split_once(" -> ") {
                Some((path, to)) => state.put(path, Node::Link(to.into())),
                None => state.put(head, Node::file(text.trim_end())),
            }
        }
        state
    }

    /// Also adds the folders on the way.
    pub(super) fn put(&mut self, path: impl AsRef<Path>, node: Node) {
        for folder in path.as_ref().ancestors().skip(1).filter(|folder| folder.file_name().is_some()) {
            self.nodes.entry(folder.into()).or_insert(Node::Folder { mode: 0o755 });
        }
        self.nodes.insert(path.as_ref().into(), node);
    }

    /// Turns the project's files from those of `old` into ours, and leaves alone what is the same.
    pub(super) fn write(&self, old: &Self, project: &Project) {
        fs::create_dir_all(&project.root).unwrap();
        for (path, node) in old.nodes.iter().rev() {
            match (node, self.nodes.get(path)) {
                (Node::File { .. }, Some(Node::File { .. })) | (Node::Folder { .. }, Some(Node::Folder { .. })) => {}
                (_, new) if new == Some(node) => {}
                (Node::Folder { .. }, _) => fs::remove_dir(project.root.join(path)).unwrap(),
                _ => fs::remove_file(project.root.join(path)).unwrap(),
            }
        }
        for (path, node) in self.nodes.iter().filter(|(path, node)| old.nodes.get(*path) != Some(node)) {
            node.write(&project.root.join(path)).unwrap();
        }
    }

    /// Writes the workspace alone into a new folder beside the first.
    pub(super) fn check_out(&self, project: &Project) {
        let mut host = self.clone();
        host.nodes.retain(|path, _| path.starts_with(".."));
        self.write(&host, project);
    }

    pub(super) fn has(&self, path: &str) -> bool {
        self.nodes.contains_key(Path::new(path))
    }

    /// `program` with our user, variables, `PATH` and umask.
    pub(super) fn command(&self, project: &Project, program: impl AsRef<Path>) -> Command {
        let mut command = project.command(if self.is_other_user { "unshare" } else { "sh" });
        if self.is_other_user {
            let id = if fs::metadata(&project.outside).unwrap().uid() == 0 { 1000 } else { 0 };
            command.args([format!("--map-user={id}"), format!("--map-group={id}"), "sh".to_owned()]);
        }
        command.args(["-c", &format!("umask {} && exec \"$@\"", self.umask), "sh"]).arg(program.as_ref());
        // The toolchain's own folder spares each call of the compiler a proxy.
        let toolchain = support::cargo().parent().unwrap().to_owned();
        let usual = env::var_os("PATH").unwrap();
        let folders = self.path.iter().map(|folder| project.outside.join(folder));
        command.env("PATH", env::join_paths(folders.chain([toolchain]).chain(env::split_paths(&usual))).unwrap());
        // These would beat the workspace's configuration.
        command.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS").envs(&self.variables);
        // As a rule each fresh checkout is at a new path, and is to be answered from the cache.
        command.env(
            if self.fixed_checkout.is_some() { "PLACE_MATTERS" } else { "CARGO_RUNFILES_PATH_INDEPENDENT" },
            "true",
        );
        project.move_home(&mut command);
        // A backtrace takes longer than the test that fails.
        command.env_remove("RUST_BACKTRACE");
        command
    }

    /// What is different from `old`, in words.
    pub(super) fn changes(&self, old: &Self) -> Vec<String> {
        let paths: BTreeSet<_> = self.nodes.keys().chain(old.nodes.keys()).collect();
        let mut changes = Vec::new();
        for path in paths.into_iter().filter(|path| self.nodes.get(*path) != old.nodes.get(*path)) {
            let change = match (old.nodes.get(path), self.nodes.get(path)) {
                (_, None) => "is removed".into(),
                (Some(Node::File { text: was, .. }), Some(Node::File { text, .. })) if was != text => {
                    let is_new = |line: &&str| !was.lines().any(|known| known == *line);
                    format!("has {:?}", text.lines().filter(is_new).collect::<Vec<_>>())
                }
                (_, Some(node)) => format!("is {node}"),
            };
            changes.push(format!("{} {change}", path.display()));
        }
        changes.extend((self.variables != old.variables).then(|| format!("the variables are {:?}", self.variables)));
        changes.extend((self.is_other_user != old.is_other_user).then(|| "the user changes".to_owned()));
        changes.extend(
            (self.fixed_checkout != old.fixed_checkout)
                .then(|| format!("fresh checkouts go to {:?}", self.fixed_checkout)),
        );
        changes.extend((self.path != old.path).then(|| format!("PATH starts with {:?}", self.path)));
        changes.extend((self.umask != old.umask).then(|| format!("the umask is {}", self.umask)));
        changes.extend((self.arguments != old.arguments).then(|| format!("the arguments are {:?}", self.arguments)));
        changes
    }
}

impl Node {
    /// A script is executable.
    pub(super) fn file(text: &str) -> Self {
        Self::File { text: format!("{text}\n"), mode: if text.starts_with("#!") { 0o755 } else { 0o644 } }
    }

    fn write(&self, path: &Path) -> std::io::Result<()> {
        let mode = match self {
            Self::Link(to) => return symlink(to, path),
            Self::Folder { mode } => fs::create_dir_all(path).map(|()| mode)?,
            Self::File { text, mode } => fs::write(path, text).map(|()| mode)?,
        };
        // Cargo goes by the times of what it builds from. The time of data must tell the tool nothing.
        if path.extension().is_some_and(|extension| extension == "txt") {
            File::open(path)?.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000))?;
        }
        fs::set_permissions(path, PermissionsExt::from_mode(*mode))
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { text, mode } => write!(f, "a file {text:?} of mode {mode:o}"),
            Self::Folder { mode } => write!(f, "a folder of mode {mode:o}"),
            Self::Link(to) => write!(f, "a link to {to}"),
        }
    }
}
