//! Checking a worker's result against what the same run would have found on the local machine.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Component, Path};

use anyhow::{Result, ensure};

use super::form::{PRINTED, REPORT, Report};
use super::shipment::WorkerUpload;
use crate::action::output::Output;
use crate::action::{AccessLog, Action, ActionResult, MissingPath, NameLookUps, Termination, TouchKind};
use crate::cargo::{LIBRARY_PATH, search_path};
use crate::files::{PathResolution, RawPath};
use crate::sandbox::job::{HiddenEntries, SandboxSpec};

use crate::sandbox::scratch::INSIDE;
use crate::sandbox::{CROSSED_MOUNTS, HostLayout, Sandbox, terminal_size};

/// What the loaders of glibc and musl say where a library is missing or too old.
const LOADER_ERRORS: [&str; 4] = [
    "error while loading shared libraries",
    "' not found (required by",
    "Error loading shared library",
    "Error relocating",
];
/// Every program looks for these paths, and works as well without them.
const UNIMPORTANT: [&str; 5] =
    ["/etc/ld.so.cache", "/proc", "/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm"];

pub(crate) enum WorkerOutcome {
    Ran(Box<ActionResult>),
    /// The worker lacked something, so the run might have ended differently on the local machine.
    NeedsThisMachine {
        why: String,
        has_failed: bool,
    },
}

struct WorkerReportReader<'a> {
    layout: &'a HostLayout,
    here: &'a SandboxSpec,
    masks: HashMap<&'a Path, &'a HiddenEntries>,
    log: AccessLog,
    names: NameLookUps,
}

impl Sandbox {
    /// Reads the `result` of a `shipment`. What the run left goes to a scratch folder, as if it had run here.
    pub(crate) fn receive(&self, shipment: &WorkerUpload, action: &Action, result: File) -> Result<WorkerOutcome> {
        let scratch = self.scratch()?;
        tar::Archive::new(std::io::BufReader::new(result)).unpack(&scratch.folder)?;
        let (termination, mut log, duration): Report = postcard::from_bytes(&fs::read(scratch.folder.join(REPORT))?)?;
        let mut output = Output::capture(File::open(scratch.folder.join(PRINTED))?, self.spool())?;
        let is_plain = |path: &RawPath| path.components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(log.erased.iter().all(is_plain), "it names a path outside the workspace");

        let has_failed = !termination.is_success();
        let doubt = match &termination {
            Termination::NotStarted(why) => Some(format!("the worker {why}")),
            _ if log.wanted_to_trace => Some("it calls ptrace, and a worker traces it already".to_owned()),
            _ if has_failed && output.mentions(&LOADER_ERRORS) => {
                Some("a library that it needs is missing on the worker, or too old".to_owned())
            }
            _ if has_failed && (log.crossed_mounts || output.mentions(&CROSSED_MOUNTS)) => {
                Some("it moves a file from one of its folders to another".to_owned())
            }
            _ if log.sought_terminal && !action.is_genrule() && terminal_size().is_some() => {
                Some("it opens /dev/tty, and a worker has no terminal".to_owned())
            }
            _ => (log.lost.take())
                .or(log.untracked.take().map(|untracked| untracked.cause))
                .or_else(|| shipment.lacked_variable(&log)),
        };
        let here = &shipment.here;
        let looks = std::mem::take(&mut log.looks);
        let masks = here.masks.iter().map(|mask| (&*mask.folder, mask)).collect();

        let mut findings = WorkerReportReader { layout: &self.layout, here, masks, log, names: NameLookUps::default() };
        // The loader asks whether each folder of its search path exists.
        let searched = ["PATH", LIBRARY_PATH].map(|name| search_path(&action.env, name)).concat();
        let searched: Vec<_> = searched.iter().map(|folder| PathResolution::of(folder).end).collect();
        let mut missed = looks.missed.iter().filter(|miss| !searched.contains(&PathResolution::of(&miss.path).end));
        let lacked = missed.find(|miss| findings.is_lacked(miss));
        if let Some(why) =
            lacked.map(|miss| format!("it uses {}, which the worker lacks", miss.path.display())).or(doubt)
        {
            return Ok(WorkerOutcome::NeedsThisMachine { why, has_failed });
        }
        looks.listed.iter().for_each(|folder| findings.listed(folder));
        let mut log = AccessLog { names: here.tells_names.then_some(findings.names), ..findings.log };
        let wanted = self.take_wanted(action, &mut log);
        if let Some(path) = wanted.first().filter(|_| !action.is_genrule()) {
            let why = format!("it uses {}, which the worker lacks", path.display());
            return Ok(WorkerOutcome::NeedsThisMachine { why, has_failed });
        }
        self.settle_lacks(action, wanted, &mut log);
        // On a worker no run has real effects.
        log.variables.hidden.clone_from(&action.hidden_on_host.variables);
        let scratch = Some(scratch);
        let result =
            ActionResult { termination, duration, output, log, scratch, is_remote: true, ..Default::default() };
        Ok(WorkerOutcome::Ran(Box::new(result)))
    }
}

