//! `query archives`, `clean`, and bad declarations.

use super::fixture::{compressed, installations, package, pin, sha256, text, tool, word};
use super::server::Server;

#[test]
fn archives_are_listed_and_removed() {
    let server = Server::start();
    let old = word("old");
    let new = word("new");
    let facts = "description = 'Old words'\nlicense = 'CC0-1.0'\ndeprecated = 'take the other'\n";
    let paper = server.url("/paper");
    let first = format!("{}{facts}references.Paper = '{paper}'\n", pin("v0", &[&server.file("/0.tar", &old)], &old));
    let project = package(&(first + &pin("v1", &[&server.file("/1.tar", &new)], &new)));
    let absent = || tool(&project, "query archives").exits(0).stdout.matches("not installed").count();
    tool(&project, "query archives").exits(0).says("Old words").says("CC0-1.0").says("take the other").says(&paper);
    assert_eq!((absent(), server.requests("/0.tar").len()), (2, 0));

    tool(&project, "fetch v1").exits(0).never_says("take the other");
    assert_eq!(absent(), 1);
    tool(&project, "fetch").exits(0).says("take the other");
    tool(&project, "clean").exits(0);
    assert_eq!(absent(), 0);
    tool(&project, "clean --archive v0").exits(0);
    assert_eq!((absent(), &*text(&project, "word.txt")), (1, "new"));
    tool(&project, "clean --archives").exits(0);
    assert!(installations(&project).is_empty());
    for command in ["fetch", "query archives", "clean --archive"] {
        tool(&project, &format!("{command} v11")).exits(2).says("v11");
    }
}

#[test]
fn members_come_from_the_manifest_alone() {
    let server = Server::start();
    let bytes = word("good");
    let names = "a/one.bc\nb/two words.bc\n";
    let archive = pin("set", &[&server.file("/set.tar", &bytes)], &bytes);
    let forms = [Some(names.into()), compressed("gzip", names.as_bytes()), compressed("bzip2", names.as_bytes())];
    for manifest in forms.into_iter().flatten() {
        let url = server.file("/manifest", b"not what was pinned");
        let project = package(&format!("{archive}manifest = {{ urls = ['{url}'], sha256 = '{}' }}", sha256(&manifest)));
        assert_eq!(tool(&project, "query archives set").exits(1).stdout, "");
        server.file("/manifest", &manifest);
        assert_eq!(tool(&project, "query archives set").exits(0).stdout, names);
        assert_eq!(tool(&project, "query archives set --offline").exits(0).stdout, names);
    }
    assert!(server.requests("/set.tar").is_empty());
}

#[test]
fn a_bad_declaration_reaches_no_server() {
    let server = Server::start();
    let head = format!("[workspace.metadata.runfiles.archive.set]\nurls = ['{}']\n", server.url("/set.tar"));
    let pinned = pin("set", &[&server.url("/set.tar")], b"");
    for (tables, cause) in [
        (head.clone(), "sha256sum"),
        (format!("{head}sha256 = 'abc'"), "64"),
        (format!("{pinned}strip_prefix = 'v1'"), "`strip-prefix`"),
        (format!("{pinned}strip-prefix = '../v1'"), "strip-prefix"),
        (pin("set", &[], b""), "urls"),
    ] {
        tool(&package(&tables), "fetch").exits(2).says(cause).says("Cargo.toml:");
    }
    tool(&package(&format!("{pinned}[package.metadata.runfiles]\ndata = ['@sett']")), "check").exits(2).says("sett");
    assert!(server.requests("/set.tar").is_empty());
}
