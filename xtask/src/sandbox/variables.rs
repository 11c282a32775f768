//! Which variables a test's sources read. To read one leaves no trace at run time.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// The names that each Rust file reads, so that a file which many targets link is searched once.
#[derive(Default)]
pub(super) struct Readers(Mutex<HashMap<PathBuf, Vec<String>>>);

impl Readers {
    pub(super) fn names(&self, root: &Path, sources: &BTreeSet<PathBuf>) -> BTreeSet<String> {
        let mut known = self.0.lock().expect("nothing panics under this lock");
        let mut names = BTreeSet::new();
        for path in sources.iter().filter(|path| path.extension().is_some_and(|extension| extension == "rs")) {
            let search = || names_in(&std::fs::read_to_string(root.join(path)).unwrap_or_default());
            names.extend(known.entry(path.clone()).or_insert_with(search).iter().cloned());
        }
        names
    }
}

/// The string literals that are passed to `var` or `var_os`.
fn names_in(source: &str) -> Vec<String> {
    let name = |after: &str| {
        let argument = after.strip_prefix("_os").unwrap_or(after).strip_prefix('(')?;
        Some(argument.trim_start().strip_prefix('"')?.split_once('"')?.0.to_owned())
    };
    let starts_word = |at: usize| !source[..at].ends_with(|last: char| last.is_alphanumeric() || last == '_');
    let words = source.match_indices("var").filter(|(at, _)| starts_word(*at));
    words.filter_map(|(at, word)| name(&source[at + word.len()..])).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_reads_count() {
        let source = r#"env::var("A"); var_os( "B"); env::set_var("C", "c"); var(name); env!("D"); var("E"#;
        assert_eq!(super::names_in(source), ["A", "B"]);
    }
}
