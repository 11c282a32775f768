//! What a worker has sent back, judged against what the same run would have found on this machine.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};

use super::form::{PRINTED, REPORT, Report};
use super::shipment::Shipment;
use crate::action::output::Output;
use crate::action::{AccessLog, Action, ActionResult, Miss, Names, Termination, Touch};
use crate::cargo::{LIBRARY_PATH, search_path};
use crate::files::{RawPath, Route};
use crate::sandbox::job::{Mask, SandboxSpec};
use crate::sandbox::layout::UNWATCHED;
use crate::sandbox::scratch::INSIDE;
use crate::sandbox::{HostLayout, Sandbox};

/// What the loaders of glibc and musl say where a library is missing or too old.
const LOADER_ERRORS: [&str; 4] = [
    "error while loading shared libraries",
    "' not found (required by",
    "Error loading shared library",
    "Error relocating",
];
/// Every program looks for these, and does as well without.
const UNIMPORTANT: [&str; 5] =
    ["/etc/ld.so.cache", "/proc", "/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm"];

pub(crate) enum Returned {
    Ran(Box<ActionResult>),
    /// The run may have gone another way for want of something.
    NeedsThisMachine {
        why: String,
        has_failed: bool,
    },
}

struct Findings<'a> {
    layout: &'a HostLayout,
    here: &'a SandboxSpec,
    masks: HashMap<&'a Path, &'a Mask>,
    has_failed: bool,
    log: AccessLog,
    names: Names,
    /// The host's settings that a pass did without. They are the platform's business, so they only get a note.
    settings: BTreeSet<PathBuf>,
}

impl Sandbox {
    /// Reads the `result` of a `shipment`. What the run left goes to a scratch folder, as if it had run here.
    pub(crate) fn receive(&self, shipment: &Shipment, action: &Action, result: File) -> Result<Returned> {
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
            _ => log.lost.take().or(log.untracked.take()),
        };
        let (here, looks) = (&shipment.here, std::mem::take(&mut log.looks));
        let masks = here.masks.iter().map(|mask| (&*mask.folder, mask)).collect();
        let (names, settings) = Default::default();
        let mut findings = Findings { layout: &self.layout, here, masks, has_failed, log, names, settings };
        // The loader asks whether each folder of its search path exists.
        let searched = ["PATH", LIBRARY_PATH].map(|name| search_path(&action.env, name)).concat();
        let searched: Vec<_> = searched.iter().map(|folder| Route::of(folder).end).collect();
        let mut missed = looks.missed.iter().filter(|miss| !searched.contains(&Route::of(&miss.path).end));
        let lacked = missed.find(|miss| findings.is_lacked(miss));
        if let Some(why) =
            lacked.map(|miss| format!("it uses {}, which the worker lacks", miss.path.display())).or(doubt)
        {
            return Ok(Returned::NeedsThisMachine { why, has_failed });
        }
        looks.listed.iter().for_each(|folder| findings.listed(folder));
        findings.log.hints.notes.extend(findings.settings.first().map(|path| {
            let more = Some(findings.settings.len() - 1).filter(|more| *more > 0);
            format!(
                "it looked for {}{}, which only this machine has; if it skips a check without that, tag it `no-remote`",
                path.display(),
                more.map(|more| format!(" and {more} more")).unwrap_or_default()
            )
        }));
        let log = AccessLog { names: here.tells_names.then_some(findings.names), ..findings.log };
        let scratch = Some(scratch);
        let result =
            ActionResult { termination, duration, output, log, scratch, is_remote: true, ..Default::default() };
        Ok(Returned::Ran(Box::new(result)))
    }
}

impl Findings<'_> {
    /// Whether a run on this machine would have found it. If not, it takes note of what the look means.
    fn is_lacked(&mut self, Miss { path, missing, is_made }: &Miss) -> bool {
        let (layout, here) = (self.layout, self.here);
        let first = path.ancestors().nth(missing.saturating_sub(1)).unwrap_or(path);
        let exists = |path: &Path| path.symlink_metadata().is_ok();
        if here.other_programs.iter().chain(&here.bookkeeping).any(|guarded| guarded == first)
            || self.is_undeclared(first)
        {
            self.log.add(first.to_owned(), Touch::Used);
        } else if layout.is_built(first) {
            self.names.seek(first);
            self.withheld(first, *is_made);
        } else if first.starts_with(&here.workspace) {
            // If it exists, it is hidden or the run had removed it.
            (!exists(first)).then(|| self.names.seek(first));
        } else if let Ok(rest) = path.strip_prefix(Path::new(INSIDE).join("home")) {
            self.withheld(&layout.home.join(rest), *is_made);
        } else if !(path.starts_with(INSIDE) || UNIMPORTANT.iter().any(|folder| path.starts_with(folder))) {
            let route = Route::of(path);
            let is_device = route.end.starts_with("/dev") && !route.end.starts_with("/dev/shm");
            if !(is_device || route.end.ancestors().any(|above| here.host.contains(above))) {
                self.withheld(path, *is_made);
            } else if route.exists() {
                if self.has_failed || !UNWATCHED.iter().any(|folder| route.end.starts_with(folder)) {
                    return true;
                }
                self.settings.insert(path.0.clone());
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
            self.log.add(folder.to_owned(), Touch::Listed);
        } else if here
            .lookouts
            .iter()
            .any(|lookout| lookout.seen_at == folder && lookout.real == folder && !lookout.is_scratch)
        {
            self.log.hints.withheld.insert(folder.into());
        }
    }

    /// What the run makes is its own, even if it first asked whether that was there.
    fn withheld(&mut self, path: &Path, is_made: bool) {
        let is_guess = path.file_name().is_some_and(|name| self.here.guesses.contains(name));
        if is_made {
            self.log.hints.withheld.remove(path);
        } else if is_guess || self.layout.would_exist(path) {
            self.log.hints.withheld.insert(path.into());
        }
    }

    fn is_undeclared(&self, path: &Path) -> bool {
        let mask = path.parent().and_then(|folder| self.masks.get(folder));
        mask.zip(path.file_name()).is_some_and(|(mask, name)| mask.undeclared.binary_search(&name.into()).is_ok())
    }
}
