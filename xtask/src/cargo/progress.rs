//! What Cargo says on its standard error, less what only follows from the units that we refuse.

use std::collections::BTreeMap;

use super::observation::STARTED;

/// Ends Cargo's complaint about a unit that the observer kept from starting, with `ECANCELED`.
const REFUSED: &str = "(os error 125)";

#[derive(Default)]
pub(super) struct Filter {
    /// Cargo announces a package even if all of it is refused. So where units are, these lines wait for the observer.
    announced: Option<BTreeMap<String, String>>,
    /// A complaint that may turn out to be about a refusal.
    held: Vec<String>,
    /// Whether Cargo has reported an error that is no refusal.
    pub(super) has_failed: bool,
}

impl Filter {
    /// The lines to show, now that Cargo has said `line`.
    pub(super) fn take(&mut self, line: String) -> Vec<String> {
        if let Some((before, package)) = line.split_once(STARTED) {
            let announcement = self.announced.get_or_insert_default().remove(package);
            return (!before.is_empty()).then(|| before.to_owned()).into_iter().chain(announcement).collect();
        }
        let text = plain(&line);
        let is_error = text.starts_with("error:") || text.starts_with("error[");
        if !self.held.is_empty() && !is_error {
            self.held.push(line);
            if text.ends_with(REFUSED) {
                self.held.clear();
            }
            return if text.contains("process didn't exit successfully") { self.flush() } else { Vec::new() };
        }
        let mut shown = self.flush();
        let starts = |start: &str| text.starts_with(start);
        let is_noise = starts("warning: target filter") || (starts("warning: build failed") && !self.has_failed);
        let words: Vec<_> = text.split_whitespace().take(3).collect();
        if let (["Compiling", name, version], Some(announced)) = (&words[..], &mut self.announced) {
            announced.insert(format!("{name} {version}"), line);
        } else if (starts("error: could not compile") && !text.contains(" due to "))
            || starts("error: failed to run custom")
        {
            self.held.push(line);
        } else if !is_noise {
            self.has_failed |= is_error;
            shown.push(line);
        }
        shown
    }

    pub(super) fn has_met_observer(&self) -> bool {
        self.announced.is_some()
    }

    /// What was held back, which was an error after all.
    pub(super) fn flush(&mut self) -> Vec<String> {
        self.has_failed |= !self.held.is_empty();
        std::mem::take(&mut self.held)
    }
}

/// The first word of a line.
pub(super) fn verb(line: &str) -> String {
    plain(line).split_whitespace().next().unwrap_or_default().to_owned()
}

/// Without its colours.
pub(super) fn plain(line: &str) -> String {
    let mut parts = line.split("\x1b[");
    let first = parts.next().unwrap_or_default();
    [first].into_iter().chain(parts.map(|part| part.split_once('m').map_or(part, |(_, text)| text))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(said: &str) -> (String, bool) {
        let mut filter = Filter::default();
        let mut lines: Vec<_> =
            [STARTED].into_iter().chain(said.lines()).flat_map(|line| filter.take(line.to_owned())).collect();
        lines.extend(filter.flush());
        (lines.join("\n"), filter.has_failed)
    }

    #[test]
    fn refusals_go_and_failures_stay() {
        let refusal = "   Compiling other v1.0.0\n\x1b[1merror\x1b[0m: could not compile `other` (lib)\n\nCaused by:\n  \
            could not execute process `rustc` (never executed)\n\nCaused by:\n  Operation canceled (os error 125)\n\
            warning: build failed, waiting for other jobs to finish...\n";
        let progress = "   Compiling app v1.0.0";
        assert_eq!(
            shown(&format!("{refusal}{progress}\n{STARTED}app v1.0.0\n{refusal}")),
            (progress.to_owned(), false)
        );
        for failure in [
            "error: could not compile `app` (lib) due to 1 previous error",
            "error: failed to run custom build command for `app`\n\nCaused by:\n  process didn't exit successfully: 101",
            "error: could not compile `app` (lib)\n\nCaused by:\n  No such file or directory (os error 2)",
        ] {
            let (text, has_failed) = shown(&format!("{refusal}{failure}\n{refusal}"));
            assert!(has_failed && text.starts_with(failure) && !text.contains("125"), "{text}");
        }
    }
}
