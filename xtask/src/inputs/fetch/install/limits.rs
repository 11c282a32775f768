//! How large an archive may be, so that a small file cannot fill the disk.

use anyhow::{Result, ensure};
use indicatif::HumanBytes;

use crate::error::UsageError;

const BYTES_VARIABLE: &str = "CARGO_RUNFILES_ARCHIVE_LIMIT";
const ENTRIES_VARIABLE: &str = "CARGO_RUNFILES_ARCHIVE_ENTRIES";
/// In bytes, of a line in a manifest or the text of a link. Longer than any system's paths.
pub(super) const LONGEST_NAME: u64 = 1 << 17;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// The most bytes that a download may have. The same limit holds for the sum of its unpacked files.
    pub(super) bytes: u64,
    pub(super) entries: u64,
}

impl Limits {
    pub(super) const DEFAULT: Self = Self { bytes: 32 << 30, entries: 2_000_000 };

    pub(super) fn from_env() -> Result<Self, UsageError> {
        let read = |name: &str, parse: fn(&str) -> Option<u64>, kind: &str| {
            let text = std::env::var_os(name).filter(|text| !text.is_empty());
            let complaint = |text| UsageError(format!("{name} is {text:?}, which is no {kind}"));
            text.map(|text| parse(text.to_string_lossy().trim()).ok_or_else(|| complaint(text.clone()))).transpose()
        };
        let bytes = read(BYTES_VARIABLE, crate::util::size::parse, "size such as 500M or 64G")?;
        let entries = read(ENTRIES_VARIABLE, |text| text.parse().ok(), "whole number")?;
        Ok(Self { bytes: bytes.unwrap_or(Self::DEFAULT.bytes), entries: entries.unwrap_or(Self::DEFAULT.entries) })
    }

    pub(super) fn check_bytes(self, bytes: u64) -> Result<()> {
        let limit = HumanBytes(self.bytes);
        ensure!(bytes <= self.bytes, "it is larger than the limit of {limit}; set {BYTES_VARIABLE} to allow more");
        Ok(())
    }

    pub(super) fn check_entries(self, entries: u64) -> Result<()> {
        let limit = self.entries;
        ensure!(
            entries <= limit,
            "it has more entries than the limit of {limit}; set {ENTRIES_VARIABLE} to allow more"
        );
        Ok(())
    }
}
