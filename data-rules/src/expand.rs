//! Turns an array into files and programs, once.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use crate::cursor::PatternSet;
use crate::declared::{Array, ArrayId, Declared, Entry, Subject, filegroups_in};
use crate::diagnostics::{Diagnostics, Problem};
use crate::disk::Disk;
use crate::exclude::Exclusions;
use crate::members::{Fetched, Selection};
use crate::pattern::Pattern;
use crate::walk::{Found, Purpose, walk_each};
use crate::{FileTree, GenruleId, Layout, MadeFile, TargetId, suggest};

pub(crate) struct Expander {
    pub(crate) disk: Disk,
    pub(crate) limit: usize,
    /// By their canonical folders.
    pub(crate) fetched: HashMap<PathBuf, Fetched>,
    done: HashMap<ArrayId, Arc<Expansion>>,
    /// What the patterns of an array match, until it is expanded. See [`Expander::walk_ahead`].
    walked: HashMap<ArrayId, Vec<Found>>,
    /// See [`Expander::filegroup`].
    pub(crate) filegroups: HashMap<ArrayId, Arc<Expansion>>,
    /// See [`Expander::own_part`].
    pub(crate) own_parts: HashMap<ArrayId, Arc<Expansion>>,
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

impl Expansion {
    /// Adds what an entry gave. Returns false, and holds nothing, if that makes more than `limit` files.
    pub(crate) fn push(&mut self, data: Data, entry: &Entry, limit: usize) -> bool {
        let fits = self.all.add(&data, limit);
        if fits {
            self.entries.push(data);
        } else {
            self.errors.push(too_many(limit).at(&entry.span));
            self.all = Data::default();
        }
        fits
    }
}

impl Data {
    /// The programs or made files that a label names by itself.
    pub(crate) fn of_label(subject: &Subject) -> Self {
        let mut data = Self::default();
        match subject {
            Subject::Program(program) => _ = data.programs.insert(program.clone()),
            Subject::Made(file) => _ = data.made.insert(file.clone()),
            Subject::Genrule(outs) => data.made.extend(outs.iter().cloned()),
            Subject::Paths(_) | Subject::Filegroup(_) | Subject::InArchive(..) => {}
        }
        data
    }

    /// Adds the smaller of the two to the larger.
    pub(crate) fn union(self, other: Self) -> Self {
        let size =
            |data: &Self| data.at_most.saturating_add(data.programs.len() + data.made.len() + data.archives.len());
        let (mut larger, smaller) = if size(&self) < size(&other) { (other, self) } else { (self, other) };
        larger.add(&smaller, usize::MAX);
        larger
    }

    /// Returns false if that makes more than `limit` files.
    pub(crate) fn add(&mut self, other: &Data, limit: usize) -> bool {
        self.files.merge(&other.files);
        self.programs.extend(other.programs.iter().cloned());
        self.made.extend(other.made.iter().cloned());
        self.archives.extend(other.archives.iter().cloned());
        self.at_most = self.at_most.saturating_add(other.at_most);
        if self.at_most > limit {
            self.at_most = self.files.file_count();
        }
        self.at_most <= limit
    }
}

impl Expander {
    pub(crate) fn new(layout: &Layout, limit: usize) -> Self {
        let [done, filegroups, own_parts] = Default::default();
        Self {
            disk: Disk::new(layout),
            limit,
            fetched: HashMap::new(),
            walked: HashMap::new(),
            done,
            filegroups,
            own_parts,
        }
    }

    /// Expands `data`, a genrule's `srcs` or `tools`, or the argument of `$(location)`.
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
        self.walk_ahead(declared, filegroups_in(&declared.arrays[id.0].included));
        let (entries, errors) = self.own_entries(declared, id, purpose);
        let (mut out, limit) = (Expansion { errors, ..Expansion::default() }, self.limit);
        let mut filegroup = |group, errors: &mut Diagnostics| {
            let group = self.filegroup(declared, group);
            errors.extend(group.errors.clone());
            group.all.clone()
        };
        let exclusions = Exclusions::of(declared, id, |group| filegroup(group, &mut out.errors));
        for (entry, mut data) in declared.arrays[id.0].included.iter().zip(entries) {
            if let Subject::Filegroup(group) = entry.subject {
                data = filegroup(group, &mut out.errors);
                exclusions.apply(&mut data);
            } else {
                exclusions.apply_labels(&mut data);
            }
            if !out.push(data, entry, limit) {
                break;
            }
        }
        Arc::clone(self.done.entry(id).or_insert(Arc::new(out)))
    }

    /// Walks for several arrays of data and their filegroups at once, so that their globs can share walks.
    pub(crate) fn walk_ahead(&mut self, declared: &Declared, arrays: impl Iterator<Item = ArrayId>) {
        let (mut waiting, mut found) = (Vec::from_iter(arrays), BTreeSet::new());
        while let Some(id) = waiting.pop() {
            let is_known =
                self.done.contains_key(&id) || self.own_parts.contains_key(&id) || self.walked.contains_key(&id);
            if !is_known && found.insert(id) {
                waiting.extend(filegroups_in(&declared.arrays[id.0].included));
            }
        }
        found.retain(|id| declared.arrays[id.0].excluded_patterns().next().is_none());
        let patterns = |id: &ArrayId| declared.arrays[id.0].included.iter().filter_map(Entry::pattern);
        let all: Vec<_> = found.iter().flat_map(patterns).collect();
        let mut walked = walk_each(&mut self.disk, &all, &PatternSet::new([]), Purpose::Data, self.limit).into_iter();
        self.walked.extend(found.iter().map(|id| (*id, walked.by_ref().take(patterns(id).count()).collect())));
    }

    /// What each of [`Array::included`] gives, less the matches of the `!` patterns. A filegroup gives nothing yet.
    pub(crate) fn own_entries(
        &mut self,
        declared: &Declared,
        id: ArrayId,
        purpose: Purpose,
    ) -> (Vec<Data>, Diagnostics) {
        let array = &declared.arrays[id.0];
        let excludes_root = array.excluded_patterns().any(Pattern::is_root);
        let patterns: Vec<_> = array.included.iter().filter_map(Entry::pattern).filter(|_| !excludes_root).collect();
        let excluded = PatternSet::new(array.excluded_patterns());
        let walk = || walk_each(&mut self.disk, &patterns, &excluded, purpose, self.limit);
        let mut walked = self.walked.remove(&id).unwrap_or_else(walk).into_iter();
        let (mut entries, mut errors) = (Vec::new(), Diagnostics::default());
        for (index, entry) in array.included.iter().enumerate() {
            let mut data = Data::of_label(&entry.subject);
            if let Subject::InArchive(archive, _) = &entry.subject {
                let archive = archive.clone();
                data.archives.insert(Selection {
                    archive,
                    array: id,
                    index,
                    filters: Vec::new(),
                    unwanted: Vec::new(),
                });
            } else if let Some(pattern) = entry.pattern()
                && let Some(found) = walked.next()
            {
                if found.count > self.limit {
                    errors.push(too_many(self.limit).at(&entry.span));
                    break;
                }
                if purpose == Purpose::Data {
                    if !found.matched && found.problems.is_empty() {
                        errors.push(self.no_match(declared, array, entry, pattern).at(&entry.span));
                    }
                    found.problems.into_iter().for_each(|problem| errors.push(problem.at(&entry.span)));
                }
                (data.files, data.at_most) = (found.files, found.count);
            }
            entries.push(data);
        }
        (entries, errors)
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
