//! Filtering Cargo's standard error, to remove the lines that appear only because the tool skips units.
//!
//! The filter decides only what the user sees. A unit's runner, not this text, says whether the unit has failed.

use std::collections::{BTreeMap, BTreeSet};

use super::observation::SKIPPED;

#[derive(Default)]
pub(super) struct ProgressFilter {
    /// True if units can be skipped. Cargo prints `Compiling` for a package even if all of its units are skipped.
    pub(super) is_intercepted: bool,
    pub(super) has_failed: bool,
    /// The held-back `Compiling` line of each package in which no unit has run yet, keyed by `NAME vVERSION`.
    announcements: BTreeMap<String, String>,
    started: BTreeSet<String>,
    /// The lines of an error that may turn out to be about a skipped unit.
    held: Vec<String>,
}

impl ProgressFilter {
    /// Notes that a unit of `package` has started. Returns the package's `Compiling` line, if it was held back.
    pub(super) fn unit_started(&mut self, package: String) -> Option<String> {
        let announcement = self.announcements.remove(&package);
        self.started.insert(package);
        announcement
    }

    /// Takes one `line` of Cargo's standard error, and returns the lines to show to the user at this point.
    pub(super) fn take(&mut self, line: String) -> Vec<String> {
        let text = plain(&line);
        let starts = |start: &str| text.starts_with(start);
        if !self.held.is_empty() && !starts("error") {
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
            None => shown.push(line),
        }
        shown
    }

    /// Returns the lines that were held back, since they turned out to be about a real error.
    pub(super) fn flush(&mut self) -> Vec<String> {
        std::mem::take(&mut self.held)
    }
}

/// A `line` without its colours.
pub(super) fn plain(line: &str) -> String {
    anstream::adapter::strip_str(line).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(said: &str) -> String {
        let mut filter = ProgressFilter { is_intercepted: true, ..ProgressFilter::default() };
        filter.unit_started("app v1.0.0".to_owned());
        let mut lines: Vec<_> = said.lines().flat_map(|line| filter.take(line.to_owned())).collect();
        lines.extend(filter.flush());
        lines.join("\n")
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
