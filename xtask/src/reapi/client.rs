//! The connection to a server: its capabilities, calls to its action cache, and a time limit on every wait.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use prost::Message;
use tokio::runtime::Runtime;
use tonic::metadata::{BinaryMetadataValue, MetadataMap};
use tonic::transport::Channel;
use tonic::{Code, Request, Response, Status};

use super::link::{self, ConnectionActivity};
use super::retry::{self, Backoff};
use super::server::ServerConfig;
use crate::cas::BlobId;

/// How often a wait checks whether the run was stopped.
pub(super) const TICK: Duration = Duration::from_millis(50);
/// The longest wait for one answer, in timeouts, even while other traffic such as pings keeps the connection busy.
const MOST_TIMEOUTS: u32 = 30;
/// Once this many calls have used up their retries, the server is blamed instead of the single results.
const MOST_GIVEN_UP: usize = 3;
/// The most bytes in a batch. This is far below gRPC's usual limit of 4 MiB, as many batches are in memory at once.
const LARGEST_BATCH: u64 = 512 << 10;
/// The `digest_function` of every request. Where it is left out, a server may take its own default, such as BLAKE3.
pub(super) const SHA256: i32 = api::digest_function::Value::Sha256 as i32;

pub(crate) struct Client {
    pub(crate) channel: Channel,
    pub(crate) instance: String,
    pub(crate) limits: ServerLimits,
    /// The runtime is never shut down, as a shutdown would wait for any DNS look-up that hangs.
    pub(super) runtime: &'static Runtime,
    headers: MetadataMap,
    activity: ConnectionActivity,
    pub(super) patience: Duration,
    /// How many bytes of blobs have been sent.
    pub(super) sent: Arc<AtomicU64>,
    given_up: AtomicUsize,
    is_off: Arc<AtomicBool>,
}

#[derive(Default)]
pub(crate) struct ServerLimits {
    /// The most bytes in one batch.
    pub(crate) batch: u64,
    pub(crate) blob: u64,
    pub(crate) takes_uploads: bool,
    #[cfg_attr(not(remote_execution), expect(dead_code))]
    pub(super) executes: bool,
    /// Whether the server accepts zstd in streams. The next field tells whether it accepts zstd in batches.
    pub(super) compresses_streams: bool,
    pub(super) compresses_batches: bool,
}

#[derive(Clone)]
pub(crate) enum Fault {
    /// The server as a whole is unusable, so there is no use in asking it again.
    Server(String),
    /// One result is unusable, but the server may still give other results.
    Result(String),
    /// One request is outside what the server allows, such as an action whose timeout is above the server's limit.
    Invalid(String),
    /// Another try may succeed after at least `delay`. [`Client::retrying`] turns this fault into another variant.
    Transient { delay: Duration, why: String },
    /// The run was interrupted, or the server has already failed.
    Off,
}

