//! A workspace whose binary prints its stamp, and Cargo and git cut off from the user's configuration.
//!
//! All fixtures of one feature share a build folder, so that git2 and vergen are compiled once. That hides no stale
//! stamp: a fixture has the folder to itself while it lives, starts with its own packages cleaned out, and is edited
//! in place.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use serde_json::Value;

use crate::support::{self, Project, Said, repository};

pub(super) const ORIGIN: &str = "https://github.com/acme/shop";
/// The `repository` in the package's manifest.
pub(super) const PUBLISHED: &str = "https://github.com/acme/published";

const FILES: &str = r#"
-- Cargo.toml
[workspace]
members = ["app", "links"]
resolver = "3"
-- notes.txt
Outside every package.
-- app/notes.txt
Inside the package, and no source.
-- app/Cargo.toml
[package]
name = "app"
version = "1.2.3"
edition = "2024"
repository = "https://github.com/acme/published"
[features]
extra = []
[dependencies]
links = { version = "0.1.0", path = "../links" }
cargo-runfiles-build-info = { version = "*", path = "$REPOSITORY/build-info" }
[build-dependencies]
cargo-runfiles-build-info = { version = "*", path = "$REPOSITORY/build-info", features = ["$FEATURE"] }
-- app/build.rs
fn main() { build_info::stamp(); }
-- app/src/main.rs
build_info::embed!();
fn main() {
    println!("github_commit_url={}", links::github().as_deref().unwrap_or("None"));
    println!("commit_url={}", build_info::commit_url().as_deref().unwrap_or("None"));
    let info = match build_info::get() {
        Ok(info) => info,
        Err(error) => return println!("error={}", error.to_string().replace('\n', " ")),
    };
    macro_rules! print_fields { ($($name:ident)*) => { $(println!("{}={}", stringify!($name), info.$name);)* } }
    print_fields!(seconds_since_epoch unsafe_workspace host user version repo_dirty git_commit git_branch git_tracking
        git_remote_url git_commit_author git_commit_seconds_since_epoch package_name git_describe target profile
        rustc_version);
    println!("features={}", info.features.join(","));
    println!("settings={}", info.settings.len());
    println!("short_revision={}", info.short_revision().as_deref().unwrap_or("None"));
}
-- links/notes.txt
Inside a path dependency, and no source.
-- links/Cargo.toml
[package]
name = "links"
version = "0.1.0"
edition = "2024"
[dependencies]
cargo-runfiles-build-info = { version = "*", path = "$REPOSITORY/build-info" }
-- links/src/lib.rs
pub fn github() -> Option<String> { build_info::github_commit_url() }
"#;

/// What a build has for reading the repository.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reader {
    /// `stamp-lite` and the git program.
    Program,
    /// `stamp` with no git program on `PATH`.
    Git2,
    /// `stamp` and the git program.
    Both,
    /// `stamp-lite` with no git program on `PATH`.
    Neither,
}

pub(super) struct Fixture {
    pub(super) project: Project,
    /// Variables for Cargo.
    pub(super) variables: BTreeMap<&'static str, String>,
    shared: PathBuf,
    /// The `PATH` of builds.
    path: OsString,
    _lock: File,
}

impl Fixture {
    /// The workspace, in no repository.
    pub(super) fn new(reader: Reader) -> Self {
        let feature = if matches!(reader, Reader::Git2 | Reader::Both) { "stamp" } else { "stamp-lite" };
        let shared = Path::new(env!("CARGO_TARGET_TMPDIR")).join(feature);
        fs::create_dir_all(&shared).unwrap();
        let lock = File::create(shared.join("lock")).unwrap();
        lock.lock().unwrap();

        lay_out_cargo_home(&shared.join("cargo-home"));
        let path = match reader {
            Reader::Program | Reader::Both => env::var_os("PATH").unwrap(),
            Reader::Git2 | Reader::Neither => link_all_but_git(shared.join("no-git")).into(),
        };
        let project = Project::new(&FILES.replace("$FEATURE", feature));
        project.write("Cargo.lock", fs::read(repository("Cargo.lock")).unwrap());
        let fixture = Self { project, variables: BTreeMap::new(), shared, path, _lock: lock };
        fixture.cargo("update --workspace --offline").exits(0);
        fixture.clean("dev");
        fixture
    }

    /// The workspace, committed, with a remote.
    pub(super) fn committed(reader: Reader) -> Self {
        let fixture = Self::new(reader);
        fixture.git("init");
        fixture.git(&format!("remote add origin {ORIGIN}"));
        fixture.commit();
        fixture
    }

    pub(super) fn commit(&self) {
        self.git("add --all");
        self.git("commit --allow-empty --message change");
    }

    /// Goes on in another folder, named from the one that holds the workspace.
    pub(super) fn enter(&mut self, folder: &str) {
        self.project.root = self.project.outside.join(folder);
        fs::create_dir_all(&self.project.root).unwrap();
    }

    /// Removes what was built of the fixture's own packages.
    pub(super) fn clean(&self, profile: &str) {
        self.cargo(&format!("clean --offline -p app -p links --profile {profile}")).exits(0);
    }

