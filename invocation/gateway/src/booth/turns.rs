//! One at a time for each key, with memory only for the keys in use.

use std::{collections::HashMap, hash::Hash, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

pub(super) struct Turns<K>(Mutex<HashMap<K, Arc<AsyncMutex<()>>>>);

pub(super) struct Turn<'a, K: Eq + Hash> {
    turns: &'a Turns<K>,
    key: K,
    held: Option<OwnedMutexGuard<()>>,
}

impl<K> Default for Turns<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Copy + Eq + Hash> Turns<K> {
    pub(super) async fn take(&self, key: K) -> Turn<'_, K> {
        let queue = self.0.lock().entry(key).or_default().clone();
        Turn { turns: self, key, held: Some(queue.lock_owned().await) }
    }
}

impl<K: Eq + Hash> Drop for Turn<'_, K> {
    fn drop(&mut self) {
        let mut queues = self.turns.0.lock();
        self.held = None;
        if queues.get(&self.key).is_some_and(|queue| Arc::strong_count(queue) == 1) {
            queues.remove(&self.key);
        }
    }
}
