//! Reads a repository by running `git`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{ABBREVIATION, Commit, Entry, Folders, Reader, Tree, path_from, text};

/// Variables that git sets for hooks. In a build that a hook starts, they would select another repository or index.
const REDIRECTIONS: [&str; 13] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

/// The variable with the credentials that cargo-runfiles gives to a server. No other process may get them.
const REMOTE_HEADER: &str = "CARGO_RUNFILES_REMOTE_HEADER";

pub(super) struct Program {
    root: PathBuf,
    folders: Folders,
}

impl Program {
    pub(super) fn open(root: &Path) -> Result<Self, String> {
        let folder = |option| run(root, &["rev-parse", option]).map(|path| root.join(path_from(&path)));
        let folders = Folders { own: folder("--git-dir")?, common: folder("--git-common-dir")? };
        Ok(Self { root: root.to_owned(), folders })
    }

    fn ask(&self, args: &[&str]) -> Result<String, String> {
        run(&self.root, args).map(|bytes| text(&bytes))
    }
}

impl Reader for Program {
    fn folders(&self) -> &Folders {
        &self.folders
    }

    fn head_ref(&self) -> Option<String> {
        self.ask(&["symbolic-ref", "--quiet", "HEAD"]).ok()
    }

    fn commit(&self) -> Result<Option<Commit>, String> {
        let Ok(id) = self.ask(&["rev-parse", "--quiet", "--verify", "HEAD"]) else {
            // `symbolic-ref` succeeds for a branch without commits, and fails for a branch whose ref is damaged.
            return self.ask(&["symbolic-ref", "HEAD"]).map(|_| None);
        };
        // Unlike `log`, `rev-list` ignores settings such as `log.showSignature`.
        let format = "--format=%ct %an <%ae>";
        let answer = self.ask(&["rev-list", "-1", "--encoding=UTF-8", format, &id, "--"])?;
        let parsed = answer.split_once('\n').and_then(|(_, line)| line.split_once(' '));
        let (seconds, author) = parsed.ok_or_else(|| format!("`git rev-list` printed {answer:?}"))?;
        Ok(Some(Commit { id, author: author.to_owned(), seconds: seconds.parse().unwrap_or_default() }))
    }

    fn describe(&self) -> Result<String, String> {
        self.ask(&["describe", "--tags", "--always", &format!("--abbrev={ABBREVIATION}")])
    }

    fn tree(&self) -> Result<Tree, String> {
        let listing = run(&self.root, &["ls-tree", "-r", "-z", "HEAD"])?;
        records(&listing)
            .map(|record| tree_entry(record).ok_or_else(|| format!("`git ls-tree` printed {:?}", text(record))))
            .collect()
    }

    fn suspects(&self) -> Result<Vec<PathBuf>, String> {
        let args = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules=all"];
        let listing = run(&self.root, &args)?;
        // Two status letters and a space stand before each path.
        Ok(records(&listing).filter_map(|record| record.get(3..)).map(path_from).collect())
    }

    fn lists_submodule(&self, path: &Path) -> bool {
        let args = ["--literal-pathspecs", "status", "--porcelain", "-uno", "--ignore-submodules=untracked", "--"];
        let args: Vec<_> = args.iter().map(OsStr::new).chain([path.as_os_str()]).collect();
        run(&self.root, &args).is_ok_and(|listing| !listing.is_empty())
    }

    fn hash(&self, path: &Path) -> Option<String> {
        let args = ["hash-object".as_ref(), "--".as_ref(), path.as_os_str()];
        run(&self.root, &args).ok().map(|id| text(&id))
    }

    fn upstream(&self, branch: &str) -> Option<String> {
        self.ask(&["for-each-ref", "--format=%(upstream)", &format!("refs/heads/{branch}")]).ok()
    }

    fn setting(&self, key: &str) -> Option<String> {
        self.ask(&["config", "--get", key]).ok()
    }

    fn remote_names(&self) -> Result<Vec<String>, String> {
        Ok(self.ask(&["remote"])?.lines().map(str::to_owned).collect())
    }

    fn remote_url(&self, name: &str) -> Option<String> {
        self.ask(&["remote", "get-url", "--", name]).ok()
    }
}

/// Runs git in `root`, and returns its standard output without the final newline.
fn run(root: &Path, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>, String> {
    let mut command = Command::new("git");
    command.current_dir(root).args(args).env("GIT_OPTIONAL_LOCKS", "0");
    // Git passes its environment on to the repository's hooks and helpers, such as `core.fsmonitor`.
    command.env_remove(REMOTE_HEADER);
    for name in REDIRECTIONS {
        command.env_remove(name);
    }
    let mut output = command.output().map_err(|error| format!("cannot run the git program: {error}"))?;
    if !output.status.success() {
        let verb = args[0].as_ref().to_string_lossy();
        return Err(format!("`git {verb}` failed: {}", text(&output.stderr).trim()));
    }
    output.stdout.truncate(output.stdout.len() - usize::from(output.stdout.ends_with(b"\n")));
    Ok(output.stdout)
}

fn records(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}

/// Parses `MODE TYPE ID\tPATH`.
fn tree_entry(record: &[u8]) -> Option<(PathBuf, Entry)> {
    let mut halves = record.splitn(2, |byte| *byte == b'\t');
    let mut words = std::str::from_utf8(halves.next()?).ok()?.split(' ');
    let mode = i32::from_str_radix(words.next()?, 8).ok()?;
    let id = words.nth(1)?.to_owned();
    Some((path_from(halves.next()?), Entry { mode, id }))
}
