//! Bazel's runfiles manifest: a line `key target` for each file.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::key::{self, Key};

pub(crate) struct Manifest(BTreeMap<Vec<u8>, PathBuf>);

impl Manifest {
    pub(crate) fn parse(text: &[u8]) -> Self {
        Self(text.split(|&byte| byte == b'\n').filter_map(line).collect())
    }

    /// The real path for `key`. It comes from the entry for `key`, from entries below it, or from an entry above it.
    pub(crate) fn resolve(&self, key: &Key) -> Option<PathBuf> {
        if let Some(target) = self.0.get(key.as_bytes()) {
            return Some(target.clone());
        }
        self.folder(key.as_bytes())
            .or_else(|| key.splits().find_map(|(folder, rest)| Some(key::under(self.0.get(folder)?, key::parts(rest)))))
    }

    /// Guesses the real path of a `key` that is not listed, from the nearest folder above it that has entries.
    pub(crate) fn extrapolate(&self, key: &Key) -> Option<PathBuf> {
        key.splits().find_map(|(folder, rest)| Some(key::under(&self.folder(folder)?, key::parts(rest))))
    }

    /// Derives the real path of `folder` from an entry below it. Built files are not stored with the sources, so
    /// this trusts the entry whose target repeats most of the folder's runfiles path.
    fn folder(&self, folder: &[u8]) -> Option<PathBuf> {
        let prefix = [folder, b"/"].concat();
        let depth = key::parts(folder).count();
        let mut best: Option<(usize, PathBuf)> = None;
        for (entry, target) in self.0.range(prefix.clone()..) {
            let Some(rest) = entry.strip_prefix(&prefix[..]) else {
                break;
            };
            let below = key::parts(rest).count();
            let shared = key::parts(entry)
                .rev()
                .zip(target.iter().rev())
                .take_while(|(part, name)| *part == name.as_encoded_bytes())
                .count();
            if shared >= below && best.as_ref().map_or(true, |(most, _)| shared - below > *most) {
                best = Some((shared - below, target.ancestors().nth(below)?.into()));
                // No entry can match more, because the first part of a runfiles path names no real folder.
                if shared - below + 1 >= depth {
                    break;
                }
            }
        }
        best.map(|(_, path)| path)
    }
}

/// Parses a line into its key and target. A leading space marks a line with escapes. A line without a target
/// gives `None`: Bazel writes such a line for an empty file that exists nowhere.
fn line(line: &[u8]) -> Option<(Vec<u8>, PathBuf)> {
    let escaped = line.strip_prefix(b" ");
    let line = escaped.unwrap_or(line);
    let space = line.iter().position(|&byte| byte == b' ')?;
    let read = |field: &[u8]| match escaped {
        Some(_) => unescape(field),
        None => field.to_vec(),
    };
    let target = read(&line[space + 1..]);
    (!target.is_empty()).then(|| (read(&line[..space]), key::os_string(&target).into()))
}

/// Undoes `\s`, `\n` and `\b` in one pass, so that `\bn` is a backslash and an `n`.
pub(crate) fn unescape(mut text: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(text.len());
    loop {
        let (byte, rest) = match text {
            [] => return plain,
            [b'\\', b's', rest @ ..] => (b' ', rest),
            [b'\\', b'n', rest @ ..] => (b'\n', rest),
            [b'\\', b'b', rest @ ..] => (b'\\', rest),
            [byte, rest @ ..] => (*byte, rest),
        };
        plain.push(byte);
        text = rest;
    }
}
