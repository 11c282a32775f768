//! The present state of the files of the toolchain and of the host. Many units use the same, so each list is checked once.

use std::path::Path;
use std::sync::Arc;

use super::inputs::UnitInputs;
use super::site;
use crate::cache::input::{Input, InputContext};
use crate::cache::scan::DiskScan;
use crate::cache::tracker::InputTracker;
use crate::cas::{Bytes, Digest};
use crate::util::once_map::OnceMap;

/// This file changes with every installed library, so it forces no build. The libraries that a unit used are inputs.
const LOADER_CACHE: &str = "/etc/ld.so.cache";

pub(super) struct HostSnapshot {
    scan: Arc<DiskScan>,
    /// The present state of each list of host inputs, by the digest of its [`UnitInputs::host`].
    lists: OnceMap<Digest, Arc<HostInputs>>,
}

/// The present state of one unit's inputs on the host.
pub(super) struct HostInputs {
    pub(super) encoded: Bytes,
    /// The digest of the real paths of these inputs.
    pub(super) paths: Digest,
    /// Whether these inputs differ from their recorded state in a way that calls for a new build.
    pub(super) have_changed: bool,
}

impl HostSnapshot {
    pub(super) fn new(tracker: &InputTracker) -> Arc<Self> {
        Arc::new(Self { scan: tracker.context().scan.again(false), lists: OnceMap::new() })
    }

    pub(super) fn state_of(&self, inputs: &UnitInputs, tracker: &InputTracker) -> Arc<HostInputs> {
        self.lists.get(Digest::of_bytes(&inputs.host.0), || {
            let context = InputContext { scan: &self.scan, ..tracker.context() };
            let before = inputs.decoded_host();
            let present = before.renewed(context);
            let counts =
                |input: &Input| input.portable().is_none_or(|portable| *portable.0 != *Path::new(LOADER_CACHE));
            Arc::new(HostInputs {
                encoded: Bytes(present.encoded()),
                paths: site::real_paths(&present, context.places),
                have_changed: present
                    .0
                    .iter()
                    .any(|(input, state)| before.0.get(input) != Some(state) && counts(input)),
            })
        })
    }
}
