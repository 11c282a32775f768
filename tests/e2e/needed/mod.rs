//! `--build needed`: a fresh checkout builds and runs only what a change can affect, and fails where Cargo would.
#![cfg(target_os = "linux")]

mod building;
mod content;
mod dependencies;
mod failures;
mod fixture;
mod observing;
mod paths;
mod processor;
mod skips;
mod travel;
mod unobserved;
mod variables;
