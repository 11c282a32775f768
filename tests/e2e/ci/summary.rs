//! What a run says by default of its build and of what cannot be cached, and the root causes of `--explain`.

use super::workspace;
use crate::support::{Project, Said, can_trace};

const NEEDED: &str = "[workspace.metadata.runfiles]\nbuild = 'needed'";
const LISTENS: &str = r#"-- app/build.rs
fn main() { println!("cargo::rerun-if-changed=build.rs"); std::net::TcpListener::bind("127.0.0.1:0").unwrap(); }
-- app/src/lib.rs"#;

fn in_new_clone(project: &Project, arguments: &str) -> Said {
    let _ = std::fs::remove_dir_all(project.root.join("target"));
    project.tool(arguments)
}

fn count(said: &Said, text: &str) -> usize {
    said.stderr.matches(text).count()
}

#[test]
fn a_script_that_uses_the_network_is_named_once_with_its_cure_on_every_run() {
    let Some(project) = can_trace().then(|| workspace("[lib]\ndoctest = false", LISTENS)) else { return };
    let warning = "warning: the run of the build script of `app` cannot be cached: it used the host's network";
    let said = project.tool("test").exits(0).says("[workspace.metadata.runfiles.archive.NAME]");
    assert_eq!((count(&said, warning), count(&said, "warning")), (1, 1), "{said}");
    for denied in
        ["test --deny-uncacheable", "test --build needed --deny-uncacheable", "cached --deny-uncacheable check"]
    {
        // The second time, Cargo finds the script fresh.
        (0..2).for_each(|_| _ = project.tool(denied).exits(1).says(warning));
    }
    said.says(r#"add `allow-uncacheable = ["app"]` to [workspace.metadata.runfiles] in Cargo.toml"#);
    project.append("Cargo.toml", "[workspace.metadata.runfiles]\nallow-uncacheable = ['app']");
    project.tool("test --deny-uncacheable").exits(0).never_says("warning");
    in_new_clone(&project, "cached --deny-uncacheable check").exits(0).never_says("warning");
}

#[test]
fn what_depends_on_the_variables_of_a_job_is_named_and_its_cure_works() {
    let shell = r#"assert!(std::process::Command::new("sh").args(["-c", ":"]).status().unwrap().success())"#;
    let files = format!("-- app/build.rs\nfn main() {{ {shell} }}\n-- app/src/lib.rs\n#[test] fn runs() {{ {shell} }}");
    let Some(project) = can_trace().then(|| workspace("[lib]\ndoctest = false", &files)) else { return };
    let job = |number: &str| {
        let _ = std::fs::remove_dir_all(project.root.join("target"));
        Said::by(project.tool_command("test --deny-uncacheable").env("GITHUB_RUN_ID", number))
    };
    let said = job("1").exits(1).says(r#"add `hidden-from-builds = ["@ci"]`"#).says("app cannot be cached: it ran");
    // The second time, the pass comes from the cache.
    job("1").exits(1).says("(1 cached)").says("app cannot be cached: it ran");
    let (_, cure) = said.stderr.split_once("add `hidden = ").unwrap();
    let (patterns, place) = cure.split_once("` to ").unwrap();
    project.append("app/Cargo.toml", &format!("{}\nhidden = {patterns}", place.split(' ').next().unwrap()));
    project.append("Cargo.toml", "[workspace.metadata.runfiles]\nhidden-from-builds = ['@ci']");
    job("2").exits(0);
    job("3").exits(0).says("0 units compiled").says("(1 cached)");
}

#[test]
fn a_unit_that_is_too_large_is_denied_until_the_limit_is_raised() {
    let Some(project) = can_trace().then(|| workspace("", "-- app/src/lib.rs")) else { return };
    let with_limit = |limit| {
        Said::by(project.tool_command("test --lib --deny-uncacheable").env("CARGO_RUNFILES_CACHE_LIMIT", limit))
    };
    (0..2).for_each(|_| _ = with_limit("1M").exits(1).says("more than a quarter of the cache's limit"));
    with_limit("1G").exits(0).never_says("warning");
}

#[test]
fn a_cache_that_takes_nothing_is_denied() {
    let Some(project) = can_trace().then(|| workspace("", "-- app/src/lib.rs")) else { return };
    project.tool("test --lib --sandbox none --deny-uncacheable").exits(1).says("--deny-uncacheable");
    project.write("../file", "");
    let mut blocked = project.tool_command("test --lib --deny-uncacheable");
    Said::by(blocked.env("CARGO_RUNFILES_CACHE_DIR", project.outside.join("file/cache")))
        .exits(1)
        .says("not being cached");
    in_new_clone(&project, "test --lib --deny-uncacheable").exits(0);
}

#[test]
fn warnings_of_members_appear_once_whether_or_not_they_are_built() {
    let files = r#"-- app/build.rs
fn main() { println!("cargo::rerun-if-changed=build.rs\ncargo::warning=mind the gap"); }
-- app/src/lib.rs
fn lonely() {}
-- app/tests/one.rs
#[test] fn one() { let idle = 1; }
-- app/tests/two.rs"#;
    let Some(project) = can_trace().then(|| workspace("[lib]\ndoctest = false", files)) else { return };
    project.append("Cargo.toml", NEEDED);
    let warns = |said: Said, built: &str| {
        let texts = ["`lonely` is never used", "unused variable: `idle`", "app@0.0.0: mind the gap"];
        assert_eq!(texts.map(|text| count(&said, text)), [1; 3], "{said}");
        said.exits(0).says(built)
    };
    project.tool("test").exits(0);
    warns(project.tool("test"), "0 units compiled, 0 restored, 0 fresh, 6 skipped; the cache saved")
        .never_says("of build time");
    warns(in_new_clone(&project, "test"), "0 units compiled, 0 restored, 0 fresh, 6 skipped").says("s of build time");
    project.append("app/tests/two.rs", "#[test] fn two() {}");
    warns(project.tool("test"), "1 unit compiled, 3 restored, 0 fresh, 2 skipped");
    // If the cache has lost the warnings, their units are built.
    std::fs::remove_dir_all(project.outside.join("cache/blobs-v1")).unwrap();
    in_new_clone(&project, "test").exits(0).says("`lonely` is never used").says("mind the gap");
}

#[test]
fn explain_names_each_root_cause_once_with_its_reach() {
    let tests: String =
        (1..=4).map(|number| format!("\n-- app/tests/t{number}.rs\nuse app::*;\n#[test] fn t() {{ f() }}")).collect();
    let files = format!("-- app/src/lib.rs\npub fn f() {{}}{tests}");
    let Some(project) = can_trace().then(|| workspace("[lib]\ndoctest = false\ntest = false", &files)) else { return };
    project.tool("test").exits(0);
    for scope in ["all", "needed"] {
        project.append("app/src/lib.rs", &format!("pub fn {scope}() {{}}"));
        let said = project.tool(&format!("test --explain --build {scope}")).exits(0);
        let line =
            "explain: app::t1, app::t2, app::t3 and 1 more: built: source app/src/lib.rs changed (5 units, 4 targets)";
        assert_eq!((count(&said, line), count(&said, "explain")), (1, 1), "{said}");
    }
    let flagged = Said::by(project.tool_command("test --explain").env("RUSTFLAGS", "-Copt-level=1")).exits(0);
    let line = "option `-Copt-level=1` was added (5 units, 4 targets)";
    assert_eq!((count(&flagged, line), count(&flagged, "explain")), (1, 1), "{flagged}");
}
