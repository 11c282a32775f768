//! Remote execution against one `buildbox-casd`: the time that it saves and costs, and the bytes that it sends.

mod empty_action;
mod relay;

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::disk;
use crate::measure::{median, run_to_files, time};
use crate::server::Server;
use crate::shell::Shell;
use crate::table::verdict;
use crate::work::events;
use crate::workspace::{Workspace, data_file};
use relay::Relay;

pub(crate) const HEADER: &str = "| Row | Work | Ours | Against | Figure | Limit |\n|---|---|--:|--:|--:|--:|";
pub(crate) const ROWS: [(&str, Row); 4] =
    [("cluster/sleep", sleep), ("cluster/action", action), ("cluster/edit", edit), ("cluster/files", files)];

const SLOTS: usize = 32;
const SLEEPERS: usize = 64;
const ACTIONS: usize = 100;
const FILES: usize = 100_000;

/// A function that measures one row, and returns the table's cells after the row's name.
pub(crate) type Row = fn(&Cluster<'_>, NonZeroUsize) -> Result<String>;

pub(crate) struct Cluster<'a> {
    shell: &'a Shell,
    server: Server,
    relay: Relay,
}

impl<'a> Cluster<'a> {
    /// Starts the server with an empty store.
    pub(crate) fn start(shell: &'a Shell, program: &Path) -> Result<Self> {
        let server = Server::executing(program, &shell.folder.join("server"), SLOTS)?;
        Ok(Self { shell, relay: Relay::to(&server.address)?, server })
    }

    fn prepared(&self, workspace: &Workspace) -> Result<PathBuf> {
        workspace.prepare(self.shell).map(|()| workspace.root(self.shell))
    }

    /// Runs `cargo` with these arguments in `root`. Returns the time that it took, and its standard output.
    fn timed(&self, root: &Path, arguments: &[&str]) -> Result<(Duration, String)> {
        let mut command = self.shell.command("cargo");
        let (status, time, [stdout, stderr]) =
            run_to_files(command.args(arguments).current_dir(root), self.shell, time)?;
        ensure!(status.success(), "`cargo {}` failed:\n{stderr}", arguments.join(" "));
        Ok((time, stdout))
    }

    /// Runs every target afresh through the server at `address`, and checks that all ran there.
    fn test(&self, root: &Path, address: &str, jobs: usize) -> Result<Duration> {
        let executor = format!("--remote-executor=grpc://{address}");
        let jobs = format!("--remote-jobs={jobs}");
        let platform = Server::PLATFORM.map(|(key, value)| format!("--remote-platform={key}={value}"));
        let own =
            ["runfiles", "test", "--no-cache", "--message-format=json", &executor, &jobs, &platform[0], &platform[1]];
        let (time, stdout) = self.timed(root, &own)?;
        let finished = events(&stdout, "test-finished")?;
        let is_remote = |event: &serde_json::Value| event["executor"] == "remote";
        ensure!(!finished.is_empty() && finished.iter().all(is_remote), "not every target ran on a worker:\n{stdout}");
        Ok(time)
    }

    /// Runs the tests through the relay, and returns the number of bytes that were sent to the server.
    fn sent(&self, root: &Path) -> Result<u64> {
        let before = self.relay.sent();
        self.test(root, &self.relay.address, SLOTS)?;
        Ok(self.relay.sent() - before)
    }

    /// Edits the test of a [`Workspace::Files`]. Returns the bytes that a run then sends, and the executable's size.
    fn sent_after_edit(&self, root: &Path) -> Result<(u64, u64)> {
        let source = root.join("tests/reads.rs");
        let text = fs::read_to_string(&source)?;
        disk::write(&source, &format!("{text}#[test] fn added() {{}}\n"))?;
        let staged = self
            .sent(root)
            .and_then(|sent| Ok((sent, self.timed(root, &["test", "--no-run", "--message-format=json"])?.1)));
        disk::write(&source, &text)?;
        let (sent, stdout) = staged?;
        let messages = stdout.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
        let executable = messages.filter_map(|message| message["executable"].as_str().map(PathBuf::from)).next_back();
        Ok((sent, executable.context("Cargo named no executable")?.metadata()?.len()))
    }
}

/// Times targets that sleep, against `cargo test`. `cargo test` takes two minutes, so it is run only once.
fn sleep(cluster: &Cluster<'_>, runs: NonZeroUsize) -> Result<String> {
    let root = cluster.prepared(&Workspace::Sleepers(SLEEPERS))?;
    let ours =
        (0..runs.get()).map(|_| cluster.test(&root, &cluster.server.address, SLOTS)).collect::<Result<Vec<_>>>()?;
    let [first, ours, against] =
        [ours[0], median(ours), cluster.timed(&root, &["test"])?.0].map(|time| time.as_secs_f64());
    let work = format!("{SLEEPERS} targets that sleep 2 s, {SLOTS} slots");
    let ratio = ours / against;
    Ok(format!(
        "{work} | {ours:.2} s; the first run {first:.2} s | {against:.1} s | {ratio:.3} | 0.1{}",
        verdict(ratio, 0.1)
    ))
}

/// Measures the time per action. It divides a whole command's time by its actions, so the tool's start counts too.
fn action(cluster: &Cluster<'_>, runs: NonZeroUsize) -> Result<String> {
    let root = cluster.prepared(&Workspace::Targets(ACTIONS))?;
    let address = &cluster.server.address;
    cluster.test(&root, address, 1)?;
    let mut ours = Vec::new();
    let mut empty = Vec::new();
    for _ in 0..runs.get() {
        ours.push(cluster.test(&root, address, 1)?);
        let start = Instant::now();
        empty_action::run(address, ACTIONS)?;
        empty.push(start.elapsed());
    }
    let [ours, empty] = [ours, empty].map(|times| median(times).as_secs_f64() * 1e3 / ACTIONS as f64);
    let work = "a trivial target, against an empty action";
    let more = ours - empty;
    Ok(format!("{work} | {ours:.1} ms | {empty:.1} ms | {more:.1} ms more | 50 ms more{}", verdict(more, 50.0)))
}

fn edit(cluster: &Cluster<'_>, _: NonZeroUsize) -> Result<String> {
    let root = cluster.prepared(&Workspace::Files(1_000))?;
    cluster.sent(&root)?;
    let (sent, executable) = cluster.sent_after_edit(&root)?;
    let more = (sent as f64 - executable as f64) / 1e3;
    let work = "bytes sent after a one-line edit, against its executable";
    Ok(format!("{work} | {sent} | {executable} | {more:.0} kB more | 100 kB more{}", verdict(more, 100.0)))
}

/// Checks that no data file is sent twice. The relay counts how often the text of data files passes it.
fn files(cluster: &Cluster<'_>, _: NonZeroUsize) -> Result<String> {
    let root = cluster.prepared(&Workspace::Files(FILES))?;
    ensure!(fs::read_to_string(root.join(data_file(0)))?.starts_with(relay::DATA), "the data has changed its text");
    let before = cluster.relay.data_files();
    let start = Instant::now();
    cluster.sent(&root)?;
    let first = cluster.relay.data_files() - before;
    let seconds = start.elapsed().as_secs_f64();
    let (sent, executable) = cluster.sent_after_edit(&root)?;
    let again = cluster.relay.data_files() - before - first + first.saturating_sub(FILES as u64);
    let more = (sent as f64 - executable as f64) / 1e3;
    Ok(format!(
        "{FILES} data files: a first run, and one after an edit | {first} files in {seconds:.1} s, then {more:.0} kB more than the executable | | {again} sent twice | 0{}",
        verdict(again as f64, 0.0)
    ))
}
