//! Repairs to existing declarations: removing stale or unused ones, and following a rename.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use data_rules::{Diagnostics, Layout, Platform, Rules, StaleDeclaration};
use toml_edit::{Array, DocumentMut, Item, Key, TableLike};

use crate::adopt::edit;

/// The texts of manifests, by their paths from the workspace root.
pub(crate) type Manifests = BTreeMap<PathBuf, String>;

#[derive(Clone, PartialEq)]
pub(crate) struct DeclarationCleanup {
    /// The manifest's path from the workspace root.
    pub(crate) manifest: PathBuf,
    pub(crate) change: CleanupEdit,
}

#[derive(Clone, PartialEq)]
pub(crate) enum CleanupEdit {
    Drop(StaleDeclaration),
    /// Removes an unused entry from the `data` of one table.
    DropUnused {
        table: String,
        entry: String,
    },
    Replace {
        entry: String,
        with: String,
    },
    RenameTable {
        kind: &'static str,
        name: String,
        to: String,
    },
}

/// One list of entries in a manifest.
pub(super) struct EntryList {
    /// The dotted name of the table that holds the list.
    pub(super) table: String,
    pub(super) entries: Vec<String>,
}

/// Loads the declarations with `repairs` applied, and adds to `repairs` a removal of each stale declaration. Without a
/// `platform`, it finds only the stale declarations that keep the manifests from loading.
pub(crate) fn load(
    layout: &Layout,
    platform: Option<&Platform>,
    repairs: &mut Vec<DeclarationCleanup>,
) -> Result<Rules> {
    loop {
        let loaded = Rules::load_drafts(layout.clone(), &drafts(&layout.root, repairs)?);
        let faults = match &loaded {
            Ok(rules) => platform.and_then(|platform| rules.check(platform).err()).unwrap_or_default(),
            Err(faults) => faults.clone(),
        };
        let known = repairs.len();
        for repair in drops(&faults) {
            repairs.extend((!repairs.contains(&repair)).then_some(repair));
        }
        if repairs.len() == known {
            // These faults have the line numbers of a draft, so faults of the manifests on disk are preferred.
            return Ok(loaded.or_else(|faults| Rules::load(layout.clone()).and(Err(faults)))?);
        }
    }
}

fn drops(faults: &Diagnostics) -> impl Iterator<Item = DeclarationCleanup> {
    faults.findings().filter_map(|fault| {
        Some(DeclarationCleanup {
            manifest: fault.place?.0.to_owned(),
            change: CleanupEdit::Drop(fault.stale?.clone()),
        })
    })
}

/// Returns the new text of each manifest that `repairs` change. The repairs are applied in order.
pub(super) fn drafts(root: &Path, repairs: &[DeclarationCleanup]) -> Result<Manifests> {
    let mut by_manifest: BTreeMap<_, Vec<_>> = BTreeMap::new();
    repairs.iter().for_each(|repair| by_manifest.entry(&repair.manifest).or_default().push(&repair.change));
    let draft = |(path, changes): (&PathBuf, Vec<&CleanupEdit>)| {
        let change = |document: &mut DocumentMut| {
            changes.iter().for_each(|change| each_table(document, &mut |name, table| change.make(name, table)));
            Ok(())
        };
        let text =
            std::fs::read_to_string(root.join(path)).map_err(Into::into).and_then(|text| edit::edited(&text, change));
        Ok((path.clone(), text.with_context(|| format!("cannot edit {}", path.display()))?))
    };
    by_manifest.into_iter().map(draft).collect()
}

/// All the lists of strings in the declarations of a manifest.
pub(super) fn lists(text: &str) -> Result<Vec<EntryList>> {
    let mut lists = Vec::new();
    each_table(&mut text.trim_start_matches('\u{feff}').parse()?, &mut |name, table| {
        let arrays = table.iter().filter_map(|(_, item)| item.as_array());
        let entries = arrays.flatten().filter_map(|value| Some(value.as_str()?.to_owned())).collect();
        lists.push(EntryList { table: name.to_owned(), entries });
    });
    Ok(lists)
}

