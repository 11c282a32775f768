//! Searching bytes for any of several strings in one pass.

use std::io::{self, Read, Seek};

/// How much of a stream is read at once.
const CHUNK: u64 = 256 << 10;

/// Strings to search for. The search is Horspool's, for a set: it skips as many bytes as the shortest string allows.
pub(crate) struct MultiStringSearch<'n> {
    needles: Vec<&'n [u8]>,
    /// The length of the shortest needle that is not empty.
    window: usize,
    /// For each byte, how far the window can move on if it ends with that byte.
    skips: [usize; 256],
    /// For each byte, the indices of the needles that start with that byte, the longest needle first.
    by_first_byte: Vec<Vec<usize>>,
}

impl<'n> MultiStringSearch<'n> {
    /// Prepares a search for `needles`. An empty needle is never found.
    pub(crate) fn new(needles: impl IntoIterator<Item = &'n [u8]>) -> Self {
        let needles: Vec<_> = needles.into_iter().collect();
        let window = needles.iter().map(|needle| needle.len()).filter(|length| *length > 0).min().unwrap_or(usize::MAX);
        let mut skips = [window; 256];
        let mut by_first_byte = vec![Vec::new(); 256];
        for (position, needle) in needles.iter().enumerate().filter(|(_, needle)| !needle.is_empty()) {
            by_first_byte[usize::from(needle[0])].push(position);
            for (offset, byte) in needle[..window - 1].iter().enumerate() {
                let skip = &mut skips[usize::from(*byte)];
                *skip = (*skip).min(window - 1 - offset);
            }
        }
        for positions in &mut by_first_byte {
            positions.sort_by_key(|position| std::cmp::Reverse(needles[*position].len()));
        }
        Self { needles, window, skips, by_first_byte }
    }

    /// The offset of the first match in `bytes`, and the index of the longest needle that matches there.
    pub(crate) fn find(&self, bytes: &[u8]) -> Option<(usize, usize)> {
        let last_start = bytes.len().checked_sub(self.window)?;
        let mut start = 0;
        while start <= last_start {
            let candidates = &self.by_first_byte[usize::from(bytes[start])];
            if let Some(position) = candidates.iter().find(|it| bytes[start..].starts_with(self.needles[**it])) {
                return Some((start, *position));
            }
            start += self.skips[usize::from(bytes[start + self.window - 1])];
        }
        None
    }

    /// Whether any needle occurs in the whole of `source`. With few needles this is much faster than [`MultiStringSearch::split`].
    pub(crate) fn are_in(&self, mut source: impl Read + Seek) -> io::Result<bool> {
        let needles = self.needles.iter().filter(|needle| !needle.is_empty());
        let finders: Vec<_> = needles.map(memchr::memmem::Finder::new).collect();
        let Some(longest) = finders.iter().map(|finder| finder.needle().len()).max() else { return Ok(false) };
        let mut bytes = Vec::with_capacity(CHUNK as usize + longest);
        source.rewind()?;
        while (&mut source).take(CHUNK).read_to_end(&mut bytes)? > 0 {
            if finders.iter().any(|finder| finder.find(&bytes).is_some()) {
                return Ok(true);
            }
            // A needle may begin in this chunk and end in the next.
            bytes.drain(..bytes.len().saturating_sub(longest));
        }
        Ok(false)
    }

    /// Streams `source` to `take` in pieces of bounded size, cut at each match. `take` gets the bytes between matches,
    /// and the index of the needle that follows them, if one does.
    pub(crate) fn split(
        &self,
        mut source: impl Read,
        mut take: impl FnMut(&[u8], Option<usize>) -> io::Result<()>,
    ) -> io::Result<()> {
        let longest = self.needles.iter().map(|needle| needle.len()).max().unwrap_or(0);
        let mut bytes = Vec::new();
        loop {
            let has_ended = (&mut source).take(CHUNK).read_to_end(&mut bytes)? < CHUNK as usize;
            // A match that starts later than this may go on in the next chunk.
            let settled = if has_ended { bytes.len() } else { bytes.len().saturating_sub(longest) };
            let mut done = 0;
            while let Some((offset, position)) = self.find(&bytes[done..]).filter(|(offset, _)| done + offset < settled)
            {
                take(&bytes[done..done + offset], Some(position))?;
                done += offset + self.needles[position].len();
            }
            take(&bytes[done..settled.max(done)], None)?;
            if has_ended {
                return Ok(());
            }
            bytes.drain(..settled.max(done));
        }
    }
}

#[cfg(test)]
mod tests {
    proptest::proptest! {
        #[test]
        fn it_finds_what_a_plain_search_does(needles in proptest::collection::vec("[abc]{0,5}", 0..4), text in "[a-d]{0,30}") {
            let found = super::MultiStringSearch::new(needles.iter().map(String::as_bytes)).find(text.as_bytes());
            let longest_at = |start: usize| {
                let matching = needles.iter().filter(|needle| !needle.is_empty() && text[start..].starts_with(*needle));
                Some((start, matching.map(String::len).max()?))
            };
            let found = found.map(|(start, position)| (start, needles[position].len()));
            proptest::prop_assert_eq!(found, (0..text.len()).find_map(longest_at));
        }
    }
}
