//! Notes that many targets share.

use super::fixture::package;
use crate::support::backends;

const QUITS: &str = "#[test] fn quits() { std::process::exit(0) }";

#[test]
fn a_shared_note_is_printed_once() {
    let files: String = ["a", "b", "c", "d", "e"].map(|name| format!("-- tests/{name}.rs\n{QUITS}\n")).concat();
    let project = package("", &files);
    for backend in backends() {
        let test = |more: &str| project.tool(&format!("test --sandbox {backend} {more}")).exits(0);
        for cached in ["5 passed, 0 failed", "5 cached"] {
            let said = test("").says(cached).says("note: app::a, app::b, app::c and 2 more: it exited with status 0");
            assert_eq!([said.stderr.matches("note:").count(), said.stderr.matches("help:").count()], [1, 0], "{said}");
        }
        assert_eq!(test("--message-format json").verdict("app::e")["notes"].as_array().unwrap().len(), 1);
    }
}
