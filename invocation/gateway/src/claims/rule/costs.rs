//! What claims cost, as multiples of the fee of an empty call to the registry.

use toolbooth_protocol::Amount;

use crate::{config::Config, ledger::Debt};

/// One more claim adds about this part of a base fee to a transaction's.
const CLAIMS_PER_BASE_FEE: u128 = 3;
/// A claim, with a close or a storage deposit, costs at most this many base fees.
const CLAIM_IN_BASE_FEES: u128 = 2;
/// Claims that the operator must be able to pay for beyond its reserve, to take a voucher.
const SPARE_CLAIMS: u128 = 2;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Costs {
    /// The fee of a transaction that calls the registry and does nothing. No claim costs less.
    pub(crate) base_fee: Amount,
    /// What a lone claim counts as, if the registry has an asset.
    pub(crate) in_asset: Option<Amount>,
}

impl Costs {
    /// What a debt adds to a transaction's cost, in the chain's token.
    pub(super) fn added_by(&self, _: &Debt) -> u128 {
        self.base_fee.0 / CLAIMS_PER_BASE_FEE
    }

    /// What one transaction for `debts` costs, likewise.
    pub(super) fn of<'a>(&self, debts: impl Iterator<Item = &'a Debt>) -> u128 {
        debts.map(|debt| self.added_by(debt)).fold(self.base_fee.0, u128::saturating_add)
    }

    /// Tokens that are spent on fees, in the registry's currency.
    pub(super) fn in_money(&self, tokens: u128) -> u128 {
        let lone = self.base_fee.0 + self.base_fee.0 / CLAIMS_PER_BASE_FEE;
        self.in_asset.map_or(tokens, |claim| claim.0.saturating_mul(tokens) / lone.max(1))
    }

    pub(crate) fn smallest_claim(&self, config: &Config) -> Amount {
        let added = Amount(self.base_fee.0 / CLAIMS_PER_BASE_FEE);
        config.smallest_claim.or(self.in_asset).unwrap_or(added)
    }

    /// A claim's fee for each of `debts` that is worth one. Only those claims may spend it.
    pub(crate) fn reserve<'a>(&self, debts: impl Iterator<Item = &'a Debt>) -> Amount {
        let worth = debts.filter(|debt| {
            !debt.has_ended() && debt.unclaimed().0 > self.in_money(self.base_fee.0)
        });
        Amount(self.base_fee.0.saturating_mul(CLAIM_IN_BASE_FEES * worth.count() as u128))
    }

    /// What the operator must have beyond its reserve, to take a voucher.
    pub(crate) fn spare(&self) -> u128 {
        self.base_fee.0.saturating_mul(CLAIM_IN_BASE_FEES * SPARE_CLAIMS)
    }
}
