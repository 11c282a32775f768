//! The labels of made files.

use std::path::Path;

use data_rules::{MadeFileOrigin, Part, ProtobufEncoding};

use crate::fixture::Fixture;

#[test]
fn made_files_pass_through_filegroups_and_exclusions() {
    let fixture = Fixture::new(&[]);
    fixture.declare("", "filegroup.info.srcs = [':build_info.pb', ':build_info.json']");
    for (entries, expected) in [
        ("'//:build_info.pbtxt', '//:build_info.pbtxt'", "+build_info.pbtxt"),
        ("'//:info'", "+build_info.json +build_info.pb"),
        ("'!//:build_info.pb', '//:info'", "+build_info.json"),
        ("'//:build_info.pb', '//:build_info.pbtxt', '!//:info'", "+build_info.pbtxt"),
    ] {
        assert_eq!(fixture.data(entries), expected, "{entries}");
    }
    fixture.assert_error("data = [':build_info.pb']", &["matches nothing"]);
}

#[test]
fn a_made_file_has_a_location_and_a_reason() {
    let fixture = Fixture::new(&[]);
    let variable = "env.INFO = '$(location //:build_info.json)'";
    let resolved = fixture.declare("app", &format!("data = ['//:build_info.json']\n{variable}")).resolve().unwrap();
    assert_eq!(resolved.env["INFO"].parts, [Part::Location("build_info.json".into())]);
    assert_eq!(resolved.made[0].origin, MadeFileOrigin::BuildInfo(ProtobufEncoding::Json));
    assert_eq!(resolved.reasons[0].made, resolved.made);
    fixture.assert_error(variable, &["is not among the target's data"]);
}

#[test]
fn a_source_of_the_same_name_has_to_be_told_apart() {
    let fixture = Fixture::new(&["build_info.json"]);
    fixture.assert_error("data = ['//:build_info.json']", &["two sources", "`//:./build_info.json`"]);
    assert_eq!(fixture.data("'//:./build_info.json', '//:build_info.pb'"), "build_info.json +build_info.pb");
    assert_eq!(fixture.load().unwrap().entry_for_path("app", Path::new("build_info.json")), "//:./build_info.json");
}
