//! The sandbox's own network.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;

use rustix::net::{AddressFamily, SocketType};

pub(super) fn raise_loopback() -> io::Result<()> {
    let socket = File::from(rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?);
    let mut name = [0; libc::IFNAMSIZ];
    name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    let flags = libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as libc::c_short };
    let request = libc::ifreq { ifr_name: name, ifr_ifru: flags };
    // SAFETY: `SIOCSIFFLAGS` only reads one `ifreq`, and `request` outlives the call.
    match unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Whether a connection was refused or had no route, and none was accepted. The kernel counts these for each namespace.
pub(super) fn was_tried_in_vain() -> bool {
    let table = fs::read_to_string("/proc/net/snmp").unwrap_or_default();
    // Each protocol has a line of names, and then one of figures.
    let pairs = || table.lines().zip(table.lines().skip(1)).step_by(2);
    let has_counted = |counter| {
        let mut figures = pairs().flat_map(|(names, figures)| names.split(' ').zip(figures.split(' ')));
        figures.any(|(name, figure)| name == counter && figure != "0")
    };
    (has_counted("AttemptFails") || has_counted("OutNoRoutes")) && !has_counted("PassiveOpens")
}
