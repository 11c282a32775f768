//! Storing bytes without the user's values in them. Each value is replaced by a reference.
//!
//! A reference is a position in a list of values that is made anew for each command, from the user's shell, from Cargo's
//! configuration and from what build scripts printed. So the values themselves stay where they came from.

use serde::{Deserialize, Serialize};

use crate::cas::Bytes;
use crate::util::needles::MultiStringSearch;

/// A value with fewer bytes than this is stored as it is. Nobody could tell it from the bytes around it.
const SHORTEST: usize = 4;

/// The user's values that may be secret, sorted. In stored bytes, each is replaced by its position in this list.
#[derive(Clone, Default)]
pub(super) struct ValuesToRedact(Vec<Vec<u8>>);

/// The stored form of some bytes: what is left after the values are cut out, and where the cuts were.
#[derive(Serialize, Deserialize)]
struct RedactedBytes {
    rest: Bytes,
    /// For each cut, its offset in `rest` and the position of the removed value in the list of values.
    cuts: Vec<(usize, usize)>,
}

impl ValuesToRedact {
    /// Returns a copy of this list with the `values` added, except those that are too short.
    pub(super) fn and(&self, values: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let mut all = self.0.clone();
        all.extend(values.into_iter().filter(|value| value.len() >= SHORTEST));
        all.sort_unstable();
        all.dedup();
        Self(all)
    }

    /// Encodes `bytes`, replacing each occurrence of a listed value with a reference.
    pub(super) fn conceal(&self, mut bytes: &[u8]) -> postcard::Result<Vec<u8>> {
        let needles = MultiStringSearch::new(self.0.iter().map(Vec::as_slice));
        let mut stored = RedactedBytes { rest: Bytes(Vec::new()), cuts: Vec::new() };
        while let Some((offset, position)) = needles.find(bytes) {
            stored.rest.0.extend_from_slice(&bytes[..offset]);
            stored.cuts.push((stored.rest.0.len(), position));
            bytes = &bytes[offset + self.0[position].len()..];
        }
        stored.rest.0.extend_from_slice(bytes);
        postcard::to_stdvec(&stored)
    }

    /// Undoes [`ValuesToRedact::conceal`]. If the values have changed, the result is wrong, so the bytes need a checksum.
    pub(super) fn reveal(&self, stored: &[u8]) -> Option<Vec<u8>> {
        let RedactedBytes { rest: Bytes(rest), cuts } = postcard::from_bytes(stored).ok()?;
        let mut bytes = Vec::with_capacity(rest.len());
        let mut start = 0;
        for (offset, position) in cuts {
            bytes.extend_from_slice(rest.get(start..offset)?);
            bytes.extend_from_slice(self.0.get(position)?);
            start = offset;
        }
        bytes.extend_from_slice(rest.get(start..)?);
        Some(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_cut_out_and_come_back() {
        let references = ValuesToRedact::default().and(["hush", "hush-more", "a"].map(Vec::from));
        let stored = references.conceal(b"hush a=hush-more, b=hush").unwrap();
        assert!(!["hush", "more"].iter().any(|value| String::from_utf8_lossy(&stored).contains(value)));
        assert_eq!(references.reveal(&stored).unwrap(), b"hush a=hush-more, b=hush");
        assert_eq!(ValuesToRedact::default().reveal(&stored), None);
    }
}
