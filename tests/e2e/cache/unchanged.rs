//! The table of events after which every target stays cached.

use super::fixture::{backend_works, expect_ran, json};
use super::shop::{DOC, OTHER, PROBE, Shop};
use crate::support::{Said, TOOL};

type Row = (&'static str, fn(&mut Shop));

/// These make Cargo build again.
const REBUILDS: &[Row] = &[
    ("a touch", |shop| {
        let sources = "app/src/lib.rs app/README.md app/tests/probe.rs dep/src/lib.rs worker/src/main.rs";
        let others = "app/inputs/a.txt ../host/bin/host-tool ../models/deep/model.txt";
        Said::by(&mut shop.command("touch", &format!("{sources} {others}"))).exits(0);
    }),
    ("an edit, a build and a revert", |shop| {
        let edit = |on| {
            shop.swap(on, "dep/src/lib.rs", "\"one\"", "{ fn other() -> &'static str { \"other\" } other() }");
            shop.swap(on, "worker/src/main.rs", "one", "other");
            shop.swap(on, "app/inputs/a.txt", "one", "other");
        };
        edit(true);
        shop.test("--no-run").exits(0);
        edit(false);
    }),
    ("cargo clean", |shop| drop(shop.cargo("clean"))),
];

const OTHERS: &[Row] = &[
    ("a commit", |shop| git(shop, "commit -q --allow-empty -m second")),
    ("cargo check", |shop| drop(shop.cargo("check --all-targets"))),
    ("cargo build", |shop| drop(shop.cargo("build"))),
    ("an edit to undeclared files", |shop| {
        shop.project.append("notes.txt", "more");
        shop.project.append("app/inputs/undeclared.md", "more");
    }),
    ("an edit to a host file that no test used", |shop| shop.project.append("../host/bin/unused", "more")),
    ("an unrelated variable", |shop| shop.variable(true, "UNRELATED", "1")),
    ("other options of the tool", |shop| shop.argument(true, &["-j1", "--fail-fast"])),
];

#[test]
fn what_changes_no_input_reruns_nothing() {
    if !backend_works() {
        return;
    }
    let mut shop = Shop::new();
    git(&shop, "init -q");
    git(&shop, "add .");
    git(&shop, "commit -q -m first");
    check(&mut shop, REBUILDS.iter().chain(OTHERS));

    let mut from_a_member = shop.command(TOOL, &json("--workspace"));
    from_a_member.current_dir(shop.project.root.join("app/src"));
    let mut from_outside = shop.command(TOOL, &json("--manifest-path w/Cargo.toml"));
    from_outside.current_dir(&shop.project.outside);
    let through_cargo = |name| shop.command("cargo", &format!("{name} {}", json("")));
    for mut command in [from_a_member, from_outside, through_cargo("runfiles"), through_cargo("xtask")] {
        expect_ran(&Said::by(&mut command).exits(0), &[], &format!("starting {command:?}"));
    }
}

#[test]
fn incremental_rebuilds_rerun_nothing() {
    if backend_works() {
        let mut shop = Shop::new();
        shop.variable(true, "CARGO_INCREMENTAL", "1");
        // Cargo's default profile, as users have it.
        shop.swap(true, "Cargo.toml", "debug = false", "");
        check(&mut shop, REBUILDS);
    }
}

fn check<'r>(shop: &mut Shop, rows: impl IntoIterator<Item = &'r Row>) {
    expect_ran(&shop.test("").exits(0), &[DOC, PROBE, OTHER], "nothing");
    let first = shop.take_seen();
    for (name, happen) in rows {
        happen(shop);
        expect_ran(&shop.test("").exits(0), &[], name);
        assert_eq!(shop.take_seen(), first, "the saved output after {name}");
    }
}

fn git(shop: &Shop, arguments: &str) {
    let mut command = shop.command("git", &format!("-c user.name=test -c user.email=test@example.org {arguments}"));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("GIT_")) {
        command.env_remove(name);
    }
    Said::by(command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1")).exits(0);
}
