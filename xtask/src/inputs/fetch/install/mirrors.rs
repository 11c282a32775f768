//! Gets a file with the right digest from the first mirror that can give it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use data_rules::Archive;
use sha2::{Digest as _, Sha256};

use super::http::{Client, DownloadFailure};
use super::limits::Limits;
use crate::inputs::fetch::{FetchStep, url};

const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(10);
/// A server that asks for a longer wait is given up on.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub(super) struct MirrorDownloader<'a> {
    pub(super) client: &'a Client,
    pub(super) limits: Limits,
    /// Where a relative `file://` URL starts.
    pub(super) root: &'a Path,
    pub(super) archive: &'a Archive,
    pub(super) tell: &'a dyn Fn(FetchStep),
}

struct MirrorRetryState<'a> {
    url: &'a str,
    failures: Vec<String>,
    /// When this mirror may be tried next. `None` if it is not to be tried again.
    due: Option<Instant>,
}

impl MirrorDownloader<'_> {
    /// Fetches the file from one of its mirrors, checks its SHA-256, and returns it open. It is saved at `path`, except
    /// that a local archive to be unpacked is read where it is.
    ///
    /// Every mirror gets its first try before any gets its second, so a dead one costs no waiting.
    pub(super) fn obtain(&self, path: &Path) -> Result<File> {
        let start = Some(Instant::now());
        let mut mirrors: Vec<_> = self
            .archive
            .download
            .urls
            .iter()
            .map(|url| MirrorRetryState { url, failures: Vec::new(), due: start })
            .collect();
        let mut last_failure = None;
        while let Some((due, mirror)) =
            mirrors.iter_mut().filter_map(|mirror| Some((mirror.due?, mirror))).min_by_key(|(due, _)| *due)
        {
            let wait = due.saturating_duration_since(Instant::now());
            if let Some((url, why)) = last_failure.take() {
                (self.tell)(FetchStep::Retrying { url, why, wait });
            }
            std::thread::sleep(wait);
            match self.attempt(mirror, path).with_context(|| format!("cannot write {}", path.display()))? {
                Ok(file) => return Ok(file),
                Err(failure) => {
                    last_failure = Some((url::shown(mirror.url), mirror.fail(failure, self.client.settings.retries)))
                }
            }
        }
        bail!("no URL gave the file{}", mirrors.iter().map(MirrorRetryState::history).collect::<String>())
    }

    /// The outer error is our own disk's, which no other mirror would mend.
    fn attempt(&self, mirror: &MirrorRetryState<'_>, path: &Path) -> io::Result<Result<File, DownloadFailure>> {
        let save = |from: &mut dyn Read, size| {
            let file = File::options().read(true).write(true).create(true).truncate(true).open(path)?;
            Ok(self.transfer(mirror, from, size, &file)?.map(|()| file))
        };
        let Some(local) = url::local_path(mirror.url, self.root) else {
            return match self.client.get(mirror.url) {
                Ok((mut body, size)) => save(&mut body, size),
                Err(failure) => Ok(Err(failure)),
            };
        };
        let checked = match local.and_then(|path| open_local(&path)) {
            Ok((file, size)) if self.archive.extract => self.transfer(mirror, &file, size, io::sink())?.map(|()| file),
            Ok((mut file, size)) => save(&mut file, size)?,
            Err(error) => Err(DownloadFailure::lasting(error)),
        };
        Ok(checked.map_err(|failure| DownloadFailure::lasting(failure.why)))
    }

    fn transfer(
        &self,
        mirror: &MirrorRetryState<'_>,
        mut from: impl Read,
        size: Option<u64>,
        mut to: impl Write,
    ) -> io::Result<Result<(), DownloadFailure>> {
        (self.tell)(FetchStep::Downloading { url: url::shown(mirror.url), size });
        let mut hasher = Sha256::new();
        let mut received = 0;
        let mut buffer = vec![0; 1 << 17];
        loop {
            if let Err(error) = self.limits.check_bytes(size.unwrap_or(0).max(received)) {
                return Ok(Err(DownloadFailure::lasting(error)));
            }
            let chunk = match from.read(&mut buffer) {
                Ok(0) => break,
                Ok(count) => &buffer[..count],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => {
                    let why = self.client.failure(error.into()).why;
                    let of = size.map(|size| format!(" of {size}")).unwrap_or_default();
                    return Ok(Err(DownloadFailure::passing(format!("{why}, at {received}{of} bytes"))));
                }
            };
            hasher.update(chunk);
            to.write_all(chunk)?;
            received += chunk.len() as u64;
            (self.tell)(FetchStep::Received(received));
        }
        let found = format!("{:x}", hasher.finalize());
        let pinned = &self.archive.download.sha256;
        if found == *pinned {
            return Ok(Ok(()));
        }
        let why = format!("wrong checksum: its sha256 is {found}, but {pinned} is pinned");
        // The same wrong bytes twice are no accident of the network.
        Ok(Err(if mirror.failures.contains(&why) {
            DownloadFailure::lasting(why)
        } else {
            DownloadFailure::passing(why)
        }))
    }
}

impl MirrorRetryState<'_> {
    /// Notes a failure, decides when to try again, and returns the note.
    fn fail(&mut self, DownloadFailure { mut why, retry_after }: DownloadFailure, retries: u32) -> String {
        if let Some(wait) = retry_after.filter(|wait| *wait > LONGEST_WAIT) {
            why += &format!(", with a Retry-After of {} s, which is too long to wait", wait.as_secs());
        }
        let retried = self.failures.len() as u32;
        let back_off = FIRST_WAIT.saturating_mul(4_u32.saturating_pow(retried)).min(LONGEST_BACK_OFF);
        let wait = retry_after.filter(|wait| *wait <= LONGEST_WAIT && retried < retries);
        self.due = wait.map(|wait| Instant::now() + wait.max(back_off));
        self.failures.push(why.clone());
        why
    }

    fn history(&self) -> String {
        let told = self.failures.chunk_by(PartialEq::eq).map(|same| match same.len() {
            1 => same[0].clone(),
            count => format!("{} ({count} times)", same[0]),
        });
        format!("\n  {}: {}", url::shown(self.url), told.collect::<Vec<_>>().join("; then "))
    }
}

fn open_local(path: &Path) -> Result<(File, Option<u64>)> {
    // Asked first, as opening a pipe would block.
    let found = path.metadata()?;
    anyhow::ensure!(found.is_file(), "it is not a file");
    Ok((File::open(path)?, Some(found.len())))
}
