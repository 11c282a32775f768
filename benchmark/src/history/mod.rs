//! `--history`: the last commits of a repository, each tested by the tool and by what a team would use instead.

mod checkout;
mod outcome;
mod tester;

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::disk;
use crate::measure::median;
use crate::shell::{self, Shell};
use checkout::{Checkout, Declarations};
use outcome::Outcome;
pub(crate) use tester::Tester;
use tester::{Goal, SELECTION};

pub(crate) const HEADER: &str = "| Row | Repository | Side | Jobs | Sum | Median | Ours ÷ this | Verdicts |\n\
                                 |---|---|---|--:|--:|--:|--:|---|";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum HistoryRow {
    /// The oldest commit is tested with an empty build folder and an empty cache.
    First,
    /// Each commit is tested in a new clone. Only the side's cache is kept.
    Fresh,
    /// Each commit is tested in one checkout that keeps its build folder, with incremental compilation.
    Kept,
    /// The newest commit is built in a new clone, after it has been built once.
    Seen,
    /// Like `Seen`, from a remote cache with an empty local one, against a warm local cache.
    Remote,
}

pub(crate) struct History<'a> {
    shell: &'a Shell,
    repository: PathBuf,
    /// Holds the checkouts, outside our workspace. Cargo and some test libraries would take ours for a checkout's.
    folder: TempDir,
    /// The commits to test, oldest first. The oldest only fills the caches, and is timed only for `history/first`.
    commits: Vec<String>,
    declarations: Declarations,
    /// How many jobs have run, which gives each its own job variables.
    jobs: usize,
}

/// One of the things that a row compares, and its timed jobs so far.
struct Side {
    tester: Tester,
    uses_server: bool,
    outcomes: Vec<Outcome>,
}

impl HistoryRow {
    pub(crate) const ALL: [Self; 5] = [Self::First, Self::Fresh, Self::Kept, Self::Seen, Self::Remote];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::First => "history/first",
            Self::Fresh => "history/fresh",
            Self::Kept => "history/kept",
            Self::Seen => "history/seen",
            Self::Remote => "history/remote",
        }
    }

    /// The tool comes first, and then the side whose verdicts the others have to match.
    fn sides(self, peers: &[Tester]) -> Vec<Side> {
        let others = match self {
            Self::First | Self::Kept => vec![Tester::Cargo],
            Self::Fresh | Self::Seen => peers.to_vec(),
            Self::Remote => vec![Tester::Tool],
        };
        let side = |tester, uses_server| Side { tester, uses_server, outcomes: Vec::new() };
        [side(Tester::Tool, self == Self::Remote)]
            .into_iter()
            .chain(others.into_iter().map(|it| side(it, false)))
            .collect()
    }
}

impl<'a> History<'a> {
    pub(crate) fn new(shell: &'a Shell, repository: &Path, count: NonZeroUsize) -> Result<Self> {
        let mut list = shell.command("git");
        list.args(["rev-list", "--first-parent", "--reverse", "-n", &count.saturating_add(1).to_string(), "HEAD"]);
        let commits: Vec<_> = shell::stdout(list.current_dir(repository))?.lines().map(str::to_owned).collect();
        ensure!(commits.len() > 1, "{} has only one commit", repository.display());
        let repository = repository.canonicalize()?;
        let folder = tempfile::tempdir()?;
        let mut history = Self { shell, repository, folder, commits, declarations: Declarations::default(), jobs: 0 };
        let checkout = Checkout { root: history.folder.path().join("adopted") };
        checkout.go_to(shell, &history.repository, &history.commits[0], &history.declarations)?;
        shell::stdout(checkout.command(shell, "cargo").args(["runfiles", "init"]))?;
        history.declarations = checkout.declarations(shell)?;
        disk::remove(&checkout.root).map(|()| history)
    }

    /// Measures one row. Returns its lines of the table, and true if the tool agreed with Cargo on every commit.
    pub(crate) fn measure(&mut self, row: HistoryRow, peers: &[Tester], runs: NonZeroUsize) -> Result<(String, bool)> {
        let newest = self.commits.len() - 1;
        let commits: Vec<_> = match row {
            HistoryRow::First => vec![0; runs.get()],
            HistoryRow::Fresh | HistoryRow::Kept => (0..=newest).collect(),
            HistoryRow::Seen | HistoryRow::Remote => vec![newest; 1 + runs.get()],
        };
        let mut sides = row.sides(peers);
        for (round, commit) in commits.into_iter().enumerate() {
            let count = sides.len();
            // The sides take turns to go first.
            for side in (0..count).map(|offset| (round + offset) % count) {
                let side = &mut sides[side];
                let folder = self.folder.path().join(side.name());
                if round == 0 || row == HistoryRow::First || side.uses_server {
                    disk::remove(&folder)?;
                }
                let outcome = self.job(row, side, &folder, commit, round == 0)?;
                eprintln!("{} {} {}: {outcome}", row.name(), &self.commits[commit][..8], side.name());
                side.outcomes.extend((round > 0 || row == HistoryRow::First).then_some(outcome));
            }
        }
        sides.iter().try_for_each(|side| disk::remove(&self.folder.path().join(side.name())))?;
        let lines: Vec<_> = sides.iter().map(|side| self.line(row, side, &sides)).collect();
        Ok((lines.join("\n"), sides[0].disagreements(&sides[1]) == 0))
    }

