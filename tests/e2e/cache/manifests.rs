//! A manifest counts by what it means, and by its text only for a target that looks at it.

use super::fixture::{BACKEND, expect_explained, expect_ran, json, package, ran};
use crate::support::backends;

const READS: &str = r#"assert!(!fs::read_to_string("Cargo.toml").unwrap().contains("bad"));"#;

#[test]
fn a_comment_reruns_only_the_targets_that_looked() {
    for backend in backends() {
        BACKEND.set(backend);
        let project = package(&[
            ("apart", "", ""),
            ("child", "", r#"Command::new("grep").args(["-q", "bad", "Cargo.toml"]).status().unwrap();"#),
            ("declares", "data = ['Cargo.toml']", ""),
            ("examines", "", r#"fs::metadata("tests/../Cargo.toml").unwrap();"#),
            ("follows", "data = ['link']", r#"fs::read("link").unwrap();"#),
            ("reads", "", READS),
        ]);
        std::os::unix::fs::symlink("Cargo.toml", project.root.join("link")).unwrap();
        let looked = ["app::child", "app::declares", "app::examines", "app::follows", "app::reads"];
        project.tool(&json("")).exits(0);
        let first = project.read("Cargo.toml");

        project.append("Cargo.toml", "# A remark.");
        let said = project.tool(&json("")).exits(0);
        expect_ran(&said, &looked, "a comment");
        expect_explained(&said, "app::reads", "source Cargo.toml changed");
        project.append("Cargo.toml", "# A bad remark.");
        expect_ran(&project.tool(&json("")).exits(3), &looked, "another comment");
        project.write("Cargo.toml", first);
        expect_ran(&project.tool(&json("")).exits(0), &[], "taking both back");
    }
}

#[test]
fn a_look_counts_whatever_then_becomes_of_the_file() {
    // Elsewhere such writes are real, and no pass is kept.
    for backend in backends().into_iter().filter(|backend| *backend == "namespace") {
        BACKEND.set(backend);
        let afterwards = [
            ("moves", r#"fs::rename("Cargo.toml", "moved").unwrap();"#),
            ("removes", r#"fs::remove_file("Cargo.toml").unwrap();"#),
            ("replaces", r#"fs::write("new", "").unwrap(); fs::rename("new", "Cargo.toml").unwrap();"#),
            ("rewrites", r#"fs::remove_file("Cargo.toml").unwrap(); fs::write("Cargo.toml", "").unwrap();"#),
        ];
        let bodies = afterwards.map(|(name, then)| (name, format!("{READS} {then}")));
        let project = package(&bodies.each_ref().map(|(name, body)| (*name, "", body.as_str())));
        project.tool(&json("")).exits(0);
        expect_ran(&project.tool(&json("")).exits(0), &[], "nothing");
        project.append("Cargo.toml", "# A bad remark.");
        assert_eq!(ran(&project.tool(&json("")).exits(3)).len(), afterwards.len());
    }
}

#[test]
fn a_doctest_counts_what_its_macros_read() {
    for backend in backends() {
        BACKEND.set(backend);
        let project = package(&[]);
        project.write("Cargo.toml", project.read("Cargo.toml").replace("doctest = false", ""));
        let path = r#"concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo", ".toml")"#;
        project.write("src/lib.rs", format!("//! ```\n//! assert!(!include_str!({path}).contains(\"bad\"));\n//! ```"));
        project.tool(&json("")).exits(0);
        expect_ran(&project.tool(&json("")).exits(0), &[], "nothing");
        project.append("Cargo.toml", "# A bad remark.");
        project.tool(&json("")).exits(3);
    }
}

#[test]
fn what_a_manifest_means_reruns_a_target_that_never_looks() {
    for backend in backends() {
        BACKEND.set(backend);
        let project = package(&[("apart", "", "")]);
        project.tool(&json("")).exits(0);
        for (from, to) in [
            ("edition", "description = 'new'\nedition"),
            ("debug = false", "debug = false\ndebug-assertions = false"),
            ("test.apart]", "test.apart]\ndata = ['data.txt']"),
            ("test.apart]", "test.apart]\nenv.MODE = 'strict'"),
            ("test.apart]", "test.apart]\ntimeout = '1h'"),
        ] {
            project.write("Cargo.toml", project.read("Cargo.toml").replace(from, to));
            expect_ran(&project.tool(&json("")).exits(0), &["app::apart"], to);
        }
    }
}
