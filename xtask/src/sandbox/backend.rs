//! Choosing a backend. A backend is used only after a trial launch has shown that it works on this host.

use anyhow::{Result, bail};
use clap::ValueEnum;
use data_rules::Tag;
use serde::Serialize;

use crate::action::Action;

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub(crate) enum SandboxChoice {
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

impl SandboxChoice {
    /// Returns the best backend that this choice allows and that passes the `probe`, and why better ones failed.
    pub(super) fn first_that_works(
        self,
        mut probe: impl FnMut(Backend) -> Result<()>,
    ) -> Result<(Backend, Option<String>)> {
        let mut refusals = Vec::new();
        let candidates: &[_] = match self {
            Self::None => &[],
            _ if !cfg!(target_os = "linux") => {
                refusals.push("sandboxes need Linux; `--sandbox none` gives tests their runfiles".to_owned());
                &[]
            }
            Self::Auto => &[Backend::Namespace, Backend::Trace],
            Self::Namespace => &[Backend::Namespace],
            Self::Trace => &[Backend::Trace],
        };
        let chosen = candidates.iter().copied().find(|&backend| {
            probe(backend)
                .map_err(|cause| refusals.push(format!("the `{backend}` sandbox does not work here: {cause:#}")))
                .is_ok()
        });
        match (!refusals.is_empty()).then(|| refusals.join("\n")) {
            Some(why) if self != Self::Auto => bail!("{why}"),
            why => Ok((chosen.unwrap_or(Backend::None), why)),
        }
    }
}

impl Backend {
    /// Returns the backend that runs `action`, given that `self` is the command's backend. A tag can override it.
    pub(crate) fn of(self, action: &Action) -> Self {
        match self {
            _ if action.has(Tag::NoSandbox) => Self::None,
            Self::Namespace if action.has(Tag::RealFilesystem) => Self::Trace,
            backend => backend,
        }
    }

    /// The warning that the user gets for this backend, if any. `fallback` says why a better backend was not used.
    pub(crate) fn warning(self, fallback: Option<&str>) -> Option<String> {
        let text = match self {
            Self::None => "tests run without a sandbox, so undeclared files are not hidden",
            Self::Trace if fallback.is_some() => {
                "tests run in the `trace` sandbox: undeclared files are hidden, but writes, host and network are real"
            }
            Self::Trace | Self::Namespace => return None,
        };
        Some(format!("{text}\n{}", fallback.unwrap_or_default()))
    }
}
