//! The lookups behind the public functions.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::discover::{self, Inputs};
use crate::key::{self, Key};
use crate::notes::Notes;
use crate::once::Once;
use crate::source::{Found, Source, with_suffix};
use crate::workspace::Workspace;

const STAGE: &str = "run `cargo xtask stage-runfiles`";

pub(crate) struct Runfiles {
    source: Option<Source>,
    /// The running package's folder, which is set only under plain Cargo. When it is `None`, no lookup may even
    /// stat a path in the workspace, because that would fail a sandboxed test.
    package_dir: Option<PathBuf>,
    workspace: Once<Workspace>,
    executable: Option<PathBuf>,
    notes: Option<Notes>,
}

#[derive(Clone, Copy, PartialEq)]
enum Want {
    Anything,
    Program,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Staged,
    Workspace,
}

impl Runfiles {
    pub(crate) fn new(mut inputs: Inputs) -> Self {
        let (source, package_dir) = match inputs.named() {
            Some(named) => {
                let own = inputs.own_in_place_of(&named);
                // A program with its own tree writes no notes: what that tree lacks is not for the test to declare.
                inputs.notes = inputs.notes.take().filter(|_| own.is_none());
                (own.or(Some(named)), None)
            }
            None => {
                let source = inputs.nearby();
                let exported = || source.as_ref().is_some_and(Source::is_exported);
                let package_dir = inputs.package_dir.filter(|_| !exported());
                (source, package_dir)
            }
        };
        Self {
            source,
            package_dir,
            workspace: Once::new(),
            executable: inputs.executable,
            notes: inputs.notes.map(Notes::new),
        }
    }

    pub(crate) fn find(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(self.search(&Key::default(), path, Want::Anything)?.0)
    }

    pub(crate) fn here(&self, package: &str, built_in: &Path, path: &Path) -> io::Result<PathBuf> {
        // Under plain Cargo the tree may predate a move of the package, so the workspace decides.
        let mut folder = self.workspace()?.and_then(|it| it.folder_of(built_in));
        // Under plain Cargo, a dependency outside the workspace is still in the folder in which it was built.
        if folder.is_none() && self.package_dir.is_some() && path.is_relative() {
            if let Some(found) = Found::at(built_in.join(path))? {
                return Ok(found.path);
            }
        }
        if let (None, Some(source)) = (&folder, &self.source) {
            folder = source.index()?.and_then(|index| index.folder_of(package));
        }
        let Some(folder) = folder else {
            let why = match (&self.source, &self.package_dir) {
                (None, None) => self.why_no_tree(),
                _ => format!(
                    "package `{package}` is not a workspace member in these runfiles, and declares no such `data`"
                ),
            };
            return Err(not_found(path, why));
        };
        let base = Key::default().join(&folder);
        let base = base.map_err(|why| not_found(path, why))?;
        Ok(self.search(&base, path, Want::Anything)?.0)
    }

    pub(crate) fn locate(&self, path: &Path) -> io::Result<PathBuf> {
        let key = Key::default().join(path);
        let key = key.map_err(|why| not_found(path, why))?;
        if key.is_root() {
            return self.tree(path);
        }
        if let Some(path) = self.original(&key)? {
            return Ok(path);
        }
        let source = self.source()?;
        if let Some(found) = source.map_or(Ok(None), |source| source.get(&key))? {
            return Ok(found.path);
        }
        if let Some(place) = self.workspace()?.and_then(|it| it.place(&key)) {
            return Ok(place);
        }
        if let Some(place) = source.map_or(Ok(None), |source| source.place(&key))? {
            return Ok(place);
        }
        match &self.executable {
            // The path is simply absent: answer with where staging would put it.
            Some(program) if source.is_some() || self.package_dir.is_some() => {
                Ok(key::under(&with_suffix(program, ".runfiles"), key.parts()))
            }
            _ => Err(not_found(path, self.why_no_tree())),
        }
    }

    pub(crate) fn root(&self) -> io::Result<PathBuf> {
        self.tree(Path::new("."))
    }

