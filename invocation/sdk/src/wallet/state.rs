//! All that the journal holds, and the changes that can be made to it.
//!
//! These are stored formats: what a release wrote must read the same in every later one.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};
use toolbooth_client::{Error as ChainError, Receipt as TransactionReceipt};
use toolbooth_protocol::{Address, Amount, Hash, ToolId};

use super::{
    account::{NO_REQUEST, sum},
    deposit::{Change, Key, Kind, LocalDeposit, RegistryId},
    direct::{DirectPayment, PaymentChange},
    history::SpendingLine,
    job::LocalJob,
    receipt::{Purpose, Receipt},
    system::DAY,
};
use crate::{
    error::{Error, Result},
    policy::{
        budget::{Budget, DailySpending, NO_SPENDING, Spend},
        limits::{Caps, Policy},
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
    /// Channels and chequebooks, by handle.
    pub(crate) deposits: BTreeMap<Hash, LocalDeposit>,
    /// Direct payments that are not spent, by memo.
    #[serde(default)]
    pub(crate) payments: BTreeMap<Hash, DirectPayment>,
    pub(crate) receipts: VecDeque<Receipt>,
    /// What each gateway's `Toolbooth-Session` is derived from.
    #[serde(default)]
    pub(super) session_secret: Option<Hash>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) jobs: BTreeMap<String, LocalJob>,
    /// The hash of each purpose for which money is known to have reached the tool.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) paid: BTreeSet<Hash>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    Day(u64),
    Policy(Policy),
    Pinned(Pin),
    Unpinned(ToolId),
    Counted(Spend),
    /// A transaction is about to be signed. `key` is its memo, or its deposit's handle.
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
        #[serde(default, skip_serializing_if = "Option::is_none")]
        asset_fee: Option<Amount>,
    },
    DepositCreated(Box<LocalDeposit>),
    Deposit(Hash, Change),
    PaymentCreated(Box<DirectPayment>),
    Payment(Hash, PaymentChange),
    PaymentRemoved(Hash),
    Receipt(Receipt),
    SessionSecret(Hash),
    /// The unanswered call with this memo is not to be repeated.
    Outdated(Hash),
    /// A new job, or one that has changed.
    Job(Box<LocalJob>),
    JobRemoved(String),
}

impl Entry {
    /// Books a transaction that succeeded, and paid a tool `price`.
    pub(crate) fn landed(key: Hash, price: Amount, receipt: &TransactionReceipt) -> Result<Self> {
        let price = Some(price.checked_add(receipt.new_accounts)?);
        let (fee, asset_fee) =
            receipt.in_asset.map_or((receipt.fee, Amount::ZERO), |it| (Amount::ZERO, it.total()));
        Ok(Self::Booked { key, paid: true, fee: Some(fee), price, asset_fee: Some(asset_fee) })
    }

    /// Notes the storage deposit that a transaction has locked for the deposit with this handle.
    pub(crate) fn locked(handle: Hash, receipt: &TransactionReceipt) -> Self {
        // What a swap bought has been counted as spent already.
        let bought = receipt.in_asset.map_or(Amount::ZERO, |paid| paid.bought);
        let locked = receipt.storage_deposit.checked_sub(sum([receipt.storage_refund, bought]));
        Self::Deposit(handle, Change::Locked(locked.unwrap_or_default()))
    }

    /// Books a transaction that no block holds, or ever will.
    pub(crate) fn unsent(key: Hash) -> Self {
        let fee = Some(Amount::ZERO);
        Self::Booked { key, paid: false, fee, price: None, asset_fee: fee }
    }

