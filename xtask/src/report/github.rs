//! Annotations for GitHub Actions.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anstream::adapter::strip_str;
use data_rules::Diagnostics;

use super::console::{is_on_github, printable};
use super::human;
use crate::files::slashed;
use crate::verdict::event::{ManifestAdvice, Verdict};

/// GitHub's runner cuts a message after this many UTF-16 units. The title's limit below is that of GitHub's API.
const LONGEST_MESSAGE: usize = 4096;
const LONGEST_TITLE: usize = 255;
/// The limit on the advice in an annotation. It leaves room in the message to describe the problem.
const LONGEST_CURE: usize = 3000;

/// The workspace root, and the checkout folder to which the paths in annotations are relative.
static FOLDERS: OnceLock<(PathBuf, PathBuf)> = OnceLock::new();

/// Records the workspace root, so that later annotations can give the paths of manifests.
pub(crate) fn use_workspace(root: &Path) {
    if is_on_github() {
        let job = std::env::var_os("GITHUB_WORKSPACE").and_then(|folder| Path::new(&folder).canonicalize().ok());
        let root = root.canonicalize().unwrap_or_else(|_| root.to_owned());
        FOLDERS.get_or_init(|| (root.clone(), checkout(&root, job.as_deref()).to_owned()));
    }
}

/// Finds the repository that the `job` checked out. It may be below the job's folder, and may have submodules.
fn checkout<'a>(root: &'a Path, job: Option<&'a Path>) -> &'a Path {
    let mut repositories = root.ancestors().filter(|folder| folder.join(".git").exists());
    match job.filter(|job| root.starts_with(job)) {
        Some(job) => repositories.filter(|folder| folder.starts_with(job)).last().unwrap_or(job),
        None => repositories.next().unwrap_or(root),
    }
}

pub(super) fn annotate_touches(verdict: &Verdict) {
    if is_on_github() && !verdict.undeclared.is_empty() {
        let sites = || verdict.advice.iter().map(|advice| &advice.site);
        let line = sites().find_map(|site| site.key_line).or_else(|| sites().find_map(|site| site.table_line));
        let place = sites().next().map(|site| (&*site.manifest, line.unwrap_or(1)));
        let found = strip_str(&human::touches(verdict)).to_string();
        annotate("error", place, &format!("Undeclared files in {}", verdict.id), &found, &cure(&verdict.advice));
    }
}

/// The manifest lines that `advice` suggests, with as many entries of each list as fit in an annotation.
fn cure(advice: &[ManifestAdvice]) -> String {
    let text = |most: usize| {
        let start = |ManifestAdvice { site, key, values }: &ManifestAdvice| ManifestAdvice {
            site: site.clone(),
            key: *key,
            values: values.iter().take(most).cloned().collect(),
        };
        let lines = strip_str(&human::lines_to_add(&advice.iter().map(start).collect::<Vec<_>>())).to_string();
        match advice.iter().map(|advice| advice.values.len().saturating_sub(most)).sum() {
            0_usize => lines,
            more => format!("{lines}The log lists {more} more. `cargo xtask fix` writes them all."),
        }
    };
    let limits: Vec<_> = (1..LONGEST_CURE).collect();
    text(limits.partition_point(|most| length(&shown(&text(*most))) <= LONGEST_CURE))
}

pub(super) fn annotate_uncacheable(warning: &str) {
    if is_on_github() {
        let (found, cure) = warning.split_at(warning.find("\nhelp:").unwrap_or(warning.len()));
        annotate("warning", None, "Not cached", found, cure.trim_start());
    }
}

pub(super) fn annotate_diagnostics(diagnostics: &Diagnostics) {
    for finding in diagnostics.findings().filter(|_| is_on_github()) {
        let (level, title) =
            if finding.is_warning { ("warning", "Doubtful declaration") } else { ("error", "Bad declaration") };
        let help = finding.help.map(|help| format!("help: {help}")).unwrap_or_default();
        annotate(level, finding.place, title, finding.message, &help);
    }
}

