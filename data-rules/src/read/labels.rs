//! Parses an entry into what it names, and writes the entry for a path or a program.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::diagnostics::Problem;
use crate::model::declared::{ArrayId, Label};
use crate::paths::normalize;
use crate::syntax::{Keyword, Pattern, check_spelling, escape, is_host_path, parse_in_archive, suggest};
use crate::{Layout, MadeFile, StaleDeclaration, TargetId, TargetKind};

/// Everything that a label can name, by the absolute folder of its manifest: the root's or a member's.
pub(crate) struct LabelIndex {
    root: PathBuf,
    namespaces: BTreeMap<PathBuf, ManifestLabels>,
    pub(crate) archives: BTreeSet<String>,
}

#[derive(Default)]
struct ManifestLabels {
    /// The folder as a label spells it.
    label: String,
    is_package: bool,
    programs: Vec<TargetId>,
    filegroups: BTreeMap<String, ArrayId>,
    genrules: BTreeMap<String, Arc<[MadeFile]>>,
    /// The made files, keyed by their paths from this folder, escaped as in a pattern.
    made: BTreeMap<String, MadeFile>,
}

impl LabelIndex {
    pub(crate) fn new(layout: &Layout) -> Self {
        let mut namespaces = BTreeMap::from([(layout.root.clone(), ManifestLabels::default())]);
        for package in &layout.packages {
            let is_program = |id: &&TargetId| matches!(id.kind, TargetKind::Bin | TargetKind::Example);
            let names: Vec<_> = package.folder.iter().map(|name| name.to_string_lossy()).collect();
            let namespace = ManifestLabels {
                label: names.join("/"),
                is_package: true,
                programs: package.targets.iter().filter(is_program).cloned().collect(),
                ..ManifestLabels::default()
            };
            namespaces.insert(normalize(&layout.root.join(&package.folder)), namespace);
        }
        namespaces.entry(layout.root.clone()).or_default().made.extend(MadeFile::built_in());
        Self { root: layout.root.clone(), namespaces, archives: BTreeSet::new() }
    }

    /// Returns false if the folder has a filegroup of that name already.
    pub(crate) fn add_filegroup(&mut self, folder: &Path, name: &str, id: ArrayId) -> bool {
        let namespace = self.namespaces.entry(folder.to_owned()).or_default();
        namespace.filegroups.insert(name.to_owned(), id).is_none()
    }

    /// Returns false if the folder has a genrule of that name already.
    pub(crate) fn add_genrule(&mut self, folder: &Path, name: &str, outs: Vec<MadeFile>) -> bool {
        let namespace = self.namespaces.entry(folder.to_owned()).or_default();
        for out in &outs {
            let place = self.root.join(&out.path);
            let path = escape(place.strip_prefix(folder).unwrap_or(&place));
            // A genrule may be named after its out.
            if path != name {
                namespace.made.insert(path, out.clone());
            }
        }
        namespace.genrules.insert(name.to_owned(), outs.into()).is_none()
    }

    /// Parses an entry of the manifest in the absolute folder `base`. `text` is the entry without any leading `!`.
    ///
    /// With `must_exist`, a label that looks like a name and fits nothing is reported here, so
    /// that a misspelling is found in the tables of every platform.
    pub(crate) fn parse(&self, base: &Path, text: &str, must_exist: bool) -> Result<Label, Problem> {
        check_spelling(text)?;
        if let Some(rest) = text.strip_prefix('@') {
            return parse_in_archive(&self.archives, rest).map(|(name, pattern)| Label::InArchive(name, pattern));
        }
        let (folder, name) = if let Some(name) = text.strip_prefix(':') {
            (base.to_owned(), name)
        } else if let Some(rest) = text.strip_prefix("//") {
            let package = |dir: &str| {
                let folder = normalize(&self.root.join(dir));
                self.namespaces.get(&folder).filter(|namespace| namespace.is_package).map(|s| (folder, s))
            };
            let mut splits = rest.match_indices(':').map(|(at, _)| (&rest[..at], &rest[at + 1..]));
            if let Some((folder, namespace)) = package(rest) {
                return self.default_of(&folder, namespace, text);
            } else if let Some(name) = rest.strip_prefix(':') {
                (self.root.clone(), name)
            } else if let Some(found) = splits.find_map(|(dir, x)| Some((package(dir)?.0, x))) {
                found
            } else {
                let pattern = Pattern::parse(&self.root, &self.root, &rest.replacen(':', "/", 1))?;
                return self.paths(pattern, text, must_exist, || None);
            }
        } else {
            return Pattern::parse(&self.root, base, text).map(Label::Paths);
        };
        if name.is_empty() {
            return Err(Problem::new(format!("`{text}` has no name after the `:`")));
        }
        self.named(&folder, name, text, must_exist)
    }

