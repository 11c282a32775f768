//! A clone at one commit, with the declarations that its repository would have had.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, Item};

use crate::disk;
use crate::shell::{self, Shell};

pub(super) struct Checkout {
    pub(super) root: PathBuf,
}

/// The manifests that `init` and `fix` have changed, by their paths.
#[derive(Default)]
pub(super) struct Declarations(BTreeMap<String, DocumentMut>);

impl Checkout {
    pub(super) fn command(&self, shell: &Shell, program: &str) -> Command {
        let mut command = shell.command(program);
        command.current_dir(&self.root);
        command
    }

    /// Clones the `repository` unless that was done, and downloads what the `commit` depends on.
    pub(super) fn go_to(
        &self,
        shell: &Shell,
        repository: &Path,
        commit: &str,
        declarations: &Declarations,
    ) -> Result<()> {
        if !self.root.exists() {
            shell::stdout(
                shell.command("git").args(["clone", "--quiet", "--no-checkout"]).arg(repository).arg(&self.root),
            )?;
        }
        shell::stdout(self.command(shell, "git").args(["checkout", "--quiet", "--force", "--detach", commit]))?;
        for (path, declared) in declarations.0.iter().filter(|(path, _)| self.root.join(path).is_file()) {
            let mut manifest = self.manifest(path)?;
            copy_declarations(declared, &mut manifest);
            disk::write(&self.root.join(path), &manifest.to_string())?;
        }
        shell::stdout(self.command(shell, "cargo").args(["fetch", "--target", "host-tuple"])).map(drop)
    }

    pub(super) fn declarations(&self, shell: &Shell) -> Result<Declarations> {
        let changed =
            shell::stdout(self.command(shell, "git").args(["diff", "--name-only", "-z", "--", "*Cargo.toml"]))?;
        let manifests = changed.split_terminator('\0').map(|path| Ok((path.to_owned(), self.manifest(path)?)));
        manifests.collect::<Result<_>>().map(Declarations)
    }

    fn manifest(&self, path: &str) -> Result<DocumentMut> {
        let file = self.root.join(path);
        let read = || anyhow::Ok(fs::read_to_string(&file)?.parse()?);
        read().with_context(|| format!("cannot read {}", file.display()))
    }
}

fn copy_declarations(from: &DocumentMut, to: &mut DocumentMut) {
    for owner in ["workspace", "package"] {
        let Some(declared) = from.get(owner).and_then(|table| table.get("metadata")?.get("runfiles")) else { continue };
        // Make the table inline, so that it does not bring along its position in the file that it comes from.
        let declared = declared.clone().into_value().map_or(Item::None, Item::Value);
        to.entry(owner).or_insert_with(toml_edit::table)["metadata"]["runfiles"] = declared;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn declarations_are_carried_to_another_commit() {
        let from = "[package]\nversion = '1'\n[package.metadata.runfiles.tests]\ndata = ['a']\n".parse().unwrap();
        let mut to = "[package]\nversion = '2'\n[package.metadata.docs]\nall = true\n".parse().unwrap();
        super::copy_declarations(&from, &mut to);
        let read: toml_edit::DocumentMut = to.to_string().parse().unwrap();
        let package = &read["package"];
        assert_eq!(
            (package["version"].as_str(), package["metadata"]["docs"]["all"].as_bool()),
            (Some("2"), Some(true))
        );
        assert_eq!(package["metadata"]["runfiles"]["tests"]["data"][0].as_str(), Some("a"));
    }
}
