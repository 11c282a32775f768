//! Which of the user's variables a test can get without naming them.

use std::ffi::OsStr;

use super::scratch::private_variables;

/// Variables that only tell how the tool itself was started. They are not passed on.
const OF_OUR_START: [&str; 3] = ["CARGO_MAKEFLAGS", "RUST_RECURSION_COUNT", "RUSTUP_TOOLCHAIN_SOURCE"];

/// Whether a test gets the user's variable with this `name`, unless something else gives it or the manifest hides it.
pub(crate) fn is_passed_on(name: &OsStr) -> bool {
    let is_private = private_variables("".as_ref()).contains_key(name);
    !(is_private
        || OF_OUR_START.iter().any(|it| name == *it)
        || name.as_encoded_bytes().starts_with(b"CARGO_RUNFILES_"))
}
