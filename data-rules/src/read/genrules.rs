//! The tables of genrules, read once for each combination of their matrix.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};

use toml_edit::Item;

use super::field::ManifestField;
use super::keys::{GenruleKey, SectionKey, SettingKey};
use super::reader::{PLAIN_NAME, Reader, check_name, is_plain_name, named_twice};
use super::visibility_rule::RestrictedItem;
use crate::diagnostics::{Diagnostic, Problem, Span};
use crate::model::declared::{DeclarationTable, GenruleBody, GenruleRun, UnresolvedArgument};
use crate::paths::normalize;
use crate::syntax::{Keyword, check_separators, is_host_path};
use crate::{GenruleId, MadeFile, MadeFileOrigin};

const MOST_COMBINATIONS: usize = 10_000;

type Combination = BTreeMap<String, String>;

impl Reader<'_> {
    /// Reads what labels can name: the genrules of a section, and their outs.
    pub(super) fn name_genrules<'f>(
        &mut self,
        section: &ManifestField<'f>,
    ) -> Vec<(ManifestField<'f>, Vec<GenruleId>)> {
        let tables = section.get(SectionKey::Genrule.name()).map(|all| self.named_tables(&all, "a genrule"));
        let name = |table| {
            let runs = self.name_genrule(&table);
            (table, runs)
        };
        tables.into_iter().flatten().map(name).collect()
    }

    fn name_genrule(&mut self, table: &ManifestField<'_>) -> Vec<GenruleId> {
        let name = table.key;
        let mut runs = Vec::new();
        let mut all_outs = Vec::new();
        if let Err(problem) = check_name(name, "the name of a genrule") {
            self.error(problem, &table.key_span);
        }
        let known = [GenruleKey::names(), SettingKey::names_where(SettingKey::suits_genrule)].concat();
        for field in self.table(table).iter().filter(|field| !known.contains(&field.key)) {
            self.misspelt_key(field, &known);
        }
        for key in GenruleKey::REQUIRED.map(Keyword::name) {
            match table.get(key) {
                Some(field) => self.refuse_empty(&field),
                None if !table.item.is_table_like() => {}
                None => self.error(Problem::new(format!("the genrule `{name}` has no `{key}`")), &table.key_span),
            }
        }
        let outs = table.get(GenruleKey::Outs.name()).map(|outs| self.strings(&outs)).unwrap_or_default();
        // Report only one error for each out, however many combinations the matrix has.
        let mut refused = BTreeSet::new();
        let matrix = table.get(GenruleKey::Matrix.name());
        for values in matrix.map_or_else(|| vec![Combination::new()], |matrix| self.matrix(&matrix)) {
            let package = self.package.map(|package| package.name.clone());
            let folder = self.package.map(|package| package.folder.clone()).unwrap_or_default();
            let id = GenruleId { package, folder, name: name.to_owned(), values };
            self.run = Some(id.clone());
            let mut own = Vec::new();
            for (index, (text, span)) in outs.iter().enumerate() {
                match self
                    .out(&id, text)
                    .map_err(|problem| problem.at(span).into())
                    .and_then(|out| self.claim(out, span))
                {
                    Ok(out) => own.push(out),
                    Err(error) if refused.insert(index) => self.errors.push(*error),
                    Err(_) => {}
                }
            }
            all_outs.extend_from_slice(&own);
            let table_name = table.path.clone();
            let run = GenruleRun { table_name, span: table.key_span.clone(), outs: own, body: GenruleBody::default() };
            self.declared.runs.insert(id.clone(), run);
            runs.push(id);
        }
        self.run = None;
        self.visibility(RestrictedItem::Genrule(self.folder.to_owned(), name.to_owned()), table);
        if !self.labels.add_genrule(self.folder, name, all_outs) {
            self.error(named_twice("genrules", name), &table.key_span);
        }
        runs
    }

    /// Reads a `matrix` and returns every combination of its values. Returns no combination after an error.
    fn matrix(&mut self, matrix: &ManifestField<'_>) -> Vec<Combination> {
        let errors_before = self.errors.len();
        let mut combinations = vec![Combination::new()];
        for field in self.table(matrix) {
            let name = field.key;
            if !is_plain_name(name) || ["SRCS", "OUTS", "location"].contains(&name) {
                let problem = Problem::new(format!("`{name}` cannot be the name of a variable"));
                let help = format!("{PLAIN_NAME}; `SRCS`, `OUTS` and `location` are taken");
                self.error(problem.help(help), &field.key_span);
            }
            self.refuse_empty(&field);
            let values = self.strings(&field);
            let mut seen = BTreeSet::new();
            for (value, span) in &values {
                if value.contains('\0') {
                    self.error(Problem::new("a variable cannot hold a NUL character"), span);
                } else if !seen.insert(value) {
                    self.error(Problem::new(format!("`{name}` has the value `{value}` twice")), span);
                }
            }
            if combinations.len().saturating_mul(values.len()) > MOST_COMBINATIONS {
                self.error(Problem::new("this `matrix` has more than 10,000 combinations"), &matrix.key_span);
                break;
            }
            let with = |old: &Combination, value: &str| {
                old.clone().into_iter().chain([(name.to_owned(), value.to_owned())]).collect()
            };
            combinations = combinations.iter().flat_map(|old| values.iter().map(|(new, _)| with(old, new))).collect();
        }
        if self.errors.len() == errors_before { combinations } else { Vec::new() }
    }

    fn out(&self, id: &GenruleId, text: &str) -> Result<MadeFile, Problem> {
        let text = self.substitute(text, str::to_owned)?;
        check_separators(&text)?;
        let place = normalize(&self.folder.join(&text));
        let is_inside = !is_host_path(&text) && place.starts_with(self.folder) && place != self.folder;
        let Some(path) = place.strip_prefix(&self.layout.root).ok().filter(|_| is_inside) else {
            return Err(Problem::new(format!("the out `{text}` is not inside the package's folder"))
                .help("write a path below this manifest's folder, in the workspace, such as `gen/NAME`"));
        };
        let is_built = |folder: &PathBuf| place.starts_with(folder) && !self.layout.root.starts_with(folder);
        if self.layout.build_folders.iter().any(is_built) {
            return Err(Problem::new(format!("the out `{text}` is in a build folder")));
        }
        let mut way = place.ancestors().take_while(|above| *above != self.folder);
        let is_in_way = |at: &&Path| at.symlink_metadata().is_ok_and(|found| *at == place || !found.is_dir());
        if let Some(source) = way.find(is_in_way) {
            let source = source.strip_prefix(&self.layout.root).unwrap_or(source).display();
            return Err(Problem::new(format!("the out `{text}` collides with the source `{source}`"))
                .help("rename the out, or remove the source"));
        }
        if MadeFile::built_in().any(|(_, file)| path.starts_with(file.path)) {
            return Err(Problem::new(format!("the out `{text}` collides with the workspace's build info")));
        }
        Ok(MadeFile {
            path: path.to_owned(),
            is_folder: text.ends_with('/'),
            origin: MadeFileOrigin::Genrule(id.clone()),
        })
    }

    /// Records an out. It is an error if another out has the same path, or a path above or below it.
    fn claim(&mut self, out: MadeFile, span: &Span) -> Result<MadeFile, Box<Diagnostic>> {
        let outs = &mut self.outs;
        let above = out.path.ancestors().find_map(|path| outs.get(path));
        let next = outs.range::<Path, _>((Bound::Excluded(out.path.as_path()), Bound::Unbounded)).next();
        let below = next.map(|(_, claim)| claim).filter(|(other, _)| other.path.starts_with(&out.path));
        if let Some((other, other_span)) = above.or(below) {
            let ours = out.path.display();
            let theirs = other.path.display();
            let problem =
                Problem::new(format!("`{ours}` of {} collides with `{theirs}` of {}", out.origin, other.origin))
                    .help("give each out a path of its own; with a `matrix`, put every variable in it, as `$(NAME)`");
            return Err(problem.at(span).related(other_span, "the other out").into());
        }
        outs.insert(out.path.clone(), (out.clone(), span.clone()));
        Ok(out)
    }

    /// Reads a genrule's `srcs`, `tools`, `cmd` and settings for each of its `runs`. All labels must be known by then.
    pub(super) fn genrule(&mut self, owner: &ManifestField<'_>, runs: Vec<GenruleId>) {
        let errors_before = self.errors.len();
        for id in runs {
            self.run = Some(id.clone());
            let mut body = GenruleBody {
                table: DeclarationTable { line: owner.table_line(), ..DeclarationTable::default() },
                ..GenruleBody::default()
            };
            for field in &owner.children() {
                body.table.key_lines.insert(field.key.to_owned(), field.key_span.line());
                match GenruleKey::named(field.key) {
                    Some(GenruleKey::Srcs) => body.srcs = Some(self.data(owner, field)),
                    Some(GenruleKey::Tools) => body.tools = Some(self.data(owner, field)),
                    Some(GenruleKey::Cmd) => body.commands = self.commands(field),
                    // These keys were read with the genrule's name. Unknown keys were reported at that time too.
                    Some(GenruleKey::Outs | GenruleKey::Matrix | GenruleKey::Visibility) => {}
                    None => {
                        if let Some(key) = SettingKey::named(field.key).filter(|key| key.suits_genrule()) {
                            self.setting(key, owner, field, &mut body.table);
                        }
                    }
                }
            }
            self.declared.runs.entry(id).and_modify(|run| run.body = body);
            // The other combinations would repeat the errors.
            if self.errors.len() > errors_before {
                break;
            }
        }
        self.run = None;
    }

    fn commands(&mut self, cmd: &ManifestField<'_>) -> Vec<Vec<UnresolvedArgument>> {
        let Some(array) = cmd.item.as_array() else {
            let help = "no shell is used: write `cmd = [\"program\", \"argument\"]`";
            self.error(cmd.wrong_type("a list of strings, or a list of such lists").help(help), &cmd.span());
            return Vec::new();
        };
        if !array.iter().any(toml_edit::Value::is_array) {
            return vec![self.command(cmd)];
        }
        let mut commands = Vec::new();
        for value in array {
            let span = cmd.key_span.source.span(value.span());
            match value.as_array() {
                None => self.error(Problem::new("`cmd` mixes lists with other values"), &span),
                Some(list) if list.is_empty() => self.error(Problem::new("a command is empty"), &span),
                Some(_) => {
                    commands.push(self.command(&ManifestField { item: &Item::Value(value.clone()), ..cmd.clone() }))
                }
            }
        }
        commands
    }

    fn command(&mut self, list: &ManifestField<'_>) -> Vec<UnresolvedArgument> {
        let mut arguments = Vec::new();
        for (index, (text, span)) in self.strings(list).into_iter().enumerate() {
            let argument = match text {
                "" | "$(OUTS)" if index == 0 => Err(Problem::new("a command must start with a program")),
                "$(SRCS)" => Ok(UnresolvedArgument::Srcs),
                "$(OUTS)" => Ok(UnresolvedArgument::Outs),
                _ => self.template(text, &span).map(UnresolvedArgument::Text),
            };
            arguments.extend(argument.map_err(|problem| self.error(problem, &span)));
        }
        arguments
    }
}
