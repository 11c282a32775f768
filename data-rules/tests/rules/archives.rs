//! Archives: their tables, their labels, and their files once fetched.

use data_rules::{Diagnostics, Part, TargetRole};

use crate::fixture::{Fixture, leaves, linux, parser, windows};

fn pinned(rest: &str) -> String {
    format!("[.archive.llvm]\nurls = ['https://example.org/l.tgz']\nsha256 = '{}'\n{rest}", "AB".repeat(32))
}

/// What `app::parser` gets of the archive `llvm`, which lies in the folder `unpacked`.
fn members(fixture: &Fixture, declaration: &str) -> Result<String, Diagnostics> {
    let rules = fixture.declare("", &pinned("")).declare("app", declaration).load()?;
    let resolved = rules.resolve(&parser(), TargetRole::Test, &linux(), &|_, _| Vec::new())?;
    let Some(wanted) = resolved.archives.first() else { return Ok("no archive".into()) };
    Ok(leaves(&rules.expand_archive(wanted, &fixture.layout.root.join("unpacked"))?))
}

#[test]
fn platforms_override_keys() {
    let fixture = Fixture::new(&[]);
    let twin = "strip-prefix = './a/'\nlicense = 'MIT'\n[.archive.llvm.target.'cfg(unix)']\nstrip-prefix = 'b'";
    let rules = fixture.declare("", &pinned(twin)).load().unwrap();
    let [unix, other] = [linux(), windows()].map(|platform| rules.archives(&platform).unwrap().remove(0));
    assert_eq!((unix.strip_prefix, other.strip_prefix), (Some("b".into()), Some("a".into())));
    assert_eq!((unix.download.sha256, unix.license), ("ab".repeat(32), Some("MIT".into())));

    let clash = format!("{twin}\n[.archive.llvm.target.x86_64-unknown-linux-gnu]\nstrip-prefix = 'c'");
    let error = fixture.declare("", &pinned(&clash)).load().unwrap().check(&linux()).unwrap_err();
    assert!(error.to_string().contains("disagree on `strip-prefix`"), "{error}");
}

#[test]
fn an_archive_of_another_platform_is_an_error_only_where_it_is_used() {
    let fixture = Fixture::new(&[]);
    fixture.declare("", &pinned("").replace("llvm]", "llvm.target.'cfg(windows)']"));
    let unused = "genrule.g = { srcs = ['@llvm'], outs = ['o'], cmd = ['cp', '$(location @llvm//:x)'] }";
    let rules = fixture.declare("app", unused).load().unwrap();
    assert_eq!([linux(), windows()].map(|platform| rules.archives(&platform).unwrap().len()), [0, 1]);
    rules.check(&linux()).unwrap();
    assert!(fixture.declare("app", &format!("data = [':g']\n{unused}")).load().unwrap().check(&linux()).is_err());
    fixture.assert_error("data = ['@llvm']", &["no `urls` for x86_64-unknown-linux-gnu", "Cargo.toml:2"]);
}

#[test]
fn bad_tables_are_refused_without_their_secrets() {
    let fixture = Fixture::new(&[]);
    let secret = "'https://me:hunter2@example.org/a?token=hunter2'";
    for (declaration, expected) in [
        ("archive.a.urls = ['https://example.org/a']".into(), "`curl -L https://example.org/a | sha256sum`"),
        (format!("archive.a.urls = [{secret}] # https://me:hunter2@example.org"), "`curl -L URL | sha256sum`"),
        (format!("archive.a.urls = {secret}"), "must be a list"),
        (format!("archive.a.urls = [{secret} oops]"), "example.org/a?"),
        ("archive.a.urls = ['me:hunter2@example.org/a']".into(), "must start with `https://`"),
        ("archive.a.sha256 = 'abc'".into(), "64 hexadecimal digits"),
        ("archive.a.license = 'MIT'".into(), "has no `urls`"),
        (pinned("strip_prefix = 'a'"), "did you mean `strip-prefix`?"),
        (pinned("strip-prefix = '../a'"), "no folder inside the archive"),
        (pinned("executable = true"), "needs `extract = false`"),
        (pinned(&format!("manifest.urls = [{secret}]")), "the manifest has no `sha256`"),
        (format!("name = 'llvm'\n{}", pinned("")), "it is the workspace's name"),
        (pinned("").replace("llvm", "_repo_mapping"), "cannot be the name of an archive"),
    ] {
        let error = fixture.declare("", &declaration).load().unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{declaration}\n{error}");
    }
    fixture.declare("", "").assert_error(&pinned(""), &["[workspace.metadata.runfiles.archive.NAME]"]);
}

