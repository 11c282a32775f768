//! Turning Ctrl-C and its like into flags, for as long as jobs run.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use signal_hook::{SigId, flag};

/// The handlers that give signals their usual effect between runs.
static BETWEEN_RUNS: Mutex<Vec<SigId>> = Mutex::new(Vec::new());

/// Once it is dropped, a signal ends the command at once again.
pub(crate) struct Interrupts {
    is_over: Arc<AtomicBool>,
    handlers: Vec<SigId>,
}

impl Interrupts {
    pub(crate) fn set(flags: &[&Arc<AtomicBool>]) -> std::io::Result<Self> {
        Self::take_over();
        let (is_over, mut handlers) = (Arc::default(), Vec::new());
        for &signal in signal_hook::consts::TERM_SIGNALS {
            handlers.push(flag::register_conditional_default(signal, Arc::clone(&is_over))?);
            flags.iter().try_for_each(|set| flag::register(signal, Arc::clone(set)).map(drop))?;
        }
        Ok(Self { is_over, handlers })
    }

    /// Keeps signals from ending the command after an earlier run, for a caller that handles them itself.
    pub(crate) fn take_over() {
        let handlers = std::mem::take(&mut *BETWEEN_RUNS.lock().expect("nothing panics under this lock"));
        handlers.into_iter().for_each(|handler| _ = signal_hook::low_level::unregister(handler));
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
        BETWEEN_RUNS.lock().expect("nothing panics under this lock").append(&mut self.handlers);
    }
}
