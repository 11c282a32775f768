//! Reads the manifests, and goes on after an error so that all are reported at once.

mod archives;
mod field;
mod genrules;
mod keys;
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
use self::keys::{FilegroupKey, Key, SectionKey};
use self::tables::Reader;
use crate::declared::{Array, ArrayId, Declared};
use crate::diagnostics::{Diagnostics, Problem, Source, Span};
use crate::label::Labels;
use crate::layout::normalize;
use crate::{Layout, MadeFile, Package};

/// What has been read so far.
pub(crate) struct Reading {
    pub(crate) declared: Declared,
    pub(crate) labels: Labels,
    pub(crate) errors: Diagnostics,
    pub(crate) warnings: Diagnostics,
    /// The outs of all genrules, by their paths.
    pub(crate) outs: BTreeMap<PathBuf, (MadeFile, Span)>,
}

struct Manifest<'a> {
    /// Absolute.
    folder: PathBuf,
    package: Option<&'a Package>,
    source: Arc<Source>,
    document: Document<String>,
}

pub(crate) fn read(layout: &Layout, drafts: &BTreeMap<PathBuf, String>) -> Reading {
    let mut reading = Reading {
        declared: Declared::default(),
        labels: Labels::new(layout),
        errors: Diagnostics::default(),
        warnings: Diagnostics::default(),
        outs: BTreeMap::new(),
    };
    let is_virtual = layout.packages.iter().all(|package| package.folder != Path::new(""));
    let owners = is_virtual.then_some(None).into_iter().chain(layout.packages.iter().map(Some));
    let manifests: Vec<_> = owners.filter_map(|owner| reading.open(layout, drafts, owner)).collect();

    // A label may name a filegroup or genrule of any manifest, so all names come before any entry.
    let mut sections = Vec::new();
    for manifest in &manifests {
        let top = Field::top(&manifest.source, manifest.document.as_item());
        reading.warn_of_near_misses(&top);
        let workspace = (manifest.folder == layout.root).then_some(("workspace", None));
        let package = manifest.package.map(|package| ("package", Some(package)));
        for (key, package) in workspace.into_iter().chain(package) {
            if let Some(section) = top.get(key).and_then(|f| f.get("metadata")?.get("runfiles")) {
                let filegroups = reading.name_filegroups(&manifest.folder, &section);
                let genrules = reading.reader(layout, &manifest.folder, package).name_genrules(&section);
                let archives = section.get(SectionKey::Archive.name()).filter(|_| package.is_none());
                let names = archives.iter().flat_map(Field::children).map(|archive| archive.key.to_owned());
                reading.labels.archives.extend(names);
                sections.push((&manifest.folder, package, section, filegroups, genrules, archives));
            }
        }
    }
    for (folder, package, section, filegroups, genrules, archives) in sections {
        let mut reader = reading.reader(layout, folder, package);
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
    reading.declared.index_tables();
    reading
}

impl Reading {
    fn reader<'a>(&'a mut self, layout: &'a Layout, folder: &'a Path, package: Option<&'a Package>) -> Reader<'a> {
        Reader { reading: self, root: &layout.root, folder, package, build_folders: &layout.build_folders, run: None }
    }

    /// The tables in `owner`, each of which declares `what`.
    fn named_tables<'a>(&mut self, owner: &Field<'a>, what: &str) -> Vec<Field<'a>> {
        let (tables, keys): (Vec<_>, Vec<_>) = owner
            .table(&mut self.errors)
            .into_iter()
            .partition(|field| field.item.is_table_like() || field.item.is_array_of_tables());
        if let Some(key) = keys.first() {
            let help = format!("put `{}` in `[{}.NAME]`", key.key, owner.path);
            self.errors.push(Problem::new(format!("{what} needs a name")).help(help).at(&key.key_span));
        }
        tables
    }

    /// Parses the manifest of a package or of the root, unless it plainly declares nothing.
    fn open<'a>(
        &mut self,
        layout: &Layout,
        drafts: &BTreeMap<PathBuf, String>,
        package: Option<&'a Package>,
    ) -> Option<Manifest<'a>> {
        let folder = package.map_or(Path::new(""), |package| &package.folder);
        let path = folder.join("Cargo.toml");
        let text = match drafts.get(&path).cloned().map_or_else(|| fs::read_to_string(layout.root.join(&path)), Ok) {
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
                let folder = normalize(&layout.root.join(folder));
                Some(Manifest { folder, package, source, document })
            }
            Err(error) => {
                self.errors.push(Problem::new(error.message()).at(&source.span(error.span())));
                None
            }
        }
    }

    fn name_filegroups<'a>(&mut self, folder: &Path, section: &Field<'a>) -> Vec<(ArrayId, Field<'a>)> {
        let Some(filegroups) = section.get(SectionKey::Filegroup.name()) else {
            return Vec::new();
        };
        let mut named = Vec::new();
        for field in filegroups.table(&mut self.errors) {
            let name = field.key;
            if FilegroupKey::named(name).is_some() && !field.item.is_table_like() {
                let help = format!("put `srcs` in `[{}.NAME]`", filegroups.path);
                self.errors.push(Problem::new("a filegroup needs a name").help(help).at(&field.key_span));
                continue;
            }
            let id = self.declared.add_array(Array::default());
            self.declared.filegroups.push(id);
            if !values::is_plain_name(name) {
                let problem = Problem::new(format!("`{name}` cannot be the name of a filegroup"));
                self.errors.push(problem.help(values::PLAIN_NAME).at(&field.key_span));
            } else if !self.labels.add_filegroup(folder, name, id) {
                let problem = Problem::new(format!("two filegroups are named `//:{name}`"))
                    .help("the workspace and its root package share their names: rename one");
                self.errors.push(problem.at(&field.key_span));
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
