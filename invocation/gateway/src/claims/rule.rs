//! Which debts are due, which come first, and what may be spent on each. It reads nothing.

use toolbooth_protocol::{Amount, ChannelStatus};

use crate::{clock::DAY_SECS, config::Config, operator::Funds};

/// Fees that an open channel must owe to be claimed at once, and after a day.
pub(super) const FEES_AT_ONCE: u128 = 100;
pub(super) const FEES_AFTER_A_DAY: u128 = 5;

/// What a channel owes, and what claiming it would cost.
#[derive(Clone, Copy)]
pub(super) struct Debt {
    pub(super) amount: Amount,
    pub(super) cost: Amount,
    /// What stands for the cost beside the amount, if that is in an asset.
    pub(super) cost_in_asset: Option<Amount>,
    pub(super) age_secs: u64,
    pub(super) status: ChannelStatus,
    /// Whether its tool is offered to a new owner, who would get the money.
    pub(super) offered: bool,
}

/// Why a debt is due, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    /// The payer who asked first can reclaim first.
    Closing {
        since: u64,
        block: u32,
    },
    Offered,
    Routine,
    /// It costs more than it brings, and the seller wants the payer refunded all the same.
    Refund,
}

impl Debt {
    pub(super) fn reason(&self, config: &Config) -> Option<Reason> {
        let owes = |amount: Amount| !self.amount.is_zero() && self.amount >= amount;
        let cost = self.cost_in_asset.unwrap_or(self.cost);
        let owes_fees = |count| owes(Amount(cost.0.saturating_mul(count)));
        // The seller pays the whole fee, and gets the debt less the commission.
        let pays = self.amount.split().creator > cost;
        let routine = config.claim_at.map_or(owes_fees(FEES_AT_ONCE), owes)
            || self.age_secs >= DAY_SECS && owes_fees(FEES_AFTER_A_DAY);
        match self.status {
            ChannelStatus::Closing { since, block } if pays || routine => {
                Some(Reason::Closing { since, block })
            }
            ChannelStatus::Closing { .. } if config.always_close => Some(Reason::Refund),
            ChannelStatus::Open if self.offered && pays => Some(Reason::Offered),
            ChannelStatus::Open if routine => Some(Reason::Routine),
            _ => None,
        }
    }
}

impl Reason {
    /// The balance that the operator must have to spend `cost` for this reason.
    pub(super) fn needs(self, cost: Amount, funds: Funds) -> Amount {
        match self {
            Self::Closing { .. } | Self::Offered => cost,
            // The reserve holds this claim's own fee.
            Self::Routine => cost.max(funds.reserve),
            Self::Refund => Amount(cost.0.saturating_add(funds.minimum().0)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Reason::*, *};
    use crate::config::DEFAULT_LISTEN;

    #[test]
    fn a_debt_is_due_only_if_it_pays_or_the_seller_asks() {
        let (open, closing) = (ChannelStatus::Open, ChannelStatus::Closing { since: 7, block: 3 });
        let urgent = Some(Closing { since: 7, block: 3 });
        // Status, debt, age, offered, claim_at, always_close. A claim costs 100.
        let cases = [
            ((open, 9_999, 0, false, None, false), None),
            ((open, 10_000, 0, false, None, false), Some(Routine)),
            ((open, 10_000, 0, false, Some(20_000), false), None),
            ((open, 1, 0, false, Some(1), false), Some(Routine)),
            ((open, 0, DAY_SECS, true, Some(0), true), None),
            ((open, 500, DAY_SECS - 1, false, None, false), None),
            ((open, 500, DAY_SECS, false, Some(20_000), false), Some(Routine)),
            ((open, 499, DAY_SECS, false, None, false), None),
            ((open, 106, 0, true, None, false), Some(Offered)),
            ((open, 105, 0, true, None, false), None),
            ((closing, 106, 0, false, None, false), urgent),
            ((closing, 105, 0, false, None, false), None),
            ((closing, 105, 0, false, Some(1), false), urgent),
            ((closing, 0, 0, false, None, false), None),
            ((closing, 0, 0, false, None, true), Some(Refund)),
        ];
        for (case, expected) in cases {
            let (status, amount, age_secs, offered, claim_at, always_close) = case;
            let claim_at = claim_at.map(Amount);
            let config = Config { claim_at, always_close, ..Config::new(DEFAULT_LISTEN) };
            // The same holds in an asset, whatever the fee in the chain's token.
            for (cost, cost_in_asset) in [(Amount(100), None), (Amount(7), Some(Amount(100)))] {
                let debt =
                    Debt { amount: Amount(amount), cost, cost_in_asset, age_secs, status, offered };
                assert_eq!(debt.reason(&config), expected, "{case:?}");
            }
        }
    }
}
