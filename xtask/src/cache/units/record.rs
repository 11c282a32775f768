//! What a cache holds of the earlier builds of one unit.
//!
//! Only a build reveals what a unit uses. So the record lists the inputs of earlier builds, each list with the keys
//! that compiled. If the current state of a list gives one of its keys, the unit would compile to the same outputs.

use serde::{Deserialize, Serialize};

use super::inputs::UnitInputs;
use super::receipt::OutputsReceipt;
use crate::cache::blur;
use crate::cas::{Digest, Hasher};

/// How many lists of inputs a record holds, and how many keys for each.
pub(super) const MOST_LISTS: usize = 6;
const MOST_KEYS: usize = 200;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct UnitRecord {
    /// The lists of inputs of earlier builds, newest first.
    pub(super) lists: Vec<InputsWithResults>,
    /// How the unit's last build changed the workspace, in words that follow its name.
    pub(super) wrote: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct InputsWithResults {
    /// The inputs, with the states that they had in the last build. A remote cache has them [blurred](blur).
    pub(super) inputs: UnitInputs,
    /// The public name of each key, the digest of the outputs under a [`mask`], and where the outputs are.
    results: Vec<(Digest, Digest, OutputsReceipt)>,
}

impl UnitRecord {
    /// The digest of what the unit made with this `key`, and where those outputs are.
    pub(super) fn outputs(&self, key: Digest) -> Option<(Digest, OutputsReceipt)> {
        let name = blur::public_name(key);
        let (_, masked, receipt) =
            self.lists.iter().flat_map(|list| &list.results).find(|(other, ..)| *other == name)?;
        Some((masked.xor(mask(key)), *receipt))
    }

    /// Records that a build with this `key` and these `inputs` made `outputs`. Returns whether the record changed.
    pub(super) fn add(&mut self, key: Digest, outputs: Digest, receipt: OutputsReceipt, inputs: UnitInputs) -> bool {
        let name = blur::public_name(key);
        let mut results = self.lists.iter_mut().flat_map(|list| &mut list.results);
        if let Some((.., known)) = results.find(|(other, ..)| *other == name) {
            let has_moved = std::mem::replace(known, receipt).entry != receipt.entry;
            return self.wrote.take().is_some() || has_moved;
        }
        let names = inputs.names();
        let earlier = self.lists.extract_if(.., |list| list.inputs.names() == names).flat_map(|list| list.results);
        let result = (name, outputs.xor(mask(key)), receipt);
        let results = [result].into_iter().chain(earlier).take(MOST_KEYS).collect();
        self.lists.insert(0, InputsWithResults { inputs, results });
        self.lists.truncate(MOST_LISTS);
        self.wrote = None;
        true
    }
}

/// Hides the outputs' digest. A script may print only a variable's value, and a server could check guesses at it.
fn mask(key: Digest) -> Digest {
    Hasher::default().bytes("outputs").digest(key).finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_keeps_its_first_outputs_and_the_record_shows_neither() {
        let [key, first, second] = [b"k", b"1", b"2"].map(|bytes| Digest::of_bytes(bytes));
        let mut record = UnitRecord::default();
        let receipt =
            OutputsReceipt { lists: second, entry: second, duration: Default::default(), has_warnings: false };
        assert!(record.add(key, first, receipt, UnitInputs::default()));
        assert!(!record.add(key, second, receipt, UnitInputs::default()));
        assert_eq!([key, first].map(|key| record.outputs(key).map(|(outputs, _)| outputs)), [Some(first), None]);
        let stored = postcard::to_stdvec(&record).unwrap();
        for secret in [key, first].map(|digest| postcard::to_stdvec(&digest).unwrap()) {
            assert!(memchr::memmem::find(&stored, &secret).is_none());
        }
    }
}
