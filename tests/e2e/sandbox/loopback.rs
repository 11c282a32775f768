//! Under `trace`, a test that talks only to servers of its own is cached.

use std::net::{TcpListener, TcpStream, UdpSocket};

use crate::daily::fixture::{Running, package};
use crate::support::{Project, Said, can_trace};

const FILES: &str = r#"-- tests/talks.rs
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
fn port() -> u16 { std::env::var("PORT").unwrap().parse().unwrap() }
fn echo(listener: TcpListener) {
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || listener.incoming().for_each(|client| client.unwrap().write_all(b"hi").unwrap()));
    (0..3).for_each(|_| TcpStream::connect(("localhost", port)).unwrap().read_exact(&mut [0; 2]).unwrap());
}
#[test] fn own_tcp() { echo(TcpListener::bind("127.0.0.1:0").unwrap()) }
#[test] fn own_udp() {
    let [server, client] = ["127.0.0.1:0", "0.0.0.0:0"].map(|address| UdpSocket::bind(address).unwrap());
    client.send_to(b"?", server.local_addr().unwrap()).unwrap();
    server.send_to(b"!", server.recv_from(&mut [0]).unwrap().1).unwrap();
    client.recv(&mut [0]).unwrap();
}
#[test] fn fixed_port() { echo(TcpListener::bind(("127.0.0.1", port())).unwrap()) }
#[test] fn tries_tcp() { let _ = TcpStream::connect(("127.0.0.1", port())); }
#[test] fn tries_udp() { UdpSocket::bind("127.0.0.1:0").unwrap().send_to(b"?", ("127.0.0.1", port())).unwrap(); }
#[test] fn other_address() { let _ = TcpListener::bind("192.0.2.1:0"); }
#[test] fn serves() {
    // A refused attempt is no client of its own.
    TcpStream::connect(("127.0.0.1", 1)).unwrap_err();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    println!("at {}.", listener.local_addr().unwrap().port());
    listener.accept().unwrap();
}"#;

fn run(project: &Project, test: &str, port: u16) -> Said {
    project.tool(&format!("test {test} --sandbox trace --test-env PORT={port} --explain"))
}

#[test]
fn its_own_servers_leave_a_pass_cacheable_for_as_long_as_the_ports_are_free() {
    let Some(project) = can_trace().then(|| package("", FILES)) else { return };
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    for test in ["own_", "fixed_port", "tries_"] {
        run(&project, test, port).exits(0).never_says("not kept").never_says("warning");
        run(&project, test, port).exits(0).says("(cached)");
    }
    let _taken = TcpListener::bind(("127.0.0.1", port)).unwrap();
    run(&project, "fixed_port", port).exits(3).says(&format!("a server now listens on port {port}"));
    run(&project, "tries_", port).exits(0).never_says("(cached)");
}

#[test]
fn any_other_server_or_client_keeps_a_pass_out_of_the_cache() {
    let Some(project) = can_trace().then(|| package("", FILES)) else { return };
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let [tcp_port, udp_port] = [tcp.local_addr(), udp.local_addr()].map(|address| address.unwrap().port());
    let cases = [
        ("tries_tcp", tcp_port, "where another process listens"),
        ("tries_udp", udp_port, "where another process listens"),
        ("other_address", 0, "at 192.0.2.1"),
    ];
    for (test, port, why) in cases {
        run(&project, test, port).exits(0).says("cannot be cached").says(why).says(r#"`tags = ["requires-network"]`"#);
        run(&project, &format!("{test} --deny-uncacheable"), port).exits(1).never_says("(cached)");
    }

    let mut served = Running::start(project.tool_command("test serves --sandbox trace --nocapture"));
    served.until("running 1 test");
    let port = served.until(".\n").rsplit("at ").next().unwrap().trim_end().trim_end_matches('.').parse().unwrap();
    let _client = TcpStream::connect(("127.0.0.1", port)).unwrap();
    served.until("to accept a connection from another process");
}
