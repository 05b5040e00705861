//! The payer's own record of one channel, which is ahead of the chain's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toolbooth_client::Pending;
use toolbooth_protocol::{Amount, ChannelId, ChannelStatus, Hash, Revision, Voucher};
use toolbooth_transport::x402::Secret;

use super::{receipt::Purpose, system::unix_now};
use crate::error::Result;

/// Where a channel is in its life.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    /// It pays for calls.
    Open,
    /// Its payer wants the rest back.
    Closing,
    /// The rest has gone back.
    Closed,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LocalChannel {
    /// The session key, and its seed.
    pub(crate) key: Hash,
    pub(crate) seed: Hash,
    pub(crate) purpose: Purpose,
    /// Whether the wallet opened it unasked, and so may close it unasked.
    pub(crate) automatic: bool,
    pub(crate) id: Option<ChannelId>,
    pub(crate) stage: Stage,
    /// What is finalized.
    pub(crate) deposit: Amount,
    /// A deposit that is on its way, and the last transaction signed for it.
    pub(crate) adding: Option<Amount>,
    pub(crate) pending: Option<Pending>,
    /// The total and number of calls that were answered.
    pub(crate) charged: Amount,
    pub(crate) calls: u64,
    /// The highest ceiling on any voucher: the most that the gateway can take.
    pub(crate) signed: Amount,
    /// Calls in flight, or with an unknown outcome, by memo.
    pub(crate) open_calls: BTreeMap<Hash, OpenCall>,
    pub(crate) used_at: u64,
    /// Whether its owner has said that its chain is gone. Any sign of that chain undoes this.
    #[serde(default)]
    written_off: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct OpenCall {
    pub(crate) secret: Secret,
    pub(crate) voucher: Voucher,
    pub(crate) price: Amount,
    /// The hash of what was asked.
    pub(crate) request: Hash,
    /// The wallet that is waiting for its answer.
    pub(crate) holder: Option<u64>,
    pub(crate) time: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    Adding(Amount),
    Signed(Pending),
    /// The deposit on its way has landed, or never will.
    Concluded,
    /// What the chain says. A stage never goes back.
    Seen {
        id: ChannelId,
        deposit: Amount,
        stage: Stage,
    },
    Reserved(Box<OpenCall>),
    Holder {
        memo: Hash,
        holder: Option<u64>,
    },
    Finished {
        memo: Hash,
        charged: bool,
        /// The charge, if the receipt has less than the call's price.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        lowered: Option<Amount>,
    },
    WrittenOff,
}

impl From<ChannelStatus> for Stage {
    fn from(status: ChannelStatus) -> Self {
        match status {
            ChannelStatus::Open => Self::Open,
            ChannelStatus::Closed => Self::Closed,
            _ => Self::Closing,
        }
    }
}

impl LocalChannel {
    pub(crate) fn new(key: Hash, seed: Hash, purpose: Purpose, automatic: bool) -> Self {
        Self {
            key,
            seed,
            purpose,
            automatic,
            id: None,
            stage: Stage::Open,
            deposit: Amount::ZERO,
            adding: None,
            pending: None,
            charged: Amount::ZERO,
            calls: 0,
            signed: Amount::ZERO,
            open_calls: BTreeMap::new(),
            used_at: unix_now(),
            written_off: false,
        }
    }

    /// The voucher for one more call, if the deposit covers it. It counts only calls that were
    /// answered or still may be, so a failure leaves the next ceiling where it was.
    pub(crate) fn next_voucher(
        &self,
        revision: Revision,
        price: Amount,
        memo: Hash,
    ) -> Result<Option<Voucher>> {
        let Some(channel) = self.id else { return Ok(None) };
        // A gateway keeps the voucher with the highest amount. After a price cut, that must not be
        // an old one with too few calls.
        let amount = self.ceiling(price)?.max(self.signed);
        let calls = self.calls + self.open_calls.len() as u64 + 1;
        Ok((amount <= self.deposit).then_some(Voucher { channel, revision, amount, calls, memo }))
    }

    pub(crate) fn covers(&self, price: Amount) -> bool {
        self.ceiling(price).is_ok_and(|ceiling| ceiling <= self.deposit)
    }

    /// What answered and open calls come to, with one more at `price`.
    pub(crate) fn ceiling(&self, price: Amount) -> Result<Amount> {
        let mut open = self.open_calls.values().map(|call| call.price);
        Ok(open.try_fold(self.charged.checked_add(price)?, Amount::checked_add)?)
    }

    /// The part of the deposit that no voucher covers, and that has not come back.
    pub(super) fn unspent(&self) -> Amount {
        if self.stage == Stage::Closed || self.written_off {
            return Amount::ZERO;
        }
        let deposit = self.deposit.0.saturating_add(self.adding.unwrap_or_default().0);
        Amount(deposit.saturating_sub(self.signed.0))
    }

    pub(super) fn apply(&mut self, change: Change) {
        self.written_off = matches!(change, Change::WrittenOff);
        match change {
            Change::WrittenOff => {}
            Change::Adding(amount) => self.adding = Some(amount),
            Change::Signed(pending) => self.pending = Some(pending),
            Change::Concluded => (self.adding, self.pending) = (None, None),
            Change::Seen { id, deposit, stage } => {
                self.id = Some(id);
                self.deposit = self.deposit.max(deposit);
                self.stage = self.stage.max(stage);
            }
            Change::Reserved(call) => {
                self.signed = self.signed.max(call.voucher.amount);
                self.used_at = call.time;
                self.open_calls.insert(call.voucher.memo, *call);
            }
            Change::Holder { memo, holder } => {
                self.open_calls.entry(memo).and_modify(|call| call.holder = holder);
            }
            Change::Finished { memo, charged, lowered } => self.finish(memo, charged, lowered),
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

    fn finish(&mut self, memo: Hash, charged: bool, lowered: Option<Amount>) {
        if let Some(call) = self.open_calls.remove(&memo).filter(|_| charged) {
            // A voucher was made for this sum, so it fits.
            self.charged.0 += lowered.unwrap_or(call.price).0;
            self.calls += 1;
        }
    }
}
