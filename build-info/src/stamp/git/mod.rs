//! RepositoryState from a git repository. The two readers, the git program and libgit2, only answer questions. Every
//! decision is made here, so that the readers cannot disagree.

#[cfg(feature = "stamp")]
mod library;
mod program;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::watch::RerunTriggers;

/// The number of digits in a short commit id. It is fixed, as git's default grows with the objects in a clone.
pub(super) const ABBREVIATION: usize = 7;

pub(super) struct RepositoryState {
    pub(super) commit: Commit,
    pub(super) describe: String,
    pub(super) branch: String,
    pub(super) tracking: String,
    pub(super) dirty: bool,
    /// The URLs of the remotes, the preferred remote first. They may hold credentials.
    pub(super) remotes: Vec<String>,
    /// What could not be read, and why.
    pub(super) warnings: Vec<String>,
}

pub(super) struct Commit {
    pub(super) id: String,
    pub(super) author: String,
    /// The committer's time.
    pub(super) seconds: i64,
}

/// Reads the repository that contains `folder`. `None` if there is none, or if its commit lacks the folder's manifest.
pub(super) fn read(folder: &Path, watch: &mut RerunTriggers) -> Result<Option<RepositoryState>, String> {
    for root in folder.ancestors() {
        let marker = root.join(".git");
        if marker.exists() {
            return read_at(root, folder, watch).inspect_err(|_| {
                // Rerun after a likely fix: most often the user installs git, or marks the folder as safe.
                watch.variable("PATH");
                watch_user_config(watch);
            });
        }
        watch.hint(marker);
    }
    Ok(None)
}

fn read_at(root: &Path, folder: &Path, watch: &mut RerunTriggers) -> Result<Option<RepositoryState>, String> {
    let git = open(root)?;
    let head = watch_head(&*git, root, watch);
    let Some(commit) = git.commit()? else {
        return Ok(None);
    };
    let tree = git.tree()?;
    if folder != root {
        let manifest = folder.join("Cargo.toml");
        if !manifest.strip_prefix(root).is_ok_and(|path| tree.contains_key(path)) {
            return Ok(None);
        }
    } else if root.join("Cargo.toml").exists() && !tree.contains_key(Path::new("Cargo.toml")) {
        return Ok(None);
    }

    let folders = git.folders();
    watch.path(folders.common.join("config"));
    watch.hint(folders.own.join("config.worktree"));
    watch.hint(folders.common.join("refs/tags"));
    watch.hint(folders.common.join("shallow"));
    watch_user_config(watch);

    // From here on, a failed query loses only its own fact. The commit is still recorded.
    let mut warnings = Vec::new();
    let describe = git.describe().unwrap_or_else(|error| {
        warnings.push(format!("cannot read the tags, so `git_describe` names none: {error}"));
        commit.id.chars().take(ABBREVIATION).collect()
    });
    let dirty = is_dirty(&*git, root, &tree, watch, &mut warnings).unwrap_or_else(|error| {
        warnings.push(format!("cannot compare the files with the commit, so they count as changed: {error}"));
        watch.variable("PATH");
        watch.hint(folders.own.join("index"));
        true
    });
    let mut facts = RepositoryState {
        commit,
        describe,
        branch: String::new(),
        tracking: String::new(),
        dirty,
        remotes: Vec::new(),
        warnings,
    };
    if let Some(database) = cargo_database(root) {
        // This is Cargo's checkout of a git dependency. Cargo made up its branch and remote, so they are not used.
        facts.remotes.extend(fetched_url(&database));
        return Ok(Some(facts));
    }
    let branch = head.as_deref().and_then(|name| name.strip_prefix("refs/heads/"));
    if let Some(branch) = branch {
        facts.branch = branch.to_owned();
        let upstream = git.upstream(branch).unwrap_or_default();
        let short = upstream.strip_prefix("refs/remotes/").or(upstream.strip_prefix("refs/heads/"));
        facts.tracking = short.unwrap_or(&upstream).to_owned();
    }
    match remote_urls(&*git, branch) {
        Ok(urls) => facts.remotes = urls,
        Err(error) => facts.warnings.push(format!("cannot read the remotes: {error}")),
    }
    Ok(Some(facts))
}

