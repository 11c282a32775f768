//! An entry that `fix` puts in a shared table still names what the tests used.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::sandbox::fixture::{target, workspace};
use crate::support::has_namespaces;

#[test]
fn odd_names_keep_their_meaning_in_the_table_of_the_workspace() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    project.write("Cargo.toml", project.read("Cargo.toml").replace(r#"["app"]"#, r#"["app", "other"]"#));
    project.add("-- other/Cargo.toml\n[package]\nname = \"other\"\nedition = \"2024\"\n-- app/axb\n-- app/unused");
    project.append("app/Cargo.toml", "[package.metadata.runfiles]\nfilegroup.samples.srcs = [\"unused\"]");
    let names: [&[u8]; 5] = [b"samples", b":x", b"a\\b", b"a\xffb", b"a*\n "];
    for name in names {
        std::fs::write(project.root.join("app").join(OsStr::from_bytes(name)), "").unwrap();
    }
    let body = format!(
        r#"for name in [{}] {{
            let name: &std::ffi::OsStr = std::os::unix::ffi::OsStrExt::from_bytes(name);
            std::fs::read(std::path::Path::new("../app").join(name)).unwrap();
        }}"#,
        names.map(|name| format!("&{name:?}[..]")).join(", ")
    );
    target(&project, "own", "", &body);
    project.write("other/tests/far.rs", format!("#[test] fn reads() {{ {body} }}"));

    project.tool("fix --workspace").exits(0);
    let entries = r#"    "//app:./samples",
    "//app::x",
    "//app:a[*]\n ",
    "//app:a[\\]b",
    "//app:a[\\xFF]b",
"#;
    let manifest = project.read("Cargo.toml");
    assert!(manifest.contains(&format!("data = [\n{entries}]")), "{manifest}");
    project.tool("fix --workspace").exits(0).says("there is nothing to declare").never_says("unused by");
}

#[test]
fn a_wider_table_is_used_only_when_most_of_its_targets_read_the_data() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    project.write("Cargo.toml", project.read("Cargo.toml").replace(r#"["app"]"#, r#"["app", "other"]"#));
    project.add("-- other/Cargo.toml\n[package]\nname = 'other'\n-- app/few/a\n-- app/most/a\n-- shared/a\n-- other/tests/idle.rs");
    let reads = |folders: &[&str]| {
        folders.iter().map(|folder| format!("std::fs::read(\"{folder}/a\").unwrap();")).collect::<String>()
    };
    let uses: [&[&str]; 5] = [&["few", "most", "../shared"], &["few", "most"], &["most"], &[], &[]];
    uses.iter().zip(0..).for_each(|(folders, number)| target(&project, &format!("t{number}"), "", &reads(folders)));
    project.write("other/tests/far.rs", format!("#[test] fn reads() {{ {} }}", reads(&["../shared"])));

    let said = project.tool("fix --test t0 --test t1 --dry-run").exits(0);
    assert!(!said.stdout.contains("runfiles.tests"), "two of five are not most: {said}");
    project.tool("fix --workspace").exits(0);
    let tables = "[package.metadata.runfiles.tests]\ndata = [\"most\"]\n\n[package.metadata.runfiles.test.t0]\ndata = [\"//:shared\", \"few\"]\n\n\
                  [package.metadata.runfiles.test.t1]\ndata = [\"few\"]\n";
    assert!(project.read("app/Cargo.toml").contains(tables), "{}", project.read("app/Cargo.toml"));
    assert!(!project.read("Cargo.toml").contains("runfiles") && project.read("other/Cargo.toml").contains("test.far]"));
}

#[test]
fn a_test_that_walks_a_folder_of_code_reruns_only_for_the_sources_that_it_reads() {
    for backend in crate::support::backends() {
        let project = workspace();
        project.add("-- app/tests/inputs/a.txt\n-- app/tests/unrelated/b.txt\n-- app/tests/common/mod.rs");
        let walk = |ending: &str| {
            format!(
                r#"fn walk(folder: &Path) -> usize {{
                    fs::read_dir(folder).unwrap().flatten().map(|entry| match entry.path() {{
                        path if entry.file_type().unwrap().is_dir() => walk(&path),
                        path if path.to_str().unwrap().ends_with("{ending}") => usize::from(!fs::read_to_string(path).unwrap().contains(concat!("TO", "DO"))),
                        _ => 1,
                    }}).product()
                }}
                assert_eq!(walk("tests".as_ref()), 1);"#
            )
        };
        target(&project, "globs", "", &walk("/a.txt"));
        target(&project, "tidy", "", &walk(".rs"));
        ["edited", "idle"].iter().for_each(|name| target(&project, name, "", ""));
        let tool = |arguments: &str| project.tool(&format!("{arguments} --sandbox {backend}"));
        tool("test").exits(3).says(r#"listed = ["tests"]"#);
        tool("fix").exits(0);
        let manifest = project.read("app/Cargo.toml");
        assert!(manifest.contains("test.globs]\ndata = [\"tests/inputs\"]\nlisted = [\"tests\"]\n"), "{manifest}");
        assert!(manifest.contains("test.tidy]\nlisted = [\"tests\"]\n"), "{manifest}");
        tool("fix").exits(0).says("nothing to declare");

        let ran = |code| {
            let verdicts = tool("test --message-format json").exits(code).events("test-finished");
            let fresh = verdicts.iter().filter(|verdict| verdict["cached"] == false);
            std::collections::BTreeSet::from_iter(fresh.map(|verdict| verdict["id"].as_str().unwrap()[5..].to_owned()))
                .into_iter()
                .collect::<Vec<_>>()
        };
        assert_eq!(ran(0), ["globs", "tidy"]);
        project.append("app/tests/edited.rs", "// A comment.");
        assert_eq!(ran(0), ["edited", "tidy"]);
        project.write("app/tests/unrelated/b.txt", "other");
        assert_eq!(ran(0), [""; 0]);
        project.write("app/tests/common/mod.rs", "// TODO");
        assert_eq!(ran(3), ["tidy"]);
        project.add("-- app/tests/common/mod.rs\n-- app/tests/new/a.txt\nTODO");
        assert_eq!(ran(3), ["globs", "tidy"]);
    }
}
