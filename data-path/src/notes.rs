//! Tells the test runner about failed lookups, so that its report can say what to declare.

use std::collections::HashSet;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use crate::key::Key;

pub(crate) struct Notes {
    pub(crate) file: PathBuf,
    written: Mutex<HashSet<Key>>,
}

impl Notes {
    pub(crate) fn new(file: PathBuf) -> Self {
        let written = Mutex::default();
        Self { file, written }
    }

    pub(crate) fn missed(&self, key: &Key) {
        let mut written = self.written.lock().unwrap_or_else(PoisonError::into_inner);
        if key.is_root() || !written.insert(key.clone()) {
            return;
        }
        // One appending write keeps the records of several processes apart. A note is only a
        // hint, so losing it must not change what the caller is told.
        let record = [key.as_bytes(), b"\0"].concat();
        let file = OpenOptions::new().create(true).append(true).open(&self.file);
        let _ = file.and_then(|mut file| file.write(&record));
    }
}
