//! Which tables reach a target, and how they add up.

use std::path::Path;
use std::time::Duration;

use data_rules::TargetKind::{Bench, Bin, Doc, Example, Lib, Test};
use data_rules::{HostPath, Part, Tag, TargetId, TargetRole};

use crate::fixture::{Fixture, id, leaves, linux, parser, summary, windows};

#[test]
fn lists_add_up_from_workspace_to_target() {
    let fixture = Fixture::new(&["w", "wt", "app/p", "app/pt", "app/lib", "app/doc", "app/bin", "app/one", "app/win"]);
    fixture.declare("", "name = 'shop'\ndata = ['w']\ntests.data = ['wt']");
    fixture.declare(
        "app",
        "data = ['p']\ntests.data = ['pt']\nlib.data = ['lib']\ndoc.data = ['doc']\nbin.cli.data = ['bin']\n\
         test.parser.data = ['one']\ntarget.'cfg(windows)'.test.parser.data = ['win', ':cli']",
    );
    let rules = fixture.load().unwrap();
    assert_eq!(rules.workspace_name(), "shop");
    for (target, role, platform, expected) in [
        (parser(), TargetRole::Test, linux(), "app/one app/p app/pt w wt"),
        (parser(), TargetRole::Test, windows(), "app/bin app/one app/p app/pt app/win w wt app::bin/cli=app/cli.exe"),
        (id("app", Lib, "app"), TargetRole::Test, linux(), "app/lib app/p app/pt w wt"),
        (id("app", Doc, "app"), TargetRole::Test, linux(), "app/doc app/p app/pt w wt"),
        (id("app", Bin, "cli"), TargetRole::Test, linux(), "app/bin app/p app/pt w wt"),
        (id("app", Bin, "cli"), TargetRole::Program, linux(), "app/bin app/p w"),
        (id("core", Lib, "core"), TargetRole::Test, linux(), "w wt"),
    ] {
        let resolved = rules.resolve(&target, role, &platform, &|_, _| Vec::new()).unwrap();
        assert_eq!(summary(&resolved), expected, "{target}");
    }
}

#[test]
fn the_nearest_single_value_wins() {
    let fixture = Fixture::new(&[]);
    fixture.declare("", "timeout = '1s'\nenv = { A = 'far', B = 'far' }");
    for (declaration, seconds) in [
        ("", 1),
        ("timeout = '2s'", 2),
        ("timeout = '2s'\ntarget.'cfg(unix)'.timeout = '3s'\ntarget.'cfg(windows)'.timeout = '9s'", 3),
        ("target.'cfg(unix)'.timeout = '3s'\ntests.timeout = '4s'", 4),
        ("tests.timeout = '4s'\ntest.parser.timeout = '1m 30s'", 90),
        ("target.'cfg(unix)'.timeout = '1m'\ntarget.'cfg(not(windows))'.timeout = '60s'", 60),
    ] {
        let timeout = fixture.declare("app", declaration).resolve().unwrap().timeout;
        assert_eq!(timeout, Some(Duration::from_secs(seconds)), "{declaration}");
    }
    let env = fixture.declare("app", "env.B = 'near'").resolve().unwrap().env;
    assert_eq!(env["A"].parts, [Part::Text("far".into())]);
    assert_eq!(env["B"].parts, [Part::Text("near".into())]);
}

#[test]
fn dependencies_give_data_and_binaries_a_little_more() {
    let fixture = Fixture::new(&["core/c", "core/t", "corpus/s", "tools/worker/d/w", "tools/worker/d/local"]);
    let private = "timeout = '1s'\ntags = ['no-cache']\nenv.A = 'a'";
    fixture.declare("core", &format!("data = ['c']\ntests.data = ['t']\nhost-paths = ['~/core']\n{private}"));
    fixture.declare("corpus", "data = ['s']");
    fixture.declare(
        "tools/worker",
        &format!("data = ['d', ':worker']\nhidden = ['d/local']\nhost-paths = ['~/worker']\n{private}"),
    );
    let rules = fixture.declare("app", "[.tests]\ndata = ['//tools/worker']").load().unwrap();
    let dependencies = |target: &TargetId, role| match (target.package.as_str(), role) {
        ("app", TargetRole::Test) => vec!["core".to_owned()],
        ("worker", TargetRole::Program) => vec!["corpus".to_owned()],
        other => panic!("asked for {other:?}"),
    };
    let resolved = rules.resolve(&parser(), TargetRole::Test, &linux(), &dependencies).unwrap();
    assert_eq!(summary(&resolved), "core/c corpus/s tools/worker/d/w worker::bin/worker=tools/worker/worker");
    assert_eq!(resolved.host_paths, [HostPath::Home("worker".into())]);
    assert!(resolved.timeout.is_none() && resolved.tags.is_empty() && resolved.env.is_empty());

    let reasons = resolved.reasons.iter();
    let reasons: Vec<_> = reasons.map(|r| format!("{} {:?} {}", r.entry, r.via, leaves(&r.files))).collect();
    assert_eq!(
        reasons,
        [
            "//tools/worker [] ",
            r#"c ["dependency core"] core/c"#,
            r#"d ["binary //tools/worker"] tools/worker/d/w"#,
            r#":worker ["binary //tools/worker"] "#,
            r#"s ["binary //tools/worker", "dependency corpus"] corpus/s"#,
        ]
    );
    let first = &resolved.reasons[0];
    assert_eq!((&*first.manifest, first.line), (Path::new("app/Cargo.toml"), 3));
    assert_eq!(first.table, "package.metadata.runfiles.tests");
    assert_eq!(first.programs, [id("worker", Bin, "worker")]);
}

