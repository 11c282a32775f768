//! `--partition`.

use super::workspace;
use crate::support::Project;

/// The sorted ids of the targets that ran.
fn ran(project: &Project, options: &str) -> Vec<String> {
    let said = project.tool(&format!("test --message-format json {options}")).exits(0);
    let mut ids: Vec<_> =
        said.events("test-finished").iter().map(|event| event["id"].as_str().unwrap().into()).collect();
    ids.sort();
    for event in said.events("partitioned") {
        assert_eq!(event["targets"], ids.len());
    }
    ids
}

#[test]
fn shares_make_up_the_whole_and_a_new_target_moves_no_other() {
    let project = workspace("", "-- app/src/lib.rs\n-- app/tests/a.rs\n-- app/tests/b.rs\n-- app/tests/c.rs");
    let shares = || [1, 2, 3].map(|share| ran(&project, &format!("--partition {share}/3")));
    let before = shares();
    let mut together = before.concat();
    together.sort();
    assert_eq!(together, ["app", "app::a", "app::b", "app::c", "app::doc/app"]);
    assert_eq!(ran(&project, "--partition 1/1"), together);
    assert!(before.iter().all(|share| share.len() < together.len()), "{before:?}");

    project.write("app/tests/_first.rs", "");
    let mut after = shares();
    assert_eq!(after.concat().len(), together.len() + 1);
    after.iter_mut().for_each(|share| share.retain(|id| id != "app::_first"));
    assert_eq!(after, before);
}

#[test]
fn only_the_share_with_a_failure_fails_and_an_empty_one_says_so() {
    let project = workspace("", "-- app/tests/t.rs\n#[test] fn bad() { panic!() }");
    let mut shares = [1, 2].map(|share| project.tool(&format!("test -q --partition {share}/2 --junit {share}.xml")));
    shares.sort_by_key(|said| said.code);
    let [empty, full] = shares;
    empty.exits(0).says("is empty, and leaves 1 target to other shares");
    full.exits(3).says("has 1 target");
    let cases = ["1.xml", "2.xml"].map(|path| {
        let xml = project.read(path);
        roxmltree::Document::parse(&xml).unwrap().descendants().filter(|node| node.has_tag_name("testcase")).count()
    });
    assert_eq!(cases[0] + cases[1], 1);
}

#[test]
fn a_share_that_does_not_exist_is_bad_usage() {
    let project = workspace("", "-- app/src/lib.rs");
    project.tool("test --partition 0/2").exits(2).says("K has to be from 1 to N");
    project.tool("test --partition 2").exits(2).says("expected K/N");
}
