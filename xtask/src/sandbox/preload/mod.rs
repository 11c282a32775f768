//! Observes what a test or a unit does without a system call, through a library that is preloaded into its programs.
//!
//! The folder `library` is a crate of its own, which the build script compiles.

mod journal;

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::mem::offset_of;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result};
use rustix::fs::MemfdFlags;

use super::job::{SandboxJob, SandboxSpec};
use super::scratch::INSIDE;
use crate::action::{AccessLog, DeniedResource, Env, LocalServerAddress, Termination, VariableUse};
#[cfg(remote_execution)]
pub(super) use journal::FOR_TERMINALS;
use journal::{Journal, ProcessRole, RecordKind};

/// The compiled library. It is empty if it could not be linked, and then every variable counts as read.
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));
/// The variables that the C library reads to choose a locale.
const LOCALE: [&str; 15] = [
    "LANG",
    "LANGUAGE",
    "LC_ADDRESS",
    "LC_ALL",
    "LC_COLLATE",
    "LC_CTYPE",
    "LC_IDENTIFICATION",
    "LC_MEASUREMENT",
    "LC_MESSAGES",
    "LC_MONETARY",
    "LC_NAME",
    "LC_NUMERIC",
    "LC_PAPER",
    "LC_TELEPHONE",
    "LC_TIME",
];

/// The folder of the library and the journal for a run in namespaces, which cannot reach this process's descriptors.
pub(super) fn folder_inside() -> PathBuf {
    Path::new(INSIDE).join("observer")
}

/// Calls `run` on `job`. If `spec` asks for it, preloads the library and adds what the library saw to the log.
pub(super) fn observe(
    mut job: SandboxJob,
    spec: &SandboxSpec,
    run: impl FnOnce(&SandboxJob) -> Result<(Termination, AccessLog)>,
) -> Result<(Termination, AccessLog)> {
    let preload = spec
        .preloads
        .then(|| Preload::add_to(&mut job.env, job.commands.len(), job.temporary.is_none()))
        .transpose()
        .context("cannot observe the run")?;
    let (termination, mut log) = run(&job)?;
    preload.iter().try_for_each(|preload| preload.report(&mut log))?;
    Ok((termination, log))
}

/// The library and the journal of one run. Both are in memory.
pub(super) struct Preload {
    _library: File,
    journal: File,
    /// How many programs the tool itself starts for the run.
    commands: usize,
}

impl Preload {
    /// Changes a unit's `env` so that its programs load the library. The variables in `by_name_only` are taken out of
    /// `env`, and the library gives them only to a program that asks for them by name.
    pub(super) fn add_to_unit(env: &mut Env, by_name_only: &BTreeSet<OsString>) -> io::Result<Self> {
        let withheld = env.extract_if(.., |name, _| by_name_only.contains(name) && !LIBRARY.is_empty());
        let entries = withheld.map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat());
        let entries = entries.collect::<Vec<_>>().concat();
        let preload = Self::add_to(env, 1, false)?;
        preload.journal.write_all_at(&entries, size_of::<Journal>() as u64)?;
        preload.set(offset_of!(Journal, by_name_length), entries.len() as u32)?;
        preload.set(offset_of!(Journal, is_build), 1).map(|()| preload)
    }

    fn add_to(env: &mut Env, commands: usize, is_in_namespaces: bool) -> io::Result<Self> {
        let place = |name: &str| -> io::Result<(File, PathBuf)> {
            if is_in_namespaces {
                let path = folder_inside().join(name);
                return Ok((File::create_new(&path)?, path));
            }
            let file = File::from(rustix::fs::memfd_create(name, MemfdFlags::CLOEXEC)?);
            let path = format!("/proc/{}/fd/{}", fs::read_link("/proc/self")?.display(), file.as_raw_fd());
            Ok((file, path.into()))
        };
        let (mut library, library_path) = place("preload.so")?;
        library.write_all(LIBRARY)?;
        let (journal, journal_path) = place("journal")?;
        journal.set_len(size_of::<Journal>() as u64)?;
        if !LIBRARY.is_empty() {
            let mut libraries = library_path.into_os_string();
            libraries.extend(env.get(OsStr::new("LD_PRELOAD")).into_iter().flat_map(|users| [":".as_ref(), &**users]));
            env.insert("LD_PRELOAD".into(), libraries);
            let padding = "/".repeat(journal::VALUE_LENGTH - 1 - journal_path.as_os_str().len());
            let role = format!("{}{padding}", char::from(ProcessRole::Running as u8));
            env.insert(journal::VARIABLE.into(), OsString::from_iter([role.as_ref(), journal_path.as_os_str()]));
        }
        Ok(Self { _library: library, journal, commands })
    }

    /// Tells the library that the compiler has loaded a macro, after which all the compiler's variable reads count.
    pub(super) fn note_macros(&self) -> io::Result<()> {
        self.set(offset_of!(Journal, has_macros), 1)
    }

    fn set(&self, field: usize, value: u32) -> io::Result<()> {
        self.journal.write_all_at(&value.to_ne_bytes(), field as u64)
    }

    /// The variables that the run has read.
    pub(super) fn variables(&self) -> io::Result<VariableUse> {
        let mut log = AccessLog::default();
        self.report(&mut log).map(|()| log.variables)
    }

    /// Adds the journal's records to `log`. Call it once every process of the run has ended.
    fn report(&self, log: &mut AccessLog) -> io::Result<()> {
        let mut bytes = [0; size_of::<Journal>()];
        self.journal.read_exact_at(&mut bytes, 0)?;
        // SAFETY: a `Journal` holds only integers, so any bytes make a valid value.
        let journal: Journal = unsafe { std::mem::transmute(bytes) };
        let texts = |kind| {
            let bytes = journal.texts(kind).map(|text| Vec::from_iter(text.iter().map(|byte| byte.load(Relaxed))));
            bytes.map(|text| String::from_utf8_lossy(&text).into_owned())
        };
        let has = |kind| texts(kind).next().is_some();
        let is_complete = journal.loaded.load(Relaxed) >= journal.started.load(Relaxed) + self.commands as i32;

        log.variables.names = texts(RecordKind::Variable).collect();
        log.variables.names.extend(LOCALE.into_iter().filter(|_| has(RecordKind::Locale)).map(str::to_owned));
        log.variables.any = match texts(RecordKind::ReadsAnyVariable).next() {
            Some(program) => Some(format!("ran {program}")),
            None if !is_complete => Some("ran a program that could not be observed, such as a static one".to_owned()),
            None if journal.silent_tools.load(Relaxed) > 0 => Some("was linked through a script".to_owned()),
            None if journal.listings.load(Relaxed) > 0 || has(RecordKind::ListedVariables) || journal.is_full() => {
                Some("listed its variables".to_owned())
            }
            None => None,
        };
        log.read_clock = has(RecordKind::Clock) || !is_complete || journal.is_full();
        log.sought_terminal = has(RecordKind::Terminal) || journal.is_full();
        log.crossed_mounts = has(RecordKind::CrossedMounts);
        log.lacks.extend(texts(RecordKind::Setuid).map(DeniedResource::Setuid));
        log.refused.extend(texts(RecordKind::AbstractSocket).map(LocalServerAddress::Abstract));
        Ok(())
    }
}