/// The questions asked of a repository. Paths are relative to its working tree.
trait Reader {
    fn folders(&self) -> &Folders;
    /// The full name of the ref that `HEAD` points to, even if it has no commit yet. `None` if `HEAD` is detached.
    fn head_ref(&self) -> Option<String>;
    /// The commit at `HEAD`. `None` before the first commit.
    fn commit(&self) -> Result<Option<Commit>, String>;
    fn describe(&self) -> Result<String, String>;
    fn tree(&self) -> Result<Tree, String>;
    /// The paths that `git status` lists, without untracked files and submodules.
    fn suspects(&self) -> Result<Vec<PathBuf>, String>;
    /// True if `git status` lists the submodule as changed. This works even if git refuses to run in the submodule.
    fn lists_submodule(&self, _path: &Path) -> bool {
        false
    }
    /// The id that a file in the working tree would have as a blob.
    fn hash(&self, path: &Path) -> Option<String>;
    /// The full name of a branch's upstream ref.
    fn upstream(&self, branch: &str) -> Option<String>;
    fn setting(&self, key: &str) -> Option<String>;
    fn remote_names(&self) -> Result<Vec<String>, String>;
    /// The URL of the remote `name`, with git's `insteadOf` settings applied.
    fn remote_url(&self, name: &str) -> Option<String>;
}

struct Folders {
    /// The git folder of this working tree, which holds its `HEAD`.
    own: PathBuf,
    /// The git folder that all linked worktrees share.
    common: PathBuf,
}

/// Every file of the current commit.
type Tree = BTreeMap<PathBuf, Entry>;

struct Entry {
    mode: i32,
    id: String,
}

const LINK: i32 = 0o120_000;
const SUBMODULE: i32 = 0o160_000;

fn open(root: &Path) -> Result<Box<dyn Reader>, String> {
    match program::Program::open(root) {
        Ok(program) => Ok(Box::new(program)),
        #[cfg(feature = "stamp")]
        Err(error) => match library::Library::open(root) {
            Ok(library) => Ok(Box::new(library)),
            Err(second) => Err(format!("{error}; libgit2: {second}")),
        },
        #[cfg(not(feature = "stamp"))]
        Err(error) => Err(error),
    }
}

/// Watches all the files that can move `HEAD`, and returns the ref that `HEAD` points to. The index is not
/// watched here, because `git status` rewrites it.
fn watch_head(git: &dyn Reader, root: &Path, watch: &mut RerunTriggers) -> Option<String> {
    let Folders { own, common } = git.folders();
    let head = git.head_ref();
    if root.join(".git").is_file() {
        watch.path(root.join(".git"));
    }
    watch.path(own.join("HEAD"));
    if common.join("reftable").is_dir() {
        watch.path(common.join("reftable"));
        watch.hint(own.join("reftable"));
    } else {
        watch.hint(common.join("packed-refs"));
        if let Some(name) = &head {
            watch.path(common.join(name));
        }
    }
    head
}

/// Watches the user's git configuration files, where `insteadOf` is most often set.
fn watch_user_config(watch: &mut RerunTriggers) {
    if let Some(file) = std::env::var_os("GIT_CONFIG_GLOBAL").map(PathBuf::from) {
        // The variable often names /dev/null, whose modification time means nothing.
        if file.is_file() {
            watch.hint(file);
        }
    } else if let Some(home) = std::env::home_dir() {
        let config = std::env::var_os("XDG_CONFIG_HOME").map_or(home.join(".config"), PathBuf::from);
        watch.hint(home.join(".gitconfig"));
        watch.hint(config.join("git/config"));
    }
}

