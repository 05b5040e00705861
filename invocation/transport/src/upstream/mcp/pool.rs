//! A session for each caller, within a bound.

use std::{
    collections::HashMap,
    ops::Deref,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::upstream::origin::Caller;

/// Callers that pay and callers that do not have places of their own, so neither evicts the other.
pub(super) struct Pool<T> {
    entries: Mutex<HashMap<Caller, Entry<T>>>,
    released: Notify,
    paying_places: usize,
}

struct Entry<T> {
    session: Arc<T>,
    is_paying: bool,
    calls: usize,
    used: Instant,
}

/// A session, which is not evicted while this lasts.
pub(super) struct Lease<'a, T> {
    pool: &'a Pool<T>,
    caller: Caller,
    session: Arc<T>,
    is_thrown_away: bool,
}

impl<T> Pool<T> {
    /// Callers that never paid get a quarter as many places.
    pub(super) fn new(paying_places: usize) -> Self {
        Self { entries: Mutex::default(), released: Notify::new(), paying_places }
    }

    /// The session of `caller`, or else one for a single call. It waits while every place is busy.
    pub(super) async fn lease(
        &self,
        caller: Option<Caller>,
        is_paying: bool,
        make: impl Fn(Caller) -> T,
    ) -> Lease<'_, T> {
        let (is_thrown_away, caller) = (caller.is_none(), caller.unwrap_or_else(Caller::random));
        loop {
            let released = self.released.notified();
            if let Some(session) = self.take(caller, is_paying, &make) {
                return Lease { pool: self, caller, session, is_thrown_away };
            }
            released.await;
        }
    }

    fn take(&self, caller: Caller, is_paying: bool, make: impl Fn(Caller) -> T) -> Option<Arc<T>> {
        // Declared first, so that it ends after the lock is released.
        let _evicted;
        let mut entries = self.entries.lock();
        if entries.get(&caller).is_none_or(|entry| is_paying && !entry.is_paying) {
            let places = self.paying_places.div_ceil(if is_paying { 1 } else { 4 });
            let peers = || entries.iter().filter(|(_, entry)| entry.is_paying == is_paying);
            if peers().count() >= places {
                let idle = peers().filter(|(_, entry)| entry.calls == 0);
                let oldest = *idle.min_by_key(|(_, entry)| entry.used)?.0;
                _evicted = entries.remove(&oldest);
            }
        }
        let entry = entries.entry(caller).or_insert_with(|| Entry {
            session: make(caller).into(),
            is_paying,
            calls: 0,
            used: Instant::now(),
        });
        entry.is_paying |= is_paying;
        entry.calls += 1;
        Some(entry.session.clone())
    }

    /// Ends the sessions that have been unused for `idle`, and gives the others.
    pub(super) fn end_idle(&self, idle: Duration) -> Vec<Arc<T>> {
        let mut entries = self.entries.lock();
        entries.retain(|_, entry| entry.calls > 0 || entry.used.elapsed() < idle);
        entries.values().map(|entry| entry.session.clone()).collect()
    }
}

impl<T> Deref for Lease<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.session
    }
}

impl<T> Drop for Lease<'_, T> {
    fn drop(&mut self) {
        let mut entries = self.pool.entries.lock();
        if self.is_thrown_away {
            entries.remove(&self.caller);
        } else if let Some(entry) = entries.get_mut(&self.caller) {
            (entry.calls, entry.used) = (entry.calls - 1, Instant::now());
        }
        self.pool.released.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn only_an_idle_session_of_the_same_kind_makes_way() {
        let pool = Pool::new(2);
        let lease = |name, is_paying| {
            pool.lease(Some(Caller::session(name)), is_paying, |_| name).now_or_never()
        };
        let alive = |idle| {
            let mut names = Vec::from_iter(pool.end_idle(idle).iter().map(|name| **name));
            names.sort_unstable();
            names
        };
        let (ann, bob) = (lease("ann", true), lease("bob", true));
        assert!(lease("cat", true).is_none());
        drop(bob);
        for name in ["free 1", "free 2"] {
            assert!(lease(name, false).is_some());
        }
        assert_eq!(alive(Duration::MAX), ["ann", "bob", "free 2"]);

        // Its first payment moves a caller over, and a free call does not move it back.
        assert!(lease("free 2", true).is_some() && lease("free 2", false).is_some());
        assert!(pool.lease(None, false, |_| "nobody").now_or_never().is_some());
        assert_eq!(alive(Duration::MAX), ["ann", "free 2"]);
        assert_eq!(alive(Duration::ZERO), ["ann"]);
        drop(ann);
    }
}
