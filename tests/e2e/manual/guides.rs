//! Follows each guide from top to bottom, in a workspace that has the names of the guides' examples.

use super::page::Page;
use super::path_with_the_tool;
use crate::support::{Project, Said, has_git, has_namespaces, repository};

const WORKSPACE: &str = r#"
-- Cargo.toml
[workspace]
members = ["app", "tool"]
resolver = "3"
-- .gitignore
/target
-- app/Cargo.toml
[package]
name = "app"
version = "0.1.0"
edition = "2024"
-- app/prices.txt
tea 3
-- app/src/main.rs
fn main() {}
-- app/tests/cases/tea.txt
tea
-- app/tests/orders.rs
#[test]
fn every_case_names_a_product() {
    for case in std::fs::read_dir("tests/cases").unwrap() {
        assert_eq!(std::fs::read_to_string(case.unwrap().path()).unwrap(), "tea\n");
    }
}
-- tool/Cargo.toml
package = { name = "tool", edition = "2024" }
lib = { test = false, doctest = false }
-- tool/src/lib.rs
-- tool/examples/demo.rs
fn main() {}
-- app/tests/parser.rs
#[test]
fn a_price_is_a_number() {
    assert_eq!("3".parse(), Ok(3));
}
"#;

const COMMIT: &str = "git add --all && git -c user.name=test -c user.email=test@example.org commit --quiet -m change";

/// Someone with a shell in the sample workspace.
struct Reader {
    project: Project,
    path: String,
}

impl Reader {
    /// `None` if the test has to be skipped.
    fn new() -> Option<Self> {
        (has_namespaces() && has_git()).then(|| {
            let project = Project::new(WORKSPACE);
            let reader = Self { path: path_with_the_tool(&project), project };
            let remote = "git remote add origin https://github.com/example/app";
            reader.run(&format!("git init --quiet && {remote} && cargo generate-lockfile && {COMMIT}"));
            reader
        })
    }

    /// One who has adopted the tool, as the other guides ask.
    fn after_adoption() -> Option<Self> {
        Self::new().inspect(|reader| {
            reader.run(&format!("cargo runfiles init && cargo xtask fix --workspace && {COMMIT}"));
        })
    }

    /// Runs `first`, and then the guide's blocks in the same shell. Every command has to succeed.
    ///
    /// A block of TOML or Rust that starts with the name of a file is added to that manifest, or replaces that source.
    #[track_caller]
    fn follow(&self, guide: &str, first: &str) -> Said {
        let mut script = format!("{first}\n");
        for block in Page::at(format!("docs/guides/{guide}.md")).blocks.iter().filter(|block| !block.is_exempt) {
            let named_after = |comment| block.text.lines().next()?.strip_prefix(comment);
            let write = |how: &str, file: &str| format!("cat {how} {file} <<'BLOCK'\n\n{}BLOCK\n", block.text);
            script += &match (block.language.as_str(), named_after("# "), named_after("// ")) {
                ("sh", ..) => block.text.clone(),
                ("toml", Some(manifest), _) => write(">>", manifest),
                ("rust", _, Some(source)) => write(">", source),
                ("toml" | "yaml" | "text" | "python", ..) => continue,
                _ => panic!("this block of {guide}.md is neither run nor marked as not run:\n{}", block.text),
            };
        }
        self.run(&script)
    }

    #[track_caller]
    fn run(&self, script: &str) -> Said {
        let mut shell = self.project.command("bash");
        shell.args(["-ec", &format!("exec 2>&1; set -x; {script}")]).env("PATH", &self.path);
        Said::by(shell.env("CLONE", repository("")).env("TMPDIR", &self.project.outside)).exits(0)
    }
}

/// What the last command that ends in `command` printed. The shell starts the line of each command with `+`.
#[track_caller]
fn output_of<'s>(said: &'s Said, command: &str) -> &'s str {
    let (_, rest) = said.stdout.rsplit_once(&format!("{command}\n")).unwrap_or_else(|| panic!("{command}: {said}"));
    rest.split("\n+ ").next().unwrap()
}

#[test]
fn every_guide_has_a_test() {
    let mut names: Vec<_> = Page::all_in("docs/guides").into_iter().map(|page| page.file).collect();
    names.sort();
    let tested = ["adopt", "bazel", "ci", "debug", "remote", "ship", "worktrees"];
    assert_eq!(names, tested.map(|name| repository(&format!("docs/guides/{name}.md"))));
}

#[test]
fn adopt() {
    let Some(reader) = Reader::new() else { return };
    let said = reader.follow("adopt", "");
    assert!(output_of(&said, "git diff").contains("+data = [\"tests/cases\"]"), "{said}");
    assert!(output_of(&said, "cargo xtask test --workspace").contains("3 passed (3 cached"), "{said}");
}

#[test]
fn bazel() {
    let Some(reader) = Reader::after_adoption() else { return };
    let said = reader.follow("bazel", "");
    assert!(output_of(&said, "cargo xtask query data app::parser").contains("app/tests/cases/tea.txt"), "{said}");
}

#[test]
fn ci() {
    let Some(reader) = Reader::after_adoption() else { return };
    reader.follow("ci", "");
    assert!(reader.project.root.join("target/release/app").exists());
    assert!(reader.project.read("target/report.html").contains("app::orders"));
}

#[test]
fn debug() {
    let Some(reader) = Reader::after_adoption() else { return };
    let said = reader.follow("debug", "");
    let one_test = output_of(&said, "cargo xtask test --workspace app::orders every_case --nocapture");
    assert!(one_test.contains("every_case_names_a_product"), "{said}");
}

#[cfg(feature = "remote-cache")]
#[test]
fn remote() {
    let Some(reader) = Reader::after_adoption() else { return };
    let Some(server) = crate::cache::remote::server::Server::start(&reader.project) else { return };
    reader.project.append(".cargo/config.toml", "[runfiles]\nremote-instance = 'team/ci'");
    let said = reader.follow("remote", &format!("export CARGO_RUNFILES_REMOTE_CACHE=grpc://{}", server.address));
    let elsewhere = output_of(&said, "cargo xtask test --workspace --build all");
    assert!(elsewhere.contains("3 passed (3 cached") && elsewhere.contains("0 units compiled, 6 restored"), "{said}");
}

#[test]
fn ship() {
    let Some(reader) = Reader::after_adoption() else { return };
    let said = reader.follow("ship", "");
    let said = said.never_says("no targets matched");
    let shipped = output_of(&said, "/dist/app");
    assert!(
        shipped.contains("tea 3") && shipped.contains("built from https://github.com/example/app/commit/"),
        "{said}"
    );
}

#[test]
fn worktrees() {
    let Some(reader) = Reader::after_adoption() else { return };
    let said = reader.follow("worktrees", "");
    assert!(output_of(&said, "cargo xtask test --workspace").contains("3 passed (3 cached"), "{said}");
}
