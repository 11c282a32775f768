//! Content that is named by its digest.

mod digest;
mod sealed;
mod store;

pub(crate) use digest::{Digest, Hasher, OWN_CODE};
pub(crate) use sealed::{Bytes, seal, unseal};
pub(crate) use store::{Blob, ContentStore, room_for};
