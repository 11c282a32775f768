//! The warnings and errors in what a unit has printed, as Cargo would show them.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::sync::Mutex;

use serde::Deserialize;

use super::{Unit, script_output};
use crate::action::output::without_colours;

/// The warnings that a command has shown. It may run Cargo several times, and also show warnings from the cache.
#[derive(Default)]
pub(crate) struct ShownWarnings(Mutex<HashSet<String>>);

impl ShownWarnings {
    /// Returns the `lines` of one warning, or none if that warning has been shown before.
    pub(crate) fn once(&self, lines: Vec<String>) -> Vec<String> {
        let text = without_colours(&lines.join("\n")).trim_end().to_owned();
        if self.0.lock().expect("nothing panics under this lock").insert(text) { lines } else { Vec::new() }
    }
}

/// The fields that we use of one line of the compiler's JSON output.
#[derive(Deserialize)]
struct CompilerMessage {
    message: String,
    rendered: String,
}

/// The diagnostics of a `unit` that has printed this standard output and standard error. They may have colours.
pub(crate) fn of(unit: &Unit, stdout: &[u8], stderr: &[u8]) -> Vec<String> {
    if unit.id.is_script() {
        let version = unit.env.get(OsStr::new("CARGO_PKG_VERSION")).cloned().unwrap_or_default();
        let shown = |text: &str| format!("warning: {}@{}: {text}\n", unit.package, version.display());
        return script_output::warnings(&String::from_utf8_lossy(stdout)).map(shown).collect();
    }
    // Cargo leaves out the compiler's own totals.
    let is_total = |text: &str| {
        text.starts_with("aborting due to") || text.ends_with("warning emitted") || text.ends_with("warnings emitted")
    };
    let messages = stderr.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
    messages.filter(|it: &CompilerMessage| !is_total(&it.message)).map(|it| it.rendered).collect()
}
