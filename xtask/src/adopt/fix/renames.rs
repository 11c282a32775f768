//! Finds the new name of a renamed target or path, from what the tests did without the stale declaration.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use data_rules::{Rules, StaleDeclaration, TargetId};

use super::needs::Needs;
use super::place::{ManifestAddition, folder_of};
use super::repair::{self, CleanupEdit, DeclarationCleanup, EntryList};
use crate::verdict::code::CodeFolders;
use crate::verdict::note::ManifestListKey;

pub(super) struct RenameEvidence<'a> {
    /// The workspace's rules, without the stale declarations.
    pub(super) rules: &'a Rules,
    pub(super) code: &'a CodeFolders,
    pub(super) additions: &'a [ManifestAddition],
    /// For each target that ran: its needs, and whether it failed even with the needs declared.
    pub(super) targets: &'a BTreeMap<TargetId, (Needs, bool)>,
    /// Whether an earlier command has run the target.
    pub(super) is_known: &'a dyn Fn(&TargetId) -> bool,
}

/// A manifest table whose target is gone, and which would fit a target with another name.
pub(super) struct TableRenameProposal {
    pub(super) repair: DeclarationCleanup,
    /// The new target, if the only evidence is that it fails without the table. It must then pass with the table.
    pub(super) on_trial: Option<TargetId>,
}

