//! A workspace in a temporary folder, and what the tool printed in it.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use serde_json::Value;

pub(crate) const TOOL: &str = env!("CARGO_BIN_EXE_tool-under-test");

/// Runs the command in its arguments with namespaces refused, as Docker does.
#[cfg(target_os = "linux")]
pub(crate) const WITHOUT_NAMESPACES: &str = env!("CARGO_BIN_EXE_without-namespaces");

/// A folder of this repository.
pub(crate) fn repository(path: &str) -> PathBuf {
    // Under Wine, this adds the drive.
    std::path::absolute(Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)).unwrap()
}

/// The Cargo that runs these tests, which `.ci/elsewhere` sets to another than the one that built them.
pub(crate) fn cargo() -> PathBuf {
    std::env::var_os("CARGO").unwrap_or_else(|| env!("CARGO").into()).into()
}

/// Whether that Cargo is of version 1.`minor` or later, as a test's `purpose` needs; it is skipped if not.
#[track_caller]
pub(crate) fn has_cargo(minor: u32, purpose: &str) -> bool {
    let version = Said::by(Command::new(cargo()).arg("--version")).exits(0).stdout;
    let is_new = version.split('.').nth(1).unwrap().parse::<u32>().unwrap() >= minor;
    if !is_new {
        skipped(&format!("it needs Cargo 1.{minor} for {purpose}"));
    }
    is_new
}

/// Whether each unit has a folder of its own, so that the build folder has no `deps`.
pub(crate) fn is_new_layout() -> bool {
    std::env::var_os("CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT").is_some()
}

/// Says that the calling test could not run here, in a way that the harness does not capture.
/// Where `RUNFILES_TEST_MAY_SKIP` is set, as in CI, a test that it does not name fails instead.
#[track_caller]
pub(crate) fn skipped(why: &str) {
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    if let Ok(excused) = std::env::var("RUNFILES_TEST_MAY_SKIP") {
        assert!(excused.split_whitespace().any(|name| name == test), "this test may not be skipped here, but {why}");
    }
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: {why}");
}

/// Calls `attempt` with ever more seconds for a timeout, until it says that what had to come before the timeout did.
#[track_caller]
pub(crate) fn with_enough_time(attempt: impl FnMut(u64) -> bool) {
    assert!([1, 4, 16, 64].into_iter().any(attempt), "the timeout always came first");
}

/// Whether this machine gives any user the namespaces that the sandbox needs. It asks `unshare`
/// and not the tool, so that a fault in the tool cannot turn its tests off.
pub(crate) fn namespaces_work() -> bool {
    static WORKS: OnceLock<bool> = OnceLock::new();
    let works = || succeeds(Command::new("unshare").args(["-rmnpf", "--mount-proc", "true"]));
    cfg!(target_os = "linux") && *WORKS.get_or_init(works)
}

/// [`namespaces_work`], for a test that is skipped without them.
pub(crate) fn has_namespaces() -> bool {
    if !namespaces_work() {
        skipped("user namespaces do not work here");
    }
    namespaces_work()
}

/// Whether this process may trace its children, as the kernel tells it; a test is skipped if not.
pub(crate) fn can_trace() -> bool {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let works = cfg!(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))
        && read("/proc/self/status").contains("TracerPid:\t0\n")
        && read("/proc/sys/kernel/yama/ptrace_scope").trim() < "2";
    if !works {
        skipped("ptrace is not available here");
    }
    works
}

/// Whether the best backend here learns which names a run sought; a test is skipped if not.
#[cfg(target_os = "linux")]
pub(crate) fn tells_names() -> bool {
    let works = !namespaces_work() || fs::File::options().read(true).write(true).open("/dev/fuse").is_ok();
    if !works {
        skipped("this user may not use FUSE");
    }
    works
}

/// Each backend that hides files and works here. A test that lacks one says so.
pub(crate) fn backends() -> Vec<&'static str> {
    let all = [("namespace", has_namespaces()), ("trace", can_trace())];
    all.into_iter().filter(|(_, works)| *works).map(|(name, _)| name).collect()
}

/// Whether the git program is here; a test is skipped if not.
pub(crate) fn has_git() -> bool {
    let works = succeeds(Command::new("git").arg("--version"));
    if !works {
        skipped("git is not installed");
    }
    works
}

/// `text` with the separator that this system has in paths.
pub(crate) fn native(text: &str) -> String {
    text.replace('/', std::path::MAIN_SEPARATOR_STR)
}

pub(crate) fn succeeds(command: &mut Command) -> bool {
    command.output().is_ok_and(|output| output.status.success())
}

pub(crate) struct Project {
    /// Holds the workspace, and whatever a test needs beside it.
    pub(crate) outside: PathBuf,
    pub(crate) root: PathBuf,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "it is held until the test ends"))]
    folder: Arc<tempfile::TempDir>,
}

