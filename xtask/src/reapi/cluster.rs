//! The use of a remote executor during one command: how long to wait for it, and when to give up on it.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::protobuf;
use prost::Message;

use super::client::{Client, Fault};
use super::operation::OperationStage;
use super::server::ServerConfig;
use super::settings::RemoteProgress;
use super::uploads::{ActionBlobs, UploadOutcomes};
use crate::action::{Platform, RunControl, SLOW_EVERY};
use crate::cas::BlobId;

/// Once so many actions in a row have failed, the fault is taken to be the server's.
const MOST_FAILURES: usize = 3;
/// The size limit, in bytes, for fetching the standard error of a worker that gave no result.
const MOST_SAID: u64 = 64 << 10;

pub(crate) struct Cluster {
    server: ServerConfig,
    platform: Platform,
    /// Two connections: the first uploads inputs, the second follows actions, whose news would queue behind uploads.
    clients: OnceLock<Result<[Client; 2], Fault>>,
    is_off: Arc<AtomicBool>,
    uploads: UploadOutcomes,
    failures: AtomicUsize,
    /// The fault that ended the use of the cluster, and the first fault that cost a single action.
    faults: [OnceLock<String>; 2],
    has_warned: AtomicBool,
    state: Mutex<ClusterState>,
}

struct ClusterState {
    tally: RemoteProgress,
    /// When a worker was last seen running one of this command's actions.
    last_running: Instant,
    last_finished: Instant,
}

/// A command that writes one file.
pub(crate) struct RemoteCommand<'a> {
    pub(crate) arguments: &'a [&'a str],
    pub(crate) inputs: ActionBlobs,
    pub(crate) output: &'a str,
    /// How long a worker may take to run the command.
    pub(crate) limit: Duration,
}

impl Cluster {
    /// Creates a handle to the remote executor at `server`. Setting `is_off` ends every wait for the server.
    pub(crate) fn new(server: ServerConfig, platform: Platform, is_off: Arc<AtomicBool>) -> Self {
        let (clients, uploads, failures, faults, has_warned) = Default::default();
        let state = Mutex::new(ClusterState {
            tally: RemoteProgress::default(),
            last_running: Instant::now(),
            last_finished: Instant::now(),
        });
        Self { server, platform, clients, is_off, uploads, failures, faults, has_warned, state }
    }

    /// Connects to the server. The error says why the cluster cannot be used.
    pub(crate) fn connect(&self) -> Result<(), String> {
        self.clients().map(drop).map_err(|fault| self.note(fault))
    }

    /// Runs `work` on a worker, and downloads the file that it writes into the folder `spool`. The error says what went wrong.
    pub(crate) fn run(
        &self,
        mut work: RemoteCommand<'_>,
        control: RunControl<'_>,
        spool: &Path,
    ) -> Result<File, String> {
        let mut attempts = || {
            let action = self.describe(&mut work.inputs, work.arguments, work.output, Some(work.limit));
            let [carrier, client] = self.clients()?;
            self.uploads.share(carrier, &work.inputs).map_err(|fault| match fault {
                // One file that the server does not take says nothing of other actions.
                Fault::Result(why) => Fault::Invalid(why),
                fault => fault,
            })?;
            let begun = Instant::now();
            let attempt = |action| {
                self.output_of(client, &self.execute(client, action, work.limit, control)?, work.output, spool)
            };
            match attempt(action) {
                // Servers differ in how they tell of an evicted input, and another worker may do better.
                Err(Fault::Result(_)) if begun.elapsed() < work.limit => {
                    work.inputs.send_all(carrier).and_then(|()| attempt(action))
                }
                // The API does not tell a server's limit on timeouts. Our helper on the worker keeps the target's
                // own timeout, so the action can do without one.
                Err(Fault::Invalid(_)) if begun.elapsed() < work.limit => {
                    let untimed = self.describe(&mut work.inputs, work.arguments, work.output, None);
                    self.uploads.share(carrier, &work.inputs).and_then(|()| attempt(untimed))
                }
                ending => ending,
            }
        };
        let output = attempts().map_err(|fault| self.note(fault))?;
        self.failures.store(0, Ordering::Relaxed);
        let mut state = self.state();
        state.tally.finished += 1;
        state.last_finished = Instant::now();
        Ok(output)
    }

    /// Counts an unusable output as a failure of the cluster. Returns `why` in a form that is safe to show.
    pub(crate) fn blame(&self, why: String) -> String {
        self.note(Fault::Result(why))
    }

    pub(crate) fn tally(&self) -> RemoteProgress {
        let carrier = self.clients.get().into_iter().flatten().map(|[carrier, _]| carrier);
        RemoteProgress {
            bytes: carrier.map(|carrier| carrier.sent.load(Ordering::Relaxed)).sum(),
            ..self.state().tally
        }
    }

    pub(crate) fn take_warning(&self, has_ended: bool) -> Option<String> {
        let [last, first] = self.faults.each_ref().map(OnceLock::get);
        let address = &self.server.address;
        let of_all = last.map(|why| format!("going on without the remote executor {address}: {why}"));
        let of_one = first.map(|why| format!("something ran here instead of on the remote executor {address}: {why}"));
        of_all.or(of_one.filter(|_| has_ended)).filter(|_| !self.has_warned.swap(true, Ordering::Relaxed))
    }

