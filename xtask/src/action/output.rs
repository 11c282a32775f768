//! What a run printed: kept on disk once it is large, so that its size never grows our memory.

use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::ops::AddAssign;
use std::path::Path;

use anstream::adapter::strip_str;
use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;

use super::shard::Shard;

const MOST_IN_MEMORY: usize = 256 * 1024;
/// Longer lines are passed on in pieces of this size.
const LONGEST_LINE: u64 = 64 * 1024;

/// Standard output and standard error together, in the order that they were written.
pub(crate) struct Output {
    bytes: SpooledTempFile,
    size: u64,
    /// The sum of the test counts in the harness's summaries. `None` if no harness printed a summary.
    pub(crate) counts: Option<TestCounts>,
    /// True if a harness announced tests and never printed their summary.
    pub(crate) is_cut_short: bool,
    /// The last shard in this output, if the output is joined from the outputs of shards.
    pub(crate) shard: Option<Shard>,
}

/// Tells the summaries of a target's harness apart from the summaries of harnesses that its tests start.
#[derive(Default)]
struct HarnessNesting {
    /// How many tests each run under way has announced, the outermost first.
    open: Vec<u64>,
    /// The last summary printed inside the outermost run. If an inner run never ended, it is the outermost run's own.
    inner: Option<TestCounts>,
    total: Option<TestCounts>,
    shard: Option<Shard>,
    is_cut_short: bool,
}

/// The sum of the test harness's summaries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TestCounts {
    pub(crate) passed: u64,
    pub(crate) failed: u64,
    pub(crate) ignored: u64,
    #[serde(skip)]
    pub(crate) measured: u64,
    pub(crate) filtered_out: u64,
}

impl Default for Output {
    fn default() -> Self {
        Self { bytes: tempfile::spooled_tempfile(0), size: 0, counts: None, is_cut_short: false, shard: None }
    }
}

impl Output {
    /// Reads `source` to its end. What does not fit in memory goes to an unnamed file in `folder`.
    pub(crate) fn capture(source: impl Read, folder: &Path) -> io::Result<Self> {
        let mut output = Self { bytes: tempfile::spooled_tempfile_in(MOST_IN_MEMORY, folder), ..Self::default() };
        let mut runs = HarnessNesting::default();
        let mut source = BufReader::with_capacity(LONGEST_LINE as usize, source);
        // The end of what was read so far, in which a summary may have begun.
        let mut window = String::new();
        loop {
            let chunk = source.fill_buf()?;
            if chunk.is_empty() {
                runs.close();
                return Ok(Self { counts: runs.total, is_cut_short: runs.is_cut_short, shard: runs.shard, ..output });
            }
            output.bytes.write_all(chunk)?;
            window.push_str(&String::from_utf8_lossy(chunk));
            let length = chunk.len();
            source.consume(length);
            output.size += length as u64;

            let complete = window.rfind('\n').map_or(0, |end| end + 1);
            if [SUMMARY, ANNOUNCEMENT, Shard::START].iter().any(|start| window[..complete].contains(start)) {
                window[..complete].lines().for_each(|line| runs.take(&without_colours(line)));
            }
            window.drain(..window.ceil_char_boundary(complete.max(window.len().saturating_sub(1024))));
        }
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    /// True if some line of the output contains one of the `texts`.
    pub(crate) fn mentions(&mut self, texts: &[&str]) -> bool {
        let holds = |line: &[u8]| texts.iter().any(|text| memchr::memmem::find(line, text.as_bytes()).is_some());
        let Ok(mut reader) = self.reader() else { return false };
        let mut line = Vec::new();
        while reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
            if holds(&std::mem::take(&mut line)) {
                return true;
            }
        }
        false
    }

    /// Returns a reader that is at the start of the output.
    pub(crate) fn reader(&mut self) -> io::Result<impl BufRead + Seek> {
        self.bytes.rewind()?;
        Ok(BufReader::with_capacity(LONGEST_LINE as usize, &mut self.bytes))
    }
}

const SUMMARY: &str = "test result: ";
const ANNOUNCEMENT: &str = "running ";
/// Harness runs that are nested deeper than this are not followed.
const MOST_NESTED: usize = 64;

/// Returns the number in a line such as `running 3 tests`.
pub(crate) fn announced(line: &str) -> Option<usize> {
    let (count, noun) = line.strip_prefix(ANNOUNCEMENT)?.split_once(' ')?;
    count.parse().ok().filter(|_| matches!(noun.split(' ').next(), Some("test" | "tests")))
}

impl HarnessNesting {
    fn take(&mut self, line: &str) {
        let may_be_sharded = self.shard.is_some() || (self.open.is_empty() && self.total.is_none());
        if let Some(shard) = Shard::parse(line).filter(|_| may_be_sharded) {
            self.close();
            self.shard = Some(shard);
        } else if let Some(tests) = announced(line).filter(|_| self.open.len() < MOST_NESTED) {
            self.open.push(tests as u64);
        } else if let Some(counts) = TestCounts::parse(line) {
            // Inner runs may overlap, so the end of one run does not end the runs that began after it.
            match self.open.iter().rposition(|tests| *tests == counts.tests()) {
                Some(0) => self.open.clear(),
                Some(inner) => drop(self.open.remove(inner)),
                None => {}
            }
            self.inner = Some(counts).filter(|_| !self.open.is_empty());
            if self.open.is_empty() {
                self.add(counts);
            }
        }
    }

