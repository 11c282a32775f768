//! A map whose values are each computed once. Other threads that ask for the same key wait for the value.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

pub(crate) struct OnceMap<K, V>(Mutex<HashMap<K, Arc<OnceLock<V>>>>);

impl<K: Eq + Hash, V: Clone> OnceMap<K, V> {
    pub(crate) fn new() -> Self {
        Self(Mutex::default())
    }

    pub(crate) fn get(&self, key: K, compute: impl FnOnce() -> V) -> V {
        let cell = Arc::clone(self.all().entry(key).or_default());
        cell.get_or_init(compute).clone()
    }

    /// The value for `key`, or `None` if nobody has asked to compute it. Waits if it is being computed.
    pub(crate) fn known(&self, key: &K) -> Option<V> {
        let cell = self.all().get(key).cloned();
        cell.map(|cell| cell.wait().clone())
    }

    fn all(&self) -> MutexGuard<'_, HashMap<K, Arc<OnceLock<V>>>> {
        self.0.lock().expect("nothing panics under this lock")
    }
}
