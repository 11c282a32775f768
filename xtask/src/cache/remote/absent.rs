//! What stands in for the client in a build without the `remote-cache` feature. No value of these types can exist.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::{Options, Traffic};
use crate::cache::{ActionCacheEntry, Cache, KeyedAction};
use crate::error::Usage;

#[derive(Clone)]
pub(crate) enum Server {}

pub(crate) enum Remote {}

impl Server {
    pub(super) fn new(_: &str, _: &Options) -> Result<Self, Usage> {
        Err(Usage(
            "`--remote-cache` needs the feature `remote-cache`, which this build lacks\n\
             in an xtask crate, add `features = [\"remote-cache\"]` to the dependency on cargo-runfiles\n\
             otherwise, install again with `--features remote-cache`"
                .to_owned(),
        ))
    }
}

impl Remote {
    pub(crate) fn new(server: Server) -> Self {
        match server {}
    }

    pub(crate) fn switch(&self) -> Arc<AtomicBool> {
        match *self {}
    }

    pub(in crate::cache) fn download(&self, _: &Cache<'_>, _: &KeyedAction<'_>) -> bool {
        match *self {}
    }

    pub(in crate::cache) fn explain(&self, _: &Cache<'_>, _: &KeyedAction<'_>) -> Vec<String> {
        match *self {}
    }

    pub(in crate::cache) fn offer(&self, _: &Cache<'_>, _: &KeyedAction<'_>, _: &ActionCacheEntry) {
        match *self {}
    }

    pub(in crate::cache) fn uploading<T>(&self, _: &Cache<'_>, _: impl FnOnce() -> T) -> T {
        match *self {}
    }

    pub(crate) fn finish(self) -> (Traffic, Option<String>) {
        match self {}
    }
}
