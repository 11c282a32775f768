//! What became of each unit of a command's builds.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use data_rules::TargetId;

use super::keys::UnitKeys;
use super::store::UnitStore;
use crate::action::Untracked;
use crate::cargo::options::cpus;
use crate::cargo::{Unit, UnitId};
use crate::util::parallel;

#[derive(Clone, Default)]
pub(crate) struct BuildSummary {
    /// Each unit comes after its dependencies. A build that was not rehearsed has only the units that Cargo launched.
    pub(crate) units: Vec<UnitReport>,
    /// Whether the fresh and the skipped units are among the `units`.
    pub(crate) is_rehearsed: bool,
    /// True if Cargo could not be traced, so that no unit was restored or kept.
    pub(crate) is_unobserved: bool,
    /// Under `--verify`, how many units were compared with the cache.
    pub(crate) verified: usize,
    /// Under `--verify`, a sentence for each unit whose outputs differ from the cached ones.
    pub(crate) differences: Vec<String>,
    /// Why the outputs of some units could not be stored, where the user can do something about it.
    pub(crate) fault: Option<String>,
    /// The paths outside the build folders that units have written.
    pub(crate) written: BTreeSet<crate::files::WrittenFile>,
    /// The paths in and beside the workspace that failed units have read or looked for.
    pub(crate) used_by_failed: BTreeSet<PathBuf>,
}

#[derive(Clone)]
pub(crate) struct UnitReport {
    pub(crate) id: UnitId,
    /// The unit's name in a message, such as "the library `app`".
    pub(crate) title: String,
    pub(crate) package: String,
    pub(crate) is_macro: bool,
    /// The member's target that the unit compiles, and whether it compiles that target as a test.
    pub(crate) target: Option<(TargetId, bool)>,
    /// The positions of the unit's dependencies in the summary. They are known only for a rehearsed build.
    pub(crate) dependencies: Vec<usize>,
    pub(crate) fate: UnitFate,
    /// When Cargo launched the unit, and when it ended.
    pub(crate) span: Option<Range<Instant>>,
    /// For a unit that the cache spared from being compiled, how long it took when it last was.
    pub(crate) saved: Duration,
    /// What has changed for this unit itself since an earlier build. It is filled in only if a report needs it.
    pub(crate) changes: Vec<String>,
    pub(crate) uncacheable: Option<Untracked>,
    /// True if the manifest's `allow-uncacheable` names the unit's package.
    pub(crate) may_be_uncacheable: bool,
    /// For a failed unit, its errors.
    pub(crate) errors: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum UnitFate {
    Compiled,
    Failed,
    Restored,
    /// The unit was restored from a remote cache.
    Downloaded,
    /// Cargo found the unit up to date in the build folder.
    Fresh,
    /// No running test needed the unit.
    Skipped,
}

impl UnitFate {
    pub(crate) fn has_run(self) -> bool {
        matches!(self, Self::Compiled | Self::Failed)
    }
}

impl UnitReport {
    pub(crate) fn new(unit: &Unit, fate: UnitFate) -> Self {
        Self {
            id: unit.id.clone(),
            title: unit.title(),
            package: unit.package.clone(),
            is_macro: unit.is_macro(),
            target: None,
            dependencies: Vec::new(),
            span: None,
            saved: Duration::ZERO,
            changes: Vec::new(),
            uncacheable: None,
            may_be_uncacheable: false,
            errors: String::new(),
            fate,
        }
    }
}

impl BuildSummary {
    pub(crate) fn compiled(&self) -> usize {
        self.count(&[UnitFate::Compiled, UnitFate::Failed])
    }

    pub(crate) fn restored(&self) -> usize {
        self.count(&[UnitFate::Restored, UnitFate::Downloaded])
    }

    pub(crate) fn count(&self, fates: &[UnitFate]) -> usize {
        self.units.iter().filter(|unit| fates.contains(&unit.fate)).count()
    }

    /// How long the restored and the skipped units took when they were compiled, added up.
    pub(crate) fn saved(&self) -> Duration {
        self.units.iter().map(|unit| unit.saved).sum()
    }

    /// Takes in the work of an `earlier` attempt of the same command, whose units this attempt has found fresh.
    pub(crate) fn absorb(&mut self, earlier: Self) {
        let launched = earlier.units.into_iter().filter(|unit| unit.span.is_some());
        let mut launched: HashMap<_, _> = launched.map(|unit| (unit.id.clone(), unit)).collect();
        for unit in self.units.iter_mut().filter(|unit| unit.span.is_none()) {
            if let Some(before) = launched.remove(&unit.id) {
                *unit = UnitReport { dependencies: std::mem::take(&mut unit.dependencies), ..before };
            }
        }
        self.written.extend(earlier.written);
    }
}

/// The reports on the units of the rehearsed `builds` and on the `launched` ones. Skipped units are marked as used.
pub(super) fn of_all_units(builds: &[Arc<UnitKeys>], launched: Vec<UnitReport>, store: &UnitStore) -> Vec<UnitReport> {
    let mut launched: HashMap<_, _> = launched.into_iter().map(|unit| (unit.id.clone(), unit)).collect();
    let mut all = Vec::<UnitReport>::new();
    let mut positions = HashMap::new();
    let mut spared = Vec::new();
    for keys in builds {
        let rehearsal = &keys.rehearsal;
        for (position, unit) in rehearsal.units.iter().enumerate() {
            let at = *positions.entry(&unit.id).or_insert(all.len());
            if at == all.len() {
                all.push(UnitReport {
                    dependencies: unit
                        .dependencies
                        .iter()
                        .map(|other| positions[&rehearsal.units[*other].id])
                        .collect(),
                    changes: keys.changes.get().map(|all| all[position].clone()).unwrap_or_default(),
                    ..launched.remove(&unit.id).unwrap_or_else(|| UnitReport::new(unit, UnitFate::Skipped))
                });
            }
            if all[at].fate != UnitFate::Skipped {
                continue;
            } else if keys.has_built(position) {
                (all[at].fate, all[at].uncacheable) = (UnitFate::Fresh, keys.why_uncacheable(position));
                all[at].saved = Duration::ZERO;
            } else if let Some(receipt) = keys.receipt_of(position).filter(|_| !unit.id.marker.exists()) {
                // Cargo would not have compiled a unit that is in the build folder, so that one saves no time.
                all[at].saved = receipt.duration;
                spared.push(receipt);
            }
        }
        for (artifact, maker) in rehearsal.build.artifacts.iter().zip(&rehearsal.makers) {
            all[positions[&rehearsal.units[*maker].id]].target = artifact.id.clone().map(|id| (id, artifact.is_test));
        }
    }
    parallel::map(&spared, cpus(), |receipt| receipt.mark_used(store));
    let mut others: Vec<_> = launched.into_values().collect();
    others.sort_by_key(|unit| unit.span.as_ref().map(|span| span.start));
    all.into_iter().chain(others).collect()
}
