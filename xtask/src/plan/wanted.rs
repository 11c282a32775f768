//! The arguments that narrow a run: ids of targets, and a filter on the names of tests.

use std::ffi::OsString;

use anyhow::{Result, bail};
use data_rules::{TargetId, TargetKind};

use super::Test;
use crate::cargo::Workspace;
use crate::cargo::options::BuildSelection;
use crate::error::{UsageError, did_you_mean};

pub(crate) struct TargetFilter {
    pub(crate) ids: Vec<TargetId>,
    pub(crate) filter: Option<OsString>,
}

impl TargetFilter {
    /// An argument that is exactly a target's id and holds `::` selects that target.
    pub(crate) fn new(workspace: &Workspace, arguments: &[OsString]) -> Result<Self> {
        let mut wanted = Self { ids: Vec::new(), filter: None };
        for argument in arguments {
            let text = argument.to_string_lossy();
            if let Some(id) = workspace.target_named(&text).filter(|_| text.contains("::")) {
                wanted.ids.push(id.clone());
            } else if let Some(first) = wanted.filter.replace(argument.clone()) {
                let hint = did_you_mean(&text, workspace.targets().map(ToString::to_string));
                let fault = format!("`{}` and `{text}` are no ids of targets", first.display());
                bail!(UsageError(format!("{fault}, and a second filter goes after `--`{hint}")));
            }
        }
        Ok(wanted)
    }

    /// Returns `selection` plus the ids' packages and targets, where it names none and its default would miss an id.
    pub(crate) fn widen(&self, workspace: &Workspace, selection: &BuildSelection) -> BuildSelection {
        let mut selection = selection.clone();
        if selection.packages.line().0.is_empty() && self.ids.iter().any(|id| !workspace.member(&id.package).is_default)
        {
            selection.packages.package = self.ids.iter().map(|id| workspace.member(&id.package).id.clone()).collect();
        }
        let is_unusual = |id: &TargetId| matches!(id.kind, TargetKind::Example | TargetKind::Bench);
        let targets = &mut selection.targets;
        let has_doctests = self.ids.iter().any(|id| id.kind == TargetKind::Doc);
        if targets.line().0.is_empty() && self.ids.iter().any(is_unusual) && !has_doctests {
            for id in &self.ids {
                match id.kind {
                    TargetKind::Bin => &mut targets.bin,
                    TargetKind::Example => &mut targets.example,
                    TargetKind::Bench => &mut targets.bench,
                    TargetKind::Lib => {
                        targets.lib = true;
                        continue;
                    }
                    _ => &mut targets.test,
                }
                .push(id.name.clone());
            }
        }
        selection
    }

    /// Keeps only the `tests` that the ids name, if there are ids. Fails if an id is not among the `tests`.
    pub(crate) fn narrow(&self, tests: &mut Vec<Test<'_>>) -> Result<()> {
        if let Some(id) = self.ids.iter().find(|id| !tests.iter().any(|test| test.id == **id)) {
            bail!(UsageError(format!(
                "`cargo test` does not run {id} with these options; check them, and its `test` and `required-features` keys"
            )));
        }
        tests.retain(|test| self.ids.is_empty() || self.ids.contains(&test.id));
        Ok(())
    }

    /// The message for a filter that matched no test, and whether the filter was surely meant as a target's id.
    pub(crate) fn matched_nothing(&self, workspace: &Workspace, args: &[OsString]) -> Option<(String, bool)> {
        let among_args = || args.first().filter(|word| !word.as_encoded_bytes().starts_with(b"-"));
        let filter = self.filter.as_ref().or_else(among_args)?.to_string_lossy();
        let mut text = format!("no test ran, as none has `{filter}` in its name");
        if filter.contains("::") && workspace.target_named(&filter).is_some() {
            text += "\nhelp: to select that target, give its id before `--`";
        } else if filter.contains("::") {
            text += " and no target has that id";
            text += &did_you_mean(&filter, workspace.targets().map(ToString::to_string).filter(|id| id.contains("::")));
        } else if workspace.find_member(&filter).is_some() {
            text += &format!("\nhelp: for the unit tests of that package, use `--package {filter} --lib`");
        }
        Some((text, filter.split_once("::").is_some_and(|(package, _)| workspace.find_member(package).is_some())))
    }
}
