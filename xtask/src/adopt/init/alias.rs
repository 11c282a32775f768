//! The `xtask` alias in Cargo's configuration.

use std::path::{Path, PathBuf};

use anyhow::Result;
use toml_edit::{DocumentMut, Item, Value};

use super::xtask::XtaskCrateState;
use super::{PendingEdits, templates};
use crate::adopt::edit;
use crate::cargo::config::{file_in, included};

const KEY: [&str; 2] = ["alias", "xtask"];

pub(super) fn set_up(draft: &mut PendingEdits, xtask: XtaskCrateState) -> Result<()> {
    let installed = words_in(templates::CONFIG);
    let own_crate = words_in(templates::XTASK_CONFIG);
    let wanted = match xtask {
        XtaskCrateState::Foreign => return Ok(()),
        XtaskCrateState::Absent => &installed,
        XtaskCrateState::New | XtaskCrateState::Ours => &own_crate,
    };
    let config = config_in(&draft.root);
    let found = existing(draft, &config)?;
    if let Some((file, words)) = &found {
        let runs = |name| words.split_whitespace().any(|word| word.rsplit('=').next() == Some(name));
        let is_replaced = xtask == XtaskCrateState::New && *words == installed && *file == config;
        if !is_replaced {
            draft.done.has_alias =
                runs("runfiles") || runs("cargo-runfiles") || (xtask != XtaskCrateState::Absent && runs("xtask"));
            if !draft.done.has_alias {
                draft.note(
                    format!("{} already has an `xtask` alias, which was left: `{words}`", file.display()),
                    format!(
                        "write `cargo runfiles` where the manual has `cargo xtask`, or change the alias to `{wanted}`"
                    ),
                );
            }
            return Ok(());
        }
    }
    draft.done.has_alias = true;
    draft.edit(&config, &format!("the alias `cargo xtask`, for `cargo {wanted}`"), |document| {
        let aliases = edit::table(document, KEY[0])?;
        let mut value = Value::from(wanted);
        match aliases.get_mut(KEY[1]).and_then(Item::as_value_mut) {
            Some(old) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            None => drop(aliases.insert(KEY[1], value.into())),
        }
        Ok(())
    })
}

/// Finds an existing `xtask` alias that ours would replace, hide or clash with. Returns its file and its words.
fn existing(draft: &PendingEdits, config: &Path) -> Result<Option<(PathBuf, String)>> {
    let includes = draft.value(config, &["include"])?;
    let includes = included(includes.as_ref()).into_iter().map(|path| config.with_file_name(path));
    for file in std::iter::once(config.to_owned()).chain(includes) {
        if let Some(alias) = draft.value(&file, &KEY)? {
            return Ok(Some((file, words_of(&alias))));
        }
    }
    // Our alias overrides a string alias in an outer configuration, but Cargo refuses to merge it with a list.
    let home = std::env::var_os("CARGO_HOME").map(|home| file_in(Path::new(&home)));
    let outer = draft.root.ancestors().skip(1).map(config_in);
    for file in outer.chain(home.or_else(|| Some(config_in(&std::env::home_dir()?)))).filter(|file| file.is_file()) {
        if let Some(alias) = draft.value(&file, &KEY)?.filter(Item::is_array) {
            return Ok(Some((file, words_of(&alias))));
        }
    }
    Ok(None)
}

fn config_in(folder: &Path) -> PathBuf {
    file_in(&folder.join(".cargo"))
}

fn words_in(template: &str) -> String {
    words_of(&template.parse::<DocumentMut>().expect("the template is TOML")[KEY[0]][KEY[1]])
}

fn words_of(alias: &Item) -> String {
    let listed = alias.as_array().into_iter().flatten().filter_map(Value::as_str);
    alias.as_str().into_iter().chain(listed).collect::<Vec<_>>().join(" ")
}
