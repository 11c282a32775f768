//! Notes that `hidden` ends, and those that many targets share.

use super::fixture::package;
use crate::support::{Said, backends};

const LOOKS: &str = r#"#[test] fn looks() {
    let _ = std::env::home_dir().unwrap().join(".config/app/settings").exists();
    std::env::var("DISPLAY").ok();
    assert_eq!(std::env::var("CI").is_ok(), std::env::var("HAS_CI").is_ok());
}"#;

#[test]
fn a_shared_note_is_printed_once_and_its_cure_ends_it() {
    let files: String = ["a", "b", "c", "d", "e"].map(|name| format!("-- tests/{name}.rs\n{LOOKS}\n")).concat();
    for backend in backends() {
        let project = package("[package.metadata.runfiles.tests]", &files);
        project.write("../home/.config/app/settings", "");
        let test = |more: &str| {
            let mut command = project.tool_command(&format!("test --sandbox {backend} {more}"));
            let home = std::env::home_dir().unwrap();
            for (name, usual) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
                command.env(name, std::env::var_os(name).unwrap_or_else(|| home.join(usual).into()));
            }
            Said::by(command.env("HOME", project.outside.join("home")).envs([("DISPLAY", ":0"), ("CI", "1")])).exits(0)
        };
        for _ in ["fresh", "cached"] {
            let said =
                test("--test-env HAS_CI=1").says("note: app::a, app::b, app::c and 2 more: it looked for ~/.config");
            let said = said.says(r#"to [package.metadata.runfiles.tests] in Cargo.toml; to end this note, add `hidden = ["$DISPLAY"]` there"#);
            assert_eq!([said.stderr.matches("note:").count(), said.stderr.matches("help:").count()], [2, 0], "{said}");
        }
        assert_eq!(
            test("--test-env HAS_CI=1 --message-format json").verdict("app::e")["notes"].as_array().unwrap().len(),
            2
        );
        project.append("Cargo.toml", "hidden = ['~/.config/app', '$DISPLAY']");
        test("--test-env HAS_CI=1").never_says("note").says("5 cached");
        // A variable that every test gets is taken away.
        project.write("Cargo.toml", project.read("Cargo.toml").replace("'$DISPLAY'", "'$DISPLAY', '$CI'"));
        test("").never_says("note");
    }
}
