//! Splits a target's tests among several runs, and merges their results into one.

use std::io::{self, Cursor, Read};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use data_rules::Tag;

use super::Executor;
use super::listing::list_tests;
use crate::action::libtest::LibtestCommand;
use crate::action::output::Output;
use crate::action::{
    Action, ActionResult, RunControl, RunPurpose, ScratchFolders, Shard, ShardingPlan, Termination, WRITTEN,
};
use crate::files;
use crate::sandbox::Sandbox;
use crate::util::parallel;

pub(crate) struct ShardingExecutor<E> {
    pub(crate) inner: E,
    pub(crate) sandbox: Arc<Sandbox>,
}

impl<E: Executor> Executor for ShardingExecutor<E> {
    fn execute(&self, action: &Action, control: RunControl<'_>) -> Result<ActionResult> {
        let Some(sharding) = action.sharding.filter(|_| !control.purpose.is_discovery()) else {
            return self.inner.execute(action, control);
        };
        match self.split(action, sharding, control) {
            Ok(shards) => {
                let results = parallel::map(&shards, shards.len(), |(_, part)| self.inner.execute(part, control));
                let shards = shards.into_iter().zip(results).map(|((shard, _), result)| Ok((shard, result?)));
                merged(shards.collect::<Result<_>>()?, self.sandbox.spool())
            }
            Err(why) => {
                let mut result = self.inner.execute(action, control)?;
                result.explanation.push(format!("not split into shards: {why}"));
                Ok(result)
            }
        }
    }
}

impl<E> ShardingExecutor<E> {
    fn split(
        &self,
        action: &Action,
        sharding: ShardingPlan,
        control: RunControl<'_>,
    ) -> Result<Vec<(Shard, Action)>, &'static str> {
        let first = sharding.first_argument.ok_or("only Rust's own harness can be told which tests to run")?;
        if control.purpose == RunPurpose::Updating {
            return Err("shards could write over each other's updates");
        } else if control.on_output.is_some() || control.streams.is_some() {
            return Err("its output is shown as it comes");
        } else if action.has(Tag::Exclusive) {
            return Err("it is tagged `exclusive`");
        }
        let command = LibtestCommand::of(action, first).ok_or("its arguments ask for a single run")?;
        let all = {
            let _slot = control.slots.map(|slots| slots.take());
            list_tests(&self.sandbox, action, action.timeout, RunControl { purpose: RunPurpose::Verdict, ..control })
        };
        let all = all.filter(|all| all.len() > 1).ok_or("its harness listed fewer than two tests")?;
        let count = sharding.count.min(all.len());
        let shard = |number| {
            let names: Vec<_> = Shard::share(&all, number, count).map(String::as_str).collect();
            let too_many = "the names of a shard's tests would not fit on a command line; raise `shards`";
            let shard = Shard { number, count, tests: names.len() as u64, all: all.len() as u64 };
            Ok((shard, command.with_only(&names).ok_or(too_many)?))
        };
        (1..=count).map(shard).collect()
    }
}

/// Merges the results of `shards`. The worst shard gives the ending, and its scratch folder gets the files of all.
fn merged(mut shards: Vec<(Shard, ActionResult)>, spool: &Path) -> Result<ActionResult> {
    let mut printed: Box<dyn Read> = Box::new(io::empty());
    for (shard, result) in &mut shards {
        let ran = result.output.counts.map(|counts| counts.tests());
        if let Some(ran) = ran.filter(|ran| *ran != shard.tests && result.termination.is_success()) {
            result.flaw = Some(format!("shard {} ran {ran} tests instead of its {}", shard.number, shard.tests));
        }
        let heading = format!("{}{shard}\n", if shard.number == 1 { "" } else { "\n" });
        printed = Box::new(printed.chain(Cursor::new(heading)).chain(result.output.reader()?));
    }
    let output = Output::capture(printed, spool).context("cannot keep what the shards printed")?;

    shards.sort_by_key(|(_, result)| {
        let was_stopped = [Termination::Cancelled, Termination::TimedOut].map(|way| result.termination == way);
        std::cmp::Reverse((was_stopped, !result.termination.is_success(), !result.is_pass()))
    });
    let mut whole = ActionResult { output, ..shards.remove(0).1 };
    for (shard, result) in shards {
        if let Some((from, to)) = result.scratch.as_ref().zip(whole.scratch.as_ref()) {
            let parts = |scratch: &ScratchFolders| [scratch.outputs(), scratch.folder.join(WRITTEN)];
            for (from, to) in parts(from).iter().zip(parts(to)).filter(|(from, _)| from.is_dir()) {
                let gathered = std::fs::create_dir_all(&to).and_then(|()| gather(from, &to, shard));
                gathered.context("cannot gather the files of the shards")?;
            }
        }
        whole.duration = whole.duration.max(result.duration);
        whole.is_remote &= result.is_remote;
        whole.flaw = whole.flaw.or(result.flaw);
        whole.log.absorb(result.log);
        whole.explanation.extend(result.explanation);
    }
    whole.explanation.dedup();
    Ok(whole)
}

/// Moves the contents of `from` into `to`. If a name is taken, the file gets the number of its `shard` as a suffix.
fn gather(from: &Path, to: &Path, shard: Shard) -> io::Result<()> {
    for name in files::names_in(from)? {
        let from = from.join(&name);
        let to = to.join(&name);
        match (from.symlink_metadata()?, to.symlink_metadata()) {
            (one, Ok(other)) if one.is_dir() && other.is_dir() => gather(&from, &to, shard)?,
            (_, Ok(_)) => std::fs::rename(from, files::with_suffix(&to, &format!(".shard-{}", shard.number)))?,
            (_, Err(_)) => std::fs::rename(from, to)?,
        }
    }
    Ok(())
}
