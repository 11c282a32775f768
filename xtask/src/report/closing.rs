//! The reports that need a whole run: the root causes, the warnings about the cache, and the reports in files.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::junit::JunitReport;
use super::page::HtmlReport;
use super::{console, explain, step_summary};
use crate::action::TestOrGenruleId;
use crate::error::{Exit, UsageError};
use crate::verdict::causes::RootCauses;
use crate::verdict::event::Event;
use crate::verdict::overview::RunOverview;
use crate::verdict::uncacheable;

/// Which of those reports the command line asks for.
#[derive(Default)]
pub(crate) struct ClosingOptions<'a> {
    pub(crate) explain: bool,
    pub(crate) denies_uncacheable: bool,
    pub(crate) junit: Option<&'a Path>,
    pub(crate) page: Option<&'a Path>,
    /// The command's name in the summary of a step on GitHub. `None` for a command that writes no such summary.
    pub(crate) title: Option<String>,
}

pub(super) struct ClosingReports {
    overview: RunOverview,
    explains: bool,
    denies_uncacheable: bool,
    junit: Option<JunitReport>,
    page: Option<HtmlReport>,
    title: Option<String>,
    /// Whether a warning has named a unit or a target that cannot be cached. `None` until those warnings are made.
    has_uncacheable: Option<bool>,
}

/// Whether this command is a step on GitHub, whose summary says why the units and targets ran.
pub(crate) fn wants_step_summary() -> bool {
    step_summary::file().is_some()
}

impl ClosingReports {
    pub(super) fn new(options: ClosingOptions<'_>) -> Result<Self, UsageError> {
        if options.page.is_some() && options.page == options.junit {
            return Err(UsageError("`--report` and `--junit` name the same file".to_owned()));
        }
        Ok(Self {
            overview: RunOverview::new(),
            explains: options.explain,
            denies_uncacheable: options.denies_uncacheable,
            junit: options.junit.map(JunitReport::create).transpose()?,
            page: options.page.map(HtmlReport::create).transpose()?,
            title: options.title,
            has_uncacheable: None,
        })
    }

    pub(super) fn take(&mut self, event: &mut Event) {
        self.overview.take(event);
        if let Event::Finished(verdict) = event {
            self.page.iter_mut().for_each(|page| page.add(verdict));
            if matches!(verdict.id, TestOrGenruleId::Test(_)) {
                self.junit.iter_mut().for_each(|junit| junit.add(verdict));
            }
        }
    }

    /// Prints the root causes, and returns the warnings about what cannot be cached. A second call does nothing.
    pub(super) fn conclude(&mut self) -> Vec<String> {
        if self.has_uncacheable.is_some() {
            return Vec::new();
        } else if self.explains {
            explain::print(&RootCauses::of(&self.overview, &self.overview.steps()));
        }
        let warnings = uncacheable::warnings(&self.overview);
        self.has_uncacheable = Some(!warnings.is_empty());
        warnings
    }

    /// Writes the reports on a command that has come to this `result`, and returns the command's final result.
    pub(super) fn finish(self, mut result: Result<Exit>, build_folders: &dyn Fn() -> Vec<PathBuf>) -> Result<Exit> {
        let mut fault = match &result {
            Err(error) => Some(format!("{error:#}")),
            Ok(Exit::Interrupted) => Some("the run was interrupted".to_owned()),
            Ok(Exit::SetUpFailed) => Some("the set-up failed, or an update was refused".to_owned()),
            Ok(Exit::BadUsage) => Some("no target has the id that was given".to_owned()),
            Ok(Exit::Child(status @ 1..)) => Some(format!("Cargo exited with status {status}")),
            Ok(_) => None,
        };
        let has_lost_cache = self.has_uncacheable == Some(true) || self.overview.has_cache_fault;
        if self.denies_uncacheable && has_lost_cache && matches!(result, Ok(Exit::Passed | Exit::Child(0))) {
            console::error(fault.insert("something cannot be cached, which `--deny-uncacheable` forbids".to_owned()));
            result = Ok(Exit::SetUpFailed);
        }
        let fault = fault.as_deref();
        if let Some(Err(error)) = self.title.map(|title| step_summary::append(&title, &self.overview, fault)) {
            console::warning(&format!("{error:#}"));
        }
        let junit = self.junit.map(|junit| junit.finish(fault, build_folders));
        let page = self.page.map(|page| page.finish(&self.overview, fault, build_folders));
        for unwritten in junit.into_iter().chain(page).filter_map(Result::err) {
            match result {
                Ok(Exit::Passed) => result = Err(unwritten),
                _ => console::error(&format!("{unwritten:#}")),
            }
        }
        result
    }
}
