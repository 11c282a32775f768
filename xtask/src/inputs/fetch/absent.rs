//! Replaces the module `install` in a build without the `archives` feature. Installing anything is an error.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use data_rules::Archive;

use super::{ArchiveStore, FetchStep};
use crate::cargo::Cargo;

const LACKING: &str = "that needs the feature `archives`, which this build lacks\n\
    in an xtask crate, add `features = [\"archives\"]` to the dependency on cargo-runfiles\n\
    otherwise, install again without `--no-default-features`";

pub(super) struct Installer;

impl Installer {
    pub(super) fn new(_: &Cargo) -> Result<Self> {
        Ok(Self)
    }

    pub(super) fn install(&self, _: &ArchiveStore, _: &Archive, _: &dyn Fn(FetchStep)) -> Result<PathBuf> {
        bail!(LACKING)
    }

    pub(super) fn read_manifest(&self, _: &Path, _: impl FnMut(&str)) -> Result<()> {
        bail!(LACKING)
    }
}
