//! The table of edits. To add one, give it a row here, and have a target in `workspace.txt` look at what it changes.

use super::editor::Editor;

pub(super) struct Edit {
    pub(super) name: &'static str,
    /// How many times it is drawn in each round. Those that compile something are drawn once.
    pub(super) weight: usize,
    /// Whether the doctest has to run after it. It is slow, so after other edits it runs only now and then.
    pub(super) reaches_doctest: bool,
    /// Whether it changes what is compiled or where, so that a fresh checkout is always tried after it.
    pub(super) compiles: bool,
    pub(super) make: fn(&mut Editor<'_>),
}

const fn edit(name: &'static str, make: fn(&mut Editor<'_>)) -> Edit {
    Edit { name, weight: 1, reaches_doctest: false, compiles: false, make }
}

impl Edit {
    const fn times(self, weight: usize) -> Self {
        Self { weight, ..self }
    }

    const fn compiles(self) -> Self {
        Self { compiles: true, ..self }
    }

    const fn doctest(self) -> Self {
        Self { reaches_doctest: true, ..self }
    }
}

const LISTED: &[&str] = &["app/cases", "app/cases/deep", "app/globbed"];
const NAMES: &[&str] = &["a.txt", "b.txt", "c.txt", "d e.txt"];

/// Goes back to the last state in which every target passed.
pub(super) const UNDO: Edit = edit("undo", |e| e.state = e.history.last().unwrap().clone());

