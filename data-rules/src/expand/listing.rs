//! A folder that globs search. The folder is listed once, and gets an index if many globs search it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, FileType};
use std::io;
use std::path::Path;

use crate::syntax::PatternCursor;

/// The file with which Cargo marks a build folder.
pub(crate) const CACHE_TAG: &str = "CACHEDIR.TAG";

/// Building an index costs about as much as this many searches without an index.
const SEARCHES_PER_INDEX: usize = 32;

pub(crate) type Entries = Vec<(OsString, FileType)>;

pub(crate) struct Listing {
    entries: Entries,
    searches: usize,
    index: Option<NameSuffixIndex>,
}

struct NameSuffixIndex {
    /// A suffix array of the names. Each item is an entry's index and an offset in its name, sorted by the text there.
    suffixes: Vec<(u32, u32)>,
    /// The indices of the entries that are not regular files, and so may lead to deeper folders.
    ways_down: Vec<usize>,
}

/// The entries of a folder. A listing gives their kinds with no `stat`.
pub(crate) fn list(folder: &Path) -> io::Result<Entries> {
    fs::read_dir(folder)?.map(|entry| entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?)))).collect()
}

impl Listing {
    pub(crate) fn of(folder: &Path) -> io::Result<Self> {
        Ok(Self { entries: list(folder)?, searches: 0, index: None })
    }

    /// The entries that `wanted` can match or enter, and any `CACHEDIR.TAG`. The result may hold other entries too.
    pub(crate) fn search(&mut self, wanted: &PatternCursor<'_>) -> Entries {
        let entries = &self.entries;
        self.searches += 1;
        if self.searches <= SEARCHES_PER_INDEX || entries.len() <= wanted.width() * SEARCHES_PER_INDEX {
            return entries.clone();
        }
        let index = self.index.get_or_insert_with(|| NameSuffixIndex::of(entries));
        let holding = |text: &[u8]| {
            let from = &index.suffixes[index.suffixes.partition_point(|at| suffix(entries, *at) < text)..];
            &from[..from.partition_point(|at| suffix(entries, *at).starts_with(text))]
        };
        let mut found: Vec<_> =
            wanted.names().chain([CACHE_TAG.as_ref()]).map(|name| holding(name.as_encoded_bytes())).collect();
        for glob in wanted.globs() {
            match glob.texts().iter().map(|text| holding(text)).min_by_key(|suffixes| suffixes.len()) {
                Some(fewest) => found.push(fewest),
                None => return entries.clone(),
            }
        }
        let mut places: BTreeSet<_> = found.into_iter().flatten().map(|(place, _)| *place as usize).collect();
        if wanted.is_unbounded() {
            places.extend(&index.ways_down);
        }
        places.into_iter().map(|place| entries[place].clone()).collect()
    }
}

impl NameSuffixIndex {
    fn of(entries: &Entries) -> Self {
        let all =
            entries.iter().zip(0..).flat_map(|((name, _), place)| (0..name.len() as u32).map(move |at| (place, at)));
        let mut suffixes: Vec<_> = all.collect();
        suffixes.sort_unstable_by_key(|at| suffix(entries, *at));
        Self { suffixes, ways_down: (0..entries.len()).filter(|place| !entries[*place].1.is_file()).collect() }
    }
}

fn suffix(entries: &Entries, (place, offset): (u32, u32)) -> &[u8] {
    &entries[place as usize].0.as_encoded_bytes()[offset as usize..]
}
