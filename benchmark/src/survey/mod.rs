//! `--adopt`: what a new user meets in each project of a folder.

mod names;
mod snapshot;
mod trial;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::table::cell;
pub(crate) use trial::{Adoption, Trial};

pub(crate) const HEADER: &str = "| Project | Targets | Tests | Lines added | Notes | First run | Second run | Cached | Result |\n\
                                 |---|--:|--:|--:|--:|--:|--:|--:|---|";

/// The folders in `folder` that hold a manifest, by name.
pub(crate) fn projects(folder: &Path) -> Result<Vec<PathBuf>> {
    let list = || fs::read_dir(folder)?.map(|entry| entry?.path().canonicalize()).collect::<Result<Vec<_>, _>>();
    let mut found = list().with_context(|| format!("cannot list {}", folder.display()))?;
    found.retain(|project| project.join("Cargo.toml").is_file());
    found.sort();
    ensure!(!found.is_empty(), "no folder in {} has a Cargo.toml", folder.display());
    Ok(found)
}

pub(crate) fn line(name: &str, trial: &Trial) -> String {
    let name = cell(name);
    let adoption = match trial {
        Trial::LeftOut(why) => return format!("| {name} | | | | | | | | left out: {why} |"),
        Trial::Adopted(adoption) => adoption,
    };
    let Adoption { targets, cached, tests, lines_added, notes, faults, .. } = adoption;
    let [first, second] = adoption.ratios();
    let result = if faults.is_empty() { "green".to_owned() } else { format!("**{}**", cell(&faults.join("; "))) };
    format!(
        "| {name} | {targets} | {tests} | {lines_added} | {} | {first:.2} × | {second:.2} × | {cached} of {targets} | {result} |",
        notes.len()
    )
}

pub(crate) fn totals(trials: &[Trial]) -> String {
    let adoptions: Vec<_> = trials.iter().filter_map(Trial::adoption).collect();
    let green: Vec<_> = adoptions.iter().filter(|adoption| adoption.is_green()).collect();
    let cached = green.iter().filter(|adoption| adoption.cached == adoption.targets).count();
    let all = adoptions.len();
    let left_out = trials.len() - adoptions.len();
    let counts = format!("{} of {all} green, {cached} fully cached; {left_out} left out.", green.len());
    if green.is_empty() {
        return counts;
    }
    let [first, second] = [0, 1].map(|run| {
        let mut ratios: Vec<_> = green.iter().map(|adoption| adoption.ratios()[run]).collect();
        ratios.sort_by(f64::total_cmp);
        ratios[ratios.len() / 2]
    });
    let tests: usize = green.iter().map(|adoption| adoption.tests).sum();
    let lines = green.iter().map(|adoption| adoption.lines_added);
    let least = lines.clone().min().unwrap_or_default();
    let most = lines.max().unwrap_or_default();
    let noted = green.iter().filter(|adoption| !adoption.notes.is_empty()).count();
    format!(
        "{counts} The green ones passed {tests} tests, gained {least} to {most} lines, and {noted} have notes. \
         Their median ratios are {first:.2} and {second:.2}."
    )
}
