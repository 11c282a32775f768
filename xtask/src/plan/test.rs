//! The action of each test that Cargo would run.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use data_rules::{GenruleId, HostRequirements, Tag, TargetId, TargetKind, TargetRole};

use super::linked::LinkedFiles;
use super::planner::TargetInputs;
use super::{
    Overrides, Planner, Task, TestCommandWrapper, configured, doctest, environment, for_all, harness, inner_build,
};
use crate::action::{Action, Env, Runfiles, ShardingPlan, TestOrGenruleId};
use crate::cargo::units::values;
use crate::cargo::{
    Artifact, BuildOutputs, Cargo, Invocation, LIBRARY_PATH, add_sources, find_program, is_up_to_date, picked,
};
use crate::files;

/// One command that Cargo would run, and the target that it is for.
pub(crate) struct Test<'b> {
    pub(crate) id: TargetId,
    pub(crate) invocation: Invocation,
    /// The index of `invocation` in the list that was passed to `identify`.
    pub(crate) position: usize,
    /// The artifact of the test executable or, for doctests, of the library.
    pub(super) artifact: &'b Artifact,
    /// For an integration test or bench, the binaries and examples of its package.
    pub(super) programs: Vec<&'b Artifact>,
}

/// What all the tests of one build share.
struct SharedTestInputs<'a> {
    cargo: &'a Cargo,
    linked: Option<LinkedFiles<'a>>,
    overrides: Overrides,
    always_read: Env,
    /// The variables that Cargo sets from the user's personal configuration, or from a build script's output.
    personal: BTreeSet<OsString>,
}

impl Test<'_> {
    /// The test's id and `--target`, which together are unique within a run.
    pub(crate) fn name(&self) -> (&TargetId, Option<&str>) {
        (&self.id, self.artifact.target.as_deref())
    }

    /// The index in `build` of the test's executable or, for doctests, of the library. `build` must contain it.
    pub(crate) fn artifact_in(&self, build: &BuildOutputs) -> usize {
        build.artifacts.iter().position(|artifact| std::ptr::eq(artifact, self.artifact)).expect("it is of this build")
    }
}

/// Finds the target and the artifact that each invocation belongs to. Nothing is built, fetched or generated.
pub(crate) fn identify(build: &BuildOutputs, invocations: Vec<Invocation>) -> Result<Vec<Test<'_>>> {
    let mut by_package: HashMap<_, Vec<_>> = HashMap::new();
    for artifact in &build.artifacts {
        by_package.entry(artifact.package.name.as_str()).or_default().push(artifact);
    }
    let identify = |(position, invocation): (usize, Invocation)| {
        let package = invocation.env.get(OsStr::new("CARGO_PKG_NAME")).and_then(|name| name.to_str());
        let artifacts = || by_package.get(package.unwrap_or_default()).into_iter().flatten().copied();
        let fits = |artifact: &&Artifact| match &invocation.executable {
            Some(executable) => artifact.executable.as_ref() == Some(executable),
            None => artifact.kind == TargetKind::Lib && !artifact.is_test && links(&invocation, artifact),
        };
        let artifact = artifacts().find(fits);
        let artifact = artifact
            .with_context(|| format!("Cargo would run {:?}, which it did not say it built", invocation.command[0]))?;
        let kind = if invocation.executable.is_some() { artifact.kind } else { TargetKind::Doc };
        let is_program = |other: &&Artifact| {
            !other.is_test && other.kind != TargetKind::Lib && other.id.is_some() && other.target == artifact.target
        };
        let programs =
            artifacts().filter(|_| matches!(kind, TargetKind::Test | TargetKind::Bench)).filter(is_program).collect();
        Ok(Test {
            id: TargetId { package: artifact.package.name.clone(), kind, name: artifact.name.clone() },
            invocation,
            position,
            artifact,
            programs,
        })
    };
    invocations.into_iter().enumerate().map(identify).collect()
}

