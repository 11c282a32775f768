//! Printing a `--config` argument without its value, which may be a header, a token or a password.

use std::path::Path;

use toml_edit::{DocumentMut, Item, Key};

/// Returns a `--config` argument in a form that is safe to print.
///
/// The path of a file is kept. So is a value that cannot be private: a boolean, or a number or word under `[profile]`
/// or `[build]` that only chooses among Cargo's own settings. Every other value becomes `...`.
pub(crate) fn shown(argument: &str) -> String {
    if Path::new(argument).is_file() {
        return argument.to_owned();
    }
    let document = argument.parse::<DocumentMut>().ok();
    let Some((key, value)) = document.as_ref().and_then(|document| only_entry(document.as_item())) else {
        // If the argument cannot be parsed, even the text before `=` may be part of a value.
        let key = argument.split_once('=').map(|(key, _)| key).filter(|key| Key::parse(key).is_ok());
        return key.map_or_else(|| "...".to_owned(), |key| format!("{key}=..."));
    };
    let is_setting = match key[0] {
        "profile" => !key.contains(&"rustflags"),
        "build" => value.is_integer(),
        _ => false,
    };
    if is_setting || value.is_bool() {
        return argument.to_owned();
    }
    format!("{}=...", Vec::from_iter(key.into_iter().map(|part| Key::new(part).to_string())).join("."))
}

/// The dotted key and the value of the only entry in `document`. `None` unless there is exactly one entry.
fn only_entry(document: &Item) -> Option<(Vec<&str>, &Item)> {
    let mut key = Vec::new();
    let mut item = document;
    while let Some(table) = item.as_table() {
        let (part, inner) = table.iter().next().filter(|_| table.len() == 1)?;
        key.push(part);
        item = inner;
    }
    Some((key, item))
}

#[cfg(test)]
mod tests {
    use super::shown;

    #[test]
    fn only_cargos_own_settings_keep_their_values() {
        for argument in ["profile.dev.opt-level='s'", "build.jobs=2", "net.offline=true"] {
            assert_eq!(shown(argument), argument);
        }
        for (argument, expected) in [
            ("runfiles.remote-header='a=hush'", "runfiles.remote-header=..."),
            ("runfiles.remote-header.pin=1234", "runfiles.remote-header.pin=..."),
            ("env.A = { value = 'hush' }", "env.A=..."),
            ("http.proxy='http://ann:hush@proxy'", "http.proxy=..."),
            ("profile.dev.rustflags=['--cfg=hush']", "profile.dev.rustflags=..."),
            ("env.A=hush", "env.A=..."),
            ("Bearer hush==", "..."),
        ] {
            assert_eq!(shown(argument), expected);
        }
    }
}
