//! Finding from the kernel's tables which servers listen on this machine. Nothing is sent to any server.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::action::LocalServerAddress;

/// The state of a TCP socket that listens, and that of a UDP socket which takes any sender's datagrams.
const LISTENING: &str = "0A";
const UNCONNECTED: &str = "07";

/// True if a test outside the sandbox would reach a server at the address `service`.
pub(crate) fn is_up(service: &LocalServerAddress) -> bool {
    !listeners(service).is_empty()
}

/// The inode of each socket that listens at the address `service`.
pub(super) fn listeners(service: &LocalServerAddress) -> Vec<u64> {
    let table = |name: &str| {
        String::from_utf8_lossy(&std::fs::read(format!("/proc/net/{name}")).unwrap_or_default()).into_owned()
    };
    let all = |tables: [&str; 2], port, state| tables.map(|name| sockets_in(&table(name), port, state)).concat();
    match service {
        LocalServerAddress::Tcp(port) => all(["tcp", "tcp6"], *port, LISTENING),
        LocalServerAddress::Udp(port) => all(["udp", "udp6"], *port, UNCONNECTED),
        LocalServerAddress::Abstract(name) => {
            // The table writes `@` for each NUL of a name.
            let has_name = |line: &&str| line.trim_end_matches('@').ends_with(&format!(" @{name}"));
            table("unix")
                .lines()
                .filter(has_name)
                .filter_map(|line| line.split_whitespace().nth(6)?.parse().ok())
                .collect()
        }
    }
}

/// Each line of the `table` starts with a number, the socket's own address, its peer's, and its state.
fn sockets_in(table: &str, port: u16, state: &str) -> Vec<u64> {
    let inode = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().take(10).collect();
        let [_, own, _, own_state, _, _, _, _, _, inode] = fields[..] else { return None };
        let address = address(own.strip_suffix(&format!(":{port:04X}"))?)?.to_canonical();
        inode.parse().ok().filter(|_| own_state == state && (address.is_loopback() || address.is_unspecified()))
    };
    table.lines().filter_map(inode).collect()
}

/// The kernel writes an address as hexadecimal words of 32 bits, each in the processor's byte order.
fn address(text: &str) -> Option<IpAddr> {
    let word = |at: usize| Some(u32::from_str_radix(text.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..text.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(short) => Some(Ipv4Addr::from(short).into()),
        Err(_) => Some(Ipv6Addr::from(<[u8; 16]>::try_from(bytes).ok()?).into()),
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_service_is_up_while_it_listens() {
        let tcp = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let udp = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        let services = [
            LocalServerAddress::Tcp(tcp.local_addr().unwrap().port()),
            LocalServerAddress::Udp(udp.local_addr().unwrap().port()),
        ];
        assert!(services.iter().all(is_up));
        assert!(!is_up(&LocalServerAddress::Tcp(0)));
    }

    #[test]
    #[cfg(target_endian = "little")]
    fn only_a_listener_that_loopback_reaches_counts() {
        let line = |own: &str, state: &str| {
            format!("   0: {own} 00000000:0000 {state} 00000000:00000000 00:00000000 00000000 0 0 77")
        };
        let counts = |own, state| sockets_in(&line(own, state), 5432, LISTENING) == [77];
        assert!(counts("0100007F:1538", "0A") && counts("00000000000000000000000001000000:1538", "0A"));
        assert!(!counts("0100007F:1538", "01") && !counts("0100007F:1539", "0A") && !counts("0502000A:1538", "0A"));
    }
}