impl Client {
    /// Connects, and asks for the server's capabilities. Every wait of the client ends as soon as `is_off` is set.
    pub(crate) fn connect(server: &ServerConfig, is_off: Arc<AtomicBool>) -> Result<Self, Fault> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = Box::leak(Box::new(runtime.map_err(|error| Fault::Server(error.to_string()))?));
        let activity = ConnectionActivity::new();
        let channel = runtime.block_on(async { link::channel(server, activity.clone()) });
        let mut client = Self {
            channel: channel.map_err(|error| Fault::Server(format!("cannot set TLS up: {}", root_cause(&error))))?,
            activity,
            instance: server.instance.clone(),
            limits: ServerLimits::default(),
            headers: headers(server),
            patience: server.patience,
            given_up: AtomicUsize::new(0),
            sent: Arc::default(),
            runtime,
            is_off,
        };
        client.limits = match client.capabilities() {
            Err(Fault::Result(why) | Fault::Invalid(why)) => return Err(Fault::Server(why)),
            answer => ServerLimits::of(answer?).map_err(|why| Fault::Server(why.to_owned()))?,
        };
        Ok(client)
    }

    pub(super) fn capabilities(&self) -> Result<api::ServerCapabilities, Fault> {
        self.call(api::GetCapabilitiesRequest { instance_name: self.instance.clone() }, async |request| {
            api::capabilities_client::CapabilitiesClient::new(self.channel.clone()).get_capabilities(request).await
        })
    }

    pub(crate) fn result(&self, action: BlobId) -> Result<Option<api::ActionResult>, Fault> {
        let keyed = api::GetActionResultRequest {
            instance_name: self.instance.clone(),
            action_digest: Some(action.into()),
            digest_function: SHA256,
            ..Default::default()
        };
        self.call(keyed, async |request| match self.action_cache().get_action_result(request).await {
            Err(status) if status.code() == Code::NotFound => Ok(Response::new(None)),
            answer => Ok(answer?.map(Some)),
        })
    }

    pub(crate) fn put_result(&self, action: BlobId, result: api::ActionResult) -> Result<(), Fault> {
        let update = api::UpdateActionResultRequest {
            instance_name: self.instance.clone(),
            action_digest: Some(action.into()),
            action_result: Some(result),
            digest_function: SHA256,
            ..Default::default()
        };
        self.call(update, async |request| self.action_cache().update_action_result(request).await)?;
        Ok(())
    }

    /// Makes a call that is safe to repeat, with retries.
    pub(crate) fn call<Q: Clone, A>(
        &self,
        message: Q,
        call: impl AsyncFn(Request<Q>) -> Result<Response<A>, Status>,
    ) -> Result<A, Fault> {
        self.retrying(|_| Ok(self.once(message.clone(), &call)??))
    }

    pub(crate) fn once<Q, A>(
        &self,
        message: Q,
        call: impl AsyncFn(Request<Q>) -> Result<Response<A>, Status>,
    ) -> Result<Result<A, Status>, Fault> {
        Ok(self.wait(call(self.request(message)), || false)?.map(Response::into_inner))
    }

    /// Repeats `attempt` while its faults are transient. A silent server is not retried, so it costs only one timeout.
    pub(crate) fn retrying<T>(&self, mut attempt: impl FnMut(&mut Backoff) -> Result<T, Fault>) -> Result<T, Fault> {
        let mut backoff = Backoff::default();
        loop {
            let (delay, why) = match attempt(&mut backoff) {
                Err(Fault::Transient { delay, why }) => (delay, why),
                ending => return ending,
            };
            if delay > self.patience {
                return Err(Fault::Server(format!("it asks for a wait of {delay:?}, past `--remote-timeout`: {why}")));
            }
            let Some(pause) = backoff.pause(delay, self.patience, Instant::now()) else {
                let is_final = self.given_up.fetch_add(1, Ordering::Relaxed) + 1 >= MOST_GIVEN_UP;
                return Err(if is_final { Fault::Server(why) } else { Fault::Result(why) });
            };
            self.wait(async { tokio::time::sleep(pause).await }, || true)?;
        }
    }

    pub(crate) fn request<Q>(&self, message: Q) -> Request<Q> {
        Request::from_parts(self.headers.clone(), Default::default(), message)
    }

    /// Waits for `answer`, and gives up if the connection stays silent. The timer restarts when `has_advanced` is true.
    pub(crate) fn wait<T>(&self, answer: impl Future<Output = T>, has_advanced: impl Fn() -> bool) -> Result<T, Fault> {
        self.runtime.block_on(async {
            let mut answer = pin!(answer);
            let mut begun = Instant::now();

            while !self.is_off.load(Ordering::Relaxed) {
                if let Ok(answer) = tokio::time::timeout(TICK, &mut answer).await {
                    return Ok(answer);
                } else if has_advanced() {
                    begun = Instant::now();
                }
                let limit = self.patience * if self.activity.silence() < self.patience { MOST_TIMEOUTS } else { 1 };
                if begun.elapsed() >= limit {
                    return Err(Fault::Server(format!("no answer in {} s", limit.as_secs())));
                }
            }
            Err(Fault::Off)
        })
    }

    fn action_cache(&self) -> api::action_cache_client::ActionCacheClient<Channel> {
        api::action_cache_client::ActionCacheClient::new(self.channel.clone())
    }
}

