//! All that the journal holds, and the changes that can be made to it.
//!
//! These are stored formats: what a release wrote must read the same in every later one.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use toolbooth_client::{Error as ChainError, Receipt as TransactionReceipt};
use toolbooth_protocol::{Address, Amount, Hash, ToolId};

use super::{
    account::NO_REQUEST,
    channel::{Change, LocalChannel, Stage},
    chequebook::{ChequebookChange, LocalChequebook, RegistryId},
    direct::{DirectPayment, PaymentChange},
    history::SpendingLine,
    receipt::{Purpose, Receipt},
    system::DAY,
};
use crate::{
    error::{Error, Result},
    policy::{
        budget::{Budget, DailySpending, NO_SPENDING, Spend},
        limits::Policy,
        pin::Pin,
    },
};

const RECEIPTS: usize = 100;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct State {
    pub(crate) policy: Policy,
    pub(crate) pins: BTreeMap<ToolId, Pin>,
    /// What was spent in the chain's own token, and in each asset.
    pub(crate) day: DailySpending,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    day_in_assets: BTreeMap<Address, DailySpending>,
    /// Channels, by session key, since an id comes only once one is open.
    #[serde(rename = "books")]
    pub(crate) channels: BTreeMap<Hash, LocalChannel>,
    /// Chequebooks, by handle.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) chequebooks: BTreeMap<Hash, LocalChequebook>,
    /// Direct payments that are not spent, by memo.
    #[serde(default)]
    pub(crate) payments: BTreeMap<Hash, DirectPayment>,
    pub(crate) receipts: VecDeque<Receipt>,
    /// What each gateway's `Toolbooth-Session` is derived from.
    #[serde(default)]
    pub(super) session_secret: Option<Hash>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    Day(u64),
    Policy(Policy),
    Pinned(Pin),
    Unpinned(ToolId),
    Counted(Spend),
    /// A transaction is about to be signed. `key` is its memo, its channel's session key or its
    /// chequebook's handle.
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
    ChequebookCreated(Box<LocalChequebook>),
    Chequebook(Hash, ChequebookChange),
    ChequebookRemoved(Hash),
    SessionSecret(Hash),
    /// The unanswered call with this memo is not to be repeated.
    Outdated(Hash),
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
                (self.day, self.day_in_assets) = (DailySpending::new(number), BTreeMap::new());
                let yesterday = number.saturating_sub(1).saturating_mul(DAY);
                self.channels
                    .values_mut()
                    .for_each(|local| local.account.give_up_calls_before(yesterday));
                self.chequebooks
                    .values_mut()
                    .for_each(|local| local.give_up_calls_before(yesterday));
            }
            Entry::Policy(policy) => self.policy = policy,
            Entry::Pinned(pin) => _ = self.pins.insert(pin.approval.tool_id, pin),
            Entry::Unpinned(tool) => _ = self.pins.remove(&tool),
            Entry::Counted(cost) => self.day_in(cost.asset).count(cost),
            Entry::Held { key, cost } => self.day_in(cost.asset).hold(key, cost),
            Entry::Booked { key, paid, fee, price } => {
                let price = if paid { price } else { Some(Amount::ZERO) };
                let days = self.day_in_assets.values_mut().chain([&mut self.day]);
                days.for_each(|day| day.book(key, price, fee));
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
                self.day_in(receipt.asset.as_ref().map(|asset| asset.address)).count_call(&receipt);
                self.receipts.push_front(receipt);
                self.receipts.truncate(RECEIPTS);
            }
            Entry::ChequebookCreated(local) => _ = self.chequebooks.insert(local.handle, *local),
            Entry::Chequebook(handle, change) => {
                if let Some(local) = self.chequebooks.get_mut(&handle) {
                    let (asset, taken) = (local.registry.asset, local.taken_by_others(&change));
                    local.apply(change);
                    self.day_in(asset).count_taken(taken);
                }
            }
            Entry::ChequebookRemoved(handle) => _ = self.chequebooks.remove(&handle),
            Entry::SessionSecret(secret) => self.session_secret = Some(secret),
            Entry::Outdated(memo) => {
                self.payments.entry(memo).and_modify(DirectPayment::outdate);
                self.channels.values_mut().for_each(|local| local.account.outdate(memo));
                let tools = self.chequebooks.values_mut().flat_map(|it| it.tools.values_mut());
                tools.for_each(|tool| tool.account.outdate(memo));
            }
        }
    }

    fn day_in(&mut self, asset: Option<Address>) -> &mut DailySpending {
        asset.map_or(&mut self.day, |asset| self.day_in_assets.entry(asset).or_default())
    }

    /// Today's part of the statement.
    pub(super) fn spending_lines(&self) -> Vec<SpendingLine> {
        let in_assets = self.day_in_assets.iter().map(|(asset, day)| (Some(*asset), day));
        let days = [(None, &self.day)].into_iter().chain(in_assets);
        days.flat_map(|(asset, day)| day.lines(self.day.number, asset)).collect()
    }

    /// What `policy` leaves of today in `asset`, or with none in the chain's token.
    pub(crate) fn budget(&self, policy: &Policy, asset: Option<Address>) -> Budget<'_> {
        let channels = self.channels.values().filter(|it| it.asset == asset).map(|it| it.unspent());
        let chequebooks = self.chequebooks.values().filter(|it| it.registry.asset == asset);
        let sum = |sum: Amount, more: Amount| Amount(sum.0.saturating_add(more.0));
        let kept = self.payments.values().filter(|it| it.asset == asset && it.request().is_none());
        Budget {
            kept_payments: kept.filter_map(DirectPayment::amount).fold(Amount::ZERO, sum),
            caps: policy.caps(asset),
            in_asset: asset.is_some(),
            day: asset
                .map_or(&self.day, |asset| self.day_in_assets.get(&asset).unwrap_or(&NO_SPENDING)),
            in_channels: channels.fold(Amount::ZERO, sum),
            in_chequebooks: chequebooks.map(|it| it.unspent()).fold(Amount::ZERO, sum),
        }
    }

    /// Adds to a refusal by the daily cap the deposits that it counts on chains other than `here`.
    pub(crate) fn name_deposits_elsewhere(&self, here: RegistryId, error: Error) -> Error {
        let Error::OverBudget { needed, left, mut in_channels, .. } = error else { return error };
        let named = |kind: &str, id: Option<u64>| {
            id.map_or(format!("a new {kind}"), |id| format!("{kind} {id}"))
        };
        let channels = self.channels.values().map(|it| {
            (it.purpose.genesis, it.asset, it.unspent(), named("channel", it.id.map(|id| id.0)))
        });
        let chequebooks = self.chequebooks.values().map(|it| {
            let RegistryId { genesis, asset, .. } = it.registry;
            (genesis, asset, it.unspent(), named("chequebook", it.id().map(|id| id.0)))
        });

        let mut elsewhere = Vec::new();
        for (genesis, asset, unspent, name) in channels.chain(chequebooks) {
            // A refusal that does not count deposits has none to take this from.
            let Ok(rest) = in_channels.checked_sub(unspent) else { continue };
            if genesis != here.genesis && asset == here.asset && rest < in_channels {
                let unspent = unspent.tokens() + asset.map_or(" tokens", |_| "");
                elsewhere.push(format!(
                    "{unspent} in {name}: if its chain is gone, run `toolbooth channel write-off {genesis}`"
                ));
                in_channels = rest;
            }
        }
        if elsewhere.is_empty() {
            return error;
        }
        Error::DepositsElsewhere { needed, left, in_channels, elsewhere }
    }

    /// The memo of each call for `purpose` that a repeat would take up, if `is_meant` by whether it
    /// reads and by its holder.
    pub(super) fn unanswered(
        &self,
        purpose: Purpose,
        is_meant: impl Fn(bool, Option<u64>) -> bool,
    ) -> Vec<Hash> {
        let direct = self.payments.iter().filter(|(_, it)| it.purpose == purpose);
        let direct =
            direct.filter_map(|(memo, it)| Some((memo, it.request()?, it.reads, it.holder)));
        let vouchers = self.channels_for(purpose).flat_map(|it| &it.account.open_calls);
        let cheques = self.chequebooks.values().filter_map(|it| it.tools.get(&purpose.tool));
        let cheques = cheques.flat_map(|it| &it.account.open_calls);
        direct
            .chain(vouchers.map(|(memo, it)| (memo, it.request, it.reads, it.holder)))
            .chain(cheques.map(|(memo, it)| (memo, it.request, it.reads, it.holder)))
            .filter(|&(_, request, reads, holder)| request != NO_REQUEST && is_meant(reads, holder))
            .map(|(memo, ..)| *memo)
            .collect()
    }

    pub(crate) fn channels_for(&self, purpose: Purpose) -> impl Iterator<Item = &LocalChannel> {
        self.channels.values().filter(move |local| local.purpose == purpose)
    }

    /// The channel that takes vouchers for `purpose`. There is at most one.
    pub(crate) fn active_channel(&self, purpose: Purpose) -> Option<&LocalChannel> {
        self.channels_for(purpose).find(|local| local.id.is_some() && local.stage == Stage::Open)
    }
}
