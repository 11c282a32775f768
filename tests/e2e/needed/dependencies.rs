//! CI jobs at one path stay answered without a build, whoever made the dependencies and whatever kept them.

use std::fs;
use std::process::Command;

use super::fixture::{Origin, TEST, compiled, expect_work, git, targets};
use super::unobserved::{COPIES, scripted};
use crate::support::{self, Project, Said, can_trace};

/// A package that depends on one from git, whose build script has this `main`.
pub(super) struct Jobs {
    pub(super) origin: Origin,
}

impl Jobs {
    pub(super) fn new(main: &str) -> Option<Self> {
        let origin = can_trace()
            .then(|| Origin::new("-- .gitignore\ntarget\n-- Cargo.toml\n[package]\nname = 'app'\n-- src/lib.rs"))?;
        let source = origin.project.beside("source");
        source.add(&format!(
            "-- Cargo.toml\n[package]\nname = 'words'\nedition = '2024'\n\
             -- src/lib.rs\npub const WORD: Option<&str> = option_env!(\"WORD\");\n\
             -- build.rs\nfn main() {{ println!(\"cargo::rerun-if-changed=build.rs\"); {main} }}"
        ));
        ["init", "add .", "commit -m first"].into_iter().for_each(|step| git(&source, step));
        origin.project.add(&format!(
            "-- Cargo.toml\n[package]\nname = 'app'\nedition = '2024'\n[lib]\ndoctest = false\n\
             [profile.dev]\ndebug = false\n[dependencies]\nwords.git = 'file://{}'\n\
             [workspace.metadata.runfiles]\nbuild = 'needed'\npath-independent = true\n\
             -- src/lib.rs\n#[test] fn is_good() {{ assert_ne!(words::WORD, Some(\"bad\")); }}",
            source.root.display()
        ));
        let jobs = Self { origin };
        jobs.cargo(&jobs.origin.project, "generate-lockfile");
        git(&jobs.origin.project, "commit -am second");
        Some(jobs)
    }

    fn at_home(&self, mut command: Command) -> Command {
        command.env("CARGO_HOME", self.origin.project.outside.join("cargo-home"));
        command
    }

    fn cargo(&self, project: &Project, arguments: &str) {
        Said::by(self.at_home(project.command(support::cargo())).args(arguments.split(' '))).exits(0);
    }

    /// A fresh clone in the folder with this `name`. It gets the build folder that the job in `earlier` has left.
    pub(super) fn clone(&self, name: &str, earlier: Option<&Project>) -> Project {
        let kept = self.origin.project.outside.join("kept");
        earlier.iter().for_each(|earlier| fs::rename(earlier.root.join("target"), &kept).unwrap());
        let job = self.origin.project.beside(name);
        let _ = fs::remove_dir_all(&job.root);
        git(&self.origin.project, &format!("clone . ../{name}"));
        earlier.iter().for_each(|_| fs::rename(&kept, job.root.join("target")).unwrap());
        job
    }

    pub(super) fn test(&self, job: &Project, variables: &[(&str, &str)]) -> Said {
        Said::by(self.at_home(job.tool_command(TEST)).envs(variables.iter().copied()))
    }

    fn commit_an_edit(&self) {
        self.origin.project.append("src/lib.rs", "#[test] fn more() {}");
        git(&self.origin.project, "commit -am edit");
    }
}

#[track_caller]
fn expect_no_build(said: Said) {
    assert_eq!(targets(&said.exits(0).never_says("Compiling"), "built", false), ["app"]);
}

#[test]
fn a_dependency_from_plain_cargo_is_a_file_with_a_digest() {
    let Some(jobs) = Jobs::new("") else { return };
    let filled = jobs.clone("job", None);
    ["check --all-targets", "test --no-run"].into_iter().for_each(|arguments| jobs.cargo(&filled, arguments));
    let first = jobs.clone("job", Some(&filled));
    jobs.test(&first, &[]).exits(0).says("Compiling app").never_says("Compiling words");
    expect_no_build(jobs.test(&jobs.clone("job", Some(&first)), &[]));
}

#[test]
fn a_script_that_plain_cargo_ran_costs_the_next_job_only_that_script() {
    let Some(origin) = scripted(COPIES, "") else { return };
    let first = origin.clone_with("");
    first.cargo("check --all-targets").exits(0);
    first.tool(TEST).exits(0);
    let second = origin.clone_with("");
    expect_work(&second, second.tool(TEST), &[], &[]);
}

#[test]
fn a_kept_dependency_stays_known_at_another_path_with_another_path_variable_and_after_pruning() {
    let Some(jobs) = Jobs::new("") else { return };
    let first = jobs.clone("first", None);
    jobs.test(&first, &[]).exits(0);
    // Of the files that units share a folder with, rust-cache keeps those that start with a dependency's name.
    fs::remove_dir_all(first.root.join("target/runfiles")).unwrap();
    for file in fs::read_dir(first.root.join("target/debug/deps")).into_iter().flatten().map(Result::unwrap) {
        let name = file.file_name().into_string().unwrap();
        if !name.rsplit_once('-').is_some_and(|(start, _)| ["words", "libwords"].contains(&start)) {
            let _ = fs::remove_file(file.path());
        }
    }
    jobs.commit_an_edit();
    let path = format!("{}:/nowhere", std::env::var("PATH").unwrap());
    let second = jobs.clone("second", Some(&first));
    jobs.test(&second, &[("PATH", &path)]).exits(0).never_says("Compiling words").never_says("not observed");
    expect_no_build(jobs.test(&jobs.clone("third", Some(&second)), &[("PATH", &path)]));
    expect_no_build(jobs.test(&jobs.clone("fourth", None), &[("PATH", &path)]));
}

#[test]
fn a_compile_cache_neither_costs_the_keys_nor_makes_a_verdict_stale() {
    let Some(origin) = scripted(COPIES, "") else { return };
    let tools = origin.project.beside("tools");
    // Each answers for every compilation without running it, as a cache does that has guessed wrong.
    for name in ["sccache", "home-made-cache"] {
        tools.script(name, r#"case "$*" in *--out-dir*) exit 0;; esac; exec "$@""#);
        let test = |clone: &Project| Said::by(clone.tool_command(TEST).env("RUSTC_WRAPPER", tools.root.join(name)));
        test(&origin.clone_with("")).exits(0);
        let clone = origin.clone_with("");
        test(&clone).exits(0);
        assert_eq!(compiled(&clone), [""; 0], "with {name}");
        test(&origin.clone_with("-- word.txt\nbad")).exits(3);
    }
}
