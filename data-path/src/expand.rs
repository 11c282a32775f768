//! Expands variables and `~` in a path.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{PathBuf, is_separator};

use crate::key::os_string;
use crate::lookup::Runfiles;

pub(crate) fn expand(
    text: &OsStr,
    runfiles: &Runfiles,
    variable: &dyn Fn(&str) -> Option<OsString>,
    home: Option<PathBuf>,
) -> io::Result<PathBuf> {
    let error = |kind, why: &str| {
        let message = format!("cannot expand '{}': {why}", text.to_string_lossy());
        io::Error::new(kind, message)
    };
    let ends_part = |rest: &[u8]| rest.first().map_or(true, |&byte| is_separator(byte.into()));
    let mut rest = text.as_encoded_bytes();
    let mut expanded = OsString::new();
    let mut in_runfiles = false;
    if let Some(after) = rest.strip_prefix(b"~").filter(|after| ends_part(after)) {
        let unknown = || error(io::ErrorKind::NotFound, "the home folder is unknown");
        expanded.push(home.ok_or_else(unknown)?);
        rest = after;
    }
    while let Some(dollar) = rest.iter().position(|&byte| byte == b'$') {
        let at_start = dollar == 0 && rest.len() == text.len();
        expanded.push(os_string(&rest[..dollar]));
        let malformed = || error(io::ErrorKind::InvalidInput, "`${` needs a name and a `}`");
        let (name, after) = reference(&rest[dollar + 1..]).ok_or_else(malformed)?;
        rest = after;
        match name {
            "" => expanded.push("$"),
            "BAZEL_RUNFILES" | "RUNFILES_DIR" if at_start && ends_part(rest) => {
                in_runfiles = true;
                expanded.push(".");
            }
            "BAZEL_RUNFILES" | "RUNFILES_DIR" => expanded.push(runfiles.root()?),
            _ => {
                let unset = || error(io::ErrorKind::NotFound, &format!("${name} is not set"));
                expanded.push(variable(name).ok_or_else(unset)?);
            }
        }
    }
    expanded.push(os_string(rest));
    if in_runfiles { runfiles.locate(expanded.as_ref()) } else { Ok(expanded.into()) }
}

/// Splits what follows a `$` into a name and the rest. An empty name stands for the `$` itself.
fn reference(text: &[u8]) -> Option<(&str, &[u8])> {
    match text {
        [b'$', rest @ ..] => Some(("", rest)),
        [b'{', rest @ ..] => match name(rest)? {
            (name, [b'}', rest @ ..]) if !name.is_empty() => Some((name, rest)),
            _ => None,
        },
        _ => name(text),
    }
}

fn name(text: &[u8]) -> Option<(&str, &[u8])> {
    let in_name =
        |&(at, byte): &(usize, &u8)| byte.is_ascii_alphabetic() || *byte == b'_' || at > 0 && byte.is_ascii_digit();
    let (name, rest) = text.split_at(text.iter().enumerate().take_while(in_name).count());
    Some((std::str::from_utf8(name).ok()?, rest))
}
