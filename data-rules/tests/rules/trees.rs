//! `FileTree` itself.

use std::path::Path;
use std::sync::Arc;

use data_rules::{FileTree, Node, TargetKind, TargetRole};

use crate::fixture::{Fixture, id, is_whole, leaves, linux};

#[test]
fn merging_leaves_the_original_alone() {
    let mut first = FileTree::default();
    assert!(first.is_empty());
    first.insert_file(Path::new("b/y"));
    let mut second = first.clone();
    for path in ["./b/x", "a", "b"] {
        second.insert_file(Path::new(path));
    }
    assert_eq!((&*leaves(&first), &*leaves(&second)), ("b/y", "a b/x b/y"));
    assert!(!is_whole(&second, "b"));
    first.merge(&second);
    assert_eq!((first.file_count(), &first), (3, &second));
}

#[test]
fn targets_share_one_walk() {
    let fixture = Fixture::new(&["app/d/x", "app/y"]);
    let rules = fixture.declare("app", "data = ['d']\nlib.data = ['y', '.']\ndoc.data = ['d']").load().unwrap();
    let folder = |kind| {
        let resolved = rules.resolve(&id("app", kind, "app"), TargetRole::Test, &linux(), &|_, _| Vec::new());
        let mut files = resolved.unwrap().files;
        files.insert_file(Path::new("app/d/x"));
        let Some(Node::Folder(folder)) = files.get(Path::new("app/d")) else { panic!("{files:?}") };
        Arc::clone(folder)
    };
    assert!(Arc::ptr_eq(&folder(TargetKind::Lib), &folder(TargetKind::Doc)));
}

#[test]
fn filegroups_may_be_nested_deeper_than_the_stack_and_be_reached_in_many_ways() {
    const DEPTH: usize = 5000;
    let fixture = Fixture::new(&["app/a", "app/b"]);
    for (excluded, expected) in [("", "app/a app/b"), (", '!b'", "app/a")] {
        let level = |n| format!("g{n}.srcs = [':h{n}', ':g{0}'{excluded}]\nh{n}.srcs = [':g{0}']\n", n + 1);
        let levels: String = (0..DEPTH).map(level).collect();
        fixture.declare("app", &format!("data = [':g0']\n[.filegroup]\n{levels}g{DEPTH}.srcs = ['a', 'b']"));
        fixture.load().unwrap().check(&crate::fixture::linux()).unwrap();
        assert_eq!(crate::fixture::leaves(&fixture.resolve().unwrap().files), expected);
    }
}

#[test]
fn a_temporary_file_of_the_tool_is_no_data() {
    let fixture = Fixture::new(&["app/d/a", "app/d/.cargo-runfiles-tmp-a1B2c3"]);
    assert_eq!(fixture.data("'d', 'd/*'"), "app/d/a");
}
