//! A client for Bazel's Remote Execution API. Without the feature `remote-cache`, only its options are left.

#[cfg(feature = "remote-cache")]
mod blobs;
#[cfg(feature = "remote-cache")]
mod client;
#[cfg(feature = "remote-cache")]
mod link;
mod options;
#[cfg(feature = "remote-cache")]
mod retry;
#[cfg(feature = "remote-cache")]
mod server;
#[cfg(feature = "remote-cache")]
mod streams;

pub(crate) use options::Options;
#[cfg(feature = "remote-cache")]
pub(crate) use {blobs::Made, client::Client, client::Fault, retry::random, server::Server};

use crate::error::Usage;

#[cfg(not(feature = "remote-cache"))]
#[derive(Clone)]
pub(crate) enum Server {}

/// An empty address names none, as CI systems give that for a variable that is not set.
pub(crate) fn server(options: &Options) -> Result<Option<Server>, Usage> {
    match options.remote_cache.as_deref().map(str::trim) {
        None if options.remote_upload => Err(Usage("`--remote-upload` needs `--remote-cache URL`".to_owned())),
        None | Some("") => Ok(None),
        #[cfg(feature = "remote-cache")]
        Some(address) => Server::new(address, options).map(Some),
        #[cfg(not(feature = "remote-cache"))]
        Some(_) => Err(Usage(
            "`--remote-cache` needs the feature `remote-cache`, which this build lacks\n\
             in an xtask crate, add `features = [\"remote-cache\"]` to the dependency on cargo-runfiles\n\
             otherwise, install again with `--features remote-cache`"
                .to_owned(),
        )),
    }
}
