//! What is compiled for the machine's own processor is not taken for what another machine would compile.

use std::fs;

use super::fixture::{Origin, TEST, targets};
use crate::support::{Project, Said, TOOL, can_trace, has_namespaces};

const FILES: &str = r#"-- Cargo.toml
[package]
name = "app"
edition = "2024"
[workspace.metadata.runfiles]
build = "needed"
path-independent = true
-- src/lib.rs
//! ```
//! ```
#[test] fn passes() {}
"#;

/// A repository, with the descriptions of two processors beside it: `first` and `second`.
fn origin() -> Option<Origin> {
    let origin = (has_namespaces() && can_trace()).then(|| Origin::new(FILES))?;
    let real = fs::read_to_string("/proc/cpuinfo").unwrap();
    origin.project.write("../first", &real);
    origin.project.write("../second", real + "flags\t: one-more\n");
    Some(origin)
}

/// Passes the tests in a mount namespace where /proc/cpuinfo describes that `processor`.
fn run_on(processor: &str, project: &Project, variables: &[(&str, &str)]) -> Said {
    let script = format!(r#"mount --bind "$0" /proc/cpuinfo && exec "$1" {TEST} --sandbox trace"#);
    let mut command = project.command("unshare");
    command.args(["-rm", "sh", "-c", &script]).arg(project.outside.join(processor)).arg(TOOL);
    command.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS").envs(variables.iter().copied());
    Said::by(&mut command).exits(0)
}

#[test]
fn another_processor_shares_only_what_does_not_ask_for_its_own() {
    let Some(origin) = origin() else { return };
    for (variable, rerun) in [
        (("RUSTFLAGS", "-C target-cpu=native"), &["app", "app::doc/app"][..]),
        (("RUSTDOCFLAGS", "-Ctarget-cpu=native"), &["app::doc/app"]),
    ] {
        let in_clone_on = |processor| run_on(processor, &origin.clone_with(""), &[variable]);
        in_clone_on("first");
        assert_eq!(targets(&in_clone_on("first"), "cached", false), [""; 0]);
        let said = in_clone_on("second").says("processor changed");
        assert_eq!(targets(&said, "cached", false), rerun, "{said}");
    }
}

#[test]
fn a_kept_executable_runs_again_on_another_processor() {
    let Some(origin) = origin() else { return };
    let clone = origin.clone_with("-- .cargo/config.toml\nbuild.rustflags = ['-C', 'target-cpu=native']");
    run_on("first", &clone, &[]);
    let said = run_on("second", &clone, &[]).never_says("Compiling").says("app: processor changed");
    assert_eq!(targets(&said, "cached", false), ["app", "app::doc/app"], "{said}");
}
