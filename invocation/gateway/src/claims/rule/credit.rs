//! How much chequebooks may owe.

use toolbooth_protocol::Amount;
use toolbooth_transport::{Code, Problem};

use crate::{
    config::Config,
    ledger::{Debt, Debts, OnChain},
};

/// The most that one may owe. Within half its bond, cheating one gateway costs more than it gains.
pub(super) fn limit(config: &Config, balance: Amount, bond: Amount) -> Amount {
    config.cheque_limit.min(balance).min(Amount(bond.0 / 2))
}

/// Refuses a cheque for `price`, of the chequebook that was `seen` or else of a new one.
pub(crate) fn check(
    config: &Config,
    debts: &Debts,
    seen: Option<&OnChain>,
    price: Amount,
) -> Result<(), Problem> {
    if let Some(&OnChain { id: (deposit, _), balance, bond, .. }) = seen {
        let limit = limit(config, balance, bond);
        if debts.of(deposit).map(Debt::exposure).fold(price.0, u128::saturating_add) > limit.0 {
            let detail = format!(
                "{deposit} may owe this gateway at most {} until a claim is final: wait for that, \
                 add to its balance and its bond, or open a channel",
                limit.tokens()
            );
            return Err(Problem::new(Code::ChequeLimit, detail));
        }
    }
    let before = seen.and_then(|seen| debts.get(seen.id)).map_or(0, Debt::exposure);
    let (sums, smallest) = (debts.cheques, debts.smallest_claim.0);
    let (others, cap) = match before.saturating_add(price.0) < smallest {
        true => (sums.small, config.small_debt_cap),
        false if before < smallest => (sums.all - sums.small + before, config.cheque_cap),
        false => (sums.all - sums.small, config.cheque_cap),
    };
    if others.saturating_add(price.0) > cap.0 {
        let detail =
            "chequebooks owe this gateway as much as it allows: open a channel, or pay directly";
        return Err(Problem::new(Code::ChequesUnavailable, detail));
    }
    Ok(())
}
