//! What one unit of a build uses, from the calls of its processes.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::calls::Effect;
use super::freedom::writes;
use super::request::{Access, Request};
use super::tracee::Tracee;
use crate::action::Env;
use crate::cargo::observation::{Brief, Look, Observation, Stamp, is_from_manifest};
use crate::cargo::units::{codegen, values};
use crate::cargo::{UnitId, is_of_a_unit};
use crate::cas::Digest;
use crate::files::{self, RawPath, Route, Step};
use crate::sandbox::preload::FOR_TERMINALS;

/// The programs that are known to read each variable through `getenv`, by a word of their names.
const TOOLCHAIN: &str = "rustc rustup rustdoc rustfmt clippy rust lld ld mold collect2 cc c++ gcc g++ clang clang++ cc1 \
                         cc1plus lto lto1 as ar ranlib nm strip objcopy pkg pkgconf git";
/// The compiler and the linker read these and [`FOR_TERMINALS`] to choose how messages look and where temporary files go.
const FOR_MESSAGES: [&str; 8] =
    ["LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_MESSAGES", "RUST_BACKTRACE", "TMPDIR", "RUSTUP_TOOLCHAIN"];
const SANITIZERS: [&str; 4] = ["libasan.", "liblsan.", "libtsan.", "libclang_rt."];
const UNTRACKED: [&str; 3] = ["/dev", "/proc", "/sys"];
const MOST_PATHS: usize = 100_000;

/// What is the same for all units.
pub(super) struct Ground<'a> {
    pub(super) brief: &'a Brief,
    /// Paths that exist and are no links, until any of them is removed.
    plain: HashSet<OsString>,
    temporary: PathBuf,
}

pub(super) struct Watch {
    id: UnitId,
    seen: Observation,
    /// For the compiler, the folders in which it finds other units' files and makes its own.
    shared: Vec<PathBuf>,
    /// For the compiler, its incremental state.
    private: Option<PathBuf>,
    /// What it made, or wrote anew.
    own: HashSet<OsString>,
    /// What it opened to read, and had not made.
    read: HashSet<OsString>,
    /// For a script, what an earlier run left in `OUT_DIR`. A fresh checkout has none of it.
    leftovers: BTreeSet<PathBuf>,
    /// How many programs it has started, and how many of them have loaded our `getenv`.
    programs: usize,
    announced: usize,
    /// Whether it has opened a shared library of the build, as the compiler does before it runs a macro.
    has_macros: bool,
    /// Whether it has called ptrace, or started a setuid program or one with a sanitizer.
    pub(super) minds_tracer: bool,
}

impl<'a> Ground<'a> {
    pub(super) fn new(brief: &'a Brief) -> Self {
        Self { brief, plain: HashSet::new(), temporary: Route::of(&std::env::temp_dir()).end }
    }

    /// Whether a unit may keep a file of its own at `path`.
    fn is_scratch(&self, path: &Path) -> bool {
        self.in_build(path).is_some() || (path.starts_with(&self.temporary) && !path.starts_with(&self.brief.workspace))
    }

    /// The rest of `path`, if it is in a build folder.
    fn in_build<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let Brief { workspace, build_folders, .. } = self.brief;
        let folders =
            build_folders.iter().filter(|folder| !(workspace.starts_with(folder) && path.starts_with(workspace)));
        folders.filter_map(|folder| path.strip_prefix(folder).ok()).next()
    }
}