    /// Closes the harness runs that are still open when their process has ended.
    fn close(&mut self) {
        self.is_cut_short |= !std::mem::take(&mut self.open).is_empty() && self.inner.is_none();
        self.inner.take().into_iter().for_each(|counts| self.add(counts));
    }

    fn add(&mut self, mut counts: TestCounts) {
        // A shard's harness also counts the tests of the other shards as filtered out.
        if let Some(Shard { number, tests, all, .. }) = self.shard {
            let by_filter = counts.filtered_out.saturating_add(tests).saturating_sub(all);
            counts.filtered_out = if number == 1 { by_filter } else { 0 };
        }
        *self.total.get_or_insert_default() += counts;
    }
}

impl TestCounts {
    /// How many tests the harness will have announced.
    pub(crate) fn tests(self) -> u64 {
        [self.failed, self.ignored, self.measured].into_iter().fold(self.passed, u64::saturating_add)
    }

    /// Reads `test result: ok. 3 passed; 0 failed; 1 ignored; 0 measured; 0 filtered out; …`.
    pub(crate) fn parse(line: &str) -> Option<Self> {
        let (_, figures) = line.strip_prefix(SUMMARY)?.split_once(". ")?;
        let figure = |name: &str| figures.split("; ").find_map(|part| part.strip_suffix(name)?.trim().parse().ok());
        Some(Self {
            passed: figure("passed")?,
            failed: figure("failed")?,
            ignored: figure("ignored")?,
            measured: figure("measured").unwrap_or(0),
            filtered_out: figure("filtered out").unwrap_or(0),
        })
    }
}

impl AddAssign for TestCounts {
    fn add_assign(&mut self, other: Self) {
        self.passed = self.passed.saturating_add(other.passed);
        self.failed = self.failed.saturating_add(other.failed);
        self.ignored = self.ignored.saturating_add(other.ignored);
        self.measured = self.measured.saturating_add(other.measured);
        self.filtered_out = self.filtered_out.saturating_add(other.filtered_out);
    }
}

/// `text` without the escape sequences that colour it on a terminal.
pub(crate) fn without_colours(text: &str) -> String {
    strip_str(text).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_harness_that_a_test_starts_is_not_counted() {
        let summary =
            |passed, failed| format!("test result: ok. {passed} passed; {failed} failed; 0 ignored; 0 measured\n");
        let read = |text: String| {
            let output = Output::capture(text.as_bytes(), &std::env::temp_dir()).unwrap();
            (output.counts.map(|counts| (counts.passed, counts.failed)), output.is_cut_short)
        };
        let one = "running 1 test\n";
        let two = "running 2 tests\n";
        assert_eq!(read(format!("{one}{one}{}{}", summary(0, 1), summary(1, 0))), (Some((1, 0)), false));
        assert_eq!(read(format!("{two}{}{one}{}", summary(2, 0), summary(1, 0))), (Some((3, 0)), false));
        // Two inner ones overlap.
        let overlapping = [two, one, two, &summary(1, 0), &summary(1, 1), &summary(2, 0)].concat();
        assert_eq!(read(overlapping), (Some((2, 0)), false));
        // The inner one crashes.
        assert_eq!(read(format!("{two}{one}{}", summary(2, 0))), (Some((2, 0)), false));
        assert_eq!(read(format!("{one}{one}{}", summary(1, 0))), (Some((1, 0)), false));
        assert_eq!(read(two.to_owned()), (None, true));
    }

    #[test]
    fn shards_add_up_as_one_run_even_where_one_has_crashed() {
        let shard = |number, summary: &str| {
            format!("{}\nrunning 2 tests\n{summary}\n", Shard { number, count: 3, tests: 2, all: 6 })
        };
        let summary = "test result: ok. 2 passed; 0 failed; 0 ignored; 0 measured; 5 filtered out";
        let text = [shard(1, summary), shard(2, "Aborted"), shard(3, summary)].concat();
        let output = Output::capture(text.as_bytes(), &std::env::temp_dir()).unwrap();
        assert_eq!(output.counts, Some(TestCounts { passed: 4, filtered_out: 1, ..TestCounts::default() }));
        assert!(output.is_cut_short);
    }

    #[test]
    fn summaries_add_up_wherever_the_reads_split_them() {
        let text = "a\ntest result: ok. 3 passed; 0 failed; 1 ignored; 0 measured; 2 filtered out; finished in 0s\n\
                    test result: \x1b[31mFAILED\x1b(B\x1b[m. 1 passed; 4 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0s\n";
        for split in 0..text.len() {
            let (first, second) = text.as_bytes().split_at(split);
            let mut output = Output::capture(first.chain(second), &std::env::temp_dir()).unwrap();
            assert_eq!(
                output.counts,
                Some(TestCounts { passed: 4, failed: 4, ignored: 1, measured: 0, filtered_out: 2 })
            );
            assert_eq!(io::read_to_string(output.reader().unwrap()).unwrap(), text);
        }
    }
}
