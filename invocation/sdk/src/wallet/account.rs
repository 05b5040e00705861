//! What a wallet has signed for and been served, on a channel or for one tool of a chequebook.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toolbooth_protocol::{Amount, Hash};
use toolbooth_transport::x402::Secret;

use crate::error::Result;

/// Takes the place of a request whose answer a later call may have made out of date.
pub(super) const NO_REQUEST: Hash = Hash([0; 32]);

/// `V` is a voucher or a cheque.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Account<V> {
    /// The total and number of calls that were answered.
    pub(crate) charged: Amount,
    pub(crate) calls: u64,
    /// The highest ceiling ever signed: the most that the gateway can take. Nothing lowers it.
    pub(crate) signed: Amount,
    /// Calls in flight, or with an unknown outcome, by memo.
    pub(crate) open_calls: BTreeMap<Hash, OpenCall<V>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct OpenCall<V> {
    pub(crate) secret: Secret,
    pub(crate) voucher: V,
    pub(crate) price: Amount,
    /// The hash of what was asked.
    pub(crate) request: Hash,
    /// Whether its function claims to change nothing.
    #[serde(default)]
    pub(crate) reads: bool,
    /// The wallet that is waiting for its answer.
    pub(crate) holder: Option<u64>,
    pub(crate) time: u64,
}

impl<V> Default for Account<V> {
    fn default() -> Self {
        Self { charged: Amount::ZERO, calls: 0, signed: Amount::ZERO, open_calls: BTreeMap::new() }
    }
}

impl<V> Account<V> {
    /// What answered and open calls come to, with one more at `price`.
    pub(crate) fn ceiling(&self, price: Amount) -> Result<Amount> {
        let mut open = self.open_calls.values().map(|call| call.price);
        Ok(open.try_fold(self.charged.checked_add(price)?, Amount::checked_add)?)
    }

    /// The amount and the calls to sign for one more call. They count only calls that were answered
    /// or still may be, so a failure leaves the next ceiling where it was.
    pub(crate) fn next_ceilings(&self, price: Amount) -> Result<(Amount, u64)> {
        // A gateway keeps the voucher with the highest amount. After a price cut, that must not be
        // an old one with too few calls.
        Ok((self.ceiling(price)?.max(self.signed), self.calls + self.open_calls.len() as u64 + 1))
    }

    /// Takes in a call whose voucher has this `memo` and `amount`.
    pub(super) fn reserve(&mut self, memo: Hash, amount: Amount, call: OpenCall<V>) {
        self.signed = self.signed.max(amount);
        self.open_calls.insert(memo, call);
    }

    pub(super) fn outdate(&mut self, memo: Hash) {
        self.open_calls.entry(memo).and_modify(|call| call.request = NO_REQUEST);
    }

    pub(super) fn set_holder(&mut self, memo: Hash, holder: Option<u64>) {
        self.open_calls.entry(memo).and_modify(|call| call.holder = holder);
    }

    pub(super) fn finish(&mut self, memo: Hash, charged: bool, lowered: Option<Amount>) {
        if let Some(call) = self.open_calls.remove(&memo).filter(|_| charged) {
            // A voucher was made for this sum, so it fits.
            self.charged.0 += lowered.unwrap_or(call.price).0;
            self.calls += 1;
        }
    }

    /// Their answers are no longer kept. Counting them as charged keeps later vouchers high
    /// enough either way, and an honest gateway claims only what it served.
    pub(super) fn give_up_calls_before(&mut self, time: u64) {
        let old = self.open_calls.iter().filter(|(_, call)| call.time < time);
        for memo in old.map(|(memo, _)| *memo).collect::<Vec<_>>() {
            self.finish(memo, true, None);
        }
    }
}
