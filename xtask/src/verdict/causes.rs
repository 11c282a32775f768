//! Tracing each compiled unit and each target that ran back to the changes at the root of it.

use std::collections::{BTreeSet, HashMap};

use super::overview::{Outcome, RunOverview, Step};
use crate::cache::{FIRST_RUN, UnitReport, is_about_built_files};

/// What stands before a cause that lies in the build.
pub(crate) const BUILT_BECAUSE: &str = "built: ";
/// A change that several units have, such as a new flag, is one cause. It names at most this many of them.
const MOST_NAMED: usize = 3;
/// The cause of a unit that was compiled though nothing is known to have changed.
const NOT_IN_CACHE: &str = "no cache had the compiled files";

#[derive(Default)]
pub(crate) struct RootCauses {
    pub(crate) all: Vec<RootCause>,
    /// For each step of the run, the positions of its causes in `all`.
    pub(crate) of_step: Vec<BTreeSet<usize>>,
    positions: HashMap<String, usize>,
}

pub(crate) struct RootCause {
    pub(crate) text: String,
    /// How many compiled units the cause has reached.
    pub(crate) units: usize,
    /// The titles of the targets that the cause has reached.
    pub(crate) targets: Vec<String>,
}

impl RootCauses {
    /// `steps` are those of the `overview`.
    pub(crate) fn of(overview: &RunOverview, steps: &[Step<'_>]) -> Self {
        let mut causes = Self::default();
        let units = overview.build.as_ref().map_or(&[][..], |build| &build.units);
        let mut sharers = HashMap::<_, BTreeSet<&str>>::new();
        for unit in units.iter().filter(|unit| unit.fate.has_run()) {
            unit.changes
                .iter()
                .for_each(|change| _ = sharers.entry(without_title(change, unit)).or_default().insert(&unit.title));
        }
        for unit in units {
            let own = causes.of_unit(unit, &sharers);
            own.iter().for_each(|cause| causes.all[*cause].units += 1);
            causes.of_step.push(own);
        }
        for (target, step) in overview.targets.iter().zip(&steps[units.len()..]) {
            let has_run = !matches!(target.outcome, Outcome::Cached | Outcome::Skipped);
            let mut own = if has_run { causes.inherited(&step.needs) } else { BTreeSet::new() };
            let is_built = !own.is_empty();
            let is_explained = own.iter().any(|cause| !causes.all[*cause].text.ends_with(NOT_IN_CACHE));
            for line in target.explanation.iter().filter(|_| target.outcome != Outcome::Skipped) {
                // A changed source is an input of both the unit and the test.
                let of_build = causes.positions.get(&format!("{BUILT_BECAUSE}{line}")).copied();
                let follows = is_about_built_files(line) || line.ends_with(FIRST_RUN);
                if !(is_built && follows || is_explained && line.starts_with(BUILT_BECAUSE)) {
                    own.insert(of_build.unwrap_or_else(|| causes.position_of(line.clone())));
                }
            }
            own.iter().for_each(|cause| causes.all[*cause].targets.push(target.title.clone()));
            causes.of_step.push(own);
        }
        causes
    }

    /// The causes, those that have reached the most first.
    pub(crate) fn widest_first(&self) -> Vec<&RootCause> {
        let mut all: Vec<_> = self.all.iter().collect();
        all.sort_by_key(|cause| (std::cmp::Reverse(cause.units + cause.targets.len()), &cause.text));
        all
    }

    /// `sharers` has the titles of the compiled units that have each change.
    fn of_unit(&mut self, unit: &UnitReport, sharers: &HashMap<String, BTreeSet<&str>>) -> BTreeSet<usize> {
        if !unit.fate.has_run() {
            return BTreeSet::new();
        }
        let mut causes = self.inherited(&unit.dependencies);
        let worded = |change: &String| match &sharers[&without_title(change, unit)] {
            titles if titles.len() > MOST_NAMED => without_title(change, unit),
            titles => {
                let all = Vec::from_iter(titles.iter().copied()).join(" and ");
                change.replace(&format!(" of {}", unit.title), &format!(" of {all}"))
            }
        };
        let mut own: Vec<_> = unit.changes.iter().map(worded).collect();
        if let Some(why) = unit.uncacheable.as_ref().filter(|why| why.cure.is_some()) {
            own = vec![format!("{} {why}", unit.title)];
        } else if own.is_empty() && causes.is_empty() {
            own.push(NOT_IN_CACHE.to_owned());
        }
        causes.extend(own.into_iter().map(|text| self.position_of(format!("{BUILT_BECAUSE}{text}"))));
        causes
    }

    fn inherited(&self, needs: &[usize]) -> BTreeSet<usize> {
        needs.iter().flat_map(|need| &self.of_step[*need]).copied().collect()
    }

    fn position_of(&mut self, text: String) -> usize {
        *self.positions.entry(text).or_insert_with_key(|text| {
            self.all.push(RootCause { text: text.clone(), units: 0, targets: Vec::new() });
            self.all.len() - 1
        })
    }
}

fn without_title(change: &str, unit: &UnitReport) -> String {
    change.replace(&format!(" of {}", unit.title), "")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::{BuildSummary, UnitFate};
    use crate::cargo::{Unit, UnitId};

    /// The causes of a build of these units, each given by its fate, its dependencies and its one change or none.
    fn causes(units: &[(UnitFate, &[usize], &str)]) -> Vec<(String, usize)> {
        let report = |(position, (fate, dependencies, change)): (usize, &(UnitFate, &[usize], &str))| {
            let unit = Unit::known_only_by(&UnitId::of_compilation("a.d".into()), "".into());
            let title = format!("unit {position}");
            let changes = Vec::from_iter((!change.is_empty()).then(|| change.replace("TITLE", &title)));
            UnitReport { title, changes, dependencies: dependencies.to_vec(), ..UnitReport::new(&unit, *fate) }
        };
        let units = units.iter().enumerate().map(report).collect();
        let overview = RunOverview { build: Some(BuildSummary { units, ..Default::default() }), ..RunOverview::new() };
        let causes = RootCauses::of(&overview, &overview.steps());
        causes.widest_first().iter().map(|cause| (cause.text.replace(BUILT_BECAUSE, ""), cause.units)).collect()
    }

    #[test]
    fn a_cause_reaches_each_compiled_dependent_once_and_stops_at_a_restored_one() {
        use UnitFate::{Compiled, Restored};
        let diamond = [(Compiled, &[][..], "a"), (Compiled, &[0], ""), (Compiled, &[0], "b"), (Compiled, &[1, 2], "")];
        assert_eq!(causes(&diamond), [("a".to_owned(), 4), ("b".to_owned(), 2)]);
        let cut = [(Compiled, &[][..], "a"), (Restored, &[0], ""), (Compiled, &[1], "")];
        assert_eq!(causes(&cut), [("a".to_owned(), 1), (NOT_IN_CACHE.to_owned(), 1)]);
    }

    #[test]
    fn a_change_that_many_units_share_is_one_cause() {
        let flagged = (UnitFate::Compiled, &[][..], "option of TITLE was added");
        assert_eq!(causes(&[flagged; 4]), [("option was added".to_owned(), 4)]);
        assert_eq!(causes(&[flagged; 2]), [("option of unit 0 and unit 1 was added".to_owned(), 2)]);
        assert_eq!(causes(&[flagged]), [("option of unit 0 was added".to_owned(), 1)]);
    }
}
