//! The `.d` file in which rustc lists what it read.

use std::path::{Path, PathBuf};

#[derive(Debug, Default, PartialEq)]
pub(crate) struct DepInfo {
    /// Absolute, or from the workspace root.
    pub(crate) sources: Vec<PathBuf>,
    /// The variables that `env!` and `option_env!` read.
    pub(crate) variables: Vec<String>,
}

impl DepInfo {
    /// Reads the file that rustc wrote beside one of an artifact's `files`.
    pub(crate) fn of(files: &[PathBuf]) -> Option<Self> {
        let mut candidates = files.iter().flat_map(|file| candidates(file));
        candidates.find_map(|file| std::fs::read_to_string(file).ok()).map(|text| Self::parse(&text))
    }

    fn parse(text: &str) -> Self {
        let mut info = Self::default();
        for line in text.lines() {
            if let Some(variable) = line.strip_prefix("# env-dep:") {
                info.variables.extend(variable.split('=').next().map(str::to_owned));
            } else if let Some(source) = line.strip_suffix(':').filter(|_| !line.starts_with("# ")) {
                // Each source has a rule of its own, with nothing after the colon.
                info.sources.push(source.replace("\\ ", " ").into());
            }
        }
        info
    }
}

/// Where the `.d` file of `file` may be. Cargo lifts some libraries out of `deps`, and leaves it there.
fn candidates(file: &Path) -> Vec<PathBuf> {
    let (Some(folder), Some(stem)) = (file.parent(), file.file_stem().and_then(|stem| stem.to_str())) else {
        return Vec::new();
    };
    let stems = std::iter::once(stem).chain(stem.strip_prefix("lib"));
    let names: Vec<_> = stems.map(|stem| format!("{stem}.d")).collect();
    [folder.join("deps"), folder.to_owned()]
        .iter()
        .flat_map(|folder| names.iter().map(|name| folder.join(name)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sources_and_variables_are_read() {
        let text = "/t/a.d: src/lib.rs a\\ b.txt\n\nsrc/lib.rs:\na\\ b.txt:\n\n# env-dep:SET=x:\n# env-dep:UNSET\n";
        let expected = DepInfo {
            sources: vec!["src/lib.rs".into(), "a b.txt".into()],
            variables: vec!["SET".to_owned(), "UNSET".to_owned()],
        };
        assert_eq!(DepInfo::parse(text), expected);
    }
}
