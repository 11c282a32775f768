//! The options of `test`, and what they ask of a session.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};
use data_rules::{BuildScope, MOST_RETRIES};

use crate::cargo::Workspace;
use crate::cargo::options::{BuildSelection, CargoArgs, CommonOptions};
use crate::plan::{Overrides, Partition, TargetFilter, TestCommandWrapper, TestEnvArg};
use crate::reapi;
use crate::report::{ClosingOptions, Format, ShownOutput, wants_step_summary};
use crate::sandbox::SandboxChoice;
use crate::session::{ExecutionOptions, TestRequest};

const NO_CAPTURE: [&str; 2] = ["--nocapture", "--no-capture"];
/// Flags of the test harness, besides `--nocapture`, that are given in order to see what it prints.
const PRINTING_FLAGS: [&str; 4] = ["--show-output", "--list", "--help", "-h"];

#[derive(Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Run only the tests whose names contain this, or only the targets with these ids
    #[arg(value_name = "FILTER|ID")]
    pub(super) wanted: Vec<OsString>,
    #[command(flatten)]
    pub(super) each: EachTest,
    /// What to build [default: the workspace's `build`, or else all]
    #[arg(long, value_name = "WHAT")]
    pub(super) build: Option<BuildScopeArg>,
    /// Run every target, and copy what tests wrote in the workspace back into it
    #[arg(long)]
    pub(super) update: bool,
    /// Run every target and keep no pass; a failure evicts the cached one
    #[arg(long)]
    pub(super) no_cache: bool,
    /// Name each change that had something built or run, with how many units and targets it reached
    #[arg(long)]
    pub(super) explain: bool,
    /// Exit with 1 if a unit or a target cannot be cached, for a reason that you can cure
    #[arg(long, conflicts_with_all = ["no_cache", "dry_run"])]
    pub(super) deny_uncacheable: bool,
    /// Say what would be built and run, and why, and do neither
    #[arg(long, conflicts_with_all = ["no_run", "junit", "report", "update"])]
    pub(super) dry_run: bool,
    /// Run again whenever a source, a manifest or declared data changes, and stop a run that is out of date
    #[arg(long)]
    pub(super) watch: bool,
    /// Stop each target that runs longer, whatever its `timeout` says; such as `90s` or `5m`
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub(super) timeout: Option<Duration>,
    /// Run the failing tests of a target up to N more times, whatever its `retries` says; a late pass is reported as flaky
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(..=i64::from(MOST_RETRIES)))]
    pub(super) retries: Option<u32>,
    /// Whether a target that passes only when it is retried counts as passed
    #[arg(long, value_name = "RESULT", default_value = "pass")]
    pub(super) flaky_result: FlakyResult,
    /// Run each target N times afresh, and fail it if any run does
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..), conflicts_with_all = ["retries", "update"])]
    pub(super) repeat: Option<u32>,
    /// Run each test under this command, such as a debugger; it is split as a shell would
    #[arg(long, value_name = "CMD", value_parser = wrapper)]
    pub(super) run_under: Option<TestCommandWrapper>,
    /// Show what tests print as it comes, one target at a time; the same as `-- --nocapture`
    #[arg(long, visible_alias = "no-capture")]
    pub(super) nocapture: bool,
    /// Stop at the first target that fails
    #[arg(long, overrides_with = "no_fail_fast")]
    pub(super) fail_fast: bool,
    /// Run every target, whatever fails, as is the default
    #[arg(long)]
    pub(super) no_fail_fast: bool,
    /// Run only doctests
    #[arg(long)]
    pub(super) doc: bool,
    /// Build and stage, but run nothing
    #[arg(long, conflicts_with = "doc")]
    pub(super) no_run: bool,
    /// Write a JUnit report, with a suite for each target and a case for each test
    #[arg(long, value_name = "FILE", conflicts_with = "no_run")]
    pub(super) junit: Option<PathBuf>,
    /// Write an HTML page with the failures, a timeline, and why each unit and target ran
    #[arg(long, value_name = "FILE")]
    pub(super) report: Option<PathBuf>,
    /// Run only the Kth of N shares of the targets
    #[arg(long, value_name = "K/N")]
    pub(super) partition: Option<Partition>,
    /// How results are printed
    #[arg(long, value_name = "FORMAT", default_value = "human")]
    pub(super) message_format: Format,
    #[command(flatten)]
    pub(super) selection: BuildSelection,
    #[command(flatten)]
    pub(super) common: CommonOptions,
    #[command(flatten)]
    pub(super) remote: reapi::Options,
}

