//! Which passes are downloaded and uploaded, and what a fault of the server costs.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, mpsc};

use bazel_remote_apis::build::bazel::remote::execution::v2::ActionResult;

use super::client::{Client, Fault};
use super::describe::{self, Described, Slots};
use super::retry::random;
use super::tree::Known;
use super::{Server, Traffic};
use crate::cache::answers::OnceMap;
use crate::cache::listing::Listing;
use crate::cache::saved::Content;
use crate::cache::store::{Blob, Store};
use crate::cache::{ActionCacheEntry, Cache, KeyedAction, inputs};
use crate::cas::Digest;

const UPLOADERS: usize = 4;
/// Output of this size is fetched before it is known to be of use, which saves a call.
const SMALL_OUTPUT: u64 = 16 << 10;
/// The most names in an outline. Past it, `--explain` names a folder in place of its files.
const MOST_OUTLINED: usize = 10_000;
/// The most bytes of a record, which is read into memory.
const LARGEST_RECORD: u64 = 256 << 20;

pub(crate) struct Remote {
    server: Server,
    /// Each is connected when it is first needed. On one connection, look-ups would queue behind uploads.
    reader: Connection,
    writer: Connection,
    is_off: Arc<AtomicBool>,
    folders: Known,
    asked: OnceMap<Digest, Answer>,
    /// `None` while nothing is uploaded.
    queue: Mutex<Option<mpsc::Sender<Upload>>>,
    downloaded: AtomicUsize,
    uploaded: AtomicUsize,
    /// The first fault that ended look-ups or uploads, and the first that cost one result.
    warnings: [OnceLock<String>; 2],
}

type Connection = OnceLock<Result<Client, Fault>>;

#[derive(Clone)]
enum Answer {
    Downloaded,
    Unknown,
    /// These inputs passed only on other hosts. These lines say how the closest differs from this one.
    Elsewhere(Arc<[String]>),
    Failed,
}

struct Upload {
    key: Digest,
    slots: Slots,
    outline: Described,
    pass: ActionCacheEntry,
}

/// The key of a target's last upload, and the top of the tree of its inputs.
type Outline = (Digest, BTreeMap<Digest, Arc<Listing>>);

impl Remote {
    pub(crate) fn new(server: Server) -> Self {
        Self {
            server,
            reader: OnceLock::new(),
            writer: OnceLock::new(),
            is_off: Arc::default(),
            folders: Known::default(),
            asked: OnceMap::new(),
            queue: Mutex::default(),
            downloaded: AtomicUsize::new(0),
            uploaded: AtomicUsize::new(0),
            warnings: Default::default(),
        }
    }

