//! `--junit`: a suite for each target, and a case for each test that its harness names.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anstream::adapter::strip_str;
use anyhow::{Context, Result};
use data_rules::TargetKind;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestRerun, TestSuite};

use super::human;
use crate::action::cases::{self, Case, CaseResult};
use crate::action::output::Output;
use crate::action::{Termination, TestOrGenruleId};
use crate::error::UsageError;
use crate::files::{self, PathResolution};
use crate::verdict::event::{Status, Verdict};

/// When a long output is shortened, this many bytes are kept at each end.
const KEPT_AT_EACH_END: u64 = 32 * 1024;
/// The name of the case that stands for a whole target.
const TARGET: &str = "(target)";
const UNFINISHED: &str = "the target ended while this test was running";

pub(crate) struct JunitReport {
    path: PathBuf,
    /// The suite of each target that has finished, or the error in reading that target's output.
    suites: Vec<io::Result<TestSuite>>,
    start: Instant,
}

impl JunitReport {
    /// Starts a report at the path `given`. Removes any earlier report, and fails at once if none can be written.
    pub(crate) fn create(given: &Path) -> Result<Self, UsageError> {
        let attempt = || {
            let path = PathResolution::of(&std::path::absolute(given)?).end;
            let is_file = given.metadata().map_or(true, |found| found.is_file())
                && !given.to_string_lossy().ends_with(std::path::is_separator);
            let folder = path.parent().filter(|_| is_file).ok_or_else(|| io::Error::other("it is not a plain file"))?;
            // The folder is not created yet. It may be the build folder, which Cargo marks only if Cargo creates it.
            tempfile::tempfile_in(folder.ancestors().find(|above| above.exists()).unwrap_or(folder))?;
            files::remove(&path)?;
            files::remove(&draft_of(&path))?;
            Ok(Self { path, suites: Vec::new(), start: Instant::now() })
        };
        attempt().map_err(|error: io::Error| {
            UsageError(format!("cannot write the JUnit report to {}: {error}", given.display()))
        })
    }

    pub(crate) fn add(&mut self, verdict: &mut Verdict) {
        self.suites.push(suite_of(verdict));
    }

