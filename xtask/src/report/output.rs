//! Shows what tests print, either whole after a test has ended or live as it is printed.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};

use super::console;
use crate::action::TestOrGenruleId;
use crate::action::output::Output;

/// On GitHub, a line is held back until it has ended or is this long.
const LONGEST_LINE: usize = 64 * 1024;

pub(super) struct OutputPrinter {
    /// True if standard output is reserved for something else, such as the JSON report.
    is_aside: bool,
    /// The targets whose output is being shown as it comes.
    live: BTreeMap<TestOrGenruleId, LiveOutput>,
}

#[derive(Default)]
struct LiveOutput {
    held_back: Vec<u8>,
    is_in_a_line: bool,
}

impl OutputPrinter {
    pub(super) fn new(is_aside: bool) -> Self {
        Self { is_aside, live: BTreeMap::new() }
    }

    pub(super) fn show_piece(&mut self, id: &TestOrGenruleId, bytes: &[u8]) {
        let Some(last) = bytes.last() else { return };
        let live = self.live.entry(id.clone()).or_default();
        live.held_back.extend_from_slice(bytes);
        live.is_in_a_line = *last != b'\n';
        // Only a whole line can be checked for a command to GitHub's runner.
        let end = match console::is_on_github() && live.held_back.len() < LONGEST_LINE {
            true => memchr::memrchr(b'\n', &live.held_back).map_or(0, |at| at + 1),
            false => live.held_back.len(),
        };
        let piece: Vec<_> = live.held_back.drain(..end).collect();
        let is_cut = piece.last().is_some_and(|last| *last != b'\n');
        self.write(is_cut || console::may_hold_command(&piece[..]).unwrap_or(true), |to| to.write_all(&piece));
    }

    /// Finishes the live output of the target `id`. Returns true if any of its output was shown live.
    pub(super) fn end_pieces(&mut self, id: &TestOrGenruleId) -> bool {
        if self.live.get(id).is_some_and(|live| live.is_in_a_line) {
            self.show_piece(id, b"\n");
        }
        self.live.remove(id).is_some()
    }

    /// Prints `output` unchanged, and adds a final newline if it lacks one.
    pub(super) fn show_whole(&self, output: &mut Output) {
        let is_risky = console::is_on_github() && output.reader().and_then(console::may_hold_command).unwrap_or(true);
        self.write(is_risky, |to| {
            let mut reader = output.reader()?;
            let mut last = b'\n';
            while let chunk @ [.., end] = reader.fill_buf()? {
                to.write_all(chunk)?;
                let length;
                (last, length) = (*end, chunk.len());
                reader.consume(length);
            }
            to.write_all(if last == b'\n' { b"" } else { b"\n" })
        });
    }

    /// Calls `print` with the stream for test output. Write errors, such as a closed pipe, are ignored.
    fn write(&self, may_hold_command: bool, print: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        let to = |stream: &mut dyn Write| print(stream).and_then(|()| stream.flush());
        let _ = match (may_hold_command && console::is_on_github(), self.is_aside) {
            (true, _) => console::fenced(|| to(&mut io::stderr().lock())),
            (_, true) => to(&mut io::stderr().lock()),
            _ => to(&mut io::stdout().lock()),
        };
    }
}
