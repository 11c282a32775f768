//! Records what one unit of a build uses, from the system calls of its processes.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::calls::PathEffect;
use super::enforce::PendingCall;
use super::follow::TraceObserver;
use super::host_use::writes;
use super::request::{self, CallRequest, NetworkCall, PathAccess};
use super::tracee::{SystemCall, Tracee};

use crate::action::{Cure, Env, Termination, Untracked};
use crate::cargo::observation::{Observation, ObserverConfig, PathUse};
use crate::cargo::units::{codegen, expand_argfile, values};
use crate::cargo::{LIBRARY_PATH, UnitId, is_of_a_unit, search_path};
use crate::files::{self, PathComponentKind, PathResolution, RawPath};
use crate::sandbox::preload::Preload;

const UNTRACKED: [&str; 3] = ["/dev", "/proc", "/sys"];
/// The folders that Cargo makes in the folder of each profile.
const PROFILE_FOLDERS: [&str; 4] = ["build", "deps", "examples", "incremental"];
const MOST_PATHS: usize = 100_000;

/// A unit as it is about to be started.
#[derive(Clone)]
pub(super) struct UnitCommand {
    pub(super) id: UnitId,
    pub(super) words: Vec<OsString>,
    pub(super) env: Env,
}

pub(super) struct UnitAccessRecorder<'a> {
    config: &'a ObserverConfig,
    id: &'a UnitId,
    preload: &'a Preload,
    started: SystemTime,
    paths: BTreeMap<RawPath, PathUse>,
    /// A path in the workspace that the unit changed.
    wrote: Option<PathBuf>,
    untracked: Option<Untracked>,
    /// The marker, a file that is rewritten whenever the unit runs. Links in the path are resolved.
    marker: PathBuf,
    /// The user's folder for temporary files.
    temporary: PathBuf,
    /// The files through which Cargo hands the unit its arguments and its jobserver.
    of_cargo: Vec<PathBuf>,
    /// If the unit is a compilation, the folders in which it finds other units' files and writes its own.
    shared: Vec<PathBuf>,
    /// The folder that holds nothing but the unit's own files: a compilation's incremental state, or a script's run.
    own_folder: Option<PathBuf>,
    /// A cache of the paths that exist and are not symlinks. It is cleared when the unit removes or renames one.
    plain: HashSet<OsString>,
    /// The paths that the unit created or rewrote.
    own: HashSet<OsString>,
    /// As in [`Observation::changed`].
    changed: BTreeSet<RawPath>,
    /// As in [`Observation::logs`].
    logs: BTreeSet<RawPath>,
    /// The folders of the build that Cargo has made for the unit, or has put on its library path.
    provided: Vec<PathBuf>,
    /// The paths that the unit opened to read, and had not made.
    read: HashSet<OsString>,
    /// For a build script, the files that an earlier run left in `OUT_DIR`. A fresh checkout would not have them.
    leftovers: BTreeSet<PathBuf>,
    /// Whether the compiler has opened a shared library of the build, as it does before it runs a macro.
    has_macros: bool,
    /// True if a macro has started a program. The compiler starts its own tools only after it has written the marker.
    has_macro_program: bool,
    /// Whether the compiler itself has written the marker.
    pub(super) has_compiled: bool,
    /// Whether the unit does something that does not work under a tracer.
    is_disturbed: bool,
}

impl TraceObserver for UnitAccessRecorder<'_> {
    fn call(&mut self, tracee: Tracee, call: &SystemCall) -> io::Result<Option<PendingCall>> {
        for request in request::read(tracee, call)? {
            match request {
                CallRequest::Path(access) => self.access(tracee, &access)?,
                CallRequest::Listing { folder, .. } => self.note(&folder, PathUse::Listed),
                CallRequest::Shares(what) => self.note_untracked(Untracked::curable(what, Cure::KeepOffTheNetwork)),
                CallRequest::Network(NetworkCall::Accept(_)) => {}
                CallRequest::Network(_) => {
                    self.note_untracked(Untracked::curable(request::NETWORK, Cure::KeepOffTheNetwork));
                }
                CallRequest::Remounts => self.note_untracked("changed its mounts or its root folder"),
                CallRequest::Ring => self.note_untracked("used io_uring"),
                CallRequest::Traces | CallRequest::AllowsTracer => self.is_disturbed = true,
            }
        }
        Ok(None)
    }

    fn lose(&mut self, _: Tracee, error: &io::Error) {
        self.note_untracked(format!("ran a process whose paths could not be read: {error}"));
    }

    /// Takes note of the files that the kernel opened by itself to start a program: an interpreter, and the loader.
    fn started(&mut self, tracee: Tracee) {
        self.has_macro_program |= self.has_macros && !self.has_compiled;
        match tracee.mapped_files() {
            Ok(files) => files.iter().for_each(|file| self.note(file, PathUse::Found)),
            Err(error) => self.lose(tracee, &error),
        }
    }

    fn has_seen_enough(&self) -> bool {
        self.is_disturbed
    }
}

