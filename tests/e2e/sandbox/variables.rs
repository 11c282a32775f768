//! A test gets the user's variables, and depends on those that it reads.

use std::collections::BTreeSet;

use super::fixture::{target, workspace};
use crate::support::{Project, Said, backends};

const LOCAL_TIME: &str = r#"unsafe extern "C" { fn localtime_r(time: *const i64, parts: *mut [i32; 16]) -> *mut u8; }
    let mut parts = [0; 16]; unsafe { localtime_r(&1_700_000_000, &mut parts) }; assert_eq!(parts[1], 13);"#;
const LOCALE: &str = r#"unsafe extern "C" { fn setlocale(category: i32, name: *const u8) -> *const u8; }
    assert!(!unsafe { setlocale(6, c"".as_ptr().cast()) }.is_null());"#;

/// The names of the targets that ran, and of those that failed.
fn outcome(project: &Project, backend: &str, variables: &[(&str, &str)]) -> [BTreeSet<String>; 2] {
    let mut command = project.tool_command(&format!("test --sandbox {backend} --message-format json"));
    let verdicts =
        Said::by(command.env("TZ", "UTC0").env("LC_ALL", "C").env("TERM", "vt100").envs(variables.iter().copied()))
            .events("test-finished");
    let names = |is: fn(&serde_json::Value) -> bool| {
        verdicts
            .iter()
            .filter(|verdict| is(verdict))
            .map(|verdict| verdict["id"].as_str().unwrap()[5..].to_owned())
            .collect()
    };
    [names(|verdict| verdict["cached"] == false), names(|verdict| verdict["status"] != "passed")]
}

#[test]
fn each_way_to_read_a_variable_gets_it_and_counts() {
    let project = workspace();
    project.add("-- app/src/main.rs\nfn main() { assert!(std::env::var_os(\"SHOP_DB\").is_none()); }");
    let child = r#"Command::new(env!("CARGO_BIN_EXE_app"))"#;
    let rows = [
        ("idle", "", String::new()),
        ("computed", "", r#"assert!(env::var(["SHOP", "DB"].join("_")).is_err());"#.into()),
        ("child", "", format!(r#"assert!({child}.env("OTHER", "1").status().unwrap().success());"#)),
        ("cleared", "", format!("assert!({child}.env_clear().status().unwrap().success());")),
        ("unobserved", "", format!(r#"assert!({child}.env_remove("LD_PRELOAD").status().unwrap().success());"#)),
        ("lists", "", r#"assert!(env::vars().all(|(name, _)| !name.starts_with("SHOP_")));"#.into()),
        (
            "lists_for_child",
            "",
            format!(
                r#"let all: Vec<_> = env::vars().collect(); {child}.env_clear().envs(all.clone()).status();
            assert!(all.iter().all(|(name, _)| name != "SHOP_DB"));"#
            ),
        ),
        (
            "shell",
            "",
            r#"assert!(Command::new("sh").args(["-c", "test -z $SHOP_DB"]).status().unwrap().success());"#.into(),
        ),
        ("proc", "", r#"assert!(!fs::read_to_string("/proc/self/environ").unwrap().contains("SHOP_DB="));"#.into()),
        ("hides_one", "hidden = ['$SHOP_DB']", r#"assert!(env::var("SHOP_DB").is_err());"#.into()),
        ("hides_some", "hidden = ['$SHOP_*', '$JOB_*']", "env::vars().count();".into()),
        (
            "hides_all",
            "hidden = ['$*']",
            r#"assert!(Command::new("sh").args(["-c", "test -z $SHOP_DB"]).status().unwrap().success());"#.into(),
        ),
        ("terminal", "", r#"assert!(env::var("TERM").is_ok_and(|name| name == "vt100"));"#.into()),
        ("zone", "", LOCAL_TIME.into()),
        ("locale", "", LOCALE.into()),
    ];
    rows.iter().for_each(|(name, declared, body)| target(&project, name, declared, body));
    let set = |names: &str| BTreeSet::from_iter(names.split_whitespace().map(str::to_owned));
    for backend in backends() {
        let [ran, failed] = outcome(&project, backend, &[]);
        assert_eq!((ran.len(), failed), (rows.len() + 1, set("")), "with the tests of the binary");
        for (variable, ran, failed) in [
            (("JOB_ID", "17"), "lists lists_for_child proc shell unobserved", ""),
            (
                ("SHOP_DB", "real"),
                "child computed lists lists_for_child proc shell unobserved",
                "child computed lists lists_for_child proc shell unobserved",
            ),
            (("TERM", "dumb"), "hides_some lists lists_for_child proc shell terminal unobserved", "terminal"),
            (("TZ", "IST-5:30"), "hides_some lists lists_for_child proc shell unobserved zone", "zone"),
            (("LC_ALL", "no-such-locale"), "hides_some lists lists_for_child locale proc shell unobserved", "locale"),
        ] {
            let mut ran = set(ran);
            let mut failed = set(failed);
            // A run with real effects gets the variables that only `$*` hides.
            if backend == "trace" {
                ran.insert("hides_all".to_owned());
                failed.extend((variable.0 == "SHOP_DB").then(|| "hides_all".to_owned()));
            }
            assert_eq!(outcome(&project, backend, &[variable]), [ran, failed], "{variable:?} under {backend}");
        }
    }
}

#[test]
fn a_doctest_does_not_depend_on_every_variable_for_being_compiled() {
    for backend in backends() {
        let project = workspace();
        project.write("app/Cargo.toml", project.read("app/Cargo.toml").replace("doctest = false", ""));
        project.write("app/src/lib.rs", "//! ```\n//! assert!(std::env::var(\"SHOP_DB\").is_err());\n//! ```\n");
        let counts = |variable| outcome(&project, backend, &[(variable, "1")]).map(|names| names.len());
        assert_eq!(
            ["JOB_ONE", "JOB_TWO", "TERM", "NO_COLOR", "COLORTERM", "LANG", "SHOP_DB"].map(counts),
            [[1, 0], [0, 0], [0, 0], [0, 0], [0, 0], [0, 0], [1, 1]],
            "under {backend}"
        );
    }
}

#[test]
fn explain_says_how_a_test_that_runs_a_shell_can_stay_cached() {
    let project = workspace();
    target(&project, "shell", "", r#"Command::new("/bin/sh").args(["-c", "true"]).status().unwrap();"#);
    for backend in backends() {
        let job =
            |id: &str| Said::by(project.tool_command(&format!("test --explain --sandbox {backend}")).env("JOB_ID", id));
        job("1").exits(0);
        let cure = if backend == "trace" { r#"`hidden = ["$GITHUB_*"]`"# } else { r#"with `hidden = ["$*"]`"# };
        job("2").exits(0).says("variable JOB_ID changed").says("as it ran /bin/sh; ").says(cure);
    }
}
