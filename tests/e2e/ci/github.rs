//! What GitHub's runner would make of the tool's output.

use super::{HOSTILE, declare, has_sandbox, hostile_workspace, workspace};
use crate::support::{Project, Said};

/// Runs the tool as a step of a job whose folder holds the workspace as `w`.
fn step(project: &Project, arguments: &str) -> Said {
    Said::by(project.tool_command(arguments).env("GITHUB_ACTIONS", "true").env("GITHUB_WORKSPACE", &project.outside))
}

/// The lines that the runner would obey. It reads the streams in no fixed order, so each has to be safe alone.
fn commands(said: &Said) -> Vec<&str> {
    let mut commands = Vec::new();
    for stream in [&said.stdout, &said.stderr] {
        let mut resumer = None;
        for line in stream.split(['\n', '\r']).map(str::trim_start) {
            if resumer.is_some() {
                resumer.take_if(|resumer| *resumer == line);
            } else if let Some(token) = line.strip_prefix("::stop-commands::") {
                resumer = Some(format!("::{token}::"));
            } else if line.starts_with("::") || line.contains("##[") {
                commands.push(line);
            }
        }
        commands.extend(resumer.map(|_| "commands stay stopped"));
    }
    commands
}

#[track_caller]
fn only_command(said: &Said) -> &str {
    let [command] = commands(said)[..] else { panic!("expected one command in {said}") };
    command
}

#[test]
fn a_touch_is_annotated_where_the_declaration_belongs() {
    if !has_sandbox() {
        return;
    }
    let project =
        workspace("", "-- app/tests/t.rs\n#[test] fn t() { let _ = std::fs::read(\"x.txt\"); }\n-- app/x.txt");
    let table = "[package.metadata.runfiles.test.t]";
    for (declared, line) in [(String::new(), 1), (table.to_owned(), 4), (format!("{table}\n\ndata = []"), 6)] {
        declare(&project, &declared);
        let said = step(&project, "test").exits(3);
        let command = only_command(&said);
        let start = format!("::error file=w/app/Cargo.toml,line={line},title=Undeclared files in app%3A%3At::");
        assert!(command.starts_with(&start) && command.contains("app/x.txt%0A") && command.contains(table), "{said}");
    }
    project.tool("test").exits(3).never_says("::error");
}

#[test]
fn a_bad_declaration_is_annotated_and_its_text_is_no_command() {
    let project =
        workspace("[package.metadata.runfiles]\ndata = [\n\"a\\n::warning::%0A ##[error]b\"]", "-- app/src/lib.rs");
    for verb in ["check", "test"] {
        let said = step(&project, verb).exits(2);
        let command = only_command(&said);
        assert!(command.starts_with("::error file=w/app/Cargo.toml,line=6,title=Bad declaration::"), "{said}");
        assert!(command.contains("::warning::%250A"), "{said}");
    }
}

#[test]
fn names_and_output_are_shown_and_not_obeyed() {
    let project = hostile_workspace();
    assert!(commands(&project.tool("test").exits(3)).contains(&"::error::forged"));
    for options in ["", "--message-format json", "--color always"] {
        let said = step(&project, &format!("test {options}")).exits(3).says(HOSTILE);
        assert_eq!(commands(&said), [""; 0], "{said}");
    }
}

#[cfg(unix)]
#[test]
fn a_touched_path_is_no_command() {
    if !has_sandbox() {
        return;
    }
    let name = "a\n::warning::b%0A\r\x1b[2J ##[error]c";
    let project = workspace("", &format!("-- app/tests/t.rs\n#[test] fn t() {{ let _ = std::fs::read({name:?}); }}"));
    project.write(&format!("app/{name}"), "");
    for format in ["human", "json"] {
        let said = step(&project, &format!("test --message-format {format}")).exits(3);
        let command = only_command(&said);
        assert!(command.starts_with("::error file=w/app/Cargo.toml,line=1,"), "{said}");
        assert!(command.contains(r"app/a\n::warning::b%250A\r\u{1b}[2J ##[error]c"), "{said}");
        assert!(!command.contains(char::is_control), "{said}");
        if format == "json" {
            assert_eq!(said.verdict("app::t")["undeclared"][0], format!("app/{name}"));
        }
    }
}