    #[track_caller]
    pub(super) fn build(&self) -> Stamp {
        self.build_with("")
    }

    #[track_caller]
    pub(super) fn build_with(&self, options: &str) -> Stamp {
        let said = self.cargo(&format!("build --message-format json-render-diagnostics {options}")).exits(0);
        let messages = said.stdout.lines().map(|line| serde_json::from_str::<Value>(line).expect(line));
        let artifacts: Vec<_> = messages.filter(|message| message["reason"] == "compiler-artifact").collect();
        let executable = artifacts.iter().find_map(|artifact| artifact["executable"].as_str()).unwrap();
        let compiled = artifacts.iter().filter(|artifact| artifact["fresh"] == false);
        let compiled = compiled.map(|artifact| artifact["target"]["name"].as_str().unwrap().to_owned()).collect();
        Stamp { compiled, ..Stamp::printed_by(Path::new(executable)) }
    }

    pub(super) fn cargo(&self, arguments: &str) -> Said {
        let mut command = self.command(support::cargo(), arguments);
        command.env("PATH", &self.path).env("CARGO_HOME", self.shared.join("cargo-home"));
        command.env("CARGO_TARGET_DIR", self.shared.join("target")).env("CARGO_PROFILE_DEV_DEBUG", "false");
        Said::by(command.envs(&self.variables))
    }

    /// What git prints, which has to succeed.
    #[track_caller]
    pub(super) fn git(&self, arguments: &str) -> String {
        Said::by(&mut self.command("git", arguments)).exits(0).stdout.trim_end().to_owned()
    }

    /// What git prints, if it succeeds.
    pub(super) fn ask_git(&self, arguments: &str) -> Option<String> {
        let said = Said::by(&mut self.command("git", arguments));
        (said.code == Some(0)).then(|| said.stdout.trim_end().to_owned())
    }

    pub(super) fn command(&self, program: impl AsRef<Path>, arguments: &str) -> Command {
        let mut command = self.project.command(program);
        command.args(arguments.split_whitespace());
        for (name, _) in env::vars_os() {
            let steering = ["GIT_", "BUILD_INFO_", "VERGEN_", "XDG_CONFIG_", "SOURCE_DATE_EPOCH", "CARGO_PROFILE_"];
            if steering.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        let home = self.project.outside.join("home");
        if fs::create_dir(&home).is_ok() {
            let config = "[user]\nname = Test \\\"Q\\\" Author\nemail = author@example.com\n\
                          [init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n";
            fs::write(home.join(".gitconfig"), config).unwrap();
        }
        command.env("RUSTUP_HOME", users_folder("RUSTUP_HOME", ".rustup"));
        command.env("HOME", home).env("GIT_CONFIG_NOSYSTEM", "1");
        command
    }
}

/// What a binary printed, and what was compiled to get it.
#[derive(Debug)]
pub(super) struct Stamp {
    pub(super) fields: BTreeMap<String, String>,
    /// Names of Cargo's targets.
    pub(super) compiled: Vec<String>,
    pub(super) bytes: Binary,
}

impl Stamp {
    pub(super) fn printed_by(executable: &Path) -> Self {
        let said = Said::by(&mut Command::new(executable)).exits(0);
        let fields = said.stdout.lines().map(|line| line.split_once('=').expect(line));
        let fields = fields.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        Self { fields, compiled: Vec::new(), bytes: Binary(fs::read(executable).unwrap()) }
    }

    #[track_caller]
    pub(super) fn has(&self, field: &str, value: &str) -> &Self {
        assert_eq!(self.fields.get(field).map(String::as_str), Some(value), "{field} in {self:#?}");
        self
    }
}

#[derive(PartialEq)]
pub(super) struct Binary(Vec<u8>);

impl Binary {
    pub(super) fn holds(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.0).contains(text)
    }
}

impl std::fmt::Debug for Binary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

fn users_folder(variable: &str, default: &str) -> PathBuf {
    env::var_os(variable).map_or_else(|| env::home_dir().unwrap().join(default), PathBuf::from)
}

fn empty(folder: &Path) {
    if let Err(error) = fs::remove_dir_all(folder) {
        assert_eq!(error.kind(), io::ErrorKind::NotFound, "{error}");
    }
    fs::create_dir(folder).unwrap();
}

/// Shares the user's downloaded crates, and keeps the clones of `cargo install --git` out of the user's folder.
fn lay_out_cargo_home(folder: &Path) {
    empty(folder);
    for name in ["registry", "config.toml", ".package-cache"] {
        let users = users_folder("CARGO_HOME", ".cargo").join(name);
        if users.exists() {
            symlink(users, folder.join(name)).unwrap();
        }
    }
}

/// Links every program on `PATH` but git, which as a rule shares its folder with the linker.
fn link_all_but_git(folder: PathBuf) -> PathBuf {
    empty(&folder);
    let path = env::var_os("PATH").unwrap();
    for program in env::split_paths(&path).flat_map(fs::read_dir).flatten().flatten() {
        let link = folder.join(program.file_name());
        if program.file_name() != "git" && !link.is_symlink() {
            symlink(program.path(), link).unwrap();
        }
    }
    folder
}
