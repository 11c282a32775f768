//! Temporary folders that only the user can open, and that are removed when a signal ends the command.
//!
//! A signal such as Ctrl-C has one of three effects. While a [`SignalDeferralGuard`] exists, its holder acts on the signal.
//! Otherwise the signal ends the process: after the temporary folders are removed, or at once if there are none.

use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::{env, io};

use anyhow::{Context, Result};
use signal_hook::consts::TERM_SIGNALS;

use crate::files;

/// A folder in the system's folder for temporary files. It is removed when this is dropped.
pub(crate) struct TemporaryFolder(PathBuf);

/// For as long as this lives, the signals that ask a process to end do not end it. Its holder has to act on them.
pub(crate) struct SignalDeferralGuard(());

struct TemporaryFolders {
    /// Each folder that exists, and the id of the child process that is writing in it.
    folders: Vec<(PathBuf, Option<u32>)>,
    /// How many [`SignalDeferralGuard`] there are.
    holders: usize,
    /// The signals that have our handlers.
    caught: Vec<i32>,
}

static STATE: Mutex<TemporaryFolders> =
    Mutex::new(TemporaryFolders { folders: Vec::new(), holders: 0, caught: Vec::new() });
/// Whether a signal's handler may end the process by itself, as there is nothing to remove and nobody else to tell.
static ENDS_AT_ONCE: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| Arc::new(AtomicBool::new(true)));
/// The signal that has arrived and has not been acted on, or 0 if there is none.
static PENDING: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

impl TemporaryFolder {
    pub(crate) fn new() -> Result<Self> {
        let mut state = TemporaryFolders::lock();
        // A signal that we were told to ignore stays ignored.
        state.catch(|signal| !super::lifetime::is_ignored(signal))?;
        ENDS_AT_ONCE.store(cfg!(not(unix)) && state.holders == 0, Ordering::SeqCst);
        let made = make_private_folder(&env::temp_dir());
        state.folders.extend(made.iter().map(|path| (path.clone(), None)));
        state.settle();
        made.map(Self).with_context(|| format!("cannot make a temporary folder in {}", env::temp_dir().display()))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    /// Sets the `child` that writes in this folder, or `None` once the child has ended. On a signal, the child is
    /// killed before the folder is removed, as it would create the folder again.
    pub(crate) fn set_writer(&self, child: Option<&Child>) {
        for (_, writer) in TemporaryFolders::lock().folders.iter_mut().filter(|(path, _)| *path == self.0) {
            *writer = child.map(Child::id);
        }
    }
}

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        let mut state = TemporaryFolders::lock();
        // What cannot be removed is still private.
        let _ = files::remove(&self.0);
        state.folders.retain(|(path, _)| *path != self.0);
        state.settle();
    }
}

impl SignalDeferralGuard {
    pub(crate) fn new() -> io::Result<Self> {
        let mut state = TemporaryFolders::lock();
        state.catch(|_| true)?;
        state.holders += 1;
        state.settle();
        Ok(Self(()))
    }
}

impl Drop for SignalDeferralGuard {
    fn drop(&mut self) {
        let mut state = TemporaryFolders::lock();
        PENDING.store(0, Ordering::SeqCst);
        state.holders -= 1;
        state.settle();
    }
}

impl TemporaryFolders {
    fn lock() -> MutexGuard<'static, Self> {
        STATE.lock().expect("nothing panics under this lock")
    }

    /// Installs our handlers for each termination signal that does not have them yet and that `is_wanted` accepts.
    fn catch(&mut self, is_wanted: impl Fn(i32) -> bool) -> io::Result<()> {
        let new = TERM_SIGNALS.iter().copied().filter(|signal| !self.caught.contains(signal) && is_wanted(*signal));
        let new: Vec<_> = new.collect();
        for &signal in &new {
            signal_hook::flag::register_conditional_default(signal, Arc::clone(&ENDS_AT_ONCE))?;
            signal_hook::flag::register_usize(signal, Arc::clone(&PENDING), signal as usize)?;
        }
        #[cfg(unix)]
        if !new.is_empty() {
            // A handler may not remove files, so a thread does that.
            let mut signals = signal_hook::iterator::Signals::new(&new)?;
            std::thread::Builder::new().spawn(move || signals.forever().for_each(|_| Self::lock().settle()))?;
        }
        self.caught.extend(new);
        Ok(())
    }

    /// Ends the process if a signal has come that nobody else acts on. Otherwise it prepares for the next signal.
    fn settle(&mut self) {
        let has_cleanup = cfg!(unix) && !self.folders.is_empty();
        ENDS_AT_ONCE.store(self.holders == 0 && !has_cleanup, Ordering::SeqCst);
        let signal = PENDING.load(Ordering::SeqCst);
        if signal != 0 && self.holders == 0 {
            self.folders.iter().for_each(|(path, writer)| remove_in_haste(path, *writer));
            let _ = signal_hook::low_level::emulate_default_handler(signal as i32);
        }
    }
}

/// Makes a folder in `parent` that only the user can open. The caller removes it.
pub(crate) fn make_private_folder(parent: &Path) -> io::Result<PathBuf> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    Ok(builder.prefix("runfiles").tempdir_in(parent)?.keep())
}

/// Kills `writer` and removes `folder`. It retries, as the writer's children may go on writing for a moment.
#[cfg_attr(not(unix), expect(unused_variables))]
fn remove_in_haste(folder: &Path, writer: Option<u32>) {
    const TRIES: usize = 100;
    #[cfg(unix)]
    if let Some(writer) = writer.and_then(|id| rustix::process::Pid::from_raw(id.cast_signed())) {
        // It fails only if the process has already ended.
        let _ = rustix::process::kill_process(writer, rustix::process::Signal::KILL);
    }
    for _ in 0..TRIES {
        let _ = files::remove(folder);
        std::thread::sleep(std::time::Duration::from_millis(10));
        if !folder.exists() {
            return;
        }
    }
}
