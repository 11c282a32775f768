//! The user's values reach no file of ours and no report, and our temporary files are private and do not stay.

use std::path::Path;

use super::{contents, project};
use crate::support::{Project, Said};

/// The package `app`, with this library and these other files.
fn app(library: &str, files: &str) -> Project {
    project(&format!(
        "-- Cargo.toml\n$PACKAGE app\n[lib]\ndoctest = false\n[workspace]\n-- src/lib.rs\n{library}\n{files}"
    ))
}

/// The files below `folder` that hold a made-up secret.
fn leaks(folder: &Path) -> Vec<String> {
    let holds = |bytes: &[u8]| bytes.windows(5).any(|part| part == b"hush-");
    contents(folder).into_iter().filter(|(_, bytes)| holds(bytes)).map(|(name, _)| name).collect()
}

/// A new folder, for TMPDIR.
#[cfg(target_os = "linux")]
fn temporary(project: &Project) -> std::path::PathBuf {
    let folder = project.outside.join("tmp");
    std::fs::create_dir(&folder).unwrap();
    folder
}

#[test]
fn what_is_remembered_of_cargo_only_refers_to_the_users_values() {
    let project = app(
        r#"#[test]
fn gets_each() {
    for (name, end) in [("DATABASE", "shell"), ("OWN", "file"), ("GIVEN", "flag"), ("HANDED", "script")] {
        assert!(std::env::var(name).unwrap().ends_with(end), "{name}");
    }
}"#,
        r#"-- .cargo/config.toml
[env]
DATABASE = "dev"
-- ../.cargo/config.toml
[env]
OWN = "hush-file"
-- build.rs
fn main() {
    println!("cargo::rerun-if-env-changed=DSN");
    println!("cargo::rustc-env=HANDED=https://{}", std::env::var("DSN").unwrap());
}
-- target/runfiles/memo-v3/old
hush-old"#,
    );
    for build in ["needed", "all", "needed", "all"] {
        let mut command = project.tool_command(&format!("test --build {build} --config env.GIVEN='hush-flag'"));
        Said::by(command.env("DATABASE", "hush-shell").env("DSN", "hush-script").env("CARGO_OTHER", "hush-other"))
            .exits(0);
        assert_eq!(leaks(&project.root.join("target/runfiles")), [""; 0]);
    }
    assert!(!contents(&project.root.join("target/runfiles/memo-v4")).is_empty());
    // The remembered answer does not outlive the value that it refers to.
    let mut command = project.tool_command("test --config env.GIVEN='hush-flag'");
    Said::by(command.env("DATABASE", "hush-changed").env("DSN", "hush-script")).exits(3);
}

