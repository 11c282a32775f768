//! Reads the tables under `runfiles`, and checks that each stands where it is allowed.

use cargo_platform::Platform;

use super::field::ManifestField;
use super::keys::{FilegroupKey, SectionKey, SettingKey, TableSection};
use super::reader::Reader;
use crate::diagnostics::Problem;
use crate::model::declared::{ArrayId, DeclarationTable, TargetScope};
use crate::model::settings::{MOST_RETRIES, MOST_SHARDS};
use crate::syntax::{Keyword, suggest};
use crate::{Package, StaleDeclaration, TargetKind};

impl Reader<'_> {
    /// Reads the `runfiles` table itself, or a `runfiles.target.PLATFORM` table if `platform` is given.
    pub(super) fn section(&mut self, section: &ManifestField<'_>, platform: Option<&Platform>) {
        let place = TableSection { of_package: self.package.is_some(), is_twin: platform.is_some() };
        let mut known = SectionKey::names_where(|key| key.suits(place));
        known.extend(TargetKind::names().into_iter().filter(|_| place.of_package));
        for field in self.settings(section, TargetScope::All, platform) {
            if let Some((kind, package)) = TargetKind::named(field.key).zip(self.package) {
                self.targets(&field, kind, package, platform);
                continue;
            }
            match SectionKey::named(field.key).filter(|key| key.suits(place)) {
                Some(SectionKey::Tests) => self.tests(&field, platform),
                Some(SectionKey::Target) => self.platforms(&field),
                Some(SectionKey::Name) => self.workspace_name(&field),
                Some(SectionKey::Build) => self.build_scope(&field),
                Some(SectionKey::PathIndependent) => {
                    self.declared.is_path_independent = self.flag(&field) == Some(true)
                }
                Some(SectionKey::HiddenFromBuilds) => self.declared.hidden_from_builds = self.variable_patterns(&field),
                Some(SectionKey::AllowUncacheable) => {
                    let packages = self.strings(&field).into_iter().map(|(package, _)| package.to_owned());
                    self.declared.allow_uncacheable = packages.collect();
                }
                // These keys are read elsewhere.
                Some(SectionKey::Filegroup | SectionKey::Genrule | SectionKey::Archive) => {}
                None => self.unknown_setting(&field, &known),
            }
        }
    }

    pub(super) fn filegroup(&mut self, id: ArrayId, filegroup: &ManifestField<'_>) {
        let fields = self.table(filegroup);
        if fields.iter().all(|field| field.key == FilegroupKey::Visibility.name()) && filegroup.item.is_table_like() {
            let problem = Problem::new(format!("the filegroup `{}` has no `srcs`", filegroup.key));
            self.error(problem, &filegroup.key_span);
        }
        for field in fields {
            match FilegroupKey::named(field.key) {
                Some(FilegroupKey::Srcs) => self.declared.arrays[id.0] = self.array(filegroup, &field, true),
                // `visibility` was read with the filegroup's name.
                Some(FilegroupKey::Visibility) => {}
                None => self.unknown_key(&field, Some("a filegroup has only `srcs` and `visibility`".to_owned())),
            }
        }
    }

    fn platforms(&mut self, target: &ManifestField<'_>) {
        for field in self.table(target) {
            if let Some(platform) = self.platform(&field) {
                self.section(&field, Some(&platform));
            }
        }
    }

    /// Parses the key of a table below `target` as a triple or a `cfg(…)` condition.
    pub(super) fn platform(&mut self, field: &ManifestField<'_>) -> Option<Platform> {
        let key = field.key;
        match key.parse::<Platform>() {
            Ok(Platform::Name(_)) if !key.contains('-') => {
                let help = match key {
                    "unix" | "windows" => format!("write `target.'cfg({key})'`"),
                    "linux" | "macos" => format!("write `target.'cfg(target_os = \"{key}\")'`"),
                    _ => "`target` selects a platform; one Cargo target is `lib`, `doc`, \
                              `test.NAME`, `bin.NAME`, `example.NAME` or `bench.NAME`"
                        .to_owned(),
                };
                let problem = Problem::new(format!("`{key}` is neither a triple nor `cfg(…)`"));
                self.error(problem.help(help), &field.key_span);
            }
            Ok(platform) => {
                let mut never_set = Vec::new();
                platform.check_cfg_attributes(&mut never_set);
                if !never_set.is_empty() {
                    let problem = Problem::new(format!("`{key}` tests more than the platform"))
                        .help("features, `test`, `debug_assertions` and `proc_macro` select nothing here");
                    self.warnings.push(problem.at(&field.key_span).warning());
                }
                return Some(platform);
            }
            Err(error) => {
                let help = "write a triple, or a condition like `'cfg(target_os = \"linux\")'`";
                self.error(Problem::new(error.to_string()).help(help), &field.key_span);
            }
        }
        None
    }

    fn tests(&mut self, tests: &ManifestField<'_>, platform: Option<&Platform>) {
        for field in self.settings(tests, TargetScope::Tests, platform) {
            let is_misplaced = ["filegroup", "genrule", "archive", "target"].contains(&field.key);
            if field.item.is_table_like() && !is_misplaced && suggest::closest(field.key, SettingKey::names()).is_none()
            {
                let help = format!("`tests` is for all tests; for one, write `test.{}`", field.key);
                self.unknown_key(&field, Some(help));
            } else {
                self.unknown_setting(&field, &[]);
            }
        }
    }

    fn targets(
        &mut self,
        tables: &ManifestField<'_>,
        kind: TargetKind,
        package: &Package,
        platform: Option<&Platform>,
    ) {
        let targets = || package.targets.iter().filter(|id| id.kind == kind);
        let fields = match kind.is_named() {
            true => self.table(tables),
            false => vec![tables.clone()],
        };
        for field in fields {
            let is_setting = SettingKey::named(field.key).is_some();
            let target = targets().find(|id| !kind.is_named() || id.name == field.key);
            match target.filter(|_| field.item.is_table_like() || !is_setting) {
                Some(id) => {
                    for other in self.settings(&field, TargetScope::One(id.clone()), platform) {
                        self.unknown_setting(&other, &[]);
                    }
                }
                None if is_setting => {
                    let key = kind.name();
                    let path = &tables.path;
                    let help = match kind {
                        TargetKind::Test => {
                            format!("write `[{path}s]` for all tests, or `[{path}.NAME]` for one")
                        }
                        _ => format!("write `[{path}.NAME]`"),
                    };
                    let problem = Problem::new(format!("`{key}` needs the name of a target before `{}`", field.key));
                    self.error(problem.help(help), &field.key_span);
                }
                None => self.error(no_such_target(package, kind, field.key), &field.key_span),
            }
        }
    }

    /// Records the settings of a table, and returns its other fields.
    fn settings<'f>(
        &mut self,
        owner: &ManifestField<'f>,
        scope: TargetScope,
        platform: Option<&Platform>,
    ) -> Vec<ManifestField<'f>> {
        let line = owner.table_line();
        let mut table = DeclarationTable { scope, platform: platform.cloned(), line, ..DeclarationTable::default() };
        let mut others = Vec::new();
        for field in self.table(owner) {
            table.key_lines.insert(field.key.to_owned(), field.key_span.line());
            match SettingKey::named(field.key) {
                Some(key) => self.setting(key, owner, &field, &mut table),
                None => others.push(field),
            }
        }
        self.declared.add_table(self.package.map(|package| &*package.name), table);
        others
    }

    pub(super) fn setting(
        &mut self,
        key: SettingKey,
        owner: &ManifestField<'_>,
        field: &ManifestField<'_>,
        table: &mut DeclarationTable,
    ) {
        match key {
            SettingKey::Data => table.data = Some(self.data(owner, field)),
            SettingKey::OptionalData => table.optional_data = Some(self.optional_data(owner, field)),
            SettingKey::Listed => table.listed = Some(self.listed(owner, field)),
            SettingKey::Hidden => self.hidden(owner, field, table),
            SettingKey::Retries => table.retries = self.count(field, "retries", 0..=MOST_RETRIES),
            SettingKey::Shards => table.shards = self.count(field, "shards", 1..=MOST_SHARDS),
            SettingKey::Env => table.env = self.env(field),
            SettingKey::EnvInherit => table.env_inherit = self.variables(field),
            SettingKey::HostPaths => table.host_paths = self.host_paths(field),
            SettingKey::Timeout => table.timeout = self.timeout(field),
            SettingKey::Tags => table.tags = self.tags(field),
            SettingKey::Requires => table.requires = self.requires(field),
        }
    }

    fn unknown_setting(&mut self, field: &ManifestField<'_>, tables: &[&str]) {
        let owner = if self.package.is_some() { "package" } else { "workspace" };
        let help = match field.key {
            "archive" => Some(
                "an archive stands in the root's manifest, as `[workspace.metadata.runfiles.archive.NAME]`".to_owned(),
            ),
            key @ ("filegroup" | "genrule") => Some(format!(
                "a {key} stands at the top, as `[{owner}.metadata.runfiles.{key}.NAME]`; \
                 name it in `data` here, as `:NAME`"
            )),
            "target" => Some(format!(
                "the platform comes first and once, as in `[{owner}.metadata.runfiles.target.'cfg(unix)'.tests]`"
            )),
            key @ ("build" | "path-independent" | "hidden-from-builds" | "allow-uncacheable") => {
                Some(format!("`{key}` stands in `[workspace.metadata.runfiles]`"))
            }
            "name" => Some("the name stands in `[workspace.metadata.runfiles]`".to_owned()),
            "visibility" => Some("only a filegroup, a genrule or an archive has `visibility`".to_owned()),
            "srcs" => Some("did you mean `data`? Only a filegroup or genrule has `srcs`".to_owned()),
            key if TargetKind::named(key).is_some() && self.package.is_none() => {
                Some("one target's table stands in its package; `tests` here is for those of every member".to_owned())
            }
            key => suggest::among(key, &[&SettingKey::names(), tables].concat()),
        };
        self.unknown_key(field, help);
    }
}

fn no_such_target(package: &Package, kind: TargetKind, name: &str) -> Problem {
    if !kind.is_named() {
        return Problem::new(format!("the package `{}` has no library for `{name}`", package.name));
    }
    let named = || package.targets.iter().filter(|id| id.kind.is_named());
    let names: Vec<_> = named().filter(|id| id.kind == kind).map(|id| id.name.as_str()).collect();
    let help = match named().find(|id| id.name == name) {
        Some(other) => Some(format!("did you mean `{}.{name}`?", other.kind.name())),
        None => suggest::among(name, &names),
    };
    Problem::new(format!("the package `{}` has no {} target `{name}`", package.name, kind.name()))
        .maybe_help(help)
        .stale(StaleDeclaration::Table { kind: kind.name(), name: name.to_owned() })
}
