//! Gathers what one run of a genrule gets.

use std::collections::BTreeSet;

use crate::declared::{Argument, ArrayId, Piece, Run, Subject};
use crate::diagnostics::{Diagnostics, Problem};
use crate::expand::Data;
use crate::links::hide;
use crate::members::expect_location;
use crate::resolve::{Dependencies, Gathering};
use crate::settings::Settings;
use crate::{
    ArchiveUse, FileTree, Genrule, GenruleId, MadeFile, Origin, Part, Platform, Program, Resolved, Role, Rules, Site,
    Source, TargetId, Template, Word,
};

impl Rules {
    /// Works out what one run of a genrule gets. Its programs and archives are those of `host`.
    ///
    /// `dependencies` is as for [`resolve`](Self::resolve).
    pub fn genrule(
        &self,
        id: &GenruleId,
        host: &Platform,
        dependencies: &dyn Fn(&TargetId, Role) -> Vec<String>,
    ) -> Result<Genrule, Diagnostics> {
        let mut errors = Diagnostics::default();
        let Some(run) = self.declared.runs.get(id) else {
            errors.push(Problem::new(format!("there is no genrule `{id}`")).nowhere());
            return Err(errors);
        };
        let genrule =
            Settings { rules: self, platform: host, errors: &mut errors }.genrule(id, run, dependencies, true);
        errors.or(genrule)
    }

    /// Each run of each genrule.
    pub fn genrules(&self) -> impl Iterator<Item = &GenruleId> {
        self.declared.runs.keys()
    }

    /// Where a line for `key` of a genrule's table belongs.
    pub fn genrule_site(&self, id: &GenruleId, key: &str) -> Site {
        let run = self.declared.runs.get(id);
        Site {
            manifest: id.folder.join("Cargo.toml"),
            table: run.map(|run| run.table_name.clone()).unwrap_or_default(),
            table_line: run.and_then(|run| run.body.table.line),
            key_line: run.and_then(|run| run.body.table.key_lines.get(key).copied()),
        }
    }

    fn gather(&self, run: &Run, host: &Platform, dependencies: Dependencies<'_>) -> Gathering<'_> {
        let mut gathering = Gathering::new(self);
        for id in run.body.arrays() {
            gathering.data(id, &[]);
        }
        gathering.table(&run.body.table, &[]);
        gathering.follow(host, dependencies);
        gathering
    }

    /// The runs that make `files`, and those that they need in turn.
    fn runs_behind(
        &self,
        files: Vec<MadeFile>,
        host: &Platform,
        dependencies: Dependencies<'_>,
    ) -> BTreeSet<GenruleId> {
        let (mut waiting, mut runs) = (files, BTreeSet::new());
        while let Some(file) = waiting.pop() {
            if let Origin::Genrule(id) = file.origin
                && runs.insert(id.clone())
            {
                waiting.extend(self.gather(&self.declared.runs[&id], host, dependencies).data.made);
            }
        }
        runs
    }
}

impl Settings<'_> {
    /// Checks every genrule. Only one that `wanted` leads to needs its archives on this platform.
    pub(crate) fn check_genrules(&mut self, wanted: Vec<MadeFile>) {
        let none = &|_: &TargetId, _| Vec::new();
        let used = self.rules.runs_behind(wanted, self.platform, none);
        for (id, run) in &self.rules.declared.runs {
            self.genrule(id, run, none, used.contains(id));
        }
    }

    fn genrule(&mut self, id: &GenruleId, run: &Run, dependencies: Dependencies<'_>, is_used: bool) -> Genrule {
        let (rules, body) = (self.rules, &run.body);
        let mut gathering = rules.gather(run, self.platform, dependencies);
        if !is_used {
            gathering.data.archives.clear();
        }
        let hidden = gathering.hidden.clone();
        let (mut inputs, errors) = gathering.finish(self.platform);
        self.errors.extend(errors);
        self.refuse_cycle(id, run, &inputs, dependencies);

        let mut named = Data::default();
        for id in body.arrays() {
            named.add(&rules.expand(id).all, usize::MAX);
        }
        named.files = hide(&rules.expander().disk, &named.files, &hidden);
        named.made.extend(run.outs.iter().cloned());
        for (name, pieces) in &body.table.env {
            let value = self.command_template(&pieces.value, &named, &mut inputs);
            inputs.env.insert(name.clone(), value);
        }
        let mut word = |argument: &Argument| match argument {
            Argument::Text(pieces) => Word::Text(self.command_template(pieces, &named, &mut inputs)),
            Argument::Srcs => Word::Srcs,
            Argument::Outs => Word::Outs,
        };
        let commands = body.commands.iter().map(|command| command.iter().map(&mut word).collect()).collect();
        inputs.env_inherit.extend(body.table.env_inherit.iter().cloned());
        inputs.tags.extend(&body.table.tags);
        inputs.timeout = body.table.timeout.as_ref().map(|timeout| timeout.value);
        let srcs = body.srcs.map(|id| self.sources(id, &inputs, &hidden)).unwrap_or_default();
        Genrule { inputs, srcs, outs: run.outs.clone(), commands }
    }

