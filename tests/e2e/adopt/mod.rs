//! Taking the tool into a workspace: `init`, `fix`, updates, and the test libraries that people use.
#[cfg(target_os = "linux")]
mod fix;
mod init;
mod libraries;
mod packaged;
#[cfg(target_os = "linux")]
mod placement;
#[cfg(target_os = "linux")]
mod repairs;
#[cfg(target_os = "linux")]
mod update;
