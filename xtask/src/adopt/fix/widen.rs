//! Widens the files that a test touched to the folders and globs that a person would declare.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::action::{TouchKind, Touches};
use crate::verdict::code::{CodeFolders, is_code};

/// A path, listed folder or glob to declare in place of single touches. Paths are absolute.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum WiderEntry {
    Path(PathBuf),
    /// A code folder that the test listed. It stands for the subfolders and source files in it too.
    Listed(PathBuf),
    /// The files in a folder that have this extension.
    Glob(PathBuf, String),
}

/// Groups `touches` under the path, listed folder or glob that should be declared for them.
pub(super) fn widen(touches: &Touches, code: &CodeFolders) -> BTreeMap<WiderEntry, Touches> {
    let mut groups: BTreeMap<WiderEntry, Touches> = BTreeMap::new();
    let mut sorted = touches.iter().peekable();
    while let Some((path, &touch)) = sorted.next() {
        if touch == TouchKind::Used && sorted.peek().is_some_and(|(next, _)| next.starts_with(path)) {
            // The test only passed through this folder on its way to a deeper path.
            continue;
        }
        let listed = path.ancestors().filter(|above| touches.get(*above) == Some(&TouchKind::Listed)).last();
        let folder = folder_of(path);
        let extension = path.extension().and_then(|ending| ending.to_str());
        let walked = listed.filter(|listed| code.holds(listed) && (folder == path || is_code(path)));
        let group = match (walked, code.data_folder(folder)) {
            (Some(walked), _) => WiderEntry::Listed(walked.to_owned()),
            (None, Some(whole)) => WiderEntry::Path(whole.to_owned()),
            // Declaring one file of a package is enough to make the package's folder exist.
            _ if folder == path && path.join("Cargo.toml").is_file() => WiderEntry::Path(path.join("Cargo.toml")),
            _ => match extension.filter(|ending| ending.chars().all(|c| c.is_alphanumeric() || c == '-')) {
                Some(ending) if folder != path && !folder.join("Cargo.toml").exists() => {
                    WiderEntry::Glob(folder.to_owned(), ending.to_owned())
                }
                _ => WiderEntry::Path(path.clone()),
            },
        };
        groups.entry(group).or_default().insert(path.clone(), touch);
    }
    let narrow = |(group, touches): (WiderEntry, Touches)| {
        let first = touches.keys().next().expect("a group has a member");
        let group = match group {
            WiderEntry::Glob(..) if touches.len() == 1 => WiderEntry::Path(first.clone()),
            WiderEntry::Path(folder) if !code.holds(&folder) && folder_of(&folder) == folder => {
                let holds_all = |above: &&Path| touches.keys().all(|path| path.starts_with(above));
                WiderEntry::Path(folder_of(first).ancestors().find(holds_all).unwrap_or(&folder).to_owned())
            }
            group => group,
        };
        (group, touches)
    };
    groups.into_iter().map(narrow).collect()
}

/// `path` if it is a folder itself, and else the folder that holds it.
fn folder_of(path: &Path) -> &Path {
    if path.symlink_metadata().is_ok_and(|found| found.is_dir()) { path } else { path.parent().unwrap_or(path) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns what `widen` declares for the `touched` paths. A path that ends in `/` counts as listed.
    fn widened(touched: &[&str]) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let touch = |path: &&str| {
            let place = root.join(path.trim_end_matches('/'));
            std::fs::create_dir_all(place.parent().unwrap()).unwrap();
            if path.ends_with('/') { std::fs::create_dir_all(&place) } else { std::fs::write(&place, "") }.unwrap();
            (place, if path.ends_with('/') { TouchKind::Listed } else { TouchKind::Used })
        };
        let touches = touched.iter().map(touch).collect();
        ["Cargo.toml", "app/Cargo.toml"].iter().for_each(|path| drop(touch(path)));
        let code = CodeFolders::new(root, [Path::new("app")].into_iter(), std::iter::empty());
        let text = |path: &Path| crate::files::slashed(path.strip_prefix(root).unwrap());
        let show = |wide| match wide {
            WiderEntry::Path(path) => text(&path),
            WiderEntry::Listed(path) => format!("listed {}", text(&path)),
            WiderEntry::Glob(folder, ending) => format!("{}/*.{ending}", text(&folder)),
        };
        widen(&touches, &code).into_keys().map(show).collect()
    }

    #[test]
    fn files_become_their_data_folder_but_never_a_folder_of_code() {
        assert_eq!(widened(&["app/tests/data/a/1.json"]), ["app/tests/data/a"]);
        assert_eq!(widened(&["app/tests/data/a/1.json", "app/tests/data/b/2.json"]), ["app/tests/data"]);
        assert_eq!(
            widened(&["app/tests/1.txt", "app/tests/2.txt", "app/tests/3.md"]),
            ["app/tests/3.md", "app/tests/*.txt"]
        );
        assert_eq!(widened(&["app/A.md", "app/B.md", "top.txt"]), ["app/A.md", "app/B.md", "top.txt"]);
        let walked = ["app/tests/", "app/tests/a.rs", "app/tests/data/", "app/tests/data/1.txt", "app/tests/other/"];
        assert_eq!(widened(&walked), ["app/tests/data", "listed app/tests"]);
    }
}
