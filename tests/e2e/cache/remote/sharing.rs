//! What one machine has passed, another does not run.

use std::fs;

use serde_json::json;

use super::server::{Server, expect_traffic, forget, with};
use crate::cache::fixture::{self, expect_explained, expect_ran, files_in, package};
use crate::support::{Project, Said};

const WORKSPACE: &str = r#"-- Cargo.toml
[workspace]
members = ["base", "user", "apart"]
resolver = "3"
-- .gitignore
target
-- base/Cargo.toml
[package]
name = "base"
edition = "2024"
[package.metadata.runfiles.lib]
data = ["one.txt"]
-- base/one.txt
1
-- base/src/lib.rs
/// ```
/// assert_eq!(base::one(), 1);
/// ```
pub fn one() -> u8 { 1 }
#[test] fn reads() { assert_eq!(std::fs::read_to_string("one.txt").unwrap().trim(), one().to_string()); }
-- user/Cargo.toml
[package]
name = "user"
edition = "2024"
[lib]
doctest = false
[dependencies]
base.path = "../base"
-- user/src/lib.rs
#[test] fn uses() { assert_eq!(base::one(), 1); }
-- apart/Cargo.toml
[package]
name = "apart"
edition = "2024"
[lib]
doctest = false
-- apart/src/lib.rs
#[test] fn stands_apart() { assert_eq!(module_path!(), "apart"); }
"#;

fn git(project: &Project, arguments: &str) {
    let mut git = project.command("git");
    git.current_dir(&project.outside).args(["-c", "user.name=test", "-c", "user.email=test@example.org"]);
    Said::by(git.args(arguments.split(' '))).exits(0);
}

#[test]
fn a_clone_at_another_path_with_an_empty_cache_compiles_only_what_changed() {
    let project = Project::new(WORKSPACE);
    let Some(server) = Server::start(&project).filter(|_| crate::support::can_trace()) else { return };
    project.append("Cargo.toml", "[workspace.metadata.runfiles]\npath-independent = true");
    project.cargo("generate-lockfile").exits(0);
    for step in ["init w", "-C w add .", "-C w commit -m first"] {
        git(&project, step);
    }
    expect_traffic(&project.tool(&server.json("--remote-upload")).exits(0), [0, 4], None);
    let clone = |path| {
        forget(&project);
        git(&project, &format!("clone w {path}"));
        project.beside(path)
    };
    let said = clone("far/away").tool(&server.json("--build needed")).exits(0).never_says("Compiling");
    expect_traffic(&said, [4, 0], None);
    assert_eq!(said.events("run-finished")[0]["unbuilt"], 4);

    let edited = clone("edited");
    edited.append("user/src/lib.rs", "#[test] fn more() {}");
    let said = edited.tool(&server.json("--build needed")).exits(0).never_says("Compiling apart");
    expect_ran(&said, &["user"], "an edit");
    expect_explained(&said, "user", "built: source user/src/lib.rs changed");
}

#[test]
fn a_fresh_clone_runs_no_test_and_after_an_edit_only_what_depends_on_it() {
    let project = Project::new(WORKSPACE);
    let Some(server) = Server::start(&project) else { return };
    // As Cargo builds by default.
    let test = |more| Said::by(project.tool_command(&server.json(more)).env_remove("CARGO_INCREMENTAL")).exits(0);
    project.cargo("generate-lockfile").exits(0);
    for step in ["init w", "-C w add .", "-C w commit -m first", "clone --bare w origin"] {
        git(&project, step);
    }
    let clone = || {
        fs::remove_dir_all(&project.root).unwrap();
        forget(&project);
        git(&project, "clone origin w");
    };

    let said = test("");
    expect_explained(&said, "user", "remote cache: no upload of this target is known");
    expect_traffic(&said, [0, 0], None);
    assert_eq!(files_in(&server.folder.join("actioncache/objects")).len(), 0, "reading is the default");
    // What is cached locally is uploaded too.
    expect_traffic(&test("--remote-upload"), [0, 4], None);

    clone();
    let said = test("--remote-upload");
    expect_ran(&said, &[], "a fresh clone");
    expect_traffic(&said, [4, 0], None);
    assert_eq!(said.events("run-finished")[0]["tests"]["passed"], 4);
    expect_ran(&test("--no-cache"), &["apart", "base", "base::doc/base", "user"], "--no-cache");

    clone();
    project
        .write("base/src/lib.rs", project.read("base/src/lib.rs").replace("{ 1 }", "{ 3u8.count_ones() as u8 - 1 }"));
    let said = test("");
    expect_ran(&said, &["base", "base::doc/base", "user"], "an edit of one crate");
    expect_explained(&said, "base", "remote cache: source base/src/lib.rs changed");
}

#[test]
fn a_failure_is_not_shared_and_another_checkout_path_is_explained() {
    let mut project = package(&[("good", "", ""), ("bad", "", "panic!()")]);
    let Some(server) = Server::start(&project) else { return };
    expect_traffic(&project.tool(&server.json("--remote-upload")).exits(3), [0, 1], None);
    forget(&project);
    expect_ran(&project.tool(&server.json("")).exits(3), &["app::bad"], "an upload");

    let moved = project.outside.join("moved");
    fs::rename(std::mem::replace(&mut project.root, moved.clone()), moved).unwrap();
    let said = project.tool(&server.json("")).exits(3);
    expect_explained(&said, "app::good", "remote cache: the path of the checkout differs; *`path-independent = true`*");
    expect_ran(&said, &["app::bad", "app::good"], "a move");

    if crate::support::can_trace() {
        forget(&project);
        fs::remove_dir_all(project.root.join("target")).unwrap();
        let said = project.tool(&server.json("--build needed")).exits(3);
        expect_explained(&said, "app::good", "built: the path of the checkout differs; *`path-independent = true`*");
    }
}

