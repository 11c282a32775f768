//! The files that labels name and that have to be made, once in a run and only when a target needs them.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use anyhow::Result;
use build_info::BuildInfo;
use data_rules::{GenruleId, MadeFile, Origin};

use crate::cargo::Workspace;
use crate::cas::made;
use crate::inputs::stamp;

#[derive(Default)]
pub(super) struct Maker {
    /// Asked for once, so that all encodings and all targets of a run agree.
    build_info: Option<BuildInfo>,
    pub(super) stored: HashMap<MadeFile, PathBuf>,
    /// The genrules whose outputs were asked for before they had run.
    pub(super) pending: BTreeSet<GenruleId>,
}

impl Maker {
    /// Where the content of `file` is kept. Other content gets another path. `None` until its genrule has run.
    pub(super) fn get(
        &mut self,
        workspace: &Workspace,
        file: &MadeFile,
        warn: impl Fn(String),
    ) -> Result<Option<PathBuf>> {
        if let Some(path) = self.stored.get(file) {
            return Ok(Some(path.clone()));
        }
        let bytes = match &file.origin {
            Origin::BuildInfo(encoding) => stamp::render(self.build_info(workspace, warn)?, *encoding),
            Origin::Genrule(id) => {
                self.pending.insert(id.clone());
                return Ok(None);
            }
        };
        let path = made::keep_bytes(workspace, &file.path, &bytes)?;
        self.stored.insert(file.clone(), path.clone());
        Ok(Some(path))
    }

    fn build_info(&mut self, workspace: &Workspace, warn: impl Fn(String)) -> Result<&BuildInfo> {
        let info = self.build_info.take().map_or_else(|| stamp::of_workspace(workspace, warn), Ok)?;
        Ok(self.build_info.insert(info))
    }
}
