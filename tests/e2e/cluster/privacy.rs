//! A target runs here if what it would be sent holds the user's values, git's credentials or files that git ignores.

use super::fixture::{at, own_server, ran_here, ran_there};
use crate::cache::remote::server::Server;
use crate::sandbox::fixture::{target, workspace};
use crate::support::{Project, Said, has_git};

fn has_a_secret(project: &Project, server: &Server) -> bool {
    Said::by(project.command("grep").args(["-rq", "hush-"]).arg(&server.folder)).code == Some(0)
}

/// Adds a member with these lines in its manifest. Its unit tests are its only target.
fn member(project: &Project, name: &str, manifest: &str, library: &str) {
    project.write("Cargo.toml", project.read("Cargo.toml").replace("members = [", &format!("members = [\"{name}\", ")));
    let head = format!("[package]\nname = '{name}'\nedition = '2024'\n[lib]\ndoctest = false");
    project.write(&format!("{name}/Cargo.toml"), format!("{head}\n{manifest}\n"));
    project.write(&format!("{name}/src/lib.rs"), library);
}

#[test]
fn a_value_in_a_built_file_leaves_only_with_leave() {
    let project = workspace();
    let Some(server) = own_server(&project) else { return };
    let shows = |value: &str| format!("#[test] fn shows() {{ std::hint::black_box({value}); }}");
    target(&project, "direct", "", r#"std::hint::black_box(env!("DIRECT"));"#);
    target(&project, "short", "", r#"assert!(option_env!("PIN").is_some());"#);
    target(&project, "personal", "", r#"std::hint::black_box(option_env!("OWN"));"#);
    // It holds the values of variables that no unit has read.
    target(&project, "chance", "", r#"std::hint::black_box(["xterm-by-chance", env!("CARGO_MANIFEST_DIR")]);"#);
    member(&project, "inner", "", r#"pub fn value() -> Option<&'static str> { option_env!("LINKED") }"#);
    member(&project, "links", "[dependencies]\ninner.path = '../inner'", &shows("inner::value()"));
    member(&project, "hands", "", "");
    project.write(
        "hands/build.rs",
        r#"fn main() { println!("cargo::rustc-env=DSN=https://{}", std::env::var("HANDED").unwrap()); }"#,
    );
    member(&project, "writes", "", "");
    project.write(
        "writes/build.rs",
        r#"fn main() { std::fs::write(std::env::var("OUT_DIR").unwrap() + "/file", env!("WRITTEN")).unwrap(); }"#,
    );
    member(
        &project,
        "macros",
        "proc-macro = true\ntest = false",
        r#"#[proc_macro]
pub fn value(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
    format!("{:?}", std::env::var("EXPANDED").unwrap()).parse().unwrap()
}"#,
    );
    member(&project, "expands", "[dependencies]\nmacros.path = '../macros'", &shows("macros::value!()"));
    member(&project, "rewrites", "", &shows(r#"include_str!("made.txt")"#));
    project.write(
        "rewrites/build.rs",
        r#"fn main() { std::fs::write("src/made.txt", std::env::var("REWRITTEN").unwrap()).unwrap(); }"#,
    );
    target(&project, "made", "data = [':copy']", "");
    project.append(
        "app/Cargo.toml",
        "[package.metadata.runfiles.genrule.copy]\nouts = ['copied']\nenv-inherit = ['GENERATED']\n\
         cmd = ['sh', '-c', 'printenv GENERATED >\"$$0\"', '$(OUTS)']",
    );
    let rows = [
        ("app::direct", "DIRECT"),
        ("app::made", "GENERATED"),
        ("links", "LINKED"),
        ("hands", "HANDED"),
        ("writes", "WRITTEN"),
        ("rewrites", "REWRITTEN"),
        ("expands", "EXPANDED"),
    ];
    let run = |more: &str| {
        let mut command = project.tool_command(&at(&server.address, &format!("--workspace {more}")));
        command
            .envs(rows.map(|(_, name)| (name, format!("hush-{name}"))))
            .env("PIN", "12")
            .env("TERM", "xterm-by-chance");
        Said::by(command.env("PWD", &project.root)).exits(0)
    };

    let said = run("");
    rows.iter().for_each(|(id, name)| ran_here(&said, id, "passed", &format!("`--remote-env {name}`")));
    ran_here(&said, "app::short", "passed", "`--remote-env PIN`");
    ran_there(&said, "app::chance", "passed");
    project.write("../.cargo/config.toml", "[env]\nOWN = 'hush-own'\n");
    ran_here(&run("app::personal"), "app::personal", "passed", "`--remote-env OWN`");
    assert!(!has_a_secret(&project, &server));

    let named = rows.map(|(_, name)| format!("--remote-env {name}")).join(" ");
    let said = run(&format!("--no-cache --remote-env OWN {named}"));
    rows.iter().for_each(|(id, _)| ran_there(&said, id, "passed"));
    ran_there(&said, "app::personal", "passed");
    assert!(has_a_secret(&project, &server));
}

#[test]
fn gits_credentials_and_ignored_files_stay_here() {
    let project = workspace();
    let Some(server) = own_server(&project).filter(|_| has_git()) else { return };
    project.add(
        "-- .gitignore\n/target\n.env\n*.bin\n-- app/data/.env\nhush-ignored\n-- app/data/a.txt\n-- app/model/large.bin\n\
         -- app/nested/.gitignore\nown\n-- app/nested/data/own\nhush-nested",
    );
    let git = |line: &str| Said::by(project.command("git").args(line.split(' '))).exits(0);
    ["init -q", "init -q --bare app/bare", "init -q app/nested"].into_iter().for_each(|line| drop(git(line)));
    git("config http.extraheader hush-header");
    git("-C app/bare remote add origin https://ann:hush-password@example.org/");
    let rows = [
        ("history", "'//:.git'", Some("where git may keep credentials")),
        ("bare", "'bare'", Some("app/bare/config, where git may keep credentials")),
        ("folder", "'data'", Some(r#"add "//:app/data/.env" to its `data`"#)),
        ("glob", "'model/*'", Some("app/model/large.bin, which git ignores")),
        ("nested", "'nested/data'", Some("app/nested/data/own, which git ignores")),
        ("head", "'//:.git/HEAD'", None),
        ("excluded", "'data', '!//:app/data/.env'", None),
        ("named", "'model', '//:app/model/large.bin'", None),
    ];
    rows.iter().for_each(|(name, entries, _)| target(&project, name, &format!("data = [{entries}]"), ""));
    let said = project.tool(&at(&server.address, "")).exits(0);
    for (name, _, why) in rows {
        match why {
            Some(why) => ran_here(&said, &format!("app::{name}"), "passed", why),
            None => ran_there(&said, &format!("app::{name}"), "passed"),
        }
    }
    assert!(!has_a_secret(&project, &server));
}