    /// Runs one job of a `side`, whose checkout and cache are always at the same paths in its `folder`.
    fn job(
        &mut self,
        row: HistoryRow,
        side: &Side,
        folder: &Path,
        commit: usize,
        fills_cache: bool,
    ) -> Result<Outcome> {
        let shell = self.shell;
        let checkout = Checkout { root: folder.join("checkout") };
        let cache = folder.join("cache");
        checkout.go_to(shell, &self.repository, &self.commits[commit], &self.declarations)?;
        let keeps_folder = side.tester == Tester::KeptFolder;
        if keeps_folder && cache.exists() {
            fs::rename(&cache, checkout.root.join("target"))?;
        }
        let goal = if matches!(row, HistoryRow::Seen | HistoryRow::Remote) { Goal::Build } else { Goal::Test };
        let mut command = side.tester.command(shell, goal, &cache);
        command.current_dir(&checkout.root);
        self.jobs += 1;
        if row != HistoryRow::Kept {
            command.envs([("CI", "true"), ("CARGO_INCREMENTAL", "0"), ("GITHUB_SHA", &self.commits[commit])]);
            command.env("GITHUB_RUN_ID", self.jobs.to_string());
        }
        if side.uses_server {
            let server = shell.server.as_ref().context("this row needs `--cache-server`")?;
            command.env("CARGO_RUNFILES_REMOTE_CACHE", server.url());
            command.env("CARGO_RUNFILES_REMOTE_UPLOAD", fills_cache.to_string());
        }
        let prints_events = side.tester == Tester::Tool && goal == Goal::Test;
        let mut outcome = Outcome::of(&mut command, prints_events, shell)?;
        if outcome.lacks_declarations {
            // The exit status of `fix` is ignored: tests that fail whatever is declared fail under Cargo too.
            let mut fix = checkout.command(shell, "cargo");
            fix.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
            fix.args(["runfiles", "fix"]).args(SELECTION).output()?;
            self.declarations = checkout.declarations(shell)?;
            let second = Outcome::of(&mut command, prints_events, shell)?;
            outcome = Outcome { time: outcome.time + second.time, ..second };
        }
        ensure!(goal == Goal::Test || outcome.is_green, "the build of {} has failed", side.name());
        side.tester.end_job(shell, &cache);
        if keeps_folder {
            fs::rename(checkout.root.join("target"), &cache)?;
        }
        if row != HistoryRow::Kept {
            disk::remove(&checkout.root)?;
        }
        Ok(outcome)
    }

    fn line(&self, row: HistoryRow, side: &Side, all: &[Side]) -> String {
        let times = |side: &Side| Vec::from_iter(side.outcomes.iter().map(|outcome| outcome.time));
        let sum = |side| times(side).into_iter().sum::<Duration>().as_secs_f64();
        let middle = |side| median(times(side)).as_secs_f64();
        // A row over several commits compares sums. A row that repeats one job compares medians.
        let figure = |side| if matches!(row, HistoryRow::Fresh | HistoryRow::Kept) { sum(side) } else { middle(side) };
        let verdicts = match side.disagreements(&all[1]) {
            0 => "agree".to_owned(),
            count => format!("**{count} differ**"),
        };
        let name = crate::table::cell(&self.repository.file_name().unwrap_or_default().to_string_lossy());
        format!(
            "| `{}` | {name} | {} | {} | {:.1} s | {:.1} s | {:.2} | {verdicts} |",
            row.name(),
            side.name(),
            side.outcomes.len(),
            sum(side),
            middle(side),
            figure(&all[0]) / figure(side)
        )
    }
}

impl Side {
    fn name(&self) -> String {
        format!("{}{}", self.tester, if self.uses_server { "-remote" } else { "" })
    }

    /// In how many jobs this side's result differs from that of the `reference`.
    fn disagreements(&self, reference: &Self) -> usize {
        self.outcomes.iter().zip(&reference.outcomes).filter(|(ours, theirs)| !ours.agrees_with(theirs)).count()
    }
}
