//! Finds labels that lead back to themselves.
//!
//! Only the `data` of a program's own table counts towards a cycle, because a package's `data` reaches all of the
//! package's programs and may name them. A program may name itself, for its unit tests.

use crate::diagnostics::{Diagnostics, Problem};
use crate::model::declared::{ArrayId, Entry, Label, TargetScope, WorkspaceDeclarations};
use crate::{MadeFile, MadeFileOrigin};

#[derive(Clone, Copy)]
enum VisitState {
    New,
    /// The array is being searched. The number is the length of the trail of entries that led to the array.
    Open(usize),
    Done,
}

/// A step that the search still has to take. Recursion could overflow the stack on deeply nested filegroups.
enum SearchStep<'a> {
    /// Search an array. The entry, if there is one, is the entry that leads to the array.
    Enter(Option<&'a Entry>, ArrayId),
    Leave(ArrayId),
}

pub(super) fn find(declared: &WorkspaceDeclarations) -> Diagnostics {
    let mut states = vec![VisitState::New; declared.arrays.len()];
    let mut steps: Vec<_> = (0..states.len()).rev().map(|index| SearchStep::Enter(None, ArrayId(index))).collect();
    let mut trail = Vec::new();
    let mut errors = Diagnostics::default();
    while let Some(step) = steps.pop() {
        match step {
            SearchStep::Enter(entry, id) => {
                trail.extend(entry);
                match states[id.0] {
                    VisitState::New => {
                        states[id.0] = VisitState::Open(trail.len());
                        steps.push(SearchStep::Leave(id));
                        steps.extend(onward(declared, id).into_iter().rev());
                        continue;
                    }
                    VisitState::Open(start) => report(&trail[start..], &mut errors),
                    VisitState::Done => {}
                }
            }
            SearchStep::Leave(id) => states[id.0] = VisitState::Done,
        }
        trail.pop();
    }
    errors
}

fn onward(declared: &WorkspaceDeclarations, id: ArrayId) -> Vec<SearchStep<'_>> {
    let array = &declared.arrays[id.0];
    let is_filegroup = |entry: &&Entry| matches!(entry.label, Label::Filegroup(_));
    let mut steps = Vec::new();
    for entry in array.included.iter().chain(array.excluded.iter().filter(is_filegroup)) {
        let next = match &entry.label {
            Label::Paths(_) | Label::InArchive(..) => continue,
            Label::Made(file) => inputs(declared, std::slice::from_ref(file)),
            Label::Genrule(outs) => inputs(declared, outs),
            Label::Filegroup(group) => vec![*group],
            Label::Program(program) => {
                let tables = declared.tables_for(&program.package, &TargetScope::One(program.clone()));
                let arrays: Vec<_> = tables.iter().filter_map(|table| table.data).collect();
                if arrays.contains(&id) { Vec::new() } else { arrays }
            }
        };
        steps.extend(next.into_iter().map(|next| SearchStep::Enter(Some(entry), next)));
    }
    steps
}

/// The `srcs` and `tools` of the genrules that make `files`.
fn inputs(declared: &WorkspaceDeclarations, files: &[MadeFile]) -> Vec<ArrayId> {
    let runs = files.iter().filter_map(|file| match &file.origin {
        MadeFileOrigin::Genrule(id) => declared.runs.get(id),
        MadeFileOrigin::BuildInfo(_) => None,
    });
    runs.flat_map(|run| run.body.arrays()).collect()
}

fn report(cycle: &[&Entry], errors: &mut Diagnostics) {
    let Some(last) = cycle.last() else { return };
    let steps: Vec<_> = [last].into_iter().chain(cycle).map(|e| format!("`{}`", e.text)).collect();
    let problem = Problem::new(format!("these labels form a cycle: {}", steps.join(" -> ")));
    errors.push(problem.help("take one of these entries out").at(&last.span));
}
