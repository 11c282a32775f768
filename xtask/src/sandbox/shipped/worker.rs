//! What the copy of this program does on a worker, in the input root of one action.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::form::{self, COMMAND, FILES, ORDER, PRINTED, REPORT, RESULT, Report, WorkOrder};
use crate::action::{ActionResult, RunControl, RunPurpose, ScratchFolders, TARGET_TMP, WRITTEN};
use crate::files::{self, PathResolution};
use crate::sandbox::job::SandboxSpec;
use crate::sandbox::launch::launch;
use crate::sandbox::layout::{SYSTEM_FOLDERS, is_below};
use crate::sandbox::resident::ResidentHelper;
use crate::sandbox::scratch::ScratchArea;

/// The most bytes of a failed run's temporary files that are sent back.
const MOST_KEPT: u64 = 64 << 20;

/// Runs the order in the working folder, if that is why this process was started. An error is no verdict on the run.
pub(crate) fn work_if_asked() -> Option<Result<()>> {
    (std::env::args_os().nth(1)? == COMMAND[1]).then(work)
}

fn work() -> Result<()> {
    rustix::process::umask(0o022.into());
    let resident = ResidentHelper::start()?;
    let WorkOrder { mut job, out_folders, timeout } = postcard::from_bytes(&fs::read(ORDER)?)?;
    let area = ScratchArea::new(&std::path::absolute("scratch")?)?;
    let scratch = area.scratch()?;
    let copies = area.folder.join(FILES);
    form::restore(FILES.as_ref(), &copies).context("cannot lay the inputs out")?;
    scratch.make_outputs(out_folders.iter().map(|folder| &**folder))?;
    job.scratch.clone_from(&scratch.folder);
    job.spec.iter_mut().try_for_each(|spec| settle(spec, &copies))?;
    let result = launch(&resident, job, timeout, RunControl::unattended(RunPurpose::Verdict), &area.folder)?;
    pack(result, &scratch).context("cannot pack the result")
}

/// Points `spec` at the `copies` of its files, and at this worker's programs and libraries.
fn settle(spec: &mut SandboxSpec, copies: &Path) -> Result<()> {
    let workspace = spec.shipped.as_mut().map(|shipped| &mut shipped.workspace);
    spec.built.values_mut().chain(workspace).for_each(|source| *source = copies.join(&*source));
    let ours = spec.built.keys().chain(spec.links.keys()).chain(&spec.build_folders).chain([&spec.workspace]);
    let ours: Vec<_> = ours.cloned().collect();
    let mut pending = Vec::new();
    for route in
        SYSTEM_FOLDERS.map(|folder| PathResolution::of(folder.as_ref())).into_iter().filter(PathResolution::exists)
    {
        route.links.into_iter().for_each(|(link, text)| _ = spec.links.entry(link).or_insert(text));
        pending.push(route.end);
    }
    while let Some(path) = pending.pop() {
        if ours.contains(&path) {
            continue;
        } else if let Ok(text) = fs::read_link(&path) {
            spec.links.insert(path, text);
        } else if ours.iter().any(|place| is_below(place, &path)) {
            // A checkout in /usr/src needs a mount point, which the worker's own folder lacks.
            pending.extend(files::names_in(&path)?.into_iter().map(|name| path.join(name)));
        } else {
            spec.host.insert(path);
        }
    }
    Ok(())
}

fn pack(mut result: ActionResult, scratch: &ScratchFolders) -> Result<()> {
    let mut archive = tar::Builder::new(BufWriter::new(File::create(RESULT)?));
    archive.follow_symlinks(false);
    let header = |size| {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(size);
        header
    };
    archive.append_data(&mut header(result.output.size()), PRINTED, result.output.reader()?)?;
    // Only the sender can tell a touch, so the temporary files of a run that exits with 0 are not sent back.
    let has_failed = !result.termination.is_success();
    let report: Report = (result.termination, result.log, result.duration);
    let report = postcard::to_stdvec(&report)?;
    archive.append_data(&mut header(report.len() as u64), REPORT, &report[..])?;

    let mut add = |path: &Path| archive.append_path_with_name(path, crate::cargo::relative(path, &scratch.folder));
    let own = scratch.own();
    for entry in [scratch.outputs(), own.join("notes"), scratch.folder.join(WRITTEN)].into_iter().flat_map(walk) {
        add(entry?.path())?;
    }
    let is_temporary = |name: &std::ffi::OsString| name == "tmp" || name.to_string_lossy().starts_with(TARGET_TMP);
    let others =
        files::names_in(&scratch.folder)?.into_iter().filter(is_temporary).map(|name| scratch.folder.join(name));
    let mut room = MOST_KEPT;
    let temporary = others.flat_map(walk).flatten().filter(|entry| !entry.path().starts_with(&own));
    let private = [own.join("home"), own.join("tmp")].into_iter().flat_map(walk).flatten();
    for entry in temporary.chain(private).take_while(|_| has_failed) {
        let left = entry.metadata().ok().and_then(|found| room.checked_sub(found.len()));
        if let Some(left) = left.filter(|_| !entry.file_type().is_file() || File::open(entry.path()).is_ok()) {
            room = left;
            add(entry.path())?;
        }
    }
    Ok(archive.into_inner()?.flush()?)
}

/// The files, links and folders at `path`, which need not exist.
fn walk(path: PathBuf) -> impl Iterator<Item = walkdir::Result<walkdir::DirEntry>> {
    let is_plain = |entry: &walkdir::DirEntry| {
        entry.file_type().is_file() || entry.file_type().is_dir() || entry.path_is_symlink()
    };
    let walk = path.symlink_metadata().is_ok().then(|| WalkDir::new(path).follow_root_links(false));
    walk.into_iter().flat_map(move |walk| walk.into_iter().filter_entry(is_plain))
}
