//! `--history`: the last commits of a repository, each tested by the tool and by `cargo test`.

mod checkout;
mod outcome;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::disk;
use crate::measure::median;
use crate::shell::{self, Shell};
use checkout::{Checkout, Declarations};
use outcome::{Outcome, Tester};

pub(crate) const HEADER: &str = "| Repository | Build folder | Commits | Ours | `cargo test` | Ratio | Not built | Verdicts |\n\
                                 |---|---|--:|--:|--:|--:|--:|---|";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Column {
    /// Only the oldest commit is tested, with an empty build folder and an empty cache.
    First,
    /// Each commit is tested in a new checkout, with an empty build folder.
    Fresh,
    /// The tool and Cargo each keep one checkout and its build folder from commit to commit.
    Kept,
}

pub(crate) struct History<'a> {
    shell: &'a Shell,
    repository: PathBuf,
    /// Holds the checkouts, outside our workspace. Cargo and some test libraries would take ours for a checkout's.
    folder: TempDir,
    /// The commits to test, oldest first. The oldest only fills the cache, and is timed only for `history/first`.
    commits: Vec<String>,
    declarations: Declarations,
}

impl Column {
    pub(crate) const ALL: [Self; 3] = [Self::First, Self::Fresh, Self::Kept];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::First => "history/first",
            Self::Fresh => "history/fresh",
            Self::Kept => "history/kept",
        }
    }
}

impl<'a> History<'a> {
    /// Adopts the tool in the oldest of the commits, as a user would have.
    pub(crate) fn prepare(shell: &'a Shell, repository: &Path, count: NonZeroUsize) -> Result<Self> {
        let mut list = shell.command("git");
        list.args(["rev-list", "--first-parent", "--reverse", "-n", &count.saturating_add(1).to_string(), "HEAD"]);
        let commits: Vec<_> = shell::stdout(list.current_dir(repository))?.lines().map(str::to_owned).collect();
        ensure!(commits.len() > 1, "{} has only one commit", repository.display());
        let repository = repository.canonicalize()?;
        let folder = tempfile::tempdir()?;
        let mut history = Self { shell, repository, folder, commits, declarations: Declarations::default() };
        let checkout = history.checkout("adopted", 0)?;
        shell::stdout(checkout.command(shell, "cargo").args(["runfiles", "init"]))?;
        history.declare(&checkout)?;
        disk::remove(&checkout.root).map(|()| history)
    }

    /// Measures one column. Returns its line of the table, and true if the tool and Cargo agreed on every commit.
    pub(crate) fn measure(&mut self, column: Column, runs: NonZeroUsize) -> Result<(String, bool)> {
        let cache = self.folder.path().join("cache");
        let steps: Vec<_> =
            if column == Column::First { vec![0; runs.get()] } else { (0..self.commits.len()).collect() };
        let mut rounds = Vec::new();
        let mut differing = Vec::new();
        for (round, commit) in steps.into_iter().enumerate() {
            if commit == 0 {
                disk::remove(&cache)?;
            }
            let is_timed = commit > 0 || column == Column::First;
            let mut outcomes = [Outcome::default(), Outcome::default()];
            // The sides take turns to go first. An untimed run is made only if it fills a cache or a kept checkout.
            for side in
                [round % 2, 1 - round % 2].into_iter().filter(|side| is_timed || *side == 0 || column == Column::Kept)
            {
                let name =
                    if column == Column::Kept { format!("kept-{side}") } else { format!("fresh-{side}-{round}") };
                let checkout = self.checkout(&name, commit)?;
                outcomes[side] = if side == 0 {
                    self.test(&checkout, &cache)?
                } else {
                    Tester::Cargo.test(self.shell, &checkout)?
                };
                if column != Column::Kept {
                    disk::remove(&checkout.root)?;
                }
            }
            let [ours, cargos] = &outcomes;
            let name = &self.commits[commit][..8];
            if is_timed {
                eprintln!("{} {name}: {ours}; cargo test: {cargos}", column.name());
                differing.extend((!ours.agrees_with(cargos)).then(|| name.to_owned()));
                rounds.push(outcomes);
            }
        }
        Ok((self.line(column, &rounds, &differing), differing.is_empty()))
    }

    /// Tests a checkout with the tool. If data is undeclared, runs `fix` and tests again. Both test runs are timed.
    fn test(&mut self, checkout: &Checkout, cache: &Path) -> Result<Outcome> {
        let first = Tester::Tool(cache).test(self.shell, checkout)?;
        if !first.lacks_declarations {
            return Ok(first);
        }
        self.declare(checkout)?;
        let second = Tester::Tool(cache).test(self.shell, checkout)?;
        Ok(Outcome { time: first.time + second.time, ..second })
    }

    fn declare(&mut self, checkout: &Checkout) -> Result<()> {
        // The exit status of `fix` is ignored: tests that fail whatever is declared fail under Cargo too.
        checkout.command(self.shell, "cargo").args(["runfiles", "fix"]).args(outcome::SELECTION).output()?;
        self.declarations = checkout.declarations(self.shell)?;
        Ok(())
    }

    fn checkout(&self, name: &str, commit: usize) -> Result<Checkout> {
        let checkout = Checkout { root: self.folder.path().join(name) };
        checkout.go_to(self.shell, &self.repository, &self.commits[commit], &self.declarations).map(|()| checkout)
    }

    fn line(&self, column: Column, rounds: &[[Outcome; 2]], differing: &[String]) -> String {
        let [ours, cargos] = [0, 1].map(|side| {
            let times = rounds.iter().map(|outcomes| outcomes[side].time);
            if column == Column::First { median(times.collect()) } else { times.sum::<Duration>() }.as_secs_f64()
        });
        let (unbuilt, targets) =
            rounds.iter().fold((0, 0), |(unbuilt, all), [ours, _]| (unbuilt + ours.unbuilt, all + ours.targets));
        let (folder, commits) = match column {
            Column::First => ("empty, like the cache", 1),
            Column::Fresh => ("empty", rounds.len()),
            Column::Kept => ("kept", rounds.len()),
        };
        let verdicts =
            if differing.is_empty() { "agree".to_owned() } else { format!("**differ** at {}", differing.join(", ")) };
        let name = crate::table::cell(&self.repository.file_name().unwrap_or_default().to_string_lossy());
        format!(
            "| {name} | {folder} | {commits} | {ours:.1} s | {cargos:.1} s | {:.2} | {unbuilt} of {targets} | {verdicts} |",
            ours / cargos
        )
    }
}
