//! A day's spending, and what the caps leave of it.
//!
//! A token counts once: as a deposit while it is unspent in a channel or a chequebook, and as a
//! price from the moment that a voucher, a cheque or a transaction is about to be signed for it.
//! Each currency is counted apart, and a fee counts in the one that pays it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toolbooth_protocol::{Address, Amount, Hash, ToolId};

use super::{limits::Caps, outlay::round_up};
use crate::{
    error::{Error, FEE_CAP, Result},
    wallet::{
        account::sum,
        history::{SpendingLine, ToolDays, is_zero},
        receipt::Receipt,
        system::DAY,
    },
};

/// What has been counted against the caps today.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Spending {
    /// Prices, and the fees and swaps that were paid in the same currency.
    pub spent_today: Amount,
    /// Direct payments, signed ceilings and payees' existential deposits, for each tool.
    pub tools: BTreeMap<ToolId, Amount>,
    /// Chain fees that were paid in the chain's token. Those under way are estimates.
    pub fees: Amount,
    /// Fees, and swaps for storage deposits, that were paid in the registry's asset.
    pub fees_in_asset: Amount,
    /// Deposits that no voucher covers yet, whenever they were made.
    pub in_channels: Amount,
    /// Bonds, and balances that no cheque covers yet, likewise.
    pub in_chequebooks: Amount,
    /// Direct payments that no call has used yet. They were counted when they were made.
    pub kept_payments: Amount,
    /// What the daily cap leaves for new payments and deposits.
    pub left_today: Option<Amount>,
}

/// What a transaction is expected to cost.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Spend {
    /// A chequebook's transaction is for none.
    pub(crate) tool: Option<ToolId>,
    pub(crate) price: Amount,
    /// What it takes of the chain's token.
    pub(crate) fee: Amount,
    /// The fee and the swap, if the asset pays them.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) asset_fee: Amount,
    /// What the price is in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) asset: Option<Address>,
}

pub(crate) static NO_SPENDING: DailySpending = DailySpending::new(0);

/// One UTC day's counts. [`Budget`] checks each sum before it is added here.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct DailySpending {
    /// Days since 1970.
    pub(crate) number: u64,
    prices: BTreeMap<ToolId, Amount>,
    direct_payments: BTreeMap<ToolId, u32>,
    fees: Amount,
    #[serde(default)]
    asset_fees: Amount,
    /// Transactions that are counted already, and whose outcome is not known.
    holds: BTreeMap<Hash, Spend>,
    /// For the statement alone, as is what chequebooks lost to others than this wallet's calls.
    #[serde(default)]
    tools: ToolDays,
    #[serde(default)]
    taken_from_chequebooks: Amount,
}

impl DailySpending {
    pub(crate) const fn new(number: u64) -> Self {
        Self {
            number,
            prices: BTreeMap::new(),
            direct_payments: BTreeMap::new(),
            fees: Amount::ZERO,
            asset_fees: Amount::ZERO,
            holds: BTreeMap::new(),
            tools: BTreeMap::new(),
            taken_from_chequebooks: Amount::ZERO,
        }
    }

    pub(crate) fn count(&mut self, Spend { tool, price, fee, asset_fee, .. }: Spend) {
        if let Some(tool) = tool {
            raise(self.prices.entry(tool).or_default(), price);
            let own = self.tools.entry(tool).or_default();
            raise(&mut own.fees, fee);
            raise(&mut own.asset_fees, asset_fee);
        }
        raise(&mut self.fees, fee);
        raise(&mut self.asset_fees, asset_fee);
    }

    pub(crate) fn count_call(&mut self, receipt: &Receipt) {
        let tool = self.tools.entry(receipt.tool_id).or_default();
        tool.calls += 1;
        raise(&mut tool.charged, receipt.amount);
    }

    pub(crate) fn count_taken(&mut self, amount: Amount) {
        raise(&mut self.taken_from_chequebooks, amount);
    }

    /// Takes back what was signed for and never claimed. Only today's part of it frees the budget.
    pub(crate) fn count_return(&mut self, tool: ToolId, today: Amount, earlier: Amount) {
        self.prices.entry(tool).and_modify(|paid| paid.0 = paid.0.saturating_sub(today.0));
        raise(&mut self.tools.entry(tool).or_default().returned, earlier);
    }

    fn paid(&self, tool: ToolId) -> Amount {
        self.prices.get(&tool).copied().unwrap_or_default()
    }

    /// Its part of the statement, as the day `number` in `asset`.
    pub(crate) fn lines(&self, number: u64, asset: Option<Address>) -> Vec<SpendingLine> {
        let (day, mut tools) = (number.saturating_mul(DAY), self.tools.clone());
        self.prices.keys().for_each(|tool| _ = tools.entry(*tool).or_default());
        let mut lines = Vec::from_iter(tools.into_iter().map(|(tool, it)| {
            let (tool_id, paid) = (Some(tool), sum([self.paid(tool), it.asset_fees]));
            SpendingLine {
                day,
                tool_id,
                asset,
                calls: it.calls,
                charged: it.charged,
                paid,
                fees: it.fees,
                returned: it.returned,
            }
        }));
        let fees = left(Some(self.fees), &Vec::from_iter(lines.iter().map(|line| line.fees)));
        let of_tools = sum(self.tools.values().map(|it| it.asset_fees));
        let paid = sum([self.taken_from_chequebooks, left(Some(self.asset_fees), &[of_tools])]);
        let (charged, returned) = (Amount::ZERO, Amount::ZERO);
        lines.push(SpendingLine {
            day,
            tool_id: None,
            asset,
            calls: 0,
            charged,
            paid,
            fees,
            returned,
        });
        lines.retain(|line| !line.is_empty());
        lines
    }

