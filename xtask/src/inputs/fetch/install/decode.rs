//! Compressed streams, told apart by their first bytes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::Scope;

const CHUNK: usize = 1 << 18;
/// The most that a stream may ask its decoder to remember. `xz -9` asks for 64 MiB, and `zstd --long=30` for this.
const LARGEST_WINDOW: u32 = 1 << 30;

/// What `file` holds once it is decompressed, through all its streams. An uncompressed file is read as it is.
pub(super) fn decompressed(file: File) -> io::Result<Box<dyn Read + Send>> {
    let mut source = BufReader::with_capacity(CHUNK, file);
    Ok(match source.fill_buf()? {
        // A tar file starts with a name, which may look like anything.
        start if is_tar(start) => Box::new(source),
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(source)),
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(source)),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            Box::new(lzma_rust2::XzReader::new_mem_limit(source, true, LARGEST_WINDOW / 1024 + 1024))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let mut decoder = zstd::Decoder::with_buffer(source)?;
            decoder.window_log_max(LARGEST_WINDOW.ilog2())?;
            Box::new(decoder)
        }
        _ => Box::new(source),
    })
}

/// Whether `start` begins with a tar header that has the right checksum, or with the end of an empty tar file.
pub(super) fn is_tar(start: &[u8]) -> bool {
    start.get(..512).is_some_and(|block| {
        let stated = tar::Header::from_byte_slice(block).cksum().ok().map(i64::from);
        let bytes = || block[..148].iter().chain(b"        ").chain(&block[156..]).copied();
        // Some old programs summed signed bytes.
        let sums = [bytes().map(i64::from).sum(), bytes().map(|byte| i64::from(byte.cast_signed())).sum()];
        stated.is_some_and(|stated| sums.contains(&stated)) || block.iter().all(|byte| *byte == 0)
    })
}

/// A stream that another thread reads a little ahead, so that decoding and writing overlap.
pub(super) struct ReadAhead {
    chunks: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
}

impl ReadAhead {
    pub(super) fn new<'scope>(scope: &'scope Scope<'scope, '_>, mut source: impl Read + Send + 'scope) -> Self {
        let (sender, chunks) = sync_channel(8);
        scope.spawn(move || {
            loop {
                let mut chunk = Vec::with_capacity(CHUNK);
                let result = source.by_ref().take(CHUNK as u64).read_to_end(&mut chunk);
                // What came before an error is good: the error may be only padding after the archive's end.
                if chunk.is_empty() || sender.send(Ok(chunk)).is_err() || result.is_err() {
                    return result.map_or_else(|error| drop(sender.send(Err(error))), drop);
                }
            }
        });
        Self { chunks, current: Cursor::default() }
    }
}

impl BufRead for ReadAhead {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.current.fill_buf()?.is_empty()
            && let Ok(chunk) = self.chunks.recv()
        {
            self.current = Cursor::new(chunk?);
        }
        self.current.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.current.consume(count);
    }
}

impl Read for ReadAhead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.current.read(buffer)
    }
}
