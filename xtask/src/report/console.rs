//! The two streams: styles, and text that stays text.
//!
//! GitHub's runner reads workflow commands from both streams, and in no fixed order between them. So every command of
//! ours, and all text that has to be fenced in, goes to standard error.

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
    let is_risky = |text: &str| may_hold_command(text.as_bytes()).unwrap_or(true);
    let needs_fence = is_on_github() && (is_risky(text) || is_risky(&strip_str(text).to_string()));
    let _ = if needs_fence { fenced(print) } else { print() };
}

/// `text` on one line, with nothing in it that a terminal would act on.
pub(super) fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

pub(super) fn shown(path: &Path) -> String {
    printable(&crate::files::slashed(path))
}

/// Such as `1 target` or `2 targets`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn is_on_github() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// Whether the runner might find a command in `text`: `::` first on a line, or `##[` anywhere.
///
/// It trims lines and compares by a culture's rules, so blanks and all that is not ASCII count for nothing here.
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

/// Has the runner take as text all the lines that `print` writes to standard error.
pub(super) fn fenced(print: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    // The system's randomness keys this hash, and the text exists before the token does.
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
