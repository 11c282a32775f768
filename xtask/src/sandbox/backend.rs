//! Choosing a backend, after one launch has shown that its whole set-up works here.

use anyhow::{Result, bail};
use clap::ValueEnum;
use serde::Serialize;

use super::{Control, Purpose, Sandbox, Termination};
use crate::action::Action;

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub(crate) enum Choice {
    /// The first that works here
    #[default]
    Auto,
    /// Linux namespaces
    Namespace,
    /// ptrace, for Linux without namespaces: writes, host and network are real
    Trace,
    /// Runfiles only: undeclared files stay readable
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Backend {
    Namespace,
    Trace,
    None,
}

impl std::fmt::Display for Backend {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

pub(super) const TRACE_CURE: &str = "\
help: `trace` needs Linux 5.3 or later with ptrace: `kernel.yama.ptrace_scope` below 2, and no debugger or emulator around the tool";

impl Sandbox {
    pub(super) fn choose(&mut self, choice: Choice) -> Result<()> {
        let candidates: &[_] = match choice {
            Choice::Auto => &[Backend::Namespace, Backend::Trace],
            Choice::Namespace => &[Backend::Namespace],
            Choice::Trace => &[Backend::Trace],
            Choice::None => &[],
        };
        let mut refusals = Vec::new();
        if cfg!(target_os = "linux") {
            for &backend in candidates {
                self.backend = backend;
                let Err(cause) = self.probe() else { break };
                refusals.push(format!("the `{backend}` sandbox does not work here: {cause:#}"));
                self.backend = Backend::None;
            }
        } else if choice != Choice::None {
            refusals.push("sandboxes need Linux; `--sandbox none` gives tests their runfiles".to_owned());
        }
        self.fallback = (!refusals.is_empty()).then(|| refusals.join("\n"));
        match &self.fallback {
            Some(why) if choice != Choice::Auto => bail!("{why}"),
            _ => Ok(()),
        }
    }

    /// What the user has to be told about the backend.
    pub(crate) fn warning(&self) -> Option<String> {
        let why = self.fallback.as_deref().unwrap_or_default();
        match self.backend {
            Backend::None => Some(format!("tests run without a sandbox, so undeclared files are not hidden\n{why}")),
            Backend::Trace if self.fallback.is_some() => Some(format!(
                "tests run in the `trace` sandbox: undeclared files are hidden, but writes, host and network are real\n{why}"
            )),
            Backend::Trace | Backend::Namespace => None,
        }
    }

    fn probe(&self) -> Result<()> {
        let mut action = Action { cwd: "/".into(), ..Action::default() };
        if self.backend == Backend::Trace {
            // Only a real call shows that a path can be read and refused.
            let manifest = self.layout.root.join("Cargo.toml");
            action.commands = vec![vec!["/bin/sh".into(), "-c".into(), r#"! test -e "$0""#.into(), manifest.into()]];
        }
        let run = self.run(&action, Purpose::Verdict, Control::unattended())?;
        if let Termination::NotStarted(why) = &run.termination {
            bail!("{why}");
        }
        let is_refused = run.termination.is_success() && run.log.touches.len() == action.commands.len();
        let fault = run.log.lost.or_else(|| (!is_refused).then(|| "a traced call was not refused".to_owned()));
        // A want of memory passes, and each run copes with it.
        if let Some(why) = fault.filter(|_| self.backend == Backend::Trace) {
            bail!("{why}\n{TRACE_CURE}");
        }
        Ok(())
    }
}
