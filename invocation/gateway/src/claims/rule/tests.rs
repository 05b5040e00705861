mod market;
mod properties;

use toolbooth_protocol::{ChannelId, ChannelStatus::Open};

use super::{Reason::*, *};
use crate::{
    config::{Config, DEFAULT_LISTEN},
    ledger::{
        DepositId,
        samples::{CHANNEL, CHEQUEBOOK, owing},
    },
};

const CLOSING: ChannelStatus = ChannelStatus::Closing { since: 7, block: 3 };
/// A lone claim costs 420.
const COSTS: Costs = Costs { base_fee: Amount(290), storage_deposit: Amount::ZERO, in_asset: None };

fn round(config: &Config, debts: &[Debt], now: u64, is_offered: bool) -> Round {
    let claimable = |debt: &Debt| Claimable {
        debt: *debt,
        unsent: debt.unclaimed().0,
        is_offered,
        batch_limit: usize::MAX,
    };
    let all = Vec::from_iter(debts.iter().map(claimable));
    let debts = Debts::new(debts.to_vec(), Amount::ZERO, Default::default());
    Round::new(&all, &debts, Credit { config, costs: COSTS, now }, Amount(1 << 60))
}

/// Why the first transaction is sent, if one is.
fn reason(config: &Config, debt: Debt, now: u64, is_offered: bool) -> Option<Reason> {
    round(config, &[debt], now, is_offered).next_batch().map(|batch| batch[0].reason)
}

#[test]
fn a_claim_that_costs_more_than_it_seemed_to_is_left_out_and_the_rest_is_sent() {
    let debts =
        [owing(CHANNEL, CLOSING, 900), owing(DepositId::Channel(ChannelId(2)), CLOSING, 800)];
    let mut round = round(&Config::new(DEFAULT_LISTEN), &debts, 0, false);
    let decisions = [2_000, 1_900, 500].map(|quote| {
        let batch = round.next_batch().unwrap();
        round.decide(batch, Some(Amount(quote)))
    });
    let sent = Decision::Send { cost: Amount(500), is_small_bounce: false };
    assert_eq!(decisions, [Decision::Split, Decision::Wait, sent]);
}

#[test]
fn a_debt_is_due_only_if_it_pays_or_bounces() {
    let with_bond = |bond, amount| {
        let mut debt = owing(CHEQUEBOOK, Open, amount);
        debt.bond = Amount(bond);
        debt
    };
    let emptied = |amount| {
        let mut debt = owing(CHEQUEBOOK, Open, amount);
        debt.balance = Amount::ZERO;
        debt
    };
    let mut cases = vec![
        (with_bond(100_000, 24_999), 0, false, None),
        (with_bond(100_000, 25_000), 0, false, Some(Routine)),
        (with_bond(17_000, 8_500), 0, false, None),
        (emptied(443), 0, false, Some(Bounce)),
        (emptied(442), 0, false, Some(SmallBounce)),
    ];
    for deposit in [CHANNEL, CHEQUEBOOK] {
        cases.extend([
            (owing(deposit, Open, 44_000), 0, false, None),
            (owing(deposit, Open, 45_000), 0, false, Some(Routine)),
            (owing(deposit, Open, 8_900), DAY_SECS - 1, false, None),
            (owing(deposit, Open, 8_900), DAY_SECS, false, Some(Routine)),
            (owing(deposit, Open, 8_800), DAY_SECS, false, None),
            (owing(deposit, Open, 443), 0, true, Some(Offered)),
            (owing(deposit, Open, 442), 0, true, None),
            (owing(deposit, CLOSING, 443), 0, false, Some(Closing(3))),
            (owing(deposit, CLOSING, 442), 0, false, None),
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
        (Config { claim_at: Some(Amount(50_000)), ..usual() }, CHANNEL, Open, 45_000, false),
        (Config { always_close: true, ..usual() }, CHANNEL, CLOSING, 0, true),
        (Config { cheque_cap: Some(Amount(1000)), ..usual() }, CHEQUEBOOK, Open, 500, true),
        (Config { cheque_limit: Some(Amount(1000)), ..usual() }, CHEQUEBOOK, Open, 500, true),
        (Config { smallest_claim: Some(Amount(501)), ..usual() }, CHEQUEBOOK, CLOSING, 500, false),
    ];
    for (config, deposit, status, amount, is_due) in cases {
        let debt = owing(deposit, status, amount);
        assert_eq!(reason(&config, debt, 0, false).is_some(), is_due, "{debt:?}");
        assert_eq!(reason(&usual(), debt, 0, false).is_some(), !is_due, "{debt:?}");
    }
}
