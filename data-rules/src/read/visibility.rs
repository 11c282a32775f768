//! Which packages may name a filegroup, a genrule or an archive.

use std::path::Path;

use super::field::ManifestField;
use super::keys::FilegroupKey;
use super::reader::Reader;
use super::visibility_rule::{RestrictedItem, VisibilityRule, VisibilityScope};
use crate::MadeFileOrigin;
use crate::diagnostics::{Problem, Span};
use crate::model::declared::Label;
use crate::paths::normalize;
use crate::syntax::{Keyword, check_separators, escape, suggest};

impl Reader<'_> {
    /// Reads the `visibility` of the `table` that declares `what`.
    pub(super) fn visibility(&mut self, what: RestrictedItem, table: &ManifestField<'_>) {
        let Some(field) = table.get(FilegroupKey::Visibility.name()) else { return };
        let mut admitted = vec![VisibilityScope::At(self.folder.to_owned())];
        for (text, span) in self.strings(&field) {
            match self.packages(text) {
                Ok(packages) => {
                    if let Some(slip) = self.admits_nobody(text, &packages) {
                        self.warnings.push(slip.at(&span).warning());
                    }
                    admitted.push(packages);
                }
                Err(problem) => self.error(problem, &span),
            }
        }
        self.guards.insert(what, VisibilityRule { admitted, span: field.span() });
    }

    /// Parses one item of `visibility`. Bazel's spellings, such as `//visibility:public`, are accepted too.
    fn packages(&self, text: &str) -> Result<VisibilityScope, Problem> {
        check_separators(text)?;
        let refusal = || {
            Problem::new(format!("`{text}` names no packages"))
                .help("write `//app` for the package in that folder, or `//tools/...` for all at or below one")
        };
        let rest = text.strip_prefix("//").ok_or_else(refusal)?;
        let folder = |path: &str| normalize(&self.layout.root.join(path.trim_start_matches('/')));
        match rest.split_once(':') {
            Some(("visibility", "public")) => Ok(VisibilityScope::All),
            Some(("visibility", "private")) => Ok(VisibilityScope::At(self.folder.to_owned())),
            Some((path, "__pkg__")) => Ok(VisibilityScope::At(folder(path))),
            Some((path, "__subpackages__")) => Ok(VisibilityScope::AtOrBelow(folder(path))),
            _ if rest.contains([':', '*']) => Err(refusal()),
            _ if rest == "..." => Ok(VisibilityScope::All),
            _ => Ok(rest
                .strip_suffix("/...")
                .map_or_else(|| VisibilityScope::At(folder(rest)), |top| VisibilityScope::AtOrBelow(folder(top)))),
        }
    }

    fn admits_nobody(&self, text: &str, packages: &VisibilityScope) -> Option<Problem> {
        let members = self.layout.packages.iter().map(|member| &*member.folder).chain([Path::new("")]);
        let is_vain = !members.clone().any(|folder| packages.hold(&normalize(&self.layout.root.join(folder))));
        let meant = || suggest::closest(text, members.map(label)).map(|meant| format!("did you mean `{meant}`?"));
        is_vain.then(|| Problem::new(format!("no member of the workspace is at `{text}`")).maybe_help(meant()))
    }

    /// Reports an entry if a `visibility` forbids the current manifest to name what the entry names.
    pub(super) fn check_visible(&mut self, named: &Label, text: &str, span: &Span) {
        let maker = |origin: &MadeFileOrigin| match origin {
            MadeFileOrigin::Genrule(id) => {
                Some(RestrictedItem::Genrule(normalize(&self.layout.root.join(&id.folder)), id.name.clone()))
            }
            MadeFileOrigin::BuildInfo(_) => None,
        };
        let what = match named {
            Label::Filegroup(id) => Some(RestrictedItem::Filegroup(*id)),
            Label::Genrule(outs) => outs.first().and_then(|out| maker(&out.origin)),
            Label::Made(out) => maker(&out.origin),
            Label::InArchive(name, _) => Some(RestrictedItem::Archive(name.clone())),
            Label::Paths(_) | Label::Program(_) => None,
        };
        let guard = what.and_then(|what| self.guards.get(&what));
        if let Some(guard) = guard.filter(|guard| !guard.admitted.iter().any(|some| some.hold(self.folder))) {
            let user = label(self.package.map_or(Path::new(""), |package| &package.folder));
            let problem = Problem::new(format!("`{text}` is not visible to `{user}`"))
                .help(format!("to allow it, add \"{user}\" to that `visibility`"));
            self.errors.push(problem.at(span).related(&guard.span, "only these may name it"));
        }
    }
}

/// The label of the package in `folder`, which is relative to the root.
fn label(folder: &Path) -> String {
    format!("//{}", escape(folder))
}
