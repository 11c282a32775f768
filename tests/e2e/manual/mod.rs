//! The manual says what the tool does: its commands are run, its links followed and its names looked up.

#[cfg(target_os = "linux")]
mod guides;
mod page;
mod reference;
mod structure;
#[cfg(target_os = "linux")]
mod tutorial;

/// A `PATH` on which `cargo runfiles` is the tool under test, as after the manual's `cargo install`.
#[cfg(target_os = "linux")]
fn path_with_the_tool(project: &crate::support::Project) -> String {
    let installed = project.outside.join("bin");
    std::fs::create_dir(&installed).unwrap();
    std::os::unix::fs::symlink(crate::support::TOOL, installed.join("cargo-runfiles")).unwrap();
    format!("{}:{}", installed.display(), std::env::var("PATH").unwrap())
}
