//! The variables that a run gets.

use std::ffi::OsStr;
use std::path::Path;

use super::Task;
use super::planner::TargetInputs;
use crate::action::Env;

/// Passed on from the user's environment to every test. A name that ends in `_` is a prefix.
const ALWAYS_PASSED: [&str; 18] = [
    "CI",
    "PATH",
    "RUST_",
    "RUSTC_BOOTSTRAP",
    // Coverage.
    "LLVM_PROFILE_FILE",
    "CARGO_LLVM_COV",
    "CARGO_LLVM_COV_",
    // Without these, cargo-llvm-cov fails as the compiler's wrapper in a test that runs Cargo.
    "__CARGO_LLVM_COV_",
    // Snapshots and generated cases.
    "INSTA_",
    "UPDATE_EXPECT",
    "UPDATE_GOLDENFILES",
    "REGENERATE_GOLDENFILES",
    "SNAPSHOTS",
    "TRYCMD",
    "TRYBUILD",
    "MACROTEST",
    "PROPTEST_",
    "QUICKCHECK_",
];

/// The variables that make a snapshot library rewrite its files, with the values that do; none for any value.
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

pub(super) fn is_always_passed(name: &str) -> bool {
    let fits = |known: &&str| if known.ends_with('_') { name.starts_with(known) } else { name == *known };
    ALWAYS_PASSED.iter().any(fits) && name != "RUST_RECURSION_COUNT"
}

/// The warning for a run that keeps no writes, if a variable tells one of the `tests` to rewrite its snapshots.
pub(crate) fn update_switch<'t>(tests: impl Iterator<Item = &'t Task> + Clone) -> Option<String> {
    let is_on = |(name, values): &&(&str, &[&str])| {
        let mut given = tests.clone().filter_map(|test| test.action.env.get(OsStr::new(name)));
        given.any(|value| values.is_empty() || values.iter().any(|known| value == known))
    };
    let (name, _) = UPDATE_SWITCHES.iter().find(is_on)?;
    Some(format!("{name} asks tests to rewrite files, but their writes are thrown away"))
}

/// The variables that lead to the runfiles of `executable`, and those that its declarations set.
pub(crate) fn runfiles_variables(inputs: &TargetInputs, executable: &Path) -> Env {
    let tree = crate::action::tree_of(executable);
    let mut env = Env::from([("RUNFILES_DIR".into(), tree.clone().into())]);
    env.extend(inputs.resolved.env.iter().map(|(name, template)| (name.into(), inputs.render(template, &tree))));
    env
}
