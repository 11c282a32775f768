//! Archives as the data of tests, and as the tools of genrules.

use std::path::PathBuf;
use std::{env, fs};

use super::fixture::Entry::{File, Program, Symlink};
use super::fixture::{declare, member, package, pin, tar, text, tool, word};
use super::server::Server;
use crate::support::{Project, has_namespaces, repository, skipped};

/// Gives the tables of a test `name` that runs `body`, in which `read` takes a runfiles path.
fn target(project: &Project, name: &str, data: &str, body: &str) -> String {
    let prelude = r#"#![allow(unused)]
        use std::{env, fs, path::{Path, PathBuf}};
        fn at(path: &str) -> PathBuf { Path::new(&env::var("RUNFILES_DIR").unwrap()).join(path) }
        fn read(path: &str) -> String { fs::read_to_string(at(path)).unwrap() }"#;
    project.write(&format!("tests/{name}.rs"), format!("{prelude}\nfn main() {{ {body} }}\n"));
    format!("[[test]]\nname = '{name}'\nharness = false\n[package.metadata.runfiles.test.{name}]\ndata = {data}\n")
}

#[test]
fn an_archive_is_fetched_when_needed_and_follows_its_pin() {
    let server = Server::start();
    let project = package("");
    let old = word("old");
    let new = word("new");
    let targets = target(&project, "reads", "['@set']", r#"assert_eq!(read("set/word.txt"), "old")"#)
        + &target(&project, "plain", "[]", "");
    let url = server.file("/set.tar", &old);
    declare(&project, &(pin("set", &[&url], &old) + &targets));
    tool(&project, "check").exits(0);
    tool(&project, "test --test plain").exits(0);
    for arguments in ["test --offline", "test --frozen", "fetch --offline", "stage-runfiles --offline"] {
        tool(&project, arguments).exits(1).says("set");
    }
    assert!(server.requests("/set.tar").is_empty());
    tool(&project, "test").exits(0);
    tool(&project, "test --frozen --no-cache").exits(0);
    assert_eq!(server.requests("/set.tar").len(), 1);

    declare(&project, &(pin("set", &[&url], &new) + &targets));
    tool(&project, "test").exits(1).says(&url);
    server.file("/set.tar", &new);
    tool(&project, "test").exits(3).says(r#"left: "new""#);
}

#[test]
fn a_test_sees_what_it_names_and_cannot_alter_it() {
    if !has_namespaces() {
        return;
    }
    let bytes = tar(&[File("all/word.txt", "good"), Symlink("train/link", "../all/word.txt"), File("other", "")]);
    let server = Server::start();
    let project = package("");
    let vandal = r#"let path = at("set/all/word.txt").canonicalize().unwrap();
        fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o777));
        fs::write(&path, "bad");
        fs::write(path.with_file_name("added"), "");
        fs::remove_file(&path);"#;
    let part = r#"assert_eq!(read("set/train/link"), "good"); assert!(!at("set/other").exists())"#;
    let targets = target(&project, "vandal", "['@set']", vandal) + &target(&project, "part", "['@set//:train']", part);
    declare(&project, &(pin("set", &[&server.file("/set.tar", &bytes)], &bytes) + &targets));
    tool(&project, "test --sandbox namespace").exits(0);
    assert_eq!(text(&project, "word.txt"), "good");
    assert!(!member(&project, "word.txt").with_file_name("added").exists());
}

#[test]
fn a_platform_gets_its_own_program_as_a_tool() {
    let server = Server::start();
    let project = package("");
    let bytes = tar(&[Program("kit/bin/greet", "#!/bin/sh\nprintf hello > \"$1\"\n")]);
    let tables = [
        pin("kit", &[&server.url("/plain.tar")], b"plain") + "strip-prefix = 'kit'\n",
        pin("kit.target.'cfg(unix)'", &[&server.file("/unix.tar", &bytes)], &bytes),
        pin("kit.target.'cfg(windows)'", &[&server.url("/windows.tar")], b"windows"),
        "[package.metadata.runfiles.genrule.greeting]\ntools = ['@kit//:bin/greet']\nouts = ['greeting.txt']\n".into(),
        "cmd = ['$(location @kit//:bin/greet)', '$(OUTS)']\n".into(),
        target(&project, "reads", "[':greeting']", r#"assert_eq!(read("_main/greeting.txt"), "hello")"#),
    ];
    declare(&project, &tables.concat());
    tool(&project, "test").exits(0);
    assert!(server.requests("/plain.tar").is_empty() && server.requests("/windows.tar").is_empty());
}

#[test]
fn a_published_crate_is_an_archive() {
    // The checksum is the registry's, by way of our lock file.
    let lock = fs::read_to_string(repository("Cargo.lock")).unwrap();
    let entry = lock.split_once("name = \"strsim\"\n").unwrap().1;
    let field = |key: &str| entry.split_once(&format!("{key} = \"")).unwrap().1.split_once('"').unwrap().0;
    let stem = format!("strsim-{}", field("version"));
    let checksum = field("checksum");
    let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
    let mut registries = home.into_iter().flat_map(|home| fs::read_dir(home.join("registry/cache"))).flatten();
    let Some(bytes) = registries.find_map(|entry| fs::read(entry.ok()?.path().join(format!("{stem}.crate"))).ok())
    else {
        return skipped("Cargo's download cache lacks strsim");
    };
    let server = Server::start();
    let project = package("");
    let url = server.file("/strsim/download", &bytes);
    let body = r#"assert!(read("strsim/src/lib.rs").contains("pub fn levenshtein"))"#;
    let archive = format!("urls = ['{url}']\nsha256 = '{checksum}'\nstrip-prefix = '{stem}'");
    let test = target(&project, "reads", "['@strsim//:src/*.rs']", body);
    declare(&project, &format!("{test}[workspace.metadata.runfiles.archive.strsim]\n{archive}"));
    tool(&project, "test").exits(0);
}