#[test]
#[cfg(target_os = "linux")]
fn no_form_of_a_value_or_of_a_personal_file_reaches_the_cache() {
    let project = app(
        "",
        r#"-- tests/tries.rs
#[test] fn as_a_path() {
    let key = std::env::var("API_KEY").unwrap();
    assert!(std::fs::read(&key).is_err() && std::fs::read(format!("/srv/{key}.pem")).is_err());
}
-- tests/escapes.rs
#[test] fn prints() { dbg!(std::env::var("DEPLOY_KEY").unwrap()); }
-- tests/settings.rs
#[test] fn prints() { println!("{}", std::fs::read_to_string(std::env::var("HOME").unwrap() + "/.shoprc").unwrap()); }
-- tests/quiet.rs
#[test] fn reads() { std::fs::read(std::env::var("HOME").unwrap() + "/.shoprc").unwrap(); }
-- ../home/.shoprc
token = hush-0123456789"#,
    );
    for backend in crate::support::backends() {
        let test = || {
            let line = format!("test --sandbox {backend} --explain --message-format json -- --nocapture");
            let mut command = project.tool_command(&line);
            command.env("API_KEY", "hush-9876543210/rest").env("DEPLOY_KEY", "BEGIN\nhush-5555555555\nEND");
            Said::by(project.move_home(&mut command)).exits(0)
        };
        test().says("text from your file ~/.shoprc").says("the value of DEPLOY_KEY, escaped or in parts");
        assert_eq!(leaks(&project.outside.join("cache")), [""; 0], "under {backend}");
        let said = test();
        assert!(["app::tries", "app::quiet"].iter().all(|id| said.verdict(id)["cached"] == true), "{said}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_rehearsal_is_private_holds_no_value_and_goes_on_a_signal() {
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::process::ExitStatusExt;
    use std::process::Stdio;

    if !crate::support::can_trace() {
        return;
    }
    let project = app(
        "#[test] fn passes() {}",
        r#"-- build.rs
fn main() { println!("cargo::rerun-if-env-changed=DSN\ncargo::rustc-env=A={}", std::env::var("DSN").unwrap()); }"#,
    );
    let temporary = temporary(&project);
    // It holds up a rehearsal that has played the script, once Cargo has written all that it would.
    let script = format!(
        r#"{cargo:?} "$@" || exit
case "$*" in *rustc-wrapper*) if grep -rqs rustc-env "$TMPDIR"; then touch ../held; exec sleep 100; fi; esac"#,
        cargo = crate::support::cargo()
    );
    project.script("../cargo", &script);
    let ours = || {
        let all = std::fs::read_dir(&temporary).unwrap().map(Result::unwrap);
        // The real build goes on meanwhile, and its linker has temporary files too.
        all.filter(|entry| !entry.file_name().to_string_lossy().starts_with("cc"))
    };
    for (name, number) in [("INT", 2), ("TERM", 15)] {
        let mut command = project.command("env");
        // A shell that has started us in the background has had SIGINT ignored.
        command.args([
            "--default-signal",
            "sh",
            "-c",
            "umask 0 && exec \"$0\" test --build needed",
            crate::support::TOOL,
        ]);
        command.env("CARGO", project.outside.join("cargo")).env("TMPDIR", &temporary).env("DSN", "hush-script");
        let mut tool = command.stderr(Stdio::null()).spawn().unwrap();
        while std::fs::remove_file(project.outside.join("held")).is_err() {
            assert_eq!(tool.try_wait().unwrap(), None, "no script was played");
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        let modes: Vec<_> = ours().map(|entry| entry.metadata().unwrap().permissions().mode() & 0o777).collect();
        assert_eq!(modes, [0o700]);
        Said::by(project.command("grep").args(["-rl", "hush-"]).arg(&temporary)).exits(1);

        Said::by(project.command("sh").args(["-c", &format!("kill -{name} {}", tool.id())])).exits(0);
        assert_eq!(tool.wait().unwrap().signal(), Some(number));
        assert_eq!(ours().count(), 0);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_temporary_folder_is_never_blamed_on_a_test() {
    if !crate::support::has_namespaces() {
        return;
    }
    let project = app("#[test] fn passes() {}", "");
    project.cargo("test --no-run").exits(0);
    let temporary = temporary(&project);
    let run = |options: &str, then: &str| {
        let first = format!("mount -t tmpfs -o {options} none \"$TMPDIR\" && {then}");
        let mut command = crate::sandbox::fixture::in_own_namespace(&project, &first, "test");
        Said::by(command.env("TMPDIR", &temporary).env("PADDING", "0".repeat(9_000)))
    };
    let place = temporary.to_str().unwrap();
    run("nr_inodes=1", "true").exits(1).says("No space left").says(place);
    run("size=4k", "echo >\"$TMPDIR/fills\"").exits(0).says("1 passed");
    run("size=8k", "true").exits(0);
}

#[test]
fn no_report_repeats_a_value_of_config() {
    let project = app("#[test] fn fails() { panic!() }", "");
    let private = "--config runfiles.remote-header='authorization=hush-header' --config env.A='hush-variable' \
                   --config http.proxy='http://ann:hush-proxy@127.0.0.1:1' --config profile.dev.debug=0";
    for format in ["human", "json"] {
        let mut command =
            project.tool_command(&format!("test {private} --junit ../reports/junit.xml --message-format {format}"));
        command.env("GITHUB_ACTIONS", "true").env("GITHUB_STEP_SUMMARY", project.outside.join("reports/summary"));
        Said::by(&mut command).exits(3).never_says("hush-").says("env.A=...").says("profile.dev.debug=0");
        assert_eq!(leaks(&project.outside.join("reports")), [""; 0]);
    }
    // We refuse the first and the last, and Cargo the second.
    project.tool("test --config env.A=hush-bare").exits(1).says("env.A=...").never_says("hush-");
    project.tool("test --config env.A={value='hush-inline'}").exits(1).says("env.A=...").never_says("hush-");
    project.tool("test --config runfiles.remote-env='A=hush-name'").exits(2).says("a name alone").never_says("hush-");
    project.write("../.cargo/config.toml", "[registry]\ntoken = hush-file\n");
    project.tool("test").exits(1).says("config.toml: line 2").never_says("hush-");
}

#[test]
#[cfg(unix)]
fn the_git_of_the_stamp_gets_no_header() {
    if !crate::support::has_git() {
        return;
    }
    let project = app("", "");
    Said::by(project.command("git").args(["init", "-q"])).exits(0);
    let git = Said::by(project.command("sh").args(["-c", "command -v git"])).exits(0).stdout;
    let log = project.outside.join("log");
    project.script(
        "../bin/git",
        &format!("echo \"started $CARGO_RUNFILES_REMOTE_HEADER\" >>{log:?}\nexec {} \"$@\"", git.trim()),
    );
    let path = format!("{}/bin:{}", project.outside.display(), std::env::var("PATH").unwrap());
    let mut command = project.tool_command("build-info");
    Said::by(command.env("PATH", path).env("CARGO_RUNFILES_REMOTE_HEADER", "a=hush-header")).exits(0);
    let log = project.read("../log");
    assert!(log.contains("started") && !log.contains("hush-"), "{log}");
}
