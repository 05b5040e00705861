//! What a connection is waiting for, so that a program can show it.

use std::{
    collections::BTreeMap,
    fmt,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::Chain;

/// A transaction that was sent and is not final yet. It displays as a phrase for people.
#[derive(Clone, Debug)]
pub struct Wait {
    purpose: &'static str,
    since: Instant,
}

impl Wait {
    /// How long this wait has lasted.
    pub fn elapsed(&self) -> Duration {
        self.since.elapsed()
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "waiting for {} to become final", self.purpose)
    }
}

/// The waits under way, numbered in the order in which they began.
#[derive(Default)]
pub(super) struct Waits(Mutex<BTreeMap<u64, Wait>>);

/// Ends a wait when dropped.
pub(super) struct WaitGuard<'a>(&'a Waits, u64);

impl Waits {
    pub(super) fn begin(&self, purpose: &'static str) -> WaitGuard<'_> {
        let mut waits = self.0.lock();
        let number = waits.last_key_value().map_or(0, |(last, _)| last + 1);
        waits.insert(number, Wait { purpose, since: Instant::now() });
        WaitGuard(self, number)
    }
}

impl Drop for WaitGuard<'_> {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}

impl Chain {
    /// The transactions that this connection and its clones are waiting for, oldest first.
    pub fn waiting(&self) -> Vec<Wait> {
        self.0.waits.0.lock().values().cloned().collect()
    }
}
