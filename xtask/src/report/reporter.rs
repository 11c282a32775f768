//! The formats of a run's report, and the one place that hands events to them.

use clap::ValueEnum;

use super::console::data;
use super::human::{HumanReporter, ShownOutput};
use super::junit::JunitReport;
use super::{github, json};
use crate::action::TestOrGenruleId;
use crate::cargo::options::CommonOptions;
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
pub(crate) struct Reporter<'a> {
    format: Format,
    human: HumanReporter,
    junit: Option<&'a mut JunitReport>,
}

impl<'a> Reporter<'a> {
    pub(crate) fn new(format: Format, options: &CommonOptions, showing: ShownOutput) -> Self {
        let showing = if options.verbose > 0 { showing.max(ShownOutput::All) } else { showing };
        let human = HumanReporter::new(format.is_json(), options.quiet, showing);
        Self { format, human, junit: None }
    }

    /// A reporter that prints only to standard error, and leaves standard output to another program.
    pub(crate) fn aside(options: &CommonOptions) -> Self {
        Self {
            format: Format::Human,
            human: HumanReporter::new(true, options.quiet, ShownOutput::Failures),
            junit: None,
        }
    }

    pub(crate) fn with_junit(self, junit: Option<&'a mut JunitReport>) -> Self {
        Self { junit, ..self }
    }

    pub(crate) fn report(&mut self, mut event: Event) {
        if let (Event::Finished(verdict), Some(junit)) = (&mut event, &mut self.junit)
            && matches!(verdict.id, TestOrGenruleId::Test(_))
        {
            junit.add(verdict);
        }

        self.human.report(&mut event);
        if let Event::Finished(verdict) = &event {
            github::annotate_touches(verdict);
        }
        if self.format.is_json() {
            json::of(&event).iter().for_each(|object| data(json::line(object)));
        }
    }
}
