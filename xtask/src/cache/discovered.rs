//! Inputs that only a run reveals: the host files and manifests that it used, and the file names that it would notice.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use data_rules::Tag;
use serde::{Deserialize, Serialize};

use super::input::{Input, InputContext, is_folder};
use super::merkle::InputState;
use super::places::PortablePath;
use crate::action::{AccessLog, Action, ActionResult, NameLookUps, VisibleSources};
use crate::cargo::is_of_a_unit;
use crate::files::{FileStat, PathResolution};
use crate::util::needles::MultiStringSearch;

/// The dynamic loader reads these files for every program.
const LOADER_FILES: [&str; 2] = ["/etc/ld.so.cache", "/etc/ld.so.preload"];

/// The inputs that a run or a build was seen to use, each with the state that it had at the time.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct DiscoveredInputs(pub(super) BTreeMap<Input, InputState>);

impl DiscoveredInputs {
    /// Reads the current state of the `inputs`. The error is a path that has changed since the run `started`.
    pub(super) fn of(
        inputs: impl IntoIterator<Item = Input>,
        started: Option<SystemTime>,
        context: InputContext<'_>,
    ) -> Result<Self, PathBuf> {
        let state = |input: Input| {
            let item = context.state(&input);
            let is_new = |path: &PathBuf| {
                let is_settled = |stat: FileStat| started.is_none_or(|started| stat.was_settled(started));
                item != InputState::Present && !FileStat::of(path).map_or(true, is_settled)
            };
            match (&input, context.changing(&input).filter(is_new)) {
                // The path appeared after the run found it missing, and the run may have gone on to use it.
                (Input::Absent(portable), _) if item == InputState::Present => Err(context.places.path(portable)),
                (_, Some(path)) => Err(path),
                _ => Ok((input, item)),
            }
        };
        inputs.into_iter().map(state).collect::<Result<_, _>>().map(Self)
    }

    /// A line of `--explain` for each input whose current state differs from the stored state.
    pub(super) fn differences(&self, context: InputContext<'_>) -> Vec<String> {
        let changed = self.0.iter().filter(|(input, item)| context.state(input) != **item);
        changed.map(|(input, item)| context.describe(input, item)).collect()
    }

    /// A copy of these inputs in which the state of each input has been looked up again.
    pub(super) fn renewed(&self, context: InputContext<'_>) -> Self {
        Self(self.0.keys().map(|input| (input.clone(), context.state(input))).collect())
    }

    pub(super) fn encoded(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("inputs can be written")
    }
}

/// The inputs that a run used on the host. Many runs have an identical set.
pub(super) fn of_host(
    ActionResult { log, is_remote, .. }: &ActionResult,
    context: InputContext<'_>,
) -> BTreeSet<Input> {
    let of_loader = LOADER_FILES.into_iter().filter(|_| !is_remote).map(PathBuf::from);
    let mut paths: BTreeSet<_> = log.host.iter().map(|path| path.0.clone()).chain(of_loader).collect();
    // A link may lead through a folder that is not watched.
    for route in log.host.iter().filter(|path| path.is_symlink()).map(|link| PathResolution::of(link)) {
        let passed = route.links.into_iter().map(|(link, _)| link).chain((!route.end.is_dir()).then_some(route.end));
        let passed = passed.take_while(|path| !is_of_a_process(path));
        paths.extend(passed.filter(|path| !path.starts_with(&context.layout.root) && !context.layout.is_built(path)));
    }
    let portables =
        paths.iter().filter(|path| !is_of_a_process(path)).map(|path| (context.places.portable(path), path));
    portables
        .filter(|(portable, path)| !(portable.is_among_downloads() && is_folder(path)))
        .map(|(portable, _)| Input::Content(portable))
        .chain(
            log.present
                .iter()
                .filter(|path| !is_of_a_process(path))
                .map(|path| Input::Kind(context.places.portable(path))),
        )
        .chain(
            log.missing
                .iter()
                .filter(|path| is_shared(path, context))
                .flat_map(|path| in_any_checkout(path, Input::Absent, context)),
        )
        .collect()
}

/// Whether `path` is in the folder of one process in `/proc`. Links such as `/etc/mtab` lead each process to its own.
fn is_of_a_process(path: &Path) -> bool {
    let name = path.strip_prefix("/proc").ok().and_then(|rest| rest.iter().next()?.to_str());
    name.is_some_and(|name| matches!(name, "self" | "thread-self") || name.parse::<u32>().is_ok())
}

/// Whether many runs may look for this missing `path`, as the loader does in each folder of its search path.
fn is_shared(path: &Path, context: InputContext<'_>) -> bool {
    !context.layout.programs.contains_key(path)
        && (context.layout.is_built(path) || !path.starts_with(&context.layout.root))
}

