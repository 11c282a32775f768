//! Reading the names and results of a target's individual tests from libtest's output.
//!
//! Tests write to the same stream as their harness, so any line may be an imitation. The first line of a run and its
//! last summary say how many tests there are, and a name is believed only where it fits those counts.

mod tally;
#[cfg(test)]
mod tests;

use std::io::{self, BufRead, Read};
use std::ops::Range;

use crate::action::output::{TestCounts, announced};
use crate::action::shard::Shard;
pub(crate) use tally::{Case, CaseResult};
use tally::{CaseCollector, ReportedResult};

/// The most bytes of one output line that are parsed. The rest of a longer line is skipped.
const LONGEST_LINE: u64 = 4096;
/// The most tests whose results are collected. Output that announces more yields no results for single tests.
const MOST_TESTS: usize = 200_000;
/// How many bytes of names and reasons are kept for one target. Further tests have no name.
const MOST_TEXT: usize = 32 << 20;

/// `None` if no harness printed. Only rustdoc and shards make several runs; any other second run is a test's output.
pub(crate) fn read(mut output: impl BufRead, is_rustdoc: bool) -> io::Result<Option<Vec<Case>>> {
    let mut cases = Vec::new();
    let mut run = None::<HarnessParserState>;
    let mut room = MOST_TEXT;
    let mut bytes = Vec::new();
    let mut offset = 0;
    let mut is_sharded = false;
    loop {
        bytes.clear();
        let mut length = output.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes)?;
        match bytes.last() {
            None => break,
            Some(b'\n') => {}
            Some(_) => length += output.skip_until(b'\n')?,
        }
        let place = offset..offset + length as u64;
        offset = place.end;
        let line = String::from_utf8_lossy(&bytes);
        let line = super::output::without_colours(line.trim_end_matches(['\r', '\n']));
        let may_begin = run.as_ref().is_none_or(|run| is_rustdoc && run.previous == PreviousLines::Summary);
        let tests = announced(&line).filter(|_| may_begin);
        let starts_shard = (is_sharded || run.is_none()) && Shard::parse(&line).is_some();
        is_sharded |= starts_shard;
        if let Some(HarnessParserState { tally, .. }) = run.take_if(|_| tests.is_some() || starts_shard) {
            room = tally.room;
            cases.extend(tally.settle(place.start));
        }
        match (tests, &mut run) {
            (Some(tests), _) if tests > MOST_TESTS - cases.len() => return Ok(None),
            (Some(tests), _) => run = Some(HarnessParserState::new(CaseCollector::new(tests, room))),
            (None, Some(run)) => run.take(&line, place),
            (None, None) => {}
        }
    }
    let has_spoken = run.is_some() || !cases.is_empty();
    cases.extend(run.into_iter().flat_map(|run| run.tally.settle(offset)));
    Ok(has_spoken.then_some(cases))
}

/// The parser's state within the output of one run of the harness.
struct HarnessParserState {
    tally: CaseCollector,
    /// The test whose name was printed with no result yet. Until the result comes, lines are probably its output.
    open: Option<String>,
    /// True while a test is running a harness of its own.
    is_nested: bool,
    /// Whether the results are over, and captured output has begun.
    is_in_details: bool,
    previous: PreviousLines,
}

#[derive(PartialEq)]
enum PreviousLines {
    Blank,
    /// The previous lines were a summary whose counts fit this run, and perhaps blank lines.
    Summary,
    /// The previous lines were `failures:`, and perhaps names of tests.
    List,
    Other,
}

impl HarnessParserState {
    fn new(tally: CaseCollector) -> Self {
        Self { tally, open: None, is_nested: false, is_in_details: false, previous: PreviousLines::Other }
    }

    fn take(&mut self, line: &str, place: Range<u64>) {
        let previous = std::mem::replace(&mut self.previous, PreviousLines::Other);
        if line.is_empty() {
            self.previous = if previous == PreviousLines::Summary { previous } else { PreviousLines::Blank };
        } else if let Some(name) = line.strip_prefix("    ").filter(|_| previous == PreviousLines::List) {
            self.tally.list(name);
            self.previous = PreviousLines::List;
        } else if let Some(counts) = TestCounts::parse(line) {
            self.is_nested = false;
            if self.tally.summarise(counts) {
                self.previous = PreviousLines::Summary;
            }
        } else if matches!(line, "failures:" | "successes:")
            && matches!(previous, PreviousLines::Blank | PreviousLines::Summary)
        {
            self.is_in_details |= !self.is_nested && (self.open.is_none() || self.tally.is_full());
            if line == "failures:" {
                self.tally.begin_list(place.start);
                self.previous = PreviousLines::List;
            }
        } else if self.is_in_details {
            if let Some(name) = line.strip_prefix("---- ").and_then(|line| line.strip_suffix(" stdout ----")) {
                self.tally.begin_output(name, place);
            }
        } else if announced(line).is_some() {
            self.is_nested = true;
        } else {
            self.take_result(line);
        }
    }

    fn take_result(&mut self, line: &str) {
        let is_sure = !self.is_nested && self.open.is_none();
        if let Some((before, name, rest)) = named(line) {
            let result = result(rest);
            if is_sure && before.is_empty() && result == CaseResult::Unfinished {
                self.open = Some(name.to_owned());
            }
            self.tally.mention(name, ReportedResult::new(result, is_sure && before.is_empty()));
        } else if let Some(name) = line.strip_suffix(" --- FAILED") {
            self.tally.mention(name, ReportedResult::new(CaseResult::Failed, is_sure));
        } else if !self.is_nested
            && let Some(result) = trailing_result(line)
            && let Some(name) = self.open.take()
        {
            self.tally.mention(&name, ReportedResult::new(result, true));
        }
    }
}

/// Splits `BEFOREtest NAME ... REST` into its three parts. `BEFORE` is what another test left on the line.
fn named(line: &str) -> Option<(&str, &str, &str)> {
    let (head, rest) = line.split_once(" ... ")?;
    let (before, name) = head.strip_prefix("test ").map(|name| ("", name)).or_else(|| head.rsplit_once("test "))?;
    // Names are padded to one width where there are benchmarks.
    let name = name.trim_end_matches(' ');
    let plain = [" - should panic", " - compile fail", " - compile"].iter().find_map(|mode| name.strip_suffix(mode));
    Some((before, plain.unwrap_or(name), rest))
}

fn result(text: &str) -> CaseResult {
    match text.split_once(' ').unwrap_or((text, "")) {
        ("ignored" | "ignored,", reason) => CaseResult::Ignored(reason.to_owned()),
        ("bench:", _) => CaseResult::Passed,
        // `--report-time` adds `<0.001s>`.
        ("ok", rest) if rest.is_empty() || rest.starts_with('<') => CaseResult::Passed,
        ("FAILED", _) => CaseResult::Failed,
        _ => CaseResult::Unfinished,
    }
}

/// The result that follows a test's own output, which need not have ended its line.
fn trailing_result(line: &str) -> Option<CaseResult> {
    let mut words = [("ok", CaseResult::Passed), ("FAILED", CaseResult::Failed)].into_iter();
    words.find(|(word, _)| line.ends_with(word)).map(|(_, result)| result)
}