#[test]
fn entries_pick_members() {
    let fixture = Fixture::new(&["unpacked/bin/cc", "unpacked/lib/a.so", "unpacked/lib/b.h"]);
    let groups = "filegroup.libs.srcs = ['@llvm//:lib']\nfilegroup.headers.srcs = ['@llvm//:**/*.h']";
    for (entries, expected) in [
        ("'@llvm'", "bin/cc lib/a.so lib/b.h"),
        ("'@llvm//:bin/cc', '@llvm//:*/*.h'", "bin/cc lib/b.h"),
        ("'!@llvm//:lib', '@llvm'", "bin/cc"),
        ("':libs', '!@llvm//:**/*.so'", "lib/b.h"),
        ("'@llvm', '!:headers'", "bin/cc lib/a.so"),
        ("':libs', '!@llvm'", "no archive"),
    ] {
        assert_eq!(members(&fixture, &format!("data = [{entries}]\n{groups}")).unwrap(), expected, "{entries}");
    }
    for (declaration, expected) in [
        ("data = ['@llvm//:bin/cd']", "did you mean `@llvm//:bin/cc`?"),
        ("data = ['@lvm//:bin']", "did you mean `@llvm//:bin`?"),
        ("data = ['@llvm/bin']", "did you mean `@llvm//:bin`?"),
        ("data = ['@llvm//:../x']", "leaves the archive"),
        ("env.A = '$(location @llvm//:bin/cc)'\ndata = ['@llvm//:lib']", "not among the target's data"),
        ("env.A = '$(location @llvm//:bin/cc)'\ndata = ['@llvm//:**/*.h']", "not among the target's data"),
        ("env.A = '$(location @llvm//:bin/gone)'\ndata = ['@llvm']", "matches nothing"),
        ("env.A = '$(location @llvm//:bin/*)'\ndata = ['@llvm']", "must name one path"),
    ] {
        let error = members(&fixture, declaration).unwrap_err().to_string();
        assert!(error.contains(expected) && error.contains("Cargo.toml:2"), "{declaration}\n{error}");
    }
    let resolved = fixture.declare("app", "data = ['@llvm//:bin']\nenv.A = '$(location @llvm//:bin/cc)'").resolve();
    let resolved = resolved.unwrap();
    assert_eq!(resolved.env["A"].parts, [Part::InArchive { archive: "llvm".into(), path: "bin/cc".into() }]);
    assert_eq!(resolved.reasons[0].archives, ["llvm"]);
}

#[test]
#[cfg(unix)]
fn nothing_inside_breaks_an_archive() {
    let fixture = Fixture::new(&[
        "unpacked/.git/HEAD",
        "unpacked/a/dangles -> gone",
        "unpacked/a/loops -> loops",
        "unpacked/a/out -> ../../app",
        "unpacked/a/up -> ..",
        "unpacked/train/x -> ../.git/HEAD",
    ]);
    fixture.write("unpacked/CACHEDIR.TAG", "created by cargo");
    let all = ".git/HEAD CACHEDIR.TAG a/dangles a/loops a/out a/up train/x";
    assert_eq!(members(&fixture, "data = ['@llvm']").unwrap(), all);
    assert_eq!(members(&fixture, "data = ['@llvm//:**/x']").unwrap(), ".git/HEAD train/x");
}
