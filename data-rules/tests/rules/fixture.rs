//! A small workspace: `app`, `core`, `corpus` and `tools/worker` under a virtual manifest.

use std::fs;
use std::path::{Path, PathBuf};

use data_rules::{
    Diagnostics, FileTree, Layout, Package, Platform, ResolvedDeclarations, Rules, TargetId, TargetKind, TargetRole,
};
use tempfile::TempDir;

pub(crate) struct Fixture {
    _folder: TempDir,
    pub(crate) layout: Layout,
}

impl Fixture {
    /// Creates the files; a trailing slash makes a folder, and `a -> b` a symlink.
    pub(crate) fn new(files: &[&str]) -> Self {
        use TargetKind::{Bench, Bin, Doc, Example, Lib, Test};
        let folder = TempDir::new().unwrap();
        let root = folder.path().canonicalize().unwrap().join("shop");
        let layout = Layout { build_folders: vec![root.join("target")], root, packages: Vec::new() };
        let mut fixture = Self { _folder: folder, layout };
        fixture.write("Cargo.toml", "[workspace]\n");
        let tests = [(Lib, "app"), (Doc, "app"), (Test, "parser"), (Test, "round_trip"), (Bench, "speed")];
        let programs = [(Bin, "cli"), (Bin, "twin"), (Example, "twin"), (Example, "demo")];
        fixture.package("app", "app", &[&tests[..], &programs].concat());
        fixture.package("core", "core", &[(Lib, "core")]);
        fixture.package("corpus", "corpus", &[(Lib, "corpus")]);
        fixture.package("worker", "tools/worker", &[(Bin, "worker")]);
        for file in files {
            match file.split_once(" -> ") {
                #[cfg(unix)]
                Some((link, target)) => std::os::unix::fs::symlink(target, fixture.place(link)).unwrap(),
                _ if file.ends_with('/') => fs::create_dir_all(fixture.place(file)).unwrap(),
                _ => fixture.write(file, ""),
            }
        }
        fixture
    }

    pub(crate) fn package(&mut self, name: &str, folder: &str, targets: &[(TargetKind, &str)]) {
        self.write(Path::new(folder).join("Cargo.toml"), "[package]\n");
        let targets = targets.iter().map(|&(kind, target)| id(name, kind, target)).collect();
        self.layout.packages.push(Package { name: name.into(), folder: folder.into(), targets });
    }

    /// The absolute path, with its parent created.
    pub(crate) fn place(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.layout.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub(crate) fn write(&self, path: impl AsRef<Path>, text: &str) {
        fs::write(self.place(path), text).unwrap();
    }

    /// Writes a manifest whose line 1 is the `runfiles` header; `[.x]` is a table below that.
    pub(crate) fn declare(&self, folder: &str, text: &str) -> &Self {
        let owner = if folder.is_empty() { "workspace" } else { "package" };
        let header = format!("[{owner}.metadata.runfiles");
        let text = format!("{header}]\n{text}\n").replace("\n[.", &format!("\n{header}."));
        self.write(Path::new(folder).join("Cargo.toml"), &text);
        self
    }

    pub(crate) fn load(&self) -> Result<Rules, Diagnostics> {
        Rules::load(self.layout.clone())
    }

    /// What `app::parser` gets on Linux, with no dependencies.
    pub(crate) fn resolve(&self) -> Result<ResolvedDeclarations, Diagnostics> {
        self.load()?.resolve(&parser(), TargetRole::Test, &linux(), &|_, _| Vec::new())
    }

    /// The files, programs and made files that `app` gets for these entries.
    pub(crate) fn data(&self, entries: &str) -> String {
        summary(&self.declare("app", &format!("data = [{entries}]")).resolve().unwrap())
    }

    pub(crate) fn assert_error(&self, declaration: &str, expected: &[&str]) {
        let error = self.declare("app", declaration).resolve().expect_err(declaration).to_string();
        for part in expected {
            assert!(error.contains(part), "no {part:?} for {declaration:?} in:\n{error}");
        }
    }
}

pub(crate) fn id(package: &str, kind: TargetKind, name: &str) -> TargetId {
    TargetId { package: package.into(), kind, name: name.into() }
}

pub(crate) fn parser() -> TargetId {
    id("app", TargetKind::Test, "parser")
}

pub(crate) fn linux() -> Platform {
    let cfgs = ["unix", "target_os = \"linux\""].map(|cfg| cfg.parse().unwrap());
    Platform::new("x86_64-unknown-linux-gnu".into(), cfgs.into())
}

pub(crate) fn windows() -> Platform {
    Platform::new("x86_64-pc-windows-msvc".into(), vec!["windows".parse().unwrap()])
}

pub(crate) fn leaves(tree: &FileTree) -> String {
    tree.leaves().map(|path| slashed(&path)).collect::<Vec<_>>().join(" ")
}

pub(crate) fn summary(resolved: &ResolvedDeclarations) -> String {
    let programs = resolved.programs.iter().map(|p| format!(" {}={}", p.id, slashed(&p.path)));
    let made = resolved.made.iter().map(|file| format!(" +{}", slashed(&file.path)));
    (leaves(&resolved.files) + &programs.chain(made).collect::<String>()).trim().to_owned()
}

pub(crate) fn is_whole(tree: &FileTree, path: &str) -> bool {
    match tree.get(Path::new(path)) {
        Some(data_rules::Node::Folder(folder)) => folder.whole,
        other => panic!("{path} is {other:?}"),
    }
}

fn slashed(path: &Path) -> String {
    path.iter().map(|name| name.to_string_lossy()).collect::<Vec<_>>().join("/")
}
