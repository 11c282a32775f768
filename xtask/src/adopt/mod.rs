//! Writing and checking a workspace's manifests.

pub(crate) mod edit;
pub(crate) mod fix;
pub(crate) mod init;
pub(crate) mod packaged;