impl Watch {
    pub(super) fn new(ground: &Ground<'_>, id: UnitId, command: &[OsString], env: &Env) -> Self {
        let described =
            env.iter().filter(|(name, _)| is_from_manifest(name)).map(|(name, value)| (name.clone(), value.clone()));
        let environment = std::env::vars_os()
            .chain(described)
            .map(|(name, value)| (name, Digest::of_bytes(value.as_encoded_bytes())));
        let real = |folder: &str| Route::of(folder.as_ref()).end;
        let searched = values(command, "-L").filter_map(|folder| folder.strip_prefix("dependency="));
        let out_dir =
            env.get(OsStr::new("OUT_DIR")).filter(|_| id.is_script()).map(|folder| Route::of(folder.as_ref()).end);
        let left = out_dir.into_iter().flat_map(|folder| walkdir::WalkDir::new(folder).min_depth(1)).flatten();
        Self {
            seen: Observation {
                setting: ground.brief.setting,
                environment: environment.collect(),
                started: SystemTime::now(),
                stamp: None,
                paths: BTreeMap::new(),
                identities: BTreeMap::new(),
                variables: BTreeSet::new(),
                reads_any_variable: false,
                wrote: None,
                lost: None,
            },
            shared: searched.chain(values(command, "--out-dir")).map(real).collect(),
            private: codegen(command, "incremental").map(real),
            own: HashSet::new(),
            read: HashSet::new(),
            leftovers: left.map(walkdir::DirEntry::into_path).collect(),
            programs: 0,
            announced: 0,
            has_macros: false,
            minds_tracer: false,
            id,
        }
    }

    pub(super) fn has_started(&self) -> bool {
        self.programs > 0
    }

    pub(super) fn lose(&mut self, why: String) {
        self.seen.lost.get_or_insert(why);
    }

    pub(super) fn read_variable(&mut self, tracee: Tracee, name: OsString) {
        let is_users_code = || {
            let program = tracee.program().unwrap_or_default();
            !is_of_toolchain(&program) || (self.has_macros && program.ends_with("rustc"))
        };
        if name.is_empty() {
            self.announced += 1;
        } else if !FOR_MESSAGES.iter().chain(&FOR_TERMINALS).any(|other| name == *other) || is_users_code() {
            self.seen.variables.insert(name);
        }
    }

    /// Takes note of the files that the kernel opened by itself to start a program: an interpreter, and the loader.
    pub(super) fn started(&mut self, ground: &mut Ground<'_>, tracee: Tracee) -> io::Result<()> {
        self.programs += 1;
        let program = tracee.program()?;
        self.minds_tracer |= files::FileStat::of(&program).is_ok_and(|stat| stat.mode & libc::S_ISUID != 0);
        self.seen.reads_any_variable |= !is_of_toolchain(&program) && ground.in_build(&program).is_none();
        tracee.mapped_files()?.iter().for_each(|file| self.note(ground, file, Look::Found));
        Ok(())
    }

    pub(super) fn asked(&mut self, ground: &mut Ground<'_>, tracee: Tracee, request: Request) {
        match request {
            Request::Path(access) => self.access(ground, tracee, &access),
            Request::Listing { folder, .. } => self.note(ground, &folder, Look::Listed),
            Request::Shares(what) => self.lose(what.to_owned()),
            Request::Remounts => self.lose("changed its mounts or its root folder".to_owned()),
            Request::Ring => self.lose("used io_uring".to_owned()),
            Request::Traces => {
                self.minds_tracer = true;
                self.lose("called ptrace".to_owned());
            }
        }
    }

    fn access(&mut self, ground: &mut Ground<'_>, tracee: Tracee, access: &Access) {
        let route = Route::confined(access.root.as_deref(), &access.path, access.follows_link, |path| {
            if ground.plain.contains(path.as_os_str()) {
                return Step::Plain;
            }
            let step = tracee.step(path);
            // Others make and remove files too, but seldom the folders on the way to them.
            if matches!(step, Step::Plain) && path != access.path && !path.starts_with("/proc") {
                ground.plain.insert(path.into());
            }
            step
        });
        // A descriptor's link leads to what was noted when it was opened.
        if route.links.iter().any(|(link, _)| link.starts_with("/proc")) && !route.exists() {
            return;
        }
        route.passed().for_each(|path| self.note(ground, path, Look::Found));
        let (path, effect) = (&route.end, access.effect);
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        self.minds_tracer |= SANITIZERS.iter().any(|start| name.starts_with(start.as_bytes()));
        self.has_macros |= access.is_read
            && route.exists()
            && path.extension() == Some("so".as_ref())
            && ground.in_build(path).is_some();
        if route.exists() && (access.is_read || effect == Effect::Executes) && !self.own.contains(path.as_os_str()) {
            self.read.insert(path.into());
        }
        if !writes(&route, effect) {
            // A folder that exists tells the one who would have made it nothing that it needs.
            if !(effect == Effect::Adds && self.leftovers.contains(path) && path.is_dir()) {
                self.note(ground, path, if route.exists() { Look::Found } else { Look::Missing });
            }
            return;
        }
        if route.exists() && (access.is_read || effect == Effect::Moves) {
            self.note(ground, path, Look::Found);
        }
        if matches!(effect, Effect::Removes | Effect::Moves | Effect::Replaces)
            && ground.plain.contains(path.as_os_str())
        {
            ground.plain.clear();
        }
        if effect != Effect::Changes {
            self.leftovers.remove(path);
        }
        if !route.exists() || (effect != Effect::Changes && ground.is_scratch(path)) {
            self.own.insert(path.into());
        } else if is_in_workspace(ground, path) {
            self.seen.wrote = Some(RawPath(path.clone()));
        }
    }