    /// Setting it ends every wait for the server.
    pub(crate) fn switch(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.is_off)
    }

    /// Copies the server's pass into the local cache, if it has one that holds on this host. It asks once for each key.
    pub(in crate::cache) fn download(&self, cache: &Cache<'_>, keyed: &KeyedAction<'_>) -> bool {
        matches!(self.answer(cache, keyed), Answer::Downloaded)
    }

    /// Says why the server gave no pass.
    pub(in crate::cache) fn explain(&self, cache: &Cache<'_>, keyed: &KeyedAction<'_>) -> Vec<String> {
        let (trees, key) = (&cache.history.trees, keyed.inputs.key);
        let outline = || self.reading(|client| outline(client, keyed, &cache.history.store));
        let lines = match self.answer(cache, keyed) {
            Answer::Downloaded => Vec::new(),
            Answer::Elsewhere(changes) => changes.to_vec(),
            Answer::Failed => vec!["it could not be used".to_owned()],
            Answer::Unknown => match outline().flatten() {
                None => vec!["no upload of this target is known".to_owned()],
                Some((last, _)) if last == key => vec!["nothing differs, but its result was evicted".to_owned()],
                Some((last, listings)) => {
                    // Only those that are what they claim to be are found again.
                    listings.into_values().for_each(|listing| _ = trees.add(Arc::unwrap_or_clone(listing)));
                    inputs::differences(trees, last, key)
                }
            },
        };
        lines.into_iter().map(|line| format!("remote cache: {line}")).collect()
    }

    /// Has `pass` uploaded, unless it came from the server.
    pub(in crate::cache) fn offer(&self, cache: &Cache<'_>, keyed: &KeyedAction<'_>, pass: &ActionCacheEntry) {
        let (key, queue) = (keyed.inputs.key, self.queue().clone());
        if let Some(queue) = queue.filter(|_| !matches!(self.asked.known(&key), Some(Answer::Downloaded))) {
            let slots = self.describe(cache, keyed);
            let _ = queue.send(Upload { key, slots, outline: describe::outline(keyed), pass: pass.clone() });
        }
    }

    /// Does `work` while other threads upload what it offers, and then waits for them.
    pub(in crate::cache) fn uploading<T>(&self, cache: &Cache<'_>, work: impl FnOnce() -> T) -> T {
        /// Lets the uploaders end, even if the work panics.
        struct Closing<'r>(&'r Remote);
        impl Drop for Closing<'_> {
            fn drop(&mut self) {
                *self.0.queue() = None;
            }
        }

        if !self.server.uploads {
            return work();
        }
        let (queue, waiting) = mpsc::channel();
        *self.queue() = Some(queue);
        let (waiting, is_refused) = (Mutex::new(waiting), AtomicBool::new(false));
        let next = || waiting.lock().expect("nothing panics under this lock").recv().ok();
        let upload = |upload| match self.client(&self.writer).and_then(|client| send(client, upload, cache)) {
            Ok(()) => _ = self.uploaded.fetch_add(1, Ordering::Relaxed),
            Err(fault) => {
                is_refused.fetch_or(matches!(fault, Fault::Server(_)), Ordering::Relaxed);
                self.warn("results were not uploaded to", fault);
            }
        };
        std::thread::scope(|scope| {
            let _closing = Closing(self);
            for _ in 0..UPLOADERS {
                scope.spawn(|| {
                    std::iter::from_fn(next).filter(|_| !is_refused.load(Ordering::Relaxed)).for_each(upload)
                });
            }
            work()
        })
    }

    /// The text is the one warning that all faults cost.
    pub(crate) fn finish(self) -> (Traffic, Option<String>) {
        let traffic = Traffic { downloaded: self.downloaded.into_inner(), uploaded: self.uploaded.into_inner() };
        (traffic, self.warnings.into_iter().find_map(OnceLock::into_inner))
    }

    fn answer(&self, cache: &Cache<'_>, keyed: &KeyedAction<'_>) -> Answer {
        let ask = || self.reading(|client| self.fetch(client, cache, keyed)).unwrap_or(Answer::Failed);
        self.asked.get(keyed.inputs.key, ask)
    }

    /// Slots are filled in order, so the first that is empty ends the search.
    fn fetch(&self, client: &Client, cache: &Cache<'_>, keyed: &KeyedAction<'_>) -> Result<Answer, Fault> {
        let (mut others, mut flaw) = (Vec::new(), None);
        for slot in self.describe(cache, keyed) {
            let Some(result) = client.result(slot.digest)? else { break };
            match self.take(&result, client, cache, keyed) {
                Ok(Answer::Elsewhere(changes)) => others.push(changes),
                // It may be another host's, and must not hide this one's.
                Err(fault @ Fault::Result(_)) => flaw = flaw.or(Some(fault)),
                answer => return answer,
            }
        }
        let closest = others.into_iter().min_by_key(|changes| changes.len());
        flaw.map_or(Ok(closest.map_or(Answer::Unknown, Answer::Elsewhere)), Err)
    }

    fn take(
        &self,
        result: &ActionResult,
        client: &Client,
        cache: &Cache<'_>,
        keyed: &KeyedAction<'_>,
    ) -> Result<Answer, Fault> {
        let (store, damaged) = (&cache.history.store, || Fault::Result("it sent a damaged result".to_owned()));
        let records = describe::records(result).filter(|records| records.iter().all(is_record)).ok_or_else(damaged)?;
        let output = Blob::named(result.stdout_digest.as_ref()).filter(|output| output.size <= SMALL_OUTPUT);
        client.download(records.into_iter().chain(output), store)?;
        let record = store.value::<(Digest, ActionCacheEntry)>(records[0]);
        let (_, pass) = record.filter(|(key, _)| *key == keyed.inputs.key).ok_or_else(damaged)?;

        let changes = cache.changes_since(&pass).ok_or_else(damaged)?;
        if !changes.is_empty() {
            return Ok(Answer::Elsewhere(changes));
        } else if !store.folder.has_room_for(blobs(&pass).map(|blob| blob.size)) {
            return Err(Fault::Result("a result is larger than a quarter of the local cache's limit".to_owned()));
        }
        client.download(blobs(&pass), store)?;
        cache.add(keyed, pass)?;
        self.downloaded.fetch_add(1, Ordering::Relaxed);
        Ok(Answer::Downloaded)
    }

    /// After a fault that is the server's, it is left alone.
    fn reading<T>(&self, read: impl FnOnce(&Client) -> Result<T, Fault>) -> Option<T> {
        let failed = |fault: Fault| {
            let is_final = matches!(fault, Fault::Server(_));
            self.warn(if is_final { "going on without" } else { "a result was not taken from" }, fault);
            self.is_off.fetch_or(is_final, Ordering::Relaxed);
        };
        self.client(&self.reader).and_then(read).map_err(failed).ok()
    }

    fn warn(&self, effect: &str, fault: Fault) {
        let (rank, why) = match fault {
            Fault::Server(why) => (0, why),
            Fault::Result(why) | Fault::Transient { why, .. } => (1, why),
            Fault::Off => return,
        };
        let Server { address, .. } = &self.server;
        self.warnings[rank].get_or_init(|| format!("{effect} the remote cache {address}: {}", self.server.quote(&why)));
    }

    fn client<'c>(&self, connection: &'c Connection) -> Result<&'c Client, Fault> {
        if self.is_off.load(Ordering::Relaxed) {
            return Err(Fault::Off);
        }
        connection.get_or_init(|| Client::connect(&self.server, self.switch())).as_ref().map_err(Fault::clone)
    }

    fn describe(&self, cache: &Cache<'_>, keyed: &KeyedAction<'_>) -> Slots {
        describe::slots(keyed, &cache.setting.sandbox.layout.root, &cache.history.trees, &self.folders)
    }

    fn queue(&self) -> std::sync::MutexGuard<'_, Option<mpsc::Sender<Upload>>> {
        self.queue.lock().expect("nothing panics under this lock")
    }
}

