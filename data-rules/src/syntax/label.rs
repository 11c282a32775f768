//! How paths and labels are spelt.

use std::collections::BTreeSet;
use std::path::Path;

use super::pattern::{Pattern, has_stray_backslash};
use super::suggest;
use crate::diagnostics::Problem;

/// Reads what follows the `@` of an entry: an archive's name, and paths from its top.
pub(crate) fn parse_in_archive(archives: &BTreeSet<String>, text: &str) -> Result<(String, Pattern), Problem> {
    let (name, rest) = text.split_at(text.find(['/', ':']).unwrap_or(text.len()));
    if !archives.contains(name) {
        let help = match suggest::closest(name, archives) {
            Some(meant) => format!("did you mean `@{meant}{rest}`?"),
            None => format!(
                "declare `[workspace.metadata.runfiles.archive.{name}]`, or write `./@{text}` for a path that starts with `@`"
            ),
        };
        return Err(Problem::new(format!("unknown label `@{text}`: no archive has that name")).help(help));
    }
    let Some(path) = rest.strip_prefix("//:").filter(|path| !path.is_empty()).or(rest.is_empty().then_some("")) else {
        let path = rest.trim_start_matches(['/', ':']).replacen(':', "/", 1);
        let meant = if path.is_empty() { format!("@{name}") } else { format!("@{name}//:{path}") };
        return Err(Problem::new(format!("`@{text}` is no label")).help(format!("did you mean `{meant}`?")));
    };
    if path.starts_with('/') || path.split('/').any(|part| part == "..") {
        return Err(
            Problem::new(format!("`@{text}` leaves the archive")).help("write a path from its top, without `..`")
        );
    }
    Ok((name.to_owned(), Pattern::parse(Path::new(""), Path::new(""), path)?))
}

pub(crate) fn check_spelling(text: &str) -> Result<(), Problem> {
    // An entry spells some characters with a backslash in brackets.
    if has_stray_backslash(text) {
        check_separators(text)?;
    }
    check_characters(text)?;
    if is_host_path(text) {
        Err(Problem::new(format!("`{text}` is an absolute path")).help(
            "entries start at this manifest's folder, or at the workspace's root after `//:`; \
             name a path outside the workspace in `host-paths`",
        ))
    } else if text.starts_with('!') {
        Err(Problem::new(format!("`{text}` cannot start with `!` here"))
            .help(format!("for a path that starts with `!`, write `./{text}`")))
    } else {
        Ok(())
    }
}

/// Checks what every path in a manifest must obey: it is not empty, and has no NUL and no backslash.
pub(crate) fn check_separators(text: &str) -> Result<(), Problem> {
    check_characters(text)?;
    if text.contains('\\') {
        let slashed = text.replace('\\', "/");
        return Err(Problem::new(format!("`{text}` has a backslash"))
            .help(format!("paths are written with `/` on every platform: `{slashed}`")));
    }
    Ok(())
}

fn check_characters(text: &str) -> Result<(), Problem> {
    if text.is_empty() {
        Err(Problem::new("an entry is empty").help("`.` is this manifest's folder"))
    } else if text.contains('\0') {
        Err(Problem::new("a path cannot hold a NUL character"))
    } else {
        Ok(())
    }
}

pub(crate) fn is_host_path(text: &str) -> bool {
    (text.starts_with('/') && !text.starts_with("//")) || text.starts_with("~/") || has_drive(text)
}

/// True if `text` starts with a Windows drive, such as `C:/`.
pub(crate) fn has_drive(text: &str) -> bool {
    matches!(text.as_bytes(), [letter, b':', b'/', ..] if letter.is_ascii_alphabetic())
}
