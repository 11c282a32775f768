//! A TOML value with its place, the same whether it was written with a header, inline or dotted.

use std::sync::Arc;

use toml_edit::{Item, Key};

use crate::diagnostics::{ManifestText, Problem, Span};

#[derive(Clone)]
pub(super) struct ManifestField<'a> {
    pub(super) key: &'a str,
    /// The field's dotted path from the top of the manifest, with keys quoted where TOML needs it.
    pub(super) path: String,
    pub(super) key_span: Span,
    pub(super) item: &'a Item,
}

impl<'a> ManifestField<'a> {
    pub(super) fn top(source: &Arc<ManifestText>, item: &'a Item) -> Self {
        Self { key: "", path: String::new(), key_span: source.span(None), item }
    }

    pub(super) fn get(&self, key: &str) -> Option<ManifestField<'a>> {
        let (key, item) = self.item.as_table_like()?.get_key_value(key)?;
        let dot = if self.path.is_empty() { "" } else { "." };
        Some(ManifestField {
            key: key.get(),
            path: format!("{}{dot}{}", self.path, Key::new(key.get()).display_repr()),
            key_span: self.key_span.source.span(key.span()),
            item,
        })
    }

    /// The fields of this table. The list is empty if the value is not a table.
    pub(super) fn children(&self) -> Vec<ManifestField<'a>> {
        let entries = self.item.as_table_like().into_iter().flat_map(|table| table.iter());
        entries.filter_map(|(key, _)| self.get(key)).collect()
    }

    pub(super) fn wrong_type(&self, expected: &str) -> Problem {
        let found = with_article(self.item.type_name());
        Problem::new(format!("`{}` must be {expected}, not {found}", self.key))
    }

    /// Where the value is in the manifest. For a table that is not inline, this is where its key is.
    pub(super) fn span(&self) -> Span {
        match self.item.as_value().and_then(|value| value.span()) {
            Some(range) => self.key_span.source.span(Some(range)),
            None => self.key_span.clone(),
        }
    }

    /// The line where the table starts. `None` if only the header of a nested table implies this table.
    pub(super) fn table_line(&self) -> Option<usize> {
        match self.item.as_table() {
            Some(table) if table.is_dotted() => Some(self.key_span.line()),
            Some(table) if table.is_implicit() => None,
            Some(table) => Some(self.key_span.source.span(table.span()).line()),
            None => Some(self.key_span.line()),
        }
    }
}

pub(super) fn with_article(noun: &str) -> String {
    let article = if noun.starts_with(['a', 'i']) { "an" } else { "a" };
    format!("{article} {noun}")
}
