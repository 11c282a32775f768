//! What is sent to a worker for one action.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::process::{getegid, geteuid};

use super::form::WorkOrder;
use super::helper;
use crate::action::{AccessLog, Action, RunPurpose};
use crate::files::PathResolution;
use crate::sandbox::job::{SandboxJob, SandboxSpec, WorkerSetup};
use crate::sandbox::layout::SYSTEM_FOLDERS;
use crate::sandbox::preload::FOR_TERMINALS;
use crate::sandbox::scratch::INSIDE;
use crate::sandbox::view::VisiblePart;
use crate::sandbox::{Sandbox, private_variables};

const WORKSPACE: &str = "workspace";
/// These and [`FOR_TERMINALS`] go to a worker without `--remote-env`: they are read as switches, numbers or log levels.
const SWITCHES: [&str; 8] = [
    "CI",
    "RUSTC_BOOTSTRAP",
    "RUST_BACKTRACE",
    "RUST_LIB_BACKTRACE",
    "RUST_LOG",
    "RUST_MIN_STACK",
    "RUST_TEST_NOCAPTURE",
    "RUST_TEST_THREADS",
];

pub(crate) struct WorkerUpload {
    pub(crate) helper: PathBuf,
    pub(crate) order: Vec<u8>,
    /// The files and folders to send. Each has its name in the shipment, its local path, and how much of it is sent.
    pub(crate) parts: Vec<(String, PathBuf, VisiblePart)>,
    /// What the run would see on this machine.
    pub(super) here: SandboxSpec,
    /// The variables that a local run would get, but whose values are not sent to the worker.
    unsent: BTreeSet<String>,
}

impl WorkerUpload {
    /// Why the run with this `log` might have ended differently if it had had the user's unsent variables.
    pub(super) fn lacked_variable(&self, log: &AccessLog) -> Option<String> {
        if let Some(name) = self.unsent.intersection(&log.variables.names).next() {
            return Some(format!("it reads the variable {name}; `--remote-env {name}` lets that leave this machine"));
        }
        // A test that needs a program which only the workers have cannot run here.
        let can_run_here = log.looks.programs.iter().all(|program| program.exists());
        let why = log.variables.any.as_ref().filter(|_| can_run_here && !self.unsent.is_empty())?;
        Some(format!(
            "it {why}, and so may read any variable; with `hidden = [\"$*\"]` it gets only those that it declares"
        ))
    }
}

impl Sandbox {
    /// Prepares `action` for a worker. `sendable` names the user's variables that may leave this machine.
    pub(crate) fn ship(
        &self,
        action: &Action,
        purpose: RunPurpose,
        sendable: &BTreeSet<OsString>,
    ) -> Result<WorkerUpload> {
        let layout = &self.layout;
        let mut here = self.spec(action, purpose)?;
        let mut env = private_variables(INSIDE.as_ref());
        self.for_namespaces(action, &mut here, &mut env);
        let is_users = |name: &OsString| {
            action.personal.contains(name) || !(action.env.contains_key(name) || env.contains_key(name))
        };
        let may_leave =
            |name: &OsString| sendable.contains(name) || SWITCHES.iter().chain(&FOR_TERMINALS).any(|it| name == it);
        let given = self.inherited_variables(action, &action.hidden_on_host).into_iter().chain(action.env.clone());
        let (unsent, sent): (Vec<_>, Vec<_>) = given.partition(|(name, _)| is_users(name) && !may_leave(name));
        let unsent = unsent.iter().map(|(name, _)| name.to_string_lossy().into_owned()).collect();
        env.extend(sent);

        // A host path is sent only if its whole content is in the action's cache key.
        let named = action.sources.outside.iter().chain(action.archives().map(|mount| &mount.folder));
        let named: Vec<_> = named.map(|path| PathResolution::of(path)).collect();
        let of_host = named.iter().map(|route| &route.end).filter(|path| here.host.contains(*path));
        let mut sources: BTreeMap<_, _> = of_host.map(|path| (path.clone(), path.clone())).collect();
        sources.extend(here.built.iter().map(|(place, source)| (place.clone(), PathResolution::of(source).end)));
        let is_whole = |path: &Path| sources.get(path).is_some_and(|source| source == path);
        let needed = sources.iter().filter(|(place, _)| !(is_whole(place) && place.ancestors().skip(1).any(is_whole)));

        let view = layout.view(VisiblePart::of(action.data.root(), false), action, None);
        let mut parts = vec![(WORKSPACE.to_owned(), layout.root.clone(), view)];
        let mut built = BTreeMap::new();
        for (number, (place, source)) in needed.enumerate() {
            built.insert(place.clone(), number.to_string().into());
            parts.push((number.to_string(), source.clone(), VisiblePart::All));
        }
        let guarded = here.other_programs.iter().chain(&here.bookkeeping).filter_map(|path| path.parent());
        let folders = guarded.collect::<BTreeSet<_>>().into_iter().filter(|folder| folder.is_dir()).map(Path::to_owned);
        // A worker's system folders have links of their own.
        let is_ours = |link: &Path| !SYSTEM_FOLDERS.iter().any(|folder| link.starts_with(folder));
        let links = here.links.clone().into_iter().filter(|(link, _)| is_ours(link));
        let ways =
            [&self.cargo.workspace.root_as_given, &self.cargo.workspace.target_dir, &self.cargo.workspace.build_dir];
        let ways = ways.map(|path| PathResolution::of(path)).into_iter().chain(named).flat_map(|route| route.links);
        let spec = SandboxSpec {
            shipped: Some(WorkerSetup {
                ids: (geteuid().as_raw(), getegid().as_raw()),
                workspace: WORKSPACE.into(),
                folders: folders.chain(here.searched.iter().cloned()).collect(),
            }),
            workspace: here.workspace.clone(),
            build_folders: here.build_folders.clone(),
            out_dirs: here.out_dirs.iter().filter(|folder| built.contains_key(*folder)).cloned().collect(),
            target_tmp: here.target_tmp.clone(),
            watched_sources: here.watched_sources.clone(),
            tells_writes: here.tells_writes,
            preloads: true,
            links: links.chain(ways).collect(),
            built,
            ..SandboxSpec::default()
        };
        let commands = action.commands.clone();
        let cwd = action.cwd.clone();
        let job = SandboxJob { commands, cwd, env, spec: Some(spec), ..SandboxJob::default() };
        let order = postcard::to_stdvec(&WorkOrder {
            job,
            out_folders: action.out_folders().map(Into::into).collect(),
            timeout: action.timeout,
        })?;
        let helper = helper::in_folder(&self.cargo.workspace.state_folder().join("worker"))?;
        Ok(WorkerUpload { helper, order, parts, here, unsent })
    }
}
