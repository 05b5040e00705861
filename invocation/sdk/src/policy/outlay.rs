//! What leaves the signer's account for one call.

use std::fmt;

use toolbooth_protocol::{Amount, ToolId};

use super::budget::Spend;

/// The most that leaves the signer's account for one call. It is all zero if the call is free, or
/// an earlier deposit or payment covers it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outlay {
    /// The price, if it is paid directly.
    pub payment: Amount,
    /// What goes into a channel, for this call and later ones.
    pub deposit: Amount,
    /// The chain's fee for the transaction.
    pub fee: Amount,
    /// What the chain holds while it stores a channel.
    pub storage_deposit: Amount,
    /// The existential deposits for payees that have no account yet.
    pub new_accounts: Amount,
}

impl Outlay {
    /// A transaction's own costs, without the value that it sends.
    pub(crate) fn of(cost: toolbooth_client::Cost) -> Self {
        let toolbooth_client::Cost { fee, storage_deposit, new_accounts, .. } = cost;
        Self { fee, storage_deposit, new_accounts, ..Self::default() }
    }

    /// All of it together.
    pub fn total(&self) -> Amount {
        Amount(self.parts().iter().fold(0, |sum, (part, _)| part.0.saturating_add(sum)))
    }

    /// With the fee rounded up to two digits, so that it reads well and seldom changes by the block.
    pub(crate) fn rounded(self) -> Self {
        let step = 10u128.pow(self.fee.0.checked_ilog10().unwrap_or(0).saturating_sub(1));
        Self { fee: Amount(self.fee.0.div_ceil(step).saturating_mul(step)), ..self }
    }

    /// What it counts for against the caps. A new account's deposit stays with the tool's payee.
    pub(crate) fn cost(&self, tool: ToolId) -> Spend {
        Spend {
            tool,
            price: Amount(self.payment.0.saturating_add(self.new_accounts.0)),
            fee: self.fee,
        }
    }

    fn parts(&self) -> [(Amount, &'static str); 5] {
        let deposit = "as a deposit for this call and later ones (closing its channel takes two \
                       more fees, and returns the rest)";
        [
            (self.payment, "as the price"),
            (self.deposit, deposit),
            (self.fee, "as the chain's fee"),
            (self.storage_deposit, "as a storage deposit, which comes back"),
            (self.new_accounts, "to open an account for each payee that has none"),
        ]
    }
}

impl fmt::Display for Outlay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.total().is_zero() {
            return write!(
                f,
                "An earlier deposit or payment covers it: nothing more leaves your account."
            );
        }
        write!(f, "At most {} tokens leave your account:", self.total().tokens())?;
        let mut parts = self.parts().into_iter().filter(|(part, _)| !part.is_zero());
        parts.try_for_each(|(part, purpose)| write!(f, "\n  {} {purpose}", part.tokens()))
    }
}
