//! Taking the tool into a workspace: `init`, `fix`, updates, and the test libraries that people use.
mod fix;
mod libraries;
mod init;
mod packaged;
mod update;
