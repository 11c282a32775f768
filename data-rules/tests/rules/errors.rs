//! Bad input, and what is said about it.

use data_rules::TargetKind::Bin;

use crate::fixture::{Fixture, linux, windows};

#[test]
fn each_slip_names_its_cause() {
    let fixture = Fixture::new(&["app/tests/Cases/a.json", "app/tests/Cases/b.json", "app/x"]);
    fixture.declare("corpus", "filegroup.samples.srcs = []");
    let cases: &[(&str, &[&str])] = &[
        ("data = [", &["app/Cargo.toml:2"]),
        ("env_inherit = ['A']", &["unknown key `env_inherit`", "did you mean `env-inherit`?"]),
        ("colour = 1", &["expected one of `data`, `optional-data`, `listed`, `hidden`"]),
        ("data = 'x'", &["must be a list of strings, not a string", "write `data = ['x']`"]),
        ("data = [1]", &["must be a string, not an integer"]),
        ("data = ['']", &["an entry is empty"]),
        (r"data = ['tests\Cases']", &["backslash", "`tests/Cases`"]),
        ("data = ['tests/cases/*.json']", &["letter case matters: did you mean `tests/Cases/*.json`?"]),
        ("data = ['tests/Cases/a.jsno']", &["matches nothing", "did you mean `tests/Cases/a.json`?"]),
        ("data = ['tests/Cases/{a,b}.*']", &["ordinary characters"]),
        ("data = ['tests/Cases/{a,b}.json']", &["ordinary characters"]),
        ("data = ['tests/**/*.txt', '!tests/Cases']", &["matches nothing"]),
        ("data = ['tests/gone', '!tests']", &["matches nothing"]),
        ("data = ['**.json']", &["`**` must stand alone"]),
        ("data = ['a[b']", &["never closed", "[[]"]),
        ("data = ['[z-a]']", &["runs backwards"]),
        ("data = ['*/../x']", &["cannot follow a wildcard"]),
        ("data = ['/etc/hosts']", &["absolute path", "host-paths"]),
        ("data = ['C:/data']", &["absolute path"]),
        ("data = ['../../x']", &["leaves the workspace", "host-paths"]),
        ("data = ['//corpus:sampels']", &["unknown label", "did you mean `//corpus:samples`?"]),
        ("data = ['//tools/wroker']", &["unknown label", "did you mean `//tools/worker`?"]),
        ("data = ['//app']", &["several binaries", "`//app:cli`"]),
        ("data = ['@llvm']", &["unknown label `@llvm`"]),
        ("data = [':twin']", &["ambiguous", "`:bin/twin`", "`:example/twin`"]),
        ("hidden = [':cli']", &["`hidden` takes paths"]),
        ("[.test]\ndata = ['x']", &["`[package.metadata.runfiles.tests]` for all tests"]),
        ("[.tests.parser]\ndata = ['x']", &["write `test.parser`"]),
        ("[.test.round-trip]", &["no test target `round-trip`", "did you mean `round_trip`?"]),
        ("[.test.speed]", &["did you mean `bench.speed`?"]),
        ("[[package.metadata.runfiles.test]]", &["must be a table", "single brackets"]),
        ("listed = [':cli']", &["`listed` takes paths"]),
        ("listed = ['gone']", &["matches nothing"]),
        ("hidden = ['~/*.toml']", &["is a glob"]),
        ("retries = '2'", &["must be a whole number", "`retries = 2`"]),
        ("retries = -1", &["from 0 to 100"]),
        ("shards = 0", &["`shards` must be from 1 to 256"]),
        ("timeout = 90", &["needs a unit", "\"90s\""]),
        ("timeout = '90'", &["needs a unit", "\"90s\""]),
        ("timeout = 'soon'", &["is no duration"]),
        ("timeout = '0s'", &["is zero"]),
        ("tags = ['no_cache']", &["unknown tag", "did you mean `no-cache`?"]),
        ("[.target.'cfg(unix']", &["failed to parse", "Cargo.toml:2"]),
        ("[.target.linux]", &["cfg(target_os = \"linux\")"]),
        ("[.tests.target.'cfg(unix)']", &["the platform comes first"]),
        ("[.target.'cfg(unix)'.filegroup.g]", &["a filegroup stands at the top"]),
        ("[.test.parser.filegroup.g]", &["a filegroup stands at the top"]),
        ("[.filegroup]\nsrcs = ['x']", &["a filegroup needs a name"]),
        ("[.filegroup.g]\ndata = ['x']", &["only `srcs`"]),
        ("name = 'shop'", &["[workspace.metadata.runfiles]"]),
        ("host-paths = ['../core']", &["inside the workspace", "`data`"]),
        ("host-paths = ['$HOME/x']", &["is not expanded"]),
        ("requires = { program = ['cc'] }", &["did you mean `programs`?"]),
        ("env = ['A=1']", &["must be a table"]),
        ("env.A = 1", &["in quotes"]),
        ("env-inherit = ['A=1']", &["not the name of a variable"]),
        ("env.A = '$HOME'", &["`$$`", "env-inherit"]),
        ("env.A = '$(location x'", &["never closed"]),
        ("env.A = '$(location x)'", &["not among the target's data"]),
        ("env.A = '$(location :cli)'", &["not among the target's data"]),
        ("data = ['tests']\nenv.A = '$(location tests/**/*.json)'", &["must name one path, but names 2"]),
        ("[.filegroup]\na.srcs = [':b']\nb.srcs = [':a']", &["cycle: `:a` -> `:b` -> `:a`"]),
        ("[.filegroup.a]\nsrcs = ['x', '!:a']", &["cycle: `:a` -> `:a`"]),
        ("bin.cli.data = [':demo']\nexample.demo.data = [':cli']", &["cycle"]),
        (
            "target.'cfg(unix)'.timeout = '1s'\ntarget.x86_64-unknown-linux-gnu.timeout = '2s'",
            &["disagree on `timeout`", "the other value"],
        ),
        ("target.'cfg(unix)'.env.A = '1'\ntarget.'cfg(not(windows))'.env.A = '2'", &["disagree on `A`"]),
    ];
    for (declaration, expected) in cases {
        fixture.assert_error(declaration, expected);
    }
}

