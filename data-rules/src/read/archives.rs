//! Reads the tables that declare archives.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::field::ManifestField;
use super::keys::ArchiveKey;
use super::reader::{PLAIN_NAME, Reader, is_plain_name};
use crate::Download;
use crate::diagnostics::{Problem, Spanned};
use crate::model::archive::{ArchiveSettingValue, ArchiveTable, no_digest};
use crate::syntax::{Keyword, check_separators, has_drive};

impl Reader<'_> {
    /// Reads the `archive` table, which declares all archives. The workspace's name must have been read before.
    pub(super) fn archives(&mut self, archives: &ManifestField<'_>) {
        for field in self.named_tables(archives, "an archive") {
            let name = field.key;
            let refusal = Problem::new(format!("`{name}` cannot be the name of an archive"));
            if !is_plain_name(name) {
                self.error(refusal.help(PLAIN_NAME), &field.key_span);
            } else if name == self.declared.name() {
                self.error(refusal.help("it is the workspace's name: rename one"), &field.key_span);
            } else if ["_repo_mapping", "_cargo_runfiles"].contains(&name) {
                self.error(refusal.help("the runfiles have a file of that name"), &field.key_span);
            }
            let errors_before = self.errors.len();
            let mut tables = vec![self.archive_table(&field, None)];
            let twins = field.get(ArchiveKey::Target.name());
            for twin in twins.map(|target| self.table(&target)).unwrap_or_default() {
                if let Some(platform) = self.platform(&twin) {
                    tables.push(self.archive_table(&twin, Some(platform)));
                }
            }
            // Do not report a key as missing when its value was refused.
            if self.errors.len() == errors_before {
                self.check_complete(&field, &tables);
            }
            self.declared.archives.insert(name.to_owned(), tables);
        }
    }

    /// Reports the missing and conflicting keys that would be errors on every platform.
    fn check_complete(&mut self, archive: &ManifestField<'_>, tables: &[ArchiveTable]) {
        let has = |table: &ArchiveTable, key| table.values.contains_key(key);
        if !tables.iter().any(|table| has(table, "urls")) {
            self.error(Problem::new(format!("the archive `{}` has no `urls`", archive.key)), &archive.key_span);
        }
        let is_kept = |table: &ArchiveTable| table.value("extract") == Some(&ArchiveSettingValue::Flag(false));
        for table in tables {
            let may_pin =
                |other: &ArchiveTable| table.platform.is_none() || other.platform.is_none() || !has(other, "urls");
            if let Some(Spanned { value: ArchiveSettingValue::Urls(urls), span }) = table.values.get("urls")
                && !has(table, "sha256")
                && !tables.iter().any(|other| has(other, "sha256") && may_pin(other))
            {
                self.error(no_digest(&format!("the archive `{}`", archive.key), urls), span);
            }
            if let Some(Spanned { value: ArchiveSettingValue::Prefix(Some(_)), span }) =
                table.values.get("strip-prefix")
                && is_kept(table)
            {
                self.error(Problem::new("`strip-prefix` has no effect with `extract = false`"), span);
            }
            if let Some(Spanned { value: ArchiveSettingValue::Flag(true), span }) = table.values.get("executable")
                && !tables.iter().any(is_kept)
            {
                let problem = Problem::new("`executable` needs `extract = false`");
                self.error(problem.help("unpacked files keep the modes that they have in the archive"), span);
            }
        }
    }

    fn archive_table(&mut self, table: &ManifestField<'_>, platform: Option<cargo_platform::Platform>) -> ArchiveTable {
        let mut values = BTreeMap::new();
        for field in self.table(table) {
            let value = match ArchiveKey::named(field.key).filter(|key| platform.is_none() || key.suits_twin()) {
                Some(ArchiveKey::Urls) => Some(ArchiveSettingValue::Urls(self.urls(&field))),
                Some(ArchiveKey::Sha256) => self.digest(&field).map(ArchiveSettingValue::Text),
                Some(ArchiveKey::StripPrefix) => self.string(&field, prefix).map(ArchiveSettingValue::Prefix),
                Some(ArchiveKey::Extract | ArchiveKey::Executable) => self.flag(&field).map(ArchiveSettingValue::Flag),
                Some(ArchiveKey::Manifest) => self.download(&field).map(ArchiveSettingValue::Download),
                Some(ArchiveKey::Description | ArchiveKey::License | ArchiveKey::Deprecated) => {
                    self.text(&field).map(ArchiveSettingValue::Text)
                }
                Some(ArchiveKey::References) => {
                    let links = self.table(&field);
                    let links = links.iter().filter_map(|link| Some((link.key.to_owned(), self.text(link)?)));
                    Some(ArchiveSettingValue::Links(links.collect()))
                }
                // These keys are read elsewhere.
                Some(ArchiveKey::Target | ArchiveKey::Visibility) => None,
                None => {
                    let suits =
                        |key: ArchiveKey| key.suits_twin() || (platform.is_none() && key == ArchiveKey::Visibility);
                    self.misspelt_key(&field, &ArchiveKey::names_where(suits));
                    None
                }
            };
            values.extend(value.map(|value| (field.key.to_owned(), Spanned { value, span: field.span() })));
        }
        ArchiveTable { platform, values }
    }

    fn download(&mut self, table: &ManifestField<'_>) -> Option<Download> {
        let fields = self.table_or(table, "write `manifest = { urls = […], sha256 = \"…\" }`");
        if !table.item.is_table_like() {
            return None;
        }
        let known = ArchiveKey::names_where(ArchiveKey::suits_download);
        for field in fields.iter().filter(|field| !known.contains(&field.key)) {
            self.misspelt_key(field, &known);
        }
        let Some(urls) = table.get(ArchiveKey::Urls.name()).map(|urls| self.urls(&urls)) else {
            self.error(Problem::new("the manifest has no `urls`"), &table.key_span);
            return None;
        };
        let Some(digest) = table.get(ArchiveKey::Sha256.name()) else {
            self.error(no_digest("the manifest", &urls), &table.key_span);
            return None;
        };
        Some(Download { urls, sha256: self.digest(&digest)? })
    }

    fn urls(&mut self, field: &ManifestField<'_>) -> Vec<String> {
        self.refuse_empty(field);
        self.list(field, |_, url| match url.split_once("://") {
            Some(("http" | "https" | "file", rest)) if !rest.is_empty() => Ok(url.to_owned()),
            _ => Err(Problem::new("a URL must start with `https://`, `http://` or `file://`, and go on from there")),
        })
    }

    fn digest(&mut self, field: &ManifestField<'_>) -> Option<String> {
        self.string(field, |text| match text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            true => Ok(text.to_ascii_lowercase()),
            false => {
                Err(Problem::new("`sha256` must be 64 hexadecimal digits")
                    .help("`curl -L URL | sha256sum` prints them"))
            }
        })
    }

    fn text(&mut self, field: &ManifestField<'_>) -> Option<String> {
        self.string(field, |text| Ok(text.to_owned()))
    }
}

/// Parses `strip-prefix`. An empty prefix gives `None`, which lets a platform's table undo the main table's prefix.
fn prefix(text: &str) -> Result<Option<PathBuf>, Problem> {
    if text.is_empty() {
        return Ok(None);
    }
    check_separators(text)?;
    if text.starts_with('/') || has_drive(text) || text.split('/').any(|name| name == "..") {
        return Err(Problem::new(format!("`{text}` is no folder inside the archive"))
            .help("write a relative path without `..`"));
    }
    let path: PathBuf = text.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
    Ok((!path.as_os_str().is_empty()).then_some(path))
}
