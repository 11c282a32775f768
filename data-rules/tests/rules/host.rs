//! What a target says of the host: the variables that it hides, and its use of the network.

use data_rules::Tag;

use crate::fixture::Fixture;

#[test]
fn hidden_takes_a_variable_a_prefix_or_all() {
    let fixture = Fixture::new(&[]);
    let hides = |entries: &str| {
        let hidden = fixture.declare("app", &format!("hidden = [{entries}]")).resolve().unwrap().hidden_on_host;
        ["AWS", "AWS_REGION", "TERM"].map(|name| hidden.has_variable(name))
    };
    assert_eq!(hides("'$AWS'"), [true, false, false]);
    assert_eq!(hides("'$AWS_*'"), [false, true, false]);
    assert_eq!(hides("'$AWS*', '$TERM'"), [true; 3]);
    assert_eq!(hides("'$*'"), [true; 3]);
    assert_eq!(hides("'./$*'"), [false; 3], "this is a glob");
}

#[test]
fn the_tags_for_the_network_are_read() {
    let fixture = Fixture::new(&[]);
    fixture.declare("app", "tags = ['block-network']\ntests.tags = ['concurrent']");
    assert_eq!(Vec::from_iter(fixture.resolve().unwrap().tags), [Tag::BlockNetwork, Tag::Concurrent]);
    fixture.assert_error("tags = ['block-netwrk']", &["unknown tag", "`block-network`"]);
}
