//! The reference pages name what the code has.

use std::collections::BTreeSet;
use std::fs;

use clap::Subcommand;
use serde_json::Value;

use super::page::{Page, files_below};
use crate::support::repository;

#[test]
fn every_command_and_option_is_described_and_no_other() {
    /// Options of libtest, valgrind, cargo-binstall and Docker, in the pages' examples.
    const OF_OTHER_PROGRAMS: [&str; 8] =
        ["include-ignored", "show-output", "args", "error-exitcode", "list", "pkg-url", "rm", "security-opt"];
    fn collect(command: &clap::Command, commands: &mut Vec<String>, options: &mut BTreeSet<String>) {
        for argument in command.get_arguments().filter(|argument| !argument.is_hide_set()) {
            options.extend(
                argument
                    .get_long()
                    .into_iter()
                    .chain(argument.get_all_aliases().unwrap_or_default())
                    .map(str::to_owned),
            );
        }
        for subcommand in command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()) {
            commands.push(subcommand.get_name().to_owned());
            collect(subcommand, commands, options);
        }
    }
    let (mut commands, mut options) = (Vec::new(), BTreeSet::from(["help".to_owned(), "version".to_owned()]));
    collect(&cargo_runfiles::Command::augment_subcommands(clap::Command::new("tool")), &mut commands, &mut options);

    let pages = ["commands", "remote"].map(reference);
    let code = pages.iter().flat_map(|page| page.code_spans.iter().chain(page.blocks.iter().map(|block| &block.text)));
    let words: BTreeSet<_> = code.flat_map(|code| words(code, "-")).collect();
    for command in commands {
        assert!(words.contains(command.as_str()), "the command `{command}` is not described");
    }
    let described = words.iter().filter_map(|word| word.strip_prefix("--"));
    let described = described.filter(|name| !name.is_empty() && !OF_OTHER_PROGRAMS.contains(name));
    assert_same(&described.map(str::to_owned).collect(), &options);
}

#[test]
fn every_key_of_the_schema_is_described() {
    fn keys(schema: &Value) -> Vec<String> {
        match schema {
            Value::Object(fields) => {
                let own = fields.get("properties").and_then(Value::as_object).into_iter().flat_map(|own| own.keys());
                own.cloned().chain(fields.values().flat_map(keys)).collect()
            }
            Value::Array(items) => items.iter().flat_map(keys).collect(),
            _ => Vec::new(),
        }
    }
    let keys = keys(&fs::read_to_string(repository("docs/runfiles.schema.json")).unwrap().parse().unwrap());
    assert!(keys.iter().any(|key| key == "data"), "the schema was not read");
    let pages = ["manifest", "genrules", "archives", "build-info"].map(reference);
    let words: BTreeSet<_> = pages.iter().flat_map(|page| &page.code_spans).flat_map(|code| words(code, "-")).collect();
    let missing: BTreeSet<_> = keys.iter().filter(|key| !words.contains(key.as_str())).collect();
    assert!(missing.is_empty(), "not described: {missing:?}");
}

#[test]
fn every_variable_is_described_and_no_other() {
    let variables = |text: &str| {
        let is_ours = |word: &&str| word.strip_prefix("CARGO_RUNFILES_").is_some_and(|rest| !rest.is_empty());
        words(text, "_").filter(is_ours).map(str::to_owned).collect()
    };
    assert_same(&variables(&reference("variables").text), &variables(&sources()));
}

#[test]
fn every_json_event_is_described_and_no_other() {
    let mut printed = BTreeSet::new();
    for file in files_below("xtask/src/report", "rs") {
        let source = fs::read_to_string(file).unwrap();
        for rest in source.split("\"event\": ").skip(1).chain(source.split("let event = ").skip(1)) {
            let value = rest.split([',', '\n']).next().unwrap();
            let value = if value.starts_with("if ") { rest.lines().next().unwrap() } else { value };
            printed.extend(value.split('"').skip(1).step_by(2).map(str::to_owned));
        }
    }
    let page = reference("events");
    let rows = page.text.lines().skip_while(|line| !line.starts_with("| `event`")).skip(2);
    let first_cells = rows.map_while(|row| row.split('|').nth(1));
    let described = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
    assert_same(&described.map(str::to_owned).collect(), &printed);
}

#[test]
fn every_input_of_the_action_is_described() {
    let action = fs::read_to_string(repository("action.yml")).unwrap();
    let section = action.lines().skip_while(|line| *line != "inputs:").take_while(|line| *line != "runs:");
    let names = section.filter_map(|line| line.strip_prefix("  ")?.strip_suffix(':'));
    let names: Vec<_> = names.filter(|name| !name.starts_with(' ')).collect();
    assert!(names.contains(&"version"), "action.yml was not read");
    let page = reference("action");
    for name in names {
        assert!(page.code_spans.iter().any(|code| code == name), "the input `{name}` is not described");
    }
}

/// A heading that is all code quotes a message, with `…` for the parts that vary.
#[test]
fn every_quoted_message_is_in_the_code() {
    let page = reference("messages");
    let quoted = page.headings.iter().filter(|heading| heading.code_spans == [heading.text.clone()]);
    let parts: Vec<_> = quoted.flat_map(|heading| heading.text.split('…')).map(str::trim).collect();
    assert!(parts.len() > 100, "only {} parts of messages were found", parts.len());
    // A string literal may go on in the next line.
    let sources: String = sources().split("\\\n").map(str::trim_start).collect();
    let missing: Vec<_> = parts.into_iter().filter(|part| !sources.contains(part)).collect();
    assert!(missing.is_empty(), "no source has: {missing:#?}");
}

fn reference(name: &str) -> Page {
    Page::at(format!("docs/reference/{name}.md"))
}

/// The code of the tool and of its libraries.
fn sources() -> String {
    let folders = ["build-info/src", "data-path/src", "data-rules/src", "xtask/src"];
    let files = folders.into_iter().flat_map(|folder| files_below(folder, "rs"));
    files.map(|file| fs::read_to_string(file).unwrap()).collect()
}

/// The runs of letters, digits and `joiners` in `text`.
fn words<'t>(text: &'t str, joiners: &'t str) -> impl Iterator<Item = &'t str> {
    text.split(|letter: char| !(letter.is_ascii_alphanumeric() || joiners.contains(letter)))
}

#[track_caller]
fn assert_same(described: &BTreeSet<String>, real: &BTreeSet<String>) {
    assert!(real.len() > 10, "too little was found in the code: {real:?}");
    let (missing, unknown) = (real - described, described - real);
    assert!(missing.is_empty() && unknown.is_empty(), "not described: {missing:?}; not in the code: {unknown:?}");
}
