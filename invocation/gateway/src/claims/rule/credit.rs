//! How much chequebooks may owe, so that what is lost is bounded as well as what is owed.

use toolbooth_protocol::Amount;
use toolbooth_transport::{Code, Problem};

use super::costs::Costs;
use crate::{
    clock::WEEK_SECS,
    config::Config,
    ledger::{Debt, Debts, Flow, OnChain},
};

/// A new gateway's credit is the larger of this many lone claims and this many prices.
const CREDIT: (u128, u128) = (2_500, 200);
/// One chequebook may have one of this many parts of that.
const CHEQUEBOOKS: u128 = 5;
/// One part in this many of a week's earnings is added to the credit.
const EARNINGS: u128 = 10;

/// The limits at one moment of the chain's time.
#[derive(Clone, Copy)]
pub(crate) struct Credit<'a> {
    pub(crate) config: &'a Config,
    pub(crate) costs: Costs,
    pub(crate) now: u64,
}

impl Credit<'_> {
    fn base(&self, price: Amount) -> u128 {
        let claims = self.costs.in_money(self.costs.lone_fee()).saturating_mul(CREDIT.0);
        claims.max(price.0.saturating_mul(CREDIT.1))
    }

    /// What all chequebooks together may owe.
    pub(super) fn total(&self, debts: &Debts, price: Amount) -> u128 {
        let week = |flow| debts.week.sum(flow, WEEK_SECS, self.now);
        let earned = || self.base(price).saturating_add(week(Flow::Collected) / EARNINGS);
        self.config.cheque_cap.map_or_else(earned, |cap| cap.0).saturating_sub(week(Flow::Lost))
    }

    /// The most that any one may owe.
    pub(crate) fn limit(&self, price: Amount) -> Amount {
        self.config.cheque_limit.unwrap_or(Amount(self.base(price) / CHEQUEBOOKS))
    }

    /// The same with this `balance` and `bond`. Within half the bond, cheating one gateway costs
    /// more than it gains.
    pub(super) fn limit_for(&self, balance: Amount, bond: Amount, price: Amount) -> Amount {
        self.limit(price).min(balance).min(Amount(bond.0 / 2))
    }

    /// The least bond with which calls at `price` make a debt that is worth a claim. It has a tenth
    /// to spare, for a rise in fees.
    pub(crate) fn least_bond(&self, price: Amount) -> Amount {
        let [_, worth] = self.costs.thresholds();
        let debt = worth.saturating_add(worth / 10).saturating_add(price.0);
        Amount(debt.min(self.limit(price).0).saturating_mul(2))
    }

    /// Refuses a cheque for `price`, of the chequebook that was `seen` or else of any.
    pub(crate) fn check(
        &self,
        debts: &Debts,
        seen: Option<&OnChain>,
        price: Amount,
    ) -> Result<(), Problem> {
        if let Some(&OnChain { id: (deposit, _), balance, bond, .. }) = seen {
            let limit = self.limit_for(balance, bond, price);
            if debts.of(deposit).map(Debt::exposure).fold(price.0, u128::saturating_add) > limit.0 {
                let detail = format!(
                    "{deposit} may owe this gateway at most {} until a claim is final, and a debt \
                     below {} waits for more calls: add to its balance and its bond, or open a channel",
                    limit.tokens(),
                    Amount(self.costs.thresholds()[1]).tokens()
                );
                return Err(Problem::new(Code::ChequeLimit, detail));
            }
        }
        let (sums, total) = (debts.cheques, self.total(debts, price));
        let is_over = |sum: u128, cap: u128| sum.saturating_add(price.0) > cap;
        let has_paid = |seen: &OnChain| {
            !seen.paid.amount.is_zero() || debts.of(seen.id.0).any(|it| !it.claimed.is_zero())
        };
        let is_new = self.config.cheque_cap.is_none() && !seen.is_some_and(has_paid);
        let owed = seen.and_then(|seen| debts.get(seen.id)).map_or(0, Debt::exposure);
        let is_small = owed.saturating_add(price.0) < debts.smallest_claim.0;
        if is_over(sums.all, total)
            || is_new && is_over(sums.new, total / 2)
            || is_small && self.config.small_debt_cap.is_some_and(|cap| is_over(sums.small, cap.0))
        {
            let detail = "this gateway gives chequebooks no more credit for now: open a channel, or pay directly";
            return Err(Problem::new(Code::ChequesUnavailable, detail));
        }
        Ok(())
    }
}
