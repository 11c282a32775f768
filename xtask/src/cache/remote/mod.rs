//! Sharing passes with other machines: which are downloaded and uploaded, and what a fault of the server costs.

mod describe;
mod inventory;
mod shared_pass;
mod tree;

use std::collections::BTreeSet;
use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::thread::JoinHandle;

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;

use crate::cache::action_cache::{ActionCache, CacheMiss, LOOK_UPS, RemoteTraffic};
use crate::cache::entry::ActionCacheEntry;
use crate::cache::key::KeyedAction;
use crate::cache::tracker::InputTracker;
use crate::cas::{BlobId, Digest};
use crate::reapi::{Client, Fault, ServerConfig, random};
use crate::util::once_map::OnceMap;
use crate::util::parallel;
use describe::{ActionMessages, Slots};
use inventory::InventoryMaker;
use shared_pass::BlurredPass;

const UPLOADERS: usize = 4;
/// Output up to this size is fetched before the pass is known to be valid here, which saves a call.
const SMALL_OUTPUT: u64 = 16 << 10;
/// The most bytes of a record, which is read into memory.
const LARGEST_RECORD: u64 = 256 << 20;

pub(crate) struct RemoteCache {
    link: Arc<RemoteState>,
    /// The server's answer for each key, so that the server is asked only once.
    asked: OnceMap<Digest, LookUpResult>,
    records: OnceMap<Digest, Option<Vec<u8>>>,
    uploaders: Mutex<Option<Uploaders>>,
}

/// The state that look-ups and the upload threads share.
struct RemoteState {
    server: ServerConfig,
    tracker: Arc<InputTracker>,
    inventories: InventoryMaker,
    /// Look-ups have their own connection, or they would queue behind uploads. Each connection opens on first use.
    reader: Connection,
    writer: Connection,
    is_off: Arc<AtomicBool>,
    /// The names of the actions whose passes were downloaded, or uploaded. An action with two keys counts once.
    downloaded: Mutex<BTreeSet<String>>,
    uploaded: Mutex<BTreeSet<String>>,
    /// A lock for each action. Its passes under two keys are uploaded in turn, so that shared blobs are sent once.
    turns: OnceMap<String, Arc<Mutex<()>>>,
    /// Two warnings: the first fault that ended look-ups or uploads, and the first fault that cost a single result.
    warnings: [OnceLock<String>; 2],
}

type Connection = OnceLock<Result<Client, Fault>>;
type LookUpResult = Result<ActionCacheEntry, CacheMiss>;
type Uploaders = (mpsc::Sender<Upload>, Vec<JoinHandle<()>>);

enum Upload {
    Pass(Box<PendingPass>),
    /// A record, and the blobs of the local store that it refers to.
    Record(ActionMessages, Vec<u8>, Vec<BlobId>),
}

struct PendingPass {
    name: String,
    key: Digest,
    slots: Slots,
    inventory: ActionMessages,
    pass: ActionCacheEntry,
}

impl RemoteCache {
    /// Creates a cache that is backed by `server`. Setting `is_off` ends every wait for the server.
    pub(crate) fn new(server: ServerConfig, tracker: Arc<InputTracker>, is_off: Arc<AtomicBool>) -> Self {
        let (reader, writer, downloaded, uploaded, warnings) = Default::default();
        let turns = OnceMap::new();
        let inventories = InventoryMaker::new(Arc::clone(&tracker));
        let link = Arc::new(RemoteState {
            server,
            tracker,
            inventories,
            reader,
            writer,
            is_off,
            downloaded,
            uploaded,
            turns,
            warnings,
        });
        let uploaders = Mutex::new(link.server.uploads.then(|| link.start_uploaders()));
        Self { link, uploaders, asked: OnceMap::new(), records: OnceMap::new() }
    }

    fn uploaders(&self) -> std::sync::MutexGuard<'_, Option<Uploaders>> {
        self.uploaders.lock().expect("nothing panics under this lock")
    }
}

impl ActionCache for RemoteCache {
    fn get(&self, keyed: &KeyedAction<'_>) -> LookUpResult {
        let fetch = |client: &Client| self.link.fetch(client, keyed.key, describe::slots(keyed));
        let answer = self.asked.get(keyed.key, || self.link.reading(fetch).unwrap_or(Err(CacheMiss::Damaged)));
        answer.inspect(|_| count(&self.link.downloaded, &keyed.action.name))
    }

    /// Queues the pass for upload in the background.
    fn put(&self, keyed: &KeyedAction<'_>, entry: &ActionCacheEntry) -> anyhow::Result<()> {
        let queue = self.uploaders().as_ref().map(|(queue, _)| queue.clone());
        if let Some(queue) = queue.filter(|_| !matches!(self.asked.known(&keyed.key), Some(Ok(_)))) {
            let slots = describe::slots(keyed);
            let inventory = describe::inventory(keyed);
            let pass =
                PendingPass { name: keyed.action.name.clone(), key: keyed.key, slots, inventory, pass: entry.clone() };
            let _ = queue.send(Upload::Pass(Box::new(pass)));
        }
        Ok(())
    }

