//! What a wallet has signed for and been served by one tool, from one deposit.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toolbooth_protocol::{Amount, Hash, Revision};
use toolbooth_transport::x402::Secret;

/// Takes the place of a request whose answer a later call may have made out of date.
pub(super) const NO_REQUEST: Hash = Hash([0; 32]);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Account {
    /// The hash of its gateway's URL. A gateway limits what all its tools are owed by cheque.
    pub(super) gateway: Option<Hash>,
    /// What the tool is known to have claimed.
    pub(crate) claimed: Amount,
    /// When its gateway last refused a cheque as such.
    pub(super) refused_at: Option<u64>,
    /// The total and number of calls that were answered.
    pub(crate) charged: Amount,
    pub(crate) calls: u64,
    /// The highest ceiling ever signed: the most that the gateway can take. Nothing lowers it.
    pub(crate) signed: Amount,
    /// How much of that was added today.
    pub(super) signed_today: Amount,
    /// Calls in flight, or with an unknown outcome, by memo.
    pub(crate) open_calls: BTreeMap<Hash, OpenCall>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct OpenCall {
    pub(crate) secret: Secret,
    #[serde(rename = "voucher")]
    pub(crate) signed: Signed,
    pub(crate) price: Amount,
    /// The hash of what was asked.
    pub(crate) request: Hash,
    /// Whether its function claims to change nothing.
    #[serde(default)]
    pub(crate) reads: bool,
    /// The wallet that is waiting for its answer.
    pub(crate) holder: Option<u64>,
    /// When it was made or, if it is a job, when that ends at the latest.
    pub(crate) time: u64,
}

/// What a voucher and a cheque both say.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Signed {
    pub(crate) revision: Revision,
    pub(crate) amount: Amount,
    pub(crate) calls: u64,
    pub(crate) memo: Hash,
}

impl Account {
    /// What answered and open calls come to. A ceiling was signed for this sum, so it fits.
    pub(crate) fn committed(&self) -> Amount {
        sum(self.open_calls.values().map(|call| call.price).chain([self.charged]))
    }

    /// How many those are.
    pub(crate) fn committed_calls(&self) -> u64 {
        self.calls + self.open_calls.len() as u64
    }

    /// What its gateway counts as owed, at most.
    pub(crate) fn owed(&self) -> Amount {
        self.committed().checked_sub(self.claimed).unwrap_or_default()
    }

    pub(super) fn finish(&mut self, memo: Hash, charged: bool, lowered: Option<Amount>) {
        if let Some(call) = self.open_calls.remove(&memo).filter(|_| charged) {
            self.charged = sum([self.charged, lowered.unwrap_or(call.price)]);
            self.calls += 1;
        }
    }

    /// Gives up the calls from before `time`, whose answers are no longer kept. Counting them as
    /// charged keeps later vouchers high enough, and an honest gateway claims only what it served.
    pub(super) fn start_day(&mut self, time: u64) {
        self.signed_today = Amount::ZERO;
        let old = self.open_calls.iter().filter(|(_, call)| call.time < time);
        for memo in old.map(|(memo, _)| *memo).collect::<Vec<_>>() {
            self.finish(memo, true, None);
        }
    }
}

/// A sum that stops at the largest amount.
pub(crate) fn sum(amounts: impl IntoIterator<Item = Amount>) -> Amount {
    Amount(amounts.into_iter().fold(0, |sum, amount| sum.saturating_add(amount.0)))
}
