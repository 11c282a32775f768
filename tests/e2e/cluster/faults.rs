//! A server's fault costs one warning and a bounded wait, and is never a verdict.

use std::net::TcpListener;
use std::process::{Command, Stdio};

use serde_json::json;

use super::fixture::{Cluster, at, await_test, figure, own_server, ran_here, ran_there, warned};
use crate::daily::fixture::Running;
use crate::sandbox::fixture::{target, workspace};
use crate::support::{Project, Said};

const PASSING: [&str; 3] = ["app::a", "app::b", "app::c"];

/// Three targets that pass and one that fails, each after so many `seconds`.
fn project(seconds: u32) -> Project {
    let project = workspace();
    let sleep = format!("std::thread::sleep(std::time::Duration::from_secs({seconds}));");
    project.write("app/input.txt", "the input");
    let read = format!(r#"{sleep} assert_eq!(fs::read("input.txt").unwrap(), b"the input");"#);
    ["a", "b", "c"].iter().for_each(|name| target(&project, name, "data = ['input.txt']", &read));
    target(&project, "fails", "data = ['input.txt']", &format!("{sleep} panic!()"));
    project
}

#[track_caller]
fn all_ran_here(said: Said, why: &str) {
    let said = said.exits(3);
    PASSING.iter().for_each(|id| ran_here(&said, id, "passed", "the remote executor failed"));
    ran_here(&said, "app::fails", "failed", "the remote executor failed");
    warned(&said, Some(why));
}

#[track_caller]
fn all_ran_there(said: Said) {
    let said = said.exits(3);
    PASSING.iter().for_each(|id| ran_there(&said, id, "passed"));
    ran_there(&said, "app::fails", "failed");
    warned(&said, None);
}

/// Runs the tool, and does something `meanwhile`.
fn while_running(project: &Project, arguments: &str, meanwhile: impl FnOnce()) -> Said {
    std::thread::scope(|scope| {
        let run = scope.spawn(|| project.tool(arguments));
        meanwhile();
        run.join().unwrap()
    })
}

#[test]
fn a_server_that_is_down_silent_or_unwilling_is_left() {
    let project = project(0);
    let Some(server) = own_server(&project) else { return };
    let run = |address: &str| project.tool(&at(address, "--remote-timeout 2 --remote-queue-timeout 1"));

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    all_ran_here(run(&address), "no answer in 2 s");
    drop(listener);
    all_ran_here(run(&address), "Connection refused");
    all_ran_here(
        run(&server.behind_gateway(json!({ "token": "Bearer a", "reader": "Bearer b" })).address),
        "refused the credentials",
    );

    let queue = server.behind_gateway(json!({ "queues": true }));
    all_ran_here(project.tool(&at(&queue.address, "--remote-queue-timeout 1")), "no worker took an action in 1 s");
    assert!(!queue.calls("CancelOperation").is_empty());
    let refusing =
        server.behind_gateway(json!({ "faults": { "Execute": vec![json!({ "code": "INVALID_ARGUMENT" }); 8] } }));
    all_ran_here(project.tool(&at(&refusing.address, "")), "on purpose (InvalidArgument)");
}

#[test]
fn an_action_that_the_server_refuses_costs_no_other() {
    let project = project(0);
    let Some(server) = own_server(&project) else { return };
    let refusal = json!({ "code": "INVALID_ARGUMENT" });
    let run = |faults: Vec<_>| {
        let gateway = server.behind_gateway(json!({ "faults": { "Execute": faults } }));
        project.tool(&at(&gateway.address, "--no-cache --remote-jobs 1"))
    };
    // It is sent once more without a timeout, which may have been above the server's limit.
    all_ran_there(run(vec![refusal.clone()]));
    let said = run(vec![refusal; 6]).exits(3);
    assert_eq!(figure(&said, "actions"), 1, "{said}");
    warned(&said, Some("something ran here instead"));
}

#[test]
fn a_server_that_hangs_or_is_killed_in_mid_test_is_left() {
    for (signal, why) in [("STOP", "no answer in"), ("KILL", "remote executor grpc://")] {
        let project = project(2);
        let Some(server) = own_server(&project) else { return };
        let said = while_running(&project, &at(&server.address, "--remote-timeout 4 -j 4"), || {
            await_test(&project, &[server.id()]);
            server.signal(signal);
        });
        all_ran_here(said, why);
    }
}

#[test]
fn a_killed_worker_changes_no_verdict() {
    let project = project(2);
    let Some(cluster) = Cluster::start(&project) else { return };
    let workers = std::env::var("RUNFILES_TEST_WORKERS").unwrap_or_default();
    let workers: Vec<u32> = workers.split_whitespace().map(|id| id.parse().unwrap()).collect();
    let tops = cluster.server.as_ref().map_or(workers, |server| vec![server.id()]);
    let said = while_running(&project, &cluster.json(""), || {
        let line = await_test(&project, &tops);
        // Under buildbox-casd, a worker is a child of the server.
        let top = line.iter().position(|id| tops.contains(id)).unwrap() - usize::from(cluster.server.is_some());
        let ids = Vec::from_iter(line[..=top].iter().rev().map(u32::to_string));
        Command::new("sh")
            .args(["-c", &format!("kill -KILL {}", ids.join(" "))])
            .stderr(Stdio::null())
            .status()
            .unwrap();
    });
    all_ran_there(said);
}

#[test]
fn an_evicted_input_is_sent_again_once() {
    let project = project(0);
    let Some(server) = own_server(&project) else { return };
    let evicting =
        |times| server.behind_gateway(json!({ "evict_inputs": server.place_of("the input"), "evictions": times }));
    all_ran_there(project.tool(&at(&evicting(1).address, "--no-cache --remote-jobs 1")));
    all_ran_here(project.tool(&at(&evicting(100).address, "--no-cache --remote-jobs 1")), "going on without");
}

#[test]
fn a_dropped_stream_is_followed_and_a_long_queue_is_waited_out() {
    let project = project(2);
    let Some(server) = crate::cache::remote::server::Server::executing(&project, 2) else { return };
    let dropped = vec![json!({ "code": "UNAVAILABLE", "after": 1 }); 4];
    let gateway = server.behind_gateway(json!({ "faults": { "Execute": dropped, "WaitExecution": [{ "code": "UNAVAILABLE" }, { "code": "INTERNAL" }] } }));
    let said = project.tool(&at(&gateway.address, "--remote-queue-timeout 1"));
    assert_eq!((gateway.calls("Execute").len(), figure(&said, "actions")), (4, 4), "{said}");
    assert_eq!(gateway.calls("WaitExecution").len(), 6);
    all_ran_there(said);
}

#[test]
fn ctrl_c_cancels_what_runs_there() {
    let project = project(600);
    let Some(server) = own_server(&project) else { return };
    let gateway = server.behind_gateway(json!({}));
    let mut running = Running::start(project.tool_command(&at(&gateway.address, "--remote-jobs 1")));
    let test = await_test(&project, &[server.id()])[0];
    running.interrupt();
    assert!(!running.until("Interrupted").contains("warning"));
    running.exits(130);
    assert_eq!((gateway.calls("Execute").len(), gateway.calls("CancelOperation").len()), (1, 1));
    let has_ended = |_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        !std::path::Path::new(&format!("/proc/{test}/exe")).exists()
    };
    assert!((0..6_000).any(has_ended), "the test went on");
}
