//! The stamp inside a binary: how it is framed, placed and found.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use prost::Message;

use crate::BuildInfo;

/// Puts the stamp that `build_info::stamp()` made into this binary. Write it once, in `main.rs`.
#[macro_export]
macro_rules! embed {
    () => {
        const _: () = {
            const BYTES: &[u8] = ::core::include_bytes!(::core::env!(
                "BUILD_INFO_STAMP_FILE",
                "`build_info::embed!()` found no stamp: call `build_info::stamp();` in this package's build.rs"
            ));

            // SAFETY: the section holds only these bytes, and the loader gives it no meaning. On
            // WebAssembly a named section is not loaded at all, so there the bytes stay ordinary data.
            // The symbol is ours alone; its name is the compiler's message for a second `embed!()`.
            #[cfg_attr(target_vendor = "apple", unsafe(link_section = "__TEXT,__bldinfo"))]
            #[cfg_attr(not(any(target_vendor = "apple", target_family = "wasm")), unsafe(link_section = ".bldinfo"))]
            #[unsafe(export_name = "build_info_embed_must_be_called_only_once")]
            static STAMP: [u8; BYTES.len()] = *BYTES.first_chunk().unwrap();

            // SAFETY: each section is its system's list of functions to call before `main`, and this
            // one only stores a reference, which needs nothing of the runtime.
            #[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs"))]
            #[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
            #[cfg_attr(not(any(target_vendor = "apple", windows)), unsafe(link_section = ".init_array"))]
            #[used]
            static REGISTER: extern "C" fn() = {
                extern "C" fn register() {
                    // Opaque, so that the optimiser cannot fold the bytes in and drop their section.
                    $crate::__tool::register(::core::hint::black_box(&STAMP));
                }
                register
            };
        };
    };
}

/// The names of the stamp's section: the first for ELF and PE, the second for Mach-O.
pub const SECTION_NAMES: [&str; 2] = [".bldinfo", "__bldinfo"];

/// The first bytes of a frame. The version, length and checksum follow as little-endian `u32`s, then the message.
const MAGIC: &[u8; 8] = b"BLD\0INFO";
const VERSION: u32 = 1;

static EMBEDDED: OnceLock<&'static [u8]> = OnceLock::new();
static DOUBLED: AtomicBool = AtomicBool::new(false);

/// This binary's stamp. If there is none, the error says which line to add to `main.rs`.
pub fn get() -> Result<&'static BuildInfo, Error> {
    static DECODED: OnceLock<Result<BuildInfo, Error>> = OnceLock::new();
    if DOUBLED.load(Ordering::Relaxed) {
        return Err(Error(Cause::Doubled));
    }
    let bytes = EMBEDDED.get().ok_or(Error(Cause::NotEmbedded))?;
    DECODED.get_or_init(|| unframe(bytes)).as_ref().map_err(Clone::clone)
}

/// Records where the stamp is. The code that [`embed!`] puts into the binary calls this before `main`.
pub fn register(bytes: &'static [u8]) {
    if EMBEDDED.set(bytes).is_err() {
        DOUBLED.store(true, Ordering::Relaxed);
    }
}

/// The bytes of the section that holds `info`.
pub fn frame(info: &BuildInfo) -> Vec<u8> {
    let message = info.encode_to_vec();
    let header = [VERSION, message.len() as u32, checksum(&message)].map(u32::to_le_bytes);
    [MAGIC, header.as_flattened(), &message].concat()
}

/// Decodes the stamp in a section's bytes. The linker may have padded the section.
pub fn unframe(section: &[u8]) -> Result<BuildInfo, Error> {
    let damaged = |how| Error(Cause::Damaged(how));
    let mut rest = section.strip_prefix(MAGIC).ok_or(damaged("it does not start as a stamp does"))?;
    let mut number = || {
        let bytes;
        (bytes, rest) = rest.split_first_chunk().ok_or(damaged("it is cut short"))?;
        Ok(u32::from_le_bytes(*bytes))
    };
    let version = number()?;
    let length = number()?;
    let expected = number()?;
    if version != VERSION {
        return Err(Error(Cause::Version(version)));
    }
    let (message, padding) = rest.split_at_checked(length as usize).ok_or(damaged("it is cut short"))?;
    if checksum(message) != expected {
        return Err(damaged("its checksum does not match"));
    }
    if padding.windows(MAGIC.len()).any(|bytes| bytes == MAGIC) {
        return Err(Error(Cause::Doubled));
    }
    BuildInfo::decode(message).map_err(|_| damaged("it is not a BuildInfo message"))
}

/// FNV-1a, which catches any one changed byte.
fn checksum(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0x811C_9DC5, |hash, byte| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193))
}

/// Why there is no stamp to read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Cause);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Cause {
    NotEmbedded,
    Doubled,
    Damaged(&'static str),
    Version(u32),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Cause::NotEmbedded => f.write_str("this binary has no stamp: add `build_info::embed!();` to its main.rs"),
            Cause::Doubled => {
                f.write_str("`build_info::embed!()` is called more than once: keep only the one in main.rs")
            }
            Cause::Damaged(how) => write!(f, "the stamp is damaged: {how}"),
            Cause::Version(version) => {
                write!(
                    f,
                    "the stamp is damaged or of a newer format: its version is {version}, and this program reads {VERSION}"
                )
            }
        }
    }
}

impl std::error::Error for Error {}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> BuildInfo {
        BuildInfo { version: "1.2".to_owned(), ..BuildInfo::default() }
    }

    /// Released binaries keep stamps in this format for ever, so these bytes may never change their meaning.
    #[test]
    fn version_1_is_read_and_written() {
        let bytes = [&b"BLD\0INFO\x01\0\0\0\x05\0\0\0"[..], b"\x6d\x70\xd4\xac", b"\x2a\x031.2"].concat();
        assert_eq!(frame(&sample()), bytes);
        assert_eq!(unframe(&[&bytes[..], &[0; 100]].concat()), Ok(sample()));
    }

    #[test]
    fn any_changed_byte_or_cut_is_an_error() {
        let bytes = frame(&sample());
        for at in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[at] ^= 0x10;
            for bad in [&changed[..], &bytes[..at]] {
                assert!(unframe(bad).unwrap_err().to_string().contains("damaged"), "{bad:?}");
            }
        }
    }

    #[test]
    fn two_stamps_and_none_name_the_line() {
        assert!(unframe(&frame(&sample()).repeat(2)).unwrap_err().to_string().contains("more than once"));
        assert!(get().unwrap_err().to_string().contains("add `build_info::embed!();`"));
        assert_eq!(crate::commit_url(), None);
    }
}
