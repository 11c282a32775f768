//! Neither the server nor the cache folder gets a value of the user's, and the server cannot check a guess at one.

use std::fs;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::server::{Server, forget};
use crate::cache::fixture::{cache, expect_explained, expect_ran, files_in, package};
use crate::support::{Project, Said, can_trace};

/// Every secret in these tests starts with this.
const MADE_UP: &str = "made-up-";

fn run(project: &Project, arguments: &str, variables: &[(&str, &str)]) -> Said {
    Said::by(project.tool_command(arguments).envs(variables.iter().copied())).exits(0)
}

#[track_caller]
fn expect_absent(folder: &Path, bytes: &[u8]) {
    let files = files_in(folder);
    assert!(!files.is_empty());
    for file in files {
        let content = fs::read(&file).unwrap_or_default();
        let holds = content.windows(bytes.len()).any(|window| window == bytes);
        assert!(!holds, "{} holds {}", file.display(), bytes.escape_ascii());
    }
}

/// Checks that no secret is stored, and that the server has no plain digest of one of the `variables`.
#[track_caller]
fn expect_private(project: &Project, server: &Server, variables: &[(&str, &str)]) {
    expect_absent(&cache(project), MADE_UP.as_bytes());
    expect_absent(&server.folder, MADE_UP.as_bytes());
    for (_, value) in variables {
        expect_absent(&server.folder, &Sha256::digest(value));
        expect_absent(&server.folder, format!("{:x}", Sha256::digest(value)).as_bytes());
    }
}

