//! The warnings about units and targets that cannot be cached, for a reason that the user can cure.

use std::collections::{BTreeMap, BTreeSet};

use data_rules::KeyLocation;

use super::overview::{RunOverview, TargetReport};
use crate::action::Cure;
use crate::cache::UnitReport;
use crate::files::slashed;
use crate::util::words::in_toml;

/// How many units or targets one warning names. The others are counted.
const MOST_NAMED: usize = 5;
const IN_WORKSPACE_TABLE: &str = "to [workspace.metadata.runfiles] in Cargo.toml";
const RAISE_THE_LIMIT: &str = "raise the limit, as with `CARGO_RUNFILES_CACHE_LIMIT=40G`";
const DECLARE_THE_DOWNLOAD: &str = "\
keep what it downloads in the workspace, and have it read that file. If only tests need the download, have them name \
it as \"@NAME\" in `data`, and add to Cargo.toml:

    [workspace.metadata.runfiles.archive.NAME]
    urls = [\"URL\"]
    sha256 = \"DIGEST\"
";

/// One warning for the units, and one for the targets, that need the same cure.
pub(crate) fn warnings(overview: &RunOverview) -> Vec<String> {
    let all_units = overview.build.as_ref().map_or(&[][..], |build| &build.units);
    let mut units = BTreeMap::<_, Vec<_>>::new();
    for unit in all_units.iter().filter(|unit| !unit.may_be_uncacheable) {
        if let Some((why, cure)) = unit.uncacheable.as_ref().and_then(|why| Some((why, why.cure.as_ref()?))) {
            units.entry(cure).or_default().push((unit, &*why.cause));
        }
    }
    let mut targets = BTreeMap::<_, Vec<_>>::new();
    for (target, (why, site)) in overview.targets.iter().filter_map(|it| Some((it, it.uncacheable.as_ref()?))) {
        why.cure.iter().for_each(|cure| targets.entry(cure).or_default().push((target, &*why.cause, site)));
    }
    let of_units = units.into_iter().map(|(cure, units)| about_units(cure, &units, all_units));
    of_units.chain(targets.into_iter().map(|(cure, targets)| about_targets(cure, targets))).collect()
}

/// Each of the `units` comes with its cause. They are some of `all` the units of the build.
fn about_units(cure: &Cure, units: &[(&UnitReport, &str)], all: &[UnitReport]) -> String {
    let mut text = findings(units.iter().map(|(unit, cause)| format!("{} cannot be cached: it {cause}", unit.title)));
    // A macro runs inside the compiler of each crate that uses it, so the tracer sees only those crates.
    let is_common = |position: &&usize| {
        all[**position].is_macro && units.iter().all(|(unit, _)| unit.dependencies.contains(position))
    };
    let macros =
        units[0].0.dependencies.iter().filter(is_common).map(|position| format!("`{}`", all[*position].package));
    let macros = Vec::from_iter(macros).join(" or ");
    if !macros.is_empty() && !units[0].0.id.is_script() && *cure != Cure::RaiseTheLimit {
        text += &format!("\nnote: the cause may be a macro of {macros}");
    }
    let help = match cure {
        Cure::KeepOffTheNetwork => Some(DECLARE_THE_DOWNLOAD.to_owned()),
        Cure::WriteToOwnFolders => Some("have it write only below `std::env::var(\"OUT_DIR\")`".to_owned()),
        Cure::HideJobVariables(_) => Some(format!("add `hidden-from-builds = [\"@ci\"]` {IN_WORKSPACE_TABLE}")),
        Cure::RaiseTheLimit => Some(RAISE_THE_LIMIT.to_owned()),
        Cure::AsTheCauseSays => None,
    };
    text.extend(help.map(|help| format!("\nhelp: {help}")));
    let packages: BTreeSet<_> = units.iter().map(|(unit, _)| unit.package.clone()).collect();
    text + &format!(
        "\nhelp: to have it built in each clone, add `allow-uncacheable = [{}]` {IN_WORKSPACE_TABLE}",
        list(packages)
    )
}

/// Each of the `targets` comes with its cause, and with its table in the manifest.
fn about_targets(cure: &Cure, mut targets: Vec<(&TargetReport, &str, &KeyLocation)>) -> String {
    targets.sort_by_key(|(target, ..)| &target.id);
    let mut text =
        findings(targets.iter().map(|(target, cause, _)| format!("{} cannot be cached: {cause}", target.title)));
    let (_, _, first) = targets[0];
    let each = if targets.len() > 1 { ", and likewise for the others" } else { "" };
    let place = format!("to [{}] in {}{each}", first.table, slashed(&first.manifest));
    let help = match cure {
        Cure::KeepOffTheNetwork => {
            Some(format!("have it start its own server on loopback, or add `tags = [\"requires-network\"]` {place}"))
        }
        Cure::WriteToOwnFolders => Some("have it write only below `std::env::temp_dir()`".to_owned()),
        Cure::HideJobVariables(patterns) => {
            Some(format!("add `hidden = [{}]` {place}", list(patterns.iter().map(|pattern| format!("${pattern}")))))
        }
        Cure::RaiseTheLimit => Some(RAISE_THE_LIMIT.to_owned()),
        Cure::AsTheCauseSays => None,
    };
    text.extend(help.map(|help| format!("\nhelp: {help}")));
    text + &format!("\nhelp: to have it run each time, add `tags = [\"no-cache\"]` {place}")
}

/// The first of the `lines`, with some others indented below it.
fn findings(lines: impl ExactSizeIterator<Item = String>) -> String {
    let more = lines.len().checked_sub(MOST_NAMED + 1).map(|more| format!("and {} more", more + 1));
    Vec::from_iter(lines.take(MOST_NAMED).chain(more)).join("\n    ")
}

fn list(values: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(values.into_iter().map(|value| in_toml(&value))).join(", ")
}
