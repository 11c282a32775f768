//! Having the server execute one action, and following it to its end.

use std::pin::pin;
use std::time::{Duration, Instant};

use api::execution_client::ExecutionClient;
use api::execution_stage::Value;
use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::longrunning::{self, Operation, operation, operations_client::OperationsClient};
use bazel_remote_apis::google::rpc;
use prost::Message;
use tonic::{Code, Status};

use super::client::{Client, Fault, SHA256, TICK};
use super::retry::Backoff;
use crate::cas::BlobId;

/// How long to wait for the server to cancel an action. It is short, as the user may be waiting after Ctrl-C.
const TO_CANCEL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum OperationStage {
    Queued,
    Running,
    /// The server has accepted the action, but reports no stage until the action ends, as buildbox-casd does.
    Untold,
}

/// A callback that gets the action's stage many times a second. If it returns an error, the wait ends.
pub(super) type StageListener<'a> = &'a mut dyn FnMut(OperationStage) -> Result<(), Fault>;

struct OperationStream<'a> {
    client: &'a Client,
    watch: StageListener<'a>,
    /// The server's name for the operation, once the server has given a name.
    name: Option<String>,
    stage: OperationStage,
    last_heard: Instant,
}

impl Client {
    /// Has the server execute `action`. If the wait ends early for any reason, the server is asked to cancel it.
    pub(super) fn execute(&self, action: BlobId, watch: StageListener<'_>) -> Result<api::ActionResult, Fault> {
        let mut following = OperationStream {
            client: self,
            watch,
            name: None,
            stage: OperationStage::Queued,
            last_heard: Instant::now(),
        };
        let ended = self.retrying(|backoff| following.follow(action, backoff));
        if let (Err(_), Some(name)) = (&ended, following.name) {
            let mut operations = OperationsClient::new(self.channel.clone());
            let request = self.request(longrunning::CancelOperationRequest { name });
            // Not every server can cancel.
            let _ = self
                .runtime
                .block_on(async { tokio::time::timeout(TO_CANCEL, operations.cancel_operation(request)).await });
        }
        let response = match ended?.result {
            Some(operation::Result::Response(response)) => api::ExecuteResponse::decode(&*response.value).ok(),
            Some(operation::Result::Error(status)) => return Err(failure(&status)),
            None => None,
        };
        // The exit code means nothing unless the status is good.
        match response.map(|response| (response.status.filter(|status| status.code != 0), response.result)) {
            Some((Some(status), _)) => Err(failure(&status)),
            Some((None, Some(result))) => Ok(result),
            _ => Err(Fault::Result("it ended an action without a result".to_owned())),
        }
    }
}

impl OperationStream<'_> {
    /// Follows one stream of updates. Starts the action, unless the server has already named an operation for it.
    fn follow(&mut self, action: BlobId, backoff: &mut Backoff) -> Result<Operation, Fault> {
        let client = self.client;
        let name = self.name.clone();
        let mut execution = ExecutionClient::new(client.channel.clone());
        let start = api::ExecuteRequest {
            instance_name: client.instance.clone(),
            action_digest: Some(action.into()),
            skip_cache_lookup: true,
            digest_function: SHA256,
            ..Default::default()
        };
        let opened = self.wait(async {
            match name {
                Some(name) => execution.wait_execution(client.request(api::WaitExecutionRequest { name })).await,
                None => execution.execute(client.request(start)).await,
            }
        });
        let mut stream = opened?.map_err(refusal)?.into_inner();
        while let Some(operation) = self.wait(stream.message())?.map_err(refusal)? {
            if operation.done {
                return Ok(operation);
            }
            let about = operation.metadata.and_then(|about| api::ExecuteOperationMetadata::decode(&*about.value).ok());
            self.stage = match about.map(|about| about.stage()) {
                Some(Value::CacheCheck | Value::Queued) => OperationStage::Queued,
                Some(Value::Executing | Value::Completed) => OperationStage::Running,
                Some(Value::Unknown) | None => OperationStage::Untold,
            };
            (self.name, self.last_heard) = (Some(operation.name).filter(|name| !name.is_empty()), Instant::now());
            if self.name.is_some() {
                // A proxy may drop the stream any number of times.
                *backoff = Backoff::default();
            }
        }
        Err(Status::unavailable("the stream of an action ended before the action did").into())
    }

    /// Waits for `answer`. A long test and a hung server are both silent, so this probes the server now and then.
    fn wait<T>(&mut self, answer: impl Future<Output = T>) -> Result<T, Fault> {
        let mut answer = pin!(answer);
        loop {
            (self.watch)(self.stage)?;
            if let Ok(answer) = self.client.runtime.block_on(async { tokio::time::timeout(TICK, &mut answer).await }) {
                return Ok(answer);
            } else if self.last_heard.elapsed() > self.client.patience {
                self.client.capabilities()?;
                self.last_heard = Instant::now();
            }
        }
    }
}

/// The fault for a refused call. An evicted input or a forgotten operation affects only one action.
fn refusal(status: Status) -> Fault {
    match status.code() {
        code @ (Code::FailedPrecondition | Code::NotFound) => Fault::Result(format!("{} ({code:?})", status.message())),
        _ => status.into(),
    }
}

fn failure(status: &rpc::Status) -> Fault {
    let code = Code::from(status.code);
    let why = format!("{} ({code:?})", status.message);
    match code {
        // Some servers leave it to the worker to refuse an action, or end the action at their own time limit.
        Code::InvalidArgument | Code::OutOfRange | Code::DeadlineExceeded => Fault::Invalid(why),
        _ => Fault::Result(why),
    }
}
