//! The formats of a run's report, and the one place that hands events to them.

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;

use super::closing::{ClosingOptions, ClosingReports};
use super::console::data;
use super::human::{HumanReporter, ShownOutput};
use super::{github, json};
use crate::cargo::options::CommonOptions;
use crate::error::Exit;
use crate::verdict::event::Event;

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub(crate) enum Format {
    #[default]
    Human,
    /// The same, with each of the compiler's diagnostics on one line
    Short,
    /// One object a line on standard output
    #[value(aliases = ["json-render-diagnostics", "json-diagnostic-rendered-ansi"])]
    Json,
    #[value(hide = true)]
    JsonDiagnosticShort,
}

impl Format {
    pub(super) fn is_json(self) -> bool {
        matches!(self, Self::Json | Self::JsonDiagnosticShort)
    }

    /// Returns a copy of `options` that makes Cargo print its diagnostics in this format.
    pub(crate) fn applied_to(self, options: &CommonOptions) -> CommonOptions {
        CommonOptions { is_short: matches!(self, Self::Short | Self::JsonDiagnosticShort), ..options.clone() }
    }
}

/// Hands each event to every format that was asked for.
pub(crate) struct Reporter {
    format: Format,
    human: HumanReporter,
    closing: Option<ClosingReports>,
}

impl Reporter {
    pub(crate) fn new(format: Format, options: &CommonOptions, showing: ShownOutput) -> Self {
        let showing = if options.verbose > 0 { showing.max(ShownOutput::All) } else { showing };
        let human = HumanReporter::new(format.is_json(), options.quiet, showing);
        Self { format, human, closing: None }
    }

    /// A reporter that prints only to standard error, and leaves standard output to another program.
    pub(crate) fn aside(options: &CommonOptions) -> Self {
        let human = HumanReporter::new(true, options.quiet, ShownOutput::Failures);
        Self { format: Format::Human, human, closing: None }
    }

    /// Adds the reports that are made at the end of the run. The caller has to call [`Reporter::finish`] then.
    pub(crate) fn closing_with(self, options: ClosingOptions<'_>) -> Result<Self> {
        Ok(Self { closing: Some(ClosingReports::new(options)?), ..self })
    }

    pub(crate) fn report(&mut self, mut event: Event) {
        if matches!(event, Event::RunFinished(_)) {
            self.conclude();
        }
        self.closing.iter_mut().for_each(|closing| closing.take(&mut event));
        self.human.report(&mut event);
        if let Event::Finished(verdict) = &event {
            github::annotate_touches(verdict);
        }
        if self.format.is_json() {
            json::of(&event).iter().for_each(|object| data(json::line(object)));
        }
    }

    /// Makes the closing reports on a command that has come to this `result`, and returns the command's final result.
    ///
    /// `build_folders` is called only if the folder of a report does not exist.
    pub(crate) fn finish(mut self, result: Result<Exit>, build_folders: &dyn Fn() -> Vec<PathBuf>) -> Result<Exit> {
        self.conclude();
        match self.closing {
            Some(closing) => closing.finish(result, build_folders),
            None => result,
        }
    }

    fn conclude(&mut self) {
        self.human.end_progress();
        for warning in self.closing.as_mut().map(ClosingReports::conclude).unwrap_or_default() {
            github::annotate_uncacheable(&warning);
            self.report(Event::Warning(warning));
        }
    }
}
