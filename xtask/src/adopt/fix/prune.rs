//! Decides whether an unused declaration can be removed. It can only if every target that gets it was seen to run.

use std::collections::BTreeMap;

use anyhow::Result;
use data_rules::{DataProvenance, Part, ResolvedDeclarations, Rules, TargetKind, TargetRole};

use super::unused::Declaration;
use crate::action::TestOrGenruleId;
use crate::cargo::Cargo;
use crate::cargo::options::CargoArgs;
use crate::plan::Resolver;
use crate::verdict::event::{Status, Verdict};

/// The declarations that must stay even if the tests with these `verdicts` did not use them, each with the reason.
pub(super) fn spared(cargo: &Cargo, rules: &Rules, verdicts: &[Verdict]) -> Result<BTreeMap<Declaration, String>> {
    let resolver = Resolver::new(cargo, rules, CargoArgs::of(&["--workspace"]), TargetRole::Test);
    let platform = cargo.toolchain.main_platform();
    let mut spared = BTreeMap::new();
    let verdicts: BTreeMap<_, _> = verdicts.iter().map(|verdict| (&verdict.id, verdict)).collect();
    let mut spare = |reasons: &mut dyn Iterator<Item = &DataProvenance>, why: String| {
        reasons.for_each(|reason| _ = spared.entry(Declaration::of(reason)).or_insert_with(|| why.clone()));
    };
    for id in cargo.workspace.targets() {
        if matches!(id.kind, TargetKind::Bin | TargetKind::Example) {
            spare(
                &mut resolver.resolve(id, TargetRole::Program, platform)?.reasons.iter(),
                format!("the program {id} gets it too"),
            );
        }
        let resolved = resolver.resolve(id, TargetRole::Test, platform)?;
        let verdict = verdicts.get(&TestOrGenruleId::Test(id.clone()));
        spare(
            &mut resolved.reasons.iter().filter(|reason| is_located(&resolved, reason)),
            "`$(location)` names it".to_owned(),
        );
        // Ignored doctests do not count as left out, because they can seldom be run at all.
        let counts = verdict.and_then(|verdict| verdict.counts()).unwrap_or_default();
        let left_out = counts.filtered_out + if id.kind == TargetKind::Doc { 0 } else { counts.ignored };
        let why = match verdict {
            None if cargo.workspace.member(&id.package).untested.contains(id) => continue,
            Some(Verdict { status: Status::Passed, .. }) if left_out == 0 => continue,
            Some(Verdict { status: Status::Passed, .. }) => "not all of its tests ran",
            Some(Verdict { status: Status::Failed | Status::TimedOut, .. }) => "did not pass",
            _ => "did not run",
        };
        spare(&mut resolved.reasons.iter(), format!("{id} gets it too, and {why}"));
    }
    Ok(spared)
}

/// True if a declared variable holds the `$(location)` of something that the entry `reason` provides.
fn is_located(resolved: &ResolvedDeclarations, reason: &DataProvenance) -> bool {
    let programs = resolved.programs.iter().filter(|program| reason.programs.contains(&program.id));
    let built: Vec<_> =
        programs.map(|program| &program.path).chain(reason.made.iter().map(|file| &file.path)).collect();
    resolved.env.values().flat_map(|template| &template.parts).any(|part| match part {
        Part::Text(_) => false,
        Part::Location(path) => reason.files.get(path).is_some() || built.contains(&path),
        Part::InArchive { archive, .. } => reason.archives.contains(archive),
    })
}
