//! GitHub Actions: annotations, and keeping other text from being read as workflow commands.
//!
//! The runner reads commands from both streams, and in no fixed order between them. So every command of ours, and all
//! text that has to be fenced in, goes to standard error.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anstream::adapter::strip_str;
use data_rules::Diagnostics;

use super::{human, printable};
use crate::event::Verdict;
use crate::files::slashed;

/// The workspace's root, and the folder that annotations name files from.
static FOLDERS: OnceLock<(PathBuf, PathBuf)> = OnceLock::new();

pub(super) fn is_active() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// Says where the manifests that later annotations name are.
pub(crate) fn use_workspace(root: &Path) {
    if is_active() {
        let job = std::env::var_os("GITHUB_WORKSPACE").and_then(|folder| Path::new(&folder).canonicalize().ok());
        let root = root.canonicalize().unwrap_or_else(|_| root.to_owned());
        FOLDERS.get_or_init(|| (root.clone(), checkout(&root, job.as_deref()).to_owned()));
    }
}

/// A repository may be checked out below the job's folder, and may have submodules.
fn checkout<'a>(root: &'a Path, job: Option<&'a Path>) -> &'a Path {
    let mut repositories = root.ancestors().filter(|folder| folder.join(".git").exists());
    match job.filter(|job| root.starts_with(job)) {
        Some(job) => repositories.filter(|folder| folder.starts_with(job)).last().unwrap_or(job),
        None => repositories.next().unwrap_or(root),
    }
}

pub(super) fn annotate_touches(verdict: &Verdict) {
    if is_active() && !verdict.undeclared.is_empty() {
        let sites = || verdict.advice.iter().map(|advice| &advice.site);
        let line = sites().find_map(|site| site.key_line).or_else(|| sites().find_map(|site| site.table_line));
        let place = sites().next().map(|site| (&*site.manifest, line.unwrap_or(1)));
        let message = format!("{}\n{}", human::touches(verdict), human::lines_to_add(&verdict.advice));
        annotate("error", place, &format!("Undeclared files in {}", verdict.id), &strip_str(&message).to_string());
    }
}

pub(super) fn annotate_diagnostics(diagnostics: &Diagnostics) {
    for finding in diagnostics.findings().filter(|_| is_active()) {
        let (level, title) =
            if finding.is_warning { ("warning", "Doubtful declaration") } else { ("error", "Bad declaration") };
        let help = finding.help.map(|help| format!("\nhelp: {help}")).unwrap_or_default();
        annotate(level, finding.place, title, &format!("{}{help}", finding.message));
    }
}

fn annotate(level: &str, place: Option<(&Path, usize)>, title: &str, message: &str) {
    let place = place.zip(FOLDERS.get()).map(|((manifest, line), (root, checkout))| {
        let path = root.join(manifest);
        let path = path.canonicalize().ok().filter(|real| real.starts_with(checkout)).unwrap_or(path);
        (slashed(path.strip_prefix(checkout).unwrap_or(&path)), line)
    });
    let _ = io::stderr().write_all(annotation(level, place, title, message).as_bytes());
}

fn annotation(level: &str, place: Option<(String, usize)>, title: &str, message: &str) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let place = place.map(|(file, line)| format!("file={},line={line},", property(&file))).unwrap_or_default();
    let message: Vec<_> = message.trim_end().split('\n').map(printable).collect();
    format!("::{level} {place}title={}::{}\n", property(&printable(title)), data(&message.join("\n")))
}

/// Whether the runner might find a command in `text`: `::` first on a line, or `##[` anywhere.
///
/// It trims lines and compares by a culture's rules, so blanks and all that is not ASCII count for nothing here.
pub(super) fn may_hold_command(mut text: impl BufRead) -> io::Result<bool> {
    let mut last = [b'\n'; 3];
    while let chunk @ [_, ..] = text.fill_buf()? {
        for &byte in chunk.iter().filter(|byte| matches!(byte, b'!'..=b'~' | b'\n' | b'\r')) {
            last = [last[1], last[2], byte];
            if matches!(&last, b"\n::" | b"\r::" | b"##[") {
                return Ok(true);
            }
        }
        let length = chunk.len();
        text.consume(length);
    }
    Ok(false)
}

/// Has the runner take as text all the lines that `print` writes to standard error.
pub(super) fn fenced(print: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    // The system's randomness keys this hash, and the text exists before the token does.
    let keys = RandomState::new();
    let token = format!("{:016x}{:016x}", keys.hash_one(0), keys.hash_one(1));
    let mut stderr = io::stderr().lock();
    stderr.write_all(format!("::stop-commands::{token}\n").as_bytes())?;
    let printed = print();
    stderr.write_all(format!("\n::{token}::\n").as_bytes()).and(printed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_annotation_is_one_line_whatever_it_names() {
        assert_eq!(
            annotation("error", Some(("a,line=9::%0A\n/Cargo.toml".into(), 3)), "a::b", "100%\r\n::warning::\x1b\n"),
            "::error file=a%2Cline=9%3A%3A%250A%0A/Cargo.toml,line=3,title=a%3A%3Ab::100%25\\r%0A::warning::\\u{1b}\n"
        );
    }

    #[test]
    fn commands_are_found_wherever_the_runner_looks() {
        let holds = |text: &str| may_hold_command(io::BufReader::with_capacity(1, text.as_bytes())).unwrap();
        for text in ["::error::x", "a\n \t::error::x", "a\r::error::x", "\u{a0}::error::x", "a ##[error]x", "###[x]"] {
            assert!(holds(text), "{text:?}");
        }
        for text in ["", "test a::b ... ok\n", "#[test]", ":\n:"] {
            assert!(!holds(text), "{text:?}");
        }
    }

    #[test]
    fn files_are_named_from_the_repository_that_the_job_checked_out() {
        let folder = tempfile::tempdir().unwrap();
        let (job, root) = (folder.path(), folder.path().join("main/submodule/rust"));
        assert_eq!(checkout(&root, Some(job)), job);
        for repository in ["main/.git", "main/submodule/.git"] {
            std::fs::create_dir_all(job.join(repository)).unwrap();
        }
        assert_eq!(checkout(&root, Some(job)), job.join("main"));
        assert_eq!(checkout(&root, Some(&job.join("other"))), job.join("main/submodule"));
    }
}
