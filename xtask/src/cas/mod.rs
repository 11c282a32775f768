//! Content that is named by its digest.

mod digest;
mod location;
mod saved;
mod sealed;
mod store;

pub(crate) use digest::{Digest, Hasher, OWN_CODE};
pub(crate) use location::cache_folder;
pub(crate) use saved::{SavedFile, SavedOutputs, StoredContentRef};
pub(crate) use sealed::{Bytes, seal, unseal};
pub(crate) use store::{BlobId, Checksum, ContentStore, open_as_used, read_as_used, room_for};
