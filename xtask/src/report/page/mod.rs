//! `--report`: one HTML page with a run's failures, its timeline, and why each unit and target ran.
//!
//! The page holds its own style and script. `maud` escapes all other text, and the script reads only the page.

mod table;
mod timeline;
mod wording;

use std::path::{Path, PathBuf};

use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::excerpt::{excerpt, plain_text};
use super::file::ReportFile;
use super::{build, explain, human};
use crate::error::UsageError;
use crate::verdict::causes::RootCauses;
use crate::verdict::event::Verdict;
use crate::verdict::overview::{RunOverview, critical_path};
pub(super) use wording::{longest_chain, seconds};

/// The page may load nothing, and run nothing but what it holds.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
/// This many failures and causes are shown at first. The others are a click away.
const MOST_OPEN: usize = 10;

pub(super) struct HtmlReport {
    file: ReportFile,
    failures: Vec<Failure>,
}

/// A unit or a target that has failed, or a target that passed only when it was retried.
struct Failure {
    title: String,
    is_flaky_pass: bool,
    /// What the tool has to say: why it failed, the lines to add to the manifest, and how to run it again.
    details: String,
    output: String,
}

impl HtmlReport {
    pub(super) fn create(path: &Path) -> Result<Self, UsageError> {
        Ok(Self { file: ReportFile::claim(path, "the report")?, failures: Vec::new() })
    }

    pub(super) fn add(&mut self, verdict: &mut Verdict) {
        if !verdict.status.is_failure() && !verdict.is_flaky {
            return;
        }
        let (title, details) = (verdict.title(), plain_text(&human::details(verdict)));
        let is_flaky_pass = !verdict.status.is_failure();
        let output = match verdict.retried.last_mut().filter(|_| verdict.is_flaky) {
            Some(failed) => &mut failed.result.output,
            None => &mut verdict.result.output,
        };
        let output =
            excerpt(output, 0..output.size()).unwrap_or_else(|error| format!("cannot read its output: {error}"));
        self.failures.push(Failure { title, is_flaky_pass, details, output });
    }

    /// Writes the page. `fault` is the error that failed the run, if the cause was not a target.
    pub(super) fn finish(
        mut self,
        overview: &RunOverview,
        fault: Option<&str>,
        build_folders: &dyn Fn() -> Vec<PathBuf>,
    ) -> Result<()> {
        self.failures.sort_by(|a, b| (a.is_flaky_pass, &a.title).cmp(&(b.is_flaky_pass, &b.title)));
        let units = overview.build.iter().flat_map(|build| &build.units).filter(|unit| !unit.errors.is_empty());
        let of_units = units.map(|unit| Failure {
            title: unit.title.clone(),
            is_flaky_pass: false,
            details: String::new(),
            output: plain_text(&unit.errors),
        });
        self.failures.splice(..0, of_units);
        let page = page(overview, &self.failures, fault).into_string();
        self.file.publish(build_folders, |file| Ok(file.write_all(page.as_bytes())?))
    }
}

fn page(overview: &RunOverview, failures: &[Failure], fault: Option<&str>) -> Markup {
    let duration = overview.started.elapsed();
    let steps = overview.steps();
    let causes = RootCauses::of(overview, &steps);
    let path = critical_path(&steps);
    let has_failed = fault.is_some() || !overview.summary.failed.is_empty();
    let verdict = if has_failed { "Failed" } else { "Passed" };
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (verdict) " · cargo runfiles test" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header {
                    h1 { span.verdict.failed[has_failed].cached[!has_failed] { (verdict) } " in " (seconds(duration)) }
                    p { (human::totals(&overview.summary)) }
                    @if let Some(built) = &overview.build { p { (build::line(built, overview.summary.saved)) } }
                }
                main {
                    @if fault.is_some() || !failures.is_empty() { (failure_section(failures, fault)) }
                    @if !overview.warnings.is_empty() {
                        section #warnings {
                            h2 { "Warnings" }
                            @for warning in &overview.warnings { pre.advice.flaky { (plain_text(warning)) } }
                        }
                    }
                    (timeline::section(&steps, &path, overview.started, duration))
                    @if !causes.all.is_empty() { (cause_section(&causes)) }
                    (table::section(overview, &steps, &causes, &path))
                }
                script { (PreEscaped(include_str!("table.js"))) }
            }
        }
    }
}

fn failure_section(failures: &[Failure], fault: Option<&str>) -> Markup {
    html! {
        section #failures {
            h2 { "Failures" }
            @if let Some(fault) = fault { pre.advice.failed { (plain_text(fault)) } }
            @for (position, failure) in failures.iter().enumerate() {
                @let kind = if failure.is_flaky_pass { "flaky" } else { "failed" };
                details.(kind) open[position < MOST_OPEN] {
                    summary { span.outcome { (kind) } " " code { (plain_text(&failure.title)) } }
                    @if !failure.details.is_empty() { pre.advice { (failure.details) } }
                    @if !failure.output.is_empty() { pre.output tabindex="0" { (failure.output.trim_start_matches('\n')) } }
                }
            }
        }
    }
}

fn cause_section(causes: &RootCauses) -> Markup {
    let all = causes.widest_first();
    let (first, others) = all.split_at(all.len().min(MOST_OPEN));
    let list = |causes: &[&crate::verdict::causes::RootCause]| {
        html! { ul { @for cause in causes { li { (plain_text(&cause.text)) " " span.quiet { (explain::reach(cause)) } } } } }
    };
    html! {
        section #causes {
            h2 { "Root causes" }
            (list(first))
            @if !others.is_empty() { details { summary { (others.len()) " more" } (list(others)) } }
        }
    }
}
