//! Which packages may name a filegroup, a genrule or an archive.

use crate::fixture::Fixture;

const PIN: &str =
    "urls = ['https://example.org/a.tar']\nsha256 = '0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef'";

#[test]
fn each_kind_is_guarded_wherever_it_is_named() {
    let fixture = Fixture::new(&["corpus/a.cl"]);
    let uses = [
        "data = ['//corpus:samples']",
        "data = ['//corpus:make']",
        "data = ['//corpus:out.txt']",
        "data = ['@blas//:x']",
        "filegroup.own.srcs = ['//corpus:samples']",
        "env.X = '$(location //corpus:out.txt)'",
        "genrule.own = { tools = ['@blas'], outs = ['o'], cmd = ['true'] }",
    ];
    for (visibility, for_app, for_worker) in [
        ("", true, true),
        ("visibility = []", false, false),
        ("visibility = ['//app']", true, false),
        ("visibility = ['//app/', '//tools/...']", true, true),
        ("visibility = ['//tools:__subpackages__', '//visibility:private']", false, true),
        ("visibility = ['//app:__pkg__', '//tools']", true, false),
        ("visibility = ['//visibility:public']", true, true),
        ("visibility = ['//...']", true, true),
    ] {
        fixture.declare("", &format!("[.archive.blas]\n{PIN}\n{visibility}"));
        let genrule =
            format!("[.genrule.make]\nouts = ['out.txt']\ncmd = ['touch', '$(location out.txt)']\n{visibility}");
        fixture.declare(
            "corpus",
            &format!("data = [':samples', ':make']\n[.filegroup.samples]\nsrcs = ['a.cl']\n{visibility}\n{genrule}"),
        );
        for (folder, is_allowed) in [("app", for_app), ("tools/worker", for_worker)] {
            for line in uses {
                let error = fixture.declare(folder, line).load().err().map(|error| error.to_string());
                assert_eq!(error.is_none(), is_allowed, "{line} in {folder} under {visibility}: {error:?}");
                let parts = [format!("--> {folder}/Cargo.toml:2"), format!("add \"//{folder}\" to that `visibility`")];
                assert!(error.iter().all(|error| parts.iter().all(|part| error.contains(part))), "{error:?}");
            }
            fixture.declare(folder, "");
        }
    }
}

#[test]
fn a_slip_is_named() {
    let fixture = Fixture::new(&["app/x"]);
    fixture
        .assert_error("filegroup.a = { srcs = ['x'], visibility = ['core'] }", &["names no packages", "`//tools/...`"]);
    fixture.assert_error("visibility = ['//core']", &["only a filegroup, a genrule or an archive"]);
    let rules = fixture.declare("app", "filegroup.a = { srcs = ['x'], visibility = ['//corr'] }").load().unwrap();
    assert!(rules.warnings().to_string().contains("did you mean `//core`?"));
}
