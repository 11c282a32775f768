//! The report for people.

use std::fmt::Write as _;
use std::time::Duration;

use anstyle::Style;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

use super::console::{self, BAD, DOUBTFUL, GOOD, HINT, counted, printable, say, shown, status};
use super::notes::MergedNotes;
use super::output::OutputPrinter;
use crate::action::output::TestCounts;
use crate::action::written::{Change, WorkspaceChanges};
use crate::action::{ActionResult, Termination, TestOrGenruleId, TouchKind};

use crate::cache::RemoteTraffic;
use crate::reapi::RemoteProgress;
use crate::util::words::in_toml;
use crate::verdict::event::{Event, ManifestAdvice, RepeatCounts, Status, Summary, UpdatedFiles, Verdict};
use crate::verdict::note::Note;
use crate::verdict::written::FileUpdateOutcome;

/// Paths or notes beyond this number are counted rather than listed. Suggested manifest lines are never cut.
const MOST_LISTED: usize = 20;
const WIDEST_LIST: usize = 100;

/// Which targets have their output shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ShownOutput {
    Failures,
    All,
    /// The output of every target is shown as it is printed.
    Live,
}

pub(super) struct HumanReporter {
    quiet: bool,
    showing: ShownOutput,
    outputs: OutputPrinter,
    notes: MergedNotes,
    bar: ProgressBar,
    running: Vec<TestOrGenruleId>,
    remote: Option<RemoteProgress>,
    /// How long the cached passes so far took when they ran.
    saved: Duration,
}

impl HumanReporter {
    /// Set `is_aside` if standard output is reserved for something else, such as the JSON report.
    pub(super) fn new(is_aside: bool, quiet: bool, showing: ShownOutput) -> Self {
        let outputs = OutputPrinter::new(is_aside);
        let notes = MergedNotes::default();
        let (running, remote, saved) = Default::default();
        Self { quiet, showing, outputs, notes, bar: ProgressBar::hidden(), running, remote, saved }
    }

    /// Takes the progress bar away, so that the last lines of a run can be printed.
    pub(super) fn end_progress(&self) {
        self.bar.finish_and_clear();
    }

