//! Many patterns at once, matched one name at a time so that a walk can stop early.
//!
//! Patterns share their common beginnings. So the cost of a name depends on its matches, not on the number of patterns.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::pattern::{Glob, Pattern, Segment};

/// Up to this many globs for one name are simply tried in turn.
const FEW: usize = 8;

/// A trie of patterns. The caller has to handle a pattern that names the root itself.
pub(crate) struct PatternSet {
    /// The nodes of the trie. The first node stands for the root folder.
    states: Vec<TrieNode>,
}

/// A node of the trie: the segments that may come next, each with the index of the state that it leads to.
#[derive(Default)]
struct TrieNode {
    names: BTreeMap<OsString, usize>,
    globs: Vec<(Glob, usize)>,
    any_depth: Option<usize>,
    /// True if a `**` led to this state, so that the state also applies in every folder below.
    repeats: bool,
    /// The index of each pattern that ends here, and whether it takes folders only.
    ends: Vec<(usize, bool)>,
    /// Indices into `globs`, keyed by a text that every match of the glob contains. Empty if there are few globs.
    by_text: HashMap<Vec<u8>, Vec<usize>>,
    /// The lengths of the keys of `by_text`.
    lengths: BTreeSet<usize>,
}

impl PatternSet {
    pub(crate) fn new<'p>(patterns: impl IntoIterator<Item = &'p Pattern>) -> Self {
        let mut states = vec![TrieNode::default()];
        let mut globs = HashMap::new();
        for (index, pattern) in patterns.into_iter().enumerate() {
            let mut at = 0;
            for segment in &pattern.segments {
                let fresh = states.len();
                let state = &mut states[at];
                at = match segment {
                    Segment::Name(name) => *state.names.entry(name.clone()).or_insert(fresh),
                    Segment::AnyDepth => *state.any_depth.get_or_insert(fresh),
                    Segment::Glob(glob) => *globs.entry((at, &glob.text)).or_insert_with(|| {
                        state.globs.push((glob.clone(), fresh));
                        fresh
                    }),
                };
                if at == fresh {
                    states.push(TrieNode { repeats: *segment == Segment::AnyDepth, ..TrieNode::default() });
                }
            }
            states[at].ends.push((index, pattern.folders_only));
        }
        states.iter_mut().filter(|state| state.globs.len() > FEW).for_each(TrieNode::index);
        Self { states }
    }

    /// A cursor at the root folder.
    pub(crate) fn cursor(&self) -> PatternCursor<'_> {
        PatternCursor::at(&self.states, [0].into_iter())
    }
}

impl TrieNode {
    /// Fills `by_text`. Each glob is filed under its rarest literal text, which the fewest other globs contain.
    fn index(&mut self) {
        let texts: Vec<_> = self.globs.iter().map(|(glob, _)| glob.texts()).collect();
        let mut counts = HashMap::<_, usize>::new();
        texts.iter().flatten().for_each(|text| *counts.entry(text).or_default() += 1);
        for (place, own) in texts.iter().enumerate() {
            let rarest = own.iter().min_by_key(|text| counts[text]).cloned().unwrap_or_default();
            self.lengths.insert(rarest.len());
            self.by_text.entry(rarest).or_default().push(place);
        }
    }

    /// Visits the states that `name` leads to. A state may be visited twice.
    fn after(&self, name: &OsStr, visit: &mut impl FnMut(usize)) {
        if let Some(next) = self.names.get(name) {
            visit(*next);
        }
        let mut attempt = |(glob, next): &(Glob, usize)| {
            if glob.matches(name) {
                visit(*next);
            }
        };
        if self.globs.len() <= FEW {
            return self.globs.iter().for_each(attempt);
        }
        let bytes = name.as_encoded_bytes();
        let parts = self.lengths.range(1..).flat_map(|length| bytes.windows(*length)).chain([&[][..]]);
        parts.filter_map(|part| self.by_text.get(part)).flatten().for_each(|place| attempt(&self.globs[*place]));
    }

    fn width(&self) -> usize {
        self.names.len() + self.globs.len()
    }
}