impl<'a> UnitAccessRecorder<'a> {
    pub(super) fn new(config: &'a ObserverConfig, unit: &'a UnitCommand, preload: &'a Preload) -> Self {
        let real = |path: &str| PathResolution::of(path.as_ref()).end;
        let command = expand_argfile(&unit.words);
        let searched = values(&command, "-L").filter_map(|folder| folder.strip_prefix("dependency="));
        let argfile = unit.words.iter().find_map(|word| word.to_str()?.strip_prefix('@'));
        let argfile = argfile.filter(|_| command.len() != unit.words.len());
        let make_flags =
            unit.env.get(OsStr::new("CARGO_MAKEFLAGS")).and_then(|flags| flags.to_str()).unwrap_or_default();
        let jobserver = make_flags.split(' ').filter_map(|flag| flag.strip_prefix("--jobserver-auth=fifo:"));
        let out_dir = unit.id.is_script().then(|| PathResolution::of(&unit.id.out_dir()).end);
        let leftovers = out_dir.into_iter().flat_map(|folder| walkdir::WalkDir::new(folder).min_depth(1)).flatten();
        Self {
            started: SystemTime::now(),
            paths: BTreeMap::new(),
            wrote: None,
            untracked: None,
            marker: PathResolution::of(&unit.id.marker).end,
            temporary: PathResolution::of(&std::env::temp_dir()).end,
            of_cargo: jobserver.chain(argfile).map(real).collect(),
            shared: searched.chain(values(&command, "--out-dir")).map(real).collect(),
            own_folder: match unit.id.is_script() {
                true => unit.id.out_dir().parent().map(|folder| PathResolution::of(folder).end),
                false => codegen(&command, "incremental").map(real),
            },
            plain: HashSet::new(),
            own: HashSet::new(),
            changed: BTreeSet::new(),
            logs: BTreeSet::new(),
            provided: search_path(&unit.env, LIBRARY_PATH)
                .iter()
                .chain([&unit.id.marker.0])
                .map(|path| PathResolution::of(path).end)
                .collect(),
            read: HashSet::new(),
            leftovers: leftovers.map(walkdir::DirEntry::into_path).collect(),
            has_macros: false,
            has_macro_program: false,
            has_compiled: false,
            is_disturbed: false,
            id: &unit.id,
            config,
            preload,
        }
    }

    fn note_untracked(&mut self, why: impl Into<Untracked>) {
        why.into().note_in(&mut self.untracked);
    }

    fn access(&mut self, tracee: Tracee, access: &PathAccess) -> io::Result<()> {
        let route = PathResolution::confined(access.root.as_deref(), &access.path, access.follows_link, |path| {
            if self.plain.contains(path.as_os_str()) {
                return PathComponentKind::Plain;
            }
            let step = tracee.step(path);
            // Cache only the folders on the way. Other processes create and remove files, but seldom folders.
            if matches!(step, PathComponentKind::Plain) && path != access.path && !path.starts_with("/proc") {
                self.plain.insert(path.into());
            }
            step
        });
        // A descriptor's link in `/proc` leads to a file that was already recorded when it was opened.
        if route.links.iter().any(|(link, _)| link.starts_with("/proc")) && !route.exists() {
            return Ok(());
        }
        route.passed().for_each(|path| self.note(path, PathUse::Found));
        let path = &route.end;
        let effect = access.effect;
        if route.exists() && (access.is_read || effect == PathEffect::Executes) {
            self.opened(path, effect)?;
        }
        if !writes(&route, effect) {
            // A script that tries to create a leftover folder does not depend on that folder being there.
            if !(effect == PathEffect::Adds && self.leftovers.contains(path) && path.is_dir()) {
                self.note(path, if route.exists() { PathUse::Found } else { PathUse::Missing });
            }
            return Ok(());
        }
        if *path == self.marker {
            let is_compiler = |file: &PathBuf| file.to_string_lossy().contains("/librustc_driver-");
            self.has_compiled |= tracee.mapped_files()?.iter().any(is_compiler);
        }
        if route.exists() && (access.is_read || effect == PathEffect::Moves) {
            self.note(path, PathUse::Found);
        }
        if matches!(effect, PathEffect::Removes | PathEffect::Moves | PathEffect::Replaces)
            && self.plain.contains(path.as_os_str())
        {
            self.plain.clear();
        }
        if effect != PathEffect::Changes {
            self.leftovers.remove(path);
        }
        if !is_untracked(path) {
            let is_log = access.is_append && self.in_build(path).is_none();
            if is_log { &mut self.logs } else { &mut self.changed }.insert(RawPath(path.clone()));
        }
        if !route.exists() || (effect != PathEffect::Changes && self.is_scratch(path)) {
            self.own.insert(path.into());
        } else if self.is_in_workspace(path) {
            self.wrote = Some(path.clone());
        }
        Ok(())
    }

