//! Opening one manifest, and finding what has to be known before any entry is read.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toml_edit::Document;

use super::field::ManifestField;
use super::keys::{FilegroupKey, SectionKey};
use super::reader::{Reader, check_name, named_twice};
use super::visibility_rule::RestrictedItem;
use crate::Package;
use crate::diagnostics::{ManifestText, Problem};
use crate::model::declared::{ArrayId, EntryArray};
use crate::paths::normalize;
use crate::syntax::Keyword;

/// Texts to read in place of manifests on disk, keyed by the manifests' paths from the root.
pub(super) type ManifestDrafts = BTreeMap<PathBuf, String>;

pub(super) struct Manifest<'a> {
    /// The absolute folder of the manifest.
    pub(super) folder: PathBuf,
    pub(super) package: Option<&'a Package>,
    pub(super) source: Arc<ManifestText>,
    pub(super) document: Document<String>,
}

impl Reader<'_> {
    /// Parses the manifest of a package or of the root, unless it plainly declares nothing.
    pub(super) fn open<'a>(&mut self, drafts: &ManifestDrafts, package: Option<&'a Package>) -> Option<Manifest<'a>> {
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
        let source = ManifestText::new(path, text);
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

    pub(super) fn name_filegroups<'a>(&mut self, section: &ManifestField<'a>) -> Vec<(ArrayId, ManifestField<'a>)> {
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
            let id = self.declared.add_array(EntryArray::default());
            self.declared.filegroups.push(id);
            if let Err(problem) = check_name(name, "the name of a filegroup") {
                self.error(problem, &field.key_span);
            } else if !self.labels.add_filegroup(self.folder, name, id) {
                self.error(named_twice("filegroups", name), &field.key_span);
            }
            self.visibility(RestrictedItem::Filegroup(id), &field);
            named.push((id, field));
        }
        named
    }

    /// Warns of misspelt or misplaced `runfiles` tables. They are not errors, as other tools use `metadata` too.
    pub(super) fn warn_of_near_misses(&mut self, top: &ManifestField<'_>) {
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
