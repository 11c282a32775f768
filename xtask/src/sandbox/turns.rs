//! Having the targets that share the host's network run one after another, as they do under Cargo.

use std::sync::{Condvar, Mutex};

#[derive(Default)]
pub(super) struct HostNetworkLock {
    /// The name of the target whose turn it is, and how many of its runs are under way. Its shards share the turn.
    holder: Mutex<(String, usize)>,
    freed: Condvar,
}

/// A target's turn to use the host's network. The turn ends when this value is dropped.
pub(crate) struct HostNetworkGuard<'a>(&'a HostNetworkLock);

impl HostNetworkLock {
    /// Waits until no other target has the turn, and takes it for the target `name`.
    pub(super) fn take(&self, name: &str) -> HostNetworkGuard<'_> {
        let is_taken = |(holder, runs): &mut (String, usize)| *runs > 0 && holder != name;
        let free = self.holder.lock().and_then(|holder| self.freed.wait_while(holder, is_taken));
        let mut holder = free.expect("nothing panics under this lock");
        *holder = (name.to_owned(), holder.1 + 1);
        HostNetworkGuard(self)
    }
}

impl Drop for HostNetworkGuard<'_> {
    fn drop(&mut self) {
        self.0.holder.lock().expect("nothing panics under this lock").1 -= 1;
        self.0.freed.notify_all();
    }
}