impl ServerLimits {
    fn of(server: api::ServerCapabilities) -> Result<Self, &'static str> {
        let cache = server.cache_capabilities.ok_or("it offers no cache")?;
        let oldest = server.deprecated_api_version.filter(|version| version.major > 0).or(server.low_api_version);
        if oldest.is_some_and(|oldest| oldest.major > 2) || server.high_api_version.is_some_and(|last| last.major < 2) {
            return Err("it does not speak version 2 of the API");
        } else if !cache.digest_functions.contains(&SHA256) {
            return Err("it does not offer SHA-256 digests");
        }
        // Zero means that there is no limit.
        let limit = |bytes: i64| bytes.try_into().ok().filter(|bytes| *bytes > 0).unwrap_or(u64::MAX);
        Ok(Self {
            batch: limit(cache.max_batch_total_size_bytes).min(LARGEST_BATCH),
            blob: limit(cache.max_cas_blob_size_bytes),
            takes_uploads: cache.action_cache_update_capabilities.is_some_and(|update| update.update_enabled),
            executes: server.execution_capabilities.is_some_and(|execution| execution.exec_enabled),
            compresses_streams: cache.supported_compressors.contains(&api::compressor::Value::Zstd.into()),
            compresses_batches: cache.supported_batch_update_compressors.contains(&api::compressor::Value::Zstd.into()),
        })
    }
}

impl From<Status> for Fault {
    fn from(status: Status) -> Self {
        let said = std::error::Error::source(&status).map_or_else(|| status.message().to_owned(), root_cause);
        match status.code() {
            code if let Some(delay) = retry::delay(&status) => {
                Self::Transient { delay, why: format!("{said} ({code:?})") }
            }
            Code::NotFound => Self::Result("it has lost a part of a result".to_owned()),
            Code::DataLoss => Self::Result(format!("it has damaged a part of a result: {said}")),
            code @ (Code::InvalidArgument | Code::OutOfRange) => Self::Invalid(format!("{said} ({code:?})")),
            Code::Unauthenticated | Code::PermissionDenied => {
                Self::Server(format!("it refused the credentials of `--remote-header`: {said}"))
            }
            code => Self::Server(format!("{said} ({code:?})")),
        }
    }
}

/// An error of the local cache costs one result, and is no fault of the server.
impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        anyhow::Error::new(error).into()
    }
}

/// An error of the local cache costs one result, and is no fault of the server.
impl From<anyhow::Error> for Fault {
    fn from(error: anyhow::Error) -> Self {
        Self::Result(format!("a result cannot pass through the local cache: {error:#}"))
    }
}

fn headers(server: &ServerConfig) -> MetadataMap {
    let mut headers = MetadataMap::new();
    for (name, value) in server.headers.iter().cloned() {
        headers.append(name, value);
    }
    let tool =
        api::ToolDetails { tool_name: env!("CARGO_PKG_NAME").into(), tool_version: env!("CARGO_PKG_VERSION").into() };
    let about = api::RequestMetadata { tool_details: Some(tool), ..Default::default() }.encode_to_vec();
    headers.insert_bin("build.bazel.remote.execution.v2.requestmetadata-bin", BinaryMetadataValue::from_bytes(&about));
    headers
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    anyhow::Chain::new(error).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use bazel_remote_apis::build::bazel::semver::SemVer;

    use super::*;

    #[test]
    fn a_server_is_used_only_within_what_it_offers() {
        let server = |function: api::digest_function::Value, major, batch| api::ServerCapabilities {
            cache_capabilities: Some(api::CacheCapabilities {
                digest_functions: vec![function.into()],
                max_batch_total_size_bytes: batch,
                ..Default::default()
            }),
            low_api_version: Some(SemVer { major, ..Default::default() }),
            ..Default::default()
        };
        use api::digest_function::Value::{Blake3, Sha256};
        let batch = |server| ServerLimits::of(server).map(|limits| limits.batch);
        assert_eq!(batch(server(Sha256, 2, 1000)), Ok(1000));
        assert_eq!(batch(server(Sha256, 2, 0)), Ok(LARGEST_BATCH));
        assert_eq!(batch(server(Blake3, 2, 0)), Err("it does not offer SHA-256 digests"));
        assert_eq!(batch(server(Sha256, 3, 0)), Err("it does not speak version 2 of the API"));
        assert_eq!(batch(Default::default()), Err("it offers no cache"));
    }
}
