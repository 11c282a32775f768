//! Turning Ctrl-C and other termination signals into flags, for as long as jobs run.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use signal_hook::flag;

use crate::util::temporary::SignalDeferralGuard;

/// While this guard lives, a termination signal only sets flags. Once it is dropped, a signal ends the command again.
pub(crate) struct InterruptGuard {
    _handled: SignalDeferralGuard,
}

impl InterruptGuard {
    pub(crate) fn set(flags: &[&Arc<AtomicBool>]) -> std::io::Result<Self> {
        let interrupts = Self { _handled: SignalDeferralGuard::new()? };
        for &signal in signal_hook::consts::TERM_SIGNALS {
            flags.iter().try_for_each(|set| flag::register(signal, Arc::clone(set)).map(drop))?;
        }
        Ok(interrupts)
    }
}
