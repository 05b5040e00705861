//! All that the journal holds, and the changes that can be made to it.
//!
//! These are stored formats: what a release wrote must read the same in every later one.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use toolbooth_client::{Error as ChainError, Receipt as TransactionReceipt};
use toolbooth_protocol::{Amount, Hash, ToolId};

use super::{
    channel::{Change, LocalChannel, Stage},
    direct::{DirectPayment, PaymentChange},
    receipt::{Purpose, Receipt},
    system::DAY,
};
use crate::{
    error::{Error, Result},
    policy::{
        budget::{Budget, DailySpending, Spend},
        limits::Policy,
        pin::Pin,
    },
};

const RECEIPTS: usize = 100;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct State {
    pub(crate) policy: Policy,
    pub(crate) pins: BTreeMap<ToolId, Pin>,
    pub(crate) day: DailySpending,
    /// Channels, by session key, since an id comes only once one is open.
    #[serde(rename = "books")]
    pub(crate) channels: BTreeMap<Hash, LocalChannel>,
    /// Direct payments that are not spent, by memo.
    #[serde(default)]
    pub(crate) payments: BTreeMap<Hash, DirectPayment>,
    pub(crate) receipts: VecDeque<Receipt>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    Day(u64),
    Policy(Policy),
    Pinned(Pin),
    Unpinned(ToolId),
    Counted(Spend),
    /// A transaction is about to be signed. `key` is its memo, or its channel's session key.
    Held {
        key: Hash,
        cost: Spend,
    },
    /// Its outcome is known.
    Booked {
        key: Hash,
        paid: bool,
        fee: Option<Amount>,
        /// What the tool's side got, if it was paid.
        price: Option<Amount>,
    },
    /// Format 1 kept the last fee.
    FeeSeen {},
    Created(Box<LocalChannel>),
    Channel(Hash, Change),
    Removed(Hash),
    PaymentCreated(Box<DirectPayment>),
    Payment(Hash, PaymentChange),
    PaymentRemoved(Hash),
    Receipt(Receipt),
}

impl Entry {
    /// Books a transaction that succeeded, and paid a tool `price`.
    pub(crate) fn landed(key: Hash, price: Amount, receipt: &TransactionReceipt) -> Result<Self> {
        let price = Some(price.checked_add(receipt.new_accounts)?);
        Ok(Self::Booked { key, paid: true, fee: Some(receipt.fee), price })
    }

    /// Books a transaction that no block holds, or ever will.
    pub(crate) fn unsent(key: Hash) -> Self {
        Self::Booked { key, paid: false, fee: Some(Amount::ZERO), price: None }
    }

    /// Books a transaction that `error` ended, unless its money may still have moved.
    pub(crate) fn failed(key: Hash, error: &ChainError, signed: bool) -> Option<Self> {
        use ChainError::*;
        match error {
            _ if !signed => Some(Self::unsent(key)),
            TransactionDropped(_) | Journal(_) => Some(Self::unsent(key)),
            // A block may hold it, and so have taken its fee.
            TransactionFailed(_) | Refused(_) | InsufficientFunds { .. } => {
                Some(Self::Booked { key, paid: false, fee: None, price: None })
            }
            _ => None,
        }
    }
}

impl State {
    pub(super) fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Day(number) => {
                self.day = DailySpending::new(number);
                let yesterday = number.saturating_sub(1).saturating_mul(DAY);
                self.channels.values_mut().for_each(|local| local.give_up_calls_before(yesterday));
            }
            Entry::Policy(policy) => self.policy = policy,
            Entry::Pinned(pin) => _ = self.pins.insert(pin.approval.tool_id, pin),
            Entry::Unpinned(tool) => _ = self.pins.remove(&tool),
            Entry::Counted(cost) => self.day.count(cost),
            Entry::Held { key, cost } => self.day.hold(key, cost),
            Entry::Booked { key, paid, fee, price } => {
                self.day.book(key, if paid { price } else { Some(Amount::ZERO) }, fee);
            }
            Entry::FeeSeen {} => {}
            Entry::Created(local) => _ = self.channels.insert(local.key, *local),
            Entry::Channel(key, change) => {
                if let Some(local) = self.channels.get_mut(&key) {
                    local.apply(change);
                }
            }
            Entry::Removed(key) => _ = self.channels.remove(&key),
            Entry::PaymentCreated(payment) => _ = self.payments.insert(payment.memo(), *payment),
            Entry::Payment(memo, change) => {
                self.payments.entry(memo).and_modify(|payment| payment.apply(change));
            }
            Entry::PaymentRemoved(memo) => _ = self.payments.remove(&memo),
            Entry::Receipt(receipt) => {
                self.receipts.push_front(receipt);
                self.receipts.truncate(RECEIPTS);
            }
        }
    }

    pub(crate) fn budget(&self, policy: Policy) -> Budget<'_> {
        let unspent = self.channels.values().map(|local| local.unspent().0);
        Budget {
            policy,
            day: &self.day,
            in_channels: Amount(unspent.fold(0, u128::saturating_add)),
        }
    }

    /// Adds to a refusal by the daily cap the deposits that it counts on chains other than `genesis`.
    pub(crate) fn name_deposits_elsewhere(&self, genesis: Hash, error: Error) -> Error {
        let Error::OverBudget { needed, left, mut in_channels, .. } = error else { return error };
        let mut elsewhere = Vec::new();
        for local in self.channels.values().filter(|local| local.purpose.genesis != genesis) {
            // A refusal that does not count deposits has none to take this from.
            let Ok(rest) = in_channels.checked_sub(local.unspent()) else { continue };
            if rest < in_channels {
                let channel = local.id.map_or("a new channel".into(), |id| format!("channel {id}"));
                elsewhere.push(format!(
                    "{} tokens in {channel}: if its chain is gone, run `toolbooth channel write-off {}`",
                    local.unspent().tokens(),
                    local.purpose.genesis
                ));
            }
            in_channels = rest;
        }
        if elsewhere.is_empty() {
            return error;
        }
        Error::DepositsElsewhere { needed, left, in_channels, elsewhere }
    }

    pub(crate) fn channels_for(&self, purpose: Purpose) -> impl Iterator<Item = &LocalChannel> {
        self.channels.values().filter(move |local| local.purpose == purpose)
    }

    /// The channel that takes vouchers for `purpose`. There is at most one.
    pub(crate) fn active_channel(&self, purpose: Purpose) -> Option<&LocalChannel> {
        self.channels_for(purpose).find(|local| local.id.is_some() && local.stage == Stage::Open)
    }
}
