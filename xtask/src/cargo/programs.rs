//! Building the binaries and examples that are named as data, without overwriting those that `cargo test` builds.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result};
use data_rules::{TargetId, TargetKind};

use super::options::{BuildSelection, CargoArgs, CompilationFlags};
use super::{BuildCommandLine, BuildOutputs, Cargo};
use crate::cas::Digest;
use crate::files;

/// Builds each program once, and stores a copy under its digest. Clones of this value share the built programs.
#[derive(Clone)]
pub(crate) struct ProgramBuilder<'a> {
    cargo: &'a Cargo,
    compilation: CompilationFlags,
    is_quiet: bool,
    built: Rc<RefCell<HashMap<ProgramKey, BuiltProgram>>>,
}

/// A program, and the `--target` that it is built for.
pub(crate) type ProgramKey = (TargetId, Option<String>);

#[derive(Clone)]
pub(crate) struct BuiltProgram {
    /// The stored copy of the program, which no later build replaces.
    pub(crate) file: PathBuf,
    /// Where plain `cargo build` would have put the program.
    pub(crate) usual_place: PathBuf,
    /// The shared libraries and build script output folders that the program may need when it runs.
    pub(crate) companions: Vec<PathBuf>,
    /// The source files of the program and of its path dependencies.
    pub(crate) sources: Vec<PathBuf>,
}

impl Cargo {
    /// Builds the example `name`, and puts it where `cargo test SELECTION` would if that command built examples.
    pub(crate) fn build_example(&self, selection: &BuildSelection, name: &str) -> Result<()> {
        let mut compilation = selection.compilation.clone();
        compilation.profile = compilation.profile.or_else(|| (!compilation.release).then(|| "test".to_owned()));
        let line = CargoArgs::of(&["build"]).then(selection.scope()).then(compilation.line()).each("--example", [name]);
        let whole = BuildCommandLine {
            line: line.clone(),
            ..self.test_line(CargoArgs::default(), false, CargoArgs::default())
        };
        self.building_all_of(&whole, || self.build(line)).map(drop)
    }
}

impl<'a> ProgramBuilder<'a> {
    /// Programs are built with `default_profile` if the user chose neither `--profile` nor `--release`.
    pub(crate) fn new(cargo: &'a Cargo, compilation: &CompilationFlags, default_profile: &str) -> Self {
        let profile =
            compilation.profile.clone().or_else(|| (!compilation.release).then(|| default_profile.to_owned()));
        let compilation = CompilationFlags { profile, target: Vec::new(), timings: false, ..compilation.clone() };
        Self { cargo, compilation, is_quiet: false, built: Rc::default() }
    }

    /// Hides Cargo's output, unless a build fails or the user gave `--verbose`.
    pub(crate) fn quiet(self) -> Self {
        Self { is_quiet: self.cargo.launcher.options.verbose == 0, ..self }
    }

    /// Returns the program `id`, and builds it on first use. It is built for `target`, or with `None` for the host.
    pub(crate) fn get(&self, id: &TargetId, target: Option<&str>) -> Result<BuiltProgram> {
        let key = (id.clone(), target.map(str::to_owned));
        if !self.built.borrow().contains_key(&key) {
            let program =
                self.build(id, target).with_context(|| format!("cannot build {id}, which is named as data"))?;
            self.built.borrow_mut().insert(key.clone(), program);
        }
        Ok(self.built.borrow()[&key].clone())
    }

    /// A placeholder for the unbuilt program, for an outline. Its `file` identifies the program, and does not exist.
    pub(crate) fn foreseen(&self, id: &TargetId, target: Option<&str>) -> BuiltProgram {
        let name = Digest::of_bytes(format!("{id} {target:?}").as_bytes());
        let file = self.cargo.workspace.store("programs").folder.join(name.to_string()).join(&id.name);
        BuiltProgram { usual_place: file.clone(), file, companions: Vec::new(), sources: Vec::new() }
    }

    /// The Cargo command line that builds the program `id`.
    pub(crate) fn line(&self, id: &TargetId, target: Option<&str>) -> BuildCommandLine {
        let workspace = &self.cargo.workspace;
        let toolchain = &self.cargo.toolchain;
        let aside = workspace.state_folder().join("build");
        // A target folder of our own keeps `target/debug/NAME` as it is. Sharing the build folder
        // saves compiling again, but is safe only where Cargo names each file by its features.
        let triple = toolchain.platform(target).triple();
        let names_collide = workspace.members.iter().any(|member| member.has_shared_library)
            || ["msvc", "wasm"].iter().any(|part| triple.contains(part));
        let build_dir = if names_collide { &aside } else { &workspace.build_dir }.clone();

        let target = target.or((!toolchain.targets.is_empty()).then_some(triple));
        let line = CargoArgs::of(&["build"])
            .then(self.cargo.package_line(&id.package))
            .each(if id.kind == TargetKind::Example { "--example" } else { "--bin" }, [&id.name])
            .then(self.compilation.line())
            .each("--target", target);
        BuildCommandLine { line, rest: CargoArgs::default(), target_dir: aside, build_dir }
    }

    fn build(&self, id: &TargetId, target: Option<&str>) -> Result<BuiltProgram> {
        let workspace = &self.cargo.workspace;
        let whole = self.line(id, target);
        let BuildCommandLine { line, target_dir: aside, build_dir, .. } = &whole;
        // Another run could put another build of the program in place before this one is copied.
        let _lock = files::lock(&aside.with_extension("lock"))?;
        let build_dir = format!("build.build-dir={}", toml_edit::Value::from(&*build_dir.to_string_lossy()));
        let line = line.clone().each("--target-dir", [aside]).each("--config", [build_dir]);
        let build = self.cargo.building_all_of(&whole, || {
            if !self.is_quiet {
                return self.cargo.build_in(line);
            }
            let line = line.then(self.cargo.launcher.options.messages());
            self.cargo.read_build(&self.cargo.output_of_build(&line, |_| {})?)
        })?;
        let artifact = build.artifacts.iter().find(|artifact| artifact.id.as_ref() == Some(id));
        let executable =
            artifact.and_then(|artifact| artifact.executable.as_deref()).context("Cargo made no executable")?;
        let original = File::open(executable).with_context(|| format!("cannot read {}", executable.display()))?;
        let compiled = build.artifacts.iter().flat_map(|built| &built.dep_info);
        Ok(BuiltProgram {
            file: workspace.store("programs").keep(executable, &original, Some(original.metadata()?.permissions()))?,
            usual_place: workspace.target_dir.join(executable.strip_prefix(aside)?),
            companions: companions(&build),
            sources: compiled.flat_map(|info| info.sources.clone()).collect(),
        })
    }
}

fn companions(build: &BuildOutputs) -> Vec<PathBuf> {
    let libraries = build.artifacts.iter().flat_map(|artifact| artifact.shared_libraries());
    let folders = build.scripts.iter().filter(|script| script.package.is_local()).map(|script| &script.out_dir);
    libraries.chain(folders.cloned()).collect()
}