    /// Finds the cycles that loading cannot: those through the `data` that a whole package, the
    /// workspace or a dependency gives to a program.
    fn refuse_cycle(&mut self, id: &GenruleId, run: &Run, inputs: &Resolved, dependencies: Dependencies<'_>) {
        let leads_back =
            |made: &[MadeFile]| self.rules.runs_behind(made.to_vec(), self.platform, dependencies).contains(id);
        if !leads_back(&inputs.made) {
            return;
        }
        let problem = Problem::new(format!("the genrule `{id}` is in a cycle: it needs its own outs"));
        let help = inputs.reasons.iter().find(|reason| leads_back(&reason.made)).map(|reason| {
            let via: String = reason.via.iter().map(|step| format!("{step} -> ")).collect();
            let (entry, manifest, line) = (&reason.entry, reason.manifest.display(), reason.line);
            format!(
                "it gets {via}`{entry}` at {manifest}:{line}; name its outs in a table that does not reach its tools"
            )
        });
        self.errors.push(problem.maybe_help(help).at(&run.span));
    }

    fn command_template(&mut self, pieces: &[Piece], named: &Data, inputs: &mut Resolved) -> Template {
        let (rules, platform) = (self.rules, self.platform);
        let part = |piece: &Piece| {
            let id = match piece {
                Piece::Text(text) => return Some(Part::Text(text.clone())),
                Piece::Location(id) => *id,
            };
            let part = self.locate(id)?;
            let is_named = match &part {
                Part::InArchive { archive, path } => {
                    expect_location(&mut inputs.archives, archive, path.clone(), id);
                    named.archives.iter().any(|own| own.archive == *archive && own.may_hold(&rules.declared, path))
                }
                Part::Location(path) => {
                    named.files.holds(path)
                        || named.programs.iter().any(|program| rules.program_path(program, platform) == *path)
                        || named.made.iter().any(|file| file.path == *path)
                }
                Part::Text(_) => true,
            };
            if !is_named {
                let entry = &rules.declared.arrays[id.0].included[0];
                let message =
                    format!("`$(location {})` is not among the genrule's `srcs`, `tools` or `outs`", entry.text);
                let help = format!("add `{}` to `srcs` or `tools`, and keep it out of `hidden`", entry.text);
                self.errors.push(Problem::new(message).help(help).at(&entry.span));
            }
            Some(part)
        };
        Template { parts: pieces.iter().filter_map(part).collect() }
    }

    fn sources(&self, srcs: ArrayId, inputs: &Resolved, hidden: &FileTree) -> Vec<Source> {
        let mut sources = Vec::new();
        let entries = &self.rules.declared.arrays[srcs.0].included;
        for (entry, data) in entries.iter().zip(&self.rules.expand(srcs).entries) {
            let files = hide(&self.rules.expander().disk, &data.files, hidden);
            sources.extend((!files.is_empty()).then_some(Source::Files(files)));
            let program = |id: &TargetId| Program { id: id.clone(), path: self.rules.program_path(id, self.platform) };
            sources.extend(data.programs.iter().map(program).map(Source::Program));
            // The outs of a genrule come in the order that it gives them.
            let made: Vec<_> = match &entry.subject {
                Subject::Genrule(outs) => outs.iter().filter(|out| data.made.contains(out)).collect(),
                _ => data.made.iter().collect(),
            };
            sources.extend(made.into_iter().cloned().map(Source::Made));
            for ArchiveUse { archive, .. } in &inputs.archives {
                let selections: Vec<_> =
                    data.archives.iter().filter(|own| own.archive == archive.name).cloned().collect();
                if !selections.is_empty() {
                    let archive = archive.clone();
                    let wanted = ArchiveUse { archive, selections, locations: Vec::new(), with_link_targets: false };
                    sources.push(Source::Archive(wanted));
                }
            }
        }
        sources
    }
}
