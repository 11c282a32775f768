//! Which data reaches a target through its dependencies and its platform.

use super::{host, names, project, staged};

#[test]
fn data_follows_the_dependencies_that_cargo_resolved() {
    let project = project(
        r#"
-- Cargo.toml
$PACKAGE app
[workspace]
[dependencies]
near.path = "near"
optional = { path = "optional", optional = true }
[dev-dependencies]
kit.path = "kit"
near = { path = "near", features = ["extra"] }
[build-dependencies]
builder.path = "builder"
[target.'cfg(any())'.dependencies]
foreign.path = "foreign"
[package.metadata.runfiles.target]
'cfg(any(unix, windows))'.data = ["by-cfg"]
'cfg(target_os = "none")'.data = ["missing"]
-- .cargo/config.toml
term.quiet = true
-- by-cfg
-- by-triple
-- src/main.rs
fn main() {}
-- examples/demo.rs
fn main() {}
"#,
    );
    project.append("Cargo.toml", &format!("'{}'.data = ['by-triple']", host(&project)));
    for name in ["near", "far", "extra", "optional", "kit", "far-kit", "builder", "foreign"] {
        project.add(&format!(
            "-- {name}/data\n-- {name}/private\n-- {name}/src/lib.rs\n-- {name}/Cargo.toml\n[package]\nname = '{name}'\n\
             edition = '2024'\nmetadata.runfiles = {{ data = ['data'], tests.data = ['private'] }}"
        ));
    }
    project.append("near/Cargo.toml", "[dependencies]\nfar.path = '../far'");
    project.append("near/Cargo.toml", "extra = { path = '../extra', optional = true }");
    project.append("near/Cargo.toml", "[dev-dependencies]\nfar-kit.path = '../far-kit'");

    let check = |options: &str, cases: &[(&str, bool, &str)]| {
        let said = project.tool(&format!("stage-runfiles --message-format json {options}")).exits(0);
        for (id, is_test, expected) in cases {
            let found = names(&staged(&said, id, *is_test).1.join("_main"));
            assert_eq!(found.join(" ").replace("/data", ""), *expected, "{options}: {id}, test: {is_test}");
        }
    };
    check(
        "",
        &[
            ("app::bin/app", false, "by-cfg by-triple far near"),
            ("app::bin/app", true, "by-cfg by-triple extra far kit near"),
            ("app::example/demo", false, "by-cfg by-triple extra far near"),
        ],
    );
    check("--bins -F optional", &[("app::bin/app", false, "by-cfg by-triple far near optional")]);
    check(
        "-p app -p near --tests",
        &[
            ("app::bin/app", true, "by-cfg by-triple extra far kit near"),
            ("near", true, "extra far-kit far near near/private"),
        ],
    );
    project.tool("query data app::example/demo").exits(0).says("extra/data").never_says("kit/data");
    project.tool("check --target thumbv7em-none-eabi").exits(2).says("`missing`");
}
