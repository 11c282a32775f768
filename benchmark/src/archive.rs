//! A generated archive, and a workspace that pins it.

use std::fmt;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::disk;
use crate::shell::{self, Shell};

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Archive {
    pub(crate) compression: Compression,
    /// The size of the archive's content before compression.
    pub(crate) megabytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Compression {
    Gzip,
    Bzip2,
    Xz,
    Zstd,
}

/// The archive's file, in the workspace's root.
pub(crate) const FILE: &str = "archive";
const CONTENT: &str = "content";
/// Half of the bytes are in files of this size, and the rest in one file.
const SMALL_FILE: usize = 50_000;

impl Archive {
    /// Packs the archive in `root`, and returns the `Cargo.toml` table that declares it.
    pub(crate) fn pack(self, root: &Path, shell: &Shell) -> Result<String> {
        let half = self.megabytes * 500_000;
        let mut words = Words(1);
        for index in 0..half / SMALL_FILE {
            disk::write(&root.join(format!("{CONTENT}/{}/{index}.txt", index / 100)), &words.text(SMALL_FILE))?;
        }
        disk::write(&root.join(CONTENT).join("large.txt"), &words.text(half))?;
        // Higher levels take minutes to pack, and unpack no slower.
        let compressor = format!("{} -1", self.compression);
        shell::stdout(shell.command("tar").args(["-I", &compressor, "-cf", FILE, CONTENT]).current_dir(root))?;
        fs::remove_dir_all(root.join(CONTENT))?;

        let sum = shell::stdout(shell.command("sha256sum").arg(FILE).current_dir(root))?;
        let sha256 = sum.split_whitespace().next().context("sha256sum printed nothing")?;
        let path = root.join(FILE).to_string_lossy().replace('%', "%25").replace('#', "%23").replace('?', "%3F");
        let url = serde_json::to_string(&format!("file://{path}"))?;
        Ok(format!("[workspace.metadata.runfiles.archive.corpus]\nurls = [{url}]\nsha256 = \"{sha256}\"\n"))
    }

    /// True if `folder` holds the archive's large file at its full size, which shows that the archive was unpacked.
    pub(crate) fn is_unpacked_in(self, folder: &Path) -> bool {
        let large = folder.join(CONTENT).join("large.txt").metadata();
        large.is_ok_and(|found| found.len() == self.megabytes as u64 * 500_000)
    }
}

impl fmt::Display for Compression {
    /// Writes the name of the compressor's program.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Gzip => "gzip",
            Self::Bzip2 => "bzip2",
            Self::Xz => "xz",
            Self::Zstd => "zstd",
        })
    }
}

/// Text that is the same on every run, and compresses about as well as prose. Holds a xorshift generator's state.
struct Words(u64);

impl Words {
    fn text(&mut self, length: usize) -> String {
        let mut text = String::with_capacity(length + 16);
        while text.len() < length {
            self.0 ^= self.0 << 13;
            self.0 ^= self.0 >> 7;
            self.0 ^= self.0 << 17;
            let word = (self.0 % 1024).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            text.extend(word.to_le_bytes()[1..].iter().map(|byte| char::from(b'a' + byte % 26)));
            text.push(' ');
        }
        text.truncate(length);
        text
    }
}
