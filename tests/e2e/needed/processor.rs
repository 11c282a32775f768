//! What is compiled for the machine's own processor is not taken for what another machine would compile.

use std::fs;

use super::fixture::{Origin, TEST, targets};
use crate::support::{Said, TOOL, can_trace, has_namespaces};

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

#[test]
fn another_processor_shares_only_what_does_not_ask_for_its_own() {
    let Some(origin) = (has_namespaces() && can_trace()).then(|| Origin::new(FILES)) else { return };
    let real = fs::read_to_string("/proc/cpuinfo").unwrap();
    origin.project.write("../first", &real);
    origin.project.write("../second", real + "flags\t: one-more\n");
    for (variable, flags, rerun) in [
        ("RUSTFLAGS", "-C target-cpu=native", &["app", "app::doc/app"][..]),
        ("RUSTDOCFLAGS", "-Ctarget-cpu=native", &["app::doc/app"]),
    ] {
        let run_on = |processor: &str| {
            let clone = origin.clone_with("");
            let script = format!(r#"mount --bind "$0" /proc/cpuinfo && exec "$1" {TEST} --sandbox trace"#);
            let mut command = clone.command("unshare");
            command.args(["-rm", "sh", "-c", &script]).arg(clone.outside.join(processor)).arg(TOOL);
            Said::by(command.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS").env(variable, flags))
                .exits(0)
        };
        run_on("first");
        assert_eq!(targets(&run_on("first"), "cached", false), [""; 0]);
        let said = run_on("second").says("processor changed");
        assert_eq!(targets(&said, "cached", false), rerun, "{said}");
    }
}
