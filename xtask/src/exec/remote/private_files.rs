//! Keeps private files from being sent to a worker: git's credentials, and files that git ignores.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail};

use crate::action::Action;
use crate::files::PathResolution;

/// The entries of `.git` that hold only history and its names, and so are safe to send. Others may hold credentials:
/// the configuration has headers and URLs, `FETCH_HEAD` and logs repeat URLs, and helpers keep their stores there.
const HISTORY: [&str; 7] = ["HEAD", "ORIG_HEAD", "index", "objects", "packed-refs", "refs", "shallow"];
/// The files in which git keeps the configuration of a repository, a submodule or a worktree.
const CONFIGURATIONS: [&str; 2] = ["config", "config.worktree"];
/// The variables that git sets for hooks. They would make git answer for another repository.
const REDIRECTIONS: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];

/// Fails with the reason if one of the `files` to be sent for `action` is private. `files` holds no built files.
pub(super) fn check(action: &Action, root: &Path, files: &[PathBuf]) -> Result<(), String> {
    let shown = |file: &Path| file.strip_prefix(root).unwrap_or(file).display().to_string();
    // The files of an archive are not checked: anyone who has its URL can download them.
    let archives: Vec<_> = action.archives().map(|mount| PathResolution::of(&mount.folder).end).collect();
    let own = || files.iter().filter(|file| !archives.iter().any(|folder| file.starts_with(folder)));
    if let Some(file) = own().find(|file| may_hold_credentials(file, root)) {
        return Err(format!(
            "it would be sent {}, where git may keep credentials; tag it `no-remote`, or declare no more of a git folder than {}",
            shown(file),
            HISTORY.join(", ")
        ));
    }
    let is_unnamed = |file: &&PathBuf| {
        file.strip_prefix(root)
            .is_ok_and(|rest| !action.named_files.contains(rest) && !rest.iter().any(|name| name == ".git"))
    };
    match first_ignored(root, own().filter(is_unnamed)) {
        Ok(None) => Ok(()),
        Ok(Some(file)) => Err(format!(
            "it would be sent {file}, which git ignores; to send it, add \"//:{file}\" to its `data`, and else \"!//:{file}\"",
            file = shown(&file)
        )),
        Err(error) => Err(format!("which of its files git ignores is not known: {error:#}")),
    }
}

fn may_hold_credentials(file: &Path, root: &Path) -> bool {
    let inside = file.strip_prefix(root).unwrap_or(file);
    let entry_of_git = inside.iter().skip_while(|name| *name != ".git").nth(1);
    // The folder of a bare repository, or of one made with `--separate-git-dir`, may have any name.
    let is_configuration =
        CONFIGURATIONS.iter().any(|name| file.ends_with(name)) && file.with_file_name("HEAD").is_file();
    entry_of_git.is_some_and(|entry| !HISTORY.iter().any(|name| entry == *name))
        || is_configuration
        || file.ends_with(".git-credentials")
}

/// One of the `files` below `root` that git ignores.
fn first_ignored<'f>(root: &Path, files: impl Iterator<Item = &'f PathBuf>) -> Result<Option<PathBuf>> {
    let files: Vec<_> = files.collect();
    let mut has_git = HashMap::new();
    // Git does not answer for the files of a submodule, so each repository is asked about its own.
    let mut questions: BTreeMap<&Path, BTreeSet<&Path>> = BTreeMap::new();
    for file in &files {
        let mut asked = file.as_path();
        for folder in file.ancestors().skip(1).take_while(|folder| *folder != root) {
            if *has_git.entry(folder).or_insert_with(|| is_top_of_repository(folder)) {
                questions.entry(folder).or_default().insert(asked);
                // The outer repository may ignore this whole inner repository.
                asked = folder;
            }
        }
        questions.entry(root).or_default().insert(asked);
    }
    let is_in_repository = root.ancestors().any(is_top_of_repository);
    for (folder, paths) in questions.into_iter().filter(|(folder, _)| *folder != root || is_in_repository) {
        let found = ignored_among(folder, &paths)?;
        // A repository that ignores the whole workspace, as when it is only unpacked there, has no say in its files.
        let manifest = root.join("Cargo.toml");
        if !found.is_empty() && (folder != root || ignored_among(root, &[&*manifest].into())?.is_empty()) {
            let file = files.iter().find(|file| file.starts_with(&found[0])).copied();
            return Ok(Some(file.unwrap_or(&found[0]).clone()));
        }
    }
    Ok(None)
}

/// True if `folder` has a `.git` file, as a submodule or worktree does, or a `.git` folder with `objects` in it.
fn is_top_of_repository(folder: &Path) -> bool {
    folder.join(".git").is_file() || folder.join(".git/objects").is_dir()
}

/// Returns the `paths` that the repository at `folder` ignores. Git never ignores a tracked file.
fn ignored_among(folder: &Path, paths: &BTreeSet<&Path>) -> Result<Vec<PathBuf>> {
    let mut git = crate::cargo::git();
    git.args(["check-ignore", "-z", "--stdin"]).current_dir(folder);
    for name in REDIRECTIONS {
        git.env_remove(name);
    }
    let mut git =
        git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().context("cannot start git")?;
    // The `./` keeps git from reading a name that starts with a colon as pathspec magic.
    let line = |path: &&Path| [b"./", path.strip_prefix(folder).unwrap_or(path).as_os_str().as_bytes(), b"\0"].concat();
    let list: Vec<u8> = paths.iter().flat_map(line).collect();
    let mut stdin = git.stdin.take().expect("it is piped");
    // If git stops reading, its status says why.
    std::thread::spawn(move || stdin.write_all(&list));
    let output = git.wait_with_output()?;
    if !matches!(output.status.code(), Some(0 | 1)) {
        bail!("{}", String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or("git failed"));
    }
    let names = output.stdout.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    Ok(names.map(|name| folder.join(OsStr::from_bytes(name))).collect())
}
