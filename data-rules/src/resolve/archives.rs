//! Combines the tables of an archive into its declaration for one platform, and selects files from the archive.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::resolver::Resolver;
use super::settings::undeclared_location;
use crate::diagnostics::{Diagnostics, Problem, Spanned};
use crate::expand::{UnpackedArchive, link_closure};
use crate::model::archive::{ArchiveSettingValue, no_digest};
use crate::model::selection::ArchiveEntrySelection;
use crate::paths::canonical;
use crate::{Archive, ArchiveUse, Download, FileTree, Platform, Rules};

impl Rules {
    /// The archives that have `urls` on `platform`, in the order of their names.
    pub fn archives(&self, platform: &Platform) -> Result<Vec<Archive>, Diagnostics> {
        let mut resolver = Resolver::new(self, platform);
        let archives = self.declared.archives.keys().filter_map(|name| resolver.archive(name)).collect();
        resolver.errors.or(archives)
    }

    /// The files that `wanted` names, relative to the archive's top. The archive must have been fetched into `folder`.
    ///
    /// A symlink that dangles, loops, or leads to a folder around it or out of the archive is
    /// kept with no content.
    pub fn expand_archive(&self, wanted: &ArchiveUse, folder: &Path) -> Result<FileTree, Diagnostics> {
        let root = canonical(folder).unwrap_or_else(|_| folder.to_owned());
        let mut expander = self.expander();
        let limit = expander.limit;
        let unpacked = expander.unpacked.entry(root.clone()).or_insert_with(|| UnpackedArchive::new(&root));
        let mut files = FileTree::default();
        let mut errors = Diagnostics::default();
        for selection in &wanted.selections {
            files.merge(&unpacked.select(&self.declared, selection, limit, &mut errors));
        }
        unpacked.disk.share(&mut files);
        if wanted.with_link_targets {
            (files, _) = link_closure(&unpacked.disk, &files, &FileTree::default());
        }
        for (path, id) in &wanted.locations {
            if errors.is_empty() && !path.as_os_str().is_empty() && files.get(path).is_none() {
                let entry = self.declared.location(*id);
                let problem = if root.join(path).exists() { undeclared_location(entry) } else { entry.no_match() };
                errors.push(problem.at(&entry.span));
            }
        }
        errors.or(files)
    }
}

impl Resolver<'_> {
    /// Groups selections by their archives, which must be available on the platform.
    pub(super) fn archive_uses(&mut self, selections: &BTreeSet<ArchiveEntrySelection>) -> Vec<ArchiveUse> {
        let mut by_name = BTreeMap::<&str, Vec<ArchiveEntrySelection>>::new();
        for selection in selections {
            by_name.entry(&selection.archive).or_default().push(selection.clone());
        }
        let mut uses = Vec::new();
        for (name, selections) in by_name {
            if let Some(archive) = self.archive(name) {
                uses.push(ArchiveUse { archive, selections, locations: Vec::new(), with_link_targets: true });
                continue;
            }
            let problem = Problem::new(format!("the archive `{name}` has no `urls` for {}", self.platform.triple()))
                .help("give it a `target` table for this platform, or name it in a `target` table only");
            for selection in selections {
                self.errors.push(problem.clone().at(&selection.entry(&self.rules.declared).span));
            }
        }
        uses
    }

    /// Combines the tables of the archive `name` for this platform. `None` if the archive has no `urls` there.
    fn archive(&mut self, name: &str) -> Option<Archive> {
        let (plain, twins) = self.rules.declared.archives.get(name)?.split_first()?;
        let twins = twins.iter().filter(|twin| self.platform.meets(&twin.platform)).flat_map(|twin| &twin.values);
        let mut values = self.agreed(twins.map(|(key, value)| (key.as_str(), value)), ArchiveSettingValue::eq);
        for (key, value) in &plain.values {
            values.entry(key).or_insert(value);
        }
        let Spanned { value: ArchiveSettingValue::Urls(urls), span } = values.get("urls")? else { return None };
        let value = |key| values.get(key).map(|spanned| &spanned.value);
        let text = |key| if let Some(ArchiveSettingValue::Text(text)) = value(key) { Some(text.clone()) } else { None };
        let sha256 = text("sha256").unwrap_or_else(|| {
            self.errors.push(no_digest(&format!("on {}, the archive `{name}`", self.platform.triple()), urls).at(span));
            String::new()
        });
        Some(Archive {
            name: name.to_owned(),
            download: Download { urls: urls.clone(), sha256 },
            strip_prefix: if let Some(ArchiveSettingValue::Prefix(path)) = value("strip-prefix") {
                path.clone()
            } else {
                None
            },
            extract: value("extract") != Some(&ArchiveSettingValue::Flag(false)),
            executable: value("executable") == Some(&ArchiveSettingValue::Flag(true)),
            manifest: if let Some(ArchiveSettingValue::Download(file)) = value("manifest") {
                Some(file.clone())
            } else {
                None
            },
            description: text("description"),
            license: text("license"),
            references: if let Some(ArchiveSettingValue::Links(all)) = value("references") {
                all.clone()
            } else {
                BTreeMap::new()
            },
            deprecated: text("deprecated"),
        })
    }
}
