//! The variables that a run gets.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::Task;
use super::planner::TargetInputs;
use crate::action::Env;
use crate::cargo::Cargo;

/// The user's variables that are inputs of every test. A name that ends in `_` is a prefix.
const ALWAYS_READ: [&str; 19] = [
    // The loader and the C library read these variables without any call that could be observed.
    "PATH",
    "LD_",
    "GLIBC_TUNABLES",
    "MALLOC_",
    "GCONV_PATH",
    "LOCPATH",
    "NLSPATH",
    "TZDIR",
    "DATEMSK",
    "POSIXLY_CORRECT",
    "OUTPUT_CHARSET",
    "RES_OPTIONS",
    "RESOLV_",
    "LOCALDOMAIN",
    "HOSTALIASES",
    // These variables turn a run into a coverage run.
    "LLVM_PROFILE_FILE",
    "CARGO_LLVM_COV",
    "CARGO_LLVM_COV_",
    "__CARGO_LLVM_COV_",
];

/// The variables, and their values, that make a snapshot library rewrite its files. An empty list means any value.
const UPDATE_SWITCHES: [(&str, &[&str]); 10] = [
    ("INSTA_UPDATE", &["always", "1", "unseen", "force"]),
    ("INSTA_FORCE_UPDATE", &["1"]),
    ("INSTA_FORCE_UPDATE_SNAPSHOTS", &["1"]),
    ("UPDATE_EXPECT", &[]),
    ("UPDATE_GOLDENFILES", &["1"]),
    ("REGENERATE_GOLDENFILES", &["1"]),
    ("SNAPSHOTS", &["overwrite"]),
    ("TRYCMD", &["overwrite", "dump"]),
    ("TRYBUILD", &["overwrite"]),
    ("MACROTEST", &["overwrite"]),
];

pub(super) fn is_always_read(name: &str) -> bool {
    ALWAYS_READ.iter().any(|known| if known.ends_with('_') { name.starts_with(known) } else { name == *known })
}

/// The variables of Cargo's `[env]` whose values do not come from the checkout. They come from a configuration file
/// elsewhere, from `--config`, or from the user's shell, which overrides an entry that is not forced.
pub(super) fn from_personal_configuration(cargo: &Cargo) -> impl Iterator<Item = OsString> {
    let config = &cargo.launcher.config;
    let of_shell =
        config.env_names().into_iter().map(OsString::from).filter(|name| cargo.launcher.env.contains_key(name));
    config.personal_variables(&cargo.workspace.root).into_iter().map(|(name, _)| name.into()).chain(of_shell)
}

/// Returns a warning that writes are thrown away, if a variable tells one of the `tests` to rewrite its snapshots.
pub(crate) fn update_switch<'t>(tests: impl Iterator<Item = &'t Task> + Clone, user: &Env) -> Option<String> {
    let is_on = |(name, values): &&(&str, &[&str])| {
        let mut given = tests.clone().filter_map(|test| {
            let inherited = user.get(OsStr::new(name)).filter(|_| !test.action.hidden_on_host.has_variable(name));
            test.action.env.get(OsStr::new(name)).or(inherited)
        });
        given.any(|value| values.is_empty() || values.iter().any(|known| value == known))
    };
    let (name, _) = UPDATE_SWITCHES.iter().find(is_on)?;
    Some(format!("{name} asks tests to rewrite files, but their writes are thrown away"))
}

/// `RUNFILES_DIR` for `executable`, and the variables that the target's declarations set.
pub(crate) fn runfiles_variables(inputs: &TargetInputs, executable: &Path) -> Env {
    let tree = crate::action::tree_of(executable);
    let mut env = Env::from([("RUNFILES_DIR".into(), tree.clone().into())]);
    env.extend(inputs.resolved.env.iter().map(|(name, template)| (name.into(), inputs.render(template, &tree))));
    env
}
