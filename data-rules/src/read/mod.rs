//! Reads the manifests, and goes on after an error so that all are reported at once.

mod archives;
mod cycles;
mod field;
mod genrules;
mod keys;
mod labels;
mod reader;
#[cfg(test)]
mod schema;
mod tables;
mod templates;
mod values;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toml_edit::Document;

use self::field::Field;
use self::keys::{FilegroupKey, SectionKey};
pub(crate) use self::labels::Labels;
use self::reader::{Reader, check_name, named_twice};
use crate::diagnostics::{Diagnostics, Problem, Source};
use crate::model::declared::{Array, ArrayId, Declared};
use crate::paths::normalize;
use crate::syntax::Key;
use crate::{Layout, Package};

/// Texts in place of the manifests at these paths from the root.
type Drafts = BTreeMap<PathBuf, String>;

struct Manifest<'a> {
    /// Absolute.
    folder: PathBuf,
    package: Option<&'a Package>,
    source: Arc<Source>,
    document: Document<String>,
}

/// Returns the declarations, what their labels can name, and warnings.
pub(crate) fn read(layout: &Layout, drafts: &Drafts) -> Result<(Declared, Labels, Diagnostics), Diagnostics> {
    let (declared, errors, warnings, outs) = Default::default();
    let (labels, folder) = (Labels::new(layout), &layout.root);
    let mut reader = Reader { layout, declared, labels, errors, warnings, outs, folder, package: None, run: None };
    let is_virtual = layout.packages.iter().all(|package| package.folder != Path::new(""));
    let owners = is_virtual.then_some(None).into_iter().chain(layout.packages.iter().map(Some));
    let manifests: Vec<_> = owners.filter_map(|owner| reader.open(drafts, owner)).collect();

    // A label may name a filegroup or genrule of any manifest, so all names come before any entry.
    let mut sections = Vec::new();
    for manifest in &manifests {
        let top = Field::top(&manifest.source, manifest.document.as_item());
        reader.warn_of_near_misses(&top);
        let workspace = (manifest.folder == layout.root).then_some(("workspace", None));
        let package = manifest.package.map(|package| ("package", Some(package)));
        for (key, package) in workspace.into_iter().chain(package) {
            if let Some(section) = top.get(key).and_then(|f| f.get("metadata")?.get("runfiles")) {
                (reader.folder, reader.package) = (&manifest.folder, package);
                let filegroups = reader.name_filegroups(&section);
                let genrules = reader.name_genrules(&section);
                let archives = section.get(SectionKey::Archive.name()).filter(|_| package.is_none());
                let names = archives.iter().flat_map(Field::children).map(|archive| archive.key.to_owned());
                reader.labels.archives.extend(names);
                sections.push((&manifest.folder, package, section, filegroups, genrules, archives));
            }
        }
    }
    for (folder, package, section, filegroups, genrules, archives) in sections {
        (reader.folder, reader.package) = (folder, package);
        for (id, field) in filegroups {
            reader.filegroup(id, &field);
        }
        for (field, runs) in genrules {
            reader.genrule(&field, runs);
        }
        reader.section(&section, None);
        if let Some(archives) = archives {
            reader.archives(&archives);
        }
    }
    let Reader { declared, labels, mut errors, warnings, .. } = reader;
    errors.extend(cycles::find(&declared));
    if !errors.is_empty() {
        // A misspelt table may be the cause of an unknown label.
        errors.extend(warnings);
        return Err(errors);
    }
    Ok((declared, labels, warnings))
}

impl Reader<'_> {
    /// Parses the manifest of a package or of the root, unless it plainly declares nothing.
    fn open<'a>(&mut self, drafts: &Drafts, package: Option<&'a Package>) -> Option<Manifest<'a>> {
        let root = &self.layout.root;
        let folder = package.map_or(Path::new(""), |package| &package.folder);
        let path = folder.join("Cargo.toml");
        let text = match drafts.get(&path).cloned().map_or_else(|| fs::read_to_string(root.join(&path)), Ok) {
            Ok(text) => text,
            Err(error) => {
                let message = format!("cannot read `{}`: {error}", path.display());
                self.errors.push(Problem::new(message).nowhere());
                return None;
            }
        };
        if !squash(&text).contains(STEM) {
            return None;
        }
        let text = text.trim_start_matches('\u{feff}');
        let source = Source::new(path, text);
        match Document::parse(text.to_owned()) {
            Ok(document) => {
                let folder = normalize(&root.join(folder));
                Some(Manifest { folder, package, source, document })
            }
            Err(error) => {
                self.errors.push(Problem::new(error.message()).at(&source.span(error.span())));
                None
            }
        }
    }

    fn name_filegroups<'a>(&mut self, section: &Field<'a>) -> Vec<(ArrayId, Field<'a>)> {
        let Some(filegroups) = section.get(SectionKey::Filegroup.name()) else {
            return Vec::new();
        };
        let mut named = Vec::new();
        for field in self.table(&filegroups) {
            let name = field.key;
            if FilegroupKey::named(name).is_some() && !field.item.is_table_like() {
                let help = format!("put `srcs` in `[{}.NAME]`", filegroups.path);
                self.errors.push(Problem::new("a filegroup needs a name").help(help).at(&field.key_span));
                continue;
            }
            let id = self.declared.add_array(Array::default());
            self.declared.filegroups.push(id);
            if let Err(problem) = check_name(name, "the name of a filegroup") {
                self.error(problem, &field.key_span);
            } else if !self.labels.add_filegroup(self.folder, name, id) {
                self.error(named_twice("filegroups", name), &field.key_span);
            }
            named.push((id, field));
        }
        named
    }

    /// These are only warnings, since other tools keep their tables in `metadata` too.
    fn warn_of_near_misses(&mut self, top: &Field<'_>) {
        let mut places = vec![(top.clone(), "package")];
        places.extend(top.get("metadata").map(|metadata| (metadata, "package")));
        for owner in ["package", "workspace"] {
            let Some(section) = top.get(owner) else {
                continue;
            };
            places.extend(section.get("metadata").map(|metadata| (metadata, owner)));
            places.push((section, owner));
        }
        for (place, owner) in places {
            let right = format!("{owner}.metadata.runfiles");
            for field in place.children() {
                let key = squash(field.key);
                let key = key.trim_start_matches("cargo-");
                if field.path != right && key.starts_with(STEM) && strsim::osa_distance(key, "runfiles") <= 1 {
                    let problem = Problem::new(format!("`{}` declares nothing", field.path))
                        .help(format!("did you mean `{right}`?"));
                    self.warnings.push(problem.at(&field.key_span).warning());
                }
            }
        }
    }
}

/// What `runfiles` and its near misses start with, after [`squash`].
const STEM: &str = "runf";

fn squash(text: &str) -> String {
    text.to_ascii_lowercase().replace("run-", "run").replace("run_", "run")
}
