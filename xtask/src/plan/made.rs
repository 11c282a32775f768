//! Makes the files that labels name, once in a run and only when a target needs them.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use build_info::BuildInfo;
use data_rules::{MadeFile, Origin};

use crate::cargo::Workspace;
use crate::digest::Digest;
use crate::{files, stamp};

#[derive(Default)]
pub(super) struct Maker {
    /// Asked for once, so that all encodings and all targets of a run agree.
    build_info: Option<BuildInfo>,
    stored: HashMap<MadeFile, PathBuf>,
}

impl Maker {
    /// Where the content of `file` is kept. Other content gets another path.
    pub(super) fn get(&mut self, workspace: &Workspace, file: &MadeFile) -> Result<PathBuf> {
        if let Some(path) = self.stored.get(file) {
            return Ok(path.clone());
        }
        let bytes = match file.origin {
            Origin::BuildInfo(encoding) => stamp::render(self.build_info(workspace)?, encoding),
        };
        let name = file.path.file_name().context("a made file has a name")?;
        let path = workspace.state_folder().join("made").join(Digest::of_bytes(&bytes).to_string()).join(name);
        // A program without a sandbox can write through the link in its tree.
        if !std::fs::read(&path).is_ok_and(|found| found == bytes) {
            files::publish(&path, &bytes)?;
        }
        self.stored.insert(file.clone(), path.clone());
        Ok(path)
    }

    fn build_info(&mut self, workspace: &Workspace) -> Result<&BuildInfo> {
        let info = self.build_info.take().map_or_else(|| stamp::of_workspace(workspace), Ok)?;
        Ok(self.build_info.insert(info))
    }
}