    pub(super) fn report(&mut self, event: &mut Event) {
        match event {
            Event::Warning(text) | Event::CacheFault(text) => self.bar.suspend(|| console::warning(text.trim_end())),
            Event::Building(line) => self.bar.suspend(|| say(&format!("{line}\n"))),
            Event::BuildFinished(built) => self.bar.suspend(|| {
                built.differences.iter().for_each(|difference| console::error(difference));
                if !self.quiet && (built.is_rehearsed || !built.units.is_empty()) && !built.is_unobserved {
                    status("Built", &super::build::line(built, self.saved));
                }
            }),
            Event::Staged { .. } | Event::RunStarted { .. } | Event::Shared(_) | Event::Executed(_) if self.quiet => {}
            Event::Staged { id, runfiles, .. } => status("Staged", &format!("{id} ({})", from_here(runfiles))),
            // This is printed even with --quiet, so that one share is not mistaken for the whole run.
            Event::Partitioned { partition, targets, left } => {
                let share =
                    if *targets == 0 { "is empty".to_owned() } else { format!("has {}", counted(*targets, "target")) };
                let left = counted(*left, "target");
                status("Partition", &format!("{partition} {share}, and leaves {left} to other shares"));
            }
            Event::RunStarted { targets, sandbox } => {
                status("Running", &format!("{} (sandbox: {sandbox})", counted(*targets, "target")));
                // The progress bar draws nothing unless standard error is a terminal.
                let style = ProgressStyle::with_template("{prefix:>12.cyan.bold} [{bar:25}] {pos}/{len}: {wide_msg}");
                let style = style.expect("the template is valid").progress_chars("=> ");
                if self.showing != ShownOutput::Live {
                    self.bar = ProgressBar::new(*targets as u64).with_style(style).with_prefix("Testing");
                }
            }
            Event::Started(id @ TestOrGenruleId::Test(_)) if self.showing == ShownOutput::Live && !self.quiet => {
                status("START", &format!("{:12}{id}", ""));
            }
            Event::Started(id) => self.running.push(id.clone()),
            Event::Printed(id, bytes) => self.outputs.show_piece(id, bytes),
            Event::Forecast(forecast) => super::forecast::print(forecast),
            Event::Watching => status("Watching", "sources, manifests and data; Ctrl-C ends it"),
            Event::Changed(paths) => {
                let more = if paths.len() > 1 { format!(" and {} more", paths.len() - 1) } else { String::new() };
                paths.first().into_iter().for_each(|first| status("Changed", &format!("{}{more}", shown(first))));
            }
            Event::Slow(id, elapsed) => {
                let line = format!("{DOUBTFUL}{:>12}{DOUBTFUL:#} [>{:>7}s] {id}\n", "SLOW", elapsed.as_secs());
                self.bar.suspend(|| say(&line));
            }
            Event::Finished(verdict) => {
                self.running.retain(|id| *id != verdict.id);
                self.saved += if verdict.result.is_cached { verdict.result.duration } else { Duration::ZERO };
                self.bar.inc(1);
                self.bar.clone().suspend(|| self.finished(verdict));
            }
            Event::Updated(done) => self.bar.suspend(|| say(&updated(done))),
            Event::Shared(RemoteTraffic { downloaded, uploaded }) => self.bar.suspend(|| {
                status("Remote", &format!("{} downloaded, {uploaded} uploaded", counted(*downloaded, "result")));
            }),
            Event::Executing(tally) => self.remote = Some(*tally),
            Event::Executed(RemoteProgress { finished, bytes, .. }) => self.bar.suspend(|| {
                status(
                    "Remote",
                    &format!("{} ran on workers, {} sent", counted(*finished, "action"), HumanBytes(*bytes)),
                );
            }),
            Event::RunFinished(summary) => {
                self.end_progress();
                self.notes.print();
                say(&summarise(summary));
            }
        }
        if !self.bar.is_hidden() && !self.bar.is_finished() {
            let remote = self.remote.map_or(String::new(), |RemoteProgress { bytes, queued, running, .. }| {
                format!("{} sent, {queued} queued, {running} running; ", HumanBytes(bytes))
            });
            self.bar.set_message(remote + &self.running.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "));
        }
    }

    fn finished(&mut self, verdict: &mut Verdict) {
        let was_live = self.outputs.end_pieces(&verdict.id);
        for (earlier, attempt) in verdict.retried.iter_mut().zip(1..) {
            say(&headline(earlier, format!("{DOUBTFUL}{:>12}{DOUBTFUL:#}", format!("TRY {attempt} FAIL"))));
            if !was_live {
                self.outputs.show_whole(&mut earlier.result.output);
            }
            say(&errors(earlier));
        }
        let is_plain_pass = verdict.status == Status::Passed && !verdict.is_flaky;
        let holds_notes = verdict.status == Status::Passed && matches!(verdict.id, TestOrGenruleId::Test(_));
        if !(self.quiet && is_plain_pass && (holds_notes || verdict.notes.is_empty())) {
            say(&headline(verdict, label_of(verdict)));
        }
        if !was_live && (self.showing != ShownOutput::Failures || verdict.status != Status::Passed) {
            self.outputs.show_whole(&mut verdict.result.output);
        }
        if holds_notes {
            self.notes.hold(&verdict.id, &verdict.notes);
            say(&remarks(verdict, &[], &verdict.advice));
        } else {
            say(&details(verdict));
        }
    }
}

fn label_of(verdict: &Verdict) -> String {
    match (&verdict.id, verdict.status) {
        (TestOrGenruleId::Genrule(_), Status::Passed) => format!("{GOOD}{:>12}{GOOD:#}", "Generated"),
        (_, Status::Passed) if verdict.is_flaky => flaky(),
        (_, status) => label(status),
    }
}

fn flaky() -> String {
    format!("{DOUBTFUL}{:>12}{DOUBTFUL:#}", "FLAKY")
}

fn label(status: Status) -> String {
    let (style, word): (Style, _) = match status {
        Status::Passed => (GOOD, "PASS"),
        Status::Failed => (BAD, "FAIL"),
        Status::TimedOut => (BAD, "TIMEOUT"),
        Status::Skipped => (DOUBTFUL, "SKIPPED"),
    };
    format!("{style}{word:>12}{style:#}")
}

fn headline(verdict: &Verdict, label: String) -> String {
    let mut line = format!("{label} [{:>8.3}s] {}", verdict.result.duration.as_secs_f64(), printable(&verdict.title()));
    if let Some(counts) = verdict.counts().filter(|_| verdict.status != Status::Skipped) {
        let _ = write!(line, ": {}", tests(counts));
    } else if let Some(reason) = verdict.reason.as_ref().filter(|_| verdict.status == Status::Skipped) {
        let _ = write!(line, ": {}", printable(reason));
    }
    let _ = match (verdict.repeats, verdict.retried.len()) {
        (Some(RepeatCounts { runs, failed: 0 }), _) => write!(line, " (in each of {})", counted(runs as usize, "run")),
        (Some(RepeatCounts { runs, failed }), _) => {
            write!(line, " (failed in {failed} of {})", counted(runs as usize, "run"))
        }
        (None, 0) => Ok(()),
        (None, earlier) => write!(line, " (try {})", earlier + 1),
    };
    line + match verdict.result {
        ActionResult { is_cached: true, .. } => " (cached)\n",
        ActionResult { is_remote: true, .. } => " (remote)\n",
        _ => "\n",
    }
}

pub(super) fn details(verdict: &Verdict) -> String {
    errors(verdict) + &remarks(verdict, &verdict.notes, &verdict.advice)
}

/// The error lines that say why a target failed or was stopped, beyond what its own output says.
pub(super) fn errors(verdict: &Verdict) -> String {
    let id = &verdict.id;
    let mut text = String::new();
    let mut error = |message: String| text.push_str(&format!("{BAD}error{BAD:#}: {message}\n"));
    match &verdict.result.termination {
        Termination::Exited(code) if *code != 0 && verdict.counts().is_none_or(|counts| counts.failed == 0) => {
            error(format!("{id} exited with status {code}"));
        }
        Termination::Signalled(signal) => {
            let name = signal_hook::low_level::signal_name(*signal).map_or(format!("signal {signal}"), str::to_owned);
            error(format!("{id} was ended by {name}"));
        }
        Termination::NotStarted(why) => error(why.clone()),
        Termination::TimedOut => error(format!("{id} ran past its `timeout`")),
        _ => {}
    }
    if let Some(reason) = verdict.reason.as_ref().filter(|_| verdict.status.is_failure()) {
        error(format!("{id}: {reason}"));
    }
    if !verdict.undeclared.is_empty() {
        error(touches(verdict));
    }
    if !verdict.unfinished.is_empty() {
        let passed = counted(verdict.counts().unwrap_or_default().passed as usize, "test");
        let names = listed(verdict.unfinished.iter().map(|name| format!("    {}\n", printable(name))));
        error(format!(
            "{id} was stopped when {passed} had passed, and these were still running:\n{}",
            names.trim_end()
        ));
    }
    text
}

fn remarks(verdict: &Verdict, notes: &[Note], advice: &[ManifestAdvice]) -> String {
    let hint = |kind: &str, line: &str| format!("{HINT}{kind}{HINT:#}: {}: {}\n", verdict.id, printable(line));
    let mut text = listed(notes.iter().map(|note| hint("note", &note.to_string())));
    if let Some(folder) = &verdict.scratch {
        text += &hint("note", &format!("its scratch folders are in {}", from_here(folder)));
    }
    if let Some(folder) = &verdict.saved_outputs {
        text += &hint("note", &format!("its outputs are in {}", from_here(folder)));
    }
    if let Some(WorkspaceChanges { folder, changes, .. }) = &verdict.written {
        let cure = if verdict.wrote_soundly() { "; `--update` copies such changes back" } else { "" };
        text += &hint("note", &format!("what it wrote in the workspace is in {}{cure}", from_here(folder)));
        let line = |path, change| format!("    {} {}\n", verb(change).to_lowercase(), shown(path));
        text += &listed(changes.iter().map(|(path, change)| line(path, *change)));
    }
    text += &lines_to_add(advice);
    text.extend(verdict.rerun.iter().map(|command| format!("{HINT}rerun{HINT:#}: {}\n", printable(command))));
    text
}

pub(super) fn touches(Verdict { id, undeclared, .. }: &Verdict) -> String {
    let line = |(path, touch): &(std::path::PathBuf, TouchKind)| {
        format!("    {}{}\n", shown(path), if *touch == TouchKind::Listed { " (listed)" } else { "" })
    };
    let paths = listed(undeclared.iter().map(line));
    format!("{id} touched {} that it does not declare:\n{}", counted(undeclared.len(), "path"), paths.trim_end())
}

fn verb(change: Change) -> &'static str {
    match change {
        Change::Created => "Created",
        Change::Changed => "Changed",
        Change::Removed => "Removed",
    }
}