    fn note(&mut self, ground: &Ground<'_>, path: &Path, look: Look) {
        if self.leftovers.contains(path) && (look == Look::Listed || !path.is_dir()) {
            return self.lose(format!("used {}, which an earlier run of it left", path.display()));
        }
        let is_known = self.seen.paths.get(path).is_some_and(|known| *known >= look);
        if is_known || !path.is_absolute() || self.is_accounted_for(ground, path, look) {
            return;
        } else if self.seen.paths.len() == MOST_PATHS {
            return self.lose(format!("used more than {MOST_PATHS} paths"));
        }
        self.seen.paths.insert(path.into(), look);
    }

    /// Whether it is no input, being the unit's own or another's, or never tracked.
    fn is_accounted_for(&self, ground: &Ground<'_>, path: &Path, look: Look) -> bool {
        let is_of_the_build = |rest: &Path| {
            let is_shared = |folder: &Path| self.shared.iter().any(|shared| shared == folder);
            is_of_a_unit(rest)
                || self.private.as_ref().is_some_and(|folder| path.starts_with(folder))
                || is_shared(path)
                || (look == Look::Missing && path.ancestors().any(is_shared))
                || (look == Look::Found && path.is_dir())
        };
        (UNTRACKED.iter().any(|folder| path.starts_with(folder)) && !path.starts_with("/dev/shm"))
            || (look == Look::Found && ground.temporary.starts_with(path))
            || ground.in_build(path).is_some_and(is_of_the_build)
            || path.ancestors().any(|above| self.own.contains(above.as_os_str()))
    }

    pub(super) fn write_down(mut self, ground: &Ground<'_>) {
        if let Some(path) =
            self.leftovers.iter().find(|path| path.symlink_metadata().is_ok_and(|found| !found.is_dir()))
        {
            self.lose(format!("kept {}, which an earlier run of it left", path.display()));
        }
        for path in self.own.iter().map(Path::new) {
            let is_gone = path.symlink_metadata().is_err();
            // It only asked whether a name for a file of its own was free.
            if (is_gone || ground.is_scratch(path)) && !self.read.contains(path.as_os_str()) {
                self.seen.paths.remove(path);
            } else if !is_gone && is_in_workspace(ground, path) {
                self.seen.wrote = Some(path.into());
            }
        }
        self.seen.reads_any_variable |= self.announced < self.programs;
        self.seen.stamp = Stamp::of(&self.id);
        let identity = |path: &RawPath| Some((path.clone(), files::FileStat::of(path).ok()?.identity));
        self.seen.identities = self.seen.paths.keys().filter_map(identity).collect();
        // Without it, the unit counts as one that nobody watched.
        let _ = crate::cas::seal(&self.seen).and_then(|bytes| files::publish(&Observation::file(&self.id), &bytes));
    }
}

fn is_of_toolchain(program: &Path) -> bool {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    name.split(['-', '.']).any(|word| TOOLCHAIN.split(' ').any(|tool| tool == word))
}

/// Git refreshes its own files when it is only asked something.
fn is_in_workspace(ground: &Ground<'_>, path: &Path) -> bool {
    let rest = path.strip_prefix(&ground.brief.workspace);
    rest.is_ok_and(|rest| !rest.iter().any(|name| name == OsStr::new(".git"))) && ground.in_build(path).is_none()
}
