//! Works out what to add to a manifest, given what a run could not see.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use data_rules::{KeyLocation, Platform, Rules, Tag, TargetId, TargetKind};

use crate::action::{Action, DeniedResource, TestOrGenruleId, TouchKind, Touches};
use crate::files;
use crate::sandbox::HostLayout;
use crate::verdict::code::CodeFolders;
use crate::verdict::event::ManifestAdvice;
use crate::verdict::note::{ManifestListKey, Note, SuggestedManifestValue};

/// How Rust and the C library word `EXDEV` and `EOVERFLOW`. The sandbox's mounts can cause these errors.
pub(crate) const OVERLAY_ERRORS: [&str; 3] = ["ross-device link", "CrossesDevices", "too large for defined data type"];

const UNDECLARED: &str = "is not declared";
const TO_WITHHOLD: &str = "if it is meant to do without";

pub(crate) struct ManifestAdviser<'a> {
    rules: &'a Rules,
    layout: &'a HostLayout,
    id: &'a TestOrGenruleId,
    action: &'a Action,
    values: BTreeMap<ManifestListKey, BTreeSet<String>>,
}

impl<'a> ManifestAdviser<'a> {
    pub(crate) fn new(rules: &'a Rules, layout: &'a HostLayout, id: &'a TestOrGenruleId, action: &'a Action) -> Self {
        Self { rules, layout, id, action, values: BTreeMap::new() }
    }

    /// Adds advice for `touches`, and returns the ones worth naming. `passed_without` means the test did not need them.
    pub(crate) fn on_touches(&mut self, touches: &Touches, passed_without: bool) -> Vec<(PathBuf, TouchKind)> {
        let root = &self.layout.root;
        let mut named = Vec::new();
        let rules = self.rules;
        let action = self.action;
        let packages = rules.layout().packages.iter().map(|package| &*package.folder);
        let code = std::cell::LazyCell::new(|| {
            CodeFolders::new(root, packages, action.sources.paths.iter().map(|path| &**path))
        });
        let mut sorted = touches.iter().peekable();
        while let Some((path, &touch)) = sorted.next() {
            // The run only passed through this folder on its way to another touched path.
            if touch == TouchKind::Used
                && sorted.peek().is_some_and(|(next, _)| next.starts_with(path))
                && !is_repository(path)
            {
                continue;
            }
            let relative = path.strip_prefix(root).unwrap_or(path);
            let is_built = self.layout.is_built(path);
            let listed_above = path.ancestors().skip(1).any(|above| touches.get(above) == Some(&TouchKind::Listed));
            if is_built {
                self.for_built(path);
            } else if let Some(apart) = relative.ancestors().filter(|above| is_apart(&root.join(above))).last() {
                // A `.git` that the test asks for by name is never hidden, as the test might then skip a check.
                let is_needed = is_repository(apart) && !listed_above;
                self.add_path(if is_needed { ManifestListKey::Data } else { ManifestListKey::Hidden }, apart);
            } else if !listed_above && path.is_symlink() && !path.exists() {
                self.for_broken_link(relative, passed_without);
            } else {
                if !listed_above {
                    self.add_path(
                        if touch == TouchKind::Listed && code.holds(path) {
                            ManifestListKey::Listed
                        } else {
                            ManifestListKey::Data
                        },
                        relative,
                    );
                }
                // A declared folder leaves out children like `.git`. Unless hidden, they make a listing a touch.
                let names = files::names_in(path).ok().filter(|_| touch == TouchKind::Listed).unwrap_or_default();
                for name in names {
                    if is_apart(&path.join(&name)) && !self.layout.is_built(&path.join(&name)) {
                        self.add_path(ManifestListKey::Hidden, &relative.join(name));
                    }
                }
            }
            if is_built || !listed_above {
                named.push((relative.to_owned(), touch));
            }
        }
        named
    }

    /// Adds advice for a broken symlink. `data` may not name such a link directly, but a glob may match it.
    fn for_broken_link(&mut self, path: &Path, passed_without: bool) {
        let dangles = self.layout.root.join(path).try_exists().is_ok();
        let mut entry = self.rules.entry_for_path(self.id.package(), path);
        match entry.pop() {
            Some(last) if dangles && !passed_without && last.is_alphanumeric() => {
                self.add(ManifestListKey::Data, format!("{entry}[{last}{last}]"));
            }
            _ => self.add_path(ManifestListKey::Hidden, path),
        }
    }

    fn for_built(&mut self, path: &Path) {
        let programs = self.layout.programs.iter();
        let touched: Vec<_> = programs.filter(|(file, _)| *file == path || file.parent() == Some(path)).collect();
        if touched.is_empty() {
            self.add(ManifestListKey::Tags, Tag::UsesCargo.to_string());
        }
        for (_, program) in touched.into_iter().filter(|(file, _)| !self.action.built.contains_key(*file)) {
            self.add(ManifestListKey::Tools, self.rules.entry_for_program(self.id.package(), program));
        }
    }