    /// Adds the API's `Action` and `Command` to the `inputs`. Both name the platform, as a server may read either one.
    /// Without a `timeout`, the server uses its default.
    fn describe(
        &self,
        inputs: &mut ActionBlobs,
        arguments: &[&str],
        output: &str,
        timeout: Option<Duration>,
    ) -> BlobId {
        let property = |(name, value): (String, String)| api::platform::Property { name, value };
        let platform = Some(api::Platform { properties: self.platform.iter().cloned().map(property).collect() });
        #[expect(deprecated)]
        let command = api::Command {
            arguments: arguments.iter().map(|word| (*word).to_owned()).collect(),
            output_paths: vec![output.to_owned()],
            platform: platform.clone(),
            ..Default::default()
        };
        let action = api::Action {
            command_digest: Some(inputs.made.add(command.encode_to_vec()).into()),
            input_root_digest: inputs.root.map(Into::into),
            timeout: timeout.map(|limit| protobuf::Duration {
                seconds: limit.as_secs().min(u32::MAX.into()).cast_signed(),
                nanos: 0,
            }),
            // The command succeeds whatever the verdict, which only this machine can tell.
            do_not_cache: true,
            platform,
            ..Default::default()
        };
        inputs.made.add(action.encode_to_vec())
    }

    fn execute(
        &self,
        client: &Client,
        action: BlobId,
        limit: Duration,
        control: RunControl<'_>,
    ) -> Result<api::ActionResult, Fault> {
        let mut is_running = false;
        let mut since = Instant::now();
        let mut next_slow = SLOW_EVERY;
        self.state().count(None, Some(false));
        let result = client.execute(action, &mut |stage| {
            let mut state = self.state();
            let is_running_now = stage != OperationStage::Queued;
            if is_running_now != is_running {
                state.count(Some(is_running), Some(is_running_now));
                (is_running, since) = (is_running_now, Instant::now());
            }
            if is_running {
                state.last_running = Instant::now();
            }
            // While workers run other actions of this command, the queue is long but not stalled.
            let stalled = since.max(state.last_running).elapsed();
            let patience = self.server.queue_patience;
            let started_by = if stage == OperationStage::Untold { since.max(state.last_finished) } else { since };
            drop(state);
            if control.cancelled.load(Ordering::Relaxed) || self.is_off.load(Ordering::Relaxed) {
                return Err(Fault::Off);
            } else if !is_running && stalled > patience {
                let help = "check `--remote-platform`, or raise `--remote-queue-timeout`";
                return Err(Fault::Server(format!("no worker took an action in {} s; {help}", patience.as_secs())));
            } else if is_running && started_by.elapsed() > limit {
                return Err(Fault::Result(format!("a worker gave no result in {} s", limit.as_secs())));
            } else if is_running && since.elapsed() >= next_slow {
                (control.on_slow)(next_slow);
                next_slow += SLOW_EVERY;
            }
            Ok(())
        });
        self.state().count(Some(is_running), None);
        result
    }

    fn output_of(&self, client: &Client, result: &api::ActionResult, name: &str, spool: &Path) -> Result<File, Fault> {
        let fetch = |blob| {
            let mut file = tempfile::tempfile_in(spool)?;
            client.read(blob, &mut file)?;
            if BlobId::read(&mut file)? != blob {
                return Err(Fault::Result("it sent a result that does not match its digest".to_owned()));
            }
            Ok(file.rewind().map(|()| file)?)
        };
        let output = result.output_files.iter().find(|file| file.path == name).filter(|_| result.exit_code == 0);
        if let Some(blob) = output.and_then(|file| BlobId::named(file.digest.as_ref())) {
            return fetch(blob);
        }
        let mut said = result.stderr_raw.clone();
        let stored = BlobId::named(result.stderr_digest.as_ref()).filter(|blob| (1..MOST_SAID).contains(&blob.size));
        if let Some(blob) = stored.filter(|_| said.is_empty()) {
            fetch(blob)?.read_to_end(&mut said)?;
        }
        let said = String::from_utf8_lossy(&said);
        let said = said.lines().next().unwrap_or_default().trim_start_matches("error: ");
        Err(Fault::Result(format!("a worker could not run it (status {}): {said}", result.exit_code)))
    }

    fn clients(&self) -> Result<&[Client; 2], Fault> {
        if self.is_off.load(Ordering::Relaxed) {
            return Err(Fault::Off);
        }
        let connect = || Client::connect(&self.server, Arc::clone(&self.is_off));
        let both = || match connect()? {
            first if first.limits.executes => Ok([first, connect()?]),
            _ => Err(Fault::Server("it does not execute actions".to_owned())),
        };
        self.clients.get_or_init(both).as_ref().map_err(Fault::clone)
    }

    /// Records a `fault`, and returns the text to show. If the server itself is at fault, it is not asked again.
    fn note(&self, fault: Fault) -> String {
        let (why, is_final) = match fault {
            Fault::Off => return self.faults[0].get().cloned().unwrap_or_default(),
            Fault::Server(why) => (why, true),
            Fault::Invalid(why) => (why, false),
            Fault::Result(why) | Fault::Transient { why, .. } => {
                (why, self.failures.fetch_add(1, Ordering::Relaxed) + 1 >= MOST_FAILURES)
            }
        };
        let why = self.server.quote(&why);
        self.faults[usize::from(!is_final)].get_or_init(|| why.clone());
        self.is_off.fetch_or(is_final, Ordering::Relaxed);
        why
    }

    fn state(&self) -> MutexGuard<'_, ClusterState> {
        self.state.lock().expect("nothing panics under this lock")
    }
}

impl ClusterState {
    /// Moves an action between counters. `Some(true)` means running, `Some(false)` queued, and `None` neither.
    fn count(&mut self, was: Option<bool>, is: Option<bool>) {
        let RemoteProgress { queued, running, .. } = &mut self.tally;
        for (counter, stage) in [(queued, Some(false)), (running, Some(true))] {
            *counter = *counter + usize::from(is == stage) - usize::from(was == stage);
        }
    }
}
