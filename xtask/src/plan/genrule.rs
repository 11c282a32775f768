//! Finds the genrules that targets need, and plans the action of each genrule.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result};
use data_rules::{Genrule, GenruleId, GenruleInput, ResolvedArgument};

use super::made::makers;
use super::{Planner, Task, configured, environment};
use crate::action::{TestOrGenruleId, tree_of};
use crate::cargo::{LIBRARY_PATH, picked, search_path, set_search_path};
use crate::sandbox;

/// The user's variables that every genrule gets undeclared. They suffice to find programs, including rustup's.
const ALWAYS_PASSED: [&str; 4] = ["PATH", "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"];

impl Planner<'_> {
    /// Returns the `needed` genrules and all that they need in turn, each with the genrules that it waits for. Also
    /// fetches their archives and, if `builds_tools` is set, builds their tools. This is done first because once a
    /// genrule runs, a signal only stops actions, and would not end a download or a build.
    pub(crate) fn genrules(
        &mut self,
        mut needed: Vec<GenruleId>,
        builds_tools: bool,
    ) -> Result<BTreeMap<GenruleId, (Vec<GenruleId>, Genrule)>> {
        let mut found = BTreeMap::new();
        while let Some(id) = needed.pop() {
            if let std::collections::btree_map::Entry::Vacant(place) = found.entry(id) {
                let genrule = self.resolver.genrule(place.key())?;
                self.obtain(&genrule.inputs, builds_tools)?;
                needed.extend(place.insert((makers(&genrule.inputs), genrule)).0.clone());
            }
        }
        Ok(found)
    }

    pub(crate) fn genrule(&mut self, id: &GenruleId, genrule: Genrule) -> Result<Task> {
        let Genrule { inputs, srcs, outs, commands } = genrule;
        let cargo = self.resolver.cargo;
        let workspace = &cargo.workspace;
        let user = &cargo.launcher.env;
        let mut inputs = self.materialize_inputs(inputs.into(), BTreeSet::new(), None)?;
        let subject = TestOrGenruleId::Genrule(id.clone());
        let trees = workspace.state_folder().join("genrules");
        std::fs::create_dir_all(&trees).with_context(|| format!("cannot create {}", trees.display()))?;
        let anchor = trees.join(subject.file_name());
        let tree = tree_of(&anchor);

        inputs.outs = Some(outs.clone());
        let mut sources = Vec::new();
        for source in &srcs {
            match source {
                GenruleInput::Files(files) => sources.extend(files.leaves().map(|path| workspace.root.join(path))),
                GenruleInput::Program(program) => sources.push(inputs.location(&program.path, &tree)),
                GenruleInput::Made(file) => sources.push(inputs.location(&file.path, &tree)),
                GenruleInput::Archive(used) => {
                    let mount = self.mount(used)?;
                    sources.extend(mount.files.leaves().map(|path| tree.join(&mount.key).join(path)));
                }
            }
        }
        let mut seen = BTreeSet::new();
        sources.retain(|path| seen.insert(path.clone()));
        let words = |word: &ResolvedArgument| -> Vec<OsString> {
            match word {
                ResolvedArgument::Text(template) => vec![inputs.render(template, &tree)],
                ResolvedArgument::Srcs => sources.iter().map(Into::into).collect(),
                ResolvedArgument::Outs => outs.iter().map(|out| sandbox::output_path(&out.path).into()).collect(),
            }
        };

        let mut action = inputs.action(workspace.root.join(&id.folder));
        action.commands = commands.iter().map(|command| command.iter().flat_map(words).collect()).collect();
        anyhow::ensure!(action.commands.iter().all(|words: &Vec<_>| !words.is_empty()), "{id} has an empty command");
        action.sources.folders.insert(id.folder.clone());
        let is_passed = |name: &str| ALWAYS_PASSED.contains(&name) || inputs.resolved.env_inherit.contains(name);
        action.env = picked(user, is_passed);
        action.env.entry("CARGO_HOME".into()).or_insert_with(|| cargo.launcher.config.home.clone().into());
        let programs = search_path(&action.env, "PATH");
        set_search_path(&mut action.env, "PATH", programs);
        let companions = inputs.programs.iter().flat_map(|program| &program.companions);
        let libraries = companions.filter(|path| path.is_file()).filter_map(|path| path.parent().map(Path::to_owned));
        let libraries = libraries.chain(search_path(&action.env, LIBRARY_PATH)).collect();
        set_search_path(&mut action.env, LIBRARY_PATH, libraries);
        action.env.extend(environment::runfiles_variables(&inputs, &anchor));
        configured::add_search_paths(cargo, &mut action);
        action.outs = outs;
        action.add_trees(vec![(anchor, inputs.runfiles)]);
        Ok(Task { notes: self.submodules.notes(&action), ..Task::new(subject, None, action) })
    }
}
