//! `test --watch`. Each run is a process of its own, so that an edit can stop it at any point.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::options::Options;
use crate::cargo::{Cargo, WATCH_VARIABLE, forget_chosen_toolchain};
use crate::error::{Exit, Interrupted};
use crate::files::{PathResolution, WrittenFile};
use crate::inputs::watch::{StopPolicy, Watcher};
use crate::report::{self, Reporter, ShownOutput};
use crate::schedule::InterruptGuard;
use crate::session::UsedPaths;
use crate::util::lifetime::{ask_to_end, end_with_us};
use crate::util::temporary::TemporaryFolder;
use crate::verdict::event::Event;

/// How long the end of a run, or a signal, can go unnoticed.
const TICK: Duration = Duration::from_millis(50);

struct WatchLoop<'a> {
    options: &'a Options,
    /// The tool's own executable.
    program: PathBuf,
    /// The file in which each run says what it has used.
    report_file: PathBuf,
    watcher: Watcher,
    stops: StopPolicy,
    reporter: Reporter,
    is_interrupted: Arc<AtomicBool>,
    /// True once a file that chooses the toolchain has changed. Rustup then has to choose anew for each run.
    has_new_toolchain: bool,
}

pub(super) fn run(options: &Options) -> Result<Exit> {
    report::use_colour(options.common.color);
    let open = || Cargo::open(&options.common, &options.selection.compilation.target);
    let cargo = open()?;
    let folder = TemporaryFolder::new()?;
    let mut watch = WatchLoop {
        program: std::env::current_exe().context("cannot find our own executable")?,
        report_file: folder.path().join("used"),
        watcher: Watcher::new(&cargo)?,
        stops: StopPolicy::default(),
        reporter: Reporter::new(options.message_format, &options.common, ShownOutput::Failures),
        is_interrupted: Arc::default(),
        has_new_toolchain: false,
        options,
    };
    let _signals = InterruptGuard::set(&[&watch.is_interrupted])?;
    loop {
        let changed = match watch.run_until_a_change() {
            Err(error) if error.is::<Interrupted>() => return Ok(Exit::Interrupted),
            changed => changed?,
        };
        watch.has_new_toolchain |= changed.iter().any(|path| watch.watcher.chooses_toolchain(path));
        // If Cargo rejects a manifest, the old list of members is kept. The next run reports the error.
        open().iter().try_for_each(|cargo| watch.watcher.follow(cargo))?;
    }
}

impl WatchLoop<'_> {
    /// Makes one run, and returns once something has changed that calls for another.
    fn run_until_a_change(&mut self) -> Result<BTreeSet<PathBuf>> {
        let started = SystemTime::now();
        let mut run = self.start_run()?;
        let followed = self.follow(&mut run);
        if !matches!(followed, Ok((_, false))) {
            ask_to_end(&mut run);
        }
        run.wait()?;
        let (mut changed, was_stopped) = followed?;
        let used = UsedPaths::take_from(&self.report_file);
        let written: BTreeSet<_> = used.written.iter().map(|file| file.path.0.clone()).collect();
        changed.extend(self.watcher.add_sources(started, used.sources.into_iter().map(|path| path.0))?);
        self.stops.end_run(was_stopped, &written);
        if was_stopped {
            return Ok(changed);
        }
        // The user may have edited a file after the run wrote it.
        changed.retain(|path| !used.written.contains(&WrittenFile::as_it_is_now(path)) && !self.is_rewritten(path));
        self.reporter.report(Event::Watching);
        while changed.is_empty() {
            changed = self.next_changes()?.into_iter().map(|(path, _)| path).collect();
        }
        self.announce(&changed);
        Ok(changed)
    }

    fn start_run(&self) -> Result<Child> {
        let mut command = Command::new(&self.program);
        command.args(std::env::args_os().skip(1)).env(WATCH_VARIABLE, &self.report_file);
        if self.has_new_toolchain {
            forget_chosen_toolchain(&mut command);
        }
        end_with_us(&mut command).spawn().with_context(|| format!("cannot start {}", self.program.display()))
    }

    /// Waits until the `run` has ended or is out of date. Returns what has changed, and true in the second case.
    fn follow(&mut self, run: &mut Child) -> Result<(BTreeSet<PathBuf>, bool)> {
        // To stop an update half-way would leave only some of the files written. A debugger is the user's to end.
        let may_stop = !self.options.update && self.options.run_under.is_none();
        let mut changed = BTreeSet::new();
        while run.try_wait()?.is_none() {
            let mut is_outdated = false;
            for (path, is_new) in self.next_changes()? {
                if !self.is_rewritten(&path) {
                    // The run itself may have made a new file, and seldom needs one that it has not.
                    is_outdated |= may_stop && !is_new && self.stops.is_stopped_by(&path);
                    changed.insert(path);
                }
            }
            if is_outdated {
                self.announce(&changed);
                return Ok((changed, true));
            }
        }
        Ok((changed, false))
    }

    /// Whether Cargo or the tool itself may write the file at `path` in any run.
    fn is_rewritten(&self, path: &Path) -> bool {
        let mut reports = self.options.report.iter().chain(&self.options.junit).flat_map(std::path::absolute);
        self.watcher.is_lockfile(path) || reports.any(|report| PathResolution::of(&report).end == path)
    }

    /// The files that change within a moment, each with whether it is new. A signal gives the error [`Interrupted`].
    fn next_changes(&mut self) -> Result<Vec<(PathBuf, bool)>> {
        let changes = self.watcher.changes_within(TICK)?;
        if self.is_interrupted.load(Ordering::Relaxed) { Err(Interrupted.into()) } else { Ok(changes) }
    }

    fn announce(&mut self, changed: &BTreeSet<PathBuf>) {
        self.reporter.report(Event::Changed(changed.iter().map(|path| self.watcher.shown(path)).collect()));
    }
}
