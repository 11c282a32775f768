//! `--junit`: a suite for each target, and a case for each test that its harness names.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use data_rules::TargetKind;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestRerun, TestSuite};

use super::excerpt::{excerpt, plain_text};
use super::file::ReportFile;
use super::human;
use crate::action::cases::{self, Case, CaseResult};
use crate::action::{Termination, TestOrGenruleId};
use crate::error::UsageError;
use crate::verdict::event::{Status, Verdict};

/// The name of the case that stands for a whole target.
const TARGET: &str = "(target)";
const UNFINISHED: &str = "the target ended while this test was running";

pub(super) struct JunitReport {
    file: ReportFile,
    /// The suite of each target that has finished, or the error in reading that target's output.
    suites: Vec<io::Result<TestSuite>>,
    start: Instant,
}

impl JunitReport {
    pub(super) fn create(path: &Path) -> Result<Self, UsageError> {
        Ok(Self { file: ReportFile::claim(path, "the JUnit report")?, suites: Vec::new(), start: Instant::now() })
    }

    pub(super) fn add(&mut self, verdict: &mut Verdict) {
        self.suites.push(suite_of(verdict));
    }

    /// Writes the report. `fault` is the error that failed the run, if the cause was not a target.
    pub(super) fn finish(self, fault: Option<&str>, build_folders: &dyn Fn() -> Vec<PathBuf>) -> Result<()> {
        self.file.publish(build_folders, |file| {
            let mut report = Report::new("cargo-runfiles");
            report.set_time(self.start.elapsed());
            report.add_test_suites(self.suites.into_iter().collect::<io::Result<Vec<_>>>()?);
            let failed_run = |fault| TestCase::new("(run)", failure(fault, plain_text(fault)));
            report.add_test_suites(fault.map(|fault| suite("(run)", Duration::ZERO, vec![failed_run(fault)])));
            Ok(report.serialize(file)?)
        })
    }
}

fn suite_of(verdict: &mut Verdict) -> io::Result<TestSuite> {
    let mut cases = cases_of(verdict)?;
    let mut positions: HashMap<_, _> = cases.iter().map(|case| case.name.to_string()).zip(0..).collect();
    for earlier in &mut verdict.retried {
        for TestCase { name, status, .. } in cases_of(earlier)? {
            let has_failed = matches!(status, TestCaseStatus::NonSuccess { .. });
            // A retry may have run only the tests that failed.
            let position = *positions.entry(name.to_string()).or_insert_with(|| {
                cases.push(TestCase::new(name, if has_failed { TestCaseStatus::success() } else { status.clone() }));
                cases.len() - 1
            });
            let TestCaseStatus::NonSuccess { kind, message, description, .. } = status else { continue };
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
        ("flaky", &verdict.is_flaky.to_string()),
    ]);
    let whole = 0..verdict.result.output.size();
    if !whole.is_empty() {
        suite.set_system_out(excerpt(&mut verdict.result.output, whole)?);
    }
    Ok(suite)
}

fn suite(name: &str, duration: Duration, cases: Vec<TestCase>) -> TestSuite {
    let mut suite = TestSuite::new(plain_text(name));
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
            let details = plain_text(&human::details(verdict));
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
        all.push(TestCase::new(plain_text(&name.or_else(|| unnamed.next()).unwrap_or_default()), status));
    }
    all.extend(of_target.map(|status| TestCase::new(TARGET, status)));
    Ok(all)
}

/// A failure whose message is the first line of `why`.
fn failure(why: &str, description: String) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
    status.set_message(plain_text(why.lines().next().unwrap_or_default().trim_end_matches(':')));
    status.set_description(description);
    status
}

fn skipped(why: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::skipped();
    status.set_message(plain_text(why));
    status
}
