//! The only code that prints. Data goes to standard output, and the rest to standard error.

pub(crate) mod archives;
pub(crate) mod fix;
pub(crate) mod github;
mod human;
pub(crate) mod init;
mod json;
pub(crate) mod junit;
pub(crate) mod nextest;
pub(crate) mod packaged;
pub(crate) mod query;

use std::io::Write;

use anstream::ColorChoice;
use anstream::adapter::strip_str;
use anstyle::{AnsiColor, Style};
use clap::ValueEnum;
use data_rules::Diagnostics;

use crate::action::Subject;
use crate::cargo::options::{Colour, Common};
use crate::verdict::event::Event;

const GOOD: Style = AnsiColor::Green.on_default().bold();
const BAD: Style = AnsiColor::Red.on_default().bold();
const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
const HINT: Style = AnsiColor::Cyan.on_default().bold();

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
    fn is_json(self) -> bool {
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
    human: human::Human,
    junit: Option<&'a mut junit::Junit>,
}

impl<'a> Reporter<'a> {
    /// `show_output` asks for the output of passing tests too.
    pub(crate) fn new(format: Format, options: &Common, show_output: bool) -> Self {
        Self {
            format,
            human: human::Human::new(format, options.quiet, show_output || options.verbose > 0),
            junit: None,
        }
    }

    /// One that leaves standard output to another program.
    pub(crate) fn aside(options: &Common) -> Self {
        Self { format: Format::Human, human: human::Human::new(Format::Json, options.quiet, false), junit: None }
    }

    pub(crate) fn with_junit(self, junit: Option<&'a mut junit::Junit>) -> Self {
        Self { junit, ..self }
    }

    pub(crate) fn report(&mut self, mut event: Event) {
        if let (Event::Finished(verdict), Some(junit)) = (&mut event, &mut self.junit)
            && matches!(verdict.id, Subject::Test(_))
        {
            junit.add(verdict);
        }
        self.human.report(&mut event);
        if let Some(object) = json::of(&event).filter(|_| self.format.is_json()) {
            data(json::line(&object));
        }
    }
}

pub(crate) fn use_colour(colour: Option<Colour>) {
    match colour {
        Some(Colour::Always) => ColorChoice::Always.write_global(),
        Some(Colour::Never) => ColorChoice::Never.write_global(),
        Some(Colour::Auto) | None => {}
    }
}

pub(crate) fn error(error: &anyhow::Error) {
    match error.downcast_ref::<Diagnostics>() {
        Some(faults) => diagnostics(faults),
        None => say(&format!("{BAD}error{BAD:#}: {error:#}\n")),
    }
}

pub(crate) fn warning(text: &str) {
    let lines: Vec<_> = text.lines().map(printable).collect();
    say(&format!("{DOUBTFUL}warning{DOUBTFUL:#}: {}\n", lines.join("\n")));
}

pub(crate) fn diagnostics(diagnostics: &Diagnostics) {
    if !diagnostics.is_empty() {
        say(&format!("{}\n", diagnostics.render(true).trim_end()));
        github::annotate_diagnostics(diagnostics);
    }
}

/// A line in the style of Cargo's own progress.
pub(crate) fn status(verb: &str, text: &str) {
    say(&format!("{GOOD}{verb:>12}{GOOD:#} {text}\n"));
}

/// Writes to standard output. A reader that has gone away, as `head` does, is no error.
pub(crate) fn data(bytes: impl AsRef<[u8]>) {
    let mut stdout = std::io::stdout().lock();
    let _ = stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush());
}

pub(crate) fn say(text: &str) {
    let print = || anstream::stderr().write_all(text.as_bytes());
    let is_risky = |text: &str| github::may_hold_command(text.as_bytes()).unwrap_or(true);
    let needs_fence = github::is_active() && (is_risky(text) || is_risky(&strip_str(text).to_string()));
    let _ = if needs_fence { github::fenced(print) } else { print() };
}

/// `text` on one line, with nothing in it that a terminal would act on.
fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Such as `1 target` or `2 targets`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
