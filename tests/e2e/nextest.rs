//! `nextest`: its own run, with each test in the sandbox.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use crate::support::{self, Project, Said, can_trace, has_namespaces, skipped, succeeds, with_enough_time};

/// The package `app` with these files and declarations, or `None` where nextest is missing.
fn project(declared: &str, files: &str) -> Option<Project> {
    if !succeeds(Command::new(support::cargo()).args(["nextest", "--version"])) {
        skipped("cargo-nextest is not installed");
        return None;
    }
    let package = "[package]\nname = \"app\"\nedition = \"2024\"\n[workspace]\n[profile.dev]\ndebug = false";
    Some(Project::new(&format!("-- Cargo.toml\n{package}\n{declared}\n{files}")))
}

fn backends() -> impl Iterator<Item = &'static str> {
    let works = [("namespace", has_namespaces()), ("trace", can_trace())];
    works.into_iter().filter_map(|(name, works)| works.then_some(name))
}

/// Keeps the settings of a nextest that runs these very tests from steering the one that they start.
fn unsteered(mut command: Command) -> Command {
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().contains("NEXTEST")) {
        command.env_remove(name);
    }
    command
}

fn nextest_command(project: &Project, arguments: &str) -> Command {
    unsteered(project.tool_command(&format!("nextest {arguments}")))
}

fn nextest(project: &Project, arguments: &str) -> Said {
    Said::by(&mut nextest_command(project, arguments))
}

/// Checks the word that nextest gives the test whose line ends in `name`.
#[track_caller]
fn expect(said: &Said, name: &str, status: &str) {
    let is_its = |line: &&str| line.ends_with(&format!(" {name}")) && line.contains("s] ");
    let found = said.stderr.lines().rfind(is_its).and_then(|line| line.split_whitespace().next());
    assert_eq!(found, Some(status), "{name} in {said}");
}

const TOUCHING: &str = r#"-- tests/t.rs
#[test]
fn declared() { assert_eq!(std::fs::read_to_string("declared.txt").unwrap(), "yes\n"); }
#[test]
fn shrugs() { println!("printed once"); let _ = std::fs::read("cases/deep/a.txt"); }
#[test]
fn misses() { assert!(std::fs::read("nowhere.txt").is_err()); }
-- declared.txt
yes
-- cases/deep/a.txt
"#;

#[test]
fn a_touch_fails_only_its_own_test_and_the_advice_mends_it() {
    let Some(project) = project("[package.metadata.runfiles]\ndata = [\"declared.txt\"]", TOUCHING) else { return };
    let manifest = project.read("Cargo.toml");
    for backend in backends() {
        project.write("Cargo.toml", &manifest);
        let said = nextest(&project, &format!("--no-fail-fast --sandbox {backend} --no-output-indent")).exits(100);
        for (name, status) in [("declared", "PASS"), ("misses", "PASS"), ("shrugs", "FAIL")] {
            expect(&said, name, status);
        }
        assert_eq!(said.stderr.matches("printed once").count(), 1, "{said}");
        let said = said.says("app::t touched 1 path that it does not declare:\n    cases/deep/a.txt\n");
        project.append("Cargo.toml", said.stderr.split("help: add to ").nth(1).unwrap().split("\n\n").nth(1).unwrap());
        nextest(&project, &format!("--sandbox={backend}")).exits(0).says("3 passed");
    }
    project.write("Cargo.toml", &manifest);
    nextest(&project, "--sandbox none").exits(0).says("without a sandbox").says("3 passed");
}

#[test]
fn it_works_when_mounted_and_annotates_once() {
    let Some(project) = project("", TOUCHING) else { return };
    let Some(backend) = backends().next() else { return };
    let mut command = unsteered(project.command(env!("CARGO_BIN_EXE_mounted-under-test")));
    command.args(["runfiles", "nextest", "--sandbox", backend, "--retries", "1", "shrugs"]);
    let said = Said::by(command.env("GITHUB_ACTIONS", "true")).exits(100).says("data = [\"cases/deep/a.txt\"]");
    assert_eq!(said.stderr.matches("\n::error file=Cargo.toml").count(), 1, "{said}");
}

#[test]
fn it_selects_and_builds_as_nextest_does() {
    let files = r#"-- src/lib.rs
/// ```
/// panic!();
/// ```
pub fn documented() {}
#[test]
fn fast() { assert!(cfg!(feature = "x") && !cfg!(debug_assertions)); }
#[test]
fn other() { panic!(); }
-- .config/nextest.toml
[profile.ci]
"#;
    let declared = "[features]\nx = []\n[profile.fast]\ninherits = \"release\"";
    let Some(project) = project(declared, files) else { return };
    let arguments = "--profile ci --cargo-profile fast -Fx -j 1 -- --skip other";
    let plain =
        || Said::by(unsteered(project.command(support::cargo())).args(["nextest", "run"]).args(arguments.split(' ')));
    plain().exits(0).says("Compiling app");
    nextest(&project, arguments).exits(0).says("1 passed, 1 skipped").says("profile: ci").never_says("Compiling");
    plain().exits(0).never_says("Compiling");

    nextest(&project, "-- --skip other --skip fast").exits(4);
    nextest(&project, "--archive-file a.tar.zst").exits(2).says("`--archive-file` reuses a build");
    nextest(&project, "--lib --sandbox bogus").exits(2).says("invalid value 'bogus'");
}

