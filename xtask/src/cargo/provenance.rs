//! Noticing that Cargo took a unit for fresh although its sources have changed.
//!
//! Cargo goes by times. So it keeps what another checkout built in a shared build folder, and misses a file that was
//! replaced by an older one.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{Artifact, Build, Cargo};
use crate::cas::{Digest, Hasher, seal, unseal};
use crate::files;

/// In the build folder, which is what checkouts share.
const RECORDS: &str = "runfiles/provenance-v1";

/// What a unit's sources held when it was first seen.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Record {
    compiled: SystemTime,
    workspace: PathBuf,
    content: Digest,
    /// Of the sizes and times, which spare reading the content again.
    stats: Digest,
}

impl Cargo {
    /// The compiler's list for the `artifact` as it is in the build folder now, also for a downloaded package.
    pub(crate) fn dep_info_now(&self, artifact: &Artifact) -> Option<super::DepInfo> {
        self.dep_info_of(artifact, &mut Default::default())
    }

    /// A note on each artifact that was compiled from other sources than these, by its first file.
    pub(crate) fn outdated<'b>(&self, build: &'b Build) -> HashMap<&'b Path, String> {
        let file = self.workspace.build_dir.join(RECORDS);
        let earlier: BTreeMap<PathBuf, Record> =
            fs::read(&file).ok().and_then(|bytes| unseal(&bytes)).unwrap_or_default();
        let (mut records, mut notes) = (earlier.clone(), HashMap::new());
        for (artifact, info) in build.artifacts.iter().filter_map(|built| Some((built, built.dep_info.as_ref()?))) {
            let Ok(compiled) = info.file.metadata().and_then(|found| found.modified()) else { continue };
            let known = earlier.get(&info.file).filter(|known| known.compiled == compiled);
            match (known, self.record_of(artifact, compiled, known)) {
                (_, None) => {}
                (Some(known), Some(now)) if known.content != now.content => {
                    notes.insert(&*artifact.files[0], self.note(artifact, known));
                }
                (_, Some(now)) => _ = records.insert(info.file.clone(), now),
            }
        }
        if records != earlier {
            records.retain(|file, _| file.exists());
            // Without the records, Cargo's word is taken.
            let _ = seal(&records).and_then(|bytes| files::publish(&file, &bytes));
        }
        notes
    }

    /// `None` if a source was edited after it was `compiled`, which Cargo will notice by itself.
    fn record_of(&self, artifact: &Artifact, compiled: SystemTime, known: Option<&Record>) -> Option<Record> {
        let sources = artifact.sources().iter().map(|path| self.workspace.root.join(path));
        let sources: Vec<_> = sources.filter(|path| !self.workspace.is_built(path)).collect();
        let (mut stats, mut content) = (Hasher::default(), Hasher::default());
        for path in &sources {
            let found = path.metadata().ok()?;
            let modified = found.modified().ok().filter(|modified| *modified <= compiled)?;
            stats.text(path).bytes(format!("{} {modified:?} {:?}", found.len(), found.created().ok()));
        }
        let stats = stats.finish();
        if let Some(known) = known.filter(|known| known.stats == stats) {
            return Some(known.clone());
        }
        for path in sources.iter().filter(|path| path.is_file()) {
            content.digest(Digest::of_file(path).ok()?);
        }
        let workspace = known.map_or(&self.workspace.root, |known| &known.workspace).clone();
        Some(Record { compiled, workspace, content: content.finish(), stats })
    }

    fn note(&self, artifact: &Artifact, known: &Record) -> String {
        let (name, package) = (&artifact.name, &artifact.package.name);
        let origin = if known.workspace == self.workspace.root {
            "sources that were since replaced by older files".to_owned()
        } else {
            format!("the sources in {}, which shares this build folder", known.workspace.display())
        };
        format!("`{name}` was compiled from {origin}, and Cargo takes it for fresh; run `cargo clean -p {package}`")
    }
}
