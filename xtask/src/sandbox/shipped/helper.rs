//! The copy of this program that is sent to workers.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache, elf};

use crate::files;

/// This path still works after Cargo has rebuilt this very tool.
const OWN: &str = "/proc/self/exe";

/// Returns the path of this program's copy in `folder`, and makes the copy if needed. The copy lacks the symbols and
/// the debug info, which are most of an unoptimised build.
pub(super) fn in_folder(folder: &Path) -> Result<PathBuf> {
    let own = File::open(OWN).context("cannot read our own executable")?;
    let _making = files::lock(&folder.with_extension("lock"))?;
    let found = own.metadata()?;
    let path = folder.join(format!("{}-{}-{}.{}", found.ino(), found.size(), found.mtime(), found.mtime_nsec()));
    if !path.is_file() {
        files::remove(folder)?;
        let length = loaded_length(&own).context("cannot read our own executable")?;
        files::publish_with(&path, |copy| {
            io::copy(&mut File::open(OWN)?.take(length), copy)?;
            // These header fields point to the table of sections, which the copy lacks.
            copy.write_all_at(&[0; 8], std::mem::offset_of!(elf::FileHeader64<Endianness>, e_shoff) as u64)?;
            copy.write_all_at(&[0; 4], std::mem::offset_of!(elf::FileHeader64<Endianness>, e_shnum) as u64)
        })?;
    }
    Ok(path)
}

/// The length of `executable` up to the end of the last segment that the kernel or the loader reads.
fn loaded_length(executable: &File) -> Result<u64> {
    let data = &ReadCache::new(executable);
    let header = elf::FileHeader64::<Endianness>::parse(data)?;
    let endian = header.endian()?;
    let ranges = header.program_headers(endian, data)?.iter().map(|segment| segment.file_range(endian));
    ranges.map(|(start, length)| start + length).max().context("it has no segment")
}
