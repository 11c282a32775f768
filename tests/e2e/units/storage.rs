//! Damage, a full cache and builds side by side cost time and never give a wrong program. Private values stay out.

use std::fs;

use super::fixture::{AT_FIRST, UNITS, cached, clone_at, printed, program, remove_build_folder, work};
use crate::cache::fixture::{cache, files_in};
use crate::support::{Project, Said, TOOL, has_namespaces};

#[track_caller]
fn rebuild(project: &Project, variables: &[(&str, &str)]) -> [u64; 2] {
    let _ = fs::remove_dir_all(project.root.join("target"));
    let said = cached(project, "build", variables);
    assert_eq!(printed(project), AT_FIRST);
    work(&said)
}

#[test]
fn a_damaged_or_missing_blob_is_compiled_again_and_mended() {
    let Some(project) = program() else { return };
    let flip = |file: &std::path::Path| {
        let mut bytes = fs::read(file).unwrap();
        let middle = bytes.len() / 2;
        bytes.get_mut(middle).into_iter().for_each(|byte| *byte ^= 1);
        fs::write(file, bytes).unwrap();
    };
    rebuild(&project, &[]);
    for (bucket, is_removed) in [("blobs-v1", false), ("blobs-v1", true), ("results-v1", false)] {
        // Only the outputs are damaged in the first round, so that their restoration has begun when it fails.
        let is_chosen =
            |file: &std::path::PathBuf| is_removed || bucket != "blobs-v1" || file.metadata().unwrap().len() > 2000;
        for file in files_in(&cache(&project).join(bucket)).into_iter().filter(is_chosen) {
            if is_removed { fs::remove_file(file).unwrap() } else { flip(&file) }
        }
        assert!(rebuild(&project, &[])[0] >= 6, "{bucket}");
        assert_eq!(rebuild(&project, &[]), [0, UNITS], "{bucket}");
    }
}

#[test]
fn the_same_bytes_are_held_once_and_the_least_recently_used_go_first() {
    let Some(project) = program() else { return };
    let size =
        || files_in(&cache(&project).join("blobs-v1")).iter().map(|file| file.metadata().unwrap().len()).sum::<u64>();
    rebuild(&project, &[]);
    let one_build = size();
    // The library and the program get new keys, and have the same bytes.
    rebuild(&project, &[("FOR_MACRO", "")]);
    assert!(size() < one_build + 50_000);

    let limit = (one_build * 2).to_string();
    let limited = [("CARGO_RUNFILES_CACHE_LIMIT", &*limit)];
    for edit in 0..6 {
        project.write("src/edited.rs", format!("pub const TEXT: &str = \"edit {edit}\";"));
        remove_build_folder(&project);
        assert_eq!(work(&cached(&project, "build", &limited)), [2, UNITS - 2]);
        assert!(size() <= one_build * 2);
    }
}

#[test]
fn two_builds_at_once_share_one_cache() {
    let Some(project) = program() else { return };
    let other = clone_at(&project, "other");
    let variables = [("CARGO_RUNFILES_PATH_INDEPENDENT", "true")];
    std::thread::scope(|scope| {
        [&project, &other].map(|it| scope.spawn(move || rebuild(it, &variables))).map(|it| it.join().unwrap())
    });
    assert_eq!(rebuild(&project, &variables), [0, UNITS]);
}

#[test]
fn a_full_disk_costs_a_warning() {
    let Some(project) = program().filter(|_| has_namespaces()) else { return };
    fs::create_dir(cache(&project)).unwrap();
    let script = "mount -t tmpfs -o size=1m none \"$CARGO_RUNFILES_CACHE_DIR\" && \"$0\" cached build && rm -r target && \"$0\" cached run";
    let mut command = project.command("unshare");
    command.args(["-rm", "sh", "-c", script, TOOL]).env("CARGO_RUNFILES_CACHE_LIMIT", "1G");
    Said::by(&mut command).exits(0).says("compiled units are not being cached").says("is nearly full").says(AT_FIRST);
}

#[test]
fn a_value_that_is_compiled_in_is_not_in_the_cache_and_yet_comes_back() {
    let Some(project) = program() else { return };
    let names = ["FOR_MACRO", "FOR_SCRIPT", "FOR_DOWNLOAD", "COMPILED_IN"];
    let values = names.map(|name| format!("made-up-{}", name.to_lowercase()));
    let variables: Vec<_> = names.into_iter().zip(values.iter().map(String::as_str)).collect();
    cached(&project, "build", &variables);
    let first = printed(&project);
    assert_eq!(first.matches("made-up-").count(), 4);
    // The program is then linked from libraries of an earlier command.
    project.append("src/main.rs", "#[used] static EDIT: u8 = 1;");
    assert_eq!(work(&cached(&project, "build", &variables)), [1, 0]);
    for file in files_in(&cache(&project)) {
        assert!(!fs::read(&file).unwrap().windows(8).any(|bytes| bytes == b"made-up-"), "{}", file.display());
    }
    remove_build_folder(&project);
    assert_eq!((work(&cached(&project, "build", &variables)), printed(&project)), ([0, UNITS], first));
}
