//! What a test sees, and what becomes of its processes.
#![cfg(target_os = "linux")]

mod build_folder;
mod configured;
mod evidence;
pub(crate) mod fixture;
mod loopback;
mod processes;
mod real_effects;
mod services;
pub(crate) mod touches;
mod traced;
mod variables;
mod view;
mod withheld;
mod writes;

#[cfg(target_os = "linux")]
pub(crate) use evidence::without_ptrace;
