//! What leaves the signer's account for one call.

use std::fmt;

use toolbooth_client::Cost;
use toolbooth_protocol::{Amount, Deposit, ToolId};

use crate::wallet::account::sum;

/// The most that leaves the signer's account for one call. It is all zero if the call is free, or
/// an earlier deposit or payment covers it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outlay {
    /// The price, if it is paid directly.
    pub payment: Amount,
    /// What goes into a channel, for this call and later ones.
    pub deposit: Amount,
    /// What goes into a chequebook, bond included, for this call and later ones of any tool.
    pub chequebook: Amount,
    /// The chain's fee, if the registry's asset pays it.
    pub asset_fee: Amount,
    /// What is swapped for the little of the chain's token that the transaction locks.
    pub swap: Amount,
    /// Whether the five above are in a registry's asset. The three below are in the chain's token.
    pub in_asset: bool,
    /// The chain's fee for the transaction.
    pub fee: Amount,
    /// What the chain holds while it stores a channel or a chequebook.
    pub storage_deposit: Amount,
    /// The existential deposits for payees that have no account yet.
    pub new_accounts: Amount,
}

impl Outlay {
    /// A transaction's own costs, without the value that it sends.
    pub(crate) fn of(cost: Cost, in_asset: bool) -> Self {
        let Cost { fee, storage_deposit, new_accounts, .. } = cost;
        let in_token = Self { fee, storage_deposit, new_accounts, in_asset, ..Self::default() };
        cost.in_asset.map_or(in_token, |paid| Self {
            asset_fee: paid.fee,
            swap: paid.swap,
            fee: Amount::ZERO,
            storage_deposit: storage_deposit.checked_sub(paid.bought).unwrap_or_default(),
            ..in_token
        })
    }

    /// The same with `deposit`, which goes into the channel for `tool` or else into a chequebook.
    pub(crate) fn depositing(self, tool: Option<ToolId>, deposit: Deposit) -> Self {
        let total = sum([deposit.balance, deposit.bond]);
        tool.map_or(Self { chequebook: total, ..self }, |_| Self { deposit: total, ..self })
    }

    /// All of it that is in the registry's currency. Unless that is an asset, it is all of it.
    pub fn total(&self) -> Amount {
        let costs = if self.in_asset { Amount::ZERO } else { self.costs() };
        sum([self.payment, self.deposit, self.chequebook, self.asset_costs(), costs])
    }

    /// What the transaction itself takes of the registry's asset.
    pub fn asset_costs(&self) -> Amount {
        sum([self.asset_fee, self.swap])
    }

    /// What it takes of the chain's token.
    pub fn costs(&self) -> Amount {
        sum([self.fee, self.storage_deposit, self.new_accounts])
    }

    /// Whether it takes more of either currency than `other`.
    pub(crate) fn exceeds(&self, other: &Self) -> bool {
        self.total() > other.total() || self.in_asset && self.costs() > other.costs()
    }

    /// With the fee rounded up to two digits, so that it reads well and seldom changes by the block.
    pub(crate) fn rounded(self) -> Self {
        let [fee, asset_fee, swap] = [self.fee, self.asset_fee, self.swap].map(round_up);
        Self { fee, asset_fee, swap, ..self }
    }

    /// Its text, where the registry's amounts are in `currency`.
    pub(crate) fn describe(&self, currency: &str) -> String {
        if self.total().is_zero() && self.costs().is_zero() {
            return "An earlier deposit or payment covers it: nothing more leaves your account."
                .into();
        }
        let (mut total, mut asset, mut native) =
            (format!("{} {currency}", self.total().tokens()), String::new(), "");
        if self.in_asset && !self.costs().is_zero() {
            total += &format!(" and {} of the chain's tokens", self.costs().tokens());
        }
        if self.in_asset {
            (asset, native) = (format!(" {currency}"), " tokens");
        }
        let deposit = "as a deposit for this call and later ones (closing its channel takes two \
                       more fees, and returns the rest)";
        let chequebook = "into a chequebook, for this call and later ones of any tool (closing it \
                          takes two more fees and the close delay, and returns the rest)";
        let parts = [
            (self.payment, &*asset, "as the price"),
            (self.deposit, &asset, deposit),
            (self.chequebook, &asset, chequebook),
            (self.asset_fee, &asset, "as the chain's fee"),
            (self.swap, &asset, "to swap for the chain's token, which its deposits take"),
            (self.fee, native, "as the chain's fee"),
            (self.storage_deposit, native, "as a storage deposit"),
            (self.new_accounts, native, "to open an account for each payee that has none"),
        ];
        let parts = parts.into_iter().filter(|(part, ..)| !part.is_zero());
        let lines =
            parts.map(|(part, unit, purpose)| format!("\n  {}{unit} {purpose}", part.tokens()));
        format!("At most {total} leave your account:{}", String::from_iter(lines))
    }
}

impl fmt::Display for Outlay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(if self.in_asset { "of the asset" } else { "tokens" }))
    }
}

/// Rounds up to two digits.
pub(crate) fn round_up(amount: Amount) -> Amount {
    let step = 10u128.pow(amount.0.checked_ilog10().unwrap_or(0).saturating_sub(1));
    Amount(amount.0.div_ceil(step).saturating_mul(step))
}
