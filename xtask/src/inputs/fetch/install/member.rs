//! The headers of a tar file's members, with long names and pax records applied as GNU tar does.
//!
//! The `tar` crate would apply them too, but it ends a record at a newline, which a value may hold.

use std::io::{self, Read};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use tar::{EntryType, Header};

const BLOCK: u64 = 512;

pub(super) struct TarMember {
    pub(super) header: Header,
    pub(super) name: PathBuf,
    pub(super) link: Option<PathBuf>,
    /// The size in bytes of the member's data, which follows its header in the tar stream.
    pub(super) size: u64,
    pub(super) modified: Option<SystemTime>,
    pub(super) is_pax_sparse: bool,
}

/// The values from a tar member's pax extended header that unpacking uses.
#[derive(Clone, Default)]
pub(super) struct PaxRecords {
    path: Option<Vec<u8>>,
    linkpath: Option<Vec<u8>>,
    size: Option<Vec<u8>>,
    mtime: Option<Vec<u8>>,
    is_sparse: bool,
}

impl TarMember {
    /// Reads up to the next member's data. `global` holds the records that stand for all later members.
    pub(super) fn next(stream: &mut impl Read, global: &mut PaxRecords) -> Result<Option<Self>> {
        let mut long_name = None;
        let mut long_link = None;
        let mut extended = None;
        let header = loop {
            let Some(header) = next_header(stream)? else {
                ensure!(long_name.or(long_link).or(extended).is_none(), "it ends after an extended header");
                return Ok(None);
            };
            match header.entry_type().as_byte() {
                b'L' => long_name = Some(data(stream, &header)?),
                b'K' => long_link = Some(data(stream, &header)?),
                b'x' | b'X' => extended = Some(data(stream, &header)?),
                b'g' => global.apply(&data(stream, &header)?)?,
                _ => break header,
            }
        };
        let mut records = global.clone();
        records.apply(&extended.unwrap_or_default())?;
        let size = match (header.entry_type(), records.size) {
            (EntryType::Directory, _) | (EntryType::Link, None) => 0,
            (_, Some(text)) => String::from_utf8_lossy(&text).parse().context("a pax record's size is no number")?,
            // GNU tar leaves the field blank in a volume's label.
            (_, None) if header.as_old().size == [0; 12] => 0,
            (_, None) => header.entry_size()?,
        };
        let modified = match records.mtime {
            Some(text) => pax_time(&text),
            None => header.mtime().ok().and_then(|at| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(at))),
        };
        let link = records.linkpath.or(long_link).or_else(|| Some(header.link_name_bytes()?.into()));
        Ok(Some(Self {
            name: path_from(records.path.or(long_name).unwrap_or_else(|| header.path_bytes().into()))?,
            link: link.map(path_from).transpose()?,
            is_pax_sparse: records.is_sparse,
            header,
            size,
            modified,
        }))
    }
}

impl PaxRecords {
    /// A later record replaces an earlier one, and an empty value takes it back.
    fn apply(&mut self, mut text: &[u8]) -> Result<()> {
        // Some programs pad the records with NULs.
        while text.first().is_some_and(|byte| *byte != 0) {
            let (key, value) = next_record(&mut text).context("a pax record is malformed")?;
            let value = Some(value.to_vec()).filter(|value| !value.is_empty());
            match key {
                b"path" => self.path = value,
                b"linkpath" => self.linkpath = value,
                b"size" => self.size = value,
                b"mtime" => self.mtime = value,
                _ => self.is_sparse |= key.starts_with(b"GNU.sparse."),
            }
        }
        Ok(())
    }
}

/// Takes `LENGTH KEY=VALUE\n` off `text`. The length is that of the whole record.
fn next_record<'a>(text: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let space = text.iter().position(|byte| *byte == b' ')?;
    let record = text.split_off(..str::from_utf8(&text[..space]).ok()?.parse().ok()?)?;
    let mut halves = record.get(space + 1..)?.strip_suffix(b"\n")?.splitn(2, |byte| *byte == b'=');
    halves.next().zip(halves.next())
}

/// Parses seconds since 1970, with any sign and fraction.
fn pax_time(text: &[u8]) -> Option<SystemTime> {
    let text = str::from_utf8(text).ok()?;
    let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
    let nanoseconds = format!("{fraction:0<9.9}").parse().ok()?;
    let span = Duration::new(seconds.trim_start_matches('-').parse().ok()?, nanoseconds);
    if text.starts_with('-') {
        SystemTime::UNIX_EPOCH.checked_sub(span)
    } else {
        SystemTime::UNIX_EPOCH.checked_add(span)
    }
}

/// Reads one block, and checks its sum. `None` at the end of the archive.
fn next_header(stream: &mut impl Read) -> Result<Option<Header>> {
    let mut block = Vec::with_capacity(BLOCK as usize);
    stream.take(BLOCK).read_to_end(&mut block)?;
    if block.iter().all(|byte| *byte == 0) {
        return Ok(None);
    }
    ensure!(super::decode::is_tar(&block), "a header is cut short or has the wrong checksum");
    Ok(Some(Header::from_byte_slice(&block).clone()))
}

fn data(stream: &mut impl Read, header: &Header) -> Result<Vec<u8>> {
    let size = header.entry_size()?;
    let mut bytes = Vec::new();
    stream.take(size).read_to_end(&mut bytes)?;
    pass_over(stream, size, size - bytes.len() as u64)?;
    Ok(bytes)
}

/// Goes on to the next header, from where `unread` bytes are left of data of this `size`.
pub(super) fn pass_over(stream: &mut impl Read, size: u64, unread: u64) -> Result<()> {
    let count = unread.saturating_add(size.wrapping_neg() % BLOCK);
    ensure!(io::copy(&mut stream.take(count), &mut io::sink())? == count, "it ends in the middle of an entry");
    Ok(())
}

/// Converts a name in a tar archive to a path. The name ends at its first NUL.
fn path_from(mut bytes: Vec<u8>) -> Result<PathBuf> {
    bytes.truncate(bytes.iter().position(|byte| *byte == 0).unwrap_or(bytes.len()));
    #[cfg(unix)]
    return Ok(<std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(bytes).into());
    #[cfg(not(unix))]
    Ok(String::from_utf8(bytes).context("a name is not UTF-8")?.into())
}