    /// Books a transaction that `error` ended, unless its money may still have moved.
    pub(crate) fn failed(key: Hash, error: &ChainError, signed: bool) -> Option<Self> {
        use ChainError::*;
        let has_failed = matches!(error, TransactionFailed(_) | Refused(_));
        match error {
            _ if !signed => Some(Self::unsent(key)),
            TransactionDropped(_) | Journal(_) => Some(Self::unsent(key)),
            // A block may hold it, and so have taken its fee. A swap that fails there is a bad rate.
            _ if has_failed || error.is_unaffordable() => {
                Some(Self::Booked { key, paid: false, fee: None, price: None, asset_fee: None })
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
                let accounts = self.deposits.values_mut().flat_map(|it| it.life.tools.values_mut());
                accounts.for_each(|account| account.start_day(yesterday));
                self.deposits.values_mut().for_each(|local| local.life.ended_elsewhere = false);
                self.deposits.retain(|_, local| !local.is_over());
                self.jobs.retain(|_, job| job.kept_until() >= number.saturating_mul(DAY));
            }
            Entry::Policy(policy) => self.policy = policy,
            Entry::Pinned(pin) => _ = self.pins.insert(pin.approval.tool_id, pin),
            Entry::Unpinned(tool) => _ = self.pins.remove(&tool),
            Entry::Counted(cost) => self.day_in(cost.asset).count(cost),
            Entry::Held { key, cost } => self.day_in(cost.asset).hold(key, cost),
            Entry::Booked { key, paid, fee, price, asset_fee } => {
                let price = if paid { price } else { Some(Amount::ZERO) };
                let days = self.day_in_assets.values_mut().chain([&mut self.day]);
                days.for_each(|day| day.book(key, price, fee, asset_fee));
            }
            Entry::DepositCreated(local) => _ = self.deposits.insert(local.handle, *local),
            Entry::Deposit(handle, change) => {
                let Some(local) = self.deposits.get_mut(&handle) else { return };
                let (asset, taken) = (local.registry.asset, local.taken_by_others(&change));
                let returns = local.returns(&change);
                if let Change::Seen(_, totals) = &change
                    && local.key != Key::Given
                {
                    let claimed = totals.iter().filter(|(_, total)| !total.is_zero());
                    self.paid.extend(claimed.map(|(tool, _)| local.purpose(*tool).hash()));
                }
                local.apply(change);
                if local.is_over() {
                    self.deposits.remove(&handle);
                }
                let day = self.day_in(asset);
                day.count_taken(taken);
                returns
                    .into_iter()
                    .for_each(|(tool, today, earlier)| day.count_return(tool, today, earlier));
            }
            Entry::PaymentCreated(payment) => _ = self.payments.insert(payment.memo(), *payment),
            Entry::Payment(memo, change) => {
                let Some(payment) = self.payments.get_mut(&memo) else { return };
                if matches!(change, PaymentChange::Paid(_)) {
                    self.paid.insert(payment.purpose.hash());
                }
                payment.apply(change);
            }
            Entry::PaymentRemoved(memo) => _ = self.payments.remove(&memo),
            Entry::Receipt(receipt) => {
                self.day_in(receipt.asset.as_ref().map(|asset| asset.address)).count_call(&receipt);
                self.receipts.push_front(receipt);
                self.receipts.truncate(RECEIPTS);
            }
            Entry::SessionSecret(secret) => self.session_secret = Some(secret),
            Entry::Outdated(memo) => {
                self.payments.entry(memo).and_modify(DirectPayment::outdate);
                let lives = self.deposits.values_mut().map(|local| &mut local.life);
                lives.for_each(|life| life.edit_call(memo, |call| call.request = NO_REQUEST));
            }
            Entry::Job(job) => _ = self.jobs.insert(job.id.clone(), *job),
            Entry::JobRemoved(id) => _ = self.jobs.remove(&id),
        }
    }

    /// The running job that has the payment with this memo.
    pub(crate) fn job_using(&self, memo: Hash) -> Option<&LocalJob> {
        self.jobs.values().find(|job| job.uses(memo))
    }

    /// Whether that payment is settled by asking about its job, and not by repeating its call.
    pub(crate) fn is_in_job(&self, memo: Hash) -> bool {
        self.job_using(memo).is_some_and(|job| job.remote.is_some())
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
        let unspent = |is_chequebook| {
            let all = self.deposits.values().filter(|it| it.registry.asset == asset);
            sum(all
                .filter(|it| (it.kind == Kind::Chequebook) == is_chequebook)
                .map(|it| it.unspent()))
        };
        let kept = self.payments.values().filter(|it| it.asset == asset && it.request().is_none());
        let day = asset.map_or(Some(&self.day), |asset| self.day_in_assets.get(&asset));
        Budget {
            caps: policy.caps(asset),
            caps_in_code: Caps::default(),
            in_asset: asset.is_some(),
            day: day.unwrap_or(&NO_SPENDING),
            in_channels: unspent(false),
            in_chequebooks: unspent(true),
            kept_payments: sum(kept.filter_map(DirectPayment::amount)),
        }
    }

    /// Adds to a refusal by the daily cap the deposits that it counts on chains other than `here`.
    pub(crate) fn name_deposits_elsewhere(&self, here: RegistryId, mut error: Error) -> Error {
        let Error::OverBudget { in_deposits, elsewhere, .. } = &mut error else { return error };
        for local in self.deposits.values() {
            let RegistryId { genesis, asset, .. } = local.registry;
            let is_counted =
                !in_deposits.is_zero() && asset == here.asset && !local.unspent().is_zero();
            if is_counted && genesis != here.genesis {
                let kind = local.kind.tool().map_or("chequebook", |_| "channel");
                let name = local
                    .life
                    .chain
                    .map_or(format!("a new {kind}"), |it| format!("{kind} {}", it.id));
                let unspent = local.unspent().tokens() + asset.map_or(" tokens", |_| "");
                elsewhere.push(format!(
                    "{unspent} in {name} on another chain: if that is gone, run `toolbooth channel write-off {genesis}`"
                ));
            }
        }
        error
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
        let own = self.deposits.values().filter(|it| it.registry.contract == purpose.contract);
        let signed =
            own.filter_map(|it| it.life.tools.get(&purpose.tool)).flat_map(|it| &it.open_calls);
        direct
            .chain(signed.map(|(memo, it)| (memo, it.request, it.reads, it.holder)))
            .filter(|&(_, request, reads, holder)| request != NO_REQUEST && is_meant(reads, holder))
            .map(|(memo, ..)| *memo)
            .filter(|memo| self.job_using(*memo).is_none())
            .collect()
    }
}
