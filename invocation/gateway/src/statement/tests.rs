//! What the end-to-end tests cannot reach: the passing of days.

use toolbooth_protocol::ChannelStatus;

use super::*;
use crate::ledger::samples::{CHANNEL, TOOL, owing};

/// 2026-01-31.
const DAY: u32 = 20_484;

fn history() -> History {
    let mut debt = owing(CHANNEL, ChannelStatus::Closed, 70);
    debt.charged.calls = 7;
    let sold = |day, price, is_direct, calls| Sales {
        day,
        tool: TOOL,
        price: Amount(price),
        is_direct,
        calls,
    };
    let claim = |total, is_closed, day| Claimed {
        debt: (CHANNEL.source(), TOOL),
        total: Amount(total),
        is_closed,
        day,
    };
    let fee = |tokens| Fee { tool: TOOL, tokens: Amount(tokens), worth: None };
    History {
        // One call of each kind is older than the history.
        debts: vec![debt],
        all_direct: vec![sold(EARLIER, 39, true, 3)],
        sales: vec![sold(DAY, 10, false, 4), sold(DAY, 39, true, 2), sold(DAY + 1, 10, false, 2)],
        claims: vec![claim(60, true, DAY + 2), claim(30, false, DAY), claim(60, false, DAY + 1)],
        fees: vec![(DAY, fee(5)), (DAY + 1, fee(6))],
    }
}

fn lines(period: Period, since: u32) -> Vec<String> {
    let (periods, totals) = Days::of(history(), Amount::ATTO).unwrap().by(period, since).unwrap();
    let text = |it: &StatementLine| {
        let amounts = [it.charged, it.direct, it.claimed, it.commission, it.fees, it.lost, it.owed];
        format!("{} {} {:?}", it.period, it.served, amounts.map(|amount| amount.0))
    };
    periods.iter().chain(&totals).map(text).collect()
}

#[test]
fn each_period_has_its_own_money_and_the_debt_at_its_end() {
    let by_day = [
        "earlier 2 [49, 39, 0, 1, 0, 0, 10]",
        "2026-01-31 6 [118, 78, 30, 3, 5, 0, 20]",
        "2026-02-01 2 [20, 0, 30, 2, 6, 0, 10]",
        "2026-02-02 0 [0, 0, 0, 0, 0, 10, 0]",
        "total 10 [187, 117, 60, 6, 11, 10, 0]",
    ];
    assert_eq!(lines(Period::Day, EARLIER), by_day);
    let february = "2 [20, 0, 30, 2, 6, 10, 0]";
    assert_eq!(
        lines(Period::Month, DAY + 1),
        ["2026-02", "total"].map(|it| format!("{it} {february}"))
    );
}
