//! A mutex for each key, with memory only for the keys in use.

use std::{collections::HashMap, hash::Hash, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

/// Each key's mutex, and how many hold it or wait for it.
type Mutexes<K> = Arc<Mutex<HashMap<K, (Arc<AsyncMutex<()>>, usize)>>>;

pub(super) struct KeyedMutex<K>(Mutexes<K>);

/// It exists from the start of the wait, so that a wait that is given up leaves nothing behind.
pub(super) struct KeyGuard<K: Eq + Hash> {
    mutexes: Mutexes<K>,
    key: K,
    held: Option<OwnedMutexGuard<()>>,
}

impl<K> Default for KeyedMutex<K> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Copy + Eq + Hash> KeyedMutex<K> {
    pub(super) fn try_lock(&self, key: K) -> Option<KeyGuard<K>> {
        let (mutex, mut guard) = self.join(key);
        guard.held = Some(mutex.try_lock_owned().ok()?);
        Some(guard)
    }

    pub(super) async fn lock(&self, key: K) -> KeyGuard<K> {
        let (mutex, mut guard) = self.join(key);
        guard.held = Some(mutex.lock_owned().await);
        guard
    }

    fn join(&self, key: K) -> (Arc<AsyncMutex<()>>, KeyGuard<K>) {
        let mut mutexes = self.0.lock();
        let (mutex, users) = mutexes.entry(key).or_default();
        *users += 1;
        (mutex.clone(), KeyGuard { mutexes: self.0.clone(), key, held: None })
    }
}

impl<K: Eq + Hash> Drop for KeyGuard<K> {
    fn drop(&mut self) {
        let mut mutexes = self.mutexes.lock();
        let (_, users) = mutexes.get_mut(&self.key).expect("this guard is one of its users");
        *users -= 1;
        if *users == 0 {
            mutexes.remove(&self.key);
        }
    }
}
