//! Moving one large blob through ByteStream, and going on from where a transfer broke off.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bazel_remote_apis::google::bytestream::{self, byte_stream_client::ByteStreamClient};
use tonic::Code;

use super::client::{Client, Fault};
use super::retry::random;
use crate::cas::BlobId;

/// The bytes in one message of a stream.
const CHUNK: u64 = 64 << 10;

/// The zstd compression level. Level 1 keeps up with a fast network.
pub(super) const LEVEL: i32 = 1;

pub(crate) type Content = Box<dyn Read + Send>;

impl Client {
    /// Fills the empty `file` with what the server has as `blob`.
    pub(crate) fn read(&self, blob: BlobId, file: &mut File) -> Result<(), Fault> {
        // A compressed stream gets one try. Plain streams go on from where it broke off.
        if self.limits.compresses_streams {
            match self.read_compressed(blob, file) {
                Err(fault @ Fault::Off) => return Err(fault),
                _ if file.stream_position()? >= blob.size => return Ok(()),
                _ => {}
            }
        }
        self.retrying(|backoff| {
            let ending = self.read_rest(blob, file);
            let offset = file.stream_position()?;
            backoff.reached(offset);
            // The caller's check of the digest will tell whether the file is whole.
            if offset >= blob.size { Ok(()) } else { ending }
        })
    }

    /// Sends `blob`, whose `content` can be opened at any offset.
    pub(crate) fn write(&self, blob: BlobId, content: impl Fn(u64) -> Result<Content, Fault>) -> Result<(), Fault> {
        // A compressed stream cannot go on from where it broke off, so it gets one try.
        if self.limits.compresses_streams && self.write_compressed(blob, content(0)?)? {
            return Ok(());
        }
        let mut begun: Option<String> = None;
        self.retrying(|backoff| {
            if let Some(name) = &begun {
                let status = self.write_status(name)?;
                if status.complete {
                    return Ok(());
                } else if (1..=blob.size.cast_signed()).contains(&status.committed_size) {
                    let offset = status.committed_size.cast_unsigned();
                    backoff.reached(offset);
                    match self.write_plain(name, blob, offset, content(offset)?)?.map_err(Fault::from) {
                        // A server may count the bytes of a write that it cannot go on with.
                        Err(Fault::Server(_) | Fault::Result(_) | Fault::Invalid(_)) => {}
                        ending => return ending,
                    }
                }
            }
            // A restart uses a new upload name, as only then is the server sure to expect offset 0.
            let name = begun.insert(self.resource(&format!("uploads/{}/blobs", random_uuid()), blob));
            Ok(self.write_plain(name, blob, 0, content(0)?)??)
        })
    }

    fn read_compressed(&self, blob: BlobId, file: &File) -> Result<(), Fault> {
        let mut decoder = zstd::stream::write::Decoder::new(file)?;
        self.read_stream(self.resource("compressed-blobs/zstd", blob), 0, |data| {
            // Small pieces keep a stream that expands without end from going far past the blob's size.
            for piece in data.chunks(4 << 10) {
                decoder.write_all(piece)?;
                if decoder.get_mut().stream_position()? > blob.size {
                    return Ok(false);
                }
            }
            Ok(true)
        })?;
        Ok(decoder.flush()?)
    }

    fn read_rest(&self, blob: BlobId, mut file: &File) -> Result<(), Fault> {
        self.read_stream(self.resource("blobs", blob), file.stream_position()?, |data| {
            file.write_all(data)?;
            Ok(file.stream_position()? <= blob.size)
        })
    }

    /// Hands each part of a resource from `offset` on to `take`, until that returns false.
    fn read_stream(
        &self,
        resource_name: String,
        offset: u64,
        mut take: impl FnMut(&[u8]) -> io::Result<bool>,
    ) -> Result<(), Fault> {
        let keyed = bytestream::ReadRequest { resource_name, read_offset: offset.cast_signed(), read_limit: 0 };
        let mut stream = self.once(keyed, async |request| self.byte_stream().read(request).await)??;
        let mut next = async || loop {
            match stream.message().await {
                Ok(Some(part)) if part.data.is_empty() => {}
                part => return part,
            }
        };
        while let Some(part) = self.wait(next(), || false)??
            && take(&part.data)?
        {}
        Ok(())
    }

