mod digest;
pub(crate) mod made;
pub(crate) use digest::{Digest, Hasher, OWN_CODE};
