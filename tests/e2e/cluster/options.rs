//! Naming a server: in Cargo's configuration, and with a certificate of our own.

use serde_json::json;

use super::fixture::{own_server, ran_here, ran_there, warned};
use crate::sandbox::fixture::{target, workspace};
use crate::support::Said;

#[test]
fn a_configuration_gives_the_server_and_a_client_certificate() {
    let project = workspace();
    let Some(server) = own_server(&project) else { return };
    target(&project, "one", "", "");
    for name in ["server", "client"] {
        let request = format!(
            "req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -addext subjectAltName=IP:127.0.0.1 \
             -addext basicConstraints=CA:FALSE -keyout {name}.key -out {name}.pem"
        );
        Said::by(project.command("openssl").args(request.split_whitespace()).current_dir(&project.outside)).exits(0);
    }
    let [key, certificate, clients] = ["server.key", "server.pem", "client.pem"].map(|name| project.outside.join(name));
    let gateway = server.behind_gateway(
        json!({ "key": key, "certificate": certificate, "clients": clients, "token": "Bearer hush", "reader": "" }),
    );
    let run = |more: &str| {
        let mut command = project.tool_command(&format!("test --message-format json --explain --no-cache {more}"));
        Said::by(command.env("SSL_CERT_FILE", &certificate)).never_says("hush")
    };
    let shared = "remote-platform = ['unixUID=1000', 'unixGID=1000']\nremote-jobs = 2\nremote-timeout = 5";
    project.write(
        ".cargo/config.toml",
        format!("[runfiles]\nremote-executor = 'grpcs://{}'\n{shared}\n", gateway.address),
    );
    project.write("../.cargo/config.toml", "[runfiles]\nremote-header.authorization = 'Bearer hush'\n");
    let said = run("").exits(0);
    ran_here(&said, "app::one", "passed", "the remote executor failed");
    warned(&said, Some("going on without"));

    project
        .append("../.cargo/config.toml", "remote-client-certificate = 'client.pem'\nremote-client-key = 'client.key'");
    ran_there(&run("").exits(0), "app::one", "passed");
    assert!(run("--remote-executor=").exits(0).events("remote-execution").is_empty());
    run("--remote-client-key missing.key").exits(2).says("cannot read missing.key for `--remote-client-key`");
    project.cargo("test --no-run").exits(0).never_says("runfiles").never_says("Compiling");
}

#[test]
fn a_wrong_option_names_its_place() {
    let project = workspace();
    for (line, complaint) in [
        ("remote-exector = 'grpc://host'", "config.toml: unknown key `remote-exector`; the keys are remote-cache"),
        ("remote-jobs = 0", "config.toml: invalid value '0' for '--remote-jobs <N>'"),
        ("remote-platform = 'linux'", "expected KEY=VALUE"),
        ("remote-executor = 'host:1'", "the address of `--remote-executor` must start with grpc://"),
    ] {
        project.write(".cargo/config.toml", format!("[runfiles]\n{line}\n"));
        project.tool("test").exits(2).says(complaint);
    }
}
