//! What a run asked of this machine and could not be given.

use serde::{Deserialize, Serialize};

use crate::files::RawPath;

/// Something that exists, that a run asked for, and that the sandbox withheld. A test that lacks anything fails, as it
/// may have skipped a check.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum DeniedResource {
    Service(LocalServerAddress),
    /// The run tried to reach another machine.
    Network,
    /// A host path that a run gets only by declaring it, such as the socket of a service.
    HostPath(RawPath),
    /// A file or folder of the build that belongs to another target.
    BuildPath(RawPath),
    /// The run called ptrace while it was itself being traced.
    Tracing,
    /// The run started this setuid program, which outside the sandbox would have run as the program's owner.
    Setuid(String),
    /// A variable of the user's that a genrule read and did not get. Tests do get the user's variables.
    Variable(String),
}

/// An address at which a server of this machine may listen.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum LocalServerAddress {
    /// A port on loopback.
    Tcp(u16),
    Udp(u16),
    /// The name of an abstract Unix socket, which has no path in the file system.
    Abstract(String),
}

impl std::fmt::Display for LocalServerAddress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Tcp(port) => write!(f, "port {port}"),
            Self::Udp(port) => write!(f, "UDP port {port}"),
            Self::Abstract(name) => write!(f, "the socket @{name}"),
        }
    }
}
