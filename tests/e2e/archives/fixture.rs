//! Archives made byte by byte, and a package that pins them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use crate::support::{Project, Said};

pub(super) enum Entry<'a> {
    File(&'a str, &'a str),
    Program(&'a str, &'a str),
    Symlink(&'a str, &'a str),
    HardLink(&'a str, &'a str),
}

/// A tar file with exactly these names, which a library would refuse to write when they are bad.
pub(super) fn tar(entries: &[Entry]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for entry in entries {
        let (name, mode, kind, body, link) = match *entry {
            Entry::File(name, body) => (name, "0000644", "0", body, ""),
            Entry::Program(name, body) => (name, "0000755", "0", body, ""),
            Entry::HardLink(name, link) => (name, "0000644", "1", "", link),
            Entry::Symlink(name, link) => (name, "0000777", "2", "", link),
        };
        assert!(name.len() < 100 && link.len() < 100, "too long for a plain header");
        let mut header = [0; 512];
        let size = format!("{:011o}", body.len());
        let numbers = [(100, mode), (108, "0000000"), (116, "0000000"), (124, &size), (136, "00000000001")];
        let texts = [(0, name), (148, "        "), (156, kind), (157, link), (257, "ustar"), (263, "00")];
        for (at, text) in numbers.into_iter().chain(texts) {
            header[at..at + text.len()].copy_from_slice(text.as_bytes());
        }
        let sum: u32 = header.iter().copied().map(u32::from).sum();
        header[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
        bytes.extend(header.into_iter().chain(body.bytes()));
        bytes.resize(bytes.len().next_multiple_of(512), 0);
    }
    bytes.resize(bytes.len() + 1024, 0);
    bytes
}

/// A tar file that holds `word.txt`.
pub(super) fn word(text: &str) -> Vec<u8> {
    tar(&[Entry::File("word.txt", text)])
}

/// The bytes as `program` compresses them, if this machine has it.
pub(super) fn compressed(program: &str, bytes: &[u8]) -> Option<Vec<u8>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let Ok(output) = Command::new(program).arg("-c").stdin(file.reopen().unwrap()).output() else {
        crate::support::skipped(&format!("`{program}` is not installed"));
        return None;
    };
    assert!(output.status.success(), "{output:?}");
    Some(output.stdout)
}

pub(super) fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// The table of an archive.
pub(super) fn pin(name: &str, urls: &[&str], bytes: &[u8]) -> String {
    format!("[workspace.metadata.runfiles.archive.{name}]\nurls = {urls:?}\nsha256 = \"{}\"\n", sha256(bytes))
}

/// A package `app` with an empty library, and these tables.
pub(super) fn package(tables: &str) -> Project {
    let project = Project::new("-- src/lib.rs");
    declare(&project, tables);
    project
}

/// Replaces the tables of a [`package`].
pub(super) fn declare(project: &Project, tables: &str) {
    let head = "[package]\nname = \"app\"\nedition = \"2024\"\n[lib]\ntest = false\ndoctest = false\n";
    project.write("Cargo.toml", format!("{head}[workspace]\n[profile.dev]\ndebug = false\n{tables}\n"));
}

/// The tool, with no proxy between it and loopback.
pub(super) fn command(project: &Project, arguments: &str) -> Command {
    let mut command = project.tool_command(arguments);
    for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy", "http_timeout", "cargo_net_offline"] {
        command.env_remove(name).env_remove(name.to_uppercase());
    }
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("CARGO_HTTP_")) {
        command.env_remove(name);
    }
    // The user's git configuration may name a proxy.
    for (name, folder) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
        command.env(name, std::env::var_os(name).unwrap_or_else(|| std::env::home_dir().unwrap().join(folder).into()));
    }
    command.env("HOME", &project.outside).env_remove("XDG_CONFIG_HOME").env("GIT_CONFIG_NOSYSTEM", "1");
    command
}

pub(super) fn tool(project: &Project, arguments: &str) -> Said {
    Said::by(&mut command(project, arguments))
}

pub(super) fn start(project: &Project, arguments: &str) -> Child {
    command(project, arguments).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
}

/// The folders of all installed archives.
pub(super) fn installations(project: &Project) -> Vec<PathBuf> {
    let entries = fs::read_dir(project.outside.join("cache/archives-v1")).into_iter().flatten().flatten();
    let is_digest = |name: &str| name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    entries.filter(|entry| is_digest(&entry.file_name().to_string_lossy())).map(|entry| entry.path()).collect()
}

/// Everything called `name` below a folder. Links are not followed.
pub(super) fn named(folder: &Path, name: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        found.extend((entry.file_name() == name).then(|| entry.path()));
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(named(&entry.path(), name));
        }
    }
    found
}

/// The one file called `name` in the installed archives.
#[track_caller]
pub(super) fn member(project: &Project, name: &str) -> PathBuf {
    let found: Vec<_> = installations(project).iter().flat_map(|folder| named(folder, name)).collect();
    assert_eq!(found.len(), 1, "{name}: {found:?}");
    found[0].clone()
}

#[track_caller]
pub(super) fn text(project: &Project, name: &str) -> String {
    fs::read_to_string(member(project, name)).unwrap()
}

#[track_caller]
pub(super) fn wait_for(what: &str, mut happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !happened() {
        // Only a fault takes this long.
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}
