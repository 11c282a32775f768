//! Where made files are kept in the build folder: each under the digest of its content.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};

use crate::cargo::Workspace;
use crate::cas::{Digest, Hasher};
use crate::files;

/// Keeps `bytes` under the last part of `name`.
pub(crate) fn keep_bytes(workspace: &Workspace, name: &Path, bytes: &[u8]) -> Result<PathBuf> {
    let place = place_for(workspace, Digest::of_bytes(bytes), name)?;
    // A program without a sandbox can write through the link in its tree.
    if !fs::read(&place).is_ok_and(|found| found == bytes) {
        files::publish(&place, bytes)?;
    }
    Ok(place)
}

/// Moves a file or folder in from scratch.
pub(crate) fn keep(workspace: &Workspace, path: &Path) -> Result<PathBuf> {
    let digest = digest_of(path).with_context(|| format!("cannot read {}", path.display()))?;
    let place = place_for(workspace, digest, path)?;
    let _keeping = files::lock(&workspace.state_folder().join("made.lock"))?;
    if digest_of(&place).ok() != Some(digest) {
        files::remove(&place)
            .and_then(|()| place.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| fs::rename(path, &place))
            .with_context(|| format!("cannot write {}", place.display()))?;
    }
    Ok(place)
}

fn place_for(workspace: &Workspace, digest: Digest, name: &Path) -> Result<PathBuf> {
    let name = name.file_name().context("a made file has a name")?;
    Ok(workspace.state_folder().join("made").join(digest.to_string()).join(name))
}

fn digest_of(path: &Path) -> io::Result<Digest> {
    let (found, mut hasher) = (path.symlink_metadata()?, Hasher::default());
    if found.is_dir() {
        hasher.bytes("folder");
        for name in files::sorted_names_in(path)? {
            hasher.text(&name).digest(digest_of(&path.join(&name))?);
        }
    } else if found.is_symlink() {
        hasher.bytes("link").text(fs::read_link(path)?);
    } else if found.is_file() {
        hasher.bytes(if files::is_executable(&found) { "program" } else { "file" }).digest(Digest::of_file(path)?);
    } else {
        return Err(io::Error::other("it holds a socket, FIFO or device"));
    }
    Ok(hasher.finish())
}
