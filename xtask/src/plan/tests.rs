//! Planning for a build that is made up, so that nothing is compiled.

use std::ffi::OsStr;

use data_rules::{Rules, TargetKind, TargetRole};

use super::{Planner, Resolver, identify};
use crate::cargo::options::{CargoArgs, CommonOptions, CompilationFlags};
use crate::cargo::{Artifact, BuildOutputs, Cargo, Invocation, PackageKey, ProgramBuilder};
use crate::files;

const MANIFEST: &str = r#"
workspace = {}
package = { name = "app", edition = "2024", metadata.runfiles = { tests = { data = ["cases", ":last"], env.MODE = "strict" }, genrule = {
    first = { outs = ["1"], cmd = ["touch", "$(OUTS)"] },
    last = { srcs = [":first"], outs = ["2"], cmd = ["cp", "$(SRCS)", "$(OUTS)"] },
    unused = { outs = ["3"], cmd = ["false"] } } } }"#;

#[test]
fn a_test_is_planned_after_the_genrules_that_it_needs() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    for (name, text) in
        [("Cargo.toml", MANIFEST), ("tests/t.rs", ""), ("cases/1", ""), ("other", ""), ("target/kept", "")]
    {
        files::publish(&root.join(name), text.as_bytes()).unwrap();
    }
    let options = CommonOptions {
        manifest_path: Some(root.join("Cargo.toml")),
        target_dir: Some(root.join("target")),
        ..CommonOptions::default()
    };
    let cargo = Cargo::open(&options, &[]).unwrap();
    let rules = Rules::load(cargo.workspace.layout()).unwrap();
    let executable = root.join("target/debug/deps/t-0");
    let mut build = BuildOutputs::default();
    build.artifacts.push(Artifact {
        is_fresh: true,
        package: PackageKey::local("app"),
        folder: root.join("tests"),
        kind: TargetKind::Test,
        name: "t".to_owned(),
        id: cargo.workspace.targets().next().cloned(),
        is_test: true,
        is_shared_library: false,
        is_rust_dylib: false,
        is_proc_macro: false,
        files: vec![executable.clone()],
        dep_info: None,
        executable: Some(executable.clone()),
        target: None,
    });
    let command = vec![executable.clone().into()];
    let env = [("CARGO_PKG_NAME".into(), "app".into())].into();
    let invocation =
        Invocation { executable: Some(executable.clone()), command, needs_argfile: false, cwd: root.clone(), env };
    let tests = identify(&build, vec![invocation]).unwrap();
    let resolver = Resolver::new(&cargo, &rules, CargoArgs::default(), TargetRole::Test);
    let mut planner = Planner::new(resolver, ProgramBuilder::new(&cargo, &CompilationFlags::default(), "test"), &drop);

    let needed = planner.needs_of(&tests).unwrap();
    let genrules = planner.genrules(needed, true).unwrap();
    let waits: Vec<_> = genrules.iter().map(|(id, (after, _))| (&*id.name, after.len())).collect();
    assert_eq!(waits, [("first", 0), ("last", 1)]);
    assert!(planner.tests(&build, &tests).is_err());
    for (id, (_, genrule)) in genrules {
        let action = planner.genrule(&id, genrule).unwrap().action;
        assert_eq!(action.commands[0].contains(&root.join("target/first").into()), id.name == "last");
        planner.received(&[(action.outs[0].clone(), root.join("target").join(&id.name))]);
    }
    let action = &planner.tests(&build, &tests).unwrap()[0].action;
    assert_eq!((&*action.name, &action.env[OsStr::new("MODE")]), ("app.t", &"strict".into()));
    assert_eq!(Vec::from_iter(action.data.leaves()), [std::path::Path::new("cases/1")]);
    assert_eq!(Vec::from_iter(action.built.keys()), [&executable, &root.join("target/last")]);
}