/// True if a file of the commit is changed or gone. Then only that file is watched, because the answer cannot
/// change until that file does. Otherwise every file is watched.
fn is_dirty(
    git: &dyn Reader,
    root: &Path,
    tree: &Tree,
    watch: &mut RerunTriggers,
    warnings: &mut Vec<String>,
) -> Result<bool, String> {
    // Only content counts as a change. Cargo would not notice a change of the index or of a mode bit.
    let differs = |path: &PathBuf| match tree.get(path) {
        None | Some(Entry { mode: SUBMODULE, .. }) => false,
        Some(Entry { mode: LINK, .. }) => true,
        Some(Entry { id, .. }) => root.join(path).is_symlink() || git.hash(path).as_ref() != Some(id),
    };
    let mut suspects = git.suspects()?;
    // Prefer a changed file that still exists, because it is the easiest to watch.
    suspects.sort_by_cached_key(|path| !root.join(path).is_file());
    if let Some(changed) = suspects.into_iter().find(differs) {
        watch.path(root.join(changed));
        return Ok(true);
    }

    for (name, entry) in tree {
        let path = root.join(name);
        if entry.mode == SUBMODULE {
            let is_changed = submodule_is_dirty(&path, &entry.id, watch, warnings).unwrap_or_else(|error| {
                let shown = path.display();
                warnings.push(format!(
                    "cannot read the submodule {shown}, so `repo_dirty` may miss changes in it: {error}"
                ));
                watch.path(path);
                git.lists_submodule(name)
            });
            if is_changed {
                return Ok(true);
            }
        } else if path.is_file() {
            // Only files are watched. That leaves out paths outside a sparse checkout, and links to folders,
            // below which Cargo would scan everything, perhaps its own output.
            watch.path(path);
        }
    }
    Ok(false)
}

fn submodule_is_dirty(
    root: &Path,
    recorded: &str,
    watch: &mut RerunTriggers,
    warnings: &mut Vec<String>,
) -> Result<bool, String> {
    if root.join(".git").try_exists().is_ok_and(|exists| !exists) || root.is_file() {
        watch.hint(root.join(".git"));
        return Ok(false);
    }
    let git = open(root)?;
    watch_head(&*git, root, watch);
    if git.commit()?.is_none_or(|commit| commit.id != recorded) {
        return Ok(true);
    }
    is_dirty(&*git, root, &git.tree()?, watch, warnings)
}

/// The URLs of the branch's upstream, of `origin` and of the only remote, in that order.
fn remote_urls(git: &dyn Reader, branch: Option<&str>) -> Result<Vec<String>, String> {
    let names = git.remote_names()?;
    let upstream = branch.and_then(|branch| git.setting(&format!("branch.{branch}.remote")));
    let only = names.first().filter(|_| names.len() == 1).cloned();
    let mut choices: Vec<_> = [upstream, Some("origin".to_owned()), only].into_iter().flatten().collect();
    choices.dedup();
    Ok(choices.iter().filter(|name| names.contains(name)).filter_map(|name| git.remote_url(name)).collect())
}

/// Cargo's `git/db/NAME`, if `root` is its clone `git/checkouts/NAME/REVISION`, which Cargo marks with `.cargo-ok`.
fn cargo_database(root: &Path) -> Option<PathBuf> {
    let source = root.parent()?;
    let checkouts = source.parent()?;
    let database = checkouts.with_file_name("db").join(source.file_name()?);
    (checkouts.ends_with("checkouts") && root.join(".cargo-ok").exists()).then_some(database)
}

/// The URL that Cargo fetched from. A line of `FETCH_HEAD` ends with it, after a tab or after `branch 'x' of `.
fn fetched_url(database: &Path) -> Option<String> {
    let text = fs::read_to_string(database.join("FETCH_HEAD")).ok()?;
    let note = text.lines().next()?.splitn(3, '\t').nth(2)?;
    Some(note.split_once("' of ").map_or(note, |(_, url)| url).to_owned())
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[cfg(unix)]
fn path_from(bytes: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into()
}

#[cfg(not(unix))]
fn path_from(bytes: &[u8]) -> PathBuf {
    text(bytes).into()
}
