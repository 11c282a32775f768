//! Reading the `data` and `optional-data` that a package outside the workspace gives to its dependents.

use super::cycles;
use super::field::ManifestField;
use super::keys::{SectionKey, SettingKey};
use super::manifest::ManifestDrafts;
use super::reader::Reader;
use crate::diagnostics::Diagnostics;
use crate::model::declared::{ArrayId, WorkspaceDeclarations, filegroups_in};
use crate::syntax::Keyword;
use crate::{Layout, Platform};

/// Reads a dependency's manifest. Returns its data arrays for `platform`, and errors for the entries left out.
///
/// Other keys are not read. They are for the package's own tests and programs, and may come from a later release.
pub(crate) fn read_dependency(
    layout: &Layout,
    platform: &Platform,
) -> (WorkspaceDeclarations, Vec<ArrayId>, Diagnostics) {
    let mut reader = Reader::new(layout);
    let mut arrays = Vec::new();
    let manifest = reader.open(&ManifestDrafts::new(), None);
    let top = manifest.as_ref().map(|manifest| ManifestField::top(&manifest.source, manifest.document.as_item()));
    if let Some(section) = top.and_then(|top| top.get("package")?.get("metadata")?.get("runfiles")) {
        for (id, field) in reader.name_filegroups(&section) {
            reader.filegroup(id, &field);
        }
        let of_filegroups = std::mem::replace(&mut reader.errors, cycles::find(&reader.declared));
        let twins = section.get(SectionKey::Target.name()).map(|all| all.children()).unwrap_or_default();
        let holds =
            |twin: &&ManifestField<'_>| twin.key.parse().is_ok_and(|condition| platform.meets(&Some(condition)));
        let is_sound = reader.errors.is_empty();
        for table in twins.iter().filter(holds).chain([&section]).filter(|_| is_sound) {
            arrays.extend(table.get(SettingKey::Data.name()).map(|data| reader.data(table, &data)));
            arrays.extend(table.get(SettingKey::OptionalData.name()).map(|data| reader.optional_data(table, &data)));
        }
        // Report errors in filegroups only if the data names one. They may serve only tests, with unpublished files.
        if arrays.iter().any(|id| filegroups_in(&reader.declared.arrays[id.0].included).next().is_some()) {
            reader.errors.extend(of_filegroups);
        }
    }
    (reader.declared, arrays, reader.errors)
}