    pub(crate) fn command(&self, path: &Path) -> io::Result<Command> {
        let (program, origin) = self.search(&Key::default(), path, Want::Program)?;
        // A program from the workspace must find its data in the workspace too. Naming a tree would turn that off.
        let source = self.source.as_ref().filter(|_| origin == Origin::Staged);
        let tree = source.and_then(|source| source.tree.as_ref());
        let manifest = source.and_then(|source| source.manifest.as_ref());
        let mut command = Command::new(program);
        for (name, value) in [
            (discover::MANIFEST_FILE, manifest),
            (discover::RUNFILES_DIR, tree),
            (discover::TEST_SRCDIR, tree),
            (discover::NOTES, self.notes.as_ref().map(|it| &it.file)),
        ] {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        Ok(command)
    }

    fn search(&self, base: &Key, given: &Path, want: Want) -> io::Result<(PathBuf, Origin)> {
        let key = base.join(given).map_err(|why| not_found(given, why))?;
        if key.is_root() && want == Want::Anything {
            return Ok((self.tree(given)?, Origin::Staged));
        }
        if let Some(path) = if want == Want::Anything { self.original(&key)? } else { None } {
            return Ok((path, Origin::Workspace));
        }
        if let Some(path) = self.source()?.map_or(Ok(None), |source| choose(&key, want, |key| source.get(key)))? {
            return Ok((path, Origin::Staged));
        }
        let workspace = self.workspace()?;
        if let Some(path) = workspace.map_or(Ok(None), |workspace| choose(&key, want, |key| workspace.get(key)))? {
            return Ok((path, Origin::Workspace));
        }
        if let Some(notes) = &self.notes {
            notes.missed(&key);
        }
        Err(not_found(given, self.why_missing(&key, want, workspace)))
    }

    /// The workspace's file for `key`, under plain Cargo and if the tree holds copies. The copies may be out of date.
    fn original(&self, key: &Key) -> io::Result<Option<PathBuf>> {
        match &self.source {
            Some(source) if source.index()?.is_some_and(|index| index.holds_copies) => {
                let found = self.workspace()?.map(|workspace| workspace.get(key)).transpose()?;
                Ok(found.flatten().map(|found| found.path))
            }
            _ => Ok(None),
        }
    }

    /// The staged runfiles, if there are any. It is an error if this version cannot read their format.
    fn source(&self) -> io::Result<Option<&Source>> {
        if let Some(source) = &self.source {
            source.index()?;
        }
        Ok(self.source.as_ref())
    }

    fn workspace(&self) -> io::Result<Option<&Workspace>> {
        let load = |folder| self.workspace.get(|| Workspace::around(folder));
        self.package_dir.as_deref().map(load).transpose()
    }

    fn tree(&self, given: &Path) -> io::Result<PathBuf> {
        let tree = self.source()?.and_then(|source| source.tree.clone());
        tree.ok_or_else(|| not_found(given, self.why_no_tree()))
    }

    fn why_no_tree(&self) -> String {
        match self.source.as_ref().and_then(|it| it.manifest.as_ref()) {
            Some(file) => format!("there is no tree, only the manifest '{}'", file.display()),
            None => format!("this program has no runfiles tree; {STAGE}"),
        }
    }

    fn why_missing(&self, key: &Key, want: Want, workspace: Option<&Workspace>) -> String {
        let path = String::from_utf8_lossy(key.as_bytes());
        let what = match want {
            Want::Anything => format!("'{path}'"),
            Want::Program => format!("program '{path}'"),
        };
        let staged = (self.source.as_ref()).and_then(|it| it.tree.as_ref().or(it.manifest.as_ref()));
        match (workspace, staged) {
            (Some(workspace), _) if workspace.place(key).is_none() => {
                format!("this workspace's paths start with '{}/'; for an archive, {STAGE}", workspace.name)
            }
            (Some(workspace), _) => format!(
                "the workspace at '{}' has no {what}; for a built or generated file, {STAGE}",
                workspace.root.display()
            ),
            (None, Some(staged)) => {
                let hint = match self.workspace_name_lacking_in(key) {
                    Some(name) => {
                        format!("this workspace's paths start with `{name}/`, and an archive's with its name")
                    }
                    None => "is it declared as `data` in Cargo.toml?".to_owned(),
                };
                format!("the runfiles at '{}' have no {what}; {hint}", staged.display())
            }
            (None, None) => self.why_no_tree(),
        }
    }

    /// The workspace's name, if `key` starts neither with that name nor with the name of a staged archive.
    fn workspace_name_lacking_in(&self, key: &Key) -> Option<&str> {
        let source = self.source.as_ref()?;
        let name = &source.index().ok()??.workspace;
        let first = key.parts().next().filter(|first| *first != name.as_bytes())?;
        let top = Key::default().join(key::os_string(first).as_ref()).ok()?;
        source.get(&top).ok()?.is_none().then_some(name)
    }
}

/// Finds the spelling of `key` that exists and fits `want`. Only the exact spelling may be a folder.
fn choose(key: &Key, want: Want, get: impl Fn(&Key) -> io::Result<Option<Found>>) -> io::Result<Option<PathBuf>> {
    // A source file may have taken a binary's name. A file that is not executable is the last resort,
    // so that starting it reports the missing permission.
    let mut not_executable = None;
    for spelling in key.spellings() {
        let Some(found) = get(&spelling)? else {
            continue;
        };
        let is_file = found.metadata.is_file();
        match want {
            Want::Anything if is_file || spelling == *key => return Ok(Some(found.path)),
            Want::Program if is_file && found.is_executable() => return Ok(Some(found.path)),
            Want::Program if is_file => not_executable = not_executable.or(Some(found.path)),
            _ => {}
        }
    }
    Ok(not_executable)
}

fn not_found(given: &Path, why: impl Display) -> io::Error {
    let message = format!("No such file or directory: '{}' ({why})", given.display());
    io::Error::new(io::ErrorKind::NotFound, message)
}
