//! `--message-format json`.

use serde_json::{Value, json};

use crate::action::TestOrGenruleId;
use crate::cache::UnitFate;
use crate::files::slashed;
use crate::verdict::event::{Event, ManifestAdvice, RepeatCounts, Status, UpdatedFiles, Verdict};
use crate::verdict::written::FileUpdateOutcome;

/// Formats `object` as one line. `##[`, only possible in a string, is escaped: GitHub's runner reads it as a command.
pub(super) fn line(object: &Value) -> String {
    format!("{object}\n").replace("##[", "##\\u005b")
}

pub(super) fn of(event: &Event) -> Vec<Value> {
    vec![match event {
        Event::Forecast(forecast) => return super::forecast::json(forecast),
        Event::Watching => json!({ "event": "watching" }),
        Event::Changed(paths) => {
            json!({ "event": "changed", "paths": Vec::from_iter(paths.iter().map(|path| slashed(path))) })
        }
        Event::Warning(message) | Event::CacheFault(message) => json!({ "event": "warning", "message": message }),
        Event::Staged { id, is_test, executable, runfiles } => json!({
            "event": "staged",
            "id": id.to_string(),
            "test": is_test,
            "executable": executable.to_string_lossy(),
            "runfiles": runfiles.to_string_lossy(),
        }),
        Event::Partitioned { partition, targets, left } => {
            json!({ "event": "partitioned", "partition": partition.to_string(), "targets": targets, "left": left })
        }
        Event::Started(TestOrGenruleId::Test(id)) => json!({ "event": "test-started", "id": id.to_string() }),
        Event::Finished(verdict) => finished(verdict),
        Event::Updated(UpdatedFiles { id, files, .. }) => {
            let file = |update: &FileUpdateOutcome| json!({ "path": slashed(&update.path), "change": update.change, "refused": update.refusal });
            json!({ "event": "updated", "id": id.to_string(), "files": files.iter().map(file).collect::<Vec<_>>() })
        }
        Event::BuildFinished(built) if built.is_unobserved => return Vec::new(),
        Event::BuildFinished(built) => json!({
            "event": "build-finished",
            "compiled": built.compiled(),
            "restored": built.restored(),
            "fresh": built.count(&[UnitFate::Fresh]),
            "skipped": built.count(&[UnitFate::Skipped]),
            "seconds_saved": built.saved().as_secs_f64(),
        }),
        Event::Shared(traffic) => {
            json!({ "event": "remote-cache", "downloaded": traffic.downloaded, "uploaded": traffic.uploaded })
        }
        Event::Executed(tally) => {
            json!({ "event": "remote-execution", "actions": tally.finished, "bytes_sent": tally.bytes })
        }
        Event::RunFinished(summary) => json!({
            "event": "run-finished",
            "passed": summary.passed,
            "cached": summary.cached,
            "unbuilt": summary.unbuilt,
            "flaky": summary.flaky.len(),
            "failed": summary.failed.len(),
            "skipped": summary.skipped,
            "tests": summary.tests,
            "seconds_saved": summary.saved.as_secs_f64(),
        }),
        Event::Building(_)
        | Event::Executing(_)
        | Event::RunStarted { .. }
        | Event::Slow(..)
        | Event::Printed(..)
        | Event::Started(TestOrGenruleId::Genrule(_)) => {
            return Vec::new();
        }
    }]
}

fn finished(verdict: &Verdict) -> Value {
    let suggestion = |advice: &ManifestAdvice| json!({ "manifest": slashed(&advice.site.manifest), "table": advice.site.table, "key": advice.key.name(), "values": advice.values });
    let earlier = verdict.retried.len() as u32;
    let has_run = verdict.status != Status::Skipped && !verdict.result.is_cached;
    let once = RepeatCounts {
        runs: earlier + u32::from(has_run),
        failed: earlier + u32::from(verdict.status.is_failure() && !verdict.is_flaky),
    };
    let RepeatCounts { runs, failed } = verdict.repeats.unwrap_or(once);
    json!({
        "event": if matches!(verdict.id, TestOrGenruleId::Test(_)) { "test-finished" } else { "genrule-finished" },
        "id": verdict.id.to_string(),
        "target": verdict.target,
        "status": verdict.status,
        "cached": verdict.result.is_cached,
        "built": verdict.is_built,
        "executor": if verdict.result.is_remote { "remote" } else { "local" },
        "explain": verdict.result.explanation,
        "sandbox": verdict.sandbox,
        "undeclared": verdict.undeclared.iter().map(|(path, _)| slashed(path)).collect::<Vec<_>>(),
        "seconds": verdict.result.duration.as_secs_f64(),
        "tests": verdict.counts(),
        "reason": verdict.reason,
        "flaky": verdict.is_flaky,
        "runs": runs,
        "failed_runs": failed,
        "running": verdict.unfinished,
        "rerun": verdict.rerun,
        "scratch": verdict.scratch.as_ref().map(|folder| folder.to_string_lossy()),
        "notes": Vec::from_iter(verdict.notes.iter().map(ToString::to_string)),
        "written": verdict.written.as_ref().map(|written| written.folder.to_string_lossy()),
        "suggestions": verdict.advice.iter().map(suggestion).collect::<Vec<_>>(),
    })
}
