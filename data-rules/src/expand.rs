//! Turns an array into files and programs, once.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use crate::declared::{Array, ArrayId, Declared, Entry, Subject};
use crate::diagnostics::{Diagnostics, Problem};
use crate::disk::Disk;
use crate::members::{Fetched, Selection};
use crate::pattern::{Cursor, Pattern};
use crate::walk::{Purpose, walk};
use crate::{FileTree, Folder, GenruleId, Layout, MadeFile, Node, TargetId, suggest};

pub(crate) struct Expander {
    pub(crate) disk: Disk,
    pub(crate) limit: usize,
    /// By their canonical folders.
    pub(crate) fetched: HashMap<PathBuf, Fetched>,
    done: HashMap<ArrayId, Arc<Expansion>>,
}

/// What an array holds.
#[derive(Default)]
pub(crate) struct Expansion {
    pub(crate) all: Data,
    /// What each of [`Array::included`] gave.
    pub(crate) entries: Vec<Data>,
    pub(crate) errors: Diagnostics,
}

#[derive(Clone, Default)]
pub(crate) struct Data {
    pub(crate) files: FileTree,
    pub(crate) programs: BTreeSet<TargetId>,
    pub(crate) made: BTreeSet<MadeFile>,
    pub(crate) archives: BTreeSet<Selection>,
    /// At least the number of files, so that they seldom have to be counted.
    at_most: usize,
}

impl Data {
    /// Returns false if that makes more than `limit` files.
    pub(crate) fn add(&mut self, other: &Data, limit: usize) -> bool {
        self.files.merge(&other.files);
        self.programs.extend(other.programs.iter().cloned());
        self.made.extend(other.made.iter().cloned());
        self.archives.extend(other.archives.iter().cloned());
        self.at_most += other.at_most;
        if self.at_most > limit {
            self.at_most = self.files.file_count();
        }
        self.at_most <= limit
    }
}

impl Expander {
    pub(crate) fn new(layout: &Layout, limit: usize) -> Self {
        Self { disk: Disk::new(layout), limit, fetched: HashMap::new(), done: HashMap::new() }
    }

    /// Expands `data`, `srcs` or the argument of `$(location)`.
    pub(crate) fn data(&mut self, declared: &Declared, id: ArrayId) -> Arc<Expansion> {
        self.expand(declared, id, Purpose::Data)
    }

    /// Expands `hidden` into absolute, physical paths.
    pub(crate) fn hidden(&mut self, declared: &Declared, id: ArrayId) -> Arc<Expansion> {
        self.expand(declared, id, Purpose::Hidden)
    }

    fn expand(&mut self, declared: &Declared, id: ArrayId, purpose: Purpose) -> Arc<Expansion> {
        if let Some(done) = self.done.get(&id) {
            return Arc::clone(done);
        }
        let array = &declared.arrays[id.0];
        let mut out = Expansion::default();
        let excluded = Cursor::new(array.excluded_patterns());
        let excludes_root = array.excluded_patterns().any(Pattern::is_root);
        let unwanted = self.excluded_labels(declared, array, &mut out.errors);
        for (index, entry) in array.included.iter().enumerate() {
            let mut data = Data::default();
            match &entry.subject {
                Subject::Paths(_) if excludes_root => {}
                Subject::Paths(pattern) => {
                    let found = walk(&mut self.disk, pattern, &excluded, purpose, self.limit);
                    if found.count > self.limit {
                        out.errors.push(too_many(self.limit).at(&entry.span));
                        break;
                    }
                    if purpose == Purpose::Data && !found.matched && found.problems.is_empty() {
                        out.errors.push(self.no_match(declared, array, entry, pattern).at(&entry.span));
                    }
                    for problem in found.problems {
                        out.errors.push(problem.at(&entry.span));
                    }
                    (data.files, data.at_most) = (found.files, found.count);
                }
                Subject::Filegroup(group) => {
                    let group = self.data(declared, *group);
                    out.errors.extend(group.errors.clone());
                    data = group.all.clone();
                    let kept = without_matches(&data.files.root, &excluded);
                    data.files.root = kept.filter(|_| !excludes_root).unwrap_or_default();
                }
                Subject::Program(program) => _ = data.programs.insert(program.clone()),
                Subject::Made(file) => _ = data.made.insert(file.clone()),
                Subject::Genrule(outs) => data.made.extend(outs.iter().cloned()),
                Subject::InArchive(archive, _) => {
                    let archive = archive.clone();
                    data.archives.insert(Selection {
                        archive,
                        array: id,
                        index,
                        filters: Vec::new(),
                        unwanted: Vec::new(),
                    });
                }
            }
            data.archives = data.archives.into_iter().filter_map(|own| narrow(own, id, array, &unwanted)).collect();
            if !unwanted.files.is_empty() {
                data.files.root = without_tree(&data.files.root, &unwanted.files.root).unwrap_or_default();
            }
            data.programs.retain(|program| !unwanted.programs.contains(program));
            data.made.retain(|file| !unwanted.made.contains(file));
            if !out.all.add(&data, self.limit) {
                out.errors.push(too_many(self.limit).at(&entry.span));
                out.all = Data::default();
                break;
            }
            out.entries.push(data);
        }
        let out = Arc::new(out);
        self.done.insert(id, Arc::clone(&out));
        out
    }