    /// Returns a note for each runfiles path that `data_path` did not find, and whether any is merely undeclared.
    pub(crate) fn on_not_found(&mut self, keys: &[PathBuf], host: &Platform) -> (Vec<String>, bool) {
        let mut notes = Vec::new();
        let mut is_withheld = false;
        for key in keys.iter().collect::<BTreeSet<_>>() {
            let name = self.rules.workspace_name();
            let why = match (key.strip_prefix(name), self.label_for(key, host)) {
                (Ok(path), _) if path.ancestors().any(|above| is_hidden(self.action, above)) => continue,
                (_, Some((list, label))) => {
                    self.add(list, label);
                    UNDECLARED.to_owned()
                }
                (Ok(path), None) => self.for_not_found(path).to_owned(),
                _ if self.action.archives().any(|mount| key.starts_with(&mount.key)) => {
                    "is not among what it declares of that archive".to_owned()
                }
                _ if self
                    .action
                    .trees
                    .iter()
                    .flat_map(|(_, tree)| &tree.dependencies)
                    .any(|mount| key.starts_with(&mount.key)) =>
                {
                    "is not among the `data` that this dependency declares".to_owned()
                }
                _ => format!("is in no runfiles tree; this workspace's paths start with `{name}/`"),
            };
            is_withheld |= why == UNDECLARED;
            notes.push(format!("data_path was asked for {}, which {why}", key.display()));
        }
        (notes, is_withheld)
    }

    /// The label of the program, genrule or undeclared archive that gives this runfiles path.
    pub(crate) fn label_for(&self, key: &Path, host: &Platform) -> Option<(ManifestListKey, String)> {
        let Ok(path) = key.strip_prefix(self.rules.workspace_name()) else {
            let archive = self.rules.archives(host).ok()?.into_iter().find(|archive| key.starts_with(&archive.name))?;
            let is_declared = self.action.archives().any(|mount| key.starts_with(&mount.key));
            return (!is_declared).then(|| (ManifestListKey::Data, format!("@{}", archive.name)));
        };
        let place = |folder: &Path, id: &TargetId| match id.kind {
            TargetKind::Bin => Some(folder.join(&id.name)),
            TargetKind::Example => Some(folder.join("examples").join(&id.name)),
            _ => None,
        };
        let packages = self.rules.layout().packages.iter();
        let mut targets = packages.flat_map(|package| package.targets.iter().map(move |id| (&package.folder, id)));
        if let Some((_, program)) = targets.find(|(folder, id)| place(folder, id).as_deref() == Some(path)) {
            return Some((ManifestListKey::Tools, self.rules.entry_for_program(self.id.package(), program)));
        }
        let is_source = self.layout.root.join(path).exists();
        let genrule = self.rules.genrules().filter(|_| !is_source).find(|id| {
            let outs = self.rules.genrule(id, host, &|_, _| Vec::new()).map(|genrule| genrule.outs).unwrap_or_default();
            let is_own =
                matches!(self.id, TestOrGenruleId::Genrule(own) if own.folder == id.folder && own.name == id.name);
            !is_own && outs.iter().any(|out| out.path.starts_with(path) || path.starts_with(&out.path))
        })?;
        let is_here = genrule.package.as_deref() == Some(self.id.package());
        let package = if is_here { String::new() } else { format!("//{}", files::slashed(&genrule.folder)) };
        Some((ManifestListKey::Data, format!("{package}:{}", genrule.name)))
    }

