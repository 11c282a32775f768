//! Writes to standard output and standard error, so that a terminal or CI runner never takes text for a command.
//!
//! GitHub's runner reads workflow commands from both streams, in no fixed order between them. So our own workflow
//! commands, and all text that must be fenced off from the runner, go to standard error.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, Write};
use std::path::Path;

use anstream::ColorChoice;
use anstream::adapter::strip_str;
use anstyle::{AnsiColor, Style};

use crate::cargo::options::Colour;

pub(super) const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(super) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(super) const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
pub(super) const HINT: Style = AnsiColor::Cyan.on_default().bold();

pub(crate) fn use_colour(colour: Option<Colour>) {
    match colour {
        Some(Colour::Always) => ColorChoice::Always.write_global(),
        Some(Colour::Never) => ColorChoice::Never.write_global(),
        Some(Colour::Auto) | None => {}
    }
}

pub(crate) fn warning(text: &str) {
    let lines: Vec<_> = text.lines().map(printable).collect();
    say(&format!("{DOUBTFUL}warning{DOUBTFUL:#}: {}\n", lines.join("\n")));
}

pub(super) fn error(text: &str) {
    say(&format!("{BAD}error{BAD:#}: {text}\n"));
}

/// Prints a status line in the style of Cargo's progress lines.
pub(crate) fn status(verb: &str, text: &str) {
    say(&format!("{GOOD}{verb:>12}{GOOD:#} {text}\n"));
}

/// Writes to standard output. It is not an error if the reader has closed the pipe, as `head` does.
pub(crate) fn data(bytes: impl AsRef<[u8]>) {
    let mut stdout = std::io::stdout().lock();
    let _ = stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush());
}

pub(crate) fn say(text: &str) {
    let print = || anstream::stderr().write_all(text.as_bytes());
    let is_risky = |text: &str| may_hold_command(text.as_bytes()).unwrap_or(true);
    let needs_fence = is_on_github() && (is_risky(text) || is_risky(&strip_str(text).to_string()));
    let _ = if needs_fence { fenced(print) } else { print() };
}

/// Returns `text` with its control characters escaped, so that it is one line that a terminal cannot act on.
pub(super) fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

pub(super) fn shown(path: &Path) -> String {
    printable(&crate::files::slashed(path))
}

/// A count with its noun, such as `1 target` or `2 targets`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn is_on_github() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// True if GitHub's runner might find a command in `text`: `::` at the start of a line, or `##[` anywhere.
///
/// The runner trims lines and compares by locale rules, so blanks and non-ASCII bytes are skipped here.
pub(super) fn may_hold_command(mut text: impl BufRead) -> io::Result<bool> {
    let mut last = [b'\n'; 3];
    while let chunk @ [_, ..] = text.fill_buf()? {
        for &byte in chunk.iter().filter(|byte| matches!(byte, b'!'..=b'~' | b'\n' | b'\r')) {
            last = [last[1], last[2], byte];
            if matches!(&last, b"\n::" | b"\r::" | b"##[") {
                return Ok(true);
            }
        }
        let length = chunk.len();
        text.consume(length);
    }
    Ok(false)
}

/// Calls `print` between markers that make GitHub's runner treat all lines on standard error as plain text.
pub(super) fn fenced(print: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    // The text cannot predict the token: the hash has a random key, and the text exists before the token does.
    let keys = RandomState::new();
    let token = format!("{:016x}{:016x}", keys.hash_one(0), keys.hash_one(1));
    let mut stderr = io::stderr().lock();
    stderr.write_all(format!("::stop-commands::{token}\n").as_bytes())?;
    let printed = print();
    stderr.write_all(format!("\n::{token}::\n").as_bytes()).and(printed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_found_wherever_the_runner_looks() {
        let holds = |text: &str| may_hold_command(io::BufReader::with_capacity(1, text.as_bytes())).unwrap();
        for text in ["::error::x", "a\n \t::error::x", "a\r::error::x", "\u{a0}::error::x", "a ##[error]x", "###[x]"] {
            assert!(holds(text), "{text:?}");
        }
        for text in ["", "test a::b ... ok\n", "#[test]", ":\n:"] {
            assert!(!holds(text), "{text:?}");
        }
    }
}
