//! The cache of compiled units: what is restored, what is compiled again, and that neither is ever wrong.
#![cfg(target_os = "linux")]

mod commands;
mod differential;
pub(crate) mod fixture;
mod paths;
mod restoring;
mod scripts;
mod storage;
