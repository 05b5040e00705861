//! What a seller can lose under default settings, whatever buyers do.

use proptest::prelude::*;
use toolbooth_transport::Code;

use super::market::{FEE, Market, Sent, Step, steps, terms};
use crate::{
    claims::rule::costs::share,
    clock::{DAY_SECS, WEEK_SECS},
    ledger::Debt,
};

const PLENTY: u128 = 1 << 60;

/// Whether a debt that has ended would have paid for a claim of its own.
fn was_worth_a_claim(market: &Market, debt: &Debt) -> bool {
    market.costs.is_covered(debt, debt.unclaimed().0, 1)
}

proptest! {
    #![proptest_config(toolbooth_seeded::cases(96))]

    #[test]
    fn fees_follow_earnings(
        terms in terms(),
        steps in steps(false, false),
        operator in prop_oneof![4 * FEE..30 * FEE, Just(PLENTY)],
    ) {
        let mut market = Market::new(terms, operator);
        market.run_to_end(&steps);

        let pays = |owed: u128, sent: &Sent| share(owed) > market.costs.in_money(sent.cost);
        for sent in &market.sent {
            prop_assert!(sent.bounces || pays(sent.asks, sent));
            let day = market.sent.iter().filter(|it| (sent.at..sent.at + DAY_SECS).contains(&it.at));
            let small: u128 = day.filter(|it| !pays(it.owed, it)).map(|it| it.cost).sum();
            prop_assert!(small <= 5 * FEE);
        }
        // Nothing that chequebooks do takes the tokens that a channel's claim needs.
        for (_, debt) in market.ended.iter().filter(|(_, debt)| debt.deposit.is_channel()) {
            prop_assert!(!was_worth_a_claim(&market, debt), "{:?}", debt);
        }
    }

    #[test]
    fn honest_buyers_are_worth_serving(terms in terms(), steps in steps(true, false)) {
        let mut market = Market::new(terms, PLENTY);
        for step in steps {
            market.take(step);
            // With the least bond, a buyer never waits for more than the claim in flight.
            if let (Step::Buy { buyer, .. }, count @ 1..) = (step, market.deposits.len()) {
                market.take(Step::Finalize);
                prop_assert_ne!(market.buy(buyer % count, 0), Err(Code::ChequeLimit));
            }
        }
        market.run_to_end(&[]);

        let last = market.sent.iter().flat_map(|it| &it.debts).filter(|debt| debt.stopped);
        let last: u128 = last.map(|debt| market.costs.of([debt])).sum();
        let fees = (PLENTY - market.operator).saturating_sub(last);
        let rounding = market.sent.len() as u128;
        prop_assert!(market.costs.in_money(fees) <= share(market.collected) / 20 + 2 * rounding);
        prop_assert!(!market.ended.iter().any(|(_, debt)| was_worth_a_claim(&market, debt)));
    }

    #[test]
    fn losses_are_bounded_not_only_debts(terms in terms(), steps in steps(false, false), size in 1..60u128) {
        let mut market = Market::new(terms, PLENTY);
        let credit = (2_500 * market.costs.in_money(FEE)).max(200 * market.price.0);
        steps.iter().for_each(|step| market.take(*step));
        let (start, collected, first) = (market.ended.len(), market.collected, market.deposits.len());

        // Then one cheat after another buys all that it can, and empties its chequebook.
        let mut bought = 1;
        while bought > 0 {
            market.take(Step::Open { is_channel: false, size: size + 10, is_bad: false });
            let cheat = market.deposits.len() - 1;
            bought = (0..).take_while(|_| market.buy(cheat, 0).is_ok()).count();
            prop_assert!(market.debts.cheques.new <= (credit + market.collected / 10) / 2);
            market.take(Step::Drain(cheat));
            market.take(Step::Finalize);
        }
        let lost: u128 = market.ended[start..].iter().map(|(_, debt)| debt.unclaimed().0).sum();
        let cheats = market.deposits[first..].iter().flat_map(|it| market.debts.of(it.seen.id.0));
        let unpaid: u128 = cheats.map(|debt| debt.unclaimed().0).sum();
        prop_assert!(lost + unpaid <= credit + collected.max(market.collected) / 10);

        // Only cheques are refused, and only for a week.
        let cheat = market.deposits.len() - 1;
        market.take(Step::Open { is_channel: false, size: 1, is_bad: false });
        market.take(Step::Open { is_channel: true, size: 1, is_bad: false });
        prop_assert_eq!(market.buy(cheat + 1, 0), Err(Code::ChequesUnavailable));
        prop_assert_eq!(market.buy(cheat + 2, 0), Ok(()));
        (0..3).for_each(|_| market.take(Step::Wait(WEEK_SECS)));
        prop_assert_eq!(market.buy(cheat + 1, 0), Ok(()));
    }

    #[test]
    fn small_debts_are_written_off_in_time(terms in terms(), steps in steps(false, false)) {
        let mut market = Market::new(terms, PLENTY);
        steps.iter().for_each(|step| market.take(*step));
        let charged = |market: &Market| -> u128 {
            market.debts.iter().chain(market.ended.iter().map(|it| &it.1)).map(|it| it.charged.amount.0).sum()
        };
        let before = charged(&market);
        [WEEK_SECS, WEEK_SECS].into_iter().for_each(|secs| market.take(Step::Wait(secs)));

        prop_assert_eq!((market.debts.cheques.all, charged(&market)), (0, before));
        for debt in market.debts.iter().filter(|debt| !debt.deposit.is_channel()) {
            prop_assert_eq!(debt.lost().0 + debt.shortfall.0, debt.unclaimed().0);
            prop_assert_eq!(debt.claim().is_some(), !debt.claimable().is_zero());
        }
    }

    #[test]
    fn a_shortfall_is_recorded_stays_owed_and_is_collected_when_paid(terms in terms(), steps in steps(false, false)) {
        let mut market = Market::new((terms.0, terms.1, true), PLENTY);
        market.run_to_end(&steps);
        market.take(Step::Wait(2 * WEEK_SECS));

        let all = market.debts.iter().chain(market.ended.iter().map(|it| &it.1));
        for debt in all.filter(|debt| debt.has_bounced) {
            prop_assert!(!market.costs.is_covered(debt, debt.claimable().0, 1), "{:?}", debt);
        }
        let owed: u128 = market.debts.iter().map(|debt| debt.shortfall.0).sum();
        let collected = market.collected;
        (0..market.deposits.len()).for_each(|buyer| market.take(Step::PayShortfalls(buyer)));
        prop_assert_eq!(market.collected, collected + owed);
        prop_assert!(market.debts.iter().all(|debt| debt.shortfall.is_zero()));
    }

    #[test]
    fn one_bad_claim_holds_up_no_other(terms in terms(), steps in steps(true, true)) {
        let mut market = Market::new(terms, PLENTY);
        market.run_to_end(&steps);

        for (_, debt) in market.ended.iter().filter(|(_, it)| !market.deposit(it.deposit).is_bad) {
            prop_assert!(!was_worth_a_claim(&market, debt), "{:?}", debt);
        }
    }
}