/// The inputs that a run of `action` was seen to use, apart from those of `of_host`. `outputs` is its output folder.
pub(super) fn of_run(
    action: &Action,
    log: &AccessLog,
    outputs: Option<&Path>,
    context: InputContext<'_>,
) -> BTreeSet<Input> {
    let layout = context.layout;
    let places = context.places;
    let mut inputs = BTreeSet::new();
    for path in log.missing.iter().filter(|path| !is_shared(path, context)) {
        match layout.programs.contains_key(&path.0) {
            true => _ = inputs.insert(Input::Programs(places.portable(path))),
            false => inputs.extend(in_any_checkout(path, Input::Absent, context)),
        }
    }
    // Cargo puts programs no deeper than `TRIPLE/PROFILE/examples`, and never in the folders that are matched here.
    let is_unusual =
        |path: &Path| path.iter().any(|name| name == "deps" || name == "glibc-hwcaps") || is_of_a_unit(path);
    let mut add = |path: &Path, in_workspace: fn(_) -> Input| match layout
        .build_folders
        .iter()
        .find_map(|top| path.strip_prefix(top).ok())
    {
        Some(rest) if layout.is_built(path) => {
            inputs.extend((!is_unusual(rest)).then(|| Input::Programs(places.portable(path))))
        }
        _ => _ = inputs.insert(in_workspace(places.portable(path))),
    };
    if let Some(NameLookUps { sought, listed }) = &log.names {
        // The tracer also reports paths that exist but are hidden.
        let is_hidden = |path: &Path| {
            !layout.is_built(path)
                && path.strip_prefix(&layout.root).is_ok_and(|rest| action.hidden.get(rest).is_some())
        };
        sought.iter().filter(|path| !is_hidden(path)).for_each(|path| add(path, Input::Absent));
        listed.iter().for_each(|folder| add(folder, Input::Names));
    } else {
        let folders =
            action.folders().map(|folder| layout.root.join(folder)).chain(layout.build_folders.iter().cloned());
        folders.for_each(|folder| add(&folder, Input::Names));
    }
    inputs.extend(log.refused.iter().cloned().map(Input::Service));
    inputs.extend((log.sought_terminal && !action.is_genrule()).then_some(Input::Terminal));
    inputs.extend(log.variables.names.iter().map(|name| Input::Variable(name.into())));
    if log.variables.any.is_some() {
        let hidden = &log.variables.hidden;
        let inherited = context.inherited(hidden).filter(|name| !action.env.contains_key(*name));
        inputs.extend(inherited.cloned().map(Input::Variable).chain([Input::InheritedNames(hidden.clone())]));
    }
    let tells_its_place = || outputs.is_some_and(|folder| names_a_place(folder, context).unwrap_or(true));
    inputs.extend(
        (action.has(Tag::PathDependent) || (!action.outs.is_empty() && tells_its_place())).then_some(Input::Place),
    );
    inputs
}

/// The inputs that are in the key of `action` but not in the key of its `outline`, as only the build reveals them.
pub(super) fn revealed_by_build(outline: &Action, action: &Action, context: InputContext<'_>) -> BTreeSet<Input> {
    let layout = context.layout;
    let places = context.places;
    let sources = &action.sources;
    let portable = |path: &Path| places.portable(&layout.root.join(path));
    let source = |path: &PathBuf| {
        if VisibleSources::counts_by_use(path) { Input::Kind(portable(path)) } else { Input::Whole(portable(path)) }
    };
    let mut inputs: BTreeSet<_> = sources.paths.difference(&outline.sources.paths).map(source).collect();
    inputs.extend(sources.parent_folders().into_iter().map(|folder| Input::Mode(portable(folder))));
    for route in sources.outside.iter().map(|path| PathResolution::of(path)) {
        let paths = route.links.into_iter().map(|(link, _)| link).chain([route.end]);
        inputs.extend(paths.flat_map(|path| in_any_checkout(&path, Input::Whole, context)));
    }
    let derived = action.derived.iter().filter(|path| !layout.is_built(path));
    inputs.extend(
        derived.flat_map(|path| PathResolution::of(path).links).map(|(link, _)| Input::Content(places.portable(&link))),
    );
    inputs.extend(
        action.derived.iter().filter(|path| !layout.is_built(path)).map(|path| Input::Kind(places.portable(path))),
    );
    inputs.extend(action.compiled_in.iter().map(|name| Input::Variable(name.into())));

    // A file that no unit of this build made, such as an example from an earlier build, counts by its content.
    let compiled: BTreeSet<_> = outline.compiled.keys().filter_map(|file| file.file_name()).collect();
    let is_known = |file: &&PathBuf| {
        let is_stored = file.parent().and_then(Path::file_name).is_some_and(|name| name.len() == 64);
        is_stored || is_of_a_unit(file) || file.file_name().is_some_and(|name| compiled.contains(name))
    };
    inputs.extend(action.built.values().filter(|file| !is_known(file)).map(|file| Input::Whole(places.portable(file))));
    inputs
}

/// The inputs of this `kind` that stand for `path` in any checkout. A path near the checkout gives several inputs, as a
/// run may have reached it by its absolute name, relative to the checkout, or by a search upward.
pub(super) fn in_any_checkout(
    path: &Path,
    kind: fn(PortablePath) -> Input,
    context: InputContext<'_>,
) -> impl Iterator<Item = Input> + use<> {
    let places = context.places;
    let is_above = path.parent().is_some_and(|folder| places.above().any(|above| above == folder));
    let upward = path
        .file_name()
        .filter(|_| is_above && path.symlink_metadata().is_err())
        .map(|name| Input::Upward(name.into()));
    let beside = places.may_be_beside(path).then(|| kind(places.beside(path)));
    [kind(places.portable(path))].into_iter().chain(beside).chain(upward)
}

/// Whether a file or link in `folder` contains the path of the checkout, or of another folder that `WellKnownFolders` has.
fn names_a_place(folder: &Path, context: InputContext<'_>) -> io::Result<bool> {
    let places = MultiStringSearch::new(context.places.spellings().map(str::as_bytes));
    for entry in walkdir::WalkDir::new(folder) {
        let entry = entry?;
        let is_named = if entry.path_is_symlink() {
            places.find(std::fs::read_link(entry.path())?.as_os_str().as_encoded_bytes()).is_some()
        } else {
            entry.file_type().is_file() && places.are_in(std::fs::File::open(entry.path())?)?
        };
        if is_named {
            return Ok(true);
        }
    }
    Ok(false)
}
