//! The short form of the report, which GitHub shows on the page of a workflow's run.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use maud::html;

use super::excerpt::plain_text;
use super::page::{longest_chain, seconds};
use super::{build, explain, human};
use crate::verdict::causes::RootCauses;
use crate::verdict::overview::{Outcome, RunOverview, critical_path};

/// The most entries of each list, and the most characters of each text. GitHub takes 1 MiB for a step.
const MOST_LISTED: usize = 10;
const LONGEST_TEXT: usize = 2000;

/// The file that GitHub reads this step's summary from.
pub(super) fn file() -> Option<PathBuf> {
    std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Adds the summary of the command with this `title`. `fault` is the error that failed it, if that was not a target.
pub(super) fn append(title: &str, overview: &RunOverview, fault: Option<&str>) -> Result<()> {
    let Some(path) = file() else { return Ok(()) };
    let steps = overview.steps();
    let causes = RootCauses::of(overview, &steps);
    let failed: Vec<_> = steps.iter().filter(|step| matches!(step.outcome, Outcome::Failed | Outcome::Flaky)).collect();
    let has_failed = fault.is_some() || !overview.summary.failed.is_empty();
    let is_rehearsed = overview.build.as_ref().is_some_and(|build| build.is_rehearsed);
    let text = |text: &str| plain_text(text).chars().take(LONGEST_TEXT).collect::<String>();
    let more = |count: usize| html! { @if count > MOST_LISTED { li { "and " (count - MOST_LISTED) " more" } } };
    let markup = html! {
        h3 { code { (text(title)) } @if has_failed { " failed" } @else { " passed" } " in " (seconds(overview.started.elapsed())) }
        @if let Some(fault) = fault { pre { (text(fault)) } }
        ul {
            @if let Some(built) = &overview.build { li { (build::line(built, overview.summary.saved)) } }
            @if !overview.targets.is_empty() { li { (human::totals(&overview.summary)) } }
            @if let Some(chain) = longest_chain(&steps, &critical_path(&steps)).filter(|_| is_rehearsed) { li { (chain) } }
        }
        @if !failed.is_empty() {
            h4 { "Failures" }
            ul {
                @for step in failed.iter().take(MOST_LISTED) {
                    li { code { (text(step.title)) } @if step.outcome == Outcome::Flaky { " passed on a retry" } }
                }
                (more(failed.len()))
            }
        }
        @if !overview.warnings.is_empty() {
            h4 { "Warnings" }
            @for warning in overview.warnings.iter().take(MOST_LISTED) { pre { (text(warning)) } }
        }
        @if is_rehearsed && !causes.all.is_empty() {
            h4 { "Why units and targets ran" }
            ul {
                @for cause in causes.widest_first().iter().take(MOST_LISTED) {
                    li { code { (text(&cause.text)) } " (" (explain::reach(cause)) ")" }
                }
                (more(causes.all.len()))
            }
        }
    };
    // GitHub reads the file as Markdown. In a block of HTML on one line, it takes nothing for Markdown.
    let line = markup.into_string().replace('\r', "").replace('\n', "&#10;");
    let appended =
        File::options().create(true).append(true).open(&path).and_then(|mut file| write!(file, "\n{line}\n\n"));
    appended.with_context(|| format!("cannot add to the step's summary in {}", path.display()))
}
