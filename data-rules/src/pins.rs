//! From the tables of an archive to the archive of one platform.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::declared::Spanned;
use crate::diagnostics::{Diagnostics, Problem};
use crate::redact::redact;
use crate::settings::Settings;
use crate::{Archive, Download, Platform, Rules};

/// An archive as it was read.
pub(crate) struct Pin {
    /// The plain table, then those for platforms.
    pub(crate) tables: Vec<PinTable>,
}

pub(crate) struct PinTable {
    pub(crate) platform: Option<cargo_platform::Platform>,
    pub(crate) values: BTreeMap<String, Spanned<Value>>,
}

impl PinTable {
    pub(crate) fn value(&self, key: &str) -> Option<&Value> {
        self.values.get(key).map(|spanned| &spanned.value)
    }
}

#[derive(PartialEq)]
pub(crate) enum Value {
    Urls(Vec<String>),
    Text(String),
    Prefix(Option<PathBuf>),
    Flag(bool),
    Download(Download),
    Links(BTreeMap<String, String>),
}

impl Rules {
    /// The archives that have `urls` on `platform`, in the order of their names.
    pub fn archives(&self, platform: &Platform) -> Result<Vec<Archive>, Diagnostics> {
        let mut errors = Diagnostics::default();
        let mut settings = Settings { rules: self, platform, errors: &mut errors };
        let archives = self.declared.archives.keys().filter_map(|name| settings.archive(name)).collect();
        errors.or(archives)
    }
}

impl Settings<'_> {
    /// `None` if it has no `urls` on the platform.
    pub(crate) fn archive(&mut self, name: &str) -> Option<Archive> {
        let (plain, twins) = self.rules.declared.archives.get(name)?.tables.split_first()?;
        let (triple, cfgs) = (self.platform.triple(), self.platform.cfgs());
        let twins = twins.iter().filter(|twin| twin.platform.as_ref().is_some_and(|own| own.matches(triple, cfgs)));
        let mut values = BTreeMap::new();
        for (key, other) in twins.flat_map(|twin| &twin.values) {
            let first = *values.entry(key.as_str()).or_insert(other);
            if first.value != other.value {
                self.disagree(key, &first.span, &other.span);
            }
        }
        for (key, value) in &plain.values {
            values.entry(key).or_insert(value);
        }
        let Spanned { value: Value::Urls(urls), span } = values.get("urls")? else { return None };
        let value = |key| values.get(key).map(|spanned| &spanned.value);
        let text = |key| if let Some(Value::Text(text)) = value(key) { Some(text.clone()) } else { None };
        let sha256 = text("sha256").unwrap_or_else(|| {
            self.errors.push(no_digest(&format!("on {triple}, the archive `{name}`"), urls).at(span));
            String::new()
        });
        Some(Archive {
            name: name.to_owned(),
            download: Download { urls: urls.clone(), sha256 },
            strip_prefix: if let Some(Value::Prefix(path)) = value("strip-prefix") { path.clone() } else { None },
            extract: value("extract") != Some(&Value::Flag(false)),
            executable: value("executable") == Some(&Value::Flag(true)),
            manifest: if let Some(Value::Download(file)) = value("manifest") { Some(file.clone()) } else { None },
            description: text("description"),
            license: text("license"),
            references: if let Some(Value::Links(all)) = value("references") { all.clone() } else { BTreeMap::new() },
            deprecated: text("deprecated"),
        })
    }
}

pub(crate) fn no_digest(owner: &str, urls: &[String]) -> Problem {
    let needs_no_quotes = |url: &str| url.chars().all(|c| c.is_alphanumeric() || ":/.-_+%~".contains(c));
    let url = urls.first().filter(|url| redact(url) == **url && needs_no_quotes(url)).map_or("URL", String::as_str);
    Problem::new(format!("{owner} has no `sha256`"))
        .help(format!("add `sha256 = \"…\"` with the digits that `curl -L {url} | sha256sum` prints"))
}