#[test]
fn errors_look_like_rustcs_and_come_all_at_once() {
    let fixture = Fixture::new(&[]);
    let errors = fixture.declare("app", "tags = ['exclusiv']\nhiden = []").load().unwrap_err();
    let expected = "\
error: unknown tag `exclusiv`
 --> app/Cargo.toml:2:9
  |
2 | tags = ['exclusiv']
  |         ^^^^^^^^^^
  |
  = help: did you mean `exclusive`?

error: unknown key `hiden`
 --> app/Cargo.toml:3:1
  |
3 | hiden = []
  | ^^^^^
  |
  = help: did you mean `hidden`?";
    assert_eq!(errors.to_string().replace('\\', "/"), expected);
    assert!(errors.render(true).contains("\x1b["));
}

#[test]
fn check_reports_each_error_once_and_looks_on_disk_for_this_platform_only() {
    let fixture = Fixture::new(&[]);
    let declaration = "data = [':g', 'a.txt']\ntests.data = [':g']\nfilegroup.g.srcs = ['b.txt']\n\
                       target.'cfg(windows)'.data = ['c.dll', ':d.dll']";
    let rules = fixture.declare("app", declaration).load().unwrap();
    let count = |platform| rules.check(&platform).unwrap_err().to_string().matches("error: ").count();
    assert_eq!((count(linux()), count(windows())), (2, 4));
    fixture.assert_error("target.'cfg(windows)'.data = [':clj']", &["did you mean `:cli`?"]);
}

#[test]
fn a_misspelt_table_gets_a_warning() {
    let fixture = Fixture::new(&[]);
    for (table, warns) in [
        ("package.metadata.runfile", true),
        ("package.metadata.Runfiles.tests", true),
        ("package.metadata.run-files", true),
        ("package.metadata.cargo-runfiles", true),
        ("package.runfiles", true),
        ("package.metadata.runfiles", false),
        ("package.metadata.runfast", false),
    ] {
        fixture.write("app/Cargo.toml", &format!("[{table}]\ndata = []"));
        let warnings = fixture.load().unwrap().warnings().to_string();
        assert_eq!(warnings.contains("did you mean `package.metadata.runfiles`?"), warns, "{table}");
    }
    let rules = fixture.declare("app", "[.target.'cfg(feature = \"x\")']").load().unwrap();
    assert!(rules.warnings().to_string().contains("tests more than the platform"));
}

#[test]
fn two_sources_for_one_path() {
    let mut fixture = Fixture::new(&["app/cli", "app/.bin/cli"]);
    fixture.assert_error("data = ['.bin', ':cli']", &["has two sources"]);
    fixture.package("demo", "app/examples", &[(Bin, "demo")]);
    fixture.assert_error("data = [':demo', '//app/examples']", &["has two sources"]);
}
