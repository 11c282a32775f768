//! A TOML value with its place, the same whether it was written with a header, inline or dotted.

use std::sync::Arc;

use toml_edit::{Item, Key};

use crate::diagnostics::{Diagnostics, Problem, Source, Span};

#[derive(Clone)]
pub(super) struct Field<'a> {
    pub(super) key: &'a str,
    /// Its keys from the top of the manifest, quoted where TOML needs it.
    pub(super) path: String,
    pub(super) key_span: Span,
    pub(super) item: &'a Item,
}

impl<'a> Field<'a> {
    pub(super) fn top(source: &Arc<Source>, item: &'a Item) -> Self {
        Self { key: "", path: String::new(), key_span: source.span(None), item }
    }

    pub(super) fn get(&self, key: &str) -> Option<Field<'a>> {
        let (key, item) = self.item.as_table_like()?.get_key_value(key)?;
        let dot = if self.path.is_empty() { "" } else { "." };
        Some(Field {
            key: key.get(),
            path: format!("{}{dot}{}", self.path, Key::new(key.get()).display_repr()),
            key_span: self.key_span.source.span(key.span()),
            item,
        })
    }

    /// Its fields, or none if it is no table.
    pub(super) fn children(&self) -> Vec<Field<'a>> {
        let entries = self.item.as_table_like().into_iter().flat_map(|table| table.iter());
        entries.filter_map(|(key, _)| self.get(key)).collect()
    }

    /// Its fields; it is an error if it is no table.
    pub(super) fn table(&self, errors: &mut Diagnostics) -> Vec<Field<'a>> {
        if !self.item.is_table_like() {
            let help = match self.item {
                Item::ArrayOfTables(_) => format!("write `[{}]`, with single brackets", self.path),
                _ => format!("write `[{}]`, and its keys below that", self.path),
            };
            errors.push(self.wrong_type("a table").help(help).at(&self.span()));
        }
        self.children()
    }

    /// The strings of a list, with errors for anything else.
    pub(super) fn strings(&self, errors: &mut Diagnostics) -> Vec<(&'a str, Span)> {
        let Some(array) = self.item.as_array() else {
            let span = self.span();
            let help = self.item.is_str().then(|| format!("write `{} = [{}]`", self.key, span.text()));
            errors.push(self.wrong_type("a list of strings").maybe_help(help).at(&span));
            return Vec::new();
        };
        let mut strings = Vec::new();
        for value in array {
            let span = self.key_span.source.span(value.span());
            if let Some(text) = value.as_str() {
                strings.push((text, span));
            } else {
                let found = with_article(value.type_name());
                let message = format!("an entry of `{}` must be a string, not {found}", self.key);
                errors.push(Problem::new(message).at(&span));
            }
        }
        strings
    }

    pub(super) fn wrong_type(&self, expected: &str) -> Problem {
        let found = with_article(self.item.type_name());
        Problem::new(format!("`{}` must be {expected}, not {found}", self.key))
    }

    /// The value, or the key of a table.
    pub(super) fn span(&self) -> Span {
        match self.item.as_value().and_then(|value| value.span()) {
            Some(range) => self.key_span.source.span(Some(range)),
            None => self.key_span.clone(),
        }
    }

    /// The line where the table starts, unless only a longer header implies it.
    pub(super) fn table_line(&self) -> Option<usize> {
        match self.item.as_table() {
            Some(table) if table.is_dotted() => Some(self.key_span.line()),
            Some(table) if table.is_implicit() => None,
            Some(table) => Some(self.key_span.source.span(table.span()).line()),
            None => Some(self.key_span.line()),
        }
    }
}

fn with_article(noun: &str) -> String {
    let article = if noun.starts_with(['a', 'i']) { "an" } else { "a" };
    format!("{article} {noun}")
}