    /// Resolves the label `//dir` of a package: to its only binary, or else to what is named like its folder.
    fn default_of(&self, folder: &Path, namespace: &ManifestLabels, text: &str) -> Result<Label, Problem> {
        if let Some(only) = namespace.only_binary() {
            return self.inside(folder, Label::Program(only.clone()), text);
        }
        let name = namespace.label.rsplit('/').next().unwrap_or_default();
        if !name.is_empty() && (!namespace.find(name).is_empty() || folder.join(name).exists()) {
            return self.named(folder, name, text, false);
        }
        let mut choices: Vec<_> = namespace.names().map(|x| format!("`//{}:{x}`", namespace.label)).collect();
        choices.push(format!("`//{}:.` for the whole folder", namespace.label));
        let has_binaries = namespace.programs.iter().any(|id| id.kind == TargetKind::Bin);
        let count = if has_binaries { "several binaries" } else { "no binary" };
        Err(Problem::new(format!("unknown label `{text}`: that package has {count}"))
            .help(format!("write {}", choices.join(" or "))))
    }

    fn named(&self, folder: &Path, name: &str, text: &str, must_exist: bool) -> Result<Label, Problem> {
        let namespace = &self.namespaces[folder];
        match &namespace.find(name)[..] {
            [] => {
                let meant =
                    || Some(format!("{}{}", text.strip_suffix(name)?, suggest::closest(name, namespace.names())?));
                let pattern = Pattern::parse(&self.root, folder, name)?;
                self.paths(pattern, text, must_exist && !name.contains('/'), meant)
            }
            [one] => self.inside(folder, one.clone(), text),
            several => {
                let dir = text.strip_suffix(name).filter(|dir| dir.ends_with(':'));
                let dir = dir.map_or_else(|| format!("{text}:"), str::to_owned);
                let choice = |label: &Label| match label {
                    Label::Program(id) => Some(format!("write `{dir}{}/{name}`", id.kind.name())),
                    Label::Filegroup(_) => Some("rename the filegroup".to_owned()),
                    Label::Genrule(_) => Some("rename the genrule".to_owned()),
                    Label::Made(_) | Label::Paths(_) | Label::InArchive(..) => None,
                };
                let choices: Vec<_> = several.iter().filter_map(choice).collect();
                Err(Problem::new(format!("`{text}` is ambiguous")).help(choices.join(", or ")))
            }
        }
    }

    /// Refuses a program whose package is outside the root, because runfiles put a program under its package's folder.
    fn inside(&self, folder: &Path, label: Label, text: &str) -> Result<Label, Problem> {
        if matches!(label, Label::Program(_)) && !folder.starts_with(&self.root) {
            return Err(Problem::new(format!("`{text}` leaves the workspace"))
                .help("a program can be data only if its package is below the workspace's root"));
        }
        Ok(label)
    }

    fn paths(
        &self,
        pattern: Pattern,
        text: &str,
        must_exist: bool,
        meant: impl FnOnce() -> Option<String>,
    ) -> Result<Label, Problem> {
        let is_missing = |path: &Path| {
            let error = self.root.join(path).symlink_metadata().err();
            error.is_some_and(|error| error.kind() == std::io::ErrorKind::NotFound)
        };
        // A name with an extension is a file, which may well exist on one platform only.
        match pattern.literal() {
            Some(path) if must_exist && path.extension().is_none() && is_missing(&path) => {
                let help = meant().map(|meant| format!("did you mean `{meant}`?"));
                let message = format!(
                    "unknown label `{text}`: no filegroup, genrule, binary, example, file or folder has that name"
                );
                Err(Problem::new(message)
                    .stale(StaleDeclaration::Entry { text: text.to_owned(), prefix: path })
                    .maybe_help(help.or_else(|| suggest::for_missing(&self.root, "the workspace", text, &pattern))))
            }
            _ => Ok(Label::Paths(pattern)),
        }
    }