    pub(crate) fn hold(&mut self, key: Hash, cost: Spend) {
        self.count(cost);
        self.holds.insert(key, cost);
        if let Some(tool) = cost.tool {
            *self.direct_payments.entry(tool).or_default() += u32::from(!cost.price.is_zero());
        }
    }

    /// Replaces a hold by what happened. Where that is not known, the estimate stands.
    pub(crate) fn book(
        &mut self,
        key: Hash,
        price: Option<Amount>,
        fee: Option<Amount>,
        asset_fee: Option<Amount>,
    ) {
        let Some(held) = self.holds.remove(&key) else { return };
        let replace = |sum: &mut Amount, held: Amount, real: Option<Amount>| {
            sum.0 = sum.0.saturating_sub(held.0).saturating_add(real.unwrap_or(held).0);
        };
        if let Some(tool) = held.tool {
            replace(self.prices.entry(tool).or_default(), held.price, price);
            let own = self.tools.entry(tool).or_default();
            replace(&mut own.fees, held.fee, fee);
            replace(&mut own.asset_fees, held.asset_fee, asset_fee);
        }
        replace(&mut self.fees, held.fee, fee);
        replace(&mut self.asset_fees, held.asset_fee, asset_fee);
    }

    pub(crate) fn direct_payments(&self, tool: ToolId) -> u32 {
        self.direct_payments.get(&tool).copied().unwrap_or(0)
    }
}

/// A policy's caps in one currency, against a day.
pub(crate) struct Budget<'a> {
    pub(crate) caps: Caps,
    /// Those that a program has set, which are no lower.
    pub(crate) caps_in_code: Caps,
    pub(crate) in_asset: bool,
    pub(crate) day: &'a DailySpending,
    pub(crate) in_channels: Amount,
    pub(crate) in_chequebooks: Amount,
    pub(crate) kept_payments: Amount,
}

impl Budget<'_> {
    /// What `tool` may still be paid.
    pub(crate) fn left_for(&self, tool: ToolId) -> Amount {
        left(self.caps.per_tool, &[self.day.paid(tool)])
    }

    /// What may still leave the signer's account.
    pub(crate) fn left(&self) -> Amount {
        left(self.caps.per_day, &[self.spent(), self.in_channels, self.in_chequebooks])
    }

    /// Checks a cost that is met from a deposit, or that brings one back.
    pub(crate) fn allow(&self, cost: Spend) -> Result<()> {
        self.within(
            "per-day",
            |it| it.per_day,
            self.check_parts(cost)?,
            [self.spent(), Amount::ZERO],
        )
    }

    /// Checks a cost that is met from the signer's account, along with a new `deposit`.
    pub(crate) fn allow_outlay(&self, cost: Spend, deposit: Amount) -> Result<()> {
        let deposits = self.in_channels.checked_add(self.in_chequebooks)?;
        let needed = self.check_parts(cost)?.checked_add(deposit)?;
        self.within("per-day", |it| it.per_day, needed, [self.spent(), deposits])
    }

    pub(crate) fn spending(&self) -> Spending {
        let mut tools = self.day.prices.clone();
        tools.retain(|_, paid| !paid.is_zero());
        Spending {
            spent_today: self.spent(),
            tools,
            fees: self.day.fees,
            fees_in_asset: self.day.asset_fees,
            in_channels: self.in_channels,
            in_chequebooks: self.in_chequebooks,
            kept_payments: self.kept_payments,
            left_today: self.caps.per_day.map(|_| self.left()),
        }
    }

    /// Checks the caps on a tool and on fees. Returns what counts against the daily one.
    fn check_parts(&self, Spend { tool, price, fee, asset_fee, .. }: Spend) -> Result<Amount> {
        if let Some(tool) = tool {
            self.within("per-tool", |it| it.per_tool, price, [self.day.paid(tool), Amount::ZERO])?;
        }
        if !self.in_asset {
            return Ok(price.checked_add(fee)?);
        }
        self.within(FEE_CAP, Caps::fee_cap, fee, [self.day.fees, Amount::ZERO])?;
        Ok(price.checked_add(asset_fee)?)
    }

    /// Checks one cap, against which today's spending and some deposits count already.
    fn within(
        &self,
        cap: &'static str,
        of: fn(&Caps) -> Option<Amount>,
        needed: Amount,
        [spent, in_deposits]: [Amount; 2],
    ) -> Result<()> {
        let (tomorrow, left) =
            (left(of(&self.caps), &[in_deposits]), left(of(&self.caps), &[spent, in_deposits]));
        if needed <= left {
            return Ok(());
        }
        // A fee may rise a little before the next try.
        let enough = round_up(sum([spent, in_deposits, round_up(needed)]));
        Err(Error::OverBudget {
            cap,
            needed,
            left,
            in_deposits,
            enough,
            fits_tomorrow: needed <= tomorrow,
            set_in_code: of(&self.caps_in_code).is_some_and(|own| own < enough),
            elsewhere: Vec::new(),
        })
    }

    fn spent(&self) -> Amount {
        let fees = if self.in_asset { self.day.asset_fees.0 } else { self.day.fees.0 };
        Amount(self.day.prices.values().fold(fees, |sum, paid| sum.saturating_add(paid.0)))
    }
}

fn raise(sum: &mut Amount, more: Amount) {
    sum.0 = sum.0.saturating_add(more.0);
}

/// With no cap, what is left is what the counters can still hold.
fn left(cap: Option<Amount>, used: &[Amount]) -> Amount {
    let cap = cap.map_or(u128::MAX, |cap| cap.0);
    Amount(used.iter().fold(cap, |left, used| left.saturating_sub(used.0)))
}