    /// How much of an interrupted write the server has. A server that does not tell is taken to have nothing.
    fn write_status(&self, name: &str) -> Result<bytestream::QueryWriteStatusResponse, Fault> {
        let keyed = bytestream::QueryWriteStatusRequest { resource_name: name.to_owned() };
        match self.once(keyed, async |request| self.byte_stream().query_write_status(request).await)? {
            Err(status) if matches!(status.code(), Code::Unavailable | Code::ResourceExhausted) => Err(status.into()),
            answer => Ok(answer.unwrap_or_default()),
        }
    }

    /// Tries to upload `blob` as a zstd stream. Returns whether the server has the blob afterwards.
    fn write_compressed(&self, blob: BlobId, content: Content) -> Result<bool, Fault> {
        let mut packed = tempfile::spooled_tempfile(8 << 20);
        zstd::stream::copy_encode(content, &mut packed, LEVEL)?;
        let size = packed.stream_position()?;
        packed.rewind()?;
        let name = self.resource(&format!("uploads/{}/compressed-blobs/zstd", random_uuid()), blob);
        // Servers report the compressed or the plain size, or -1 if another client uploaded the blob first.
        let whole = [size.cast_signed(), blob.size.cast_signed(), -1];
        Ok(size < blob.size && self.write_rest(&name, size, 0, Box::new(packed))?.is_ok_and(|has| whole.contains(&has)))
    }

    fn write_plain(&self, name: &str, blob: BlobId, from: u64, content: Content) -> Result<tonic::Result<()>, Fault> {
        match self.write_rest(name, blob.size, from, content)? {
            Ok(committed) if committed != blob.size.cast_signed() => {
                Err(Fault::Result("it stored only a part of a file".to_owned()))
            }
            answer => Ok(answer.map(drop)),
        }
    }

    /// Sends `content`, from the offset `from` to `size`, and returns how much the server has committed.
    fn write_rest(&self, name: &str, size: u64, from: u64, mut content: Content) -> Result<tonic::Result<i64>, Fault> {
        let sent = Arc::clone(&self.sent);
        let mut name = name.to_owned();
        let has_advanced = Arc::new(AtomicBool::new(false));
        let advance = Arc::clone(&has_advanced);
        let chunk = CHUNK.min(self.limits.batch);
        // A server that has every byte still needs one message to finish the write.
        let offsets = (from..size.max(from + 1)).step_by(chunk as usize);
        // If the content cannot be read, the stream ends early and the server commits nothing.
        let parts = offsets.map_while(move |offset| {
            let mut data = vec![0; chunk.min(size - offset) as usize];
            content.read_exact(&mut data).ok()?;
            advance.store(true, Ordering::Relaxed);
            sent.fetch_add(data.len() as u64, Ordering::Relaxed);
            Some(bytestream::WriteRequest {
                resource_name: std::mem::take(&mut name),
                write_offset: offset.cast_signed(),
                finish_write: offset + chunk >= size,
                data,
            })
        });
        let mut client = self.byte_stream();
        let written = client.write(self.request(tokio_stream::iter(parts)));
        let answer = self.wait(written, || has_advanced.swap(false, Ordering::Relaxed))?;
        Ok(answer.map(|answer| answer.get_ref().committed_size))
    }

    fn resource(&self, kind: &str, blob: BlobId) -> String {
        let slash = if self.instance.is_empty() { "" } else { "/" };
        format!("{}{slash}{kind}/{}/{}", self.instance, blob.digest, blob.size)
    }

    fn byte_stream(&self) -> ByteStreamClient<tonic::transport::Channel> {
        ByteStreamClient::new(self.channel.clone())
    }
}

fn random_uuid() -> String {
    let hex = format!("{:016x}{:016x}", random(), random());
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}