#[derive(Args)]
pub(in crate::cli) struct EachTest {
    /// Arguments for each test binary
    #[arg(last = true)]
    pub(in crate::cli) args: Vec<OsString>,
    /// How tests are kept from undeclared files
    #[arg(long, value_name = "BACKEND", default_value = "auto")]
    pub(in crate::cli) sandbox: SandboxChoice,
    /// Give every test this variable, with this value or else with yours
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub(in crate::cli) test_env: Vec<TestEnvArg>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum BuildScopeArg {
    /// All that `cargo test` builds
    All,
    /// Only what the cache cannot answer for
    Needed,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum FlakyResult {
    Pass,
    Fail,
}

impl From<BuildScopeArg> for BuildScope {
    fn from(scope: BuildScopeArg) -> Self {
        match scope {
            BuildScopeArg::All => Self::All,
            BuildScopeArg::Needed => Self::Needed,
        }
    }
}

impl Options {
    pub(super) fn execution(&self) -> ExecutionOptions {
        let &Self { each: EachTest { sandbox, .. }, no_cache, update, fail_fast, repeat, .. } = self;
        ExecutionOptions {
            verifies: false,
            jobs: self.selection.compilation.jobs,
            remotes: Default::default(),
            explain: self.explain || self.dry_run,
            finds_causes: !self.dry_run && (self.explain || self.report.is_some() || wants_step_summary()),
            denies_uncacheable: self.deny_uncacheable,
            fails_flaky: self.flaky_result == FlakyResult::Fail,
            is_wrapped: self.run_under.is_some(),
            is_live: self.showing() == ShownOutput::Live,
            is_attached: self.is_attached(),
            streams: None,
            sandbox,
            no_cache,
            update,
            fail_fast,
            repeat,
        }
    }

    pub(super) fn closing(&self) -> ClosingOptions<'_> {
        ClosingOptions {
            explain: self.explain && !self.dry_run,
            denies_uncacheable: self.deny_uncacheable,
            junit: self.junit.as_deref(),
            page: self.report.as_deref(),
            title: (!self.dry_run).then(|| "cargo runfiles test".to_owned()),
        }
    }

    pub(super) fn request<'a>(&self, workspace: &Workspace, wanted: &'a TargetFilter) -> TestRequest<'a> {
        let overrides = Overrides {
            env: self.each.test_env.clone(),
            timeout: self.timeout,
            retries: self.retries,
            wrapper: self.run_under.clone(),
            is_interactive: self.is_attached() && std::io::stdin().is_terminal(),
        };
        let needs_names = self.junit.is_some() || self.timeout.is_some();
        TestRequest {
            selection: wanted.widen(workspace, &self.selection),
            doc_only: self.doc,
            rest: CargoArgs(wanted.filter.iter().cloned().chain(["--".into()]).chain(self.harness_args()).collect()),
            partition: self.partition,
            names_tests: needs_names && self.common.quiet && !self.gives(&["--quiet"]),
            wanted,
            overrides,
        }
    }

    pub(super) fn harness_args(&self) -> impl Iterator<Item = OsString> {
        let added = (self.nocapture && !self.gives(&NO_CAPTURE)).then(|| NO_CAPTURE[0].into());
        self.each.args.iter().cloned().chain(added)
    }

    pub(super) fn showing(&self) -> ShownOutput {
        match self.nocapture || self.gives(&NO_CAPTURE) || self.is_attached() {
            true => ShownOutput::Live,
            false if self.gives(&PRINTING_FLAGS) || self.run_under.is_some() => ShownOutput::All,
            false => ShownOutput::Failures,
        }
    }

    /// True if the `--run-under` command, which may be a debugger, gets the terminal. False with `--jobs` above 1.
    fn is_attached(&self) -> bool {
        self.run_under.is_some() && self.selection.compilation.jobs.is_none_or(|jobs| jobs == 1)
    }

    fn gives(&self, flags: &[&str]) -> bool {
        self.each.args.iter().any(|word| flags.iter().any(|flag| word == flag))
    }
}

/// Parses a duration such as `90s`. A bare number means seconds, as under Bazel.
pub(in crate::cli) fn duration(text: &str) -> Result<Duration, String> {
    let unit = if text.parse::<f64>().is_ok() { "s" } else { "" };
    match humantime::parse_duration(&format!("{text}{unit}")) {
        Ok(Duration::ZERO) => Err("it is zero; leave it out for no limit".to_owned()),
        parsed => parsed.map_err(|error| format!("{error}; write it like 90s, 5m or 500ms")),
    }
}

fn wrapper(text: &str) -> Result<TestCommandWrapper, String> {
    let mut words = shlex::split(text).ok_or("it has an unclosed quote, or ends in a backslash")?.into_iter();
    let program = words.next().ok_or("it names no program")?;
    // A relative path is made absolute, because a test starts in its package's folder.
    let program = match Path::new(&program) {
        path if path.components().count() > 1 => std::path::absolute(path).map_err(|error| error.to_string())?,
        name => name.to_owned(),
    };
    Ok(TestCommandWrapper::RunUnder([program.into()].into_iter().chain(words.map(Into::into)).collect()))
}
