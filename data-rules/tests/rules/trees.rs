//! `FileTree` itself.

use std::path::Path;
use std::sync::Arc;

use data_rules::{FileTree, Node, Role, TargetKind};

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
        let resolved = rules.resolve(&id("app", kind, "app"), Role::Test, &linux(), &|_, _| Vec::new());
        let mut files = resolved.unwrap().files;
        files.insert_file(Path::new("app/d/x"));
        let Some(Node::Folder(folder)) = files.get(Path::new("app/d")) else { panic!("{files:?}") };
        Arc::clone(folder)
    };
    assert!(Arc::ptr_eq(&folder(TargetKind::Lib), &folder(TargetKind::Doc)));
}
