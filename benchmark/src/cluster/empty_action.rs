//! Has a server execute the smallest possible action, through a client that shares no code with the tool's client.

use anyhow::{Context, Result, ensure};
use api::content_addressable_storage_client::ContentAddressableStorageClient;
use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::longrunning::operation;
use prost::Message;
use sha2::{Digest, Sha256};

use crate::server::Server;

/// Has the server at `address` run `true` the given number of `times`, one run after another.
pub(super) fn run(address: &str, times: usize) -> Result<()> {
    let property = |(name, value): (&str, &str)| api::platform::Property { name: name.into(), value: value.into() };
    let platform = Some(api::Platform { properties: Server::PLATFORM.map(property).into() });
    #[expect(deprecated)]
    let command =
        api::Command { arguments: vec!["/usr/bin/true".into()], platform: platform.clone(), ..Default::default() };
    let command = command.encode_to_vec();
    let input_root_digest = digest(&[]);
    let action = api::Action {
        command_digest: digest(&command),
        input_root_digest,
        do_not_cache: true,
        platform,
        ..Default::default()
    };
    let action = action.encode_to_vec();
    let blob =
        |data: Vec<u8>| api::batch_update_blobs_request::Request { digest: digest(&data), data, ..Default::default() };
    let start = api::ExecuteRequest { action_digest: digest(&action), skip_cache_lookup: true, ..Default::default() };

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let channel = tonic::transport::Endpoint::from_shared(format!("http://{address}"))?.connect().await?;
        let blobs = api::BatchUpdateBlobsRequest {
            requests: [command, action, Vec::new()].map(blob).into(),
            ..Default::default()
        };
        ContentAddressableStorageClient::new(channel.clone()).batch_update_blobs(blobs).await?;
        for _ in 0..times {
            let mut news =
                api::execution_client::ExecutionClient::new(channel.clone()).execute(start.clone()).await?.into_inner();
            let response = loop {
                if let Some(result) = news.message().await?.context("the server did not finish an empty action")?.result
                {
                    break result;
                }
            };
            let operation::Result::Response(response) = response else {
                anyhow::bail!("an empty action failed: {response:?}")
            };
            let response = api::ExecuteResponse::decode(&*response.value)?;
            let is_good = response.status.as_ref().is_none_or(|status| status.code == 0);
            ensure!(
                is_good && response.result.as_ref().is_some_and(|result| result.exit_code == 0),
                "an empty action failed: {response:?}"
            );
        }
        Ok(())
    })
}

fn digest(bytes: &[u8]) -> Option<api::Digest> {
    Some(api::Digest { hash: format!("{:x}", Sha256::digest(bytes)), size_bytes: bytes.len() as i64 })
}
