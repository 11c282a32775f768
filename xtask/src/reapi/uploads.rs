//! Uploading the inputs of many concurrent actions, so that no blob is sent twice.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use super::blobs::InMemoryBlobs;
use super::client::{Client, Fault};
use crate::cas::BlobId;

/// All that an action needs on the server.
#[derive(Default)]
pub(crate) struct ActionBlobs {
    pub(crate) root: Option<BlobId>,
    pub(crate) made: InMemoryBlobs,
    pub(crate) files: HashMap<BlobId, PathBuf>,
}

/// For each blob, whether its upload succeeded. The first action that needs a blob uploads it.
#[derive(Default)]
pub(super) struct UploadOutcomes(Mutex<HashMap<BlobId, Arc<OnceLock<bool>>>>);

impl UploadOutcomes {
    /// Uploads the blobs that no other action has claimed. Waits for the rest, and sends any whose upload failed.
    pub(super) fn share(&self, client: &Client, inputs: &ActionBlobs) -> Result<(), Fault> {
        let outcome = Arc::new(OnceLock::new());
        let mut own = BTreeSet::new();
        let mut others = Vec::new();
        let mut claims = self.0.lock().expect("nothing panics under this lock");
        for blob in inputs.blobs() {
            match claims.entry(blob).or_insert_with(|| Arc::clone(&outcome)) {
                claim if Arc::ptr_eq(claim, &outcome) => _ = own.insert(blob),
                claim => others.push((blob, Arc::clone(claim))),
            }
        }
        drop(claims);
        let sent = inputs.send(client, own);
        let _ = outcome.set(sent.is_ok());
        sent?;
        inputs.send(client, others.into_iter().filter(|(_, claim)| !claim.wait()).map(|(blob, _)| blob).collect())
    }
}

impl ActionBlobs {
    /// Asks the server about every input again, as it may have evicted any of them, and uploads the missing ones.
    pub(super) fn send_all(&self, client: &Client) -> Result<(), Fault> {
        self.send(client, self.blobs().collect())
    }

    fn blobs(&self) -> impl Iterator<Item = BlobId> {
        self.made.blobs().chain(self.files.keys().copied())
    }

    fn send(&self, client: &Client, blobs: BTreeSet<BlobId>) -> Result<(), Fault> {
        client.send(blobs, &self.made, |blob| {
            let path = &self.files[&blob];
            // Not every server checks what it is sent.
            let file = File::open(path).ok().filter(|file| BlobId::read(file).is_ok_and(|found| found == blob));
            file.ok_or_else(|| Fault::Result(format!("{} changed before it was sent", path.display())))
        })
    }
}