    fn for_not_found(&mut self, path: &Path) -> &'static str {
        let source = self.layout.root.join(path);
        if !source.exists() || self.layout.is_built(&source) {
            return "does not exist";
        }
        self.add_path(ManifestListKey::Data, path);
        UNDECLARED
    }

    /// Returns a note on what the run lacked, and adds the manifest line that would supply it to the advice.
    pub(crate) fn on_lack(&mut self, lack: &DeniedResource) -> Note {
        let note = self.describe(lack);
        let cure = note.cures.iter().flat_map(|(_, cures)| cures.first());
        cure.for_each(|SuggestedManifestValue { key, value, .. }| self.add(*key, value.clone()));
        note
    }

    /// A note on what the run lacked. Its first cure supplies the thing, and any second withholds it on purpose.
    pub(crate) fn describe(&self, lack: &DeniedResource) -> Note {
        let tag = |purpose, tag: Tag| (purpose, ManifestListKey::Tags, tag.to_string());
        let network =
            || [tag("to give it the host's network", Tag::RequiresNetwork), tag(TO_WITHHOLD, Tag::BlockNetwork)];
        let no_sandbox = tag("to run it without the sandbox", Tag::NoSandbox);
        match lack {
            DeniedResource::Service(service) => self.note(
                format!("it tried to reach {service}, where a server listens on this machine but not in the sandbox"),
                network(),
            ),
            DeniedResource::Network => {
                self.note("it tried to reach another machine, which the sandbox's network cannot".to_owned(), network())
            }
            DeniedResource::HostPath(path) => {
                let entry = self.host_entry(path);
                let fact = format!("it looked for {entry}, which exists on this machine but not in the sandbox");
                self.note(
                    fact,
                    [
                        ("to show it", ManifestListKey::HostPaths, entry.clone()),
                        (TO_WITHHOLD, ManifestListKey::Hidden, entry),
                    ],
                )
            }
            DeniedResource::BuildPath(path) => {
                let shown = files::slashed(path.strip_prefix(&self.layout.root).unwrap_or(path));
                let fact = format!("it looked for {shown}, which is in the build folder but not among its inputs");
                self.on_tag(fact, "to show that whole folder", Tag::UsesCargo)
            }
            DeniedResource::Tracing => {
                self.note("it calls ptrace, which cannot work in the `trace` sandbox".to_owned(), [no_sandbox])
            }
            DeniedResource::Setuid(program) => {
                let fact = format!("it ran {program}, which gains no privileges in the sandbox");
                self.note(fact, [no_sandbox, (TO_WITHHOLD, ManifestListKey::Hidden, program.clone())])
            }
            DeniedResource::Variable(name) => self.note(
                format!("it read {name}, which is set here but not in the sandbox"),
                [
                    ("to pass it on", ManifestListKey::EnvInherit, name.clone()),
                    (TO_WITHHOLD, ManifestListKey::Hidden, format!("${name}")),
                ],
            ),
        }
    }

    pub(crate) fn on_overlay_error(&self) -> Note {
        let fact = "the sandbox's folders are separate mounts, which may be why it failed";
        self.on_tag(fact, "to run it on the real ones", Tag::RealFilesystem)
    }

    pub(crate) fn on_tag(&self, fact: impl Into<String>, purpose: &'static str, tag: Tag) -> Note {
        self.note(fact.into(), [(purpose, ManifestListKey::Tags, tag.to_string())])
    }

    fn note<const N: usize>(&self, fact: String, cures: [(&'static str, ManifestListKey, String); N]) -> Note {
        let cures = cures.map(|(purpose, key, value)| SuggestedManifestValue { purpose, key, value });
        Note { fact, cures: Some((self.site(""), cures.into())) }
    }

    pub(crate) fn finish(self) -> Vec<ManifestAdvice> {
        let advice = |(key, values): (ManifestListKey, BTreeSet<String>)| ManifestAdvice {
            site: self.site(key.name()),
            values: values.into_iter().collect(),
            key,
        };
        self.values.clone().into_iter().map(advice).collect()
    }

    fn add_path(&mut self, key: ManifestListKey, path: &Path) {
        self.add(key, self.rules.entry_for_path(self.id.package(), path));
    }

    pub(crate) fn host_entry(&self, path: &Path) -> String {
        let folder = self.layout.root.join(self.site("").manifest.parent().unwrap_or(Path::new("")));
        self.layout.host_entry(path, &folder)
    }

    pub(super) fn site(&self, key: &str) -> KeyLocation {
        match self.id {
            TestOrGenruleId::Test(id) => self.rules.declaration_site(id, key),
            TestOrGenruleId::Genrule(id) => self.rules.genrule_site(id, key),
        }
    }

    fn add(&mut self, key: ManifestListKey, value: String) {
        let key = match (self.id, key) {
            (TestOrGenruleId::Test(_), ManifestListKey::Tools) => ManifestListKey::Data,
            (TestOrGenruleId::Genrule(_), ManifestListKey::Data | ManifestListKey::Listed) => ManifestListKey::Srcs,
            _ => key,
        };
        // `$` starts a substitution in a genrule's entries, so it is escaped.
        let is_template = matches!(
            (self.id, key),
            (TestOrGenruleId::Genrule(_), ManifestListKey::Srcs | ManifestListKey::Tools | ManifestListKey::Hidden)
        );
        let value = if is_template { value.replace('$', "$$") } else { value };
        self.values.entry(key).or_default().insert(value);
    }
}

fn is_hidden(action: &Action, path: &Path) -> bool {
    matches!(action.hidden.get(path), Some(data_rules::Node::File))
}

fn is_repository(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name == ".git")
}

/// True if declared folders and globs always leave `path` out: a `.git`, a build folder, a socket or a device.
pub(crate) fn is_apart(path: &Path) -> bool {
    let is_special =
        path.symlink_metadata().is_ok_and(|found| !(found.is_dir() || found.is_file() || found.is_symlink()));
    let made_by_cargo = std::fs::read_to_string(path.join("CACHEDIR.TAG")).is_ok_and(|tag| tag.contains("cargo"));
    is_repository(path) || is_special || made_by_cargo
}