/// How far the patterns of a [`PatternSet`] have come on the way down to one folder.
#[derive(Clone, Default)]
pub(crate) struct PatternCursor<'a> {
    all: &'a [TrieNode],
    /// The states that the folder's entries are tested against.
    here: Vec<usize>,
}

impl<'a> PatternCursor<'a> {
    fn at(all: &'a [TrieNode], reached: impl Iterator<Item = usize>) -> Self {
        let here = reached.flat_map(|at| [Some(at), all[at].any_depth]).flatten();
        let mut here: Vec<_> = here.filter(|at| all[*at].width() > 0).collect();
        here.sort_unstable();
        here.dedup();
        Self { all, here }
    }

    /// The cursor for the subfolder `name`.
    pub(crate) fn enter(&self, name: &OsStr) -> Self {
        let mut reached: Vec<_> = self.here.iter().copied().filter(|at| self.all[*at].repeats).collect();
        self.after(name, |next| reached.push(next));
        Self::at(self.all, reached.into_iter())
    }

    /// The index of each pattern that ends at the entry `name` of the cursor's folder. An index may come twice.
    pub(crate) fn matching(&self, name: &OsStr, is_folder: bool) -> Vec<usize> {
        let mut ends = Vec::<(usize, bool)>::new();
        self.after(name, |next| ends.extend(&self.all[next].ends));
        ends.into_iter().filter(|(_, folders_only)| is_folder || !folders_only).map(|(index, _)| index).collect()
    }

    pub(crate) fn matches(&self, name: &OsStr, is_folder: bool) -> bool {
        let mut matches = false;
        self.after(name, |next| {
            matches |= self.all[next].ends.iter().any(|(_, folders_only)| is_folder || !folders_only)
        });
        matches
    }

    fn after(&self, name: &OsStr, mut visit: impl FnMut(usize)) {
        for at in &self.here {
            self.all[*at].after(name, &mut visit);
        }
    }

    /// Whether nothing below this folder can match.
    pub(crate) fn is_spent(&self) -> bool {
        self.here.is_empty()
    }

    /// Whether a match may lie at any depth.
    pub(crate) fn is_unbounded(&self) -> bool {
        self.states().any(|state| state.repeats)
    }

    /// True if no wildcard applies in this folder, so that only the [`names`](Self::names) can match.
    pub(crate) fn is_literal(&self) -> bool {
        self.states().all(|state| state.globs.is_empty() && !state.repeats)
    }

    /// The number of names and globs that the folder's entries are tested against.
    pub(crate) fn width(&self) -> usize {
        self.states().map(TrieNode::width).sum()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &'a OsStr> {
        self.states().flat_map(|state| state.names.keys()).map(OsString::as_os_str)
    }

    pub(crate) fn globs(&self) -> impl Iterator<Item = &'a Glob> {
        self.states().flat_map(|state| &state.globs).map(|(glob, _)| glob)
    }

    fn states(&self) -> impl Iterator<Item = &'a TrieNode> {
        self.here.iter().map(|at| &self.all[*at])
    }
}

impl Pattern {
    /// True if the pattern matches `path` or a folder above `path`. With a trailing `/`, only a folder above counts.
    pub(crate) fn covers(&self, path: &Path) -> bool {
        let set = PatternSet::new([self]);
        let mut cursor = set.cursor();
        let last = path.iter().count();
        self.is_root()
            || path.iter().zip(1..).any(|(name, depth)| {
                let matches = cursor.matches(name, depth < last);
                cursor = cursor.enter(name);
                matches
            })
    }

    /// True if the pattern can match `path` as a folder, or something below `path`.
    pub(crate) fn reaches_below(&self, path: &Path) -> bool {
        let set = PatternSet::new([self]);
        let cursor = |path: &Path| path.iter().fold(set.cursor(), |cursor, name| cursor.enter(name));
        let as_folder = path.parent().zip(path.file_name());
        !cursor(path).is_spent() || as_folder.is_some_and(|(parent, name)| cursor(parent).matches(name, true))
    }
}