fn updated(UpdatedFiles { id, files, kept }: &UpdatedFiles) -> String {
    let line = |FileUpdateOutcome { path, change, refusal }: &FileUpdateOutcome| {
        let shown = console::shown(path);
        match (refusal, change) {
            (None, _) => format!("{GOOD}{:>12}{GOOD:#} {shown} ({id})\n", verb(*change)),
            (Some(why), Change::Removed) => format!("{BAD}error{BAD:#}: {id} removed {shown}, which stays: {why}\n"),
            (Some(why), _) => format!(
                "{BAD}error{BAD:#}: {shown} was not updated: {why}; what {id} wrote is in {}\n",
                from_here(&kept.join(path))
            ),
        }
    };
    files.iter().map(line).collect()
}

fn listed(lines: impl ExactSizeIterator<Item = String>) -> String {
    let more = lines.len().checked_sub(MOST_LISTED + 1).map(|more| format!("    and {} more\n", more + 1));
    lines.take(MOST_LISTED).chain(more).collect()
}

pub(super) fn lines_to_add(advice: &[ManifestAdvice]) -> String {
    let Some(ManifestAdvice { site, .. }) = advice.first() else { return String::new() };
    let place = match (site.table_line, advice.iter().any(|advice| advice.site.key_line.is_some())) {
        (None, _) => String::new(),
        (Some(line), false) => format!(", in the table at line {line}"),
        (Some(line), true) => format!(", to what the table at line {line} already lists"),
    };
    let mut text = format!("{HINT}help{HINT:#}: add to {}{place}:\n\n    [{}]\n", shown(&site.manifest), site.table);
    for ManifestAdvice { key, values, .. } in advice {
        let values: Vec<_> = values.iter().map(|value| in_toml(value)).collect();
        let _ = match values.join(", ") {
            list if list.len() <= WIDEST_LIST => writeln!(text, "    {} = [{list}]", key.name()),
            _ => writeln!(text, "    {} = [\n        {},\n    ]", key.name(), values.join(",\n        ")),
        };
    }
    text + "\n"
}