impl CleanupEdit {
    fn make(&self, name: &str, table: &mut dyn TableLike) {
        let is_of = |kind: &str| {
            name.strip_suffix(kind).is_some_and(|above| above.ends_with("runfiles.") || above.contains(".target."))
        };
        match self {
            Self::Drop(StaleDeclaration::Entry { text, .. }) => {
                ["data", "listed", "srcs"].into_iter().for_each(|key| remove(table, key, text));
            }
            Self::DropUnused { table: own, entry } if own == name => remove(table, "data", entry),
            Self::Drop(StaleDeclaration::Table { kind, name }) if is_of(kind) => _ = table.remove(name),
            Self::Replace { entry, with } => {
                let lists =
                    table.iter_mut().filter(|(key, _)| ["data", "listed", "srcs", "hidden"].contains(&key.get()));
                lists.filter_map(|(_, item)| item.as_array_mut()).for_each(|list| replace(list, entry, with));
            }
            Self::RenameTable { kind, name, to } if is_of(kind) => {
                // Every key is removed and inserted again, so that dotted keys keep their order.
                let keys: Vec<_> = table.iter().filter_map(|(key, _)| table.key(key)).cloned().collect();
                for key in keys {
                    let item = table.remove(key.get()).expect("it was listed");
                    let renamed = || {
                        Key::new(to)
                            .with_leaf_decor(key.leaf_decor().clone())
                            .with_dotted_decor(key.dotted_decor().clone())
                    };
                    table.entry_format(&if key.get() == name { renamed() } else { key.clone() }).or_insert(item);
                }
            }
            _ => {}
        }
    }
}

fn replace(list: &mut Array, entry: &str, with: &str) {
    for value in list.iter_mut().filter(|value| value.as_str() == Some(entry)) {
        let decor = value.decor().clone();
        *value = crate::util::words::in_toml(with).parse().expect("it is a TOML string");
        *value.decor_mut() = decor;
    }
}

/// Removes `entry` from the list `key`. A list left empty or with only `!` entries goes too, except a filegroup's.
fn remove(table: &mut dyn TableLike, key: &str, entry: &str) {
    let holds = |list: &&mut Array| list.iter().any(|value| value.as_str() == Some(entry));
    let Some(list) = table.get_mut(key).and_then(Item::as_array_mut).filter(holds) else { return };
    edit::remove(list, |value| value == entry);
    if key != "srcs" && list.iter().all(|value| value.as_str().is_some_and(|text| text.starts_with('!'))) {
        table.remove(key);
    }
}

/// Visits each table of declarations with its dotted name, and removes the tables that `visit` empties. Genrules are
/// skipped, because their entries may hold variables.
fn each_table(document: &mut DocumentMut, visit: &mut dyn FnMut(&str, &mut dyn TableLike)) {
    fn descend(name: &str, item: &mut Item, visit: &mut dyn FnMut(&str, &mut dyn TableLike)) -> bool {
        let Some(table) = item.as_table_like_mut().filter(|table| !table.is_empty()) else { return false };
        visit(name, table);
        let keys: Vec<_> = table.iter().map(|(key, _)| key.to_owned()).collect();
        for key in keys.iter().filter(|key| !(*key == "genrule" && name.ends_with("metadata.runfiles"))) {
            let inner = format!("{name}.{}", Key::new(key).display_repr());
            if table.get_mut(key).is_some_and(|item| descend(&inner, item, visit)) {
                table.remove(key);
            }
        }
        table.is_empty()
    }
    for owner in ["package", "workspace"] {
        let metadata = document.get_mut(owner).and_then(Item::as_table_like_mut).and_then(|it| it.get_mut("metadata"));
        if let Some(metadata) = metadata.and_then(Item::as_table_like_mut)
            && metadata
                .get_mut("runfiles")
                .is_some_and(|item| descend(&format!("{owner}.metadata.runfiles"), item, visit))
        {
            metadata.remove("runfiles");
        }
    }
}
