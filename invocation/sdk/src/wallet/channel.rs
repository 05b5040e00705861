//! The payer's own record of one channel, which is ahead of the chain's.

use serde::{Deserialize, Serialize};
use toolbooth_client::Pending;
use toolbooth_protocol::{Address, Amount, ChannelId, ChannelStatus, Hash, Revision, Voucher};

use super::{
    account::{Account, OpenCall},
    receipt::Purpose,
    system::unix_now,
};
use crate::error::Result;

/// Where a channel or a chequebook is in its life.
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) asset: Option<Address>,
    /// Whether the wallet opened it unasked, and so may close it unasked.
    pub(crate) automatic: bool,
    pub(crate) id: Option<ChannelId>,
    pub(crate) stage: Stage,
    /// What is finalized.
    pub(crate) deposit: Amount,
    /// A deposit that is on its way, and the last transaction signed for it.
    pub(crate) adding: Option<Amount>,
    pub(crate) pending: Option<Pending>,
    #[serde(flatten)]
    pub(crate) account: Account<Voucher>,
    pub(crate) used_at: u64,
    /// Whether its owner has said that its chain is gone. Any sign of that chain undoes this.
    #[serde(default)]
    written_off: bool,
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
    Reserved(Box<OpenCall<Voucher>>),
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
    pub(crate) fn new(
        key: Hash,
        seed: Hash,
        purpose: Purpose,
        asset: Option<Address>,
        automatic: bool,
    ) -> Self {
        Self {
            key,
            seed,
            purpose,
            asset,
            automatic,
            id: None,
            stage: Stage::Open,
            deposit: Amount::ZERO,
            adding: None,
            pending: None,
            account: Account::default(),
            used_at: unix_now(),
            written_off: false,
        }
    }

    /// The voucher for one more call, if the deposit covers it.
    pub(crate) fn next_voucher(
        &self,
        revision: Revision,
        price: Amount,
        memo: Hash,
    ) -> Result<Option<Voucher>> {
        let Some(channel) = self.id else { return Ok(None) };
        let (amount, calls) = self.account.next_ceilings(price)?;
        Ok((amount <= self.deposit).then_some(Voucher { channel, revision, amount, calls, memo }))
    }

    pub(crate) fn covers(&self, price: Amount) -> bool {
        self.account.ceiling(price).is_ok_and(|ceiling| ceiling <= self.deposit)
    }

    /// The part of the deposit that no voucher covers, and that has not come back.
    pub(super) fn unspent(&self) -> Amount {
        if self.stage == Stage::Closed || self.written_off {
            return Amount::ZERO;
        }
        let deposit = self.deposit.0.saturating_add(self.adding.unwrap_or_default().0);
        Amount(deposit.saturating_sub(self.account.signed.0))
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
                self.used_at = call.time;
                self.account.reserve(call.voucher.memo, call.voucher.amount, *call);
            }
            Change::Holder { memo, holder } => self.account.set_holder(memo, holder),
            Change::Finished { memo, charged, lowered } => {
                self.account.finish(memo, charged, lowered)
            }
        }
    }
}
