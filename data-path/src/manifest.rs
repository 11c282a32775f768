//! Bazel's runfiles manifest: a line `key target` for each file.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::key::{self, Key};

pub(crate) struct Manifest(BTreeMap<Vec<u8>, PathBuf>);

impl Manifest {
    pub(crate) fn parse(text: &[u8]) -> Self {
        Self(text.split(|&byte| byte == b'\n').filter_map(line).collect())
    }

    /// Where `key` would be: its own entry, a folder of entries, or a place under a folder's entry.
    pub(crate) fn resolve(&self, key: &Key) -> Option<PathBuf> {
        if let Some(target) = self.0.get(key.as_bytes()) {
            return Some(target.clone());
        }
        self.folder(key.as_bytes())
            .or_else(|| key.splits().find_map(|(folder, rest)| Some(key::under(self.0.get(folder)?, key::parts(rest)))))
    }

    /// Where `key` would be if it stood with the nearest entries around it.
    pub(crate) fn extrapolate(&self, key: &Key) -> Option<PathBuf> {
        key.splits().find_map(|(folder, rest)| Some(key::under(&self.folder(folder)?, key::parts(rest))))
    }

    /// Derives a folder from an entry below it. A built file lives away from the sources, so the
    /// entry whose target repeats most of the folder's own path is believed.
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
                // No entry can do better: the first part is not the name of a real folder.
                if shared - below + 1 >= depth {
                    break;
                }
            }
        }
        best.map(|(_, path)| path)
    }
}

/// A leading space marks a line with escapes. Bazel writes a line with no target for an empty
/// file that exists nowhere; it has no path to give.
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
