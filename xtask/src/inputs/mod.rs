//! Putting on disk what declarations name: archives, runfiles trees and the build info.

pub(crate) mod fetch;
pub(crate) mod stage;
pub(crate) mod stamp;
pub(crate) mod watch;
