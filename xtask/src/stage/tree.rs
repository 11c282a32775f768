//! Making a folder of links match a set of runfiles.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use data_rules::{Folder, Node};

use super::{INDEX, REPO_MAPPING, Runfiles};
use crate::files;

enum Wanted {
    Link(PathBuf),
    Folder(BTreeMap<OsString, Wanted>),
    /// A file that the caller writes.
    Kept,
}

pub(super) fn sync(runfiles: &Runfiles, tree: &Path) -> io::Result<()> {
    let mut top: BTreeMap<_, _> = [INDEX, REPO_MAPPING].map(|name| (name.into(), Wanted::Kept)).into();
    for mount in &runfiles.mounts {
        let made_below: Vec<_> = runfiles.made.keys().filter_map(|key| key.strip_prefix(&mount.key).ok()).collect();
        top.insert(mount.key.clone().into(), Wanted::of(mount.files.root(), mount.folder.clone(), &made_below));
    }
    let mut top = Wanted::Folder(top);
    for (key, file) in &runfiles.made {
        *top.entry(key)? = Wanted::Link(file.clone());
    }
    top.apply(tree, tree.symlink_metadata().ok().map(|found| found.file_type()))
}

impl Wanted {
    /// A wholly declared folder is one link, unless a built file has to stand inside it.
    fn of(folder: &Folder, source: PathBuf, made_below: &[&Path]) -> Self {
        if folder.whole && made_below.is_empty() {
            return Self::Link(source);
        }
        let entry = |(name, node): (&OsString, &Node)| {
            let content = if let Node::Link(link) = node { link.content.as_ref() } else { Some(node) };
            let wanted = match content {
                Some(Node::Folder(inner)) => {
                    let made_below: Vec<_> = made_below.iter().filter_map(|key| key.strip_prefix(name).ok()).collect();
                    Self::of(inner, source.join(name), &made_below)
                }
                _ => Self::Link(source.join(name)),
            };
            (name.clone(), wanted)
        };
        Self::Folder(folder.entries.iter().map(entry).collect())
    }

    fn entry(&mut self, key: &Path) -> io::Result<&mut Self> {
        key.iter().try_fold(self, |wanted, name| match wanted {
            Self::Folder(entries) => {
                Ok(entries.entry(name.to_owned()).or_insert_with(|| Self::Folder(BTreeMap::new())))
            }
            _ => Err(io::Error::other(format!("a declared file stands where {} needs a folder", key.display()))),
        })
    }

    /// Makes `path` match, given what kind of thing is there now. No link in the tree is ever followed.
    fn apply(&self, path: &Path, found: Option<fs::FileType>) -> io::Result<()> {
        let clear = || found.map_or(Ok(()), |_| files::remove(path));
        match self {
            Self::Kept => Ok(()),
            Self::Link(target) if found.is_some() && fs::read_link(path).is_ok_and(|text| text == *target) => Ok(()),
            Self::Link(target) => clear().and_then(|()| files::symlink(target, path)),
            Self::Folder(entries) => {
                let mut present = BTreeMap::new();
                if found.is_some_and(|kind| kind.is_dir()) {
                    for entry in fs::read_dir(path)? {
                        let entry = entry?;
                        present.insert(entry.file_name(), entry.file_type()?);
                    }
                } else {
                    clear().and_then(|()| fs::create_dir(path))?;
                }
                for name in present.keys().filter(|name| !entries.contains_key(*name)) {
                    files::remove(&path.join(name))?;
                }
                entries.iter().try_for_each(|(name, wanted)| wanted.apply(&path.join(name), present.get(name).copied()))
            }
        }
    }
}
