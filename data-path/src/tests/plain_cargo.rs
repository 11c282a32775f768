use super::*;
use crate::workspace::Workspace;

/// A workspace with the file `app/b.txt`, and the inputs of `executable` under Cargo.
fn under_cargo(dir: &Scratch, executable: &str) -> Inputs {
    dir.write("ws/Cargo.toml", "[workspace.metadata.runfiles]\nname = 'shop'");
    dir.write("ws/app/Cargo.toml", "[package]");
    dir.write("ws/app/b.txt", "");
    Inputs { package_dir: Some(dir.at("ws/app")), executable: Some(dir.at(executable)), ..Inputs::default() }
}

#[test]
fn sources_resolve_without_a_tree() {
    let dir = Scratch::new();
    let runfiles = Runfiles::new(under_cargo(&dir, "exe"));
    let file = dir.at("ws/app/b.txt");
    assert_eq!(find(&runfiles, "shop/app/b.txt").unwrap(), file);
    let from_library = runfiles.here("lib", &dir.at("ws/lib"), "../app/b.txt".as_ref());
    assert_eq!(from_library.unwrap(), file);
    assert!(missing(find(&runfiles, "_main/app/b.txt")).contains("start with 'shop/'"));
    let unbuilt = runfiles.command("shop/app/app".as_ref());
    assert!(missing(unbuilt).contains("cargo xtask stage-runfiles"));
    assert_eq!(runfiles.locate("shop/new".as_ref()).unwrap(), dir.at("ws/new"));
    assert_eq!(runfiles.locate("llvm".as_ref()).unwrap(), dir.at("exe.runfiles/llvm"));
}

#[test]
fn a_stale_tree_is_filled_in_from_the_workspace() {
    let dir = Scratch::new();
    let staged = dir.tree("exe.runfiles");
    dir.write("exe.runfiles_manifest", "");
    let runfiles = Runfiles::new(under_cargo(&dir, "exe"));
    assert_eq!(find(&runfiles, "shop/app/a.txt").unwrap(), staged);
    assert_eq!(find(&runfiles, "shop/app/b.txt").unwrap(), dir.at("ws/app/b.txt"));
    let script = runfiles.command("shop/app/b.txt".as_ref()).unwrap();
    assert_eq!(passed(&script, "RUNFILES_DIR"), None);
}

#[test]
fn a_named_tree_never_reads_the_workspace() {
    let dir = Scratch::new();
    dir.tree("t");
    let inputs = under_cargo(&dir, "exe");
    // If this broken manifest were read, the errors below would be `InvalidData`.
    dir.write("ws/app/Cargo.toml", "[[[");
    let runfiles_dir = Some(dir.at("t"));
    let runfiles = Runfiles::new(Inputs { runfiles_dir, ..inputs });
    missing(find(&runfiles, "shop/app/b.txt"));
    missing(runfiles.here("app", &dir.at("ws/app"), "b.txt".as_ref()));
}

#[test]
fn an_exported_binary_never_falls_back() {
    for (executable, others) in [
        ("out/exe", &[][..]),
        ("out/exe", &[".cargo-runfiles-export", "exe.runfiles_manifest"]),
        ("out/examples/exe", &[".cargo-runfiles-export", "examples/exe.runfiles_manifest"]),
    ] {
        let dir = Scratch::new();
        let staged = dir.tree(&format!("{executable}.runfiles"));
        for other in others {
            dir.write(&format!("out/{other}"), "");
        }
        let runfiles = Runfiles::new(under_cargo(&dir, executable));
        assert_eq!(here(&runfiles, "app", "a.txt").unwrap(), staged);
        missing(find(&runfiles, "shop/app/b.txt"));
    }
}

#[test]
fn the_root_is_found_as_cargo_finds_it() {
    for (outer, package, root) in [
        ("[workspace]", "[package]", "ws"),
        ("workspace = {}", "version.workspace = true", "ws"),
        ("[workspace]", "[workspace]", "ws/a/p"),
        ("[package]\n# [workspace]", "[package]", "ws/a/p"),
        ("workspace.exclude = ['x', './a']", "[package]", "ws/a/p"),
        ("workspace.exclude = ['a/pp']", "[package]", "ws"),
        ("[workspace]\nexclude = ['a']\nmembers = ['a/p']", "", "ws"),
        ("[workspace]", "[package]\nworkspace = '../../../other'", "other"),
        ("package.workspace = '../other'", "[package]", "other"),
    ] {
        let dir = Scratch::new();
        // `target/package` ends the search for the root, wherever the temporary folder is.
        let dir_at = |path: &str| format!("target/package/{path}");
        dir.write("Cargo.toml", "[workspace]");
        dir.write(&dir_at("ws/Cargo.toml"), outer);
        dir.write(&dir_at("ws/a/p/Cargo.toml"), package);
        let workspace = Workspace::around(&dir.at(&dir_at("ws/a/p"))).unwrap();
        assert_eq!(workspace.root, dir.at(&dir_at(root)), "{outer} / {package}");
        assert_eq!(workspace.name, "_main");
    }
}

#[test]
fn the_name_is_read_from_any_spelling() {
    let decoys = r#"
        [package]
        description = """
        [workspace.metadata.runfiles]
        name = "decoy" \""" """"
        path = 'C:\'
        when = 1979-05-27 07:32:00 # it's ]
        list = [ # ]
            [1, 2], { name = "}" }, "",
        ]
        [[bin]]
        name = "decoy"
        [workspace.metadata.runfiles]
        name = '''shop'''"#;
    for text in [
        "\u{feff}[workspace.metadata.runfiles] # c\r\nx = 1\r\nname = \"shop\" # d\r\n",
        "workspace . 'metadata'.\"runfiles\".name='shop'",
        "[workspace]\nmetadata = { a = [], runfiles = { name = \"sh\\u006fp\" } }",
        "[workspace.metadata]\nrunfiles = {\n  name = \"\"\"\nsh\\\n  op\"\"\",\n}",
        decoys,
    ] {
        let dir = Scratch::new();
        dir.write("Cargo.toml", text);
        assert_eq!(Workspace::around(dir.0.path()).unwrap().name, "shop", "{text}");
    }
}

#[test]
fn a_broken_manifest_is_named() {
    for value in ["\"open", "[1, ", "{ a", "[}", &"[".repeat(100_000)] {
        let dir = Scratch::new();
        dir.write("Cargo.toml", format!("[workspace]\nx = {value}"));
        let error = Workspace::around(dir.0.path()).err().unwrap().to_string();
        assert!(error.ends_with("Cargo.toml': invalid TOML on line 2"), "{error}");
    }
}
