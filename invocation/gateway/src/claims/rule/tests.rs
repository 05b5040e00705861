use toolbooth_protocol::ChannelStatus::Open;

use super::{Reason::*, *};
use crate::{
    config::DEFAULT_LISTEN,
    ledger::samples::{CHANNEL, CHEQUEBOOK, owing},
};

const CLOSING: ChannelStatus = ChannelStatus::Closing { since: 7, block: 3 };
/// A lone claim costs 400.
const COSTS: Costs = Costs { base_fee: Amount(300), in_asset: None };

/// Why the first transaction is sent, if one is.
fn reason(config: &Config, debt: Debt, now: u64, is_offered: bool) -> Option<Reason> {
    let all = [Claimable { debt, unsent: debt.unclaimed().0, is_offered, is_resting: false }];
    let debts = Debts::new(vec![debt], Amount::ZERO);
    let mut round = Round::new(&all, &debts, (config, COSTS), Amount(1 << 60), now);
    round.next_batch().map(|batch| batch[0].reason)
}

#[test]
fn a_debt_is_due_only_if_it_pays_or_bounces() {
    let with_bond = |bond, amount| {
        let mut debt = owing(CHEQUEBOOK, Open, amount);
        debt.bond = Amount(bond);
        debt
    };
    let mut emptied = owing(CHEQUEBOOK, Open, 1);
    emptied.balance = Amount::ZERO;
    let mut cases = vec![
        (with_bond(100_000, 24_999), 0, false, None),
        (with_bond(100_000, 25_000), 0, false, Some(Routine)),
        (with_bond(800, 400), 0, false, None),
        (emptied, 0, false, Some(Bounce)),
    ];
    for deposit in [CHANNEL, CHEQUEBOOK] {
        cases.extend([
            (owing(deposit, Open, 42_000), 0, false, None),
            (owing(deposit, Open, 43_000), 0, false, Some(Routine)),
            (owing(deposit, Open, 2_200), DAY_SECS - 1, false, None),
            (owing(deposit, Open, 2_200), DAY_SECS, false, Some(Routine)),
            (owing(deposit, Open, 2_000), DAY_SECS, false, None),
            (owing(deposit, Open, 422), 0, true, Some(Offered)),
            (owing(deposit, Open, 421), 0, true, None),
            (owing(deposit, CLOSING, 422), 0, false, Some(Closing(3))),
            (owing(deposit, CLOSING, 421), 0, false, None),
        ]);
    }
    let config = Config::new(DEFAULT_LISTEN);
    for (debt, now, is_offered, expected) in cases {
        assert_eq!(reason(&config, debt, now, is_offered), expected, "{debt:?} at {now}");
    }
}

#[test]
fn the_seller_s_settings_move_each_threshold() {
    let usual = || Config::new(DEFAULT_LISTEN);
    let cases = [
        (Config { claim_at: Some(Amount(200)), ..usual() }, CHANNEL, Open, 200, true),
        (Config { claim_at: Some(Amount(50_000)), ..usual() }, CHANNEL, Open, 43_000, false),
        (Config { always_close: true, ..usual() }, CHANNEL, CLOSING, 0, true),
        (Config { cheque_cap: Amount(1000), ..usual() }, CHEQUEBOOK, Open, 500, true),
        (Config { cheque_limit: Amount(1000), ..usual() }, CHEQUEBOOK, Open, 500, true),
        (Config { smallest_claim: Some(Amount(501)), ..usual() }, CHEQUEBOOK, CLOSING, 500, false),
    ];
    for (config, deposit, status, amount, is_due) in cases {
        let debt = owing(deposit, status, amount);
        assert_eq!(reason(&config, debt, 0, false).is_some(), is_due, "{debt:?}");
        assert_eq!(reason(&usual(), debt, 0, false).is_some(), !is_due, "{debt:?}");
    }
}