    /// Writes the report. `fault` is the error that failed the run, if the cause was not a target.
    ///
    /// `build_folders` is called only if the report's folder does not exist.
    pub(crate) fn finish(self, fault: Option<String>, build_folders: impl Fn() -> Vec<PathBuf>) -> Result<()> {
        let draft = draft_of(&self.path);
        let publish = || -> Result<()> {
            let mut report = Report::new("cargo-runfiles");
            report.set_time(self.start.elapsed());
            report.add_test_suites(self.suites.into_iter().collect::<io::Result<Vec<_>>>()?);
            let failed_run = |fault: String| TestCase::new("(run)", failure(&fault, printable(&fault)));
            report.add_test_suites(fault.map(|fault| suite("(run)", Duration::ZERO, vec![failed_run(fault)])));
            make_folders_for(&self.path, build_folders)?;
            let mut file = BufWriter::new(File::create_new(&draft)?);
            report.serialize(&mut file)?;
            file.flush()?;
            Ok(fs::rename(&draft, &self.path)?)
        };
        let published = publish().inspect_err(|_| drop(fs::remove_file(&draft)));
        published.with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// The path at which the report is assembled. It is fixed, so that the next run can remove what a killed run left.
fn draft_of(report: &Path) -> PathBuf {
    files::with_suffix(report, ".partial")
}

/// Creates the report's parent folders. A build folder, missing after an early failure, is marked as Cargo marks it.
fn make_folders_for(report: &Path, build_folders: impl Fn() -> Vec<PathBuf>) -> io::Result<()> {
    let missing: Vec<_> = report.ancestors().skip(1).take_while(|folder| !folder.exists()).collect();
    let known = std::cell::LazyCell::new(build_folders);
    for folder in missing.into_iter().rev() {
        fs::create_dir_all(folder)?;
        // If Cargo cannot read the manifest, `build_folders` is empty, so the default folder is recognised here.
        let is_default = folder.ends_with("target") && folder.with_file_name("Cargo.toml").exists();
        if is_default || known.iter().any(|known| PathResolution::of(known).end == folder) {
            files::create_cache(folder, "cargo")?;
        }
    }
    Ok(())
}

fn suite_of(verdict: &mut Verdict) -> io::Result<TestSuite> {
    let mut cases = cases_of(verdict)?;
    for earlier in &mut verdict.retried {
        for TestCase { name, status, .. } in cases_of(earlier)? {
            let TestCaseStatus::NonSuccess { kind, message, description, .. } = status else { continue };
            let position = cases.iter().position(|case| case.name == name).unwrap_or_else(|| {
                cases.push(TestCase::new(name, TestCaseStatus::success()));
                cases.len() - 1
            });
            let mut rerun = TestRerun::new(kind);
            rerun.message = message;
            rerun.description = description;
            cases[position].status.add_rerun(rerun);
        }
    }
    let mut suite = suite(&verdict.title(), verdict.result.duration, cases);
    suite.add_properties([
        ("sandbox", &*verdict.sandbox.to_string()),
        ("cached", &verdict.result.is_cached.to_string()),
        ("flaky", &verdict.is_flaky().to_string()),
    ]);
    let whole = 0..verdict.result.output.size();
    if !whole.is_empty() {
        suite.set_system_out(excerpt(&mut verdict.result.output, whole)?);
    }
    Ok(suite)
}

fn suite(name: &str, duration: Duration, cases: Vec<TestCase>) -> TestSuite {
    let mut suite = TestSuite::new(printable(name));
    for mut case in cases {
        // A harness gives no time for a single test.
        case.set_time(if case.name == *TARGET { duration } else { Duration::ZERO }).set_classname(suite.name.as_str());
        suite.add_test_case(case);
    }
    suite.set_time(duration);
    suite
}

/// The cases of one attempt: its tests, and the case [`TARGET`] if the tests alone do not explain the verdict.
fn cases_of(verdict: &mut Verdict) -> io::Result<Vec<TestCase>> {
    let is_rustdoc = matches!(&verdict.id, TestOrGenruleId::Test(id) if id.kind == TargetKind::Doc);
    let mut cases = cases::read(verdict.result.output.reader()?, is_rustdoc)?;
    if let Some(cases) = &mut cases {
        let unnamed =
            verdict.unfinished.iter().filter(|name| cases.iter().all(|case| case.name.as_ref() != Some(name)));
        let running = |name: &String| Case { name: Some(name.clone()), result: CaseResult::Unfinished, output: None };
        cases.extend(Vec::from_iter(unnamed.map(running)));
    }
    let has_failure = cases.iter().flatten().any(|case| case.result == CaseResult::Failed);
    // A harness never exits 0 after a failure. If the target passed, the failure lines came from something else.
    let cases = cases.filter(|_| verdict.status.is_failure() || !has_failure);
    let tests_tell_why = has_failure
        && matches!(verdict.result.termination, Termination::Exited(1..))
        && verdict.undeclared.is_empty()
        && verdict.reason.is_none();
    let of_target = match verdict.status {
        Status::Skipped => Some(skipped(verdict.reason.as_deref().unwrap_or_default())),
        Status::Passed => (cases.is_none() || verdict.result.output.is_cut_short).then(TestCaseStatus::success),
        Status::Failed if tests_tell_why => None,
        Status::Failed | Status::TimedOut => {
            let details = printable(&human::details(verdict));
            let why = details.strip_prefix("error: ").map(str::to_owned);
            let why = why.unwrap_or_else(|| format!("{} failed\n{details}", verdict.id));
            Some(failure(&why, why.clone()))
        }
    };
    let mut all = Vec::new();
    let mut unnamed = (1..).map(|number| format!("(unnamed test {number})"));
    for Case { name, result, output } in cases.into_iter().flatten() {
        let status = match result {
            CaseResult::Passed => TestCaseStatus::success(),
            CaseResult::Failed => {
                let why = "the test failed";
                failure(why, output.map_or(Ok(why.to_owned()), |part| excerpt(&mut verdict.result.output, part))?)
            }
            CaseResult::Ignored(reason) => skipped(&reason),
            CaseResult::Unfinished if verdict.status.is_failure() => failure(UNFINISHED, UNFINISHED.to_owned()),
            CaseResult::Unfinished => skipped(UNFINISHED),
        };
        all.push(TestCase::new(printable(&name.or_else(|| unnamed.next()).unwrap_or_default()), status));
    }
    all.extend(of_target.map(|status| TestCase::new(TARGET, status)));
    Ok(all)
}

/// A failure whose message is the first line of `why`.
fn failure(why: &str, description: String) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
    status.set_message(printable(why.lines().next().unwrap_or_default().trim_end_matches(':')));
    status.set_description(description);
    status
}

fn skipped(why: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::skipped();
    status.set_message(printable(why));
    status
}

/// A part of the output as text, without its middle if it is long.
fn excerpt(output: &mut Output, Range { start, end }: Range<u64>) -> io::Result<String> {
    let mut reader = output.reader()?;
    let mut bytes = Vec::new();
    let left_out = (end - start).saturating_sub(2 * KEPT_AT_EACH_END);
    reader.seek(SeekFrom::Start(start))?;
    reader.by_ref().take(if left_out > 0 { KEPT_AT_EACH_END } else { end - start }).read_to_end(&mut bytes)?;
    if left_out > 0 {
        write!(bytes, "\n[{left_out} bytes left out]\n")?;
        reader.seek(SeekFrom::Start(end - KEPT_AT_EACH_END))?;
        reader.take(KEPT_AT_EACH_END).read_to_end(&mut bytes)?;
    }
    Ok(printable(&String::from_utf8_lossy(&bytes)))
}

/// `text` without escape sequences. `quick_junit` would drop its tabs, and keep two characters that XML cannot hold.
fn printable(text: &str) -> String {
    let plain: String = text.split_inclusive('\n').flat_map(strip_str).collect();
    plain.replace('\t', "    ").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
