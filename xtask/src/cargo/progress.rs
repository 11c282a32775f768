//! Filtering Cargo's standard error, to remove the lines that appear only because the tool skips units.
//!
//! The filter decides only what the user sees. A unit's runner, not this text, says whether the unit has failed.

use std::collections::{BTreeMap, BTreeSet};

use super::diagnostics::ShownWarnings;
use super::observation::SKIPPED;
use crate::action::output::without_colours;

pub(super) struct ProgressFilter<'a> {
    shown_warnings: &'a ShownWarnings,
    /// The lines so far of a warning, which may turn out to have been shown before.
    warning: Vec<String>,
    /// True if units can be skipped. Cargo prints `Compiling` for a package even if all of its units are skipped.
    pub(super) is_intercepted: bool,
    pub(super) has_failed: bool,
    /// The held-back `Compiling` line of each package in which no unit has run yet, keyed by `NAME vVERSION`.
    announcements: BTreeMap<String, String>,
    started: BTreeSet<String>,
    /// The lines of an error that may turn out to be about a skipped unit.
    held: Vec<String>,
}

impl<'a> ProgressFilter<'a> {
    pub(super) fn new(shown_warnings: &'a ShownWarnings) -> Self {
        let (warning, announcements, started, held) = Default::default();
        Self { shown_warnings, warning, is_intercepted: false, has_failed: false, announcements, started, held }
    }

    /// Notes that a unit of `package` has started. Returns the package's `Compiling` line, if it was held back.
    pub(super) fn unit_started(&mut self, package: String) -> Option<String> {
        let announcement = self.announcements.remove(&package);
        self.started.insert(package);
        announcement
    }

    /// Takes one `line` of Cargo's standard error, and returns the lines to show to the user at this point.
    pub(super) fn take(&mut self, line: String) -> Vec<String> {
        let text = without_colours(&line);
        let starts = |start: &str| text.starts_with(start);
        // A warning of several lines goes on with its place or a note, and ends with an empty line.
        let goes_on = text.is_empty() || ["-->", "|", "="].iter().any(|mark| text.trim_start().starts_with(mark));
        if self.warning.len() > 1 || (self.warning.len() == 1 && goes_on) {
            self.warning.push(line);
            return if text.is_empty() { self.flush() } else { Vec::new() };
        } else if !self.held.is_empty() && !starts("error") {
            self.held.push(line);
            if text.ends_with(&format!("(exit status: {SKIPPED})")) {
                self.held.clear();
            }
            return if text.contains("process didn't exit successfully") { self.flush() } else { Vec::new() };
        }
        let mut shown = self.flush();
        let is_noise = starts("warning: target filter") || (starts("warning: build failed") && !self.has_failed);
        let may_be_skip =
            (starts("error: could not compile") && !text.contains(" due to ")) || starts("error: failed to run custom");
        let package = match text.split_whitespace().collect::<Vec<_>>()[..] {
            ["Compiling", name, version, ..] => Some(format!("{name} {version}")),
            _ => None,
        };
        match package.filter(|package| self.is_intercepted && !self.started.contains(package)) {
            Some(package) => _ = self.announcements.insert(package, line),
            None if may_be_skip => self.held.push(line),
            None if is_noise => {}
            None if starts("warning") => self.warning.push(line),
            None => shown.push(line),
        }
        shown
    }

    /// Returns the lines that were held back, since they turned out to be about a real error or a new warning.
    pub(super) fn flush(&mut self) -> Vec<String> {
        [std::mem::take(&mut self.held), self.shown_warnings.once(std::mem::take(&mut self.warning))].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(said: &str) -> String {
        let warnings = ShownWarnings::default();
        let mut filter = ProgressFilter { is_intercepted: true, ..ProgressFilter::new(&warnings) };
        filter.unit_started("app v1.0.0".to_owned());
        let mut lines: Vec<_> = said.lines().flat_map(|line| filter.take(line.to_owned())).collect();
        lines.extend(filter.flush());
        lines.join("\n")
    }

    #[test]
    fn a_warning_is_shown_once() {
        let long = |line| format!("warning: unused\n --> a.rs:{line}\n  |\nhelp: remove it\n\n");
        let short = "warning: app@1.0.0: mind\n";
        let said = [short, &long(1), short, short, &long(2), &long(1), "    Finished\n", short].concat();
        assert_eq!(shown(&said), [short, &long(1), &long(2), "    Finished"].concat());
    }

    #[test]
    fn skipped_units_go_and_failures_stay() {
        let skip = "   Compiling other v1.0.0\n\x1b[1merror\x1b[0m: could not compile `other` (lib)\n\nCaused by:\n  \
            process didn't exit successfully: `rustc` (exit status: 253)\n\
            warning: build failed, waiting for other jobs to finish...\n";
        assert_eq!(shown(&format!("{skip}   Compiling app v1.0.0\n{skip}")), "   Compiling app v1.0.0");
        for failure in [
            "error: could not compile `app` (lib) due to 1 previous error",
            "error: failed to run custom build command for `app`\n\nCaused by:\n  process didn't exit successfully: 101",
            "error: could not compile `app` (lib)\n\nCaused by:\n  No such file or directory (os error 2)",
        ] {
            let text = shown(&format!("{skip}{failure}\n{skip}"));
            assert!(text.starts_with(failure) && !text.contains("253"), "{text}");
        }
    }
}