impl Planner<'_> {
    /// The genrules whose outputs the `tests` and their binaries name.
    pub(crate) fn needs_of(&mut self, tests: &[Test<'_>]) -> Result<Vec<GenruleId>> {
        let needs = for_all(tests.iter().filter(|test| test.artifact.id.is_some()), |test| {
            let target = test.artifact.target.as_deref();
            if unmet(&self.resolve(&test.id, TargetRole::Test, target)?.requires, &self.resolver.cargo.launcher.env)
                .is_some()
            {
                return Ok(Vec::new());
            }
            let binaries = test.programs.iter().flat_map(|program| &program.id).filter(|id| id.kind == TargetKind::Bin);
            let all = [(&test.id, TargetRole::Test)].into_iter().chain(binaries.map(|id| (id, TargetRole::Program)));
            Ok(for_all(all, |(id, role)| self.needs(id, role, target))?.concat())
        });
        Ok(needs?.concat())
    }

    pub(crate) fn tests(&mut self, build: &BuildOutputs, tests: &[Test<'_>]) -> Result<Vec<Task>> {
        let cargo = self.resolver.cargo;
        let always_read = picked(&cargo.launcher.env, environment::is_always_read);
        let of_scripts = build.scripts.iter().flat_map(|script| &script.env_names).map(OsString::from);
        let personal = environment::from_personal_configuration(cargo).chain(of_scripts).collect();
        // An outline needs no linked files: the identities of its units stand for them.
        let linked = if self.foreseen.is_some() { None } else { Some(LinkedFiles::new(cargo, build)) };
        let shared = SharedTestInputs { cargo, linked, overrides: self.overrides.clone(), always_read, personal };
        for_all(tests, |test| self.test(&shared, test))
    }

    fn test(&mut self, shared: &SharedTestInputs<'_>, test: &Test<'_>) -> Result<Task> {
        let cargo = shared.cargo;
        let id = test.id.clone();
        let invocation = &test.invocation;
        let artifact = test.artifact;
        let target = artifact.target.clone();
        if artifact.id.is_none() {
            let mut action = Action { cwd: invocation.cwd.clone(), tags: [Tag::NoSandbox].into(), ..Action::default() };
            action.env = invocation.env.clone();
            action.env.extend(shared.overrides.env.iter().filter_map(|variable| variable.entry(&cargo.launcher.env)));
            let note =
                "its package is no member of the workspace and can declare nothing, so it runs without a sandbox";
            return Ok(Task { notes: vec![note.to_owned()], ..shared.task(test, action, 0)? });
        }
        let resolved = self.resolve(&id, TargetRole::Test, target.as_deref())?;
        if let unmet @ Some(_) = unmet(&resolved.requires, &cargo.launcher.env) {
            // Nothing is built, fetched or generated for a test that cannot run.
            let action = Action { tags: resolved.tags.clone(), ..Action::default() };
            return Ok(Task { unmet, ..Task::new(TestOrGenruleId::Test(id), target, action) });
        }
        let inputs = self.inputs(&id, TargetRole::Test, target.as_deref())?;
        let mut action = inputs.action(invocation.cwd.clone());

        let folder = cargo.workspace.root.join(&cargo.workspace.member(&id.package).folder);
        add_sources(cargo, &mut action.sources, [folder.join("Cargo.toml"), "Cargo.toml".into()]);
        if cargo.workspace.member(&id.package).folder.starts_with("..") {
            // Nothing can be declared outside the workspace's folder, so nothing is hidden there.
            action.sources.outside.insert(folder.clone());
        }
        let mut notes = BTreeSet::new();
        let mut compiled_in = Vec::new();
        if let Some(linked) = &shared.linked {
            linked.add(&mut action, artifact, &inputs.closure);
            notes = linked.notes(artifact, &inputs.closure);
        }
        if let (TargetKind::Doc, Some(linked)) = (id.kind, &shared.linked) {
            linked.add_libraries(&mut action, artifact, &inputs.closure);
            let sources = artifact.sources().iter().map(|path| cargo.workspace.root.join(path)).collect();
            let readme = invocation.env.get(OsStr::new("CARGO_PKG_README")).map(|name| folder.join(name));
            let extras = doctest::extras(sources, &folder, readme);
            add_sources(cargo, &mut action.sources, extras.files);
            compiled_in.extend(artifact.dep_info.iter().flat_map(|info| info.variables.clone()));
            // A doctest that only seems to read `HOME` or `TMPDIR` must not replace the scratch folders.
            compiled_in
                .extend(extras.variables.into_iter().filter(|name| !["HOME", "TMPDIR"].contains(&name.as_str())));
        }

        if uses_insta(&inputs) {
            // insta keeps the inline snapshots that await review beside their source, and looks for them on each run.
            let pending = action.sources.paths.iter().filter_map(|source| {
                Some(source.with_file_name(format!(".{}.pending-snap", source.file_name()?.to_str()?)))
            });
            let pending: Vec<_> = pending.filter(|path| cargo.workspace.root.join(path).is_file()).collect();
            action.sources.paths.extend(pending);
        }

        let anchor = match &invocation.executable {
            Some(executable) => {
                action.add_built([executable]);
                action.derived.extend(artifact.files.iter().cloned());
                executable.clone()
            }
            None => {
                let library = artifact.files.last().context("a library has a file")?;
                files::with_suffix(library, ".doc")
            }
        };
        action.built.extend(inputs.programs.iter().map(|program| (program.usual_place.clone(), program.file.clone())));

        action.env = shared.variables(&id, invocation, &inputs, &anchor, &compiled_in);
        action.compiled_in = compiled_in.into_iter().collect();
        let sharding = resolved.shards.filter(|count| *count > 1 && shared.overrides.wrapper.is_none());
        action.sharding = sharding.map(|count| ShardingPlan {
            count: count as usize,
            first_argument: harness::first_argument(cargo, &id, invocation),
        });
        configured::add(cargo, invocation, &mut action);
        action.private.extend(shared.overrides.env.iter().map(|variable| variable.name.clone().into()));
        let is_declared = |name: &OsString| name.to_str().is_some_and(|name| resolved.env.contains_key(name));
        let unseen = shared.always_read.keys().filter(|name| !["PATH", LIBRARY_PATH].iter().any(|given| name == given));
        action.private.extend(unseen.filter(|name| !is_declared(name)).cloned());
        let inherited = action.compiled_in.iter().map(OsString::from).filter(|name| !invocation.env.contains_key(name));
        let personal = shared.personal.iter().cloned().chain(inherited);
        action.personal = personal.filter(|name| action.env.contains_key(name) && !is_declared(name)).collect();

        let mut trees = vec![(anchor, inputs.runfiles)];
        if matches!(id.kind, TargetKind::Test | TargetKind::Bench) {
            trees.extend(self.own_programs(shared, test, &mut action, &mut notes)?);
        }
        action.add_trees(trees);
        inner_build::add(cargo, &id, artifact, &inputs.closure, &mut action);
        let notes = notes.into_iter().chain(self.submodules.notes(&action)).collect();
        Ok(Task { reasons: resolved.reasons.clone(), notes, ..shared.task(test, action, resolved.retries)? })
    }

    /// Shows an integration test the binaries and examples of its package, and returns the binaries' trees.
    fn own_programs(
        &mut self,
        shared: &SharedTestInputs<'_>,
        Test { artifact: test, programs, .. }: &Test<'_>,
        action: &mut Action,
        notes: &mut BTreeSet<String>,
    ) -> Result<Vec<(PathBuf, Runfiles)>> {
        let cargo = shared.cargo;
        let package = &test.package.name;
        // As under Cargo, a test can see an example that an earlier command built. An example that is out of date is
        // left out, and is built again if the test looks for it.
        let profile = cargo.workspace.target_dir.join(cargo.profile_folder(test).unwrap_or_default());
        let suffix = cargo.toolchain.platform(test.target.as_deref()).exe_suffix();
        let examples = cargo.workspace.member(package).targets.iter().filter(|id| id.kind == TargetKind::Example);
        let examples: Vec<_> =
            examples.map(|id| profile.join("examples").join(format!("{}{suffix}", id.name))).collect();
        action.add_built(examples.iter().filter(|file| is_up_to_date(file)));

        let mut trees = Vec::new();
        for artifact in programs {
            action.add_built(artifact.executable.as_ref().map_or(&artifact.files[..], std::slice::from_ref));
            action.derived.extend(artifact.files.iter().cloned());
            if let (Some(info), Some(linked)) = (&artifact.dep_info, &shared.linked) {
                action.program_sources.extend(info.sources.iter().cloned());
                notes.extend(linked.notes(artifact, &BTreeSet::new()));
            }
            if let (TargetKind::Bin, Some(id), Some(executable)) = (artifact.kind, &artifact.id, &artifact.executable) {
                trees
                    .push((executable.clone(), self.inputs(id, TargetRole::Program, test.target.as_deref())?.runfiles));
            }
        }
        Ok(trees)
    }
}

impl SharedTestInputs<'_> {
    /// Makes the task: gives `action` its command, and applies the command line's wrapper, timeout and retries.
    fn task(&self, test: &Test<'_>, mut action: Action, retries: u32) -> Result<Task> {
        let cargo = self.cargo;
        let wrapper = self.overrides.wrapper.as_ref();
        let wrapped = wrapper.map(|wrapper| wrapper.around(&test.invocation, &mut action));
        wrapped.iter().for_each(|wrapped| configured::add(cargo, wrapped, &mut action));
        set_command(cargo, wrapped.as_ref().unwrap_or(&test.invocation), &mut action)?;
        action.timeout = self.overrides.timeout_or(action.timeout);
        action.is_doctest = test.id.kind == TargetKind::Doc;
        let task = Task::new(TestOrGenruleId::Test(test.id.clone()), test.artifact.target.clone(), action);
        let retries = self.overrides.retries_or(retries);
        let may_name_tests =
            retries > 0 && wrapper.is_none() && test.artifact.id.is_some() && !test.invocation.needs_argfile;
        let first_argument =
            may_name_tests.then(|| harness::first_argument(cargo, &test.id, &test.invocation)).flatten();
        Ok(match wrapper {
            // A shell gets a name of its own, so that the files of the test's last run are kept.
            Some(TestCommandWrapper::Shell(_)) => task.changed(|action| action.name += "~shell"),
            _ => Task { retries, first_argument, ..task },
        })
    }

    /// Builds a test's environment. Its sources are applied from the lowest precedence to the highest.
    fn variables(
        &self,
        id: &TargetId,
        invocation: &Invocation,
        inputs: &TargetInputs,
        anchor: &Path,
        compiled_in: &[String],
    ) -> Env {
        let user = &self.cargo.launcher.env;
        let resolved = &inputs.resolved;
        let mut env = self.always_read.clone();
        // Hiding `$*` is ignored here: it does not work in every sandbox, and reads of these variables go unseen.
        let hidden = resolved.hidden_on_host.clone().without_blanket();
        env.retain(|name, _| !hidden.has_variable(&name.to_string_lossy()));
        let named = resolved.env_inherit.iter().chain(&resolved.requires.env).chain(compiled_in);
        env.extend(named.filter_map(|name| Some((name.into(), user.get(OsStr::new(name))?.clone()))));
        env.extend(invocation.env.clone());
        self.cargo.tidy_search_paths(&mut env);
        // Cargo and rustup would look for these in the test's own home folder.
        env.entry("CARGO_HOME".into()).or_insert_with(|| self.cargo.launcher.config.home.clone().into());
        if uses_insta(inputs) && !user.contains_key(OsStr::new("INSTA_WORKSPACE_ROOT")) {
            // Without this variable, insta runs `cargo metadata` to find the workspace root.
            env.entry("INSTA_WORKSPACE_ROOT".into())
                .or_insert_with(|| self.cargo.workspace.root_as_given.clone().into());
        }
        env.extend([
            ("TEST_SRCDIR".into(), crate::action::tree_of(anchor).into()),
            ("TEST_WORKSPACE".into(), inputs.runfiles.workspace_name.clone().into()),
            ("TEST_TARGET".into(), id.to_string().into()),
        ]);
        env.extend(environment::runfiles_variables(inputs, anchor));
        env.extend(self.overrides.env.iter().filter_map(|variable| variable.entry(user)));
        env
    }
}

