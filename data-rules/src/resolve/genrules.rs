//! Gathers what one run of a genrule gets.

use std::collections::BTreeSet;

use super::collect::DataCollector;
use super::resolver::Resolver;
use super::settings::LocatableEntries;
use crate::diagnostics::{Diagnostics, Problem};
use crate::expand::{ExpandedData, hide};
use crate::model::declared::{ArrayId, Entry, GenruleRun, Label, UnresolvedArgument};
use crate::{
    ArchiveUse, FileTree, Genrule, GenruleId, GenruleInput, MadeFile, MadeFileOrigin, Platform, ResolvedArgument,
    ResolvedDeclarations, Rules, TargetId, TargetRole,
};

impl Rules {
    /// Works out what one run of a genrule gets. Programs and archives are chosen for the platform `host`.
    ///
    /// `dependencies` is as for [`resolve`](Self::resolve).
    pub fn genrule(
        &self,
        id: &GenruleId,
        host: &Platform,
        dependencies: &dyn Fn(&TargetId, TargetRole) -> Vec<String>,
    ) -> Result<Genrule, Diagnostics> {
        let mut resolver = Resolver { dependencies, ..Resolver::new(self, host) };
        let Some(run) = self.declared.runs.get(id) else {
            resolver.errors.push(Problem::new(format!("there is no genrule `{id}`")).nowhere());
            return Err(resolver.errors);
        };
        let genrule = resolver.genrule(id, run, true);
        resolver.errors.or(genrule)
    }

    /// The ids of all genrule runs. A genrule has one run for each combination of its matrix.
    pub fn genrules(&self) -> impl Iterator<Item = &GenruleId> {
        self.declared.runs.keys()
    }
}

impl<'a> Resolver<'a> {
    /// Works out what `run` gets. If `is_used` is false, the genrule's archives need not be available on the platform.
    pub(super) fn genrule(&mut self, id: &GenruleId, run: &GenruleRun, is_used: bool) -> Genrule {
        let rules = self.rules;
        let body = &run.body;
        let mut collector = self.collect(run);
        if !is_used {
            collector.data.archives.clear();
        }
        let mut inputs = collector.finish(self);
        self.refuse_cycle(id, run, &inputs);

        let mut data = ExpandedData::default();
        for id in body.arrays() {
            data.add(&rules.expand(id).all, usize::MAX);
        }
        data.files = hide(&rules.expander().disk, &data.files, &collector.hidden);
        data.made.extend(run.outs.iter().cloned());
        let visible = LocatableEntries { data, refusal: unnamed_location };
        self.apply(&[vec![&body.table]], &visible, &mut inputs);
        let mut word = |argument: &UnresolvedArgument| match argument {
            UnresolvedArgument::Text(pieces) => ResolvedArgument::Text(self.template(pieces, &visible, &mut inputs)),
            UnresolvedArgument::Srcs => ResolvedArgument::Srcs,
            UnresolvedArgument::Outs => ResolvedArgument::Outs,
        };
        let commands = body.commands.iter().map(|command| command.iter().map(&mut word).collect()).collect();
        let srcs = body.srcs.map(|id| self.sources(id, &inputs, &collector.hidden)).unwrap_or_default();
        Genrule { inputs, srcs, outs: run.outs.clone(), commands }
    }

    fn collect(&self, run: &GenruleRun) -> DataCollector<'a> {
        let mut collector = DataCollector::default();
        for id in run.body.arrays() {
            collector.data(self.rules, id, &[]);
        }
        collector.table(self.rules, &run.body.table, &[]);
        collector.follow(self);
        collector
    }

    /// The genrule runs that make `files`, and all the runs whose outs those runs need, transitively.
    pub(super) fn runs_behind(&self, files: Vec<MadeFile>) -> BTreeSet<GenruleId> {
        let mut waiting = files;
        let mut runs = BTreeSet::new();
        while let Some(file) = waiting.pop() {
            if let MadeFileOrigin::Genrule(id) = file.origin
                && runs.insert(id.clone())
            {
                waiting.extend(self.collect(&self.rules.declared.runs[&id]).data.made);
            }
        }
        runs
    }

    /// Reports a genrule that needs its own outs. Loading cannot find such a cycle if it goes through the `data`
    /// that a whole package, the workspace or a dependency gives to a program.
    fn refuse_cycle(&mut self, id: &GenruleId, run: &GenruleRun, inputs: &ResolvedDeclarations) {
        let leads_back = |made: &[MadeFile]| self.runs_behind(made.to_vec()).contains(id);
        if !leads_back(&inputs.made) {
            return;
        }
        let problem = Problem::new(format!("the genrule `{id}` is in a cycle: it needs its own outs"));
        let help = inputs.reasons.iter().find(|reason| leads_back(&reason.made)).map(|reason| {
            let via: String = reason.via.iter().map(|step| format!("{step} -> ")).collect();
            let entry = &reason.entry;
            let manifest = reason.manifest.display();
            let line = reason.line;
            format!(
                "it gets {via}`{entry}` at {manifest}:{line}; name its outs in a table that does not reach its tools"
            )
        });
        self.errors.push(problem.maybe_help(help).at(&run.span));
    }

    fn sources(&self, srcs: ArrayId, inputs: &ResolvedDeclarations, hidden: &FileTree) -> Vec<GenruleInput> {
        let mut sources = Vec::new();
        let entries = &self.rules.declared.arrays[srcs.0].included;
        for (entry, data) in entries.iter().zip(&self.rules.expand(srcs).entries) {
            let files = hide(&self.rules.expander().disk, &data.files, hidden);
            sources.extend((!files.is_empty()).then_some(GenruleInput::Files(files)));
            sources.extend(data.programs.iter().map(|id| GenruleInput::Program(self.program(id))));
            // The outs of a genrule keep the order in which the genrule declares them.
            let made: Vec<_> = match &entry.label {
                Label::Genrule(outs) => outs.iter().filter(|out| data.made.contains(out)).collect(),
                _ => data.made.iter().collect(),
            };
            sources.extend(made.into_iter().cloned().map(GenruleInput::Made));
            for ArchiveUse { archive, .. } in &inputs.archives {
                let selections: Vec<_> =
                    data.archives.iter().filter(|own| own.archive == archive.name).cloned().collect();
                if !selections.is_empty() {
                    let archive = archive.clone();
                    let wanted = ArchiveUse { archive, selections, locations: Vec::new(), with_link_targets: false };
                    sources.push(GenruleInput::Archive(wanted));
                }
            }
        }
        sources
    }
}

fn unnamed_location(entry: &Entry) -> Problem {
    Problem::new(format!("`$(location {})` is not among the genrule's `srcs`, `tools` or `outs`", entry.text))
        .help(format!("add `{}` to `srcs` or `tools`, and keep it out of `hidden`", entry.text))
}
