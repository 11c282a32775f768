//! Tests that run Cargo through trybuild, which builds in a folder of its own.
//!
//! The tag `uses-cargo` opens the whole build folder, which no cache key can cover. trybuild needs only its own
//! subfolder, and all else that it reads can be tracked. So such a test is first tried with only that subfolder.

use std::collections::BTreeSet;

use data_rules::{Tag, TargetId};
use walkdir::WalkDir;

use crate::action::Action;
use crate::cargo::{Artifact, BuildOutputs, Cargo, FilesCargoReads, PackageKey, add_sources, fingerprint_of};

pub(super) fn add(cargo: &Cargo, id: &TargetId, own: &Artifact, closure: &BTreeSet<PackageKey>, action: &mut Action) {
    let workspace = &cargo.workspace;
    let may_use_it = action.has(Tag::UsesCargo) && closure.iter().any(|package| package.name == "trybuild");
    // If `build.build-dir` is a separate folder, the Cargo that trybuild starts would build there too.
    if !(may_use_it && workspace.build_dir == workspace.target_dir && names_trybuild(cargo, id)) {
        return;
    }
    action.inner_build = Some(workspace.target_dir.join("tests/trybuild"));
    // trybuild reads Cargo's fingerprint folder to learn which features the test was built with.
    let fingerprint = own.executable.as_deref().and_then(fingerprint_of);
    action.derived.insert(fingerprint.unwrap_or_else(|| cargo.built_under(own).join(".fingerprint")));

    let FilesCargoReads { sources } = FilesCargoReads::new(cargo, &BuildOutputs::default());
    for entry in sources.paths.iter().flat_map(|path| WalkDir::new(workspace.root.join(path)).follow_root_links(false))
    {
        if let Some(entry) = entry.ok().filter(|entry| !entry.file_type().is_dir()) {
            action.listed.insert_file(entry.path().strip_prefix(&workspace.root).expect("it was walked from there"));
        }
    }
    action.sources.folders.extend(sources.folders);
    action.sources.outside.extend(sources.outside);
    add_sources(cargo, &mut action.sources, cargo.launcher.config.files());
}

/// True if the target's root source file has `trybuild::`. For a `main.rs` or `lib.rs`, its whole folder is searched.
fn names_trybuild(cargo: &Cargo, id: &TargetId) -> bool {
    let first = cargo.workspace.root.join(cargo.workspace.source_of(id));
    let top = first.parent().filter(|_| first.ends_with("main.rs") || first.ends_with("lib.rs")).unwrap_or(&first);
    let sources =
        WalkDir::new(top).into_iter().flatten().filter(|entry| entry.path().extension() == Some("rs".as_ref()));
    sources.filter_map(|entry| std::fs::read_to_string(entry.path()).ok()).any(|text| text.contains("trybuild::"))
}
