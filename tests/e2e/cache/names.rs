//! A new undeclared name reruns only a target that sought it or listed its folder.

use super::fixture::{
    BACKEND, HOLD, Held, backend_works, expect_explained, expect_ran, in_own_namespace, json, package, ran,
};
use crate::support::{Project, backends, has_namespaces, tells_names};

fn project() -> Project {
    let project = package(&[
        ("apart", "data = ['cases/*.txt']", r#"fs::read("cases/a.txt").unwrap();"#),
        ("child", "", r#"Command::new("sh").args(["-c", "test -e tests/$0.conf", "local"]).status().unwrap();"#),
        ("deep", "", r#"fs::metadata("config/more/local.toml").unwrap_err();"#),
        ("lists", "data = ['cases/*.txt']", r#"fs::read_dir("cases").unwrap().count();"#),
        ("probes", "data = ['cases/*.txt']", r#"for n in 0..3000 { Path::new(&format!("cases/{n}.md")).exists(); }"#),
    ]);
    project.write("cases/a.txt", "");
    project
}

#[test]
fn a_new_name_reruns_only_who_could_notice() {
    for backend in backends().into_iter().filter(|backend| *backend == "trace" || tells_names()) {
        BACKEND.set(backend);
        let project = project();
        project.tool(&json("")).exits(0);
        project.add("-- notes.md\n-- tests/.apart.rs.swp\n-- src/unused.rs");
        std::fs::remove_file(project.root.join("data.txt")).unwrap();
        expect_ran(&project.tool(&json("")).exits(0), &[], "names that nothing seeks");

        for (path, ids) in [
            ("tests/local.conf", &["app::child"][..]),
            ("config/more/local.toml", &["app::deep"]),
            ("cases/2999.md", &["app::lists", "app::probes"]),
        ] {
            project.write(path, "");
            let said = project.tool(&json("")).exits(3);
            expect_ran(&said, ids, path);
            expect_explained(&said, ids[0], &format!("undeclared name {}* was added", path.split('/').next().unwrap()));
            std::fs::remove_file(project.root.join(path)).unwrap();
            let _ = std::fs::remove_dir_all(project.root.join("config"));
        }
    }
}

#[test]
fn without_fuse_any_name_in_a_folder_that_it_sees_counts() {
    if !has_namespaces() {
        return;
    }
    let project = project();
    let test = || in_own_namespace(&project, "{ ! test -e /dev/fuse || mount --bind /dev/null /dev/fuse; }", &json(""));
    test().exits(0);
    expect_ran(&test().exits(0), &[], "nothing");
    project.write("cases/2999.md", "");
    expect_ran(&test().exits(3), &["app::apart", "app::lists", "app::probes"], "a name among the data");
    project.write("notes.md", "");
    assert_eq!(ran(&test()).len(), 5);
}

#[test]
fn a_name_that_comes_during_a_run_is_not_taken_for_declared() {
    if !backend_works() {
        return;
    }
    let project = package(&[("late", "", &format!(r#"{HOLD} fs::read("late.txt").unwrap();"#))]);
    let held = Held::start(&project, &json(""));
    project.write("late.txt", "");
    held.pass().says("changed while it ran");
}

#[test]
fn a_folder_that_is_there_can_be_made_again_while_names_are_learned() {
    use crate::sandbox::fixture::{target, workspace};

    let project = workspace();
    project.add("-- app/whole/inner/a.txt\n-- app/part/a.txt\n-- app/part/b.txt");
    let body = r#"for folder in [".", "whole", "whole/inner", "part", env!("CARGO_TARGET_TMPDIR")] {
            assert_eq!(fs::create_dir(folder).unwrap_err().kind(), std::io::ErrorKind::AlreadyExists, "{folder}");
            assert_eq!(fs::File::create_new(folder).unwrap_err().kind(), std::io::ErrorKind::AlreadyExists, "{folder}");
        }
        fs::read("whole/inner/a.txt").unwrap();"#;
    target(&project, "makes", "data = ['whole', 'part/a.txt']", body);
    for backend in crate::support::backends() {
        project.tool(&format!("test --sandbox {backend}")).exits(0);
    }
}
