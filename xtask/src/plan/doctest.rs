//! Finds the files that only rustdoc compiles, which are missing from the compiler's list of a library's sources.
//!
//! These are files behind `#[cfg(doctest)]`, such as a README, and files that the examples include. Stable rustdoc does
//! not report them, so the source text is searched for them. Finding too many costs only a rerun.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::util::literals;

#[derive(Debug, Default)]
pub(super) struct DoctestInputs {
    /// The absolute paths of the files that only rustdoc reads.
    pub(super) files: BTreeSet<PathBuf>,
    /// The names of the variables that `env!` and `option_env!` read.
    pub(super) variables: BTreeSet<String>,
}

/// Finds the extra files and variables that doctests read. `sources` are absolute. `readme` is the package's README.
pub(super) fn extras(sources: Vec<PathBuf>, package: &Path, readme: Option<PathBuf>) -> DoctestInputs {
    let mut seen: BTreeSet<_> = sources.iter().filter_map(|path| path.canonicalize().ok()).collect();
    // Each file is paired with the folder of the Rust file that includes it.
    let with_folder = |file: PathBuf| (file.with_file_name(""), file);
    let mut unread = Vec::from_iter(sources.into_iter().map(with_folder));
    let mut extras = DoctestInputs::default();
    while let Some((includer, source)) = unread.pop() {
        let is_text = source.extension().is_some_and(|ending| ending == "rs" || ending == "md");
        let Some(text) = is_text.then(|| std::fs::read_to_string(&source).ok()).flatten() else { continue };
        let folder = source.parent().unwrap_or(package);
        let mut found = Vec::new();
        for (before, literal) in literals::of(&text) {
            let statement = before.rsplit([';', '{', '}']).next().unwrap_or_default();
            let is_included =
                ["include", "doctest"].iter().any(|word| statement.contains(word)) && statement.contains('!');
            if before.ends_with("env!(") {
                found.extend(readme.clone().filter(|_| literal == "CARGO_PKG_README"));
                extras.variables.insert(literal.to_owned());
            } else if is_included || before.ends_with("path =") || (before.ends_with("!(") && literal.ends_with(".md"))
            {
                let starts = [folder, &includer, package, &package.join("src")];
                found.extend(starts.map(|start| start.join(literal.trim_start_matches('/'))));
            }
        }
        let is_extra = extras.files.contains(&source);
        for name in modules(&text, is_extra) {
            let folders = [folder.to_owned(), source.with_extension("")];
            found.extend(folders.iter().flat_map(|at| [at.join(format!("{name}.rs")), at.join(name).join("mod.rs")]));
        }
        for file in
            found.into_iter().filter(|file| file.is_file() && file.canonicalize().is_ok_and(|real| seen.insert(real)))
        {
            extras.files.insert(file.clone());
            unread.push((folder.to_owned(), file));
        }
    }
    extras
}

/// The names in the `mod name;` items of `text`. Unless `all` is set, only items with a `cfg` on `doc` or `doctest`.
fn modules(text: &str, all: bool) -> impl Iterator<Item = &str> {
    text.match_indices("mod ").filter_map(move |(at, word)| {
        let rest = &text[at + word.len()..];
        let (name, after) = rest.split_at(rest.find(|c: char| !c.is_alphanumeric() && c != '_')?);
        let attributes = text[..at].rsplit([';', '}']).next().unwrap_or_default();
        (after.starts_with(';') && (all || attributes.contains("cfg") && attributes.contains("doc"))).then_some(name)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_only_rustdoc_reads_is_found() {
        let folder = tempfile::tempdir().unwrap();
        let library = r#"
            #[cfg(doctest)] #[doc = include_str!("../README.md")] struct Readme;
            #[cfg(doctest)] doc_comment::doctest!("../guide.txt");
            /// let _ = include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/logo.png"));
            /// let _ = (option_env!("MODE"), std::fs::read("data.txt"));
            fn example() {}
            #[cfg(any(doc, unix))] mod book;
            #[cfg(test)] mod tests;"#;
        let files =
            [("src/lib.rs", library), ("src/book.rs", "mod one;"), ("src/book/one.rs", "chapter!(\"one.md\");")];
        let others = ["README.md", "guide.txt", "logo.png", "data.txt", "src/tests.rs", "src/book/one.md"];
        for (path, text) in files.into_iter().chain(others.map(|path| (path, ""))) {
            crate::files::publish(&folder.path().join(path), text.as_bytes()).unwrap();
        }
        let extras = super::extras(vec![folder.path().join("src/lib.rs")], folder.path(), None);
        let mut names: Vec<_> = extras.files.iter().map(|file| file.file_name().unwrap()).collect();
        names.sort();
        assert_eq!(names, ["README.md", "book.rs", "guide.txt", "logo.png", "one.md", "one.rs"]);
        assert!(extras.variables.contains("MODE"));
    }
}
