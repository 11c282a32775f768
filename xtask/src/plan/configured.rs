//! Paths that a test sees because Cargo's configuration or a build script names them: runners, linkers, search paths.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::action::Action;
use crate::cargo::{Cargo, Invocation, LIBRARY_PATH, add_listing, add_sources, search_path, without_kind};
use crate::files::{self, PathResolution};

/// Options of rustdoc whose values are not searched for paths: they are handled elsewhere, or name no input.
const PASSED_OVER: [&str; 5] = ["--extern", "--test", "--test-args", "--test-run-directory", "--check-cfg"];

/// Lets `action` see the paths named by the options of its runner or of rustdoc, and by Cargo's `[env]` variables.
pub(super) fn add(cargo: &Cargo, invocation: &Invocation, action: &mut Action) {
    let is_executable = |word: &OsStr| invocation.executable.as_deref() == Some(word.as_ref());
    let mut previous = "";
    for word in invocation.command.iter().take_while(|word| !is_executable(word)).filter_map(|word| word.to_str()) {
        match std::mem::replace(&mut previous, word) {
            option if PASSED_OVER.contains(&option) => {}
            // From a `-L dependency=` folder, the compiler reads only the crates that it already knows of.
            "-L" if word.starts_with("dependency=") && cargo.workspace.is_built(without_kind(word).as_ref()) => {
                action.derived.insert(without_kind(word).into());
            }
            "-L" => add_search_folder(cargo, &invocation.cwd.join(without_kind(word)), action),
            _ => add_named_in(cargo, word, &invocation.cwd, action),
        }
    }
    let values = cargo.launcher.config.env_names().into_iter().filter_map(|name| invocation.env.get(OsStr::new(&name)));
    for path in values.flat_map(std::env::split_paths).filter(|path| path.is_absolute()) {
        if path.is_file() {
            add_file(cargo, &path, action);
        } else if cargo.workspace.is_built(&path) {
            let mut cargos = action.built.keys().cloned().chain([cargo.workspace.state_folder()]);
            let is_apart = !cargos.any(|file| file.starts_with(&path)) && path.exists();
            action.add_built(is_apart.then_some(path));
        } else if !holds_too_much(cargo, &path) {
            add_whole(cargo, &path, action);
        }
    }
    add_search_paths(cargo, action);
}

/// Lets `action` see the folders that its `PATH` and its library search path have in addition to the user's.
pub(super) fn add_search_paths(cargo: &Cargo, action: &mut Action) {
    for name in ["PATH", LIBRARY_PATH] {
        // Every sandbox shows the user's own folders, and the toolchain's.
        let mut own = search_path(&cargo.launcher.env, name);
        own.push(cargo.toolchain.sysroot.join("lib"));
        let others = search_path(&action.env, name).into_iter().filter(|folder| !own.contains(folder));
        action.derived.extend(others.filter(|folder| folder.is_absolute() && !cargo.workspace.is_built(folder)));
    }
}

/// Lets `action` see the paths in a command-line word such as `linker=/sdk/cc` or `link-arg=-Wl,-Tlink.x,-L/sdk/lib`.
fn add_named_in(cargo: &Cargo, word: &str, cwd: &Path, action: &mut Action) {
    let parts = word.split(['=', ',', ' ']).chain(word.split_once('=').map(|(_, value)| value)).chain([word]);
    for part in parts.filter(|part| !part.is_empty()) {
        let after = |starts: [&str; 2]| starts.iter().find_map(|start| part.strip_prefix(start));
        if let Some(folder) = after(["-L", "-B"]).filter(|folder| !folder.is_empty()) {
            add_search_folder(cargo, &cwd.join(folder), action);
        } else if let Some(file) = Some(cwd.join(after(["-T", "@"]).unwrap_or(part))).filter(|path| path.is_file()) {
            add_file(cargo, &file, action);
        } else if Path::new(part).is_absolute() || word.starts_with("-L") {
            add_search_folder(cargo, &cwd.join(part), action);
        }
    }
}

/// Lets `action` see `file`. For a program outside the workspace, the folder that it is installed in is shown too.
fn add_file(cargo: &Cargo, file: &Path, action: &mut Action) {
    if cargo.workspace.is_built(file) {
        action.add_built([file]);
        return;
    }
    add_whole(cargo, file, action);
    let real = PathResolution::of(file).end;
    if real.metadata().is_ok_and(|found| files::is_executable(&found)) && !real.starts_with(&cargo.workspace.root) {
        let depth = if real.parent().is_some_and(|folder| folder.ends_with("bin")) { 2 } else { 1 };
        let folders = real.ancestors().skip(1).take(depth).filter(|folder| !holds_too_much(cargo, folder));
        action.derived.extend(folders.last().map(Path::to_owned));
    }
}

/// Lets `action` see a library search folder. The compiler lists such a folder, and may link any library in it.
fn add_search_folder(cargo: &Cargo, folder: &Path, action: &mut Action) {
    if cargo.workspace.is_built(folder) {
        if !folder.ends_with("deps") {
            action.add_built(libraries_in(folder, &[".a", ".lib", std::env::consts::DLL_SUFFIX]));
        }
        action.derived.insert(folder.to_owned());
    } else if PathResolution::of(folder).end.starts_with(&cargo.workspace.root) {
        add_listing(cargo, &mut action.sources, folder);
    } else if !holds_too_much(cargo, folder) {
        action.derived.insert(folder.to_owned());
    }
}

/// Lets `action` see `path`. All of a workspace path is an input. Of a host path, only what the run uses is an input.
pub(super) fn add_whole(cargo: &Cargo, path: &Path, action: &mut Action) {
    if PathResolution::of(path).end.starts_with(&cargo.workspace.root) {
        add_sources(cargo, &mut action.sources, [path]);
    } else {
        action.derived.insert(path.to_owned());
    }
}

/// True if showing `folder` would defeat the sandbox: it contains the workspace, a member, the home folder or `/tmp`.
fn holds_too_much(cargo: &Cargo, folder: &Path) -> bool {
    let folder = PathResolution::of(folder).end;
    let workspace = &cargo.workspace;
    let packages = workspace.members.iter().map(|member| workspace.root.join(&member.folder));
    let mut guarded = packages.chain(std::env::home_dir()).chain([workspace.root.clone(), PathBuf::from("/tmp")]);
    guarded.any(|path| path.starts_with(&folder))
}

/// The files in `folder` that have one of these `endings`, with or without a version after it.
pub(super) fn libraries_in(folder: &Path, endings: &[&str]) -> Vec<PathBuf> {
    let fits = |name: &str| endings.iter().any(|ending| name.ends_with(ending) || name.contains(&format!("{ending}.")));
    let names = files::names_in(folder).unwrap_or_default().into_iter();
    names.filter(|name| fits(&name.to_string_lossy())).map(|name| folder.join(name)).collect()
}
