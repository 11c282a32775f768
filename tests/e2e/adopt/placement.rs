//! An entry that `fix` puts in a shared table still names what the tests used.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::sandbox::fixture::{target, workspace};
use crate::support::has_namespaces;

#[test]
fn odd_names_keep_their_meaning_in_the_table_of_the_workspace() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    project.write("Cargo.toml", project.read("Cargo.toml").replace(r#"["app"]"#, r#"["app", "other"]"#));
    project.add("-- other/Cargo.toml\n[package]\nname = \"other\"\nedition = \"2024\"\n-- app/axb\n-- app/unused");
    project.append("app/Cargo.toml", "[package.metadata.runfiles]\nfilegroup.samples.srcs = [\"unused\"]");
    let names: [&[u8]; 5] = [b"samples", b":x", b"a\\b", b"a\xffb", b"a*\n "];
    for name in names {
        std::fs::write(project.root.join("app").join(OsStr::from_bytes(name)), "").unwrap();
    }
    let body = format!(
        r#"for name in [{}] {{
            let name: &std::ffi::OsStr = std::os::unix::ffi::OsStrExt::from_bytes(name);
            std::fs::read(std::path::Path::new("../app").join(name)).unwrap();
        }}"#,
        names.map(|name| format!("&{name:?}[..]")).join(", ")
    );
    target(&project, "own", "", &body);
    project.write("other/tests/far.rs", format!("#[test] fn reads() {{ {body} }}"));

    project.tool("fix --workspace").exits(0);
    let entries = r#"    "//app:./samples",
    "//app::x",
    "//app:a[*]\n ",
    "//app:a[\\]b",
    "//app:a[\\xFF]b",
"#;
    let manifest = project.read("Cargo.toml");
    assert!(manifest.contains(&format!("data = [\n{entries}]")), "{manifest}");
    project.tool("fix --workspace").exits(0).says("there is nothing to declare").never_says("unused by");
}
