//! Mirrors that fail, runs that die, and runs that meet.

use std::io::{BufRead, BufReader};

use super::fixture::{
    Entry, command, declare, installations, named, package, pin, sha256, start, tar, text, tool, wait_for, word,
};
use super::server::{Reply, Server};
use crate::support::{Said, TOOL};

#[test]
fn a_passing_fault_is_tried_again() {
    let server = Server::start();
    let bytes = word("good");
    for (path, fault) in [
        ("/500.tar", Reply::Status(500, "")),
        ("/429.tar", Reply::Status(429, "Retry-After: 1\r\n")),
        ("/cut.tar", Reply::Cut(bytes.clone())),
    ] {
        let project = package(&pin("set", &[&server.serve(path, &[fault, Reply::Body(bytes.clone())])], &bytes));
        tool(&project, "fetch").exits(0);
        assert_eq!((&*text(&project, "word.txt"), server.requests(path).len()), ("good", 2), "{path}");
    }
}

#[test]
fn mirrors_are_tried_in_order_until_one_fits() {
    let server = Server::start();
    let bytes = word("good");
    server.file("/good.tar", &bytes);
    let moved = server.serve("/moved.tar", &[Reply::Status(302, "Location: /good.tar\r\n")]);
    let wrong = server.file("/wrong.tar", &word("evil"));
    let spare = server.file("/spare.tar", &bytes);
    let project = package(&pin("set", &[&server.dead_url(), &server.url("/404.tar"), &wrong, &moved, &spare], &bytes));
    tool(&project, "fetch set").exits(0);
    tool(&project, "fetch set").exits(0);
    assert_eq!(text(&project, "word.txt"), "good");
    let asked = ["/404.tar", "/wrong.tar", "/good.tar", "/spare.tar"].map(|path| server.requests(path).len());
    assert_eq!(asked, [1, 1, 1, 0]);
}

#[test]
fn one_error_lists_what_each_url_did() {
    let server = Server::start();
    let bytes = word("good");
    let other = word("evil");
    let faults = [
        (server.dead_url(), "refused".to_owned()),
        (server.serve("/a.tar", &[Reply::Status(500, "")]), "500".to_owned()),
        (server.serve("/b.tar", &[Reply::Status(429, "Retry-After: 0\r\n")]), "429".to_owned()),
        (server.serve("/c.tar", &[Reply::Cut(bytes.clone())]), String::new()),
        (server.file("/d.tar", &other), sha256(&other)),
    ];
    let project = package(&pin("set", &faults.each_ref().map(|(url, _)| &**url), &bytes));
    let said = tool(&project, "fetch").exits(1);
    let errors: Vec<_> = said.stderr.lines().filter(|line| line.starts_with("error")).collect();
    assert_eq!(errors.len(), 1, "{said}");
    let error = said.stderr.split_once(errors[0]).unwrap().1;
    for (url, cause) in &faults {
        let told = error.lines().find_map(|line| Some(line.split_once(url)?.1));
        assert!(told.is_some_and(|told| told.len() > 4 && told.contains(cause)), "{url} {cause} in {said}");
    }
    assert!(installations(&project).is_empty() && named(&project.outside, "word.txt").is_empty());
}

#[test]
fn credentials_are_sent_and_not_printed() {
    let server = Server::start();
    let bytes = word("good");
    let secret = |url: String| url.replace("://", "://ann:hunter2@") + "?token=opensesame";
    let urls = [secret(server.url("/404.tar")), secret(server.file("/wrong.tar", b"other"))];
    let quiet = |said: Said| said.never_says("hunter2").never_says("opensesame");
    let project = package(&pin("set", &[&urls[0], &urls[1]], &bytes));
    quiet(tool(&project, "fetch").exits(1).says("/404.tar"));
    quiet(tool(&project, "fetch --offline").exits(1));
    quiet(tool(&project, "query archives").exits(0));
    assert!(server.requests("/404.tar")[0].contains("Basic YW5uOmh1bnRlcjI="));

    declare(&project, &pin("set", &[&secret(server.file("/good.tar", &bytes))], &bytes));
    quiet(tool(&project, "fetch").exits(0));
    // An error in a declaration quotes the manifest.
    declare(&project, &format!("[workspace.metadata.runfiles.archive.set]\nurls = {urls:?}"));
    quiet(tool(&project, "check").exits(2));
    declare(&project, &pin("set", &[&urls[0].replace("http", "ftp")], &bytes));
    quiet(tool(&project, "check").exits(2));
}

#[test]
fn a_kill_in_mid_download_installs_nothing() {
    let server = Server::start();
    let bytes = word(&"long".repeat(100_000));
    let url = server.serve("/set.tar", &[Reply::Held(bytes.clone()), Reply::Body(bytes.clone())]);
    let project = package(&pin("set", &[&url], &bytes));
    let mut run = start(&project, "fetch");
    wait_for("the request", || !server.requests("/set.tar").is_empty());
    run.kill().unwrap();
    run.wait().unwrap();
    server.release();
    assert!(installations(&project).is_empty());
    tool(&project, "fetch --offline").exits(1);
    tool(&project, "fetch").exits(0);
    assert_eq!(text(&project, "word.txt").len(), 400_000);
}

#[test]
fn a_kill_in_mid_unpack_installs_nothing() {
    let large = "x".repeat(4 << 20);
    let plain = tar(&[Entry::File("0", "x"), Entry::File("large", &large), Entry::File("last", "end")]);
    let Some(bytes) = super::fixture::compressed("gzip", &plain) else { return };
    let server = Server::start();
    let project = package(&pin("set", &[&server.file("/set.tar.gz", &bytes)], &bytes));
    let cache = project.outside.join("cache");
    // The kernel kills a process that writes past its limit on a file's size, which only the large member does.
    let mut limited = project.command("sh");
    for (name, _) in command(&project, "").get_envs().filter(|(_, value)| value.is_none()) {
        limited.env_remove(name);
    }
    let said = Said::by(limited.args(["-c", "ulimit -c 0; ulimit -f 1024; exec \"$0\" fetch", TOOL]));
    assert_eq!((said.code, named(&cache, "0").len(), named(&cache, "last").len()), (None, 1, 0), "{said}");
    assert!(installations(&project).is_empty());
    tool(&project, "fetch").exits(0);
    assert_eq!(text(&project, "last"), "end");
    assert_eq!(named(&cache, "0").len(), 1, "the remains of the killed run are gone");
}

#[test]
fn two_workspaces_at_once_download_once() {
    let server = Server::start();
    let bytes = word("good");
    let url = server.serve("/set.tar", &[Reply::Held(bytes.clone()), Reply::Body(bytes.clone())]);
    let one = package(&pin("set", &[&url], &bytes));
    let mut two = package(&pin("renamed", &[&url], &bytes));
    two.outside.clone_from(&one.outside);
    let mut first = start(&one, "fetch");
    wait_for("the request", || !server.requests("/set.tar").is_empty());
    let mut second = start(&two, "fetch");
    let mut lines = BufReader::new(second.stderr.take().unwrap()).lines();
    let waited = lines.any(|line| line.unwrap().to_lowercase().contains("waiting"));
    server.release();
    assert!(first.wait().unwrap().success() && second.wait().unwrap().success() && waited);
    assert_eq!((&*text(&one, "word.txt"), server.requests("/set.tar").len()), ("good", 1));
}
