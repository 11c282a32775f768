//! The values that a build script prints for Cargo. Any of them may come from the user's shell.

use std::ffi::OsString;

use super::UnitId;

/// One line `cargo:KEY=VALUE` or `cargo::KEY=VALUE`.
struct Directive<'t> {
    key: &'t str,
    /// The part of the line before `value`. For `rustc-env`, this part includes the variable's name.
    head: &'t str,
    value: &'t str,
}

/// Cargo has to understand the values of these keys. It hands all other values on as they are.
const READ_BY_CARGO: [&str; 5] =
    ["rustc-link-search", "rustc-link-lib", "rustc-flags", "rustc-check-cfg", "rerun-if-changed"];
/// The keys that change no command. Given `rerun-if-env-changed`, Cargo would write the variable's value to disk.
const WITHOUT_EFFECT: [&str; 2] = ["rerun-if-env-changed", "warning"];
/// The keys of the build script directives whose values start with a name and `=`.
const WITH_NAME: [&str; 4] = ["rustc-env", "rustc-link-arg-bin", "metadata", "rustc-link-search"];

fn directives(printed: &str) -> impl Iterator<Item = Directive<'_>> {
    printed.lines().map(str::trim).filter_map(|line| {
        let (key, mut value) = line.strip_prefix("cargo:")?.trim_start_matches(':').split_once('=')?;
        if WITH_NAME.contains(&key) {
            value = value.split_once('=').map_or(value, |(_, value)| value);
        }
        Some(Directive { key, head: &line[..line.len() - value.len()], value })
    })
}

/// The values that the build `scripts` printed on their last run, and that can end up in a command or its variables.
pub(crate) fn values_printed_by<'s>(scripts: impl IntoIterator<Item = &'s UnitId>) -> Vec<Vec<u8>> {
    let mut values = Vec::new();
    for script in scripts {
        let printed = std::fs::read(script.printed()).unwrap_or_default();
        let printed = String::from_utf8_lossy(&printed);
        let handed_on =
            directives(&printed).filter(|it| !WITHOUT_EFFECT.contains(&it.key) && it.key != "rerun-if-changed");
        values.extend(handed_on.map(|directive| directive.value.into()));
    }
    values
}

/// Picks from a build script's `printed` output the lines that affect other units.
pub(crate) fn lines_with_effect(printed: &str) -> impl Iterator<Item = String> {
    let effective = directives(printed).filter(|it| !WITHOUT_EFFECT.contains(&it.key) && it.key != "rerun-if-changed");
    effective.map(|directive| [directive.head, directive.value].concat())
}

/// The text of each warning in a build script's `printed` output.
pub(super) fn warnings(printed: &str) -> impl Iterator<Item = &str> {
    directives(printed).filter(|it| it.key == "warning").map(|it| it.value)
}

/// The variables that `script` told Cargo to watch with `rerun-if-env-changed` when it last ran.
pub(crate) fn variables_watched_by(script: &UnitId) -> Vec<OsString> {
    let printed = std::fs::read(script.printed()).unwrap_or_default();
    let printed = String::from_utf8_lossy(&printed);
    directives(&printed).filter(|it| it.key == "rerun-if-env-changed").map(|it| it.value.trim().into()).collect()
}

/// True if the output of `script` affects test commands. Most keys count only for tests of the script's `own` package.
pub(crate) fn reaches_tests(script: &UnitId, own: bool) -> bool {
    let printed = std::fs::read(script.printed()).unwrap_or_default();
    directives(&String::from_utf8_lossy(&printed))
        .any(|it| ["rustc-link-search", "rustc-flags"].contains(&it.key) || (own && it.key.starts_with("rustc-")))
}

/// The variables that `script` set with `rustc-env` when it last ran.
pub(crate) fn variables_set_by(script: &UnitId) -> Vec<OsString> {
    let printed = std::fs::read(script.printed()).unwrap_or_default();
    let printed = String::from_utf8_lossy(&printed);
    let settings = directives(&printed).filter(|directive| directive.key == "rustc-env");
    settings.filter_map(|directive| Some(directive.head.split('=').nth(1)?.into())).collect()
}

/// The values that were taken out of build scripts' output, so that a rehearsal writes none of them to its folder.
#[derive(Default)]
pub(super) struct RedactedScriptValues(Vec<String>);

/// The text that comes before and after the number of a placeholder.
const MARK: &str = "@runfiles-value@";

impl RedactedScriptValues {
    /// Returns the lines of `printed` that affect commands. Each value that Cargo only passes on becomes a placeholder.
    pub(super) fn put_into(&mut self, printed: &str) -> String {
        let mut lines = String::new();
        for Directive { key, head, value } in directives(printed).filter(|it| !WITHOUT_EFFECT.contains(&it.key)) {
            if READ_BY_CARGO.contains(&key) {
                lines += &format!("{head}{value}\n");
            } else {
                lines += &format!("{head}{MARK}{}{MARK}\n", self.0.len());
                self.0.push(value.to_owned());
            }
        }
        lines
    }

    /// Puts the real values back into an argument or the value of a variable.
    pub(super) fn fill_in(&self, word: &mut OsString) {
        let Some(text) = word.to_str().filter(|text| !self.0.is_empty() && text.contains(MARK)) else { return };
        let real = |(at, part): (usize, &'_ str)| {
            let value = part.parse().ok().filter(|_| at % 2 == 1).and_then(|number: usize| self.0.get(number));
            value.map_or(part, String::as_str).to_owned()
        };
        *word = text.split(MARK).enumerate().map(real).collect::<String>().into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cue_holds_no_value_and_each_comes_back() {
        let printed = "hush\ncargo::rustc-env=A=hush=1\ncargo:rustc-cfg=b=\"hush\"\ncargo:key=hush\n\
                       cargo:warning=hush\ncargo:rerun-if-env-changed=A\ncargo:rustc-link-search=native=/lib\n";
        let mut placeholders = RedactedScriptValues::default();
        let mut cue = OsString::from(placeholders.put_into(printed));
        assert!(!cue.to_str().unwrap().contains("hush"));
        placeholders.fill_in(&mut cue);
        let expected = "cargo::rustc-env=A=hush=1\ncargo:rustc-cfg=b=\"hush\"\ncargo:key=hush\n\
                        cargo:rustc-link-search=native=/lib\n";
        assert_eq!(cue, expected);
    }
}