fn send(client: &Client, upload: Upload, cache: &Cache<'_>) -> Result<(), Fault> {
    if !client.limits.takes_uploads {
        return Err(Fault::Server("it takes no uploads from this client".to_owned()));
    }
    let Upload { key, slots, outline: last, pass } = upload;
    let Described { digest, mut made } = slot_for(client, slots, &pass)?;
    let result = describe::result(key, &pass, &mut made)?;
    let outline = (key, cache.history.trees.reachable([key], MOST_OUTLINED));
    let outline = made.add(postcard::to_stdvec::<Outline>(&outline).map_err(anyhow::Error::new)?);
    made.extend(last.made);
    client.upload(made, blobs(&pass).chain([pass.used]).collect(), &cache.history.store)?;
    client.put_result(digest, result)?;
    client.put_result(last.digest, ActionResult { stdout_digest: Some(outline.into()), ..Default::default() })
}

/// The first slot that holds no pass of another host.
///
/// The API has no atomic update, so two hosts may choose the same. The one that loses finds it taken at its next
/// upload. If all are taken, chance decides, as any rule could have two hosts replace each other's pass for ever.
fn slot_for(client: &Client, slots: Slots, pass: &ActionCacheEntry) -> Result<Described, Fault> {
    let mut taken = Vec::new();
    for slot in slots {
        let result = match client.result(slot.digest) {
            // An upload mends an entry that the server cannot give.
            Err(Fault::Result(_)) => None,
            answer => answer?,
        };
        if result.as_ref().and_then(describe::records).is_none_or(|[_, used]| used == pass.used) {
            return Ok(slot);
        }
        taken.push(slot);
    }
    Ok(taken.swap_remove(random() as usize % taken.len()))
}

fn outline(client: &Client, keyed: &KeyedAction<'_>, store: &Store) -> Result<Option<Outline>, Fault> {
    let result = client.result(describe::outline(keyed).digest)?;
    let blob = result.and_then(|result| Blob::named(result.stdout_digest.as_ref())).filter(is_record);
    client.download(blob, store)?;
    Ok(blob.and_then(|blob| store.value(blob)))
}

/// What replaying `pass` reads.
fn blobs(pass: &ActionCacheEntry) -> impl Iterator<Item = Blob> {
    let file = |(_, content): &(_, Content)| if let Content::File { blob, .. } = content { Some(*blob) } else { None };
    pass.saved.0.iter().filter_map(file).chain([pass.output])
}

fn is_record(blob: &Blob) -> bool {
    blob.size <= LARGEST_RECORD
}
