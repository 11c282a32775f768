//! What a change cannot affect is neither built nor run.

use super::fixture::{Origin, SEVEN, TEST, compiled, expect_work, targets};
use crate::support::{Project, Said, tells_names};

#[test]
fn a_fresh_clone_builds_and_runs_only_what_a_change_can_affect() {
    let Some(origin) = Origin::passed(SEVEN) else { return };
    let nothing = |clone: &Project| expect_work(clone, clone.tool(TEST), &[], &[]);
    let clone = origin.clone_with("");
    assert_eq!(nothing(&clone).never_says("Compiling").events("run-finished")[0]["unbuilt"], 7);
    clone.tool("test").exits(0).says("7 targets: 7 passed (7 cached, 7 not built)");
    assert!(clone.read("target/CACHEDIR.TAG").starts_with("Signature:"));

    let clone = origin.clone_with("-- README.md\nOther words.");
    clone.append("Cargo.toml", "# A remark.");
    clone.append("crates/base/Cargo.toml", "[package.metadata.docs]\nall = true");
    expect_work(&clone, Said::by(clone.tool_command(TEST).env("UNREAD", "1").env("TERM", "other")), &[], &[]);
    if tells_names() {
        nothing(
            &origin.clone_with(
                "-- notes.txt\n-- crates/app/.expected.txt.swp\n-- crates/base/src/unused.rs\n-- docs/a.md",
            ),
        );
    }

    let clone = origin.clone_with("");
    clone.append("crates/leaf/src/lib.rs", "#[test] fn more() {}");
    expect_work(&clone, clone.tool(TEST), &["base", "leaf"], &["leaf"])
        .says("explain: leaf: built: source crates/leaf/src/lib.rs changed")
        .never_says("error")
        .never_says("Compiling app");
    // Each state keeps its own results.
    nothing(&origin.clone_with(&format!("-- crates/leaf/src/lib.rs\n{}", clone.read("crates/leaf/src/lib.rs"))));
    nothing(&origin.clone_with(""));

    let clone = origin.clone_with("");
    clone.append("crates/app/Cargo.toml", "timeout = '1h'");
    expect_work(&clone, clone.tool(TEST), &["app", "base", "demo", "runs"], &["app::runs"])
        .says("built: timeout changed");
}

#[test]
fn a_new_member_or_program_is_compiled_alone() {
    let Some(origin) = Origin::passed(SEVEN).filter(|_| tells_names()) else { return };
    let manifest = "-- crates/new/Cargo.toml\n[package]\nname = 'new'\nedition = '2024'";
    let clone = origin.clone_with(&format!("{manifest}\n-- crates/new/src/main.rs\nfn main() {{}}"));
    expect_work(&clone, clone.tool(TEST), &["new"], &["new::bin/new"]);

    // Only the integration tests of its package see an example, and this one has none.
    let clone = origin.clone_with("-- crates/apart/examples/fresh.rs\nfn main() {}");
    expect_work(&clone, clone.tool(TEST), &["apart", "fresh"], &[]);
}

#[test]
fn going_to_or_from_cargo_test_recompiles_nothing() {
    let Some(origin) = Origin::passed(&SEVEN.replace("debug = false", "debug = false\npanic = 'abort'")) else {
        return;
    };
    let clone = origin.clone_with("-- crates/app/examples/demo.rs\nfn main() { () }");
    clone.append("crates/scripted/src/lib.rs", "// A remark.");
    clone.append("crates/listing/src/lib.rs", "// A remark.");
    let crates = ["app", "base", "demo", "listing", "macros", "runs", "scripted"];
    assert_eq!((clone.tool(TEST).exits(0).code, compiled(&clone)), (Some(0), crates.map(String::from).into()));
    let said = ["app", "listing", "macros", "scripted"]
        .into_iter()
        .fold(clone.cargo("test --no-run"), |said, name| said.never_says(&format!("Compiling {name}")));
    said.exits(0).says("Compiling leaf");

    clone.write("crates/app/expected.txt", "bad\n");
    clone.tool(TEST).exits(3).never_says("Compiling");
    clone.tool(&format!("{TEST} --build all")).exits(3).never_says("Compiling");
    clone.cargo("test --no-run").exits(0).never_says("Compiling");
}

#[test]
fn all_is_built_by_default_and_still_nothing_runs() {
    let Some(origin) = Origin::passed(&SEVEN.replace("build = \"needed\"", "")) else { return };
    let clone = origin.clone_with("");
    let said = clone.tool(TEST).exits(0).never_says("not built");
    assert_eq!((targets(&said, "cached", true).len(), targets(&said, "built", true).len()), (7, 7), "{said}");
    clone.cargo("test --no-run").exits(0).never_says("Compiling");

    let clone = origin.clone_with("");
    expect_work(&clone, clone.tool(&format!("{TEST} --build needed")), &[], &[]);
    clone.write("Cargo.toml", clone.read("Cargo.toml").replace("name = ", "build = 'some'\nname = "));
    clone.tool("test").exits(2).says("`build` cannot be `some`").says("write `all` or `needed`");
}

#[test]
fn programs_that_are_data_or_tools_are_not_built_either() {
    let files = r#"-- Cargo.toml
[package]
name = "app"
edition = "2024"
[workspace]
members = ["tool"]
metadata.runfiles.path-independent = true
[lib]
doctest = false
[package.metadata.runfiles.genrule.made]
tools = ["//tool"]
outs = ["made.txt"]
cmd = ["$(location //tool)", "$(OUTS)"]
[package.metadata.runfiles.lib]
data = [":made", "//tool"]
env = { MADE = "$(location :made)", TOOL = "$(location //tool)" }
-- src/lib.rs
#[test]
fn agree() {
    std::process::Command::new(std::env::var("TOOL").unwrap()).arg(std::env::temp_dir().join("own")).status().unwrap();
    for file in [std::env::var("MADE").unwrap().into(), std::env::temp_dir().join("own")] {
        assert_eq!(std::fs::read_to_string::<std::path::PathBuf>(file).unwrap(), "good");
    }
}
-- tool/Cargo.toml
[package]
name = "tool"
edition = "2024"
-- tool/src/main.rs
fn main() { std::fs::write(std::env::args().nth(1).unwrap(), "good").unwrap(); }
"#;
    let Some(origin) = crate::support::can_trace().then(|| Origin::new(files)) else { return };
    origin.clone_with("").tool(TEST).exits(0);
    let clone = origin.clone_with("");
    let needed = format!("{TEST} --build needed");
    assert_eq!(expect_work(&clone, clone.tool(&needed), &[], &[]).events("genrule-finished")[0]["built"], false);

    let clone = origin.clone_with("");
    clone.write("tool/src/main.rs", clone.read("tool/src/main.rs").replace("good", "bad"));
    clone.tool(&needed).exits(3).says("built: source tool/src/main.rs changed");
}
