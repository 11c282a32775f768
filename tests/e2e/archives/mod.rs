//! Pinned archives, against a server on loopback.
#![cfg(unix)]

mod downloads;
mod fixture;
mod questions;
mod server;
mod settings;
mod targets;
mod unpacking;
#[cfg(not(feature = "archives"))]
mod without_feature;
