//! The table of changes after which a target runs again.

use super::fixture::{BACKEND, backend_works, expect_explained, expect_ran};
use super::shop::{DOC, OTHER, PROBE, Shop};

pub(super) struct Change {
    pub(super) name: &'static str,
    /// Makes the change, or with `false` takes it back.
    pub(super) set: fn(&mut Shop, bool),
    /// Exactly these run again. Sorted.
    reruns: &'static [&'static str],
    /// What `--explain` says of the first of them.
    explain: &'static str,
    /// Whether the probe fails after it.
    fails: bool,
}

const fn passes(
    name: &'static str,
    reruns: &'static [&str],
    explain: &'static str,
    set: fn(&mut Shop, bool),
) -> Change {
    Change { name, set, reruns, explain, fails: false }
}

const fn fails(name: &'static str, reruns: &'static [&str], explain: &'static str, set: fn(&mut Shop, bool)) -> Change {
    Change { name, set, reruns, explain, fails: true }
}

const ALL: &[&str] = &[DOC, PROBE, OTHER];

#[rustfmt::skip]
pub(super) const WITHOUT_COMPILING: &[Change] = &[
    fails("content with size and time kept", &[PROBE], "data app/inputs/a.txt changed",
        |shop, on| shop.swap_quietly(on, "app/inputs/a.txt", "one", "bad")),
    passes("a file added to a glob", &[PROBE], "data app/cases/3.txt was added",
        |shop, on| shop.exists(on, "app/cases/3.txt")),
    passes("a file removed from a glob", &[PROBE], "data app/cases/2.txt was removed",
        |shop, on| shop.exists(!on, "app/cases/2.txt")),
    passes("an executable bit", &[PROBE], "data app/inputs/b.txt changed",
        |shop, on| shop.executable(on, "app/inputs/b.txt")),
    passes("a symlink's target", &[PROBE], "data app/links/link changed",
        |shop, on| shop.link("app/links/link", Some(if on { "../inputs/b.txt" } else { "../inputs/a.txt" }))),
    passes("an inherited variable", &[PROBE], "variable MODE changed",
        |shop, on| shop.variable(on, "MODE", "two")),
    fails("an undeclared file where it looks", &[PROBE], "undeclared name app/inputs/local.toml was added",
        |shop, on| shop.exists(on, "app/inputs/local.toml")),
    fails("an undeclared file where it lists", &[PROBE], "undeclared name app/cases/new.md was added",
        |shop, on| shop.exists(on, "app/cases/new.md")),
    passes("a host program", &[PROBE], "host program or library /*/host/bin/host-tool changed",
        |shop, on| shop.swap_quietly(on, "../host/bin/host-tool", "program-one", "program-two")),
    passes("a host program's library", &[PROBE], "host program or library /*/host/bin/libword.so changed",
        |shop, on| shop.swap_quietly(on, "../host/bin/libword.so", "library-one", "library-two")),
    passes("a file under host-paths", &[PROBE], "host path /*/models/deep/model.txt changed",
        |shop, on| shop.swap_quietly(on, "../models/deep/model.txt", "one", "two")),
    passes("a new file under host-paths", &[PROBE], "host path /*/models/new.txt was added",
        |shop, on| shop.exists(on, "../models/new.txt")),
    passes("a program that was missing from PATH", ALL, "*/host/bin*",
        |shop, on| shop.link("../host/bin/host-extra", on.then_some("host-tool"))),
    passes("an argument", ALL, "command changed",
        |shop, on| shop.argument(on, &["--", "--test-threads=1"])),
    passes("--test-env", ALL, "variable GIVEN was added",
        |shop, on| shop.argument(on, &["--test-env=GIVEN=1"])),
];

#[rustfmt::skip]
pub(super) const WITH_COMPILING: &[Change] = &[
    passes("a helper binary", &[PROBE], "built *worker changed",
        |shop, on| shop.swap(on, "worker/src/main.rs", "one", "two")),
    passes("a dependency", &[DOC, PROBE], "source dep/src/lib.rs changed",
        |shop, on| shop.swap(on, "dep/src/lib.rs", "one", "two")),
    passes("a feature", &[DOC, PROBE], "command changed",
        |shop, on| shop.argument(on, &["--features=app/extra"])),
    passes("a doc comment", &[DOC, PROBE], "source app/src/lib.rs changed",
        |shop, on| shop.swap(on, "app/src/lib.rs", "doc-one", "doc-two")),
    passes("an included README", &[DOC, PROBE], "source app/README.md changed",
        |shop, on| shop.swap(on, "app/README.md", "> 1", "> 2")),
    passes("an unrelated crate", &[OTHER], "source other/src/main.rs changed",
        |shop, on| shop.swap(on, "other/src/main.rs", "\"one\"", "\"two\"")),
];

#[test]
fn inputs_rerun_and_going_back_hits() {
    check(WITHOUT_COMPILING);
}

#[test]
fn inputs_rerun_under_trace_too() {
    BACKEND.set("trace");
    check(WITHOUT_COMPILING);
}

#[test]
fn code_reruns_and_going_back_hits() {
    check(WITH_COMPILING);
}

fn check(table: &[Change]) {
    if !backend_works() {
        return;
    }
    let mut shop = Shop::new();
    let said = shop.test("").exits(0);
    expect_ran(&said, ALL, "nothing");
    expect_explained(&said, PROBE, "no earlier run is known");
    let first = shop.take_seen();

    for change in table {
        (change.set)(&mut shop, true);
        let said = shop.test("");
        // The tracer knows which targets searched PATH.
        let is_spared = BACKEND.get() == "trace" && change.name.contains("PATH");
        expect_ran(&said, if is_spared { &[DOC, PROBE] } else { change.reruns }, change.name);
        expect_explained(&said, change.reruns[0], change.explain);
        said.exits(if change.fails { 3 } else { 0 });

        (change.set)(&mut shop, false);
        expect_ran(&shop.test("").exits(0), &[], &format!("taking back {}", change.name));
        assert_eq!(shop.take_seen(), first, "the saved output after taking back {}", change.name);
    }
}