#[test]
fn a_binary_may_name_itself() {
    let fixture = Fixture::new(&[]);
    let declaration = "data = [':cli', ':demo']\nbin.cli.data = [':cli']";
    assert_eq!(fixture.declare("app", declaration).resolve().unwrap().programs.len(), 2);
}

#[test]
fn the_other_keys() {
    let fixture = Fixture::new(&["app/d/a (1).txt", "app/d/b.json"]);
    let declaration = "data = ['d', ':cli']\nfilegroup.g.srcs = ['d']\n\
        env.A = '$$1=$(location d/a (1).txt):$(location :cli)$(location :g)$(location d/*.json)'\n\
        env-inherit = ['URL']\ntags = ['uses-cargo']\nhost-paths = ['../../models', '~']\n\
        requires = { programs = ['cc', 'cc'], paths = ['gen'], env = ['TOKEN'] }";
    let resolved = fixture.declare("app", declaration).resolve().unwrap();
    let text = |text: &str| Part::Text(text.into());
    let at = |path: &str| Part::Location(path.into());
    assert_eq!(
        resolved.env["A"].parts,
        [text("$1="), at("app/d/a (1).txt"), text(":"), at("app/cli"), at("app/d"), at("app/d/b.json")]
    );
    let root = &fixture.layout.root;
    assert_eq!(resolved.host_paths, [HostPath::Absolute(root.with_file_name("models")), HostPath::Home("".into())]);
    assert_eq!(Vec::from_iter(resolved.env_inherit), ["URL"]);
    assert_eq!(Vec::from_iter(resolved.tags), [Tag::UsesCargo]);
    assert_eq!(resolved.requires.programs, ["cc"]);
    assert_eq!(resolved.requires.paths, [HostPath::Absolute(root.join("app/gen"))]);
    assert_eq!(resolved.requires.env, ["TOKEN"]);
}

#[test]
fn every_spelling_of_a_table_reads_the_same() {
    let fixture = Fixture::new(&["app/x"]);
    for (manifest, table_line, key_line) in [
        ("[package]\n[package.metadata.runfiles.test.parser]\ndata = ['x']", 2, 3),
        ("\u{feff}[package.metadata.runfiles.test.parser]\r\n\r\ndata = [\r\n\"x\",\r\n]\r\n", 1, 3),
        ("[package]\nmetadata.runfiles.test.parser.data = ['x']", 2, 2),
        ("[package.metadata]\nrunfiles = { test = { parser = { data = ['x'] } } }", 2, 2),
        ("[package.metadata]\nrunfiles.test = {\n'parser' = {\ndata = ['x'],\n},\n}", 3, 4),
        ("[package.metadata.runfiles.test.parser.env]\n[package.metadata.runfiles.test.parser]\ndata = ['x']", 2, 3),
    ] {
        fixture.write("app/Cargo.toml", manifest);
        assert_eq!(summary(&fixture.resolve().unwrap()), "app/x", "{manifest}");
        let site = fixture.load().unwrap().declaration_site(&parser(), "data");
        assert_eq!((site.table_line, site.key_line), (Some(table_line), Some(key_line)), "{manifest}");
    }
}

#[test]
fn sites_of_tables_that_do_not_exist() {
    let rules = Fixture::new(&[]).declare("app", "[.lib.env]\n[.target.'cfg(unix)'.doc]").load().unwrap();
    for (kind, name, table) in [(Lib, "app", "lib"), (Doc, "app", "doc"), (Bin, "a.b", "bin.\"a.b\"")] {
        let site = rules.declaration_site(&id("app", kind, name), "data");
        assert_eq!(site.manifest, Path::new("app/Cargo.toml"));
        assert_eq!(site.table, format!("package.metadata.runfiles.{table}"));
        assert_eq!((site.table_line, site.key_line), (None, None));
    }
    assert_eq!(rules.workspace_name(), "_main");
}

#[test]
fn a_root_package_shares_its_manifest_with_the_workspace() {
    let mut fixture = Fixture::new(&["a", "b"]);
    fixture.package("shop", "", &[(Bin, "shop")]);
    let manifest = |other| {
        format!(
            "workspace.metadata.runfiles.filegroup.g.srcs = ['a']\npackage.metadata.runfiles.filegroup.{other}.srcs = ['b']"
        )
    };
    fixture.write("Cargo.toml", &manifest("h"));
    assert_eq!(fixture.data("'//:g', '//:h', '//:shop'"), "a b shop::bin/shop=shop");
    fixture.write("Cargo.toml", &manifest("g"));
    fixture.assert_error("", &["two filegroups are named `//:g`"]);
}

#[test]
fn targets_have_nextests_ids() {
    let ids = [Lib, Doc, Bin, Example, Test, Bench].map(|kind| id("app", kind, "x").to_string());
    assert_eq!(ids, ["app", "app::doc/x", "app::bin/x", "app::example/x", "app::x", "app::bench/x"]);
}
