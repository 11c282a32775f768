//! Compiled units on the server.
#![cfg(target_os = "linux")]

use std::fs;

use super::server::{Server, forget};
use crate::cache::fixture::{cache, files_in};
use crate::support::Project;
use crate::units::fixture::{AT_FIRST, UNITS, cached, clone_at, printed, program, remove_build_folder, work};

/// Builds as a new machine would, with nothing in its local cache.
fn build_elsewhere(project: &Project, server: &Server, options: &str, variables: &[(&str, &str)]) -> [u64; 2] {
    let _ = [cache(project), project.root.join("target")].map(fs::remove_dir_all);
    let arguments = format!("--remote-cache grpc://{} --remote-instance team/ci {options} build", server.address);
    work(&cached(project, &arguments, variables).never_says("warning"))
}

#[test]
fn another_machine_restores_what_was_uploaded_and_keeps_it() {
    let Some(project) = program() else { return };
    let Some(server) = Server::start(&project) else { return };
    assert_eq!([(); 2].map(|()| build_elsewhere(&project, &server, "", &[])), [[UNITS, 0]; 2]);
    // Units that only the local cache has are uploaded as they are restored.
    remove_build_folder(&project);
    let upload = format!("--remote-cache grpc://{} --remote-instance team/ci --remote-upload build", server.address);
    assert_eq!(work(&cached(&project, &upload, &[])), [0, UNITS]);

    assert_eq!((build_elsewhere(&project, &server, "", &[]), printed(&project).as_str()), ([0, UNITS], AT_FIRST));
    remove_build_folder(&project);
    assert_eq!(work(&cached(&project, "build", &[])), [0, UNITS]);
    project.write("macro/file.txt", "m1");
    assert_eq!(build_elsewhere(&project, &server, "", &[]), [2, UNITS - 2]);
}

#[test]
fn what_no_running_test_needs_is_not_downloaded() {
    let Some(project) = program() else { return };
    let Some(server) = Server::start(&project) else { return };
    project.tool(&server.json("--build needed --remote-upload")).exits(0);
    let built = project.cargo("test --no-run --lib").exits(0).never_says("Compiling").stderr;
    let unit_tests =
        fs::read(project.root.join(built.rsplit('(').next().unwrap().trim_end_matches([')', '\n']))).unwrap();
    assert!(server.place_of(&unit_tests).exists());

    forget(&project);
    clone_at(&project, "w").append("tests/runs.rs", "#[test] fn more() {}");
    let said = project.tool(&server.json("--build needed")).exits(0);
    assert_eq!(
        ["compiled", "restored"].map(|kind| said.events("build-finished")[0][kind].as_u64().unwrap()),
        [1, UNITS + 1]
    );
    assert!(files_in(&cache(&project)).iter().all(|file| fs::read(file).unwrap() != unit_tests));
}

#[test]
fn an_output_with_a_private_value_is_sent_only_if_the_user_names_the_variable() {
    let Some(project) = program() else { return };
    let Some(server) = Server::start(&project) else { return };
    let secret = [("FOR_MACRO", "made-up-secret")];
    build_elsewhere(&project, &server, "--remote-upload", &secret);
    for file in files_in(&server.folder) {
        assert!(
            !fs::read(&file).unwrap_or_default().windows(8).any(|bytes| bytes == b"made-up-"),
            "{}",
            file.display()
        );
    }
    // The library that the macro has put the value into, and the program that links it.
    assert_eq!(build_elsewhere(&project, &server, "--remote-upload --remote-env FOR_MACRO", &secret), [2, UNITS - 2]);
    assert_eq!(build_elsewhere(&project, &server, "", &secret), [0, UNITS]);
    assert!(printed(&project).starts_with("m0 1 made-up-secret|"));
}
