//! The state of reading the manifests, and helpers that read TOML tables, lists, strings and flags.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::field::{ManifestField, with_article};
use super::labels::LabelIndex;
use super::visibility_rule::{RestrictedItem, VisibilityRule};
use crate::diagnostics::{Diagnostics, Problem, Span};
use crate::model::declared::WorkspaceDeclarations;
use crate::syntax::suggest;
use crate::{GenruleId, Layout, MadeFile, Package};

pub(super) struct Reader<'a> {
    pub(super) layout: &'a Layout,
    pub(super) declared: WorkspaceDeclarations,
    pub(super) labels: LabelIndex,
    pub(super) errors: Diagnostics,
    pub(super) warnings: Diagnostics,
    /// The outs of all genrules, by their paths.
    pub(super) outs: BTreeMap<PathBuf, (MadeFile, Span)>,
    /// The `visibility` of each filegroup, genrule and archive that declares one.
    pub(super) guards: BTreeMap<RestrictedItem, VisibilityRule>,
    /// The absolute folder of the manifest that is being read.
    pub(super) folder: &'a Path,
    /// The owner of the `runfiles` table that is being read; `None` for the workspace.
    pub(super) package: Option<&'a Package>,
    /// The run of a genrule that is being read.
    pub(super) run: Option<GenruleId>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(layout: &'a Layout) -> Self {
        let (declared, errors, warnings, outs, guards) = Default::default();
        let labels = LabelIndex::new(layout);
        let folder = &layout.root;
        Self { layout, declared, labels, errors, warnings, outs, guards, folder, package: None, run: None }
    }

    /// The fields of the table `field`. Reports an error if `field` is not a table.
    pub(super) fn table<'f>(&mut self, field: &ManifestField<'f>) -> Vec<ManifestField<'f>> {
        let how = if field.item.is_array_of_tables() { "with single brackets" } else { "and its keys below that" };
        self.table_or(field, format_args!("write `[{}]`, {how}", field.path))
    }

    /// Like [`table`](Self::table), but the error has the help text `help`.
    pub(super) fn table_or<'f>(&mut self, field: &ManifestField<'f>, help: impl Display) -> Vec<ManifestField<'f>> {
        if !field.item.is_table_like() {
            self.error(field.wrong_type("a table").help(help.to_string()), &field.span());
        }
        field.children()
    }

    /// The tables nested in `owner`. `what` says for messages what each declares, such as "a genrule".
    pub(super) fn named_tables<'f>(&mut self, owner: &ManifestField<'f>, what: &str) -> Vec<ManifestField<'f>> {
        let is_table = |field: &ManifestField<'_>| field.item.is_table_like() || field.item.is_array_of_tables();
        let (tables, keys): (Vec<_>, Vec<_>) = self.table(owner).into_iter().partition(is_table);
        if let Some(key) = keys.first() {
            let help = format!("put `{}` in `[{}.NAME]`", key.key, owner.path);
            self.errors.push(Problem::new(format!("{what} needs a name")).help(help).at(&key.key_span));
        }
        tables
    }

    /// The strings of a list, with errors for anything else.
    pub(super) fn strings<'f>(&mut self, field: &ManifestField<'f>) -> Vec<(&'f str, Span)> {
        let Some(array) = field.item.as_array() else {
            let span = field.span();
            let help = field.item.is_str().then(|| format!("write `{} = [{}]`", field.key, span.text()));
            self.errors.push(field.wrong_type("a list of strings").maybe_help(help).at(&span));
            return Vec::new();
        };
        let mut strings = Vec::new();
        for value in array {
            let span = field.key_span.source.span(value.span());
            if let Some(text) = value.as_str() {
                strings.push((text, span));
            } else {
                let found = with_article(value.type_name());
                let message = format!("an entry of `{}` must be a string, not {found}", field.key);
                self.errors.push(Problem::new(message).at(&span));
            }
        }
        strings
    }

    pub(super) fn refuse_empty(&mut self, field: &ManifestField<'_>) {
        if field.item.as_array().is_some_and(toml_edit::Array::is_empty) {
            self.error(Problem::new(format!("`{}` is empty", field.key)), &field.span());
        }
    }

    pub(super) fn list<T>(
        &mut self,
        field: &ManifestField<'_>,
        parse: impl Fn(&Self, &str) -> Result<T, Problem>,
    ) -> Vec<T> {
        let mut values = Vec::new();
        for (text, span) in self.strings(field) {
            match parse(self, text) {
                Ok(value) => values.push(value),
                Err(problem) => self.error(problem, &span),
            }
        }
        values
    }

    pub(super) fn string<T>(
        &mut self,
        field: &ManifestField<'_>,
        parse: impl Fn(&str) -> Result<T, Problem>,
    ) -> Option<T> {
        let value = field.item.as_str().ok_or_else(|| field.wrong_type("a string")).and_then(parse);
        value.map_err(|problem| self.error(problem, &field.span())).ok()
    }

    /// Reads `true` or `false`. Reports an error for any other value.
    pub(super) fn flag(&mut self, field: &ManifestField<'_>) -> Option<bool> {
        if !field.item.is_bool() {
            self.error(field.wrong_type("`true` or `false`"), &field.span());
        }
        field.item.as_bool()
    }

    pub(super) fn misspelt_key(&mut self, field: &ManifestField<'_>, known: &[&str]) {
        self.unknown_key(field, suggest::among(field.key, known));
    }

    pub(super) fn unknown_key(&mut self, field: &ManifestField<'_>, help: Option<String>) {
        let problem = Problem::new(format!("unknown key `{}`", field.key));
        self.error(problem.maybe_help(help), &field.key_span);
    }

    pub(super) fn error(&mut self, problem: Problem, span: &Span) {
        self.errors.push(problem.at(span));
    }
}

pub(super) const PLAIN_NAME: &str = "use letters, digits, `_`, `-`, `+` and `.`, and no `.` first";

/// Checks that `name` is a plain name. `what` describes it in the error, such as "the name of a genrule".
pub(super) fn check_name(name: &str, what: &str) -> Result<(), Problem> {
    if is_plain_name(name) { Ok(()) } else { Err(Problem::new(format!("`{name}` cannot be {what}")).help(PLAIN_NAME)) }
}

pub(super) fn is_plain_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_alphanumeric() || "_-+.".contains(c);
    !name.is_empty() && !name.starts_with('.') && name.chars().all(is_allowed)
}

/// The error for a second filegroup or genrule with the same name.
pub(super) fn named_twice(plural: &str, name: &str) -> Problem {
    Problem::new(format!("two {plural} are named `//:{name}`"))
        .help("the workspace and its root package share their names: rename one")
}
