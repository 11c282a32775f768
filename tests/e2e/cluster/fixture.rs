//! The server that a test uses, and what a run said of it.

use crate::cache::remote::server::Server;
use crate::support::{Project, Said, has_namespaces};

/// By default, buildbox-casd runs actions as a root that may not map users.
pub(super) const CASD_PLATFORM: &str = "--remote-platform unixUID=1000 --remote-platform unixGID=1000";
/// The workers stay the same for as long as a test lasts.
pub(super) const PINNED: &str = "--remote-platform-pinned";

pub(super) struct Cluster {
    pub(super) url: String,
    /// `None` where a script has started it.
    pub(super) server: Option<Server>,
}

impl Cluster {
    /// `None` if the test has to be skipped.
    pub(super) fn start(project: &Project) -> Option<Self> {
        match std::env::var("RUNFILES_TEST_EXECUTOR") {
            Ok(url) => has_namespaces().then_some(Self { url, server: None }),
            Err(_) => own_server(project)
                .map(|server| Self { url: format!("grpc://{}", server.address), server: Some(server) }),
        }
    }

    /// The tool's arguments for explained JSON events, with this server.
    pub(super) fn json(&self, more: &str) -> String {
        let platform = if self.server.is_some() { CASD_PLATFORM } else { "--remote-queue-timeout 300" };
        format!("test --message-format json --explain --remote-executor {} {platform} {PINNED} {more}", self.url)
    }
}

pub(super) fn own_server(project: &Project) -> Option<Server> {
    has_namespaces().then(|| Server::executing(project, 4))?
}

/// The same arguments, for a server of the test's own or a gateway at this `address`.
pub(super) fn at(address: &str, more: &str) -> String {
    format!("test --message-format json --explain --remote-executor grpc://{address} {CASD_PLATFORM} {PINNED} {more}")
}

#[track_caller]
pub(super) fn ran_there(said: &Said, id: &str, status: &str) {
    let verdict = said.verdict(id);
    assert_eq!([&verdict["status"], &verdict["executor"]], [status, "remote"], "{id} in {said}");
}

#[track_caller]
pub(super) fn ran_here(said: &Said, id: &str, status: &str, why: &str) {
    let verdict = said.verdict(id);
    assert_eq!([&verdict["status"], &verdict["executor"]], [status, "local"], "{id} in {said}");
    let mut lines = verdict["explain"].as_array().unwrap().iter().map(|line| line.as_str().unwrap());
    assert!(lines.any(|line| line.starts_with("ran here: ") && line.contains(why)), "{id} in {said}");
}

/// Checks that there was no warning, or one with this text.
#[track_caller]
pub(super) fn warned(said: &Said, text: Option<&str>) {
    let warnings = said.events("warning");
    assert_eq!(warnings.len(), usize::from(text.is_some()), "{said}");
    assert!(text.is_none_or(|text| warnings[0]["message"].as_str().unwrap().contains(text)), "{said}");
}

pub(super) fn figure(said: &Said, name: &str) -> u64 {
    said.events("remote-execution")[0][name].as_u64().unwrap()
}

/// Waits until a test of the `project` runs below one of the `ancestors`, and gives its id and those of all above it.
pub(super) fn await_test(project: &Project, ancestors: &[u32]) -> Vec<u32> {
    let parent = |id: &u32| {
        let status = std::fs::read_to_string(format!("/proc/{id}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:\t")?.parse().ok())
    };
    let deps = project.root.join("target/debug/deps");
    for _ in 0..6_000 {
        let ids =
            std::fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let is_test = |id: &u32| {
            std::fs::read(format!("/proc/{id}/cmdline"))
                .is_ok_and(|line| line.starts_with(deps.as_os_str().as_encoded_bytes()))
        };
        let mut lines = ids.filter(is_test).map(|id| std::iter::successors(Some(id), parent).collect::<Vec<_>>());
        if let Some(line) = lines.find(|line| line.iter().any(|id| ancestors.contains(id))) {
            return line;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    panic!("no test began on a worker");
}
