//! Ever longer waits between attempts.

use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Waits that double, for a time that starts with the first.
pub(crate) struct Backoff {
    next: Duration,
    limit: Duration,
    since: Option<Instant>,
}

impl Backoff {
    pub(crate) fn new(limit: Duration) -> Self {
        Self { next: FIRST_PAUSE, limit, since: None }
    }

    /// Returns false, at once, if the time is up.
    pub(crate) async fn wait(&mut self) -> bool {
        self.wait_at_least(Duration::ZERO).await
    }

    pub(crate) async fn wait_at_least(&mut self, least: Duration) -> bool {
        let pause = self.next.max(least);
        if self.since.get_or_insert_with(Instant::now).elapsed() + pause > self.limit {
            return false;
        }
        tokio::time::sleep(pause).await;
        self.next = (self.next * 2).min(LONGEST_PAUSE);
        true
    }
}
