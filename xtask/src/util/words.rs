//! Quoting text for a shell or for TOML.

use std::ffi::OsStr;

/// Joins `words` into a line that a shell splits into the same words, whatever they hold.
pub(crate) fn joined(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    let words: Vec<_> = words.into_iter().map(|word| word.as_ref().to_string_lossy().into_owned()).collect();
    quoter.join(words.iter().map(String::as_str)).expect("only a NUL is refused")
}

/// `text` as a TOML string on one line. A JSON string is valid TOML, once the delete character is escaped.
pub(crate) fn in_toml(text: &str) -> String {
    serde_json::json!(text).to_string().replace('\x7f', "\\u007f")
}
