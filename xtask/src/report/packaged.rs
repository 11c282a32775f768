//! Prints what `check --packaged` found.

use std::path::Path;

use data_rules::Diagnostics;
use serde_json::{Value, json};

use super::console::{counted, data, printable, shown, status};
use super::{Format, diagnostics, json};
use crate::adopt::packaged::{OmissionCause, OmittedFiles, PackagedContents, PackagingAudit, PackagingKeyTable};
use crate::files::slashed;

const SHOWN: usize = 5;

pub(crate) fn audits(audits: &[PackagingAudit], format: Format, quiet: bool) {
    let mut errors = Diagnostics::default();
    for audit in audits {
        let package = &audit.package;
        if format.is_json() {
            data(json::line(&event(audit)));
        }
        // This is printed even with --quiet, so that a skipped package is not mistaken for one that passed.
        let Some(contents) = &audit.contents else {
            status("Skipped", &format!("{package}: it has `publish = false`, or no `version`"));
            continue;
        };
        for id in &contents.absent_targets {
            status("Skipped", &format!("the data of {id}: the target itself is not packaged"));
        }
        if !contents.supplied.is_empty() {
            let entries = some_of(contents.supplied.iter().cloned());
            status("Skipped", &format!("what {package} gets from archives or has made, through {entries}"));
        }
        for omission in &contents.omissions {
            errors.extend(omission.need.error(message(audit, omission), help(audit, omission)));
        }
    }
    diagnostics(&errors);
    if errors.is_empty() && !quiet {
        let checked = audits.iter().filter(|audit| audit.contents.is_some()).count();
        status("Checked", &format!("the packaged files of {}", counted(checked, "package")));
    }
}

fn event(audit: &PackagingAudit) -> Value {
    let none = PackagedContents::default();
    let contents = audit.contents.as_ref().unwrap_or(&none);
    let omission = |omission: &OmittedFiles| {
        let reason = &omission.need.reason;
        json!({
            "manifest": slashed(&reason.manifest),
            "line": reason.line,
            "table": reason.table,
            "entry": reason.entry,
            "files": omission.files.iter().map(|file| slashed(file)).collect::<Vec<_>>(),
            "help": help(audit, omission),
        })
    };
    json!({
        "event": "package-checked",
        "package": audit.package,
        "status": match &audit.contents {
            None => "skipped",
            Some(contents) if contents.omissions.is_empty() => "passed",
            Some(_) => "failed",
        },
        "left_out": contents.omissions.iter().map(omission).collect::<Vec<_>>(),
        "skipped_targets": contents.absent_targets.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "skipped_entries": contents.supplied,
    })
}

fn message(audit: &PackagingAudit, omission: &OmittedFiles) -> String {
    let what = if omission.cause == OmissionCause::ForeignProgram { "the program in " } else { "" };
    let files = some_of(omission.files.iter().map(|file| slashed(file)));
    format!("`cargo package` leaves {what}{files} out of `{}`", audit.package)
}

fn help(audit: &PackagingAudit, omission: &OmittedFiles) -> String {
    let own = shown(&audit.folder);
    let manifest = shown(&audit.folder.join("Cargo.toml"));
    let table = |owner: &PackagingKeyTable| match owner {
        PackagingKeyTable::Package => format!("`[package]` in {manifest}"),
        PackagingKeyTable::Workspace => "`[workspace.package]` in Cargo.toml".to_owned(),
    };
    let patterns = |sign: &str| {
        let quoted = omission.covers.iter().map(|path| Value::from(format!("{sign}{}", pattern(path))).to_string());
        quoted.collect::<Vec<_>>().join(", ")
    };
    let cure = match &omission.cause {
        OmissionCause::ForeignProgram => {
            "a crate holds no other package's program: move it into this package".to_owned()
        }
        OmissionCause::Outside => format!(
            "a crate holds only its own folder: move the data into `{own}`, or put a symlink to it there and declare that"
        ),
        OmissionCause::NestedPackage(folder) => format!(
            "Cargo passes over `{}`, which has a `Cargo.toml`: move the data out, or rename that manifest",
            shown(folder)
        ),
        OmissionCause::Reserved => "Cargo never packages `.git` or `target`: keep the data elsewhere".to_owned(),
        OmissionCause::EmptyFolder => "a crate holds no empty folder: put a file in it".to_owned(),
        OmissionCause::DanglingLink => "a crate holds no dangling symlink: mend it, or take it out with `!`".to_owned(),
        OmissionCause::NotIncluded(owner) => {
            format!("add `{}` at the end of `include` under {}", patterns("/"), table(owner))
        }
        OmissionCause::IgnoredByGit => {
            "git ignores it: track it with `git add --force`, or take it out with `!`".to_owned()
        }
        OmissionCause::Dotfile(owner) => {
            let patterns = patterns("!/");
            let table = table(owner);
            format!("outside git, Cargo passes over dotfiles: add `{patterns}` to `exclude` under {table}")
        }
        OmissionCause::Excluded(owner) => {
            format!("remove the pattern that matches it from `exclude` under {}", table(owner))
        }
    };
    format!("{cure}\nif only an unpackaged target needs it, declare it in that target's own table")
}

/// A pattern for `include` or `exclude` that matches only `path`. Both keys take git's pattern syntax.
fn pattern(path: &Path) -> String {
    let text = slashed(path);
    let is_special = |at: usize, c: char| "\\*?[]{}".contains(c) || (c == ' ' && at + 1 == text.len());
    text.char_indices().flat_map(|(at, c)| is_special(at, c).then_some('\\').into_iter().chain([c])).collect()
}

fn some_of(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = names.len().saturating_sub(SHOWN);
    let shown = names.take(SHOWN).map(|name| format!("`{}`", printable(&name))).collect::<Vec<_>>().join(", ");
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}
