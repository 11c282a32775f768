//! Which of the user's variables a test can get without naming them.

use std::ffi::OsStr;
use std::sync::LazyLock;

use super::scratch::private_variables;
use crate::action::Env;

/// Variables that Cargo and rustup set for the tool's own process. They are not passed on.
const SET_BY_LAUNCHERS: [&str; 3] = ["CARGO_MAKEFLAGS", "RUST_RECURSION_COUNT", "RUSTUP_TOOLCHAIN_SOURCE"];

/// Whether a test gets the user's variable with this `name`, unless something else gives it or the manifest hides it.
pub(crate) fn is_passed_on(name: &OsStr) -> bool {
    static PRIVATE: LazyLock<Env> = LazyLock::new(|| private_variables("".as_ref()));
    !(PRIVATE.contains_key(name)
        || SET_BY_LAUNCHERS.iter().any(|it| name == *it)
        || name.as_encoded_bytes().starts_with(b"CARGO_RUNFILES_"))
}
