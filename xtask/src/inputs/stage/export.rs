//! `stage-runfiles --out`: copies of executables and their trees that depend on no other path.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::action::{INDEX, REPO_MAPPING, Runfiles, tree_of};
use crate::error::UsageError;
use crate::files::{self, Rewriter};

const RECORD: &str = ".cargo-runfiles-export";
const VERSION: u32 = 1;

/// The files that earlier exports wrote to a folder. A later export may replace only these.
#[derive(Serialize, Deserialize)]
struct ExportedFiles {
    version: u32,
    files: BTreeSet<String>,
}

/// Copies each item (name, executable, runfiles) to its name below `out`, with its runfiles tree beside it.
pub(crate) fn export(out: &Path, items: &[(PathBuf, &Path, &Runfiles)]) -> Result<()> {
    let tops: Vec<_> = items.iter().flat_map(|(name, ..)| [name.clone(), tree_of(name)]).collect();
    if tops.iter().collect::<BTreeSet<_>>().len() < tops.len() {
        bail!(UsageError("two of the selected executables have one name; export them to separate folders".to_owned()));
    }
    // From here on, another export to this folder waits.
    let mut rewriter = Rewriter::new(out);
    let fresh = rewriter.temporary_folder(out).with_context(|| format!("cannot write in {}", out.display()))?;
    let mut record = ExportedFiles::read(out)?;
    let replaced = files_below(out, &tops)?;
    if let Some(foreign) = replaced.difference(&record.files).next() {
        let path = out.join(foreign);
        bail!(UsageError(format!(
            "{} was not written by `stage-runfiles --out`; move it, or choose another folder",
            path.display()
        )));
    }

    // Everything is copied before anything is replaced, so that a failure leaves the earlier export intact.
    for (name, executable, runfiles) in items {
        let tree = tree_of(&fresh.path().join(name));
        fs::create_dir_all(tree.join(&runfiles.workspace_name))?;
        fs::write(tree.join(INDEX), runfiles.index())?;
        fs::write(tree.join(REPO_MAPPING), runfiles.repo_mapping())?;
        let copies = runfiles.leaves().map(|(key, source)| (source, tree.join(key)));
        for (source, place) in copies.chain([(executable.to_path_buf(), fresh.path().join(name))]) {
            copy(&source, &place, runfiles.made.values().any(|made| *made == source))
                .with_context(|| format!("cannot copy {}", source.display()))?;
        }
    }
    let written = files_below(fresh.path(), &tops)?;
    record.files.extend(written.iter().cloned());
    record.write(out, &mut rewriter)?;
    for top in &tops {
        let place = out.join(top);
        files::remove(&place)?;
        place.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::rename(fresh.path().join(top), &place).with_context(|| format!("cannot write {}", place.display()))?;
    }
    record.files.retain(|file| written.contains(file) || !replaced.contains(file));
    record.write(out, &mut rewriter)
}

impl ExportedFiles {
    fn read(out: &Path) -> Result<Self> {
        let path = out.join(RECORD);
        let complaint = || format!("cannot read {}", path.display());
        let record = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Self { version: VERSION, files: BTreeSet::new() },
            read => serde_json::from_slice(&read.with_context(complaint)?).with_context(complaint)?,
        };
        if record.version > VERSION {
            bail!("{} was written by a newer cargo-runfiles", out.display());
        }
        Ok(record)
    }

    fn write(&self, out: &Path, rewriter: &mut Rewriter) -> Result<()> {
        rewriter.write(&out.join(RECORD), &serde_json::to_vec(self)?)
    }
}

/// Each file and link at or below the `tops`, by its path from `base`.
fn files_below(base: &Path, tops: &[PathBuf]) -> io::Result<BTreeSet<String>> {
    let mut pending = tops.to_vec();
    let mut found = BTreeSet::new();
    while let Some(path) = pending.pop() {
        match base.join(&path).symlink_metadata() {
            Ok(kind) if kind.is_dir() => {
                pending.extend(files::names_in(&base.join(&path))?.iter().map(|name| path.join(name)))
            }
            Ok(_) => found.extend([files::slashed(&path)]),
            Err(_) => {}
        }
    }
    Ok(found)
}

/// Copies `source` to `place`, following links. A dangling link is copied as a link.
fn copy(source: &Path, place: &Path, is_made: bool) -> io::Result<()> {
    place.parent().map_or(Ok(()), fs::create_dir_all)?;
    match fs::metadata(source) {
        Ok(found) if found.is_dir() => {
            fs::create_dir_all(place)?;
            // Only a generated folder's content is copied here; other files are leaves. Links in it stay links.
            files::names_in(source)?.iter().filter(|_| is_made).try_for_each(|name| {
                match fs::read_link(source.join(name)) {
                    Ok(text) => files::symlink(&text, &place.join(name)),
                    Err(_) => copy(&source.join(name), &place.join(name), true),
                }
            })
        }
        Ok(_) => fs::copy(source, place).map(drop),
        Err(error) => files::symlink(&fs::read_link(source).map_err(|_| error)?, place),
    }
}
