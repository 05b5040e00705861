use toolbooth_protocol::{Address, ChequebookId, SessionKey, ToolId};

use super::{Reason::*, *};
use crate::config::DEFAULT_LISTEN;

/// Its limit is 50,000. A claim costs 300, and 100 more for each cheque.
const OPEN: Chequebook = Chequebook {
    id: ChequebookId(1),
    payer: Address([4; 20]),
    session_key: SessionKey([5; 32]),
    balance: Amount(400_000),
    bond: Amount(100_000),
    claimed: Amount::ZERO,
    bounced: false,
    status: ChannelStatus::Open,
};
const CLOSING: Chequebook =
    Chequebook { status: ChannelStatus::Closing { since: 7, block: 3 }, ..OPEN };

fn debt(tool: u8, amount: u128) -> Debt {
    let (key, amount) = ((OPEN.id, ToolId([tool; 16])), Amount(amount));
    Debt {
        key,
        unclaimed: amount,
        unsent: amount,
        age_secs: 0,
        has_calls_under_way: false,
        offered: false,
    }
}

fn due_with(config: &Config, chequebook: Chequebook, debts: &[Debt]) -> Vec<(Reason, u8)> {
    let due = due(&[(chequebook, debts.to_vec())], Costs::new(config, Amount(300), None), config);
    due.into_iter().map(|(reason, (_, tool))| (reason, tool.0[0])).collect()
}

#[test]
fn a_debt_is_due_well_before_a_limit_and_never_at_a_loss_that_a_payer_can_repeat() {
    let with_bond = |bond| Chequebook { bond: Amount(bond), ..OPEN };
    let with_balance = |balance| Chequebook { balance: Amount(balance), ..OPEN };
    let old = |tool, amount| Debt { age_secs: DAY_SECS, ..debt(tool, amount) };
    let sent = Debt { unsent: Amount::ZERO, ..debt(1, 30_000) };
    let cases = [
        ("under half the limit", OPEN, vec![debt(1, 24_999)], vec![]),
        ("half, over two tools", OPEN, vec![debt(1, 24_950), debt(2, 50)], vec![(Routine, 1)]),
        ("half, and sent already", OPEN, vec![sent], vec![]),
        ("half of a limit below a fee", with_bond(800), vec![debt(1, 399)], vec![]),
        ("once that pays", with_bond(800), vec![debt(1, 400)], vec![(Routine, 1)]),
        ("a hundred fees", with_bond(1 << 40), vec![debt(1, 40_000)], vec![(Routine, 1)]),
        ("a day old and small", OPEN, vec![old(1, 1999)], vec![]),
        (
            "a day old together",
            OPEN,
            vec![old(1, 1250), old(2, 1250), old(3, 499)],
            vec![(Routine, 1), (Routine, 2)],
        ),
        ("closing", CLOSING, vec![debt(1, 100), debt(2, 99)], vec![(Closing, 1)]),
        (
            "closing under a call",
            CLOSING,
            vec![Debt { has_calls_under_way: true, ..debt(1, 100) }],
            vec![],
        ),
        (
            "offered",
            OPEN,
            vec![Debt { offered: true, ..debt(1, 100) }, debt(2, 100)],
            vec![(Offered, 1)],
        ),
        ("emptied", with_balance(0), vec![debt(1, 1)], vec![(Bounce, 1)]),
        ("short by one", with_balance(30_000), vec![sent, debt(2, 1)], vec![(Bounce, 2)]),
    ];
    let config = Config::new(DEFAULT_LISTEN);
    for (case, chequebook, debts, expected) in cases {
        assert_eq!(due_with(&config, chequebook, &debts), expected, "{case}");
    }
}

#[test]
fn the_seller_s_settings_move_each_threshold() {
    let usual = || Config::new(DEFAULT_LISTEN);
    let cases = [
        (Config { claim_at: Some(Amount(200)), ..usual() }, OPEN, true),
        (Config { cheque_cap: Amount(1000), ..usual() }, OPEN, true),
        (Config { cheque_limit: Amount(1000), ..usual() }, OPEN, true),
        (Config { smallest_claim: Some(Amount(501)), ..usual() }, CLOSING, false),
    ];
    for (config, chequebook, is_due) in cases {
        assert_eq!(due_with(&config, chequebook, &[debt(1, 500)]).len(), usize::from(is_due));
        assert_eq!(due_with(&usual(), chequebook, &[debt(1, 500)]).len(), usize::from(!is_due));
    }
}
