//! Reading all the manifests of a workspace.

use std::path::Path;

use super::cycles;
use super::field::ManifestField;
use super::keys::SectionKey;
use super::labels::LabelIndex;
use super::manifest::ManifestDrafts;
use super::reader::Reader;
use super::visibility_rule::RestrictedItem;
use crate::Layout;
use crate::diagnostics::Diagnostics;
use crate::model::declared::WorkspaceDeclarations;
use crate::syntax::Keyword;

/// Returns the declarations, what their labels can name, and warnings.
pub(crate) fn read(
    layout: &Layout,
    drafts: &ManifestDrafts,
) -> Result<(WorkspaceDeclarations, LabelIndex, Diagnostics), Diagnostics> {
    let mut reader = Reader::new(layout);
    let is_virtual = layout.packages.iter().all(|package| package.folder != Path::new(""));
    let owners = is_virtual.then_some(None).into_iter().chain(layout.packages.iter().map(Some));
    let manifests: Vec<_> = owners.filter_map(|owner| reader.open(drafts, owner)).collect();

    // A label may name a filegroup or genrule of any manifest, so all names are read before any entry.
    let mut sections = Vec::new();
    for manifest in &manifests {
        let top = ManifestField::top(&manifest.source, manifest.document.as_item());
        reader.warn_of_near_misses(&top);
        let workspace = (manifest.folder == layout.root).then_some(("workspace", None));
        let package = manifest.package.map(|package| ("package", Some(package)));
        for (key, package) in workspace.into_iter().chain(package) {
            if let Some(section) = top.get(key).and_then(|f| f.get("metadata")?.get("runfiles")) {
                (reader.folder, reader.package) = (&manifest.folder, package);
                let filegroups = reader.name_filegroups(&section);
                let genrules = reader.name_genrules(&section);
                let archives = section.get(SectionKey::Archive.name()).filter(|_| package.is_none());
                for archive in archives.iter().flat_map(ManifestField::children) {
                    reader.visibility(RestrictedItem::Archive(archive.key.to_owned()), &archive);
                    reader.labels.archives.insert(archive.key.to_owned());
                }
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
