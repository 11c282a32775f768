//! Follows the tutorial, and compares what the tool prints with the page.

use super::page::{Block, Page};
use super::path_with_the_tool;
use crate::support::{Project, Said, has_namespaces};

/// A `console` block is run, and a block that starts with a comment is the file of that name.
/// The one `sh` block installs the tool, for which a link to it stands in.
#[test]
fn getting_started_works_as_it_is_written() {
    if !has_namespaces() {
        return;
    }
    let mut project = Project::new("");
    project.root.clone_from(&project.outside);
    let path = path_with_the_tool(&project);

    let mut printed = String::new();
    for Block { language, text, .. } in &Page::at("docs/getting-started.md").blocks {
        match language.as_str() {
            "sh" => assert!(text.starts_with("cargo install ") && text.lines().count() == 1, "not run: {text}"),
            "console" => {
                let steps = format!("\n{text}");
                assert!(steps.starts_with("\n$ "), "no command prints {text}");
                for step in steps.split("\n$ ").skip(1) {
                    let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
                    printed += &follow(&mut project, &path, command, shown);
                }
            }
            _ => {
                let name = text.lines().next().and_then(|line| line.strip_prefix("// "));
                project.write(name.unwrap_or_else(|| panic!("no file is named in {text}")), text);
            }
        }
    }
    let (_, after_failure) = printed.split_once("does not declare").expect("the page shows a touch");
    assert!(after_failure.contains("(cached)"), "the page leads to no cached run");
}

/// Runs one command of the page, and returns its output once that is seen to be as `shown`.
fn follow(project: &mut Project, path: &str, command: &str, shown: &str) -> String {
    if let Some(folder) = command.strip_prefix("cd ") {
        project.root.push(folder);
        return String::new();
    }
    let said = Said::by(project.command("sh").args(["-c", &format!("exec 2>&1; {command}")]).env("PATH", path));
    assert_eq!(stable_lines(&said.stdout), stable_lines(shown), "`{command}` gave {said}");
    said.exits(if shown.contains(" FAIL ") { 3 } else { 0 }).stdout
}

/// The lines without times and the build's progress. They are sorted, as targets end in any order.
fn stable_lines(output: &str) -> Vec<String> {
    let is_progress =
        |line: &str| ["Compiling ", "Finished ", "Blocking ", "Built "].iter().any(|it| line.starts_with(it));
    let is_time = |word: &str| {
        word.trim_matches(['[', ']']).strip_suffix('s').is_some_and(|number| number.parse::<f64>().is_ok())
    };
    let timeless = |line: &str| {
        let words = line.split_whitespace().filter(|word| *word != "[" && !is_time(word));
        words.collect::<Vec<_>>().join(" ")
    };
    let mut lines: Vec<_> = output.lines().map(timeless).collect();
    lines.retain(|line| !line.is_empty() && !is_progress(line));
    lines.sort();
    lines
}
