//! Reads and checks the value of each key.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::field::ManifestField;
use super::keys::RequiresKey;
use super::reader::{Reader, check_name};
use crate::diagnostics::{Problem, Span, Spanned};
use crate::model::declared::{ArrayId, DeclarationTable, Entry, EntryArray, Label, UnresolvedTemplatePart};
use crate::paths::{canonical, normalize};
use crate::syntax::{Keyword, check_separators, has_drive, is_host_path, suggest};
use crate::{BuildScope, HostPath, HostRequirements, Tag};

impl Reader<'_> {
    /// Reads `data`, or a genrule's `srcs` or `tools`.
    pub(super) fn data(&mut self, table: &ManifestField<'_>, field: &ManifestField<'_>) -> ArrayId {
        let array = self.array(table, field, true);
        self.declared.add_array(array)
    }

    pub(super) fn optional_data(&mut self, owner: &ManifestField<'_>, field: &ManifestField<'_>) -> ArrayId {
        let array = EntryArray { is_optional: true, ..self.array(owner, field, false) };
        self.only_paths(array, field)
    }

    pub(super) fn listed(&mut self, owner: &ManifestField<'_>, field: &ManifestField<'_>) -> ArrayId {
        let array = self.array(owner, field, true);
        self.only_paths(array, field)
    }

    pub(super) fn hidden(
        &mut self,
        owner: &ManifestField<'_>,
        field: &ManifestField<'_>,
        table: &mut DeclarationTable,
    ) {
        let mut in_workspace = Vec::new();
        for (text, span) in self.strings(field) {
            let leaves = text.starts_with("..") && !normalize(&self.folder.join(text)).starts_with(&self.layout.root);
            let is_variable = |name: &&str| *name == "*" || is_identifier(name.strip_suffix('*').unwrap_or(name));
            let taken = match text.strip_prefix('$').filter(is_variable) {
                Some(name) => Ok(_ = table.hidden_on_host.variables.insert(name.to_owned())),
                None if leaves || text == "~" || is_host_path(text) => self
                    .outside_path(text, "write its path from this manifest's folder")
                    .map(|path| _ = table.hidden_on_host.paths.insert(path)),
                None => {
                    in_workspace.push((text, span.clone()));
                    continue;
                }
            };
            taken.unwrap_or_else(|problem| self.error(problem, &span));
        }
        let array = self.entries(owner, in_workspace, false);
        table.hidden = Some(self.only_paths(array, field));
    }

    fn only_paths(&mut self, array: EntryArray, field: &ManifestField<'_>) -> ArrayId {
        for entry in array.included.iter().chain(&array.excluded) {
            if !matches!(entry.label, Label::Paths(_)) {
                let problem = Problem::new(format!("`{}` takes paths, and `{}` is none", field.key, entry.text))
                    .help("for a path with the name of a filegroup, program or made file, write `:./NAME`");
                self.error(problem, &entry.span);
            }
        }
        self.declared.add_array(array)
    }

    pub(super) fn array(
        &mut self,
        table: &ManifestField<'_>,
        field: &ManifestField<'_>,
        must_exist: bool,
    ) -> EntryArray {
        let strings = self.strings(field);
        self.entries(table, strings, must_exist)
    }

    fn entries(&mut self, table: &ManifestField<'_>, strings: Vec<(&str, Span)>, must_exist: bool) -> EntryArray {
        let mut array = EntryArray { table: table.path.clone(), ..EntryArray::default() };
        for (text, span) in strings {
            let (list, text, must_exist) = match text.strip_prefix('!') {
                Some(rest) => (&mut array.excluded, rest, false),
                None => (&mut array.included, text, must_exist),
            };
            let parse = |text: String| Ok((self.labels.parse(self.folder, &text, must_exist)?, text));
            match self.entry_text(text).and_then(parse) {
                Ok((label, text)) => {
                    if must_exist {
                        self.check_visible(&label, &text, &span);
                    }
                    list.push(Entry { text, span, label });
                }
                Err(problem) => self.error(problem, &span),
            }
        }
        array
    }

    pub(super) fn env(&mut self, env: &ManifestField<'_>) -> BTreeMap<String, Spanned<Vec<UnresolvedTemplatePart>>> {
        let mut variables = BTreeMap::new();
        let help = "write `env = { NAME = \"value\" }`, or list the caller's variables in `env-inherit`";
        for field in self.table_or(env, help) {
            let span = field.span();
            if let Err(problem) = check_variable(field.key) {
                self.error(problem, &field.key_span);
            }
            let value = match field.item.as_str() {
                Some(text) => self.template(text, &span),
                None => Err(field.wrong_type("a string").help("put the value in quotes")),
            };
            match value {
                Ok(value) => _ = variables.insert(field.key.to_owned(), Spanned { value, span }),
                Err(problem) => self.error(problem, &span),
            }
        }
        variables
    }

    pub(super) fn variables(&mut self, field: &ManifestField<'_>) -> Vec<String> {
        self.list(field, |_, name| check_variable(name).map(|()| name.to_owned()))
    }

    /// Reads a list whose items are names of variables, prefixes that end in `*`, or `@ci`.
    pub(super) fn variable_patterns(&mut self, field: &ManifestField<'_>) -> Vec<String> {
        self.list(field, |_, pattern| {
            let name = pattern.strip_suffix('*').unwrap_or(pattern);
            let is_name = !name.is_empty() && !name.starts_with(['$', '@']) && !name.contains(['=', '\0', '*', ' ']);
            let problem = || {
                Problem::new(format!("`{pattern}` names no variables"))
                    .help("write a name such as `JOB_ID`, a prefix such as `OUR_CI_*`, or `@ci`")
            };
            (is_name || pattern == "@ci").then(|| pattern.to_owned()).ok_or_else(problem)
        })
    }

    pub(super) fn host_paths(&mut self, field: &ManifestField<'_>) -> Vec<HostPath> {
        self.list(field, |reader, text| {
            reader.outside_path(text, "name it in `data`; `host-paths` is for what lies outside")
        })
    }

    /// Parses a path that must lie outside the workspace. `help` goes with the error for a path inside.
    fn outside_path(&self, text: &str, help: &str) -> Result<HostPath, Problem> {
        let path = self.host_path(text)?;
        let root = &self.layout.root;
        if let HostPath::Absolute(path) = &path
            && (path.starts_with(root) || canonical(path).is_ok_and(|real| real.starts_with(root)))
        {
            return Err(Problem::new(format!("`{text}` is inside the workspace")).help(help));
        }
        Ok(path)
    }

    fn host_path(&self, text: &str) -> Result<HostPath, Problem> {
        check_separators(text)?;
        let is_home = text == "~" || text.starts_with("~/");
        if text.contains('*') {
            Err(Problem::new(format!("`{text}` is a glob")).help("name a file or a whole folder"))
        } else if is_home {
            Ok(HostPath::Home(text[1..].trim_start_matches('/').into()))
        } else if text.starts_with(['~', '$']) {
            Err(Problem::new(format!("`{text}` is not expanded")).help("only a leading `~/` is, to the home folder"))
        } else if has_drive(text) {
            // Keep a path with a Windows drive as it is. Other platforms would take it for a relative path.
            Ok(HostPath::Absolute(text.into()))
        } else {
            Ok(HostPath::Absolute(normalize(&self.folder.join(text))))
        }
    }

    pub(super) fn timeout(&mut self, field: &ManifestField<'_>) -> Option<Spanned<Duration>> {
        let span = field.span();
        let number = field.item.as_str().unwrap_or(span.text());
        let problem = match field.item.as_str().map(humantime::parse_duration) {
            Some(Ok(Duration::ZERO)) => Problem::new("`timeout` is zero").help("leave it out for no limit"),
            Some(Ok(value)) => return Some(Spanned { value, span }),
            _ if number.parse::<f64>().is_ok() => {
                Problem::new("`timeout` needs a unit").help(format!("for seconds, write `timeout = \"{number}s\"`"))
            }
            Some(Err(error)) => Problem::new(format!("`{number}` is no duration: {error}"))
                .help("write it like \"90s\", \"5m\" or \"1h 30m\""),
            None => field.wrong_type("a string like \"90s\""),
        };
        self.error(problem, &span);
        None
    }

    pub(super) fn count(
        &mut self,
        field: &ManifestField<'_>,
        key: &str,
        range: RangeInclusive<u32>,
    ) -> Option<Spanned<u32>> {
        let count = field.item.as_integer();
        let span = field.span();
        let problem = match count.and_then(|count| u32::try_from(count).ok()).filter(|count| range.contains(count)) {
            Some(value) => return Some(Spanned { value, span }),
            None if count.is_some() => {
                Problem::new(format!("`{key}` must be from {} to {}", range.start(), range.end()))
            }
            None => field.wrong_type("a whole number").help(format!("write it like `{key} = 2`")),
        };
        self.error(problem, &span);
        None
    }

    pub(super) fn tags(&mut self, field: &ManifestField<'_>) -> Vec<Tag> {
        self.list(field, |_, name| {
            Tag::named(name).ok_or_else(|| {
                Problem::new(format!("unknown tag `{name}`")).maybe_help(suggest::among(name, &Tag::names()))
            })
        })
    }

    pub(super) fn requires(&mut self, table: &ManifestField<'_>) -> HostRequirements {
        let mut requires = HostRequirements::default();
        for field in self.table_or(table, "write `requires = { programs = […], paths = […], env = […] }`") {
            match RequiresKey::named(field.key) {
                Some(RequiresKey::Programs) => {
                    requires.programs = self.list(&field, |_, name| check_separators(name).map(|()| name.to_owned()));
                }
                Some(RequiresKey::Paths) => requires.paths = self.list(&field, Self::host_path),
                Some(RequiresKey::Env) => requires.env = self.variables(&field),
                None => self.misspelt_key(&field, &RequiresKey::names()),
            }
        }
        requires
    }

    pub(super) fn workspace_name(&mut self, field: &ManifestField<'_>) {
        let parse = |name: &str| check_name(name, "the workspace's name").map(|()| name.to_owned());
        self.declared.name = self.string(field, parse);
    }

    pub(super) fn build_scope(&mut self, field: &ManifestField<'_>) {
        let unknown = |word: &str| Problem::new(format!("`build` cannot be `{word}`")).help("write `all` or `needed`");
        self.declared.build = self.string(field, |word| BuildScope::named(word).ok_or_else(|| unknown(word)));
    }
}

fn check_variable(name: &str) -> Result<(), Problem> {
    if name.is_empty() || name.starts_with('$') || name.contains(['=', '\0', '*']) {
        return Err(Problem::new(format!("`{name}` is not the name of a variable"))
            .help("write one whole name, without `$`, `*` or `=`; values are set in `env`"));
    }
    Ok(())
}

fn is_identifier(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