#[rustfmt::skip]
pub(super) const EDITS: &[Edit] = &[
    edit("source-library", |e| e.reword("words/src/lib.rs", "source-")).doctest().compiles(),
    edit("source-included", |e| e.reword("words/src/included.in", "")).compiles(),
    edit("source-test", |e| e.reword("app/tests/files.rs", "test-")).compiles(),
    edit("source-binary", |e| e.reword("app/src/main.rs", "binary-")).compiles(),
    edit("source-doctest", |e| e.reword("linked/src/lib.rs", "doc-")).doctest().compiles(),
    edit("source-broken", |e| e.swap("app/src/main.rs", &["print!", "unknown!"])).compiles(),
    edit("source-example", |e| e.swap("other/examples/demo.rs", &["print!", "unknown!"])).compiles(),
    edit("source-second-module", |e| e.toggle("words/src/inner", |e| e.put("words/src/inner/mod.rs", ""))).compiles(),
    edit("source-new-test", |e| e.toggle("words/tests", |e| {
        let word = e.random.pick(&["one", "bad"]);
        e.put("words/tests/new.rs", &format!(r#"#[test] fn new() {{ probe::judge("words::new", &["{word}"]); }}"#));
    })).compiles(),

    edit("macro-listed", |e| e.add(&["words/listed"], &["a.in", "b.in"])).compiles(),
    edit("macro-variable", |e| e.variable("FOR_MACRO")).compiles(),

    edit("script-new", |e| e.toggle("words/build.rs", |e| {
        e.put("words/build.rs", r#"fn main() { println!("cargo::rustc-cfg=scripted\ncargo::rerun-if-changed=build.rs"); }"#);
    })).compiles(),
    edit("script-unannounced-file", |e| e.reword("linked/unannounced.in", "")).doctest().compiles(),
    edit("script-unannounced-variable", |e| e.variable("FOR_SCRIPT")).doctest().compiles(),
    edit("script-source", |e| e.reword("linked/build.rs", "script-")).doctest().compiles(),
    edit("script-link-arg", |e| e.swap("linked/symbol.in", &["one", "two"])).doctest().compiles(),
    edit("script-variable", |e| e.reword("linked/variable.in", "")).doctest().compiles(),

    edit("data-content", |e| e.rewrite(&["app/cases", "app/globbed", "app/single.txt", "words/list.txt"])).times(4),
    edit("data-doctest", |e| e.rewrite(&["linked/example.txt"])).doctest(),
    edit("data-add", |e| e.add(LISTED, NAMES)).times(3),
    edit("data-remove", |e| drop(e.remove(LISTED))).times(2),
    edit("data-rename", |e| e.rename(LISTED, NAMES)).times(2),

    edit("link-first", |e| e.link("app/links/first", &["second", "../pool/bad/a.txt", "../pool/current"])).times(2),
    edit("link-second", |e| e.link("app/links/second", &["../pool/one/a.txt", "../pool/current/a.txt"])),
    edit("link-folder", |e| e.link("app/pool/current", &["one", "two", "bad"])),
    edit("link-content", |e| e.rewrite(&["app/pool"])).times(2),
    edit("link-listed", |e| e.link("app/cases/link", &["../single.txt", "../pool/two", "nowhere"])),

    edit("mode-file", |e| e.chmod_file(&["app/cases", "app/globbed", "app/single.txt", "app/pool"])).times(2),
    edit("mode-folder", |e| e.chmod_folder(LISTED)).times(2),
    edit("umask", |e| e.state.umask = e.random.pick(&["022", "002", "077"])).times(2),

    edit("manifest-comment", |e| {
        let manifest = e.random.pick(&["Cargo.toml", "app/Cargo.toml"]);
        e.reword(manifest, "# comment ");
    }),
    edit("manifest-feature", |e| e.swap("words/Cargo.toml", &["default = []", r#"default = ["extra"]"#])).compiles(),
    edit("manifest-other-feature", |e| e.swap("other/Cargo.toml", &["features = []", r#"features = ["shared"]"#])).compiles(),
    edit("manifest-profile", |e| e.swap("Cargo.toml", &["assertions = true", "assertions = false"])).compiles(),
    edit("manifest-data", |e| e.swap("app/Cargo.toml", &[r#""cases","#, r#""cases/**","#, r#""cases/", "pool","#])),
    edit("manifest-less-data", |e| e.swap("app/Cargo.toml", &[r#", "single.txt"]"#, r#", "unread.txt"]"#])),
    edit("manifest-inherit", |e| e.swap("host/Cargo.toml", &[r#"["INHERITED"]"#, r#"["INHERITED", "UNREAD"]"#])),
    edit("manifest-hidden", |e| e.swap("app/Cargo.toml", &["hidden = []", r#"hidden = ["unread.txt"]"#])),

    edit("config-env", |e| e.reword(".cargo/config.toml", "CONFIGURED = \"")),
    edit("config-rustflags", |e| e.swap(".cargo/config.toml", &["--cfg=one", "--cfg=two"])).compiles(),

    edit("variable-inherited", |e| e.variable("INHERITED")).times(2),
    edit("variable-compiled", |e| e.variable("COMPILED")).compiles(),
    edit("variable-rustflags", |e| {
        _ = e.state.variables.remove("RUSTFLAGS").or_else(|| e.state.variables.insert("RUSTFLAGS", "--cfg=two"));
    }).compiles(),
    edit("variable-unread", |e| e.variable("UNREAD")),
    edit("variable-by-name", |e| e.variable("ASKED")).times(3),
    edit("variable-listed", |e| {
        e.state.variables.insert("ASKED", "");
        e.variable("ENUMERATED");
    }).times(2),
    edit("variable-in-shell", |e| e.variable("FOR_SHELL")).times(2),
    edit("variable-zone", |e| _ = e.state.variables.insert("TZ", e.random.pick(&["UTC0", "EST5", "JST-9", "IST-5:30"]))).times(2),
    edit("user", |e| e.state.is_other_user ^= true).times(2),
    edit("place", |e| e.state.fixed_checkout = e.random.pick(&[None, None, Some("ci"), Some("my ci"), Some("bad")])).times(2).compiles(),
    edit("arguments", |e| e.state.arguments = e.random.pick(&["", "--test-threads=1", "--skip=one", "--skip=bad"])),

    edit("path-install", |e| e.toggle("../bin/probed-b", |e| e.install("../bin/probed-b"))).times(2),
    edit("path-replace", |e| e.rewrite(&["../bin", "../sdk"])).times(2),
    edit("path-mode", |e| e.chmod_file(&["../bin", "../sdk"])),
    edit("path-new-folder", |e| e.toggle("../late", |e| e.install("../late/bin/probed-late"))).times(2),
    edit("path-link", |e| e.link("../sdk/current", &["stable", "two", "bad"])),
    edit("path-link-second", |e| e.link("../sdk/stable", &["one", "two", "bad"])),
    edit("path-order", |e| e.state.path.reverse()),

    edit("host-content", |e| e.rewrite(&["../models", "../releases"])).times(2),
    edit("host-add", |e| e.add(&["../models", "../models/deep"], NAMES)),
    edit("host-remove", |e| drop(e.remove(&["../models"]))),
    edit("host-new-folder", |e| e.toggle("../optional", |e| e.add(&["../optional"], NAMES))),
    edit("host-link", |e| e.link("../release", &["releases/current", "releases/two", "nowhere"])),
    edit("host-link-second", |e| e.link("../releases/current", &["one", "two", "bad"])),
    edit("host-mode-file", |e| e.chmod_file(&["../models"])),
    edit("host-mode-folder", |e| e.chmod_folder(&["../models"])),

    edit("unnamed-in-home", |e| e.toggle("../home/.apprc", |e| e.add(&["../home"], &[".apprc"]))),
    edit("unnamed-deep-in-home", |e| e.toggle("../home/.config/app", |e| e.add(&["../home/.config/app"], &["a.txt", "b.txt"]))),
    edit("unnamed-beside", |e| e.toggle("../unnamed", |e| e.add(&["../unnamed"], &["a.txt", "b.txt"]))),
    edit("unnamed-content", |e| e.rewrite(&["../home", "../unnamed"])).times(2),

    edit("undeclared-unread", |e| e.add(&["app", "app/links", "words", ""], &["unread.txt", "notes.txt"])).times(2),
    edit("undeclared-read", |e| e.add(&["app"], &["local.txt"])),
    edit("undeclared-listed", |e| e.add(&["app/globbed"], &["notes.md"])),

    edit("revert-near", |e| e.revert(3)).times(4),
    edit("revert-far", |e| e.revert(usize::MAX)).doctest(),
];
