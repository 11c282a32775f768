//! Where Cargo puts the files of each unit, in both layouts of its build folder.
//!
//! In the old layout, most files share `deps`, with a hash in their names, and a build script has `build/NAME-HASH`.
//! In the new layout, each unit has `build/NAME/HASH`, with its files in `out` and a script's run record in `run`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// The name of the file that Cargo writes anew before each run of a build script.
pub(super) const SCRIPT_MARKER: &str = "invoked.timestamp";

/// True if a file or folder `name` has the `-HASH` that Cargo gives to one unit's files in the old build layout.
pub(crate) fn has_cargos_hash(name: &OsStr) -> bool {
    let stem = name.to_str().and_then(|name| name.split('.').next()).unwrap_or_default();
    stem.rsplit_once('-').is_some_and(|(_, hash)| is_hash(hash))
}

/// Whether `path` is, or lies in, something that Cargo made for one unit.
pub(crate) fn is_of_a_unit(path: &Path) -> bool {
    path.iter().any(has_cargos_hash) || path.ancestors().any(is_new_folder)
}

/// The folder that belongs only to the unit that made `file`. `None` if the file is in a shared folder.
pub(super) fn folder_of(file: &Path) -> Option<&Path> {
    let parent = file.parent()?;
    let first = parent.file_name().is_some_and(has_cargos_hash).then_some(parent);
    first.or(parent.parent().filter(|folder| is_new_folder(folder)))
}

/// For the build script with this `OUT_DIR`: the folder where Cargo records its run, and the name of its stdout file.
pub(super) fn run_record(out_dir: &Path) -> (PathBuf, &'static str) {
    let folder = out_dir.parent().unwrap_or(out_dir);
    if is_new_folder(folder) { (folder.join("run"), "stdout") } else { (folder.to_owned(), "output") }
}

/// In the new layout, the `out` folder of each unit that `package` has ever had in this `profile` folder.
pub(super) fn outputs_of(profile: &Path, package: &str) -> Vec<PathBuf> {
    let units = profile.join("build").join(package);
    crate::files::names_in(&units).unwrap_or_default().iter().map(|hash| units.join(hash).join("out")).collect()
}

/// Given the folder of a build script's `run`, returns the folders in which that script may have been compiled.
pub(super) fn compiled_beside(run: &Path) -> Vec<PathBuf> {
    let package_of = |name: &OsStr| Some(name.to_str()?.rsplit_once('-')?.0.to_owned());
    let depth = if is_new_folder(run) { 3 } else { 2 };
    let Some(profile) = run.ancestors().nth(depth) else { return Vec::new() };
    // Under `--target`, a script runs in the target's folder, and is compiled in the host's.
    let of_host = profile.ancestors().nth(2).zip(profile.file_name()).map(|(top, name)| top.join(name));
    let in_profile = |profile: &Path| match run.parent().and_then(Path::file_name).filter(|_| is_new_folder(run)) {
        Some(package) => outputs_of(profile, &package.to_string_lossy()),
        None => {
            let names = crate::files::names_in(&profile.join("build")).unwrap_or_default().into_iter();
            let namesakes = names.filter(|name| package_of(name) == run.file_name().and_then(package_of));
            namesakes.map(|name| profile.join("build").join(name)).collect()
        }
    };
    [profile].into_iter().chain(of_host.as_deref()).flat_map(in_profile).collect()
}

/// In the new layout, the `fingerprint` folder in which Cargo notes how it built the unit that made `file`.
pub(crate) fn fingerprint_of(file: &Path) -> Option<PathBuf> {
    Some(file.ancestors().nth(2).filter(|folder| is_new_folder(folder))?.join("fingerprint"))
}

/// In the new layout, the name of the package whose unit has its files in `folder`.
pub(super) fn package_of(folder: &Path) -> Option<&OsStr> {
    folder.parent().filter(|unit| is_new_folder(unit))?.parent()?.file_name()
}

/// The marker of each unit that has ever run in a `build_folder`, for any profile or platform.
pub(crate) fn markers_in(build_folder: &Path) -> Vec<PathBuf> {
    let entries = |folder: &Path| {
        let names = crate::files::names_in(folder).unwrap_or_default();
        Vec::from_iter(names.into_iter().map(|name| folder.join(name)))
    };
    let mut folders = Vec::new();
    let mut pending = vec![(build_folder.to_owned(), 0)];
    while let Some((folder, depth)) = pending.pop() {
        if lock_in(&folder).is_some() {
            folders.extend(["deps", "examples"].map(|name| folder.join(name)));
            for unit in entries(&folder.join("build")) {
                match unit.file_name().is_some_and(has_cargos_hash) {
                    true => folders.push(unit),
                    false => folders.extend(entries(&unit).iter().flat_map(|it| [it.join("out"), it.join("run")])),
                }
            }
        } else if depth < 3 && !["doc", "runfiles", "tmp"].iter().any(|name| folder == build_folder.join(name)) {
            // The deepest profile folder is such as `llvm-cov-target/TRIPLE/debug`.
            pending.extend(entries(&folder).into_iter().filter(|it| it.is_dir()).map(|inner| (inner, depth + 1)));
        }
    }
    let is_marker = |file: &PathBuf| file.ends_with(SCRIPT_MARKER) || file.extension() == Some("d".as_ref());
    folders.iter().flat_map(|folder| entries(folder)).filter(is_marker).collect()
}

/// The file that Cargo locks while it builds the unit with this `marker`.
pub(super) fn lock_above(marker: &Path) -> Option<PathBuf> {
    marker.ancestors().find_map(lock_in)
}

/// Cargo's lock file in `folder`, which only a profile's folder has. Its name differs between versions of Cargo.
fn lock_in(folder: &Path) -> Option<PathBuf> {
    [".cargo-build-lock", ".cargo-lock"].map(|name| folder.join(name)).into_iter().find(|file| file.exists())
}

fn is_new_folder(folder: &Path) -> bool {
    folder.file_name().and_then(OsStr::to_str).is_some_and(is_hash)
        && folder.ancestors().nth(2).is_some_and(|above| above.ends_with("build"))
}

fn is_hash(text: &str) -> bool {
    text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_alone_names_a_unit_only_where_cargo_puts_one() {
        for path in ["debug/deps/liba-0123456789abcdef.rlib", "debug/build/a/0123456789abcdef/out/liba.so"] {
            assert!(is_of_a_unit(path.as_ref()), "{path}");
        }
        for path in ["debug/deps/liba.so", "debug/build/a", "debug/cache/a/0123456789abcdef"] {
            assert!(!is_of_a_unit(path.as_ref()), "{path}");
        }
    }
}
