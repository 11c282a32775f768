//! The manual says what the tool does: its tutorial is run, and its links and variables are looked up.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::repository;

#[cfg(target_os = "linux")]
mod tutorial {
    use super::{blocks, read};
    use crate::support::{Project, Said, TOOL, has_namespaces, repository};

    /// A `console` block is run, and a block that starts with a comment is the file of that name.
    /// The one `sh` block installs the tool, for which a link to it stands in.
    #[test]
    fn getting_started_works_as_it_is_written() {
        if !has_namespaces() {
            return;
        }
        let mut project = Project::new("");
        project.root.clone_from(&project.outside);
        let installed = project.outside.join("bin");
        std::fs::create_dir(&installed).unwrap();
        std::os::unix::fs::symlink(TOOL, installed.join("cargo-runfiles")).unwrap();
        let path = format!("{}:{}", installed.display(), std::env::var("PATH").unwrap());

        let mut printed = String::new();
        for (language, text) in blocks(&read(&repository("docs/getting-started.md"))) {
            match language {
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
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut pages = files_below(&repository("docs"), "md");
    pages.extend(["README.md", "examples/shop/README.md"].map(repository));
    let mut checked = 0;
    let mut broken = Vec::new();
    for page in &pages {
        for link in links(&read(page)).into_iter().filter(|link| !link.contains("://")) {
            let (path, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let file = if path.is_empty() { page.clone() } else { page.parent().unwrap().join(path) };
            if !file.exists() || !(anchor.is_empty() || anchors(&read(&file)).contains(anchor)) {
                broken.push(format!("{}: {link}", page.display()));
            }
            checked += 1;
        }
    }
    assert!(checked > pages.len(), "only {checked} links were found");
    assert!(broken.is_empty(), "these links lead nowhere:\n{}", broken.join("\n"));
}

#[test]
fn the_readme_leads_to_every_page() {
    let linked: Vec<_> = links(&read(&repository("README.md"))).iter().map(|link| repository(link)).collect();
    for page in files_below(&repository("docs"), "md") {
        assert!(linked.contains(&page), "README.md has no link to {}", page.display());
    }
}

#[test]
fn the_list_of_variables_has_those_of_the_sources_and_no_others() {
    let crates = ["build-info", "data-path", "data-rules", "xtask"];
    let sources = crates.iter().flat_map(|name| files_below(&repository(name).join("src"), "rs"));
    let used: BTreeSet<_> = sources.flat_map(|file| variables(&read(&file))).collect();
    assert!(used.contains("CARGO_RUNFILES_CACHE_DIR"), "the sources were not read");
    assert_eq!(variables(&read(&repository("docs/environment.md"))), used);
}

fn read(file: &Path) -> String {
    fs::read_to_string(file).unwrap().replace("\r\n", "\n")
}

fn files_below(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| if path.is_dir() { files_below(&path, extension) } else { vec![path] });
    files.filter(|file| file.extension().is_some_and(|found| found == extension)).collect()
}

/// The language and the text of each fenced block.
#[cfg(target_os = "linux")]
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("\n```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

/// The page without its fenced blocks.
fn prose(page: &str) -> String {
    page.split("\n```").step_by(2).collect()
}

fn links(page: &str) -> Vec<String> {
    let outside_code: String = prose(page).split('`').step_by(2).collect();
    outside_code.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0.to_owned()).collect()
}

/// The names that GitHub gives the headings.
fn anchors(page: &str) -> BTreeSet<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|letter| letter.is_alphanumeric() || "-_".contains(*letter)).collect()
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

fn variables(text: &str) -> BTreeSet<String> {
    let words = text.split(|letter: char| !(letter.is_ascii_alphanumeric() || letter == '_'));
    let is_ours = |word: &&str| word.strip_prefix("CARGO_RUNFILES_").is_some_and(|rest| !rest.is_empty());
    words.filter(is_ours).map(str::to_owned).collect()
}
