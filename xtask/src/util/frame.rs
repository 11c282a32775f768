//! Messages between our own processes: a length, and then a value.

use std::io::{Read, Write};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) fn send(mut to: impl Write, message: &impl Serialize) -> Result<()> {
    let bytes = postcard::to_stdvec(message)?;
    Ok(to.write_all(&[&bytes.len().to_le_bytes(), &bytes[..]].concat())?)
}

/// Reads one message, and no byte past its end.
pub(crate) fn receive<T: DeserializeOwned>(mut from: impl Read) -> Result<T> {
    let mut length = [0; size_of::<usize>()];
    from.read_exact(&mut length)?;
    let mut bytes = vec![0; usize::from_le_bytes(length)];
    from.read_exact(&mut bytes)?;
    Ok(postcard::from_bytes(&bytes)?)
}
