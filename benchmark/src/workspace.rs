//! The workspaces that are measured, and how the generated ones are made.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::archive::Archive;
use crate::disk;
use crate::shell::{self, Shell};

#[derive(Clone, PartialEq)]
pub(crate) enum Workspace {
    /// This many trivial test targets, five to a crate.
    Targets(usize),
    /// This many test targets that each sleep for 2 s.
    #[cfg_attr(not(feature = "remote-cache"), expect(dead_code))]
    Sleepers(usize),
    /// One test that declares this many small files.
    Files(usize),
    /// This many small libraries, in groups whose members each depend on the one before.
    Libraries(usize),
    /// An empty library, and one pinned archive.
    Archive(Archive),
    Given(PathBuf),
}

/// The folder that holds the data of [`Workspace::Files`].
pub(crate) const DATA: &str = "data";

/// Raise this when what is generated changes, so that kept workspaces are made again.
const VERSION: &str = "1";
const TARGETS_IN_CRATE: usize = 5;
const LIBRARIES_IN_GROUP: usize = 10;
const FILES_IN_FOLDER: usize = 1_000;
const PROFILE: &str = "[profile.dev]\ndebug = false\nincremental = false\n";
const TRIVIAL_TEST: &str = "#[test]\nfn adds() {\n    assert_eq!(std::hint::black_box(1) + 1, 2);\n}\n";

impl Workspace {
    pub(crate) fn root(&self, shell: &Shell) -> PathBuf {
        match self {
            Self::Targets(count) => shell.folder.join(format!("workspaces/targets-{count}")),
            Self::Sleepers(count) => shell.folder.join(format!("workspaces/sleepers-{count}")),
            Self::Libraries(count) => shell.folder.join(format!("workspaces/libraries-{count}")),
            Self::Files(count) => shell.folder.join(format!("workspaces/files-{count}")),
            Self::Archive(Archive { compression, megabytes }) => {
                shell.folder.join(format!("workspaces/{compression}-{megabytes}"))
            }
            Self::Given(root) => root.clone(),
        }
    }

    /// How many targets a run must report, where that is known.
    pub(crate) fn targets(&self) -> Option<usize> {
        match self {
            Self::Targets(count) | Self::Sleepers(count) => Some(*count),
            Self::Files(_) => Some(1),
            Self::Libraries(_) | Self::Archive(_) | Self::Given(_) => None,
        }
    }

    /// Generates the workspace unless it was kept, and builds its tests.
    pub(crate) fn prepare(&self, shell: &Shell) -> Result<()> {
        let root = self.root(shell);
        match self {
            Self::Targets(count) => generate(&root, || Ok(crates(count / TARGETS_IN_CRATE)))?,
            Self::Sleepers(count) => generate(&root, || Ok(sleepers(*count)))?,
            Self::Files(count) => generate(&root, || Ok(test_with_data(*count)))?,
            Self::Archive(archive) => generate(&root, || Ok(pinning(&archive.pack(&root, shell)?)))?,
            // These are never tested, and their row starts with an empty build folder.
            Self::Libraries(count) => return generate(&root, || Ok(libraries(*count))),
            Self::Given(_) => {}
        }
        shell::stdout(shell.command("cargo").args(["test", "--no-run"]).current_dir(root))?;
        Ok(())
    }
}

impl fmt::Display for Workspace {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Targets(count) | Self::Sleepers(count) => write!(out, "{count} targets"),
            Self::Libraries(count) => write!(out, "{count} libraries"),
            Self::Files(count) => write!(out, "{count} files"),
            Self::Archive(Archive { compression, megabytes }) => write!(out, "{megabytes} MB in {compression}"),
            Self::Given(root) => write!(out, "{}", root.file_name().unwrap_or(root.as_os_str()).display()),
        }
    }
}

/// The path of a data file, from the workspace's root.
pub(crate) fn data_file(index: usize) -> String {
    format!("{DATA}/{:03}/{:03}.txt", index / FILES_IN_FOLDER, index % FILES_IN_FOLDER)
}

