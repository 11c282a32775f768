//! Values that are stored with a checksum, so that damage is noticed.

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Digest;

/// Bytes that serde writes and reads in one piece. It would handle a plain `Vec<u8>` byte by byte.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Bytes(pub(crate) Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(&self.0)
    }
}

impl<'d> Deserialize<'d> for Bytes {
    fn deserialize<D: Deserializer<'d>>(from: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(from).map(|bytes| Self(bytes.to_vec()))
    }
}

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