fn uses_insta(inputs: &TargetInputs) -> bool {
    inputs.closure.iter().any(|package| package.name == "insta")
}

/// True if the rustdoc `invocation` links this build of `library`. One command can build a library several times.
fn links(invocation: &Invocation, library: &Artifact) -> bool {
    let stem = |path: &Path| path.file_stem().map(OsStr::to_owned);
    let externs = values(&invocation.command, "--extern").filter_map(|value| Some(Path::new(value.split_once('=')?.1)));
    let target = values(&invocation.command, "--target").next();
    target.is_some() == library.target.is_some()
        && externs.into_iter().any(|file| library.files.iter().any(|built| stem(built) == stem(file)))
}

fn set_command(cargo: &Cargo, invocation: &Invocation, action: &mut Action) -> Result<()> {
    let mut command = invocation.command.clone();
    if invocation.needs_argfile {
        let lines = command.split_off(1).join(OsStr::new("\n"));
        let content = std::io::Cursor::new(lines.as_encoded_bytes());
        let file = cargo.workspace.store("made").keep("arguments".as_ref(), content, None)?;
        command.push(OsString::from_iter([OsStr::new("@"), file.as_os_str()]));
        action.add_built([file]);
    }
    action.commands = vec![command];
    Ok(())
}

fn unmet(requires: &HostRequirements, user: &Env) -> Option<String> {
    let programs = requires.programs.iter().filter(|name| find_program(user, Path::new(name)).is_none());
    let paths = requires.paths.iter().map(crate::action::absolute).filter(|path| !path.exists());
    let variables = requires.env.iter().filter(|name| user.get(OsStr::new(name)).is_none_or(|value| value.is_empty()));
    let lacking: Vec<_> = (programs.map(|name| format!("the program `{name}` is not on PATH")))
        .chain(paths.map(|path| format!("{} does not exist", path.display())))
        .chain(variables.map(|name| format!("the variable {name} is not set")))
        .collect();
    (!lacking.is_empty()).then(|| lacking.join("; "))
}
