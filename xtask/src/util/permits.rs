//! A bound on how many threads do something at once.

use std::sync::{Condvar, Mutex};

pub(crate) struct Permits {
    free: Mutex<usize>,
    returned: Condvar,
}

/// The right of one thread to go ahead. It is given back when it is dropped.
pub(crate) struct Permit<'a>(&'a Permits);

impl Permits {
    pub(crate) fn new(count: usize) -> Self {
        Self { free: Mutex::new(count), returned: Condvar::new() }
    }

    /// Waits until a permit is free, and takes it.
    pub(crate) fn take(&self) -> Permit<'_> {
        let free = self.free.lock().and_then(|free| self.returned.wait_while(free, |free| *free == 0));
        *free.expect("nothing panics under this lock") -= 1;
        Permit(self)
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        *self.0.free.lock().expect("nothing panics under this lock") += 1;
        self.0.returned.notify_one();
    }
}
