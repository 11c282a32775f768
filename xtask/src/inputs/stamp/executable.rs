//! Reads the stamp out of an ELF, Mach-O or PE file, without running it or loading all of it.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use build_info::__tool::{SECTION_NAMES, unframe};
use build_info::BuildInfo;
use object::read::macho::{FatArch, MachOFatFile};
use object::{FileKind, Object, ObjectSection, ReadCache, ReadRef, macho};

const NOT_AN_EXECUTABLE: &str = "it is not an executable in the ELF, Mach-O or PE format";
const DAMAGED: &str = "the executable is damaged or cut short";

pub(crate) fn of_executable(path: &Path) -> Result<BuildInfo> {
    let read = || {
        // Opening a FIFO would wait for a writer.
        ensure!(fs::metadata(path)?.is_file(), NOT_AN_EXECUTABLE);
        let file = ReadCache::new(File::open(path)?);
        let (offset, size) = match FileKind::parse(&file) {
            Ok(FileKind::MachOFat32) => first_slice::<macho::FatArch32>(&file)?,
            Ok(FileKind::MachOFat64) => first_slice::<macho::FatArch64>(&file)?,
            Ok(_) => return of_image(&file),
            Err(_) => bail!(NOT_AN_EXECUTABLE),
        };
        of_image(file.range(offset, size))
    };
    read().with_context(|| format!("cannot read the build info of {}", path.display()))
}

/// The offset and size of the first architecture in a universal file.
fn first_slice<Arch: FatArch>(file: &ReadCache<File>) -> Result<(u64, u64)> {
    // A Java class starts with the same four bytes, so a bad header need not mean damage.
    let universal = MachOFatFile::<Arch>::parse(file).ok();
    Ok(universal.and_then(|universal| universal.arches().first()).context(NOT_AN_EXECUTABLE)?.file_range())
}

fn of_image<'a>(image: impl ReadRef<'a>) -> Result<BuildInfo> {
    let image = object::File::parse(image).context(DAMAGED)?;
    // `object` reads a Mach-O file that is cut off within its load commands as a file with no sections.
    ensure!(image.sections().next().is_some(), "{DAMAGED}, or its table of sections was removed");
    let section = SECTION_NAMES.iter().find_map(|name| image.section_by_name(name)).context(
        "it has no stamp\n\
         help: call `build_info::stamp()` in its build.rs, and write `build_info::embed!();` in its main.rs",
    )?;
    Ok(unframe(section.data().context(DAMAGED)?)?)
}

#[cfg(test)]
mod tests {
    use object::write::pe::{NtHeaders, Writer};
    use object::{Architecture, BinaryFormat, Endianness, SectionKind, pe};

    use super::*;

    fn stamp() -> Vec<u8> {
        let mut info = BuildInfo::default();
        info.git_commit = "1a2b3c4d".repeat(5);
        build_info::__tool::frame(&info)
    }

    fn read(bytes: &[u8]) -> Result<BuildInfo, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, bytes).unwrap();
        of_executable(file.path()).map_err(|error| format!("{error:#}"))
    }

    fn image(format: BinaryFormat, section: &str) -> Vec<u8> {
        let mut image = object::write::Object::new(format, Architecture::Aarch64, Endianness::Little);
        let section = image.add_section(b"__DATA".to_vec(), section.into(), SectionKind::Data);
        image.append_section_data(section, &stamp(), 1);
        image.write().unwrap()
    }

    fn universal(slice: &[u8]) -> Vec<u8> {
        let header = [macho::FAT_MAGIC, 1, macho::CPU_TYPE_ARM64, 0, 32, slice.len() as u32, 5, 0];
        [&header.map(u32::to_be_bytes).concat(), slice].concat()
    }

    fn portable_executable(section: &str) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut name = [0; 8];
        let size = stamp().len() as u32;
        name[..section.len()].copy_from_slice(section.as_bytes());
        let mut writer = Writer::new(true, 4096, 512, &mut bytes);
        writer.reserve_dos_header_and_stub();
        writer.reserve_nt_headers(16);
        writer.reserve_section_headers(1);
        let range = writer.reserve_section(name, pe::IMAGE_SCN_CNT_INITIALIZED_DATA, size, size);
        writer.write_dos_header_and_stub().unwrap();
        writer.write_nt_headers(NtHeaders {
            machine: pe::IMAGE_FILE_MACHINE_AMD64,
            time_date_stamp: 0,
            characteristics: pe::IMAGE_FILE_EXECUTABLE_IMAGE,
            major_linker_version: 0,
            minor_linker_version: 0,
            address_of_entry_point: 0,
            image_base: 0,
            major_operating_system_version: 0,
            minor_operating_system_version: 0,
            major_image_version: 0,
            minor_image_version: 0,
            major_subsystem_version: 0,
            minor_subsystem_version: 0,
            subsystem: pe::IMAGE_SUBSYSTEM_WINDOWS_CUI,
            dll_characteristics: 0,
            size_of_stack_reserve: 0,
            size_of_stack_commit: 0,
            size_of_heap_reserve: 0,
            size_of_heap_commit: 0,
        });
        writer.write_section_headers();
        writer.write_section(range.file_offset, &stamp());
        bytes
    }

    fn each_format([name, mach_o]: [&str; 2]) -> [Vec<u8>; 4] {
        let mach_o = image(BinaryFormat::MachO, mach_o);
        [image(BinaryFormat::Elf, name), universal(&mach_o), mach_o, portable_executable(name)]
    }

    #[test]
    fn each_format_gives_its_stamp_or_says_why_not() {
        for bytes in each_format(SECTION_NAMES) {
            assert_eq!(read(&bytes), Ok(unframe(&stamp()).unwrap()));
            let error = read(&bytes[..bytes.len() / 3]).unwrap_err();
            assert!(error.contains(DAMAGED), "{error}");
        }
        for bytes in each_format(["other"; 2]) {
            let error = read(&bytes).unwrap_err();
            assert!(error.contains("it has no stamp"), "{error}");
        }
    }
}