impl WorkerReportReader<'_> {
    /// True if the worker lacked a path that a local run would have found. Otherwise, records what the miss means.
    fn is_lacked(&mut self, MissingPath { path, missing, is_made }: &MissingPath) -> bool {
        let layout = self.layout;
        let here = self.here;
        let first = path.ancestors().nth(missing.saturating_sub(1)).unwrap_or(path);
        let exists = |path: &Path| path.symlink_metadata().is_ok();
        if here.other_programs.iter().chain(&here.bookkeeping).any(|guarded| guarded == first)
            || self.is_undeclared(first)
        {
            self.log.add(first.to_owned(), TouchKind::Used);
        } else if layout.is_built(first) {
            self.names.seek(first);
            self.withheld(first, *is_made);
        } else if first.starts_with(&here.workspace) {
            // If the path exists locally, it is hidden or the run had removed it.
            (!exists(first)).then(|| self.names.seek(first));
        } else if let Ok(rest) = path.strip_prefix(Path::new(INSIDE).join("home")) {
            // Outside a sandbox the run would have met the user's own file, even if it goes on to create the path.
            let made = Path::new(INSIDE).join("home");
            let first = first.strip_prefix(made).unwrap_or(rest);
            self.withheld(&layout.withheld_folders.home.join(first), false);
        } else if !(path.starts_with(INSIDE) || UNIMPORTANT.iter().any(|folder| path.starts_with(folder))) {
            let route = PathResolution::of(path);
            let is_device = route.end.starts_with("/dev") && !route.end.starts_with("/dev/shm");
            if !(is_device || route.end.ancestors().any(|above| here.host.contains(above))) {
                self.withheld(path, *is_made);
            } else if route.exists() {
                return true;
            } else {
                self.log.missing.extend(route.end.ancestors().nth(route.missing - 1).map(RawPath::from));
            }
        }
        false
    }

    fn listed(&mut self, folder: &Path) {
        let here = self.here;
        if here.may_gain(folder) {
            self.names.listed.insert(folder.into());
        }
        if self.masks.get(folder).is_some_and(|mask| !mask.undeclared.is_empty())
            || here.other_programs.iter().any(|program| program.parent() == Some(folder))
        {
            self.log.add(folder.to_owned(), TouchKind::Listed);
        } else if let Some(withheld_folder) = here
            .withheld_folders
            .iter()
            .find(|withheld_folder| withheld_folder.seen_at == folder && !withheld_folder.is_scratch)
        {
            self.log.withheld.extend(withheld_folder.names.iter().map(|name| RawPath(withheld_folder.real.join(name))));
            self.log.host.insert(RawPath(withheld_folder.real.clone()));
        }
    }

    /// Records `path` as withheld, unless the run created it. A run may check for a path before creating it.
    fn withheld(&mut self, path: &Path, is_made: bool) {
        let route = PathResolution::of(path);
        let first_missing = route.missing.checked_sub(1).and_then(|above| route.end.ancestors().nth(above));
        let path = RawPath::from(first_missing.unwrap_or(path));
        if is_made {
            self.log.withheld.remove(&path);
        } else {
            self.log.withheld.insert(path);
        }
    }

    fn is_undeclared(&self, path: &Path) -> bool {
        let mask = path.parent().and_then(|folder| self.masks.get(folder));
        mask.zip(path.file_name()).is_some_and(|(mask, name)| mask.undeclared.binary_search(&name.into()).is_ok())
    }
}
