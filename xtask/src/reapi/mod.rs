//! A client for Bazel's Remote Execution API. Without the feature `remote-cache`, only its options are left.

#[cfg(feature = "remote-cache")]
mod blobs;
#[cfg(feature = "remote-cache")]
mod client;
#[cfg(remote_execution)]
mod cluster;
#[cfg(feature = "remote-cache")]
mod link;
#[cfg(remote_execution)]
mod operation;
mod options;
#[cfg(feature = "remote-cache")]
mod retry;
#[cfg(feature = "remote-cache")]
mod server;
mod settings;
#[cfg(feature = "remote-cache")]
mod streams;
#[cfg(remote_execution)]
mod uploads;

pub(crate) use options::Options;
pub(crate) use settings::{ClusterOptions, RemoteProgress, RemoteSettings};
#[cfg(feature = "remote-cache")]
pub(crate) use {blobs::InMemoryBlobs, client::Client, client::Fault, retry::random, server::ServerConfig};
#[cfg(remote_execution)]
pub(crate) use {cluster::Cluster, cluster::RemoteCommand, uploads::ActionBlobs};