    fn explain(&self, keyed: &KeyedAction<'_>, miss: &CacheMiss) -> Vec<String> {
        let inventory = || postcard::from_bytes(&self.link.read_record(&describe::inventory(keyed))?).ok();
        let lines = match miss {
            CacheMiss::Outdated(changes) => changes.to_vec(),
            CacheMiss::Damaged | CacheMiss::Evicted => vec!["it could not be used".to_owned()],
            CacheMiss::Unknown => match inventory() {
                None => vec!["no upload of this target is known".to_owned()],
                Some(last) => self.link.inventories.explain(keyed, last),
            },
        };
        lines.into_iter().map(|line| format!("remote cache: {line}")).collect()
    }

    fn record(&self, name: Digest) -> Option<Vec<u8>> {
        self.records.get(name, || self.link.read_record(&describe::record(name)))
    }

    fn prefetch_records(&self, names: &[Digest]) {
        parallel::map(names, LOOK_UPS, |name| drop(self.record(*name)));
    }

    fn fetch_blobs(&self, blobs: &[BlobId]) -> bool {
        let folder = &self.link.tracker.history.folder;
        folder.has_room_for(blobs.iter().map(|blob| blob.size))
            && self.link.reading(|client| client.download(blobs.iter().copied(), &folder.blobs)).is_some()
    }

    fn put_record(&self, name: Digest, record: Vec<u8>, blobs: &[BlobId]) -> anyhow::Result<()> {
        if let Some((queue, _)) = &*self.uploaders() {
            let _ = queue.send(Upload::Record(describe::record(name), record, blobs.to_vec()));
        }
        Ok(())
    }

    fn takes_records(&self) -> bool {
        self.link.server.uploads
    }

    fn finish(&self) -> (Option<String>, Option<RemoteTraffic>) {
        let threads = self.uploaders().take().map(|(_, threads)| threads);
        threads.into_iter().flatten().for_each(|thread| thread.join().expect("an upload does not panic"));
        let [downloaded, uploaded] = [&self.link.downloaded, &self.link.uploaded]
            .map(|names| names.lock().expect("nothing panics under this lock").len());
        (self.link.warnings.iter().find_map(OnceLock::get).cloned(), Some(RemoteTraffic { downloaded, uploaded }))
    }
}

impl RemoteState {
    /// Starts the upload threads. The threads end once the returned queue is dropped.
    fn start_uploaders(self: &Arc<Self>) -> Uploaders {
        let (queue, waiting) = mpsc::channel();
        let shared = Arc::new((Arc::clone(self), Mutex::new(waiting), AtomicBool::new(false)));
        let work = move || {
            let (link, waiting, is_refused) = &*shared;
            let next = || waiting.lock().expect("nothing panics under this lock").recv().ok();
            for upload in std::iter::from_fn(next).filter(|_| !is_refused.load(Ordering::Relaxed)) {
                if let Err(fault) = link.client(&link.writer).and_then(|client| link.send(client, upload)) {
                    is_refused.fetch_or(matches!(fault, Fault::Server(_) | Fault::Invalid(_)), Ordering::Relaxed);
                    link.warn("results were not uploaded to", fault);
                }
            }
        };
        (queue, (0..UPLOADERS).map(|_| std::thread::spawn(work.clone())).collect())
    }

    /// Searches the `slots` for a pass that is valid here. Slots fill in order, so an empty slot ends the search.
    fn fetch(&self, client: &Client, key: Digest, slots: Slots) -> Result<LookUpResult, Fault> {
        let mut others = Vec::new();
        let mut flaw = None;
        for slot in slots {
            let Some(result) = client.result(slot.digest)? else { break };
            match self.take(&result, client, key) {
                Ok(Err(CacheMiss::Outdated(changes))) => others.push(changes),
                // The unusable result may be another host's, and must not hide this host's pass in a later slot.
                Err(fault @ Fault::Result(_)) => flaw = flaw.or(Some(fault)),
                answer => return answer,
            }
        }
        let closest = others.into_iter().min_by_key(|changes| changes.len());
        flaw.map_or(Ok(Err(closest.map_or(CacheMiss::Unknown, CacheMiss::Outdated))), Err)
    }