impl Project {
    /// Lays out files, each after a line `-- PATH`. `$REPOSITORY` in them stands for this repository.
    pub(crate) fn new(files: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        // On Windows that would give a kind of path that no user types.
        let outside = if cfg!(windows) { folder.path().to_owned() } else { folder.path().canonicalize().unwrap() };
        let project = Self { root: outside.join("w"), outside, folder: Arc::new(folder) };
        project.add(files);
        project
    }

    /// Another workspace at this `path` from the folder that holds this one. They share a cache.
    #[cfg(target_os = "linux")]
    pub(crate) fn beside(&self, path: &str) -> Self {
        Self { outside: self.outside.clone(), root: self.outside.join(path), folder: Arc::clone(&self.folder) }
    }

    pub(crate) fn add(&self, files: &str) {
        let files = format!("\n{files}").replace("$REPOSITORY", &repository("").to_string_lossy().replace('\\', "/"));
        for file in files.split("\n-- ").skip(1) {
            let (path, text) = file.split_once('\n').unwrap_or((file, ""));
            self.write(path, format!("{}\n", text.trim_end_matches('\n')));
        }
    }

    pub(crate) fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    /// Writes a shell script that can be run.
    #[cfg(unix)]
    pub(crate) fn script(&self, path: &str, text: &str) {
        self.write(path, format!("#!/bin/sh\n{text}\n"));
        fs::set_permissions(self.root.join(path), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    pub(crate) fn append(&self, path: &str, text: &str) {
        self.write(path, format!("{}{text}\n", self.read(path)));
    }

    /// A command in the workspace, with none of the variables that would steer it from outside.
    pub(crate) fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        // A shell in a build would look at the folders that these name.
        command.current_dir(&self.root).env_remove("PWD").env_remove("OLDPWD");
        let steering = ["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_BIN_", "CARGO_TARGET_", "CARGO_BUILD_", "CARGO_TERM_"];
        let steering = steering.into_iter().chain(["CARGO_RUNFILES_", "RUNFILES_", "TEST_", "GITHUB_", "OUT_DIR"]);
        for prefix in steering {
            for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        // Our own build folder changes while tests run.
        if let Some(folders) = std::env::var_os("LD_LIBRARY_PATH") {
            let others =
                std::env::split_paths(&folders).filter(|folder| !folder.starts_with(Path::new(TOOL).parent().unwrap()));
            command.env("LD_LIBRARY_PATH", std::env::join_paths(others).unwrap());
        }
        command.env("CARGO_RUNFILES_CACHE_DIR", self.outside.join("cache")).env("CARGO_INCREMENTAL", "0");
        command
    }

    /// Gives `command` the folder `home` beside the workspace for the user's home. Cargo and rustup keep their own.
    #[cfg(target_os = "linux")]
    pub(crate) fn move_home<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        for (name, usual) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
            command
                .env(name, std::env::var_os(name).unwrap_or_else(|| std::env::home_dir().unwrap().join(usual).into()));
        }
        command.env("HOME", self.outside.join("home"))
    }

    /// The tool with these arguments, apart by spaces.
    pub(crate) fn tool_command(&self, arguments: &str) -> Command {
        let mut command = self.command(TOOL);
        command.args(arguments.split_whitespace());
        command
    }

    pub(crate) fn tool(&self, arguments: &str) -> Said {
        Said::by(&mut self.tool_command(arguments))
    }

    /// The tool, after the shell command `first` has changed what it inherits.
    #[cfg(unix)]
    pub(crate) fn tool_after(&self, first: &str, arguments: &str) -> Said {
        let mut command = self.command("bash");
        Said::by(
            command.args(["-c", &format!("{first} && exec \"$@\""), "bash", TOOL]).args(arguments.split_whitespace()),
        )
    }

    pub(crate) fn cargo(&self, arguments: &str) -> Said {
        Said::by(self.command(cargo()).args(arguments.split_whitespace()))
    }
}

pub(crate) struct Said {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Said {
    pub(crate) fn by(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "expected {text:?} in {self}");
        self
    }

    #[track_caller]
    pub(crate) fn never_says(self, text: &str) -> Self {
        assert!(!self.stdout.contains(text) && !self.stderr.contains(text), "did not expect {text:?} in {self}");
        self
    }

    /// The JSON events of one kind. Every line of standard output has to be JSON.
    pub(crate) fn events(&self, kind: &str) -> Vec<Value> {
        let events = self.stdout.lines().map(|line| serde_json::from_str::<Value>(line).expect(line));
        events.filter(|event| event["event"] == kind).collect()
    }

    /// The `test-finished` event of a target.
    #[track_caller]
    pub(crate) fn verdict(&self, id: &str) -> Value {
        let found = self.events("test-finished").into_iter().find(|event| event["id"] == id);
        found.unwrap_or_else(|| panic!("no verdict on {id} in {self}"))
    }
}

impl std::fmt::Display for Said {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "\n--- status {:?}\n--- stdout\n{}--- stderr\n{}", self.code, self.stdout, self.stderr)
    }
}