#[test]
fn no_variable_or_argument_is_uploaded_wherever_it_comes_from() {
    let project = package(&[("quiet", "env-inherit = ['NAMED']", r#"env::var("READ").unwrap();"#)]);
    let Some(server) = Server::start(&project) else { return };
    project.write("../.cargo/config.toml", "[env]\nCONFIGURED = 'made-up-configured'");
    project.write("Cargo.toml", project.read("Cargo.toml").replace("doctest = false", ""));
    project.write(
        "src/lib.rs",
        "//! ```\n//! ```\npub const FILE: &str = include_str!(concat!(env!(\"OUT_DIR\"), \"/dsn\"));",
    );
    project.write(
        "build.rs",
        r#"fn main() {
            std::process::Command::new("sh").args(["-c", "printf %s $DSN > $OUT_DIR/dsn"]).status().unwrap();
            println!("cargo::rustc-env=HANDED_ON={}", std::env::var("DSN").unwrap());
        }"#,
    );
    let variables = [
        ("NAMED", "made-up-named"),
        ("READ", "made-up-read"),
        ("UNREAD", "made-up-unread"),
        ("DSN", "made-up-dsn"),
        ("RUSTFLAGS", "--cfg=key=\"made-up-flag\""),
        ("RUSTDOCFLAGS", "--cfg=key=\"made-up-doc-flag\""),
    ];
    let arguments = "--test-env GIVEN=made-up-given -- --skip made-up-argument";
    run(&project, &server.json(&format!("--remote-upload {arguments}")), &variables);
    expect_private(&project, &server, &variables);
    expect_private(&project, &server, &[("GIVEN", "made-up-given"), ("CONFIGURED", "made-up-configured")]);
    // With the digests of the sources, the server could work a key out for each guess.
    expect_absent(&server.folder, &Sha256::digest(project.read("tests/quiet.rs")));

    forget(&project);
    expect_ran(&run(&project, &server.json(arguments), &variables), &[], "an upload");
}

#[test]
fn a_shared_pass_holds_only_for_the_values_that_it_read() {
    let project = package(&[("reads", "", r#"env::var("ONE").unwrap(); env::var("TWO").unwrap(); env::var("NONE");"#)]);
    let Some(server) = Server::start(&project) else { return };
    let test = |more: &str, changed: &[(&str, &str)]| {
        let _ = fs::remove_dir_all(cache(&project));
        run(&project, &server.json(more), &[&[("ONE", "1"), ("TWO", "2")], changed].concat())
    };
    test("--remote-upload", &[]);
    expect_ran(&test("", &[("UNREAD", "3")]), &[], "a change to a variable that it does not read");
    expect_explained(&test("", &[("TWO", "3")]), "app::reads", "remote cache: one of the variables *ONE*TWO*changed");
    expect_explained(&test("", &[("NONE", "3")]), "app::reads", "remote cache: variable NONE was added");
}

#[test]
fn a_value_in_output_is_stored_as_a_reference_and_replayed() {
    let project = package(&[
        ("named", "env-inherit = ['NAMED']", r#"println!("<{}>", env::var("NAMED").unwrap());"#),
        ("read", "", r#"eprintln!("<{}>", env::var("READ").unwrap());"#),
        ("shell", "", r#"Command::new("sh").args(["-c", "echo \"<$ANY>\""]).status().unwrap();"#),
        ("compiled", "", r#"println!("<{}>", env!("COMPILED"));"#),
        ("script", "", r#"println!("<{}>", env!("HANDED_ON"));"#),
        ("configured", "", r#"println!("<{}>", env::var("CONFIGURED").unwrap());"#),
    ]);
    let Some(server) = Server::start(&project) else { return };
    project.write("../.cargo/config.toml", "[env]\nCONFIGURED = 'made-up-configured'");
    project.write(
        "build.rs",
        r#"fn main() { println!("cargo::rustc-env=HANDED_ON={}", std::env::var("DSN").unwrap()); }"#,
    );
    let variables = [
        ("NAMED", "made-up-named"),
        ("READ", "made-up-read"),
        ("ANY", "made-up-any"),
        ("COMPILED", "made-up-compiled"),
        ("DSN", "made-up-dsn"),
    ];
    run(&project, &server.json("--remote-upload"), &variables);
    expect_private(&project, &server, &variables);
    for more in ["", "--build needed"].into_iter().filter(|more| more.is_empty() || can_trace()) {
        forget(&project);
        let said = run(&project, &server.json(&format!("-v {more}")), &variables);
        expect_ran(&said, &[], "an upload");
        let values = variables.iter().map(|(_, value)| *value).chain(["made-up-configured"]);
        values.fold(said, |said, value| said.says(&format!("<{value}>")));
    }
}

#[test]
fn a_value_in_a_generated_file_is_put_back_and_one_in_a_name_is_not_kept() {
    let checks = r#"assert_eq!(fs::read_to_string(env::var("FILE").unwrap()).unwrap(), env::var("TOKEN").unwrap());"#;
    let names = r#"let folder = env::var("TEST_UNDECLARED_OUTPUTS_DIR").unwrap();
        fs::write(Path::new(&folder).join(env::var("TOKEN").unwrap()), "").unwrap();"#;
    let project =
        package(&[("checks", "data = [':token']\nenv.FILE = '$(location :token)'", checks), ("names", "", names)]);
    project.append(
        "Cargo.toml",
        r#"[package.metadata.runfiles.genrule.token]
env-inherit = ["TOKEN"]
outs = ["token.txt"]
cmd = ["sh", "-c", "printf %s $$TOKEN > $$0", "$(OUTS)"]"#,
    );
    let Some(server) = Server::start(&project) else { return };
    let variables = [("TOKEN", "made-up-token")];
    let said = run(&project, &server.json("--remote-upload"), &variables);
    expect_explained(&said, "app::names", "not kept: the value of TOKEN is in *");
    expect_private(&project, &server, &variables);

    forget(&project);
    fs::remove_dir_all(project.root.join("target/runfiles")).unwrap();
    let said = run(&project, &server.json("-- anew"), &variables);
    assert_eq!(said.events("genrule-finished")[0]["cached"], true);
    expect_ran(&said, &["app::checks", "app::names"], "another argument");
}
