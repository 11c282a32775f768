//! One workspace, edited step by step from one seed.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;

use super::editor::Editor;
use super::edits::{Edit, UNDO};
use super::random::Random;
use super::state::State;
use super::verdicts::{DOCTEST, NEW_TEST, Run, Runner};
use crate::support::Project;

/// The doctest runs after one in so many of the edits that are not meant for it.
const DOCTEST_ODDS: usize = 20;
/// The same for a fresh checkout, and the edits that compile nothing.
const FRESH_ODDS: usize = 6;

pub(super) struct Walk<'a> {
    project: Project,
    backend: &'a str,
    random: Random,
    edits: &'a [&'static Edit],
    /// What is left of this round. Drawing without replacement lets a short walk meet most edits.
    deck: Vec<&'static Edit>,
    state: State,
    /// The states in which every target passed.
    history: Vec<State>,
    last_passed: BTreeMap<&'static str, bool>,
    log: Vec<String>,
}

pub(super) struct Mismatch {
    pub(super) step: usize,
    pub(super) report: String,
}

#[derive(Default)]
pub(super) struct Counts {
    pub(super) edits: usize,
    pub(super) verdicts: usize,
    pub(super) cached: usize,
    /// Verdicts that are not the same as the target's last.
    pub(super) flipped: usize,
    /// Verdicts with a touch, which are not compared with Cargo's.
    pub(super) touched: usize,
    pub(super) fresh_checkouts: usize,
    /// Their verdicts, and how many of those came before a build.
    pub(super) in_fresh: usize,
    pub(super) unbuilt: usize,
}

impl<'a> Walk<'a> {
    pub(super) fn new(seed: u64, backend: &'a str, edits: &'a [&'static Edit]) -> Self {
        let project = Project::new("");
        let state = State::first();
        state.write(&State::default(), &project);
        let (deck, history, last_passed, log) = Default::default();
        Self { project, backend, random: Random(seed), edits, deck, state, history, last_passed, log }
    }

    /// Makes so many edits, and adds each to `counts`.
    pub(super) fn run(mut self, steps: usize, counts: &Mutex<Counts>) -> Result<(), Mismatch> {
        self.compare(true, true)?;
        assert!(!self.history.is_empty(), "the first state is red: {:?}", self.last_passed);
        for _ in 0..steps {
            // A failure is never cached, so a target that stayed red would hide every stale pass.
            let undo = self.history.last() != Some(&self.state) && self.random.below(8) != 0;
            let edit = self.edit(undo);
            let with_doctest =
                edit.reaches_doctest || !self.last_passed[DOCTEST] || self.random.below(DOCTEST_ODDS) == 0;
            let with_fresh = edit.compiles || self.random.below(FRESH_ODDS) == 0;
            let (run, fresh, flipped) = self.compare(with_doctest, with_fresh)?;
            let mut counts = counts.lock().unwrap();
            if let Some(fresh) = fresh {
                counts.fresh_checkouts += 1;
                counts.in_fresh += fresh.verdicts.len();
                counts.unbuilt += fresh.unbuilt;
            }
            counts.edits += 1;
            counts.verdicts += run.verdicts.len();
            counts.cached += run.hits;
            counts.flipped += flipped;
            counts.touched += run.verdicts.values().filter(|verdict| !verdict.touched.is_empty()).count();
        }
        Ok(())
    }

    /// Makes an edit that changes something.
    fn edit(&mut self, undo: bool) -> &'static Edit {
        for _ in 0..1000 {
            let edit = if undo { &UNDO } else { self.draw() };
            let mut tries = (0..20).map(|_| {
                let mut editor = Editor { state: self.state.clone(), random: &mut self.random, history: &self.history };
                (edit.make)(&mut editor);
                editor.state
            });
            let Some(state) = tries.find(|state| *state != self.state) else { continue };
            state.write(&self.state, &self.project);
            self.log.push(format!("{:4} {}: {}", self.log.len() + 1, edit.name, state.changes(&self.state).join("; ")));
            self.state = state;
            return edit;
        }
        panic!("the chosen edits have nothing left to change");
    }

    fn draw(&mut self) -> &'static Edit {
        if self.deck.is_empty() {
            self.deck = self.edits.iter().flat_map(|edit| vec![*edit; edit.weight]).collect();
        }
        self.deck.swap_remove(self.random.below(self.deck.len()))
    }

    /// The run with the cache, that in a fresh checkout, and how many verdicts flipped.
    fn compare(&mut self, with_doctest: bool, with_fresh: bool) -> Result<(Run, Option<Run>, usize), Mismatch> {
        let project = &self.project;
        let build = self.random.pick(&["all", "needed"]);
        let folder = self.state.fixed_checkout.map_or_else(|| format!("fresh-{}", self.log.len()), str::to_owned);
        let fresh = with_fresh.then(|| project.beside(&folder));
        let runner = Runner { project, state: &self.state, backend: self.backend, with_doctest, build, fresh };

        let (run, fresh) = runner.compare().map_err(|what| Mismatch {
            step: self.log.len(),
            report: format!("{}\nAfter these edits {what}", self.log.join("\n")),
        })?;
        self.last_passed.retain(|id, _| *id != NEW_TEST || self.state.has("words/tests"));
        let has_flipped = |(id, passed)| self.last_passed.insert(id, passed) == Some(!passed);
        let flips = run.verdicts.iter().map(|(id, verdict)| (*id, verdict.passed)).map(has_flipped);
        let flipped = flips.filter(|has| *has).count();
        let is_green = !run.verdicts.is_empty() && self.last_passed.values().all(|passed| *passed);
        if is_green && self.history.last() != Some(&self.state) {
            self.history.push(self.state.clone());
        }
        Ok((run, fresh, flipped))
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { edits, verdicts, cached, flipped, touched, fresh_checkouts, in_fresh, unbuilt } = self;
        write!(f, "{edits} edits, {verdicts} verdicts: {cached} cached, {flipped} flipped, {touched} with a touch; ")?;
        write!(f, "{fresh_checkouts} fresh checkouts, {in_fresh} verdicts: {unbuilt} not built")
    }
}