#[test]
fn outputs_larger_than_a_batch_make_the_round_trip() {
    let project = package(&[("reads", "data = [':noise']", "")]);
    project.append(
        "Cargo.toml",
        r#"[package.metadata.runfiles.genrule.noise]
outs = ["noise/"]
cmd = ["sh", "-ec", """mkdir -p "$$0/empty"; cd "$$0"; head -c 5000001 /dev/urandom > large; : > nothing; ln -s large link
  for n in $$(seq 150); do head -c 1000 /dev/urandom > $$n; done; chmod +x 1""", "$(OUTS)"]"#,
    );
    let Some(server) = Server::start(&project) else { return };
    let gateway = server.behind_gateway(json!({ "small_batches": true }));
    let made = || {
        let files = files_in(&project.root.join("target/runfiles/made"));
        let describe =
            |file: &std::path::PathBuf| (file.symlink_metadata().unwrap().permissions(), fs::read(file).unwrap());
        files.iter().map(describe).collect::<Vec<_>>()
    };
    for address in [&server.address, &gateway.address] {
        // So that the server does not know it yet.
        project.write("Cargo.toml", project.read("Cargo.toml").replace("chmod", "chmod "));
        let test = |more| {
            let _ = [project.root.join("target/runfiles"), fixture::cache(&project)].map(fs::remove_dir_all);
            project.tool(&with(&format!("grpc://{address}"), more)).exits(0)
        };
        expect_traffic(&test("--remote-upload"), [0, 2], None);
        let first = made();
        assert!(first.len() == 153 && first.iter().any(|(_, content)| content.len() > 5_000_000));
        let said = test("");
        expect_traffic(&said, [2, 0], None);
        assert_eq!(said.events("genrule-finished")[0]["cached"], true);
        assert!(made() == first, "the outputs differ");
    }

    forget(&project);
    let stage = format!("stage-runfiles --remote-cache grpc://{} --remote-instance team/ci", server.address);
    project.tool(&stage).exits(0).says("1 result downloaded");
    project.tool(&server.json("--no-run --no-cache")).exits(0).says("the cache is off").never_says("downloaded");
}

#[test]
fn credentials_go_over_tls_and_are_never_printed_or_stored() {
    let project = package(&[("secret", "env-inherit = ['PASSWORD']", "")]);
    let Some(server) = Server::start(&project) else { return };
    project.write("build.rs", r#"fn main() { println!("{:?}", std::env::var_os("CARGO_RUNFILES_REMOTE_HEADER")); }"#);
    let [key, certificate] = ["key.pem", "certificate.pem"].map(|name| project.outside.join(name));
    let request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 \
                   -addext basicConstraints=CA:FALSE -keyout key.pem -out certificate.pem";
    Said::by(project.command("openssl").args(request.split_whitespace()).current_dir(&project.outside)).exits(0);
    let gateway = server.behind_gateway(json!({
        "key": key, "certificate": certificate, "token": "Bearer hush-writer", "reader": "Bearer hush-reader",
    }));
    let test = |token: &str, trusts: bool| {
        let _ = fs::remove_dir_all(fixture::cache(&project));
        let mut command = project.tool_command(&with(&format!("grpcs://{}", gateway.address), "--remote-upload -v"));
        command.env("CARGO_RUNFILES_REMOTE_HEADER", format!("x-team=shop\r\nAuthorization=Bearer hush-{token}\n"));
        command.env("PASSWORD", "hush-password").envs(trusts.then_some(("SSL_CERT_FILE", &certificate)));
        let said = Said::by(&mut command).exits(0).never_says("hush-");
        let found = Said::by(project.command("grep").args(["-rl", "hush-"]).arg(&project.outside));
        found.exits(1);
        said
    };
    expect_traffic(&test("writer", false), [0, 0], Some("certificate"));
    expect_traffic(
        &test("stranger", true),
        [0, 0],
        Some("refused the credentials of `--remote-header`: unknown token"),
    );
    expect_traffic(&test("reader", true), [0, 0], Some("results were not uploaded"));
    expect_traffic(&test("writer", true), [0, 1], None);
    expect_traffic(&test("reader", true), [1, 0], None);

    let flag = ["--remote-header", "authorization=Bearer hush-reader"];
    forget(&project);
    let mut command = project.tool_command(&with(&format!("grpcs://{}", gateway.address), ""));
    command.args(flag).env("SSL_CERT_FILE", &certificate).env("PASSWORD", "another");
    expect_explained(&Said::by(&mut command).exits(0), "app::secret", "remote cache: *changed, perhaps *PASSWORD*");

    Said::by(project.tool_command("test --help").env("CARGO_RUNFILES_REMOTE_HEADER", "a=hush-")).never_says("hush-");
    project.tool("test --remote-cache grpcs://me:hush-@127.0.0.1").exits(2).never_says("hush-");
    project.tool("test --remote-upload").exits(2).says("needs `--remote-cache URL`");
    let with_variables = |upload| {
        let variables = [("CACHE", ""), ("TIMEOUT", ""), ("UPLOAD", upload)];
        Said::by(
            project
                .tool_command("test")
                .envs(variables.map(|(name, value)| (format!("CARGO_RUNFILES_REMOTE_{name}"), value))),
        )
    };
    with_variables("true").exits(0).never_says("downloaded");
    with_variables("disabled").exits(2).says("expected `true` or `false`");
}