    fn take(&self, result: &api::ActionResult, client: &Client, key: Digest) -> Result<LookUpResult, Fault> {
        let folder = &self.tracker.history.folder;
        let damaged = || Fault::Result("it sent a damaged result".to_owned());
        let records = describe::records(result).filter(|records| records.iter().all(is_record)).ok_or_else(damaged)?;
        let output = BlobId::named(result.stdout_digest.as_ref()).filter(|output| output.size <= SMALL_OUTPUT);
        client.download(records.into_iter().chain(output), &folder.blobs)?;
        let shared = folder.blobs.value::<BlurredPass>(records[0]);
        let pass = match shared.and_then(|shared| shared.check(key, &self.tracker)).ok_or_else(damaged)? {
            Ok(pass) => pass,
            Err(changes) => return Ok(Err(CacheMiss::Outdated(changes))),
        };
        if !folder.has_room_for(blobs(&pass).map(|blob| blob.size)) {
            return Err(Fault::Result("a result is larger than a quarter of the local cache's limit".to_owned()));
        }
        client.download(blobs(&pass), &folder.blobs)?;
        Ok(Ok(pass))
    }

    fn read_record(&self, action: &ActionMessages) -> Option<Vec<u8>> {
        let blobs = &self.tracker.history.folder.blobs;
        let blob = self.reading(|client| {
            let result = client.result(action.digest)?;
            let blob = result.and_then(|result| BlobId::named(result.stdout_digest.as_ref())).filter(is_record);
            client.download(blob, blobs).map(|()| blob)
        })??;
        let mut bytes = Vec::new();
        blobs.blob(blob)?.read_to_end(&mut bytes).ok().map(|_| bytes)
    }

    fn send(&self, client: &Client, upload: Upload) -> Result<(), Fault> {
        if !client.limits.takes_uploads {
            return Err(Fault::Server("it takes no uploads from this client".to_owned()));
        }
        let history = &self.tracker.history;

        let PendingPass { name, key, slots, inventory: last, pass } = match upload {
            Upload::Pass(pass) => *pass,
            Upload::Record(ActionMessages { digest, mut made }, record, blobs) => {
                let result = describe::record_result(made.add(record), &blobs);
                client.upload(made, blobs, &history.folder.blobs)?;
                return client.put_result(digest, result);
            }
        };
        let turn = self.turns.get(name.clone(), Arc::default);
        let _turn = turn.lock().expect("an upload does not panic");
        let ActionMessages { digest, mut made } = slot_for(client, slots, &pass)?;
        let result = describe::result(key, &pass, &mut made)?;
        let inventory = made.add(postcard::to_stdvec(&self.inventories.of(key)).map_err(anyhow::Error::new)?);
        made.extend(last.made);
        client.upload(made, blobs(&pass).chain([pass.used]).collect(), &history.folder.blobs)?;
        client.put_result(digest, result)?;
        client.put_result(last.digest, describe::record_result(inventory, &[]))?;
        count(&self.uploaded, &name);
        Ok(())
    }

    /// Calls `read`, and turns a fault into a warning. If the server itself is at fault, it is not asked again.
    fn reading<T>(&self, read: impl FnOnce(&Client) -> Result<T, Fault>) -> Option<T> {
        let failed = |fault: Fault| {
            let is_final = matches!(fault, Fault::Server(_) | Fault::Invalid(_));
            self.warn(if is_final { "going on without" } else { "a result was not taken from" }, fault);
            self.is_off.fetch_or(is_final, Ordering::Relaxed);
        };
        self.client(&self.reader).and_then(read).map_err(failed).ok()
    }

    fn warn(&self, effect: &str, fault: Fault) {
        let (rank, why) = match fault {
            Fault::Server(why) | Fault::Invalid(why) => (0, why),
            Fault::Result(why) | Fault::Transient { why, .. } => (1, why),
            Fault::Off => return,
        };
        let ServerConfig { address, .. } = &self.server;
        self.warnings[rank].get_or_init(|| format!("{effect} the remote cache {address}: {}", self.server.quote(&why)));
    }

    fn client<'c>(&self, connection: &'c Connection) -> Result<&'c Client, Fault> {
        if self.is_off.load(Ordering::Relaxed) {
            return Err(Fault::Off);
        }
        let connect = || Client::connect(&self.server, Arc::clone(&self.is_off));
        connection.get_or_init(connect).as_ref().map_err(Fault::clone)
    }
}

/// The first slot that holds no pass of another host.
///
/// The API has no atomic update, so two hosts may choose the same slot. The loser finds the slot taken at its next
/// upload. If all slots are taken, chance decides: any rule could have two hosts replace each other's pass for ever.
fn slot_for(client: &Client, slots: Slots, pass: &ActionCacheEntry) -> Result<ActionMessages, Fault> {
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

/// The blobs that a replay of `pass` reads: its saved files and its output.
fn blobs(pass: &ActionCacheEntry) -> impl Iterator<Item = BlobId> {
    pass.saved.blobs().chain([pass.output.blob])
}

fn count(names: &Mutex<BTreeSet<String>>, name: &str) {
    names.lock().expect("nothing panics under this lock").insert(name.to_owned());
}

fn is_record(blob: &BlobId) -> bool {
    blob.size <= LARGEST_RECORD
}