    /// The entry that names `path`, a path from the root, in the manifest in `base`. Without `base`, gives a label.
    ///
    /// The result is also a valid beginning for entries that name something below `path`.
    pub(crate) fn entry_for_path(&self, base: Option<&Path>, path: &Path) -> String {
        let path = normalize(&self.root.join(path));
        if Some(&*path) == base {
            return ".".to_owned();
        }
        let from = |folder: &Path| escape(path.strip_prefix(folder).unwrap_or(&path));
        let mut owners = path.ancestors().filter_map(|folder| self.namespaces.get_key_value(folder));
        let owner = owners.next().filter(|(folder, _)| folder.starts_with(&self.root));
        if let Some(base) = base.filter(|base| owner.is_some_and(|(folder, _)| folder == base)) {
            let text = from(base);
            let is_special = text.starts_with(['!', '@', ':', '$']) || is_host_path(&format!("{text}/"));
            return if is_special { format!("./{text}") } else { text };
        }
        let is_plain = |label: &str| !label.contains([':', '\\', char::REPLACEMENT_CHARACTER]);
        let (folder, namespace) = owner
            .filter(|(folder, namespace)| (**folder != path || base.is_none()) && is_plain(&namespace.label))
            .unwrap_or((&self.root, &self.namespaces[&self.root]));
        let label = &namespace.label;
        let name = from(folder);
        // A package's folder may have a colon in its name, and so look like this label.
        let is_a_package = self.namespaces.contains_key(&self.root.join(format!("{label}:{name}")));
        if name.is_empty() {
            format!("//{label}:.")
        } else if is_a_package || !namespace.find(&name).is_empty() {
            format!("//{label}:./{name}")
        } else {
            format!("//{label}:{name}")
        }
    }

    /// The shortest label in `base` for `program`, whose package is in `folder`.
    pub(crate) fn entry_for_program(&self, base: Option<&Path>, folder: &Path, program: &TargetId) -> String {
        let full = format!("{}/{}", program.kind.name(), program.name);
        let namespace = &self.namespaces[folder];
        let name = if namespace.find(&program.name).len() == 1 { &program.name } else { &full };
        let is_default = match namespace.only_binary() {
            Some(only) => only == program,
            None => namespace.label.rsplit('/').next() == Some(name),
        };
        if base == Some(folder) {
            format!(":{name}")
        } else if is_default && !namespace.label.is_empty() {
            format!("//{}", namespace.label)
        } else {
            format!("//{}:{name}", namespace.label)
        }
    }
}

impl ManifestLabels {
    /// The programs, filegroups, genrules and made files that `name` can mean. Source paths are not considered.
    fn find(&self, name: &str) -> Vec<Label> {
        let fits = |id: &&TargetId| id.name == name || name.split_once('/') == Some((id.kind.name(), &id.name));
        let programs = self.programs.iter().filter(fits).cloned().map(Label::Program);
        let filegroup = self.filegroups.get(name).copied().map(Label::Filegroup);
        let genrule = self.genrules.get(name).cloned().map(Label::Genrule);
        let folder = || self.made.get(name.strip_suffix('/')?).filter(|file| file.is_folder);
        let made = self.made.get(name).or_else(folder).cloned().map(Label::Made);
        programs.chain(filegroup).chain(genrule).chain(made).collect()
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        let programs = self.programs.iter().map(|id| &id.name);
        programs.chain(self.filegroups.keys()).chain(self.genrules.keys()).map(String::as_str)
    }

    fn only_binary(&self) -> Option<&TargetId> {
        let mut binaries = self.programs.iter().filter(|id| id.kind == TargetKind::Bin);
        binaries.next().filter(|_| binaries.next().is_none())
    }
}
