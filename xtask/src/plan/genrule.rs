//! The actions of the genrules that a plan is waiting for.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use data_rules::{Genrule, GenruleId, MadeFile, Source, Word};

use super::{Planner, TargetInputs, Task, configured, environment};
use crate::cargo::{LIBRARY_PATH, search_path, set_search_path};
use crate::inputs::stage;
use crate::sandbox;
use crate::verdict::event::Subject;

/// What a genrule gets of the user's variables unasked: enough to find programs, and rustup's among them.
const ALWAYS_PASSED: [&str; 4] = ["PATH", "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"];

impl Planner<'_> {
    /// Whether what was planned lacks the outputs of genrules, and has to be planned again once they have run.
    pub(crate) fn is_waiting(&self) -> bool {
        !self.maker.pending.is_empty()
    }

    /// The genrules that are waited for, directly or not, and whose own inputs are all there.
    pub(crate) fn ready_genrules(&mut self) -> Result<Vec<Task>> {
        let mut unplanned = std::mem::take(&mut self.maker.pending);
        let (mut seen, mut blocked, mut ready) = (unplanned.clone(), BTreeSet::new(), Vec::new());
        while let Some(id) = unplanned.pop_first() {
            let task = self.genrule(&id)?;
            let needed = std::mem::take(&mut self.maker.pending);
            if needed.is_empty() {
                ready.push(task);
            } else {
                unplanned.extend(needed.into_iter().filter(|id| seen.insert(id.clone())));
                blocked.insert(id);
            }
        }
        self.maker.pending = blocked;
        Ok(ready)
    }

    /// Takes note of where a genrule's outputs are kept.
    pub(crate) fn received(&mut self, outputs: &[(MadeFile, PathBuf)]) {
        self.maker.stored.extend(outputs.iter().cloned());
    }

    fn genrule(&mut self, id: &GenruleId) -> Result<Task> {
        let cargo = self.resolver.cargo;
        let (workspace, user) = (&cargo.workspace, &cargo.launcher.env);
        let Genrule { inputs, srcs, outs, commands } = self.resolver.genrule(id)?;
        let mut provision = self.materialize_inputs(inputs, BTreeSet::new(), None)?;
        let subject = Subject::Genrule(id.clone());
        let trees = workspace.state_folder().join("genrules");
        std::fs::create_dir_all(&trees).with_context(|| format!("cannot create {}", trees.display()))?;
        let anchor = trees.join(subject.file_name());
        let tree = stage::tree_of(&anchor);

        // A command that copies or archives its inputs should get files, and not the links of a tree.
        provision.places =
            Some(Places { root: workspace.root.clone(), outs: outs.iter().map(|out| out.path.clone()).collect() });
        let mut sources = Vec::new();
        for source in &srcs {
            match source {
                Source::Files(files) => sources.extend(files.leaves().map(|path| workspace.root.join(path))),
                Source::Program(program) => sources.push(provision.location(&program.path, &tree)),
                Source::Made(file) => sources.push(provision.location(&file.path, &tree)),
                Source::Archive(used) => {
                    let mount = self.mount(used)?;
                    sources.extend(mount.files.leaves().map(|path| tree.join(&mount.key).join(path)));
                }
            }
        }
        let mut seen = BTreeSet::new();
        sources.retain(|path| seen.insert(path.clone()));
        let words = |word: &Word| -> Vec<OsString> {
            match word {
                Word::Text(template) => vec![provision.render(template, &tree)],
                Word::Srcs => sources.iter().map(Into::into).collect(),
                Word::Outs => outs.iter().map(|out| sandbox::output_path(&out.path).into()).collect(),
            }
        };

        let mut action = provision.action(workspace.root.join(&id.folder));
        action.commands = commands.iter().map(|command| command.iter().flat_map(words).collect()).collect();
        anyhow::ensure!(action.commands.iter().all(|words: &Vec<_>| !words.is_empty()), "{id} has an empty command");
        action.sources.folders.insert(id.folder.clone());
        let is_passed = |name: &str| ALWAYS_PASSED.contains(&name) || provision.resolved.env_inherit.contains(name);
        action.env = environment::picked(user, is_passed);
        action.env.entry("CARGO_HOME".into()).or_insert_with(|| cargo.launcher.config.home.clone().into());
        let programs = search_path(&action.env, "PATH");
        set_search_path(&mut action.env, "PATH", programs);
        let companions = provision.programs.iter().flat_map(|program| &program.companions);
        let libraries = companions.filter(|path| path.is_file()).filter_map(|path| path.parent().map(Path::to_owned));
        let libraries = libraries.chain(search_path(&action.env, LIBRARY_PATH)).collect();
        set_search_path(&mut action.env, LIBRARY_PATH, libraries);
        action.env.extend(environment::runfiles_variables(&provision, &anchor));
        configured::add_search_paths(cargo, &mut action);
        action.outs = outs;
        action.add_trees(vec![(anchor, provision.runfiles)]);
        Ok(Task { notes: self.submodules.notes(&action), ..Task::new(subject, None, action) })
    }
}

/// Where the paths that a genrule names are.
pub(super) struct Places {
    root: PathBuf,
    outs: BTreeSet<PathBuf>,
}

impl Places {
    pub(super) fn of(&self, path: &Path, provision: &TargetInputs) -> PathBuf {
        if self.outs.contains(path) {
            return sandbox::output_path(path);
        }
        let key = Path::new(&provision.runfiles.workspace_name).join(path);
        provision.runfiles.made.get(&key).cloned().unwrap_or_else(|| self.root.join(path))
    }
}
