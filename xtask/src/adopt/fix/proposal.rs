//! All the changes that `fix` proposes, each checked by running the tests under it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use data_rules::{Rules, TargetId};

use super::place::ManifestAddition;
use super::prune;
use super::renames::RenameEvidence;
use super::repair::{self, CleanupEdit, DeclarationCleanup, Manifests};
use super::rounds::{self, FixFindings, FixRounds};
use super::unused::Declaration;
use crate::verdict::event::Verdict;

/// Limits the passes that look for renames. Several are needed, as a renamed test's table may name a renamed folder.
const MOST_PASSES: usize = 4;

pub(crate) struct Proposal {
    pub(crate) repairs: Vec<DeclarationCleanup>,
    pub(crate) additions: Vec<ManifestAddition>,
    pub(crate) before: Manifests,
    pub(crate) after: Manifests,
    /// The unused declarations that stay in the manifests. If pruning was asked for, each has the reason why it stays.
    pub(crate) unused: Vec<(Declaration, Option<String>)>,
    /// The verdict of each target under the new declarations.
    pub(crate) verdicts: Vec<Verdict>,
    /// The error that `test` will report for the stale declarations that stay in the manifests.
    pub(crate) stale: Option<anyhow::Error>,
}

/// Works out the changes. Removes nothing unless `prunes`. `is_known` tells if an earlier command has run a target.
pub(crate) fn propose(
    mut rounds: FixRounds<'_>,
    prunes: bool,
    is_known: &dyn Fn(&TargetId) -> bool,
) -> Result<Proposal> {
    let cargo = rounds.judge.cargo;
    let layout = rounds.judge.rules.layout();
    let manifests =
        layout.packages.iter().map(|package| package.folder.join("Cargo.toml")).chain(["Cargo.toml".into()]);
    let read = |path: std::path::PathBuf| {
        let text = std::fs::read_to_string(layout.root.join(&path))
            .with_context(|| format!("cannot read {}", path.display()))?;
        anyhow::Ok((path, text))
    };
    let mut before: Manifests = manifests.map(read).collect::<Result<_>>()?;
    // The tests run with the `kept` repairs applied, and without any declaration that is still stale.
    let mut run = |kept: &[DeclarationCleanup]| {
        let mut all = kept.to_vec();
        let rules = repair::load(layout, Some(cargo.toolchain.main_platform()), &mut all)?;
        let outcome = rounds.run(&rules, &repair::drafts(&layout.root, &all)?)?;
        anyhow::Ok((all, rules, outcome))
    };

    let mut kept = Vec::new();
    let mut on_trial = BTreeMap::new();
    let mut refused = BTreeSet::new();
    let (mut all, mut rules, mut outcome) = run(&kept)?;
    for pass in 1.. {
        let FixFindings { additions, targets, code, .. } = &outcome;
        let failed = std::mem::take(&mut on_trial)
            .into_iter()
            .filter(|(id, _)| targets.get(id).is_some_and(|(_, has_failed)| *has_failed));
        let (failed, evidence): (BTreeMap<_, _>, _) =
            (failed.collect(), RenameEvidence { rules: &rules, code, additions, targets, is_known });
        if !failed.is_empty() {
            kept.retain(|repair| failed.values().all(|wrong| wrong != repair));
            refused.extend(failed.into_keys());
        } else if pass > MOST_PASSES {
            break;
        } else if let renamed @ [_, ..] = &evidence.proposals(&all, &kept, &refused)?[..] {
            on_trial
                .extend(renamed.iter().filter_map(|rename| Some((rename.on_trial.clone()?, rename.repair.clone()))));
            kept.extend(renamed.iter().map(|rename| rename.repair.clone()));
        } else if let moves @ [_, ..] = &evidence.moves(&all, &kept)?[..] {
            kept.extend_from_slice(moves);
        } else {
            break;
        }
        (all, rules, outcome) = run(&kept)?;
    }

    let mut spared = BTreeMap::new();
    if prunes && !outcome.unused.is_empty() {
        spared = prune::spared(cargo, &rules, &outcome.verdicts)?;
        let known = all.len();
        all.extend(outcome.unused.iter().filter(|unused| !spared.contains_key(unused)).map(
            |Declaration { manifest, table, entry, .. }| DeclarationCleanup {
                manifest: manifest.clone(),
                change: CleanupEdit::DropUnused { table: table.clone(), entry: entry.clone() },
            },
        ));
        if all.len() > known {
            (all, rules, outcome) = run(&all)?;
            spared = prune::spared(cargo, &rules, &outcome.verdicts)?;
        }
    }
    let (has_stale, repairs) = if prunes { (false, all) } else { (all.len() > kept.len(), kept) };
    let (additions, mut after) =
        rounds::drafts(&layout.root, outcome.additions, &repair::drafts(&layout.root, &repairs)?)?;
    after.retain(|path, text| before.get(path) != Some(text));
    before.retain(|path, _| after.contains_key(path));
    let as_written = || (rounds.plan)(&Rules::load_drafts(layout.clone(), &after)?);
    let stale = has_stale.then(as_written).and_then(Result::err);
    let unused =
        outcome.unused.into_iter().map(|unused| (spared.remove(&unused), unused)).map(|(why, unused)| (unused, why));
    Ok(Proposal { repairs, additions, before, after, unused: unused.collect(), verdicts: outcome.verdicts, stale })
}
