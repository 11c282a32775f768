//! Values that are stored with a checksum, so that damage is noticed.

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Digest;

/// Encodes `value` with a checksum.
pub(crate) fn seal(value: &impl Serialize) -> Result<Vec<u8>> {
    let body = postcard::to_stdvec(value)?;
    let mut bytes = postcard::to_stdvec(&Digest::of_bytes(&body))?;
    bytes.extend(body);
    Ok(bytes)
}

/// The value that [`seal`] encoded, unless the bytes were damaged.
pub(crate) fn unseal<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (checksum, body) = postcard::take_from_bytes::<Digest>(bytes).ok()?;
    (checksum == Digest::of_bytes(body)).then(|| postcard::from_bytes(body).ok())?
}
