//! Reconciling the test names in one run's output with the counts that the harness printed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::action::output::TestCounts;

/// The bytes that storing one name costs in addition to its text.
const OVERHEAD: usize = 64;

#[derive(Debug, PartialEq)]
pub(crate) struct Case {
    /// `None` for a test that was counted, but whose name was not printed or cannot be told from an imitation.
    pub(crate) name: Option<String>,
    pub(crate) result: CaseResult,
    /// The byte range of the output in which the harness printed what it captured from this failed test.
    pub(crate) output: Option<Range<u64>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum CaseResult {
    Passed,
    Failed,
    /// The test was ignored for this reason, which may be empty.
    Ignored(String),
    /// The test began, and no result followed.
    Unfinished,
}

pub(super) struct CaseCollector {
    announced: usize,
    /// How many more bytes of names and reasons may be stored.
    pub(super) room: usize,
    mentions: BTreeMap<String, ReportedResult>,
    /// The names under the latest `failures:`.
    listed: BTreeSet<String>,
    /// The latest summary that fits the announcement, and the names listed before it.
    summary: Option<(TestCounts, BTreeSet<String>)>,
    /// The test whose captured output is being printed.
    printing: Option<String>,
}

pub(super) struct ReportedResult {
    result: CaseResult,
    /// True if the test's name stood where the harness, rather than a test, is expected to write.
    is_sure: bool,
    output: Option<Range<u64>>,
}

impl ReportedResult {
    pub(super) fn new(result: CaseResult, is_sure: bool) -> Self {
        Self { result, is_sure, output: None }
    }
}

impl CaseCollector {
    pub(super) fn new(announced: usize, room: usize) -> Self {
        Self { announced, room, mentions: BTreeMap::new(), listed: BTreeSet::new(), summary: None, printing: None }
    }

    pub(super) fn is_full(&self) -> bool {
        self.mentions.len() >= self.announced
    }

    pub(super) fn mention(&mut self, name: &str, mention: ReportedResult) {
        let reason = if let CaseResult::Ignored(reason) = &mention.result { reason.len() } else { 0 };
        let is_news = self.mentions.get(name).is_none_or(|known| mention.is_sure || !known.is_sure);
        if is_news && self.reserve(name.len() + reason) {
            self.mentions.insert(name.to_owned(), mention);
        }
    }

    pub(super) fn begin_list(&mut self, offset: u64) {
        self.listed.clear();
        self.end_output(offset);
    }

    pub(super) fn list(&mut self, name: &str) {
        if self.reserve(name.len()) {
            self.listed.insert(name.to_owned());
        }
    }

    pub(super) fn begin_output(&mut self, name: &str, heading: Range<u64>) {
        let is_awaited =
            |mention: &&mut ReportedResult| mention.result != CaseResult::Passed && mention.output.is_none();
        if let Some(mention) = self.mentions.get_mut(name).filter(is_awaited) {
            mention.output = Some(heading.end..u64::MAX);
            self.end_output(heading.start);
            self.printing = Some(name.to_owned());
        }
    }

    /// Ends a test's captured output at `offset`. A later call moves the end, since the earlier end was only more
    /// output.
    fn end_output(&mut self, offset: u64) {
        if let Some(output) = self.printing.as_ref().and_then(|name| self.mentions.get_mut(name)?.output.as_mut()) {
            output.end = offset;
        }
    }

    /// Records a summary if its counts add up to the number of announced tests, and returns whether they do.
    pub(super) fn summarise(&mut self, counts: TestCounts) -> bool {
        let fits = counts.tests() == self.announced as u64;
        if fits {
            self.summary = Some((counts, std::mem::take(&mut self.listed)));
        }
        fits
    }

    fn reserve(&mut self, bytes: usize) -> bool {
        self.room.checked_sub(bytes + OVERHEAD).inspect(|left| self.room = *left).is_some()
    }

    /// Returns the cases sorted by name, at most as many as were announced. `end` is where the run's output ends.
    pub(super) fn settle(mut self, end: u64) -> Vec<Case> {
        self.mentions.values_mut().flat_map(|mention| &mut mention.output).for_each(|at| at.end = at.end.min(end));
        let Some((counts, listed)) = self.summary else {
            let sure = self.mentions.into_iter().filter(|(_, mention)| mention.is_sure);
            return believed(sure.collect(), self.announced).collect();
        };
        let has_list = listed.len() as u64 == counts.failed;
        let mut failed = Vec::new();
        let mut ignored = Vec::new();
        let mut passed = Vec::new();
        for name in listed.into_iter().filter(|_| has_list) {
            let output = self.mentions.remove(&name).and_then(|mention| mention.output);
            failed.push((name, ReportedResult { output, ..ReportedResult::new(CaseResult::Failed, true) }));
        }
        for (name, mention) in self.mentions {
            match mention.result {
                CaseResult::Failed if has_list => {}
                CaseResult::Failed => failed.push((name, mention)),
                CaseResult::Ignored(_) => ignored.push((name, mention)),
                CaseResult::Unfinished if !has_list => {}
                CaseResult::Passed | CaseResult::Unfinished => {
                    passed.push((name, ReportedResult::new(CaseResult::Passed, mention.is_sure)));
                }
            }
        }
        let groups = [
            (failed, counts.failed, CaseResult::Failed),
            (ignored, counts.ignored, CaseResult::Ignored(String::new())),
            (passed, counts.passed + counts.measured, CaseResult::Passed),
        ];
        let mut cases = Vec::new();
        for (mentions, count, result) in groups {
            let unnamed = std::iter::repeat_with(|| Case { name: None, result: result.clone(), output: None });
            cases.extend(believed(mentions, count as usize).chain(unnamed).take(count as usize));
        }
        cases.sort_by(|a, b| (a.name.is_none(), &a.name).cmp(&(b.name.is_none(), &b.name)));
        cases
    }
}

/// Makes cases of at most `most` mentions. Doubtful ones go first; if too many remain, any may be fake, so all go.
fn believed(mut mentions: Vec<(String, ReportedResult)>, most: usize) -> impl Iterator<Item = Case> {
    if mentions.len() > most {
        mentions.retain(|(_, mention)| mention.is_sure);
    }
    if mentions.len() > most {
        mentions.clear();
    }
    mentions.into_iter().map(|(name, ReportedResult { result, output, .. })| Case { name: Some(name), result, output })
}