fn annotate(level: &str, place: Option<(&Path, usize)>, title: &str, found: &str, cure: &str) {
    let place = place.zip(FOLDERS.get()).map(|((manifest, line), (root, checkout))| {
        let path = root.join(manifest);
        let path = path.canonicalize().ok().filter(|real| real.starts_with(checkout)).unwrap_or(path);
        (slashed(path.strip_prefix(checkout).unwrap_or(&path)), line)
    });
    let _ = io::stderr().write_all(annotation(level, place, title, found, cure).as_bytes());
}

fn annotation(level: &str, place: Option<(String, usize)>, title: &str, found: &str, cure: &str) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let place = place.map(|(file, line)| format!("file={},line={line},", property(&file))).unwrap_or_default();
    let cure = cut(shown(cure), LONGEST_CURE);
    let message = format!("{}\n{cure}", cut(shown(found), LONGEST_MESSAGE - 1 - length(&cure)));
    let title = cut(printable(title), LONGEST_TITLE);
    format!("::{level} {place}title={}::{}\n", property(&title), data(message.trim_end()))
}

fn shown(text: &str) -> String {
    text.trim_end().split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

fn length(text: &str) -> usize {
    text.encode_utf16().count()
}

/// Returns `text`, shortened with an ellipsis if it is longer than `room` UTF-16 units.
fn cut(text: String, room: usize) -> String {
    if length(&text) <= room {
        return text;
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.len_utf16();
        used < room
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verdict::note::ManifestListKey;

    #[test]
    fn an_annotation_is_one_line_whatever_it_names() {
        let place = Some(("a,line=9::%0A\n/Cargo.toml".into(), 3));
        assert_eq!(
            annotation("error", place, "a::b", "100%\r\n::warning::\x1b\n", ""),
            "::error file=a%2Cline=9%3A%3A%250A%0A/Cargo.toml,line=3,title=a%3A%3Ab::100%25\\r%0A::warning::\\u{1b}\n"
        );
    }

    #[test]
    fn a_long_annotation_keeps_its_cure() {
        let site = data_rules::KeyLocation {
            manifest: "Cargo.toml".into(),
            table: "t".into(),
            table_line: None,
            key_line: None,
        };
        let list = |key, count| ManifestAdvice { site: site.clone(), key, values: vec!["\u{1f980}".repeat(20); count] };
        let few = cure(&[list(ManifestListKey::Data, 9)]);
        assert_eq!((few.matches('"').count(), few.contains("more")), (18, false));

        let cure = cure(&[list(ManifestListKey::Data, 500), list(ManifestListKey::Hidden, 1)]);
        let line = annotation("error", None, &"t".repeat(300), &"\u{1f980}\x07\n".repeat(3000), &cure);
        let (title, message) = line.trim_end().strip_prefix("::error title=").unwrap().split_once("::").unwrap();
        let message = message.replace("%0A", "\n");
        assert!(length(title) == 255 && (4090..=4096).contains(&length(&message)), "{message}");
        let (lines, more) = message.split_once("[t]").unwrap().1.split_once("The log lists ").unwrap();
        let table: toml_edit::DocumentMut = lines.parse().unwrap();
        let [data, hidden] = ["data", "hidden"].map(|key| table[key].as_array().unwrap().len());
        assert!(data > 40 && hidden == 1 && more.starts_with(&format!("{} more", 500 - data)), "{message}");
    }

    #[test]
    fn files_are_named_from_the_repository_that_the_job_checked_out() {
        let folder = tempfile::tempdir().unwrap();
        let job = folder.path();
        let root = folder.path().join("main/submodule/rust");
        assert_eq!(checkout(&root, Some(job)), job);
        for repository in ["main/.git", "main/submodule/.git"] {
            std::fs::create_dir_all(job.join(repository)).unwrap();
        }
        assert_eq!(checkout(&root, Some(job)), job.join("main"));
        assert_eq!(checkout(&root, Some(&job.join("other"))), job.join("main/submodule"));
    }
}
