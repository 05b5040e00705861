//! What happened to a gateway's money in the last seven days, by the chain's clock.

use serde::{Deserialize, Serialize};
use toolbooth_protocol::Amount;

use crate::clock::WEEK_SECS;

const HOUR_SECS: u64 = 60 * 60;

/// What is summed.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Flow {
    /// Claimed from any deposit.
    Collected,
    /// Owed by chequebooks, and written off or left when they ended.
    Lost,
    /// The chain's token that was spent on bounces which brought less than they cost.
    SmallBounces,
}

/// Each flow's sum in each hour that has one.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Week(Vec<(u64, Flow, Amount)>);

impl Week {
    pub(crate) fn add(&mut self, flow: Flow, amount: u128, now: u64) {
        if amount == 0 {
            return;
        }
        let hour = now / HOUR_SECS;
        self.0.retain(|entry| entry.0 + WEEK_SECS / HOUR_SECS >= hour);
        match self.0.iter_mut().find(|entry| (entry.0, entry.1) == (hour, flow)) {
            Some((.., sum)) => sum.0 = sum.0.saturating_add(amount),
            None => self.0.push((hour, flow, Amount(amount))),
        }
    }

    /// The sum from the start of the hour that was `secs` before `now`.
    pub(crate) fn sum(&self, flow: Flow, secs: u64, now: u64) -> u128 {
        let first = now.saturating_sub(secs) / HOUR_SECS;
        let entries = self.0.iter().filter(|entry| entry.0 >= first && entry.1 == flow);
        entries.map(|entry| entry.2.0).fold(0, u128::saturating_add)
    }
}