    /// What the `!` entries that name filegroups, programs and made files stand for.
    fn excluded_labels(&mut self, declared: &Declared, array: &Array, errors: &mut Diagnostics) -> Data {
        let mut unwanted = Data::default();
        for entry in &array.excluded {
            match &entry.subject {
                Subject::Paths(_) | Subject::InArchive(..) => {}
                Subject::Genrule(outs) => unwanted.made.extend(outs.iter().cloned()),
                Subject::Program(program) => _ = unwanted.programs.insert(program.clone()),
                Subject::Made(file) => _ = unwanted.made.insert(file.clone()),
                Subject::Filegroup(group) => {
                    let group = self.data(declared, *group);
                    errors.extend(group.errors.clone());
                    unwanted.add(&group.all, usize::MAX);
                }
            }
        }
        unwanted
    }

    fn no_match(&self, declared: &Declared, array: &Array, entry: &Entry, pattern: &Pattern) -> Problem {
        let maker = declared.runs.iter().find(|(_, run)| run.outs.iter().any(|out| pattern.covers(&out.path)));
        let help = maker.map(|(id, _)| {
            let label = GenruleId { values: Default::default(), ..id.clone() };
            format!("only a label names outs: write `{label}` for all of that genrule's, or `:PATH` for one")
        });
        let help = help
            .or_else(|| suggest::for_missing(&self.disk.root, "the workspace", &entry.text, pattern))
            .or_else(|| {
                let pruned = pattern.literal().is_none() && !array.excluded.is_empty();
                pruned.then(|| "folders that a `!` pattern takes out are not searched".to_owned())
            });
        Problem::new(format!("`{}` matches nothing", entry.text)).maybe_help(help)
    }
}

pub(crate) fn too_many(limit: usize) -> Problem {
    let digits = limit.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    Problem::new(format!("more than {} files are declared for one target", groups.join(",")))
        .help("name less, take folders out with `!`, or keep the files outside and use `host-paths`")
}

/// Applies the `!` entries of an array to a selection that it holds.
fn narrow(mut selection: Selection, id: ArrayId, array: &Array, unwanted: &Data) -> Option<Selection> {
    if array.excluded_in(&selection.archive).any(Pattern::is_root) {
        return None;
    }
    if selection.array != id && array.excluded_in(&selection.archive).next().is_some() {
        selection.filters.push(id);
    }
    selection.unwanted.extend(unwanted.archives.iter().filter(|other| other.archive == selection.archive).cloned());
    Some(selection)
}

pub(crate) fn without_matches(folder: &Arc<Folder>, excluded: &Cursor<'_>) -> Option<Arc<Folder>> {
    if excluded.is_spent() {
        return Some(Arc::clone(folder));
    }
    filter(folder, folder.whole, |name, node| match node.folder() {
        inner if excluded.matches(name, inner.is_some()) => None,
        Some(inner) => Some(node.with_folder(without_matches(inner, &excluded.enter(name))?)),
        None => Some(node.clone()),
    })
}

pub(crate) fn without_tree(folder: &Arc<Folder>, unwanted: &Folder) -> Option<Arc<Folder>> {
    filter(folder, folder.whole && !unwanted.whole, |name, node| {
        let Some(unwanted) = unwanted.entries.get(name) else {
            return Some(node.clone());
        };
        Some(node.with_folder(without_tree(node.folder()?, unwanted.folder()?)?))
    })
}

/// Maps a folder's entries. Without `keep_empty`, a folder that loses them all is gone.
fn filter(
    folder: &Folder,
    keep_empty: bool,
    keep: impl Fn(&std::ffi::OsStr, &Node) -> Option<Node>,
) -> Option<Arc<Folder>> {
    let kept = folder.entries.iter().filter_map(|(name, node)| Some((name.clone(), keep(name, node)?)));
    let mut kept = Folder { entries: kept.collect(), whole: false };
    kept.whole = folder.whole
        && kept.entries.len() == folder.entries.len()
        && kept.entries.values().filter_map(Node::folder).all(|inner| inner.whole);
    (keep_empty || !kept.entries.is_empty()).then(|| Arc::new(kept))
}