#[test]
fn a_test_gets_nextests_variables_and_its_declared_ones() {
    let files = r#"-- tests/t.rs
use std::env::var;
#[test]
fn sees() {
    assert_eq!(var("NEXTEST_EXECUTION_MODE").unwrap(), "process-per-test");
    for name in ["DECLARED", "GIVEN", "OF_SHELL", "FROM_SETUP", "FROM_RUNNER", "FROM_WRAPPER"] {
        assert_eq!(var(name).as_deref(), Ok("1"), "{name}");
    }
    assert!(var("SECRET").is_err());
    std::fs::write(var("TEST_UNDECLARED_OUTPUTS_DIR").unwrap() + "/log", "").unwrap();
    println!("to stdout");
    eprintln!("to stderr");
}
-- tests/needy.rs
#[test]
fn never() { panic!(); }
-- .cargo/config.toml
[target.'cfg(unix)']
runner = "env FROM_RUNNER=1"
-- .config/nextest.toml
experimental = ["setup-scripts", "wrapper-scripts"]
[scripts.setup.s]
command = ["sh", "-c", "echo FROM_SETUP=1 >> $NEXTEST_ENV"]
[scripts.wrapper.w]
command = "env FROM_WRAPPER=1"
target-runner = "around-wrapper"
[scripts.wrapper.careless]
command = "env"
target-runner = "ignore"
[[profile.default.scripts]]
filter = "all()"
setup = "s"
run-wrapper = "w"
"#;
    let declared = "[package.metadata.runfiles.test.t]\nenv = { DECLARED = \"1\" }\nhidden = ['$SECRET']\n\
                    [package.metadata.runfiles.test.needy]\nrequires = { programs = [\"no-such-program\"] }";
    let Some(project) = project(declared, files) else { return };
    for backend in backends() {
        let mut command = nextest_command(&project, &format!("--no-capture --sandbox {backend} --test-env GIVEN=1"));
        let said = Said::by(command.envs([("SECRET", "1"), ("OF_SHELL", "1")])).exits(0).says("1 test run: 1 passed");
        assert!(said.stdout.contains("to stdout") && !said.stdout.contains("to stderr"), "{said}");
        let afterword = said.stderr.split_once("Summary").unwrap().1;
        assert!(afterword.contains("its outputs are in"), "{said}");
        let said = said.says("to stderr").says("SKIPPED").says("app::needy: the program `no-such-program` is not");
        said.says("script \"careless\" runs without a sandbox").never_says("script \"w\"");
    }
    project.append(".config/nextest.toml", "[scripts.wrapper.unaware]\ncommand = \"env\"");
    nextest(&project, "").exits(2).says("script \"unaware\"").says("add `target-runner = \"around-wrapper\"`");
    project.append(".config/nextest.toml", "target-runner = \"within-wrapper\"");
    nextest(&project, "").exits(2).says("script \"unaware\" would not reach its tests");
}

#[test]
fn a_setup_scripts_folder_is_seen_and_a_retry_forgives_no_touch() {
    let files = r#"-- tests/t.rs
#[test]
fn seeded() { std::fs::read(std::env::var("SEED").unwrap() + "/seed").unwrap(); }
#[test]
fn at_first() { if std::env::var("NEXTEST_ATTEMPT").unwrap() == "1" { let _ = std::fs::read("a.txt"); } }
-- a.txt
-- ../seeds/seed
-- .config/nextest.toml
experimental = ["setup-scripts"]
[scripts.setup.s]
command = ["sh", "-c", "echo SEED=$(dirname $PWD)/seeds >> $NEXTEST_ENV"]
[[profile.default.scripts]]
filter = "all()"
setup = "s"
"#;
    let Some(project) = project("", files) else { return };
    for backend in backends() {
        let said = nextest(&project, &format!("--retries 1 --sandbox {backend}")).exits(100);
        expect(&said, "seeded", "PASS");
        assert!(said.stderr.split_once("2 passed (1 flaky)").unwrap().1.contains("a.txt"), "{said}");
    }
}

#[test]
fn an_own_harness_is_listed_in_the_sandbox() {
    let files = r#"-- tests/cases.rs
fn main() {
    if !std::env::args().any(|word| word == "--ignored") && std::path::Path::new("a.txt").exists() {
        println!("a: test");
    }
}
-- a.txt
"#;
    let Some(project) = project("[[test]]\nname = \"cases\"\nharness = false", files) else { return };
    for backend in backends() {
        nextest(&project, &format!("--sandbox {backend} --no-tests pass")).exits(104).says("data = [\"a.txt\"]");
    }
    project.append("Cargo.toml", "[package.metadata.runfiles]\ndata = [\"a.txt\"]");
    nextest(&project, "").exits(0).says("1 passed");
}

