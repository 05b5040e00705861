//! What every page knows: the deployment, and the time.

use std::time::UNIX_EPOCH;

use super::show;
use crate::query::{Answer, Queries, Status};

/// Pages warn when the indexer is more blocks behind than this.
const STALE_BLOCKS: u32 = 32;
/// Or when it has heard from no node for this many seconds. It asks a quiet one every ten.
const STALE_SECS: u64 = 30;

pub(super) struct Site {
    pub(super) status: Status,
    /// A local chain's clock stands still between transactions, and can be moved ahead of ours.
    pub(super) now: u64,
    unheard_for: u64,
}

impl Site {
    pub(super) async fn load(queries: &Queries) -> Answer<Self> {
        let status = queries.status().await?;
        let clock = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let unheard_for = clock.saturating_sub(status.node_seen_at);
        Ok(Self { now: clock.max(status.chain_time), unheard_for, status })
    }

    /// Whether it has too little of the chain for its totals and lists to mean anything.
    pub(super) fn is_catching_up(&self) -> bool {
        self.status.sequence == 0 || self.status.lag_blocks > STALE_BLOCKS
    }

    /// Why the page may be out of date.
    pub(super) fn staleness(&self) -> Option<String> {
        if self.unheard_for > STALE_SECS && self.status.node_seen_at > 0 {
            let silence = show::duration(self.unheard_for);
            return Some(format!("The indexer has not heard from its node for {silence}."));
        }
        let lag = show::count(self.status.lag_blocks, "block");
        self.is_catching_up().then(|| format!("The indexer is catching up, with {lag} to go."))
    }

    /// `just now`, `5 minutes ago` or `in 23 hours`.
    pub(super) fn relative(&self, time: &u64) -> String {
        match self.now.checked_sub(*time) {
            None => format!("in {}", show::duration(time - self.now)),
            Some(..120) => "just now".into(),
            Some(seconds) => format!("{} ago", show::duration(seconds)),
        }
    }
}
