//! SHA-256 digests of files and values.

use std::fs::File;
use std::path::Path;
use std::{fmt, io};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// This tool's version and a hash of its sources, which tell its code from that of any other build.
pub(crate) const OWN_CODE: &str = concat!(env!("CARGO_PKG_VERSION"), " ", env!("SOURCE_HASH"));

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Digest([u8; 32]);

impl Digest {
    pub(crate) fn of_bytes(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Parses the hexadecimal form that `Display` writes.
    #[cfg(feature = "remote-cache")]
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let byte = |at: usize| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
        (0..text.len()).step_by(2).map(byte).collect::<Option<Vec<_>>>()?.try_into().ok().map(Self)
    }

    /// Combines `digests` into one digest that does not depend on their order.
    pub(crate) fn of_set(digests: &[Self]) -> Self {
        let mut sorted = digests.to_vec();
        sorted.sort_unstable();
        sorted.into_iter().fold(&mut Hasher::default(), Hasher::digest).finish()
    }

    /// XORs the digest with `mask`. Doing so twice with the same `mask` gives the original digest back.
    pub(crate) fn xor(self, mask: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] ^ mask.0[at]))
    }

    pub(crate) fn of_file(path: &Path) -> io::Result<Self> {
        Self::of_reader(File::open(path)?)
    }

    pub(crate) fn of_reader(content: impl io::Read) -> io::Result<Self> {
        let mut hasher = Sha256::new();
        io::copy(&mut io::BufReader::with_capacity(64 << 10, content), &mut hasher)?;
        Ok(Self(hasher.finalize().into()))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// Hashes a sequence of fields. Each is prefixed with its length, so that different sequences hash different bytes.
#[derive(Clone, Default)]
pub(crate) struct Hasher(Sha256);

impl Hasher {
    pub(crate) fn bytes(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        self.0.update((bytes.len() as u64).to_le_bytes());
        self.0.update(bytes);
        self
    }

    pub(crate) fn text(&mut self, text: impl AsRef<std::ffi::OsStr>) -> &mut Self {
        self.bytes(text.as_ref().as_encoded_bytes())
    }

    pub(crate) fn digest(&mut self, digest: Digest) -> &mut Self {
        self.bytes(digest.0)
    }

    pub(crate) fn finish(&self) -> Digest {
        Digest(self.0.clone().finalize().into())
    }
}
