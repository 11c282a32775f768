//! Making a folder of links or copies match a set of runfiles.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use data_rules::{Folder, Node};

use super::form::{self, TreeForm};
use crate::action::{INDEX, REPO_MAPPING, Runfiles};
use crate::files;

enum TreeEntry {
    Link(PathBuf),
    /// A copy of the file at this path.
    Copy(PathBuf),
    Folder(BTreeMap<OsString, TreeEntry>),
    /// A file that the caller writes, and that syncing leaves alone.
    Kept,
}

pub(super) fn sync(runfiles: &Runfiles, tree: &Path, form: TreeForm) -> io::Result<()> {
    let mut top: BTreeMap<_, _> = [INDEX, REPO_MAPPING].map(|name| (name.into(), TreeEntry::Kept)).into();
    for mount in runfiles.all_mounts() {
        let made_below: Vec<_> = runfiles.made.keys().filter_map(|key| key.strip_prefix(&mount.key).ok()).collect();
        top.insert(
            mount.key.clone().into(),
            TreeEntry::of(mount.files.root(), mount.folder.clone(), &made_below, form),
        );
    }
    let mut top = TreeEntry::Folder(top);
    for (key, file) in &runfiles.made {
        *top.entry(key)? = TreeEntry::made(file.clone(), form)?;
    }
    top.apply(tree, tree.symlink_metadata().ok().map(|found| found.file_type()))
}

impl TreeEntry {
    /// The wanted form of a declared `folder`. A wholly declared folder is one link, unless a built file goes in it.
    fn of(folder: &Folder, source: PathBuf, made_below: &[&Path], form: TreeForm) -> Self {
        if form == TreeForm::Links && folder.whole && made_below.is_empty() {
            return Self::Link(source);
        }
        let entry = |(name, node): (&OsString, &Node)| {
            let content = if let Node::Link(link) = node { link.content.as_ref() } else { Some(node) };
            let wanted = match content {
                Some(Node::Folder(inner)) => {
                    let made_below: Vec<_> = made_below.iter().filter_map(|key| key.strip_prefix(name).ok()).collect();
                    Self::of(inner, source.join(name), &made_below, form)
                }
                _ if form == TreeForm::Links => Self::Link(source.join(name)),
                // A dangling link has nothing to copy.
                _ => content.map(|_| Self::Copy(source.join(name)))?,
            };
            Some((name.clone(), wanted))
        };
        Self::Folder(folder.entries.iter().filter_map(entry).collect())
    }

    /// The wanted form of a built file, or of a generated file or folder.
    fn made(source: PathBuf, form: TreeForm) -> io::Result<Self> {
        Ok(match form {
            TreeForm::Links => Self::Link(source),
            TreeForm::Copies if source.is_dir() => {
                let names = files::names_in(&source)?.into_iter().filter(|name| source.join(name).exists());
                let entries = names.map(|name| Self::made(source.join(&name), form).map(|wanted| (name, wanted)));
                Self::Folder(entries.collect::<io::Result<_>>()?)
            }
            TreeForm::Copies => Self::Copy(source),
        })
    }

    fn entry(&mut self, key: &Path) -> io::Result<&mut Self> {
        key.iter().try_fold(self, |wanted, name| match wanted {
            Self::Folder(entries) => {
                Ok(entries.entry(name.to_owned()).or_insert_with(|| Self::Folder(BTreeMap::new())))
            }
            _ => Err(io::Error::other(format!("a declared file stands where {} needs a folder", key.display()))),
        })
    }

    /// Makes `path` match `self`. `found` is the type of what is there. No link in the tree is ever followed.
    fn apply(&self, path: &Path, found: Option<fs::FileType>) -> io::Result<()> {
        let clear = || found.map_or(Ok(()), |_| files::remove(path));
        let is_file = found.is_some_and(|kind| kind.is_file());
        match self {
            Self::Kept => Ok(()),
            Self::Link(target) if found.is_some() && fs::read_link(path).is_ok_and(|text| text == *target) => Ok(()),
            Self::Link(target) => clear().and_then(|()| files::symlink(target, path)),
            Self::Copy(source) if is_file && form::is_same(source, path).unwrap_or(false) => Ok(()),
            Self::Copy(source) => clear().and_then(|()| form::copy(source, path)),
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
