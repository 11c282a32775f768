//! A server that fails costs one warning, and the verdicts stay right.

use std::fs;
use std::io::{Read, Write};
use std::time::Duration;

use serde_json::json;

use super::server::{Server, expect_traffic, forget, unobserved, with};
use crate::cache::fixture::{HOLD, Held, expect_explained, expect_ran, package};
use crate::support::{Project, Said};

const ALL: [&str; 3] = ["app::bad", "app::large", "app::small"];
/// What `app::large` prints, which comes as a stream.
const LARGE: usize = 600_000;

/// A workspace whose two passes are on the server alone.
fn uploaded() -> Option<(Project, Server)> {
    let large = format!(r#"print!("{{}}", "x".repeat({LARGE}));"#);
    let project = package(&[("small", "", r#"print!("small");"#), ("large", "", &large), ("bad", "", "panic!()")]);
    let server = Server::start(&project)?;
    expect_traffic(&project.tool(&server.json("--remote-upload")).exits(3), [0, 2], None);
    forget(&project);
    Some((project, server))
}

#[track_caller]
fn expect_verdicts(said: &Said, ran: &[&str]) {
    expect_ran(said, ran, "a fault");
    assert_eq!(ALL.map(|id| said.verdict(id)["status"].clone()), ["failed", "passed", "passed"]);
}

#[test]
fn a_server_that_hangs_is_down_or_lacks_the_instance() {
    let Some((project, server)) = uploaded() else { return };
    let check = |arguments: &str, warning| {
        let said = project.tool(&format!("{arguments} --remote-upload")).exits(3);
        expect_verdicts(&said, &ALL);
        expect_traffic(&said, [0, 0], Some(warning));
        expect_explained(&said, "app::small", "remote cache: it could not be used");
        forget(&project);
    };
    check(&server.json("").replace("team/ci", "other"), "Invalid instance name");
    server.signal("STOP");
    check(&server.json("--remote-timeout 1"), "no answer in 1 s");
    let arguments = server.json("");
    drop(server);
    check(&arguments, "Connection refused");
}

#[test]
fn a_server_that_is_killed_or_hangs_in_mid_run() {
    let project = package(&[("held", "", HOLD)]);
    for (signal, warning) in [("STOP", "no answer in 2 s"), ("KILL", "Connection refused")] {
        let Some(server) = Server::start(&project) else { return };
        // The test has started, so its look-up is over.
        let held = Held::start(&project, &server.json("--remote-upload --remote-timeout 2"));
        server.signal(signal);
        let said = held.pass();
        expect_explained(&said, "app::held", "remote cache: no upload of this target is known");
        expect_traffic(&said, [0, 0], Some(warning));
        forget(&project);
    }
}

#[test]
fn a_slow_link_is_no_silent_server() {
    let project = package(&[("large", "", r#"print!("{}", "x".repeat(400_000));"#)]);
    let Some(server) = Server::start(&project) else { return };
    // The one batch takes at least four seconds each way.
    let address = server.behind_relay(|from, to| {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && to.write_all(&buffer[..length]).is_ok()
        {
            std::thread::sleep(Duration::from_micros(10 * length as u64));
        }
    });
    let arguments = |more| with(&format!("grpc://{address}"), more);
    let up = arguments("--remote-timeout 2 --remote-upload");
    let down = arguments("--remote-timeout 2");
    expect_traffic(&project.tool(&up).exits(0), [0, 1], None);
    forget(&project);
    expect_traffic(&project.tool(&down).exits(0), [1, 0], None);
}

#[test]
fn an_interrupt_does_not_wait_for_the_server() {
    let project = unobserved(package(&[("quick", "", "")]));
    let Some(server) = Server::start(&project) else { return };
    server.signal("STOP");
    let mut command = project.tool_command(&server.json("--remote-timeout 60"));
    let mut tool = command.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::null()).spawn().unwrap();
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(tool.stdout.take().unwrap())).map(Result::unwrap);
    lines.find(|line| line.contains("test-started")).unwrap();
    Said::by(project.command("sh").args(["-c", &format!("kill -INT {}", tool.id())])).exits(0);
    let rest: String = lines.collect();
    assert!(rest.contains("run-finished") && !rest.contains("no answer"), "{rest}");
    assert_eq!(tool.wait().unwrap().code(), Some(130));

    // In an observed build, it first waits for the outputs of a unit.
    project.append("tests/quick.rs", "// Changed.");
    let mut tool = command.stderr(std::process::Stdio::piped()).spawn().unwrap();
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(tool.stderr.take().unwrap())).map(Result::unwrap);
    lines.find(|line| line.contains("Compiling")).unwrap();
    Said::by(project.command("sh").args(["-c", &format!("kill -INT {}", tool.id())])).exits(0);
    let ended = tool.wait_with_output().unwrap();
    assert!(!ended.status.success() && !String::from_utf8_lossy(&ended.stdout).contains("no answer"), "{ended:?}");
}

#[test]
fn a_blob_that_is_evicted_or_corrupt_costs_only_its_own_result() {
    let Some((project, server)) = uploaded() else { return };
    for (id, content) in [("app::small", "small".to_owned()), ("app::large", "x".repeat(LARGE))] {
        let place = server.place_of(&content);
        let check = |arguments: &str, uploads, warning| {
            let said = project.tool(arguments).exits(3);
            expect_verdicts(&said, &["app::bad", id]);
            expect_traffic(&said, [1, uploads], warning);
            forget(&project);
            said
        };
        fs::remove_file(&place).unwrap();
        fs::write(&place, content.to_uppercase()).unwrap();
        check(&server.json(""), 0, Some("does not match its digest"));

        // The result loses it after the server has vouched for it.
        let gateway = server.behind_gateway(json!({ "evict": place }));
        let only = format!("--test {}", id.trim_start_matches("app::"));
        let said = project.tool(&with(&format!("grpc://{}", gateway.address), &only)).exits(0);
        expect_ran(&said, &[id], "an eviction");
        expect_traffic(&said, [0, 0], Some("lost a part of a result"));
        forget(&project);

        // A server that notices gives no result, and an upload mends it.
        let said = check(&server.json("--remote-upload"), 1, None);
        expect_explained(&said, id, "remote cache: nothing differs, but its result was evicted");
        assert_eq!(fs::read_to_string(&place).unwrap(), content);
    }
}
