//! The formats of a run's report, and the one place that hands events to them.

use clap::ValueEnum;

use super::console::data;
use super::human::Human;
use super::junit::Junit;
use super::{github, json};
use crate::action::Subject;
use crate::cargo::options::Common;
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

    /// `options`, with Cargo's diagnostics in this format.
    pub(crate) fn applied_to(self, options: &Common) -> Common {
        Common { is_short: matches!(self, Self::Short | Self::JsonDiagnosticShort), ..options.clone() }
    }
}

/// Hands each event to every format that was asked for.
pub(crate) struct Reporter<'a> {
    format: Format,
    human: Human,
    junit: Option<&'a mut Junit>,
}

impl<'a> Reporter<'a> {
    /// `show_output` asks for the output of passing tests too.
    pub(crate) fn new(format: Format, options: &Common, show_output: bool) -> Self {
        let human = Human::new(format.is_json(), options.quiet, show_output || options.verbose > 0);
        Self { format, human, junit: None }
    }

    /// One that leaves standard output to another program.
    pub(crate) fn aside(options: &Common) -> Self {
        Self { format: Format::Human, human: Human::new(true, options.quiet, false), junit: None }
    }

    pub(crate) fn with_junit(self, junit: Option<&'a mut Junit>) -> Self {
        Self { junit, ..self }
    }

    pub(crate) fn report(&mut self, mut event: Event) {
        if let (Event::Finished(verdict), Some(junit)) = (&mut event, &mut self.junit)
            && matches!(verdict.id, Subject::Test(_))
        {
            junit.add(verdict);
        }
        if let (Event::RunStarted { .. }, Some(junit)) = (&event, &mut self.junit) {
            junit.clear();
        }
        self.human.report(&mut event);
        if let Event::Finished(verdict) = &event {
            github::annotate_touches(verdict);
        }
        if let Some(object) = json::of(&event).filter(|_| self.format.is_json()) {
            data(json::line(&object));
        }
    }
}