    /// Takes note that the file at `path` is read or run.
    fn opened(&mut self, path: &Path, effect: PathEffect) -> io::Result<()> {
        if !self.own.contains(path.as_os_str()) {
            self.read.insert(path.into());
        }
        if effect == PathEffect::Executes {
            // The seccomp filter needs `no_new_privs`, which keeps a setuid program from running as its owner.
            let is_setuid = files::FileStat::of(path).is_ok_and(|stat| stat.mode & libc::S_ISUID != 0);
            self.is_disturbed |= is_setuid && !rustix::process::geteuid().is_root();
        } else if !self.has_macros && path.extension() == Some("so".as_ref()) && self.in_build(path).is_some() {
            self.has_macros = true;
            self.preload.note_macros()?;
        }
        Ok(())
    }

    fn note(&mut self, path: &Path, path_use: PathUse) {
        if self.leftovers.contains(path) && (path_use == PathUse::Listed || !path.is_dir()) {
            return self.note_untracked(format!("used {}, which an earlier run of it left", path.display()));
        }
        let is_known = self.paths.get(path).is_some_and(|known| *known >= path_use);
        if is_known || !path.is_absolute() || self.is_accounted_for(path, path_use) {
            return;
        } else if self.paths.len() == MOST_PATHS {
            return self.note_untracked(format!("used more than {MOST_PATHS} paths"));
        }
        self.paths.insert(path.into(), path_use);
    }

    /// True if `path` need not be recorded as an input: this unit made it, Cargo always provides it, or it is never tracked.
    fn is_accounted_for(&self, path: &Path, path_use: PathUse) -> bool {
        let is_shared = |folder: &Path| self.shared.iter().any(|shared| shared == folder);
        // The compiler looks at many files of other units, whether they are finished or not. Only those that it opens count.
        let is_only_seen = || path.parent().is_some_and(is_shared) && !self.read.contains(path.as_os_str());
        let leads_to_provided =
            |folder: &Path| self.provided.iter().chain(&self.shared).any(|it| it.starts_with(folder));
        let is_cargos_folder = || {
            leads_to_provided(path)
                || (path.parent().is_some_and(leads_to_provided)
                    && PROFILE_FOLDERS.iter().any(|name| path.ends_with(name)))
        };
        let is_of_the_build = || {
            is_shared(path)
                || (path_use == PathUse::Missing && path.ancestors().any(is_shared))
                || (path_use == PathUse::Found && (is_only_seen() || (is_cargos_folder() && path.is_dir())))
        };
        is_untracked(path)
            || self.own_folder.as_ref().is_some_and(|folder| path.starts_with(folder))
            || (path_use == PathUse::Found && self.temporary.starts_with(path))
            || self.of_cargo.iter().any(|file| file == path)
            || (self.in_build(path).is_some() && is_of_the_build())
            || path.ancestors().any(|above| self.own.contains(above.as_os_str()))
    }

    /// Whether the unit has left a process running.
    pub(super) fn has_processes(&self) -> bool {
        // SAFETY: zeros are a valid `siginfo_t`, and the call writes only to that. It reaps nothing.
        unsafe {
            let mut found: libc::siginfo_t = std::mem::zeroed();
            let options = libc::WEXITED | libc::WSTOPPED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
            libc::waitid(libc::P_ALL, 0, &raw mut found, options) == 0
        }
    }

