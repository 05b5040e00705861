//! Slowing a payer whose calls keep failing. A failure is not charged, but the upstream did the work.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use toolbooth_protocol::{Address, ToolId};
use toolbooth_transport::{Code, Problem};

/// Failures after which a payer must wait between calls: a second, doubled by each further one.
const ALLOWED: u32 = 16;
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// A payer's failures are forgotten this long after the last.
const MEMORY: Duration = Duration::from_secs(60 * 60);

/// A payer of one tool, so that a broken tool slows no calls of another.
type Buyer = (Address, ToolId);

#[derive(Default)]
pub(super) struct Failures(Mutex<HashMap<Buyer, Count>>);

struct Count {
    failures: u32,
    last: Instant,
    /// When the next call may start, if it must wait.
    next: Option<Instant>,
}

impl Count {
    fn is_forgotten(&self, now: Instant) -> bool {
        now >= self.last + MEMORY
    }

    fn start_wait(&mut self, now: Instant) {
        let wait = |excess| Duration::from_secs(2u64.saturating_pow(excess)).min(LONGEST_WAIT);
        self.next = self.failures.checked_sub(ALLOWED).map(|excess| now + wait(excess));
    }
}

impl Failures {
    /// Lets a call start, or says when one may.
    pub(super) fn admit(&self, buyer: Buyer, now: Instant) -> Result<(), Problem> {
        let mut counts = self.0.lock();
        let Some(count) = counts.get_mut(&buyer).filter(|count| !count.is_forgotten(now)) else {
            return Ok(());
        };
        let Some(next) = count.next.filter(|next| *next > now) else {
            // Or any number of calls could start together when a wait ends.
            count.start_wait(now);
            return Ok(());
        };
        let seconds = (next - now).as_nanos().div_ceil(1_000_000_000);
        let detail = format!(
            "too many of this payer's calls of the tool have failed: try again in {seconds} s. \
             The payment is still good"
        );
        let mut problem = Problem::new(Code::RateLimited, detail);
        problem.retry_after = Some(seconds.to_string().into());
        Err(problem)
    }

    /// Counts a call that ended with `code`, if it reached the upstream.
    pub(super) fn failed(&self, buyer: Buyer, code: Code, now: Instant) {
        // Cancelled jobs have a cap of their own.
        if matches!(code, Code::Busy | Code::InvalidArguments | Code::JobCancelled) {
            return;
        }
        let mut counts = self.0.lock();
        // Before the map grows, so that it follows the payers of the last hour.
        if counts.len() == counts.capacity() {
            counts.retain(|_, count| !count.is_forgotten(now));
        }
        let count = counts.entry(buyer).or_insert(Count { failures: 0, last: now, next: None });
        count.failures = if count.is_forgotten(now) { 1 } else { count.failures.saturating_add(1) };
        count.last = now;
        count.start_wait(now);
    }

    /// A charge ends the wait and halves the count. If it cleared the count, each would buy a whole
    /// new run of failures.
    pub(super) fn charged(&self, buyer: Buyer) {
        if let Some(count) = self.0.lock().get_mut(&buyer) {
            (count.failures, count.next) = (count.failures / 2, None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUYER: Buyer = (Address([1; 20]), ToolId([1; 16]));

    fn wait(failures: &Failures, buyer: Buyer, now: Instant) -> u64 {
        let refusal = failures.admit(buyer, now).err();
        refusal.map_or(0, |problem| problem.retry_after.unwrap().parse().unwrap())
    }

    fn fail(failures: &Failures, calls: u32, now: Instant) {
        (0..calls).for_each(|_| failures.failed(BUYER, Code::ToolFailed, now));
    }

    #[test]
    fn the_wait_doubles_up_to_a_minute_and_lets_one_call_through() {
        let (failures, mut now) = (Failures::default(), Instant::now());
        fail(&failures, ALLOWED - 1, now);
        failures.failed(BUYER, Code::Busy, now);
        assert_eq!(wait(&failures, BUYER, now), 0);

        for seconds in [1, 2, 4, 8, 16, 32, 60, 60] {
            fail(&failures, 1, now);
            assert_eq!(wait(&failures, BUYER, now), seconds);
            now += Duration::from_secs(seconds);
            assert_eq!([(); 2].map(|()| wait(&failures, BUYER, now)), [0, seconds]);
        }
        for other in [(Address([2; 20]), BUYER.1), (BUYER.0, ToolId([2; 16]))] {
            assert_eq!(wait(&failures, other, now), 0);
        }
        fail(&failures, 1, now + MEMORY);
        assert_eq!(wait(&failures, BUYER, now + MEMORY), 0);
    }

    #[test]
    fn a_payer_is_not_slowed_while_one_call_in_eight_is_charged() {
        let (failures, now) = (Failures::default(), Instant::now());
        for _ in 0..100 {
            fail(&failures, 7, now);
            assert_eq!(wait(&failures, BUYER, now), 0);
            failures.charged(BUYER);
        }
        fail(&failures, ALLOWED - 1, now);
        assert_ne!(wait(&failures, BUYER, now), 0);
        failures.charged(BUYER);
        assert_eq!([(); 2].map(|()| wait(&failures, BUYER, now)), [0, 0]);
    }
}
