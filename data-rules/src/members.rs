//! The files that entries name in an archive. They are known only once it has been fetched.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use crate::cursor::PatternSet;
use crate::declared::{ArrayId, Declared, Entry, Subject};
use crate::diagnostics::{Diagnostics, Problem};
use crate::disk::Disk;
use crate::exclude::{remove_matches, remove_tree};
use crate::expand::too_many;
use crate::links::settle;
use crate::pattern::Pattern;
use crate::settings::{Settings, undeclared_location};
use crate::walk::{Purpose, walk_each};
use crate::{ArchiveUse, FileTree, Rules, suggest};

/// An entry that names an archive, with what is taken out of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Selection {
    pub(crate) archive: String,
    pub(crate) array: ArrayId,
    /// Among the array's positive entries.
    pub(crate) index: usize,
    /// Arrays that name it through a filegroup, and have `!` patterns for its archive.
    pub(crate) filters: Vec<ArrayId>,
    /// What their `!` filegroups name in its archive.
    pub(crate) unwanted: Vec<Selection>,
}

impl Selection {
    pub(crate) fn entry<'a>(&self, declared: &'a Declared) -> &'a Entry {
        &declared.arrays[self.array.0].included[self.index]
    }

    pub(crate) fn pattern<'a>(&self, declared: &'a Declared) -> &'a Pattern {
        match &self.entry(declared).subject {
            Subject::InArchive(_, pattern) => pattern,
            _ => unreachable!("a selection is made only of an entry that names an archive"),
        }
    }

    /// Whether it can bring `path` or something below it, as far as the entries alone tell.
    pub(crate) fn may_hold(&self, declared: &Declared, path: &Path) -> bool {
        let mut excluded =
            self.filters.iter().chain([&self.array]).flat_map(|id| declared.arrays[id.0].excluded_in(&self.archive));
        let pattern = self.pattern(declared);
        (pattern.covers(path) || pattern.reaches_below(path)) && !excluded.any(|pattern| pattern.covers(path))
    }
}

/// An archive on disk, with what has been walked of it.
pub(crate) struct Fetched {
    disk: Disk,
    done: HashMap<Selection, (FileTree, Diagnostics)>,
    /// The `!` patterns of an array for the archive of this name.
    excluded: HashMap<(ArrayId, String), PatternSet>,
}

impl Rules {
    /// The files that `wanted` names, from the top of its archive, which is now in `folder`.
    ///
    /// A symlink that dangles, loops, or leads to a folder around it or out of the archive is
    /// kept with no content.
    pub fn expand_archive(&self, wanted: &ArchiveUse, folder: &Path) -> Result<FileTree, Diagnostics> {
        let root = crate::disk::canonical(folder).unwrap_or_else(|_| folder.to_owned());
        let mut expander = self.expander();
        let limit = expander.limit;
        let fetched = expander.fetched.entry(root.clone());
        let fetched = fetched.or_insert_with(|| Fetched {
            disk: Disk::of_archive(root),
            done: HashMap::new(),
            excluded: HashMap::new(),
        });
        let (mut files, mut errors) = (FileTree::default(), Diagnostics::default());
        for selection in &wanted.selections {
            files.merge(&fetched.select(&self.declared, selection, limit, &mut errors));
        }
        if wanted.with_link_targets {
            (files, _) = settle(&fetched.disk, &files, &FileTree::default());
        }
        for (path, id) in &wanted.locations {
            if errors.is_empty() && !path.as_os_str().is_empty() && files.get(path).is_none() {
                let entry = &self.declared.arrays[id.0].included[0];
                errors.push(match fetched.disk.root.join(path).exists() {
                    true => undeclared_location(entry).at(&entry.span),
                    false => Problem::new(format!("`{}` matches nothing", entry.text)).at(&entry.span),
                });
            }
        }
        errors.or(files)
    }
}

impl Fetched {
    fn select(&mut self, declared: &Declared, selection: &Selection, limit: usize, all: &mut Diagnostics) -> FileTree {
        if let Some((files, errors)) = self.done.get(selection) {
            all.extend(errors.clone());
            return files.clone();
        }
        let (entry, pattern) = (selection.entry(declared), selection.pattern(declared));
        let key = |id: &ArrayId| (*id, selection.archive.clone());
        for id in selection.filters.iter().chain([&selection.array]) {
            let patterns = declared.arrays[id.0].excluded_in(&selection.archive);
            self.excluded.entry(key(id)).or_insert_with(|| PatternSet::new(patterns));
        }
        let excluded = &self.excluded[&key(&selection.array)];
        let mut found = walk_each(&mut self.disk, &[pattern], excluded, Purpose::Data, limit).remove(0);
        if found.count > limit {
            found.problems.push(too_many(limit));
        } else if !found.matched && found.problems.is_empty() {
            let help = suggest::for_missing(&self.disk.root, "the archive", &entry.text, pattern);
            found.problems.push(Problem::new(format!("`{}` matches nothing", entry.text)).maybe_help(help));
        }
        let mut errors = Diagnostics::default();
        for problem in found.problems {
            errors.push(problem.at(&entry.span));
        }
        let mut files = found.files;
        for id in &selection.filters {
            remove_matches(&mut files, &self.excluded[&key(id)]);
        }
        for unwanted in &selection.unwanted {
            let unwanted = self.select(declared, unwanted, limit, &mut errors);
            remove_tree(&mut files, &unwanted);
        }
        all.extend(errors.clone());
        self.done.insert(selection.clone(), (files.clone(), errors));
        files
    }
}

impl Settings<'_> {
    /// Groups selections by their archives, which must be available on the platform.
    pub(crate) fn archive_uses(&mut self, selections: &BTreeSet<Selection>) -> Vec<ArchiveUse> {
        let mut by_name = BTreeMap::<&str, Vec<Selection>>::new();
        for selection in selections {
            by_name.entry(&selection.archive).or_default().push(selection.clone());
        }
        let mut uses = Vec::new();
        for (name, selections) in by_name {
            if let Some(archive) = self.archive(name) {
                uses.push(ArchiveUse { archive, selections, locations: Vec::new(), with_link_targets: true });
                continue;
            }
            let problem = Problem::new(format!("the archive `{name}` has no `urls` for {}", self.platform.triple()))
                .help("give it a `target` table for this platform, or name it in a `target` table only");
            for selection in selections {
                self.errors.push(problem.clone().at(&selection.entry(&self.rules.declared).span));
            }
        }
        uses
    }
}

/// Notes that the `$(location)` in the array `id` must turn out to be among an archive's files.
pub(crate) fn expect_location(uses: &mut [ArchiveUse], archive: &str, path: PathBuf, id: ArrayId) {
    if let Some(wanted) = uses.iter_mut().find(|wanted| wanted.archive.name == archive) {
        wanted.locations.push((path, id));
    }
}