fn generate<Files: Iterator<Item = (String, String)>>(
    root: &Path,
    files: impl FnOnce() -> Result<Files>,
) -> Result<()> {
    // The marker is written last, so that a workspace from an interrupted run is not taken for complete.
    let marker = root.with_extension("version");
    if root.is_dir() && fs::read_to_string(&marker).is_ok_and(|version| version == VERSION) {
        return Ok(());
    }
    disk::remove(&marker)?;
    disk::remove(root)?;
    for (path, text) in files()? {
        disk::write(&root.join(path), &text)?;
    }
    disk::write(&marker, VERSION)
}

fn crates(count: usize) -> impl Iterator<Item = (String, String)> {
    let root = format!("[workspace]\nmembers = [\"crates/*\"]\nresolver = \"3\"\n\n{PROFILE}");
    let members = (0..count).flat_map(|index| {
        let name = format!("crate{index:03}");
        let manifest = (format!("crates/{name}/Cargo.toml"), package(&name) + "\n[lib]\ndoctest = false\n");
        let library = (format!("crates/{name}/src/lib.rs"), TRIVIAL_TEST.to_owned());
        let tests = (1..TARGETS_IN_CRATE)
            .map(move |test| (format!("crates/{name}/tests/test{test}.rs"), TRIVIAL_TEST.to_owned()));
        [manifest, library].into_iter().chain(tests)
    });
    [("Cargo.toml".to_owned(), root)].into_iter().chain(members)
}

fn libraries(count: usize) -> impl Iterator<Item = (String, String)> {
    let root = format!("[workspace]\nmembers = [\"crates/*\"]\nresolver = \"3\"\n\n{PROFILE}");
    let members = (0..count).flat_map(|index| {
        let (dependency, source) = match index % LIBRARIES_IN_GROUP {
            0 => (String::new(), format!("pub const NUMBER: usize = {index};\n")),
            _ => (
                format!("[dependencies]\nbelow = {{ package = \"lib{0}\", path = \"../lib{0}\" }}\n", index - 1),
                "pub const NUMBER: usize = below::NUMBER + 1;\n".to_owned(),
            ),
        };
        let manifest = package(&format!("lib{index}")) + &dependency;
        [(format!("crates/lib{index}/Cargo.toml"), manifest), (format!("crates/lib{index}/src/lib.rs"), source)]
    });
    [("Cargo.toml".to_owned(), root)].into_iter().chain(members)
}

fn sleepers(count: usize) -> impl Iterator<Item = (String, String)> {
    let test = |index| {
        format!("#[test]\nfn sleeps_{index}() {{\n    std::thread::sleep(std::time::Duration::from_secs(2));\n}}\n")
    };
    let tests = (0..count).map(move |index| (format!("tests/test{index}.rs"), test(index)));
    [("Cargo.toml".to_owned(), format!("{}\n[workspace]\n\n{PROFILE}", package("sleepers")))].into_iter().chain(tests)
}

fn test_with_data(count: usize) -> impl Iterator<Item = (String, String)> {
    let manifest = format!(
        "{}\n[package.metadata.runfiles.tests]\ndata = [\"{DATA}\"]\n\n[workspace]\n\n{PROFILE}",
        package("files")
    );
    let test = format!("#[test]\nfn reads() {{\n    std::fs::read(\"{}\").unwrap();\n}}\n", data_file(count - 1));
    let data = (0..count).map(|index| (data_file(index), format!("This is file {index}.\n")));
    [("Cargo.toml".to_owned(), manifest), ("tests/reads.rs".to_owned(), test)].into_iter().chain(data)
}

fn pinning(table: &str) -> impl Iterator<Item = (String, String)> + use<> {
    let manifest = format!("{}\n[workspace]\n\n{table}\n{PROFILE}", package("pins"));
    [("Cargo.toml".to_owned(), manifest), ("src/lib.rs".to_owned(), String::new())].into_iter()
}

fn package(name: &str) -> String {
    format!("[package]\nname = \"{name}\"\nversion = \"0.0.0\"\nedition = \"2024\"\n")
}
