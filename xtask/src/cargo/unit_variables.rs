//! Which variables a unit of an observed build sees.
//!
//! A unit that lists its variables or runs a shell depends on all of them. Some differ in each CI job, so the unit
//! would be rebuilt each time. Variables are really withheld, so a name missing from a list costs only a cache miss.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};

use super::observation::{ObserverConfig, RustcWrapperKind};
use super::{Cargo, Unit};
use crate::files::PathResolution;

/// In `hidden-from-builds`, this stands for [`OF_CI_JOBS`] and [`OF_SESSIONS`].
const CI_LIST: &str = "@ci";

/// Patterns for the variables that only tell how the tool was started. A `*` stands for any ending.
const OF_OUR_START: &str = "_ OLDPWD SHLVL RUST_RECURSION_COUNT RUSTUP_TOOLCHAIN_SOURCE CARGO_RUNFILES_*";

/// Patterns for the variables that only describe a CI job. The manual has the same list.
const OF_CI_JOBS: &str = "\
    CI_* GITHUB_* ACTIONS_* RUNNER_* INPUT_* STATE_* ImageOS ImageVersion GITLAB_* FF_* BUILDKITE BUILDKITE_* \
    CIRCLECI CIRCLE_* BUILD_* JOB_* JENKINS_* HUDSON_* NODE_NAME NODE_LABELS EXECUTOR_NUMBER WORKSPACE WORKSPACE_TMP \
    STAGE_NAME BRANCH_NAME CHANGE_* RUN_* GIT_COMMIT GIT_PREVIOUS_* GIT_BRANCH GIT_URL \
    TF_BUILD AGENT_* SYSTEM_* PIPELINE_* VSTS_* AZURE_HTTP_USER_AGENT \
    HOSTNAME INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID";

/// Patterns for the variables that only describe a shell, a terminal or a login. The manual has the same list.
const OF_SESSIONS: &str = "\
    CI PWD MAKEFLAGS MAKELEVEL MFLAGS NUM_JOBS SCCACHE_* \
    TERM TERM_* COLORTERM COLUMNS LINES LS_COLORS NO_COLOR CLICOLOR* WINDOWID DISPLAY WAYLAND_DISPLAY XAUTHORITY \
    XDG_SESSION_* XDG_VTNR DBUS_SESSION_BUS_ADDRESS SSH_CLIENT SSH_CONNECTION SSH_TTY GPG_TTY TMUX* STY WINDOW ZELLIJ* \
    KITTY_* ALACRITTY_* WEZTERM_* GNOME_TERMINAL_* KONSOLE_* VSCODE_* WT_* \
    RUST_BACKTRACE RUST_LIB_BACKTRACE RUST_LOG RUST_TEST_*";

/// For each CI system, a variable that has a new value in every job.
const JOB_NUMBERS: &str = "GITHUB_RUN_ID CI_JOB_ID BUILDKITE_JOB_ID CIRCLE_BUILD_NUM BUILD_NUMBER BUILD_BUILDID";

/// The compiler wrappers that are known to answer from a cache of their own. The unit runner detects any other
/// caching wrapper, at the cost of running the unit twice.
const COMPILE_CACHES: [&str; 5] = ["sccache", "kache", "mbx", "cachepot", "buildcache"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum VariableVisibility {
    /// The variable is in the unit's environment.
    Listed,
    /// The unit gets the variable if it calls `getenv`. A listing of the environment omits it, and no shell has it.
    ByNameOnly,
    Hidden,
}

impl Cargo {
    /// Hides from builds the variables that match `patterns`, which come from the manifest's `hidden-from-builds`.
    pub(crate) fn hide_from_builds(&mut self, patterns: &[String]) {
        let expand =
            |pattern: &String| if pattern == CI_LIST { [OF_CI_JOBS, OF_SESSIONS].join(" ") } else { pattern.clone() };
        self.hidden_from_builds = Vec::from_iter(patterns.iter().map(expand)).join(" ");
    }

    pub(crate) fn visibility(&self, name: &OsStr, unit: &Unit) -> VariableVisibility {
        let is_from_cargo = name == "PATH" || unit.env.contains_key(name);
        if is_from_cargo && name != "NUM_JOBS" {
            VariableVisibility::Listed
        } else if name == "RUSTC_WRAPPER" && self.wrapper() == RustcWrapperKind::CompileCache {
            // The `cc` crate would put the cache in front of the C compiler too.
            VariableVisibility::Hidden
        } else if !is_from_cargo && is_among(name, &self.hidden_from_builds) {
            VariableVisibility::Hidden
        } else if tells_how_we_started(name) || (unit.is_downloaded && describes_a_job_or_session(name)) {
            VariableVisibility::ByNameOnly
        } else {
            VariableVisibility::Listed
        }
    }

    /// The names of the variables that are set for `unit` and have this `visibility`.
    pub(crate) fn variables_of(&self, unit: &Unit, visibility: VariableVisibility) -> BTreeSet<OsString> {
        let names = self.launcher.env.keys().chain(unit.env.keys());
        names.filter(|name| self.visibility(name, unit) == visibility).cloned().collect()
    }

    pub(crate) fn observer_config(&self, unit: &Unit) -> ObserverConfig {
        let mut hidden = self.variables_of(unit, VariableVisibility::Hidden);
        // Cargo sets `RUSTC_WRAPPER` for a build script even if only the configuration names the wrapper.
        hidden.extend((self.wrapper() == RustcWrapperKind::CompileCache).then(|| "RUSTC_WRAPPER".into()));
        ObserverConfig {
            workspace: self.workspace.root.clone(),
            build_folders: self.workspace.build_folders().map(|folder| PathResolution::of(folder).end).collect(),
            by_name_only: self.variables_of(unit, VariableVisibility::ByNameOnly),
            hidden,
            wrapper: self.wrapper_of(unit),
            more_options: Vec::new(),
        }
    }

    pub(super) fn wrapper(&self) -> RustcWrapperKind {
        let program = self.launcher.config.tool("rustc-wrapper").unwrap_or_default();
        match program.file_stem() {
            None => RustcWrapperKind::None,
            Some(name) if COMPILE_CACHES.iter().any(|cache| name == *cache) => RustcWrapperKind::CompileCache,
            Some(_) => RustcWrapperKind::Other,
        }
    }
}

/// True if the variable `name` only reflects the shell and the command that started the tool.
pub(crate) fn tells_how_we_started(name: &OsStr) -> bool {
    is_among(name, OF_OUR_START)
}

/// If the next CI job cannot reuse something that depends on all these variables: the patterns of those to hide from it.
pub(crate) fn job_variables_among(names: &[&OsString]) -> Option<Vec<String>> {
    let has_any = |patterns: &&str| names.iter().any(|name| is_among(name, patterns));
    has_any(&JOB_NUMBERS).then(|| OF_CI_JOBS.split(' ').filter(has_any).map(str::to_owned).collect())
}

fn describes_a_job_or_session(name: &OsStr) -> bool {
    is_among(name, OF_CI_JOBS) || is_among(name, OF_SESSIONS)
}

/// True if `name` matches one of the space-separated `patterns`.
fn is_among(name: &OsStr, patterns: &str) -> bool {
    let name = name.as_encoded_bytes();
    patterns.split(' ').any(|pattern| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start.as_bytes()),
        None => name == pattern.as_bytes(),
    })
}
