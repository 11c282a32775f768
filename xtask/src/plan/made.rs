//! Made files: build info and genrule outputs. Each is made once in a run, and only if a target needs it.

use std::collections::HashMap;
use std::io::Cursor;
use std::path::PathBuf;

use anyhow::{Result, bail};
use build_info::BuildInfo;
use data_rules::{GenruleId, MadeFile, MadeFileOrigin, ResolvedDeclarations};

use crate::cargo::Workspace;
use crate::inputs::fetch::{FetchStep, Progress};
use crate::inputs::stamp;

#[derive(Default)]
pub(super) struct GeneratedFileStore {
    /// The build info is collected once, so that all encodings and all targets of a run agree.
    build_info: Option<BuildInfo>,
    pub(super) stored: HashMap<MadeFile, PathBuf>,
}

impl GeneratedFileStore {
    /// Returns the path at which the content of `file` is stored. Different content gets a different path.
    pub(super) fn get(&mut self, workspace: &Workspace, file: &MadeFile, tell: &dyn Fn(Progress)) -> Result<PathBuf> {
        let encoding = match (self.stored.get(file), &file.origin) {
            (Some(path), _) => return Ok(path.clone()),
            (None, MadeFileOrigin::Genrule(id)) => bail!("{id} has not run"),
            (None, MadeFileOrigin::BuildInfo(encoding)) => *encoding,
        };
        let warn = |text| tell(Progress { archive: String::new(), step: FetchStep::Warning(text) });
        let info = self.build_info.take().map_or_else(|| stamp::of_workspace(workspace, warn), Ok)?;
        let bytes = stamp::render(self.build_info.insert(info), encoding);
        let path = workspace.store("made").keep(&file.path, Cursor::new(bytes), None)?;
        self.stored.insert(file.clone(), path.clone());
        Ok(path)
    }
}

/// The genrules whose outputs are among `inputs`.
pub(super) fn makers(inputs: &ResolvedDeclarations) -> Vec<GenruleId> {
    let maker = |file: &MadeFile| if let MadeFileOrigin::Genrule(id) = &file.origin { Some(id.clone()) } else { None };
    inputs.made.iter().filter_map(maker).collect()
}
