//! How much goes into a chequebook.

use toolbooth_protocol::{Amount, Deposit};

use super::{allowed, fee_and_room};
use crate::policy::outlay::Outlay;

/// A first deposit, where the budget allows it. Its bond lets a gateway be owed a tenth of it.
const USUAL_DEPOSIT: u128 = 10 * Amount::TOKEN.0;
/// A gateway may be owed half the bond. That should cover this many calls, and must cover half of them.
const CALLS_IN_LIMIT: u128 = 4;
/// A balance is low once less than one part in this many of all that was paid in is left.
const LOW_PARTS: u128 = 8;

#[derive(Clone, Copy)]
pub(crate) struct ChequebookFacts {
    /// The function's price, which is not zero.
    pub(crate) price: Amount,
    /// The most that the seller lets a chequebook owe.
    pub(crate) seller_limit: Amount,
    /// The chequebook that the wallet pays from, if it has one.
    pub(crate) held: Option<Held>,
    /// What the transaction for a deposit would cost.
    pub(crate) transaction: Outlay,
    pub(crate) left_today: Amount,
    pub(crate) spendable: Amount,
    /// What the owner said yes to, if they were asked.
    pub(crate) allowance: Option<Outlay>,
    pub(crate) unit: Amount,
}

#[derive(Clone, Copy)]
pub(crate) struct Held {
    pub(crate) paid_in: Amount,
    /// The part of that which no cheque covers.
    pub(crate) available: Amount,
    pub(crate) bond: Amount,
}

impl Held {
    pub(crate) fn is_low(&self, price: Amount) -> bool {
        self.available.0 < (self.paid_in.0 / LOW_PARTS).max(price.0.saturating_mul(CALLS_IN_LIMIT))
    }

    /// Whether no deposit would help calls at `price`. If it still cannot pay, it owes the gateway
    /// too much for now.
    pub(crate) fn suffices(&self, price: Amount) -> bool {
        !self.is_low(price) && self.bond.0 >= bond_for(price) / 2
    }
}

fn bond_for(price: Amount) -> u128 {
    price.0.saturating_mul(2 * CALLS_IN_LIMIT)
}

/// The deposit that is worth making, with its costs.
pub(crate) fn deposit(facts: ChequebookFacts) -> Option<(Deposit, Outlay)> {
    let ChequebookFacts { price, held, transaction, unit, .. } = facts;
    let (fee, room) = fee_and_room(transaction, facts.left_today, facts.spendable);
    // Half is left for tools that take no cheques, unless half is hardly worth the fee.
    let share = (room / 2).max(fee.saturating_mul(2)).min(room);
    let most = Amount(share.min(allowed(facts.allowance, transaction))).round_down(unit).0;
    let (good_bond, least_bond) = (bond_for(price), bond_for(price) / 2);
    let wanted = USUAL_DEPOSIT.max(good_bond.saturating_mul(5));

    let deposit = match held {
        None => Deposit::of(Amount(wanted.min(most)), unit),
        Some(held) => {
            let bond =
                if held.bond.0 < least_bond { (good_bond - held.bond.0).min(most) } else { 0 };
            // A top-up doubles the balance.
            let balance = if held.is_low(price) { wanted.max(held.paid_in.0) } else { 0 };
            Deposit { balance: Amount(balance.min(most - bond)), bond: Amount(bond) }
        }
    };
    let (available, bond) = held.map_or((0, 0), |held| (held.available.0, held.bond.0));
    let chequebook = deposit.total().ok()?;
    let helps = !chequebook.is_zero()
        && available.saturating_add(deposit.balance.0) >= least_bond / 2
        && bond.saturating_add(deposit.bond.0) >= least_bond
        && facts.seller_limit.0 >= least_bond / 2;
    helps.then_some((deposit, Outlay { chequebook, ..transaction }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokens(text: &str) -> Amount {
        Amount::from_tokens(text).unwrap()
    }

    #[test]
    fn a_deposit_is_sized_by_price_budget_and_what_the_chequebook_has() {
        let transaction = Outlay { fee: tokens("0.01"), ..Outlay::default() };
        let (price, seller_limit, plenty) = (tokens("0.001"), tokens("5"), tokens("1000"));
        let (held, allowance, unit) = (None, None, Amount::ATTO);
        let new = ChequebookFacts {
            price,
            seller_limit,
            held,
            transaction,
            left_today: plenty,
            spendable: plenty,
            allowance,
            unit,
        };
        let holding = |paid_in, available, bond| {
            let [paid_in, available, bond] = [paid_in, available, bond].map(tokens);
            ChequebookFacts { held: Some(Held { paid_in, available, bond }), ..new }
        };
        let at = |price, facts| ChequebookFacts { price: tokens(price), ..facts };
        let within = |left, facts| ChequebookFacts { left_today: tokens(left), ..facts };
        let in_dollars = ChequebookFacts {
            transaction: Outlay { in_asset: true, ..transaction },
            unit: tokens("0.000001"),
            ..new
        };
        let approved = |outlay| ChequebookFacts { allowance: Some(outlay), ..new };
        let cases = [
            ("the usual", new, Some(["8", "2"])),
            ("a dear tool", at("1", new), Some(["32", "8"])),
            ("one above half the seller's limit", at("2.6", new), None),
            ("half of the budget", within("1.01", new), Some(["0.4", "0.1"])),
            ("too little for two calls' bond", at("0.03", within("1.01", new)), None),
            ("whole units, and no fee", within("0.100003", in_dollars), Some(["0.040001", "0.01"])),
            (
                "what was approved",
                approved(Outlay { chequebook: tokens("1"), ..transaction }),
                Some(["0.8", "0.2"]),
            ),
            (
                "none, if a payment was",
                approved(Outlay { payment: tokens("1"), ..transaction }),
                None,
            ),
            ("none while it suffices", holding("8", "1", "2"), None),
            ("a low balance doubles", holding("40", "4.9", "2"), Some(["40", "0"])),
            ("a bond for a dearer tool", at("1", holding("8", "8", "2")), Some(["0", "6"])),
            (
                "none if that is beyond the budget",
                at("1", within("3", holding("8", "8", "2"))),
                None,
            ),
        ];
        for (case, facts, expected) in cases {
            let planned = deposit(facts).map(|(deposit, _)| [deposit.balance, deposit.bond]);
            assert_eq!(planned, expected.map(|parts| parts.map(tokens)), "{case}");
        }
    }
}
