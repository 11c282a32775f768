//! What CI needs: reports, shares of a run, warnings about the cache, and GitHub's annotations and action.

#[cfg(target_os = "linux")]
mod action;
mod github;
mod junit;
#[cfg(target_os = "linux")]
mod page;
mod partition;
#[cfg(target_os = "linux")]
mod summary;

use crate::support::{Project, can_trace, namespaces_work};

/// A workspace with the package `app` and these files. `declared` starts on line 4 of its manifest.
fn workspace(declared: &str, files: &str) -> Project {
    let project = Project::new(files);
    project.write("Cargo.toml", "[workspace]\nmembers = ['app']\nresolver = '3'\n[profile.dev]\ndebug = false\n");
    declare(&project, declared);
    project
}

fn declare(project: &Project, declared: &str) {
    project.write("app/Cargo.toml", format!("[package]\nname = 'app'\nedition = '2024'\n{declared}\n"));
}

/// Whether some backend can see touches; a test is skipped if not.
fn has_sandbox() -> bool {
    namespaces_work() || can_trace()
}

/// Markup, control characters and workflow commands, as a test might print them.
const HOSTILE: &str = "</system-out></failure><testcase name=\"forged\"/>]]><!-- &amp; \0\x07\x1b[2J\u{ffff}\n\
                       ::error::forged\n \t::add-mask::a\rb\r::stop-commands::x\nsee ##[warning]forged";

/// The name of a test, as a harness of the user's own might print it.
const HOSTILE_NAME: &str = "<b a='1'>\"&amp;\x07\t::error::x ##[error]y";

/// A workspace whose target `app::odd` speaks as libtest does: [`HOSTILE_NAME`] fails, having printed [`HOSTILE`].
fn hostile_workspace() -> Project {
    let project = workspace("[[test]]\nname = 'odd'\nharness = false", "");
    let said = format!(
        "running 1 test\ntest {HOSTILE_NAME} ... FAILED\n\nfailures:\n\n---- {HOSTILE_NAME} stdout ----\n{HOSTILE}\n\n\
         failures:\n    {HOSTILE_NAME}\n\ntest result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 0 filtered out\n"
    );
    let source = r#"fn main() {
        std::io::Write::write_all(&mut std::io::stdout(), &[SAID.as_bytes(), b"\xff\n"].concat()).unwrap();
        std::process::exit(101);
    }"#;
    project.write("app/tests/odd.rs", format!("const SAID: &str = {said:?};\n{source}"));
    project
}
