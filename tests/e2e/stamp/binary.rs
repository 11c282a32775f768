//! What is in the binary, what never is, and mistakes in setting up.

use super::fixture::{Fixture, ORIGIN, Reader};
use crate::support::Said;

#[test]
fn two_builds_of_one_commit_are_identical() {
    for reader in [Reader::Program, Reader::Git2] {
        let mut fixture = Fixture::committed(reader);
        let [first, second] = ["first", "second"].map(|name| {
            fixture.enter("");
            fixture.git(&format!("clone w {name}"));
            fixture.enter(name);
            fixture.git(&format!("remote set-url origin {ORIGIN}"));
            fixture.variables.extend(["USER", "LOGNAME", "HOSTNAME"].map(|variable| (variable, name.to_owned())));
            fixture.clean("dev");
            let stamp = fixture.build();
            assert!(stamp.compiled.iter().any(|name| name == "app"), "{stamp:#?}");
            stamp
        });
        first.has("git_commit", &fixture.git("rev-parse HEAD"));
        first.has("seconds_since_epoch", "0").has("unsafe_workspace", "").has("host", "").has("user", "");
        assert_eq!(first.bytes, second.bytes, "{first:#?} {second:#?}");
    }
}

#[test]
fn the_stamp_survives_release_fat_lto_and_strip() {
    let fixture = Fixture::committed(Reader::Program);
    fixture.project.append("Cargo.toml", "[profile.release]\nlto = 'fat'\nstrip = true\ncodegen-units = 1");
    fixture.commit();
    fixture.clean("release");
    let url = format!("{ORIGIN}/commit/{}", fixture.git("rev-parse HEAD"));
    fixture.build_with("--release").has("github_commit_url", &url).has("profile", "release");
}

#[test]
fn both_features_give_the_same_fields_but_for_settings() {
    for reader in [Reader::Program, Reader::Both] {
        let fixture = Fixture::committed(reader);
        let stamp = fixture.build_with("--features extra");
        stamp.has("package_name", "app").has("version", "1.2.3").has("features", "extra").has("profile", "debug");
        let rustc = Said::by(&mut fixture.command("rustc", "-vV")).exits(0).stdout;
        let fact = |name| rustc.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        stamp.has("target", fact("host: "));
        assert!(stamp.fields["rustc_version"].contains(fact("release: ")), "{stamp:#?}");
        assert_eq!(stamp.fields["settings"] != "0", reader == Reader::Both, "{stamp:#?}");
    }
}

#[test]
fn credentials_never_reach_the_binary() {
    const SECRET: &str = "s3cr3t";
    for reader in [Reader::Program, Reader::Git2] {
        let mut fixture = Fixture::committed(reader);
        let commit = fixture.git("rev-parse HEAD");
        let check = |fixture: &Fixture, name: &str| {
            let stamp = fixture.build();
            stamp.has("github_commit_url", &format!("https://github.com/acme/{name}/commit/{commit}"));
            assert!(stamp.bytes.holds(&commit), "the stamp is not plain text, so the search below proves nothing");
            assert!(!stamp.bytes.holds(SECRET), "{stamp:#?}");
        };
        fixture.git(&format!("remote set-url origin https://{SECRET}:{SECRET}@github.com/acme/a?t={SECRET}#{SECRET}"));
        check(&fixture, "a");
        fixture.git("remote set-url origin hub:acme/b.git");
        fixture.git(&format!("config --global url.https://{SECRET}@github.com/.insteadOf hub:"));
        check(&fixture, "b");
        // What `git push --set-upstream URL` leaves behind.
        fixture.git(&format!("config branch.main.remote https://{SECRET}@github.com/acme/b"));
        fixture.git("config branch.main.merge refs/heads/main");
        check(&fixture, "b");
        fixture.git("config --remove-section branch.main");
        fixture.git("remote remove origin");
        fixture.variables.insert("BUILD_INFO_REMOTE", format!("https://x:{SECRET}@github.com/acme/c"));
        check(&fixture, "c");
    }
}

#[test]
fn git2_and_vergen_are_for_the_build_script_alone() {
    let fixture = Fixture::new(Reader::Both);
    let tree = |fixture: &Fixture, edges| fixture.cargo(&format!("tree -p app --prefix none --edges {edges}")).exits(0);
    tree(&fixture, "normal,build").says("\ngit2 v").says("\nvergen v").says("\ncc v");
    tree(&fixture, "normal").says("\nprost v").never_says("git2 v").never_says("\nvergen");
    drop(fixture);
    tree(&Fixture::new(Reader::Program), "normal,build")
        .never_says("git2 v")
        .never_says("\nvergen")
        .never_says("\ncc v");
}

#[test]
fn a_forgotten_embed_is_named_at_run_time() {
    let fixture = Fixture::committed(Reader::Program);
    let source = fixture.project.read("app/src/main.rs");
    fixture.project.write("app/src/main.rs", source.replace("build_info::embed!();", ""));
    let stamp = fixture.build();
    stamp.has("github_commit_url", "None").has("commit_url", "None");
    assert!(stamp.fields["error"].contains("build_info::embed!()"), "{stamp:#?}");
}

#[test]
fn a_doubled_embed_is_named() {
    let fixture = Fixture::committed(Reader::Program);
    let source = fixture.project.read("app/src/main.rs");
    for second in ["build_info::embed!();", "mod again { build_info::embed!(); }"] {
        fixture.project.write("app/src/main.rs", format!("{source}{second}\n"));
        // The short format quotes no source, so the words have to be the message's own.
        fixture.cargo("build --message-format short").exits(101).says("embed_must_be_called_only_once");
    }
}

#[test]
fn a_forgotten_stamp_is_named() {
    let fixture = Fixture::committed(Reader::Program);
    fixture.project.write("app/build.rs", "fn main() {}\n");
    fixture.cargo("build --message-format short").exits(101).says("build_info::stamp()").says("build.rs");
}