impl RenameEvidence<'_> {
    /// For each of the `repairs` that drops a table, finds the target without a table that it was most likely written
    /// for. `kept` holds the repairs that drop nothing.
    pub(super) fn proposals(
        &self,
        repairs: &[DeclarationCleanup],
        kept: &[DeclarationCleanup],
        refused: &BTreeSet<TargetId>,
    ) -> Result<Vec<TableRenameProposal>> {
        let mut renamed = Vec::new();
        let mut taken = refused.clone();
        for DeclarationCleanup { manifest, change } in repairs {
            let CleanupEdit::Drop(StaleDeclaration::Table { kind, name }) = change else { continue };
            let folder = manifest.parent().unwrap_or(Path::new(""));
            let ending = format!(".{kind}.{}", toml_edit::Key::new(name).display_repr());
            let lists = self.lists(manifest, kept)?.into_iter().filter(|list| list.table.ends_with(&ending));
            let entries: Vec<_> = lists.flat_map(|list| list.entries).collect();
            let is_gone = |(path, _): (PathBuf, _)| self.rules.layout().root.join(path).symlink_metadata().is_err();
            let has_stale_entry = entries.iter().filter_map(|entry| self.rules.split_entry(entry, folder)).any(is_gone);
            let candidates = self.targets.iter().filter(|(id, _)| {
                let site = self.rules.declaration_site(id, "");
                let is_of_kind = site.table.starts_with(&format!("package.metadata.runfiles.{kind}."));
                is_of_kind && site.manifest == *manifest && site.table_line.is_none() && !taken.contains(*id)
            });
            let rated = candidates.map(|(id, (needs, has_failed))| {
                let needs_it =
                    needs.keys().any(|need| entries.iter().any(|entry| self.overlap(entry, &need.value, folder)));
                let is_new = (self.is_known)(&TargetId { name: name.clone(), ..id.clone() }) && !(self.is_known)(id);
                let needs_other = has_stale_entry && needs.keys().any(|need| need.key == ManifestListKey::Data);
                ((is_new, needs_it, needs_other, *has_failed), strsim::jaro_winkler(name, &id.name), id)
            });
            let best = rated
                .filter(|(signs, ..)| *signs != Default::default())
                .max_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
            if let Some((signs, _, id)) = best {
                let change = CleanupEdit::RenameTable { kind, name: name.clone(), to: id.name.clone() };
                let on_trial = (signs == (false, false, false, true)).then(|| id.clone());
                renamed.push(TableRenameProposal {
                    repair: DeclarationCleanup { manifest: manifest.clone(), change },
                    on_trial,
                });
                taken.insert(id.clone());
            }
        }
        Ok(renamed)
    }

    /// For entries that `repairs` drop because a path is gone, returns repairs that point them at the path's new place.
    pub(super) fn moves(
        &self,
        repairs: &[DeclarationCleanup],
        kept: &[DeclarationCleanup],
    ) -> Result<Vec<DeclarationCleanup>> {
        let root = &self.rules.layout().root;
        let mut moved: BTreeMap<&Path, PathBuf> = BTreeMap::new();
        for DeclarationCleanup { manifest, change } in repairs {
            let CleanupEdit::Drop(StaleDeclaration::Entry { text, prefix }) = change else { continue };
            let Some(old) = prefix.ancestors().take_while(|path| root.join(path).symlink_metadata().is_err()).last()
            else {
                continue;
            };
            let lists = self.lists(manifest, kept)?;
            let is_its_table = |addition: &ManifestAddition| {
                addition.manifest == *manifest
                    && lists.iter().any(|list| list.table == addition.table && list.entries.contains(text))
            };
            let rest = prefix.strip_prefix(old)?;
            let rated = self.places(old).filter_map(|(addition, new, is_needed_itself)| {
                let has_name = new.file_name() == old.file_name();
                let has_folder = new.parent() == old.parent();
                let is_alike = has_name || (has_folder && new.extension().is_some() == old.extension().is_some());
                let signs = (has_name, is_its_table(addition), has_folder);
                let fits = root.join(&new).join(rest).components().as_path().exists()
                    && !moved.values().any(|other| *other == new);
                let likeness = strsim::jaro_winkler(&old.to_string_lossy(), &new.to_string_lossy());
                (fits && (is_alike || (signs.1 && is_needed_itself))).then_some((signs, likeness, new))
            });
            if let Some((.., new)) = rated.max_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))) {
                moved.entry(old).or_insert(new);
            }
        }
        let mut replacements = Vec::new();
        for manifest in BTreeSet::from_iter(repairs.iter().map(|repair| &repair.manifest)) {
            let entries: BTreeSet<_> = self.lists(manifest, kept)?.into_iter().flat_map(|list| list.entries).collect();
            let replacement =
                |entry: String| Some(CleanupEdit::Replace { with: self.followed(&entry, manifest, &moved)?, entry });
            replacements.extend(
                entries
                    .into_iter()
                    .filter_map(replacement)
                    .map(|change| DeclarationCleanup { manifest: manifest.clone(), change }),
            );
        }
        Ok(replacements)
    }

    /// Where `old` may have moved: to a newly needed data path (marked `true`), a folder above it, or a path in it.
    fn places<'s>(&'s self, old: &'s Path) -> impl Iterator<Item = (&'s ManifestAddition, PathBuf, bool)> {
        let is_data = |path: &&Path| !self.code.holds(self.rules.layout().root.join(path).components().as_path());
        self.additions.iter().filter(|addition| addition.key == ManifestListKey::Data).flat_map(move |addition| {
            let needed = addition.manifest.parent().and_then(|folder| self.rules.split_entry(&addition.value, folder));
            let inside = needed.iter().flat_map(|(path, _)| old.file_name().map(|name| path.join(name)));
            let above = needed.iter().flat_map(|(path, _)| path.ancestors().take_while(is_data)).map(Path::to_owned);
            let is_itself = |path: &Path| needed.as_ref().is_some_and(|(own, glob)| own == path && glob.is_empty());
            Vec::from_iter(above.chain(inside).map(|path| (addition, path.clone(), is_itself(&path))))
        })
    }

    fn followed(&self, entry: &str, manifest: &Path, moved: &BTreeMap<&Path, PathBuf>) -> Option<String> {
        let text = entry.trim_start_matches('!');
        let folder = manifest.parent()?;
        let (prefix, glob) = self.rules.split_entry(text, folder)?;
        let path = moved.iter().find_map(|(old, new)| Some(new.join(prefix.strip_prefix(old).ok()?)))?;
        let mut members = self.rules.layout().packages.iter().map(|member| &*member.name);
        let package = members.find(|name| folder_of(self.rules, name) == folder).unwrap_or_default();
        // A parsed pattern loses its trailing `**`, so that is put back here.
        let glob = if text.ends_with("/**") { glob + "**" } else { glob };
        Some(format!(
            "{}{}{glob}",
            &entry[..entry.len() - text.len()],
            self.rules.entry_for_path(package, path.components().as_path())
        ))
    }

    /// True if two values of the manifest in `folder` are equal, or are paths of which one contains the other.
    fn overlap(&self, a: &str, b: &str, folder: &Path) -> bool {
        let [a_path, b_path] = [a, b].map(|entry| Some(self.rules.split_entry(entry, folder)?.0));
        a == b || a_path.zip(b_path).is_some_and(|(a, b)| a.starts_with(&b) || b.starts_with(&a))
    }

    fn lists(&self, manifest: &Path, kept: &[DeclarationCleanup]) -> Result<Vec<EntryList>> {
        let root = &self.rules.layout().root;
        let draft = repair::drafts(root, kept)?.remove(manifest);
        repair::lists(&draft.map_or_else(|| std::fs::read_to_string(root.join(manifest)), Ok)?)
    }
}
