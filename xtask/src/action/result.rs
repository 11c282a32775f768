//! What came of an action, whether it ran or was answered from the cache.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::action::output::Output;
use crate::files::RawPath;
use crate::sandbox::{Scratch, Termination, Touch};

/// Absolute paths.
pub(crate) type Touches = BTreeMap<PathBuf, Touch>;

pub(crate) struct ActionResult {
    pub(crate) termination: Termination,
    pub(crate) duration: Duration,
    pub(crate) output: Output,
    pub(crate) touches: Touches,
    /// Why `touches` may lack something.
    pub(crate) lost: Option<String>,
    /// Whether it exited with status 0 after its harness had reported a failure.
    pub(crate) has_failed_case: bool,
    /// The outputs that a genrule left out.
    pub(crate) lacking: Vec<PathBuf>,
    pub(crate) notes: Vec<String>,
    pub(crate) hints: Hints,
    /// Or why it is not known in full.
    pub(crate) witnessed: Result<Witnessed, String>,
    /// The paths, from the workspace root, whose former content it removed or replaced.
    pub(crate) erased: BTreeSet<RawPath>,
    /// The paths in the workspace that it wrote in place.
    pub(crate) changed: BTreeSet<RawPath>,
    /// Holds what it wrote, if it wrote anything.
    pub(crate) scratch: Option<Scratch>,
    pub(crate) is_cached: bool,
}

/// What notes are made from. A cached pass gets the same notes as a fresh one.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Hints {
    /// The runfiles paths that `data_path` was asked for and did not find.
    pub(crate) not_found: Vec<PathBuf>,
    /// Paths of the host that it looked for outside its view.
    pub(crate) withheld: BTreeSet<RawPath>,
    /// Whether it tried the network in vain, with no server of its own.
    pub(crate) was_cut_off: bool,
    /// The variables that its sources read by name.
    pub(crate) variables: BTreeSet<String>,
    /// Those that need no more working out.
    pub(crate) notes: Vec<String>,
}

/// What a run depended on beyond its action.
#[derive(Default)]
pub(crate) struct Witnessed {
    /// The paths of the host that it looked up.
    pub(crate) host: BTreeSet<RawPath>,
    /// Paths that it looked for, which would have been touches had they existed.
    pub(crate) absent: BTreeSet<RawPath>,
    /// The declared paths that it used, if it was traced.
    pub(crate) declared: BTreeSet<RawPath>,
}

impl ActionResult {
    pub(crate) fn replayed(duration: Duration, output: Output, hints: Hints, scratch: Option<Scratch>) -> Self {
        Self {
            termination: Termination::Exited(0),
            touches: Touches::new(),
            lost: None,
            has_failed_case: false,
            lacking: Vec::new(),
            erased: BTreeSet::new(),
            changed: BTreeSet::new(),
            notes: Vec::new(),
            witnessed: Ok(Witnessed::default()),
            is_cached: true,
            duration,
            output,
            hints,
            scratch,
        }
    }

    pub(crate) fn is_pass(&self) -> bool {
        self.termination.is_success()
            && self.touches.is_empty()
            && self.lost.is_none()
            && self.lacking.is_empty()
            && !self.has_failed_case
    }

    /// The folder with what it left in `TEST_UNDECLARED_OUTPUTS_DIR`.
    pub(crate) fn outputs(&self) -> Option<PathBuf> {
        self.scratch.as_ref().map(Scratch::outputs)
    }
}
