//! A test that tries to reach a service of the host fails with the tag to add, even if it then skips itself.

use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use super::fixture::{expect, follow_advice, target, workspace};
use crate::support::has_namespaces;

/// A server of the test's own, which it reaches.
const MOCK: &str = r#"let mock = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    std::net::TcpStream::connect(mock.local_addr().unwrap()).unwrap(); mock.accept().unwrap();"#;

#[test]
fn each_kind_of_service_is_named() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let name = project.outside.file_name().unwrap().to_str().unwrap();
    let _unix = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
    let [port, udp_port] = [tcp.local_addr(), udp.local_addr()].map(|address| address.unwrap().port());
    let connects =
        format!(r#"{MOCK} if std::net::TcpStream::connect("127.0.0.1:{port}").is_ok() {{ std::process::exit(7); }}"#);
    // More refusals than a socket holds come first.
    let polls = format!(r#"for _ in 0..2000 {{ std::net::TcpStream::connect("127.0.0.1:1"); }} {connects}"#);
    let sends = format!(r#"std::net::UdpSocket::bind("127.0.0.1:0").unwrap().send_to(b"", "127.0.0.1:{udp_port}");"#);
    let by_name = format!(
        "use std::os::{{linux::net::SocketAddrExt, unix::net::*}};
        UnixStream::connect_addr(&SocketAddr::from_abstract_name({name:?}).unwrap());"
    );
    // In the sandbox no packet leaves, as there is no route.
    let leaves = r#"std::net::UdpSocket::bind("0.0.0.0:0").unwrap().connect("192.0.2.1:9");"#;
    let rows = [
        ("tcp", &*connects, format!("reach port {port}")),
        ("polls", &polls, format!("reach port {port}")),
        ("udp", &sends, format!("reach UDP port {udp_port}")),
        ("unix", &by_name, format!("reach the socket @{name}")),
        ("leaves", leaves, "reach another machine".to_owned()),
    ];
    rows.iter().for_each(|(name, body, _)| target(&project, name, "", body));
    target(&project, "blocked", "tags = ['block-network']", &format!("{connects} {leaves}"));
    target(&project, "mock", "", MOCK);

    let said = project.tool("test --message-format json").exits(3).never_says("status 7");
    for (name, _, note) in rows {
        let verdict = said.verdict(&format!("app::{name}"));
        assert!(verdict["status"] == "failed" && verdict["notes"].to_string().contains(&note), "{name} in {said}");
        assert_eq!(verdict["suggestions"][0]["values"][0], "requires-network");
    }
    ["app::blocked", "app::mock"].iter().for_each(|id| expect(&said, id, "passed", &[]));
    follow_advice(&project, &project.tool("test --test tcp").exits(3));
    project.tool("test --test tcp").exits(3).says("status 7");
}

#[test]
fn a_pass_ends_when_the_service_comes_up() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    // The sandbox refuses this port too, and until it listens no other test can take it.
    let socket = rustix::net::socket(rustix::net::AddressFamily::INET, rustix::net::SocketType::STREAM, None).unwrap();
    rustix::net::bind(&socket, &"127.0.0.1:0".parse::<std::net::SocketAddr>().unwrap()).unwrap();
    let address = std::net::SocketAddr::try_from(rustix::net::getsockname(&socket).unwrap()).unwrap();
    target(&project, "skips", "", &format!(r#"std::net::TcpStream::connect("{address}");"#));
    project.tool("test").exits(0);
    project.tool("test").exits(0).says("(cached)");
    rustix::net::listen(&socket, 1).unwrap();
    project.tool("test --explain").exits(3).says("a server now listens on port").says("requires-network");
}