    /// Removes what the unit created in the build folders, after it was stopped half-way and before it runs again.
    pub(super) fn remove_what_it_made(&self) {
        let made = self.own.iter().map(Path::new).filter(|path| self.in_build(path).is_some());
        made.for_each(|path| _ = files::remove(path));
    }

    /// Returns what the unit was seen to use. Call it once the unit has ended with `termination`.
    pub(super) fn finish(&mut self, termination: &Termination) -> io::Result<Observation> {
        if termination.is_success() && self.untracked.is_none() {
            // The script used none of its leftovers. Remove them, so that `OUT_DIR` is as after a fresh build.
            self.leftovers.iter().filter(|path| !path.is_dir()).try_for_each(|path| files::remove(path))?;
        }
        for path in self.own.iter().map(Path::new) {
            let is_gone = path.symlink_metadata().is_err();
            // The unit only checked that the name for its own temporary file was free, so the path is no input.
            let was_only_checked = (is_gone || self.is_scratch(path)) && !self.read.contains(path.as_os_str());
            // A linker opens its earlier output before it removes it.
            if was_only_checked || path.parent() == self.marker.parent() {
                self.paths.remove(path);
            }
            if is_gone && !self.read.contains(path.as_os_str()) {
                self.changed.remove(path);
                self.logs.remove(path);
            }
            if !is_gone && self.is_in_workspace(path) {
                self.wrote = Some(path.into());
            } else if !is_gone && self.id.is_script() && self.in_build(path).is_some() && !self.is_of_units(path) {
                // A test may need that file, so the script has to run in every checkout.
                let cause = format!("wrote {}, which is outside its OUT_DIR", path.display());
                Untracked::curable(cause, Cure::WriteToOwnFolders).note_in(&mut self.untracked);
            }
        }
        if let Some(incremental) = self.own_folder.as_ref().filter(|_| !self.id.is_script()) {
            self.changed.retain(|path| !path.starts_with(incremental));
        }
        let variables = self.preload.variables()?;
        let wrote = self.wrote.as_ref().and_then(|path| path.strip_prefix(&self.config.workspace).ok());
        Ok(Observation {
            started: self.started,
            paths: std::mem::take(&mut self.paths),
            variables: variables.names.into_iter().map(OsString::from).collect(),
            reads_any_variable: variables.any.is_some() || self.has_macro_program,
            wrote: wrote.map(|path| {
                Untracked::curable(format!("wrote {} as it was built", files::slashed(path)), Cure::WriteToOwnFolders)
            }),
            untracked: self.untracked.take(),
            changed: std::mem::take(&mut self.changed),
            logs: std::mem::take(&mut self.logs),
            printed: None,
        })
    }

    /// Whether `path` is among the files that Cargo has made for some unit.
    fn is_of_units(&self, path: &Path) -> bool {
        self.in_build(path).is_some_and(is_of_a_unit)
    }

    /// True if `path` is in a build folder or the temporary folder, where a unit may keep files of its own.
    fn is_scratch(&self, path: &Path) -> bool {
        self.in_build(path).is_some()
            || (path.starts_with(&self.temporary) && !path.starts_with(&self.config.workspace))
    }

    /// True if `path` is among the workspace's sources. `.git` is left out, as even a query makes git write there.
    fn is_in_workspace(&self, path: &Path) -> bool {
        let rest = path.strip_prefix(&self.config.workspace);
        rest.is_ok_and(|rest| !rest.iter().any(|name| name == ".git")) && self.in_build(path).is_none()
    }

    /// `path` relative to the build folder that holds it. `None` if it is in no build folder.
    fn in_build<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let ObserverConfig { workspace, build_folders, .. } = self.config;
        let is_of_workspace = |folder: &Path| workspace.starts_with(folder) && path.starts_with(workspace);
        build_folders.iter().filter(|folder| !is_of_workspace(folder)).find_map(|folder| path.strip_prefix(folder).ok())
    }
}

/// Whether `path` is one of the kernel's own files, which are neither inputs nor outputs.
fn is_untracked(path: &Path) -> bool {
    UNTRACKED.iter().any(|folder| path.starts_with(folder)) && !path.starts_with("/dev/shm")
}
