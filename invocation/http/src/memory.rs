//! One bound on the memory of all requests together.
//!
//! A request asks before it allocates, and is refused at once if there is no room. Nothing waits,
//! so no request holds memory while it queues for more. Small requests have a pool of their own
//! and the smallest need none, so that no number of large ones can shut out an ordinary one.

use std::sync::Arc;

use axum::{
    body::{Body, Bytes, HttpBody, to_bytes},
    response::Response,
};
use parking_lot::Mutex;

/// A request within this is never refused. The limit on connections bounds the sum of these.
const UNCOUNTED_BYTES: usize = 32 << 10;
/// A request within this may use the pool for small ones.
const SMALL_BYTES: usize = 512 << 10;
const SMALL_POOL_BYTES: usize = 32 << 20;

/// The memory that a server's requests share. Its clones are the same budget.
#[derive(Clone)]
pub struct MemoryBudget(Arc<Pools>);

struct Pools {
    large_bytes: usize,
    /// The bytes in use, by [`Pool`].
    used: Mutex<[usize; 2]>,
}

#[derive(Clone, Copy)]
enum Pool {
    Small,
    Large,
}

/// What one request has of the budget, until this is dropped.
pub struct Lease {
    budget: MemoryBudget,
    bytes: usize,
    pool: Option<Pool>,
}

/// The budget has no room now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", Self::REASON)]
pub struct Exhausted;

impl Exhausted {
    /// What to tell the client.
    pub const REASON: &str = "too many large requests are under way: try again in a moment";
}

impl MemoryBudget {
    /// A budget in which large requests share `large_bytes`. One that needs more than is left is
    /// still served while the others use at most an eighth, so every request can have its turn.
    pub fn new(large_bytes: usize) -> Self {
        Self(Arc::new(Pools { large_bytes, used: Mutex::default() }))
    }

    /// An empty lease, for a new request.
    pub fn lease(&self) -> Lease {
        Lease { budget: self.clone(), bytes: 0, pool: None }
    }

    /// Counts a finished answer until it has been sent, or drops it if there is no room.
    pub async fn try_hold(&self, response: Response) -> Result<Response, Exhausted> {
        let mut lease = self.lease();
        lease.grow(length(&response))?;
        Ok(lease.keep_until_sent(response).await)
    }

    /// Counts a finished answer until it has been sent, even if there is no room.
    pub async fn hold(&self, response: Response) -> Response {
        let (mut lease, bytes) = (self.lease(), length(&response));
        if lease.grow(bytes).is_err() {
            self.0.used.lock()[Pool::Large as usize] += bytes;
            (lease.bytes, lease.pool) = (bytes, Some(Pool::Large));
        }
        lease.keep_until_sent(response).await
    }
}

/// Nothing for a stream, which is made as it is read.
fn length(response: &Response) -> usize {
    response.body().size_hint().exact().map_or(0, |bytes| bytes as usize)
}

impl Lease {
    /// Adds `bytes`, or stays as it is.
    pub fn grow(&mut self, bytes: usize) -> Result<(), Exhausted> {
        let total = self.bytes.checked_add(bytes).ok_or(Exhausted)?;
        if total > UNCOUNTED_BYTES {
            let Pools { large_bytes, used } = &*self.budget.0;
            let mut used = used.lock();
            let mut others = *used;
            if let Some(pool) = self.pool {
                others[pool as usize] -= self.bytes;
            }
            let [small, large] = others;
            let pool = if total <= SMALL_BYTES && small + total <= SMALL_POOL_BYTES {
                Pool::Small
            } else if large.saturating_add(total) <= *large_bytes || large <= large_bytes / 8 {
                Pool::Large
            } else {
                return Err(Exhausted);
            };
            others[pool as usize] = others[pool as usize].checked_add(total).ok_or(Exhausted)?;
            (*used, self.pool) = (others, Some(pool));
        }
        self.bytes = total;
        Ok(())
    }

    async fn keep_until_sent(self, response: Response) -> Response {
        struct Leased {
            bytes: Bytes,
            _lease: Lease,
        }

        impl AsRef<[u8]> for Leased {
            fn as_ref(&self) -> &[u8] {
                &self.bytes
            }
        }

        if self.pool.is_none() {
            return response;
        }
        let (head, body) = response.into_parts();
        let bytes = to_bytes(body, usize::MAX).await.expect("a body of known length is in memory");
        Response::from_parts(head, Body::from(Bytes::from_owner(Leased { bytes, _lease: self })))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(pool) = self.pool {
            self.budget.0.used.lock()[pool as usize] -= self.bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn take(budget: &MemoryBudget, bytes: usize) -> Option<Lease> {
        let mut lease = budget.lease();
        lease.grow(bytes).ok().map(|()| lease)
    }

    fn fill(budget: &MemoryBudget, each: usize) -> Vec<Lease> {
        std::iter::from_fn(|| take(budget, each)).collect()
    }

    #[test]
    fn larger_requests_never_shut_out_smaller_ones() {
        let budget = MemoryBudget::new(16 * MIB);
        let (large, small) = (fill(&budget, MIB), fill(&budget, SMALL_BYTES));
        assert_eq!((large.len(), small.len()), (16, SMALL_POOL_BYTES / SMALL_BYTES));
        assert!(take(&budget, UNCOUNTED_BYTES).is_some());
        assert!(take(&budget, UNCOUNTED_BYTES + 1).is_none());

        drop((large, small));
        assert_eq!(*budget.0.used.lock(), [0, 0]);
    }

    #[test]
    fn a_lease_counts_once_as_it_grows_and_a_refusal_changes_nothing() {
        let budget = MemoryBudget::new(16 * MIB);
        let (_other, mut lease) = (take(&budget, 8 * MIB).unwrap(), budget.lease());
        for _ in 0..8 * 1024 {
            lease.grow(1024).unwrap();
        }
        assert_eq!([lease.grow(1), lease.grow(usize::MAX)], [Err(Exhausted); 2]);
        assert_eq!(*budget.0.used.lock(), [0, 16 * MIB]);
    }

    #[test]
    fn a_request_beyond_the_budget_is_served_nearly_alone() {
        let budget = MemoryBudget::new(16 * MIB);
        let _other = take(&budget, 2 * MIB).unwrap();
        assert_eq!(fill(&budget, 100 * MIB).len(), 1);
    }

    #[tokio::test]
    async fn an_answer_counts_for_as_long_as_its_bytes_are_kept() {
        let budget = MemoryBudget::new(MIB);
        let answer = || Response::new(Body::from(vec![7; MIB]));
        let first = budget.try_hold(answer()).await.unwrap();
        let unsent = to_bytes(first.into_body(), MIB).await.unwrap();
        assert!(budget.try_hold(answer()).await.is_err());
        let owed = budget.hold(answer()).await;
        assert_eq!((unsent.len(), *budget.0.used.lock()), (MIB, [0, 2 * MIB]));

        drop((unsent, owed));
        assert_eq!(*budget.0.used.lock(), [0, 0]);
    }
}
