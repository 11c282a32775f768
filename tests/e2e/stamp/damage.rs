//! Repositories of which a part cannot be read. The stamp keeps the rest, and warns.

use std::fs;

use super::fixture::{Fixture, Reader};
use crate::support::{Said, skipped};

/// A committed workspace with the submodule `library`, which holds `notes.txt`.
fn with_submodule(reader: Reader) -> Fixture {
    let mut fixture = Fixture::committed(reader);
    fixture.enter("library");
    fixture.git("init");
    fixture.project.write("notes.txt", "first");
    fixture.commit();
    fixture.enter("w");
    // git would take a relative path from the URL of `origin`.
    let library = fixture.project.outside.join("library");
    Said::by(fixture.command("git", "submodule add").arg(library).env("GIT_ALLOW_PROTOCOL", "file")).exits(0);
    fixture.commit();
    fixture
}

#[test]
fn a_submodule_without_its_repository_costs_no_fact() {
    for reader in [Reader::Program, Reader::Git2] {
        let fixture = with_submodule(reader);
        let commit = fixture.git("rev-parse HEAD");
        fs::remove_dir_all(fixture.project.root.join(".git/modules")).unwrap();
        fixture.cargo("build").exits(0).says("warning").says("cannot read the submodule");
        fixture.build().has("git_commit", &commit).has("git_branch", "main").has("repo_dirty", "false");
        assert_eq!(fixture.build().compiled, [""; 0]);
        fixture.project.append("notes.txt", "edited");
        fixture.build().has("repo_dirty", "true");
    }
}

#[test]
fn a_submodule_of_another_user_costs_no_fact() {
    for reader in [Reader::Program, Reader::Git2] {
        let fixture = with_submodule(reader);
        if Said::by(&mut fixture.command("chown", "-R 4242 library")).code != Some(0) {
            return skipped("only root can give a folder to another user");
        }
        fixture.cargo("build").exits(0).says("cannot read the submodule");
        fixture.build().has("git_commit", &fixture.git("rev-parse HEAD")).has("repo_dirty", "false");
        if reader == Reader::Program {
            fixture.project.write("library/notes.txt", "second");
            fixture.build().has("repo_dirty", "true");
        }
    }
}

#[test]
fn a_damaged_index_costs_no_commit_and_a_damaged_branch_is_named() {
    for reader in [Reader::Program, Reader::Git2] {
        let fixture = Fixture::committed(reader);
        let commit = fixture.git("rev-parse HEAD");
        // Cargo reads the index itself before a build script's first run.
        fixture.build();
        fixture.project.write(".git/index", "damaged".repeat(20));
        fixture.git("tag v1");
        fixture.cargo("build").exits(0).says("cannot compare the files");
        fixture.build().has("git_commit", &commit).has("repo_dirty", "true");
        fs::remove_file(fixture.project.root.join(".git/index")).unwrap();
        fixture.git("read-tree HEAD");
        fixture.build().has("repo_dirty", "false");

        fixture.project.write(".git/refs/heads/main", "damaged");
        fixture.cargo("build").exits(0).says("cannot read the git repository");
    }
}