#[test]
fn exclusive_timeout_and_no_sandbox_hold() {
    // Two that ran together would meet in the folder. The earlier one stays there until nextest has started the other
    // and every other thread of the run is asleep, so the other has got as far as it can.
    let alone = r#"
use std::{fs, path::PathBuf};
fn alone(other: &str) {
    fs::create_dir("busy").inspect_err(|_| fs::write("met", "").unwrap()).unwrap();
    let ours = std::env::var("CARGO_RUNFILES_CACHE_DIR").unwrap();
    let text = |path: PathBuf| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
    let list = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_earlier = fs::remove_dir("one-has-run").is_err();
    while is_earlier && !fs::exists("met").unwrap() {
        let mut run: Vec<_> = list("/proc".into()).filter(|process| text(process.join("environ")).contains(&ours)).collect();
        run.retain(|process| !process.is_symlink() && !process.ends_with(std::process::id().to_string()));
        if run.iter().any(|process| text(process.join("cmdline")).contains(&format!("\0{other}\0")))
            && run.iter().flat_map(|process| list(process.join("task"))).all(|thread| text(thread.join("stat")).contains(") S "))
        {
            fs::create_dir("one-has-run").unwrap();
            break;
        }
    }
    fs::remove_dir("busy").unwrap();
    fs::read("undeclared.txt").unwrap();
}
#[test]
fn first() { alone("second") }
#[test]
fn second() { alone("first") }
-- tests/slow.rs
#[test]
fn sleeps() { loop { std::thread::park() } }
-- tests/crash.rs
#[test]
fn terminated() {
    std::process::Command::new("sh").args(["-c", "kill -TERM $PPID"]).status().unwrap();
    loop { std::thread::park() }
}
-- undeclared.txt
"#;
    let declared = "[package.metadata.runfiles.test.alone]\ntags = [\"exclusive\", \"no-sandbox\"]\n\
                    [package.metadata.runfiles.test.slow]\ntimeout = \"1s\"";
    let Some(project) = project(declared, &format!("-- tests/alone.rs{alone}")) else { return };
    for backend in backends() {
        let said = nextest(&project, &format!("--sandbox {backend} --no-fail-fast -j 4")).exits(100);
        for (name, status) in [("first", "PASS"), ("second", "PASS"), ("sleeps", "FAIL"), ("terminated", "SIGTERM")] {
            expect(&said, name, status);
        }
        said.says("app::slow ran past its `timeout`");
    }
}

#[test]
fn nextests_timeout_and_a_signal_end_every_process() {
    let files = r#"-- tests/t.rs
#[test]
fn hangs() {
    let mark = std::env::var("MARK").unwrap();
    std::process::Command::new("setsid").args(["sh", "-c", "sleep 600; :", &mark]).spawn().unwrap();
    println!("under way");
    loop { std::thread::park() }
}
"#;
    // After a genrule, signals have to be taken back from its schedule.
    let declared = "[package.metadata.runfiles]\ndata = [\":g\"]\n\
                    [package.metadata.runfiles.genrule.g]\nouts = [\"g.txt\"]\ncmd = [\"touch\", \"$(OUTS)\"]";
    let Some(project) = project(declared, files) else { return };
    let mark = project.outside.join("mark").to_string_lossy().into_owned();
    let is_left = || {
        let lines = std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path().join("cmdline"));
        lines.filter_map(|file| std::fs::read_to_string(file).ok()).any(|line| line.contains(&format!(":\0{mark}")))
    };
    for backend in backends() {
        let command = |more: &str| {
            let mut command = nextest_command(&project, &format!("--sandbox {backend} --test-env MARK {more}"));
            command.env("MARK", &mark);
            command
        };
        with_enough_time(|seconds| {
            let profile = format!("[profile.hasty]\nslow-timeout = {{ period = '{seconds}s', terminate-after = 1 }}");
            project.write(".config/nextest.toml", profile);
            let said = Said::by(&mut command("-P hasty")).exits(100);
            expect(&said, "hangs", "TIMEOUT");
            assert!(!is_left());
            said.to_string().contains("under way")
        });

        let mut tool = command("--no-capture").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(tool.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains("under way")));
        while !is_left() {
            std::thread::yield_now();
        }
        assert!(succeeds(Command::new("sh").args(["-c", &format!("kill -TERM {}", tool.id())])));
        let mut said = String::new();
        tool.stderr.take().unwrap().read_to_string(&mut said).unwrap();
        assert_eq!(tool.wait().unwrap().code(), Some(100), "{said}");
        assert!(!is_left());
    }
}
