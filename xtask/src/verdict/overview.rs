//! A whole run as one graph of units and targets, for the reports that are made at its end.

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use data_rules::{KeyLocation, TargetKind};

use super::event::{Event, Status, Summary, Verdict};
use crate::action::{TestOrGenruleId, Untracked};
use crate::cache::{BuildSummary, UnitFate};
use crate::sandbox::Backend;

pub(crate) struct RunOverview {
    pub(crate) started: Instant,
    /// `None` if no build was observed.
    pub(crate) build: Option<BuildSummary>,
    pub(crate) targets: Vec<TargetReport>,
    pub(crate) summary: Summary,
    pub(crate) warnings: Vec<String>,
    /// True if a warning has said that results or units are not being kept at all.
    pub(crate) has_cache_fault: bool,
}

/// What is kept of a target's verdict.
pub(crate) struct TargetReport {
    pub(crate) id: TestOrGenruleId,
    pub(crate) title: String,
    pub(crate) outcome: Outcome,
    pub(crate) span: Option<Range<Instant>>,
    /// The lines of `--explain` for this target alone, or why it was skipped.
    pub(crate) explanation: Vec<String>,
    pub(crate) uncacheable: Option<(Untracked, KeyLocation)>,
}

/// A unit or a target.
pub(crate) struct Step<'a> {
    pub(crate) title: &'a str,
    pub(crate) is_unit: bool,
    pub(crate) outcome: Outcome,
    pub(crate) span: Option<Range<Instant>>,
    /// The positions of the steps that this step needs. They all come before it.
    pub(crate) needs: Vec<usize>,
}

/// What became of a unit or of a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Outcome {
    Failed,
    /// The target passed only when it was retried.
    Flaky,
    Compiled,
    /// The target ran on this machine, and passed.
    Ran,
    /// The unit came from a remote cache, or the target ran on a worker.
    Remote,
    Restored,
    Cached,
    Fresh,
    Skipped,
}

impl RunOverview {
    pub(crate) fn new() -> Self {
        let (build, targets, summary, warnings) = Default::default();
        Self { started: Instant::now(), build, targets, summary, warnings, has_cache_fault: false }
    }

    pub(crate) fn take(&mut self, event: &Event) {
        match event {
            Event::Warning(text) => self.warnings.push(text.clone()),
            Event::CacheFault(text) => {
                self.warnings.push(text.clone());
                self.has_cache_fault = true;
            }
            Event::RunStarted { sandbox, .. } => self.has_cache_fault |= *sandbox == Backend::None,
            Event::BuildFinished(built) => {
                self.has_cache_fault |= built.is_unobserved;
                self.build = Some(built.clone());
            }
            Event::Finished(verdict) => {
                self.summary.add(verdict);
                self.targets.push(TargetReport::of(verdict));
            }
            _ => {}
        }
    }

    /// Each unit, and then each target.
    pub(crate) fn steps(&self) -> Vec<Step<'_>> {
        let units = self.build.iter().flat_map(|build| &build.units);
        let mut of_package = HashMap::<_, Vec<_>>::new();
        for (position, (id, is_test)) in
            units.clone().enumerate().filter_map(|(at, it)| Some((at, it.target.as_ref()?)))
        {
            of_package.entry(id.package.as_str()).or_default().push((position, id, *is_test));
        }
        let units = units.map(|unit| Step {
            title: &unit.title,
            is_unit: true,
            outcome: unit.fate.into(),
            span: unit.span.clone(),
            needs: unit.dependencies.clone(),
        });
        let targets = self.targets.iter().map(|target| {
            let is_needed = |(_, built, is_test): &&(usize, &data_rules::TargetId, bool)| match &target.id {
                TestOrGenruleId::Test(id) if *is_test => id == *built,
                TestOrGenruleId::Test(id) => matches!(
                    (id.kind, built.kind),
                    (TargetKind::Doc, TargetKind::Lib) | (TargetKind::Test | TargetKind::Bench, TargetKind::Bin)
                ),
                TestOrGenruleId::Genrule(_) => false,
            };
            let needs = of_package.get(target.id.package()).into_iter().flatten().filter(is_needed);
            let needs = needs.map(|(position, ..)| *position).collect();
            Step { title: &target.title, is_unit: false, outcome: target.outcome, span: target.span.clone(), needs }
        });
        units.chain(targets).collect()
    }
}

impl TargetReport {
    fn of(verdict: &Verdict) -> Self {
        let outcome = match verdict.status {
            Status::Failed | Status::TimedOut => Outcome::Failed,
            Status::Skipped => Outcome::Skipped,
            Status::Passed if verdict.is_flaky => Outcome::Flaky,
            Status::Passed if verdict.result.is_cached => Outcome::Cached,
            Status::Passed if verdict.result.is_remote => Outcome::Remote,
            Status::Passed => Outcome::Ran,
        };
        // The first attempt tells why the target ran, and the last why its result was not kept.
        let mut explanation = verdict.retried.first().map(|first| first.result.explanation.clone()).unwrap_or_default();
        explanation.extend(verdict.result.explanation.iter().cloned());
        explanation.extend(verdict.reason.clone().filter(|_| outcome == Outcome::Skipped));
        Self {
            id: verdict.id.clone(),
            title: verdict.title(),
            span: verdict.span.clone(),
            uncacheable: verdict.uncacheable.clone(),
            explanation,
            outcome,
        }
    }
}

impl From<UnitFate> for Outcome {
    fn from(fate: UnitFate) -> Self {
        match fate {
            UnitFate::Compiled => Self::Compiled,
            UnitFate::Failed => Self::Failed,
            UnitFate::Restored => Self::Restored,
            UnitFate::Downloaded => Self::Remote,
            UnitFate::Fresh => Self::Fresh,
            UnitFate::Skipped => Self::Skipped,
        }
    }
}

impl Step<'_> {
    pub(crate) fn duration(&self) -> Duration {
        self.span.as_ref().map_or(Duration::ZERO, |span| span.end - span.start)
    }
}

/// The positions of the chain of `steps` that took longest, where each needs the one before. More cores cannot shorten it.
pub(crate) fn critical_path(steps: &[Step<'_>]) -> Vec<usize> {
    // For each step, the duration of the longest chain that ends with it, and the step before it in that chain.
    let mut chains = Vec::<(Duration, Option<usize>)>::new();
    for step in steps {
        let before = step.needs.iter().copied().max_by_key(|need| chains[*need].0);
        chains.push((step.duration() + before.map_or(Duration::ZERO, |before| chains[before].0), before));
    }
    let last = (0..steps.len()).max_by_key(|step| chains[*step].0);
    let mut path: Vec<_> = std::iter::successors(last, |step| chains[*step].1).collect();
    path.retain(|step| steps[*step].span.is_some());
    path.into_iter().rev().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_critical_path_is_the_longest_chain_and_leaves_out_what_did_not_start() {
        let now = Instant::now();
        let step = |seconds: Option<u64>, needs: &[usize]| Step {
            title: "",
            is_unit: true,
            outcome: Outcome::Compiled,
            span: seconds.map(|seconds| now..now + Duration::from_secs(seconds)),
            needs: needs.to_vec(),
        };
        let steps =
            [step(Some(3), &[]), step(Some(1), &[]), step(None, &[0]), step(Some(2), &[1, 2]), step(Some(4), &[])];
        assert_eq!(critical_path(&steps), [0, 3]);
        assert_eq!(critical_path(&[]), [0; 0]);
    }
}
