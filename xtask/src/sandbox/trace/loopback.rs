//! Telling whether a run on the host's network talks only to itself, so that its pass can be cached.
//!
//! A server is the run's own if the run has bound its socket. The kernel's tables say which sockets listen on a port.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::host_use::untracked;
use super::request::{NETWORK, NetworkCall};
use super::tracee::Tracee;
use crate::action::{AccessLog, Cure, LocalServerAddress, Untracked};
use crate::sandbox::services;

#[derive(Default)]
pub(super) struct LoopbackTracker {
    /// Each socket that the run has bound, by its inode, with the thread that did so and its descriptor there.
    own_sockets: HashMap<u64, (Tracee, i32)>,
    /// The inode of the run's own socket that was last found at an address. It spares reading the kernel's tables.
    own_servers: HashMap<LocalServerAddress, u64>,
    /// The UDP ports that the run has chosen for its sockets, and those that it has sent to.
    bound_udp_ports: BTreeSet<u16>,
    reached_udp_ports: HashSet<u16>,
    /// The TCP connections to the run's own servers. An attempt on a port that no server has is not counted.
    connections_made: usize,
    connections_accepted: usize,
}

impl LoopbackTracker {
    /// Judges a `call` before it is made. Returns true if [`Self::accepted`] is to be called when the call succeeds.
    pub(super) fn call(&mut self, tracee: Tracee, call: &NetworkCall, log: &mut AccessLog) -> bool {
        let judged = match call {
            _ if log.untracked.is_some() => Ok(()),
            NetworkCall::Open => Ok(()),
            NetworkCall::Accept(socket) => return tracee.protocol_of(*socket).is_some_and(|it| it.starts_with("TCP")),
            NetworkCall::Bind(socket, address) => self.bind(tracee, *socket, *address, log),
            NetworkCall::Reach(socket, addresses) => {
                addresses.iter().try_for_each(|address| self.reach(tracee, *socket, *address, log))
            }
        };
        judged.unwrap_or_else(|how| shared(&how, log));
        false
    }

    pub(super) fn accepted(&mut self) {
        self.connections_accepted += 1;
    }

    /// Call this once the run has ended. It finds out whether a process outside the run may have been a client.
    pub(super) fn finish(&self, log: &mut AccessLog) {
        if self.connections_accepted > self.connections_made {
            shared("to accept a connection from another process", log);
        } else if let Some(port) = self.bound_udp_ports.iter().find(|port| !self.reached_udp_ports.contains(port)) {
            shared(&format!("to listen for another process on UDP port {port}"), log);
        }
    }

    fn bind(&mut self, tracee: Tracee, socket: i32, address: SocketAddr, log: &mut AccessLog) -> Result<(), String> {
        let port = port_of(tracee, socket, address)?;
        let inode = tracee.inode_of(socket);
        self.own_sockets.extend(inode.map(|inode| (inode, (tracee, socket))));
        if address.port() == 0 {
            return Ok(());
        }
        self.bound_udp_ports.extend(matches!(port, LocalServerAddress::Udp(_)).then_some(address.port()));
        // The pass holds only while the port is free.
        log.refused.insert(port.clone());
        self.own_server_at(&port)?;
        // The server may begin to listen while a call that connects to it is being judged.
        self.own_servers.extend(inode.map(|inode| (port, inode)));
        Ok(())
    }

    fn reach(&mut self, tracee: Tracee, socket: i32, address: SocketAddr, log: &mut AccessLog) -> Result<(), String> {
        let port = port_of(tracee, socket, address)?;
        if let LocalServerAddress::Udp(number) = port {
            // The kernel binds a socket that sends, and the run's server may answer it.
            self.own_sockets.extend(tracee.inode_of(socket).map(|inode| (inode, (tracee, socket))));
            self.reached_udp_ports.insert(number);
        }
        if self.own_server_at(&port)? {
            self.connections_made += usize::from(matches!(port, LocalServerAddress::Tcp(_)));
            return Ok(());
        }
        // Docker's name server answers at 127.0.0.11 through a rule of the firewall, with no socket on the port.
        let ip = address.ip().to_canonical();
        let is_localhost =
            ip.is_unspecified() || [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()].contains(&ip);
        is_localhost.then(|| _ = log.refused.insert(port)).ok_or_else(|| format!("at {address}"))
    }

    /// Whether a server of the run listens at `port`. It is an error if another process does.
    fn own_server_at(&mut self, port: &LocalServerAddress) -> Result<bool, String> {
        let is_still_open = |inode: &u64| {
            let (holder, socket) = self.own_sockets[inode];
            holder.inode_of(socket) == Some(*inode)
        };
        if self.own_servers.get(port).is_some_and(is_still_open) {
            return Ok(true);
        }
        let listeners = services::listeners(port);
        if !listeners.iter().all(|inode| self.own_sockets.contains_key(inode)) {
            return Err(format!("at {port}, where another process listens"));
        }
        self.own_servers.extend(listeners.first().map(|inode| (port.clone(), *inode)));
        Ok(!listeners.is_empty())
    }
}

/// The port of `address`, in the protocol of the `socket`. It is an error if that is not TCP or UDP on loopback.
fn port_of(tracee: Tracee, socket: i32, address: SocketAddr) -> Result<LocalServerAddress, String> {
    let ip = address.ip().to_canonical();
    match tracee.protocol_of(socket).filter(|_| ip.is_loopback() || ip.is_unspecified()).as_deref() {
        Some("TCP" | "TCPv6") => Ok(LocalServerAddress::Tcp(address.port())),
        Some("UDP" | "UDPv6") => Ok(LocalServerAddress::Udp(address.port())),
        _ => Err(format!("at {address}")),
    }
}

fn shared(how: &str, log: &mut AccessLog) {
    untracked(log, Untracked::curable(format!("it {NETWORK} {how}"), Cure::KeepOffTheNetwork));
}
