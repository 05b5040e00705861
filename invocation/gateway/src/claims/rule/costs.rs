//! What claims cost, from the fee of an empty call to the registry. A dry run has the last word.

use toolbooth_protocol::Amount;

use crate::{config::Config, ledger::Debt};

/// Times its cost that a claim which can wait must bring.
pub(super) const WORTH: u128 = 20;
/// One more claim adds about this many hundredths of a base fee to a transaction's.
const ADDED_PERCENT: u128 = 45;
/// A claim, even one that closes its channel, costs at most this many base fees.
const CLAIM_IN_BASE_FEES: u128 = 2;
/// Claims that the operator must be able to pay for beyond its reserve, to take a voucher.
const SPARE_CLAIMS: u128 = 2;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Costs {
    /// The fee of a transaction that calls the registry and does nothing. No claim costs less.
    pub(crate) base_fee: Amount,
    /// What a tool's first claim on a chequebook locks.
    pub(crate) storage_deposit: Amount,
    /// What a lone claim's fee is worth in the registry's asset, if it has one.
    pub(crate) in_asset: Option<Amount>,
}

impl Costs {
    /// The fee of a transaction with one claim, in the chain's token.
    pub(crate) fn lone_fee(&self) -> u128 {
        self.base_fee.0.saturating_add(self.added_fee())
    }

    fn added_fee(&self) -> u128 {
        self.base_fee.0.saturating_mul(ADDED_PERCENT) / 100
    }

    fn deposit_for(&self, debt: &Debt) -> u128 {
        let is_first = !debt.deposit.is_channel() && debt.asked().is_zero();
        if is_first { self.storage_deposit.0 } else { 0 }
    }

    /// What a debt adds to a transaction's cost, in the chain's token.
    pub(super) fn added_by(&self, debt: &Debt) -> u128 {
        self.added_fee().saturating_add(self.deposit_for(debt))
    }

    /// What one transaction for `debts` costs, likewise.
    pub(super) fn of<'a>(&self, debts: impl IntoIterator<Item = &'a Debt>) -> u128 {
        debts.into_iter().map(|it| self.added_by(it)).fold(self.base_fee.0, u128::saturating_add)
    }

    /// Tokens that are spent on fees, in the registry's currency.
    pub(super) fn in_money(&self, tokens: u128) -> u128 {
        self.in_asset.map_or(tokens, |fee| scale(fee.0, tokens, self.lone_fee()))
    }

    /// Whether the seller's share of `owed` is more than `times` the cost of claiming `debt` alone.
    pub(super) fn is_covered(&self, debt: &Debt, owed: u128, times: u128) -> bool {
        share(owed) / times > self.in_money(self.of([debt]))
    }

    /// The least debts that pay for a first claim on a chequebook, and for one that could wait.
    pub(crate) fn thresholds(&self) -> [u128; 2] {
        let cost = self.in_money(self.lone_fee().saturating_add(self.storage_deposit.0));
        [1, WORTH].map(|times| {
            let share = cost.saturating_add(1).saturating_mul(times);
            share.saturating_add(share.div_ceil(19))
        })
    }

    pub(crate) fn smallest_claim(&self, config: &Config) -> Amount {
        config.smallest_claim.unwrap_or(Amount(self.in_money(self.added_fee())))
    }

    /// The tokens that are kept for each of `debts` that is worth a claim. A chequebook's come
    /// together, and share a transaction.
    pub(super) fn reserves<'a>(
        &self,
        debts: impl Iterator<Item = (&'a Debt, u128)>,
    ) -> impl Iterator<Item = (&'a Debt, u128, u128)> {
        let (costs, mut last) = (*self, None);
        debts.filter(move |(debt, owed)| costs.is_covered(debt, *owed, 1)).map(
            move |(debt, owed)| {
                let is_first = last.replace(debt.deposit) != Some(debt.deposit);
                let fee =
                    costs.base_fee.0.saturating_mul(if is_first { CLAIM_IN_BASE_FEES } else { 1 });
                (debt, owed, fee.saturating_add(costs.deposit_for(debt)))
            },
        )
    }

    /// The sum of those. Only their claims may spend it.
    pub(crate) fn reserve<'a>(&self, debts: impl Iterator<Item = &'a Debt>) -> Amount {
        let owed = debts.filter(|debt| !debt.has_ended()).map(|debt| (debt, debt.claimable().0));
        Amount(self.reserves(owed).map(|(.., tokens)| tokens).fold(0, u128::saturating_add))
    }

    /// What the operator must have beyond its reserve, to take a voucher.
    pub(crate) fn spare(&self) -> u128 {
        self.base_fee.0.saturating_mul(CLAIM_IN_BASE_FEES * SPARE_CLAIMS)
    }
}

/// `amount` × `times` ÷ `over`, a little less exactly where the product is too large.
pub(crate) fn scale(amount: u128, times: u128, over: u128) -> u128 {
    let (small, large, over) = (amount.min(times), amount.max(times), over.max(1));
    small.checked_mul(large).map_or_else(|| (large / over).saturating_mul(small), |it| it / over)
}

/// The seller pays the whole fee, and gets a debt less the commission.
pub(super) fn share(owed: u128) -> u128 {
    Amount(owed).split().creator.0
}
