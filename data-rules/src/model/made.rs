//! Files that a label names, and that the tool makes when a target needs them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// A file in the runfiles that is neither a source nor a program.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MadeFile {
    /// The file's runfiles path, relative to the workspace root.
    pub path: PathBuf,
    /// True for a folder. A target gets such a folder with all that is in it.
    pub is_folder: bool,
    /// What makes the file: a genrule, or the workspace's build info.
    pub origin: MadeFileOrigin,
}

/// What a [`MadeFile`] is made from. It is displayed as a noun phrase.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum MadeFileOrigin {
    /// The workspace's `BuildInfo`.
    BuildInfo(ProtobufEncoding),
    /// One run of a genrule.
    Genrule(GenruleId),
}

/// A way to write a protobuf message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ProtobufEncoding {
    /// The text format.
    Text,
    /// One JSON object.
    Json,
    /// The wire format.
    Binary,
}

impl MadeFile {
    /// The build info files that the root of every workspace offers, each with the name that a label uses.
    pub(crate) fn built_in() -> impl Iterator<Item = (String, Self)> {
        [("pbtxt", ProtobufEncoding::Text), ("json", ProtobufEncoding::Json), ("pb", ProtobufEncoding::Binary)]
            .into_iter()
            .map(|(extension, encoding)| {
                let name = format!("build_info.{extension}");
                (
                    name.clone(),
                    Self { path: name.into(), is_folder: false, origin: MadeFileOrigin::BuildInfo(encoding) },
                )
            })
    }
}

impl fmt::Display for MadeFileOrigin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuildInfo(_) => f.write_str("the workspace's build info"),
            Self::Genrule(id) => write!(f, "the genrule `{id}`"),
        }
    }
}

/// One run of a genrule. It is displayed as `//dir:name` or `//dir:name[bits=32,x=y]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GenruleId {
    /// The name of the genrule's package. `None` for a genrule under `workspace.metadata`.
    pub package: Option<String>,
    /// The folder of the manifest that declares the genrule, relative to the workspace root.
    pub folder: PathBuf,
    /// The genrule's name, which is the last key of its table.
    pub name: String,
    /// The value that each variable of the genrule's `matrix` has in this run.
    pub values: BTreeMap<String, String>,
}

impl fmt::Display for GenruleId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let folder: Vec<_> = self.folder.iter().map(|name| name.to_string_lossy()).collect();
        let values: Vec<_> = self.values.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let values = if values.is_empty() { String::new() } else { format!("[{}]", values.join(",")) };
        f.pad(&format!("//{}:{}{values}", folder.join("/"), self.name))
    }
}
