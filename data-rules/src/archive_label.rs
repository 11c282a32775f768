//! Labels that start with `@`.

use std::collections::BTreeSet;
use std::path::Path;

use crate::declared::Subject;
use crate::diagnostics::Problem;
use crate::pattern::Pattern;
use crate::suggest;

/// Reads what follows the `@` of an entry.
pub(crate) fn parse_in_archive(archives: &BTreeSet<String>, text: &str) -> Result<Subject, Problem> {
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
    Ok(Subject::InArchive(name.to_owned(), Pattern::parse(Path::new(""), Path::new(""), path)?))
}
