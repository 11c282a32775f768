//! Cargo's `http` table, and the proxy variables.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use super::fixture::{command, declare, package, pin, word};
use super::server::Server;
use crate::support::{Project, Said, repository};

/// Fetches `url` anew from a folder below the workspace, with this `http` table and these variables.
fn fetch(project: &Project, url: &str, table: &str, variables: &[(&str, &str)]) -> Said {
    declare(project, &pin("set", &[url], &word("good")));
    project.write(".cargo/config.toml", format!("[net]\nretry = 0\n[http]\n{table}"));
    let _ = fs::remove_dir_all(project.outside.join("cache"));
    Said::by(command(project, "fetch").current_dir(project.root.join("src")).envs(variables.iter().copied()))
}

#[test]
fn a_proxy_is_chosen_and_asked_as_by_cargo() {
    let project = package("");
    let proxy = Server::start();
    let origin = Server::start();
    let url = origin.file("/set.tar", &word("good"));
    let address = proxy.url("");
    let dead = proxy.dead_url();
    proxy.file(&url, &word("good"));
    let is_proxied = |table: &str, variables: &[(&str, &str)]| {
        let before = proxy.requests(&url).len();
        fetch(&project, &url, table, variables).exits(0);
        proxy.requests(&url).len() > before
    };
    assert!(is_proxied("user-agent = 'mine/1'", &[("http_proxy", &address.replace("://", "://ann:hunter%32@"))]));
    let head = proxy.requests(&url)[0].to_lowercase();
    let host = origin.url("").replace("http://", "host: ");
    for line in ["user-agent: mine/1", "proxy-authorization: basic yw5uomh1bnrlcji=", &host] {
        assert!(head.lines().any(|sent| sent == line), "{line} in {head}");
    }
    assert!(!is_proxied("", &[("HTTP_PROXY", &address)]));
    assert!(!is_proxied(&format!("proxy = '{address}'"), &[("NO_PROXY", "example.org, 127.0.0.0/8")]));

    Said::by(project.command("git").arg("init")).exits(0);
    project.append(".git/config", &format!("[http]\nproxy = {address}"));
    assert!(!is_proxied("", &[]));
    project.write("../.gitconfig", format!("[http]\nproxy = {address}\n"));
    assert!(is_proxied("", &[("http_proxy", &dead)]));
    assert!(!is_proxied("proxy = ''", &[("http_proxy", &dead)]));
    fetch(&project, &url, "", &[("CARGO_HTTP_PROXY", &dead)]).exits(1).says("through the proxy");
}

/// `secure.py`, serving `set.tar`.
struct Secure {
    process: Child,
    address: String,
}

impl Secure {
    fn start(project: &Project, name: &str, newest: &str) -> Self {
        project.write("set.tar", word("good"));
        let mut python = project.command("python3");
        python.arg(repository("tests/e2e/archives/secure.py")).args([name, newest]);
        let mut process = python.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let port = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, address: format!("127.0.0.1:{port}") }
    }

    fn url(&self) -> String {
        format!("https://{}/set.tar", self.address)
    }
}

impl Drop for Secure {
    fn drop(&mut self) {
        // This closes its input.
        let _ = self.process.wait();
    }
}

/// Makes `NAME.pem` and `NAME.key`, for an address. Without more options it is self-signed, and an authority's.
fn certify(project: &Project, name: &str, address: &str, more: &str) {
    let request = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN={name} \
         -addext subjectAltName=IP:{address} -keyout {name}.key -out {name}.pem {more}"
    );
    Said::by(project.command("openssl").args(request.split_whitespace())).exits(0);
}

#[test]
fn certificates_and_versions_are_those_of_the_table() {
    let project = package("");
    certify(&project, "authority", "127.0.0.1", "");
    certify(&project, "stranger", "127.0.0.2", "");
    let signed = "-CA authority.pem -CAkey authority.key -addext basicConstraints=CA:FALSE";
    certify(&project, "signed", "127.0.0.1", signed);
    project.write("my certs/all.pem", project.read("stranger.pem") + &project.read("authority.pem"));
    let trusting = "cainfo = 'my certs/all.pem'\n";
    let [signed, own, misnamed] =
        ["signed", "authority", "stranger"].map(|name| Secure::start(&project, name, "TLSv1_2"));
    for server in [&signed, &own] {
        fetch(&project, &server.url(), trusting, &[]).exits(0);
        fetch(&project, &server.url(), "", &[]).exits(1).says("certificate");
        fetch(&project, &server.url(), trusting, &[("CARGO_HTTP_CAINFO", "../stranger.pem")])
            .exits(1)
            .says("certificate");
    }
    fetch(&project, &misnamed.url(), trusting, &[]).exits(1).says("not valid for name");
    for file in ["missing.pem", "signed.key"] {
        fetch(&project, &signed.url(), &format!("cainfo = '{file}'"), &[])
            .exits(1)
            .says("cannot read the certificates");
    }
    if cfg!(target_os = "linux") {
        project.write("system/0a1b2c3d.0", project.read("authority.pem"));
        fetch(&project, &signed.url(), "cainfo = 'stranger.pem'", &[("SSL_CERT_DIR", "../system")]).exits(0);
    }

    let with = |version: &str| fetch(&project, &signed.url(), &format!("{trusting}ssl-version{version}"), &[]);
    with(" = 'tlsv1.0'").exits(0);
    with(".max = 'tlsv1.2'\ncheck-revoke = true").exits(0).says("warning: Cargo's `http.check-revoke`");
    with(" = 'tlsv1.3'").exits(1).says("ProtocolVersion");
    with(".min = 'tlsv1.3'").exits(1).says("ProtocolVersion");
    with(".max = 'tlsv1.1'").exits(1).says("`http.ssl-version` allows neither");
    with(" = 'sslv3'").exits(2).says("`http.ssl-version` cannot be");
}

#[test]
fn a_proxy_may_have_certificates_of_its_own_or_speak_socks() {
    let project = package("");
    certify(&project, "origin", "127.0.0.1", "");
    certify(&project, "proxy", "127.0.0.1", "");
    project.write("both.pem", project.read("origin.pem") + &project.read("proxy.pem"));
    let [origin, proxy, socks] = ["origin", "proxy", "socks"].map(|name| Secure::start(&project, name, "TLSv1_3"));
    let through =
        |url: &str, table| fetch(&project, url, table, &[("all_proxy", &format!("https://{}", proxy.address))]);
    through(&origin.url(), "cainfo = 'origin.pem'\nproxy-cainfo = 'proxy.pem'").exits(0);
    through(&origin.url(), "cainfo = 'both.pem'").exits(0);
    through(&origin.url(), "cainfo = 'both.pem'\nproxy-cainfo = 'origin.pem'").exits(1).says("certificate");
    through(&origin.url(), "proxy-cainfo = 'both.pem'").exits(1).says("certificate");
    through(&Server::start().url("/set.tar"), "proxy-cainfo = 'proxy.pem'").exits(0);

    // Only the proxy takes this name for loopback.
    let plain = Server::start();
    let url = plain.file("/set.tar", &word("good")).replace("127.0.0.1", "behind.localhost");
    fetch(&project, &url, &format!("proxy = 'socks5h://{}'", socks.address), &[]).exits(0);
}
