//! `--build needed`: a fresh checkout builds and runs only what a change can affect, and fails where Cargo would.
#![cfg(target_os = "linux")]

mod building;
mod failures;
mod fixture;
mod paths;
mod processor;
mod skips;
mod travel;
mod unobserved;
