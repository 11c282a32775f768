//! Learning where a run tried to connect in vain, without tracing it.
//!
//! In the sandbox's network, the kernel answers a connection to a closed port with a reset, and a datagram with an ICMP
//! message. Raw sockets get a copy of each answer. For a packet with no route, the kernel only raises a counter.

use std::collections::BTreeSet;
use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex};

use libc::{BPF_ABS, BPF_B, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};

use rustix::net::{AddressFamily, SocketFlags, SocketType, ipproto};

use crate::action::{AccessLog, DeniedResource, LocalServerAddress};

/// An IPv4 raw socket gets a header of this size before each message. An IPv6 raw socket gets no header.
const IPV4_HEADER: usize = 20;
const IPV6_HEADER: usize = 40;
const ICMP_HEADER: usize = 8;

#[derive(Clone, Copy)]
enum RefusalPacket {
    /// A TCP reset, whose TCP header starts at this offset in the packet.
    Reset(usize),
    Icmp,
    Icmp6,
}

#[derive(Clone)]
pub(super) struct RefusedConnections {
    sockets: Arc<[(OwnedFd, RefusalPacket)]>,
    refused: Arc<Mutex<BTreeSet<LocalServerAddress>>>,
}

impl RefusedConnections {
    /// Opens the raw sockets that receive refusals. A kind of socket that the kernel lacks is left out.
    pub(super) fn watch() -> Self {
        let kinds = [
            (AddressFamily::INET, ipproto::TCP, RefusalPacket::Reset(IPV4_HEADER)),
            (AddressFamily::INET6, ipproto::TCP, RefusalPacket::Reset(0)),
            (AddressFamily::INET, ipproto::ICMP, RefusalPacket::Icmp),
            (AddressFamily::INET6, ipproto::ICMPV6, RefusalPacket::Icmp6),
        ];
        let open = |(family, protocol, answer)| {
            let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
            let socket = rustix::net::socket_with(family, SocketType::RAW, flags, Some(protocol)).ok()?;
            match answer {
                RefusalPacket::Reset(start) if !keep_only_refusals(&socket, start) => None,
                _ => Some((socket, answer)),
            }
        };
        Self { sockets: kinds.into_iter().filter_map(open).collect(), refused: Arc::default() }
    }

    /// The sockets to poll for an answer to [read](Self::read). Each buffers only a few hundred answers.
    pub(super) fn sockets(&self) -> impl Iterator<Item = &OwnedFd> {
        self.sockets.iter().map(|(socket, _)| socket)
    }

    /// Adds the failed connections to `log`. Call this once every process of the run has ended.
    pub(super) fn report(&self, log: &mut AccessLog) {
        log.refused.append(&mut self.read());
        let counters = [fs::read_to_string("/proc/net/snmp"), fs::read_to_string("/proc/net/snmp6")];
        let [of_ipv4, of_ipv6] = counters.map(Result::unwrap_or_default);
        // For IPv4, each protocol has a line of names and then one of figures. For IPv6, each counter has a line.
        let lines = of_ipv4.lines().zip(of_ipv4.lines().skip(1)).step_by(2);
        let figures = lines.flat_map(|(names, figures)| names.split(' ').zip(figures.split(' ')));
        let figures: Vec<_> = figures.chain(of_ipv6.lines().filter_map(|line| line.split_once(' '))).collect();
        let has_counted = |counter| figures.iter().any(|(name, figure)| *name == counter && figure.trim() != "0");
        let is_unexplained = self.sockets.is_empty() && (has_counted("AttemptFails") || has_counted("NoPorts"));
        if has_counted("OutNoRoutes") || has_counted("Ip6OutNoRoutes") || is_unexplained {
            log.lacks.insert(DeniedResource::Network);
        }
    }

    pub(super) fn read(&self) -> std::sync::MutexGuard<'_, BTreeSet<LocalServerAddress>> {
        let mut refused = self.refused.lock().expect("nothing panics under this lock");
        let mut packet = [0; 128];
        for (socket, answer) in self.sockets.iter() {
            while let Ok(length) = rustix::io::read(socket, &mut packet) {
                refused.extend(answer.service(&packet[..length]));
            }
        }
        refused
    }
}

impl RefusalPacket {
    fn service(self, packet: &[u8]) -> Option<LocalServerAddress> {
        let port = |at: usize| Some(u16::from_be_bytes(*packet.get(at..)?.first_chunk()?));
        // A message of the type and code for "port unreachable" holds the start of the datagram.
        let datagram = |start: usize, kind: [u8; 2], header: usize| {
            packet
                .get(start..)?
                .starts_with(&kind)
                .then(|| port(start + ICMP_HEADER + header + 2))?
                .map(LocalServerAddress::Udp)
        };
        match self {
            Self::Reset(start) => port(start).map(LocalServerAddress::Tcp),
            Self::Icmp => datagram(IPV4_HEADER, [3, 3], IPV4_HEADER),
            Self::Icmp6 => datagram(0, [1, 4], IPV6_HEADER),
        }
    }
}

/// Has `socket` drop all segments but those that refuse a connection: the flags RST and ACK, and the sequence number 0.
fn keep_only_refusals(socket: &OwnedFd, start: usize) -> bool {
    let step = |code: u32, otherwise_skip, value: usize| sock_filter {
        code: code as u16,
        jt: 0,
        jf: otherwise_skip,
        k: value as u32,
    };
    let mut steps = [
        step(BPF_LD | BPF_B | BPF_ABS, 0, start + 13),
        step(BPF_JMP | BPF_JEQ | BPF_K, 3, 0x14),
        step(BPF_LD | BPF_W | BPF_ABS, 0, start + 4),
        step(BPF_JMP | BPF_JEQ | BPF_K, 1, 0),
        step(BPF_RET | BPF_K, 0, 64),
        step(BPF_RET | BPF_K, 0, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let size = size_of_val(&program) as libc::socklen_t;
    // SAFETY: the kernel only copies the structure, whose size it is given, and the `len` instructions that it names.
    unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_ATTACH_FILTER,
            (&raw const program).cast(),
            size,
        ) == 0
    }
}