/// How many targets and tests have passed, failed and been skipped.
pub(super) fn totals(summary: &Summary) -> String {
    let Summary { passed, skipped, failed, .. } = summary;
    let flaky_passes = summary.flaky.iter().filter(|id| failed.iter().all(|(other, _)| other != *id)).count();
    let kinds = [(summary.cached, "cached"), (summary.unbuilt, "not built"), (flaky_passes, "flaky")];
    let kinds: Vec<_> =
        kinds.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")).collect();
    let kinds = if kinds.is_empty() { String::new() } else { format!(" ({})", kinds.join(", ")) };
    let targets = counted(passed + skipped + failed.len(), "target");
    format!(
        "{targets}: {passed} passed{kinds}, {} failed, {skipped} skipped; tests: {}",
        failed.len(),
        tests(summary.tests)
    )
}

fn summarise(summary: &Summary) -> String {
    let failed = &summary.failed;
    let style = if failed.is_empty() && !summary.interrupted { GOOD } else { BAD };
    let heading = if summary.interrupted { "Interrupted" } else { "Summary" };
    let mut text =
        format!("{style}{heading:>12}{style:#} [{:>8.3}s] {}\n", summary.duration.as_secs_f64(), totals(summary));
    text.extend(summary.flaky.iter().map(|id| format!("{} {id}\n", flaky())));
    text.extend(failed.iter().map(|(id, status)| format!("{} {id}\n", label(*status))));
    text
}

fn tests(counts: TestCounts) -> String {
    let others = [(counts.failed, "failed"), (counts.ignored, "ignored"), (counts.filtered_out, "filtered out")];
    let others = others.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {count} {what}"));
    format!("{} passed{}", counts.passed, others.collect::<String>())
}

/// Formats `path` for printing, relative to the working directory if it lies below that directory.
fn from_here(path: &std::path::Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    printable(&path.strip_prefix(here).unwrap_or(path).to_string_lossy())
}
