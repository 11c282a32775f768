//! Finds labels that lead back to themselves.
//!
//! Only a program's own table counts as its part of a cycle: a package's `data` reaches all of its
//! programs, and may well name them. A program may name itself, for its unit tests.

use crate::diagnostics::{Diagnostics, Problem};
use crate::model::declared::{ArrayId, Audience, Declared, Entry, Subject};
use crate::{MadeFile, Origin};

pub(crate) fn find(declared: &Declared) -> Diagnostics {
    let states = vec![State::New; declared.arrays.len()];
    let mut search = Search { declared, states, trail: Vec::new(), errors: Diagnostics::default() };
    for index in 0..declared.arrays.len() {
        search.visit(ArrayId(index));
    }
    search.errors
}

#[derive(Clone, Copy)]
enum State {
    New,
    /// Being searched; holds the length of the trail that led to it.
    Open(usize),
    Done,
}

struct Search<'a> {
    declared: &'a Declared,
    states: Vec<State>,
    trail: Vec<&'a Entry>,
    errors: Diagnostics,
}

/// What is left to do. Filegroups may be nested deeper than the stack could recurse.
enum Step<'a> {
    /// With the entry that leads there.
    Enter(Option<&'a Entry>, ArrayId),
    Leave(ArrayId),
}

impl<'a> Search<'a> {
    fn visit(&mut self, start: ArrayId) {
        let mut steps = vec![Step::Enter(None, start)];
        while let Some(step) = steps.pop() {
            match step {
                Step::Enter(entry, id) => {
                    self.trail.extend(entry);
                    match self.states[id.0] {
                        State::New => {
                            self.states[id.0] = State::Open(self.trail.len());
                            steps.push(Step::Leave(id));
                            steps.extend(self.onward(id).into_iter().rev());
                            continue;
                        }
                        State::Open(start) => self.report(start),
                        State::Done => {}
                    }
                }
                Step::Leave(id) => self.states[id.0] = State::Done,
            }
            self.trail.pop();
        }
    }

    fn onward(&self, id: ArrayId) -> Vec<Step<'a>> {
        let array = &self.declared.arrays[id.0];
        let is_filegroup = |entry: &&Entry| matches!(entry.subject, Subject::Filegroup(_));
        let mut steps = Vec::new();
        for entry in array.included.iter().chain(array.excluded.iter().filter(is_filegroup)) {
            let next = match &entry.subject {
                Subject::Paths(_) | Subject::InArchive(..) => continue,
                Subject::Made(file) => self.inputs(std::slice::from_ref(file)),
                Subject::Genrule(outs) => self.inputs(outs),
                Subject::Filegroup(group) => vec![*group],
                Subject::Program(program) => {
                    let tables = self.declared.tables_for(&program.package, &Audience::One(program.clone()));
                    let arrays: Vec<_> = tables.iter().filter_map(|table| table.data).collect();
                    if arrays.contains(&id) { Vec::new() } else { arrays }
                }
            };
            steps.extend(next.into_iter().map(|next| Step::Enter(Some(entry), next)));
        }
        steps
    }

    /// The `srcs` and `tools` of the genrules that make `files`.
    fn inputs(&self, files: &[MadeFile]) -> Vec<ArrayId> {
        let runs = files.iter().filter_map(|file| match &file.origin {
            Origin::Genrule(id) => self.declared.runs.get(id),
            Origin::BuildInfo(_) => None,
        });
        runs.flat_map(|run| run.body.arrays()).collect()
    }

    fn report(&mut self, start: usize) {
        let cycle = &self.trail[start..];
        let Some(last) = cycle.last() else { return };
        let steps: Vec<_> = [last].into_iter().chain(cycle).map(|e| format!("`{}`", e.text)).collect();
        let problem = Problem::new(format!("these labels form a cycle: {}", steps.join(" -> ")));
        self.errors.push(problem.help("take one of these entries out").at(&last.span));
    }
}
