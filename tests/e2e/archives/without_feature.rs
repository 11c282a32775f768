//! A build without the `archives` feature. Run it with `--no-default-features`.

use super::fixture::{declare, installations, package, pin, tool};
use crate::support::repository;

/// Where a build with the feature installs the file `word.txt` that holds `old`.
const INSTALLED: &str =
    "../cache/archives-v1/047d3fd2775723685736f359d6cb2fc4b74fa290b2a9976a5e3739d0e528d879/word.txt";

#[test]
fn what_is_installed_is_used_and_a_fetch_says_how_to_get_the_feature() {
    let project = package("");
    let target = "extract = false\n[package.metadata.runfiles.test.reads]\ndata = ['@set']";
    declare(&project, &(pin("set", &["file://word.txt"], b"old") + target));
    project.write("word.txt", "old");
    project.add(
        r#"-- tests/reads.rs
        #[test] fn reads() {
            let path = std::env::var("RUNFILES_DIR").unwrap() + "/set/word.txt";
            assert_eq!(std::fs::read_to_string(path).unwrap(), "old");
        }"#,
    );
    tool(&project, "check").exits(0);
    for arguments in ["fetch", "test"] {
        let said = tool(&project, arguments).exits(1).says("cannot fetch the archive `set`");
        said.says(r#"features = ["archives"]"#).says("--no-default-features");
    }

    project.write(INSTALLED, "old");
    tool(&project, "test").exits(0).says("1 passed");
    tool(&project, "query archives").exits(0).says("set (installed, 3 B)");
    tool(&project, "query archives set").exits(0).says("word.txt");
    tool(&project, "clean --archive set").exits(0);
    assert!(installations(&project).is_empty());

    let tree = "tree --offline --edges normal,build --no-default-features --package cargo-runfiles --manifest-path";
    let tree = project.cargo(&format!("{tree} {}", repository("Cargo.toml").display())).exits(0).says("clap");
    tree.never_says("ureq").never_says("rustls").never_says("zstd");
}
