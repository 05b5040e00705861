use Step::{
    AskOffer, AwaitClaim, CatchUp, Estimate, Lock, PayDirectly, Permit, RecallOffer, Refuse,
    Repeat, Sign, SpendKept,
};

use super::{size::Demand, *};

const TOOL: ToolId = ToolId([7; 16]);
const CHANNEL: Kind = Kind::Channel(TOOL);
const CHEQUEBOOK: Kind = Kind::Chequebook;
const PLENTY: Amount = Amount(u128::MAX);

type Edit<T> = fn(&mut T);

fn tokens(text: &str) -> Amount {
    Amount::from_tokens(text).unwrap()
}

fn with<T>(mut base: T, edit: Edit<T>) -> T {
    edit(&mut base);
    base
}

fn transaction() -> Outlay {
    Outlay { fee: Amount(50), storage_deposit: Amount(30), ..Outlay::default() }
}

/// A first call of a tool that costs less than a fee, with no limit in sight.
fn cheap() -> Sizing {
    Sizing {
        demand: Demand { calls: 1, may_pay_directly: true, allowance: None },
        price: Amount(10),
        full_price: Amount(10),
        transaction: transaction(),
        per_day: PLENTY,
        left_today: PLENTY,
        left_for_tool: PLENTY,
        spendable: PLENTY,
        unit: Amount::ATTO,
        ..Sizing::default()
    }
}

fn terms(limit: Amount) -> ChequeTerms {
    ChequeTerms { limit, least_bond: Some(Amount::ZERO) }
}

fn offer(channels: bool, limit: Option<u128>) -> Option<Offer> {
    Some(Offer { channels, cheques: limit.map(|limit| terms(Amount(limit))) })
}

fn asking(least_bond: u128) -> Option<Offer> {
    let terms = ChequeTerms { limit: PLENTY, least_bond: Some(Amount(least_bond)) };
    Some(Offer { channels: true, cheques: Some(terms) })
}

fn held(uncovered: Option<Uncovered>) -> Option<Held> {
    let available = Amount(if uncovered == Some(Uncovered::Balance) { 0 } else { 800 });
    Some(Held { paid_in: Amount(800), available, bond: Amount(200), uncovered, ..Held::default() })
}

/// Each row changes the facts of the row before it, as carrying out that row's step would.
fn follow(mut facts: Facts, rows: &[(Edit<Facts>, Step)]) -> Facts {
    for (row, (edit, step)) in rows.iter().enumerate() {
        edit(&mut facts);
        assert_eq!(next(TOOL, &facts), *step, "row {row}");
    }
    facts
}

/// Each case changes `facts` by itself.
fn check(facts: Facts, cases: &[(&str, Edit<Facts>, Step)]) {
    for (case, edit, step) in cases {
        assert_eq!(next(TOOL, &with(facts, *edit)), *step, "{case}");
    }
}

fn permitted() -> Facts {
    Facts { price: Amount(10), permitted: true, ..Facts::default() }
}

/// A first call, once it knows the offer and that the wallet has no deposit.
fn current() -> Facts {
    let rows: [(Edit<Facts>, Step); 6] = [
        (|_| {}, Lock(CHANNEL)),
        (|it| it.channel.progress = Progress::Locked, AskOffer),
        (|it| (it.offer, it.offer_is_fresh) = (offer(true, Some(100)), true), CatchUp(CHANNEL)),
        (|it| it.channel.progress = Progress::Current, Lock(CHEQUEBOOK)),
        (|it| it.chequebook.progress = Progress::Locked, CatchUp(CHEQUEBOOK)),
        (|it| it.chequebook.progress = Progress::Current, Estimate(CHEQUEBOOK)),
    ];
    follow(permitted(), &rows)
}

#[test]
fn what_is_paid_for_already_comes_first() {
    let both = |it: &mut Facts| (it.channel.held, it.chequebook.held) = (held(None), held(None));
    let facts = Facts { unanswered: true, may_repeat: true, kept_payment: true, ..permitted() };
    follow(
        with(facts, both),
        &[
            (|it| (it.permitted, it.is_barred) = (false, true), Repeat),
            (|it| it.may_repeat = false, Permit),
            (|it| it.permitted = true, Repeat),
            (|it| it.unanswered = false, SpendKept),
            (|it| it.kept_payment = false, Refuse(Refusal::Barred)),
            (|it| it.is_barred = false, RecallOffer),
            (|it| it.offer = offer(false, None), PayDirectly),
            (|it| it.offer = offer(true, Some(100)), Sign(CHANNEL)),
            (|it| it.channel.held = held(Some(Uncovered::Balance)), Sign(CHEQUEBOOK)),
            (|it| it.offer = offer(true, None), Lock(CHANNEL)),
            (|it| it.channel.progress = Progress::Locked, AskOffer),
            (|it| it.over_budget = true, Refuse(Refusal::Budget)),
            // The call that held the lock has made a deposit.
            (|it| it.channel.held = held(None), Sign(CHANNEL)),
        ],
    );
}

#[test]
fn a_chequebook_comes_before_a_channel_and_that_before_a_direct_payment() {
    let deposit = |kind: Kind, balance, bond| {
        let deposit = Deposit { balance: Amount(balance), bond: Amount(bond) };
        Step::Deposit(kind, deposit, transaction().depositing(kind.tool(), deposit))
    };
    let within_1050: Edit<Facts> = |it| {
        (it.chequebook.progress, it.chequebook.sizing) =
            (Progress::Estimated, Sizing { left_today: Amount(1050), ..cheap() })
    };
    follow(
        current(),
        &[
            (within_1050, deposit(CHEQUEBOOK, 400, 100)),
            (|it| it.offer = offer(true, Some(19)), Estimate(CHANNEL)),
            (
                |it| (it.channel.progress, it.channel.sizing) = (Progress::Estimated, cheap()),
                deposit(CHANNEL, 500, 0),
            ),
            // It does not turn back.
            (|it| it.offer = offer(true, Some(100)), deposit(CHANNEL, 500, 0)),
            (
                |it| (it.channel.progress, it.channel.deposits) = (Progress::Current, 2),
                Estimate(CHANNEL),
            ),
            (|it| it.channel.deposits = 3, PayDirectly),
            (|it| (it.channel.progress, it.channel.deposits) = (Progress::Refused, 0), PayDirectly),
        ],
    );
    check(
        current(),
        &[
            ("no leave to deposit", |it| it.source = Source::NoNewDeposits, PayDirectly),
            (
                "a bond below the least",
                |it| (it.chequebook.held, it.offer) = (held(Some(Uncovered::Limit)), asking(201)),
                Estimate(CHEQUEBOOK),
            ),
            ("no cheques", |it| it.offer = offer(true, None), Estimate(CHANNEL)),
            (
                "a refused deposit",
                |it| it.chequebook.progress = Progress::Refused,
                Estimate(CHANNEL),
            ),
            ("three deposits", |it| it.chequebook.deposits = 3, Estimate(CHANNEL)),
            (
                "used up",
                |it| it.chequebook.held = held(Some(Uncovered::Balance)),
                Estimate(CHEQUEBOOK),
            ),
            (
                "at the limit",
                |it| it.chequebook.held = held(Some(Uncovered::Limit)),
                Estimate(CHANNEL),
            ),
            (
                "lately refused",
                |it| it.chequebook.held = held(Some(Uncovered::Refused)),
                Estimate(CHANNEL),
            ),
        ],
    );
}

#[test]
fn a_job_takes_a_channel_even_if_a_cheque_would_do() {
    let job = with(permitted(), |it| {
        (it.is_job, it.chequebook.held, it.offer) = (true, held(None), offer(true, Some(100)))
    });
    let deposit = Deposit { balance: Amount(100), bond: Amount::ZERO };
    let opening = Step::Deposit(CHANNEL, deposit, transaction().depositing(Some(TOOL), deposit));
    let room_for_one: Edit<Facts> = |it| {
        let (price, left_for_tool) = (Amount(100), Amount(199));
        let sizing = Sizing { is_job: true, price, full_price: price, left_for_tool, ..cheap() };
        (it.channel.progress, it.channel.sizing) = (Progress::Estimated, sizing)
    };
    follow(
        job,
        &[
            (|_| {}, Lock(CHANNEL)),
            (|it| it.channel.progress = Progress::Locked, AskOffer),
            (|it| it.offer_is_fresh = true, CatchUp(CHANNEL)),
            (|it| it.channel.progress = Progress::Current, Estimate(CHANNEL)),
            (room_for_one, opening),
            (|it| it.channel.progress = Progress::Refused, Sign(CHEQUEBOOK)),
            (|it| it.chequebook.held = None, PayDirectly),
            (|it| it.channel.held = held(None), Sign(CHANNEL)),
        ],
    );
    check(
        job,
        &[("no leave to deposit", |it| it.source = Source::NoNewDeposits, Sign(CHEQUEBOOK))],
    );
}

#[test]
fn a_given_chequebook_waits_or_is_refused_and_nothing_else_pays() {
    follow(
        Facts { source: Source::Given, ..permitted() },
        &[
            (|_| {}, Lock(CHEQUEBOOK)),
            (|it| it.chequebook.progress = Progress::Current, Refuse(Refusal::SignsNothing)),
            (|it| it.chequebook.held = held(Some(Uncovered::Balance)), RecallOffer),
            (|it| it.offer = offer(false, None), AskOffer),
            (|it| it.offer_is_fresh = true, Refuse(Refusal::NoCheques)),
            (|it| it.offer = offer(true, Some(9)), Refuse(Refusal::UsedUp)),
            (
                |it| it.chequebook.held = held(Some(Uncovered::Limit)),
                Refuse(Refusal::Limit(Amount(9))),
            ),
            (|it| it.offer = asking(201), Refuse(Refusal::Bond(Amount(201)))),
            (|it| it.chequebook.held.as_mut().unwrap().owed = Amount(95), AwaitClaim),
            (|it| it.offer = asking(200), AwaitClaim),
            (|it| it.out_of_patience = true, Refuse(Refusal::Limit(Amount(100)))),
            (|it| it.chequebook.held = held(None), Sign(CHEQUEBOOK)),
        ],
    );
}

#[test]
fn a_deposit_is_made_ahead_when_a_balance_is_low_or_a_debt_nears_the_limit() {
    let after_cheque = |available, owed, progress| {
        let held =
            held(None).map(|it| Held { available: Amount(available), owed: Amount(owed), ..it });
        let chequebook = Way { held, progress, ..Way::default() };
        Facts { offer: offer(true, Some(100)), chequebook, ..permitted() }
    };
    let (unread, read) = (Progress::Unlocked, Progress::Current);
    let cases = [
        (after_cheque(100, 74, unread), [None, None]),
        (after_cheque(99, 75, unread), [Some(Lock(CHEQUEBOOK)); 2]),
        (after_cheque(99, 50, read), [Some(Estimate(CHEQUEBOOK)), Some(Lock(CHANNEL))]),
        (after_cheque(100, 49, read), [None, None]),
        (with(after_cheque(100, 99, read), |it| it.channel.held = held(None)), [None, None]),
        (with(after_cheque(0, 99, read), |it| it.chequebook.deposits = 1), [None, None]),
        (with(after_cheque(0, 99, read), |it| it.source = Source::NoNewDeposits), [None, None]),
    ];
    for (case, (facts, steps)) in cases.into_iter().enumerate() {
        assert_eq!([CHEQUEBOOK, CHANNEL].map(|kind| ahead(kind, &facts)), steps, "case {case}");
    }
}

#[test]
fn a_channel_s_deposit_is_sized_by_fee_demand_and_limits() {
    fn paid_in(amount: u128) -> Option<Held> {
        Some(Held { paid_in: Amount(amount), ..Held::default() })
    }
    fn in_asset(it: &mut Sizing, fee: u128, swap: u128) {
        let [asset_fee, swap] = [fee, swap].map(Amount);
        it.transaction = Outlay { in_asset: true, asset_fee, swap, ..Outlay::default() };
        it.fee_in_asset = asset_fee;
    }
    fn allow(it: &mut Sizing, fee: u128, deposit: u128, payment: u128) {
        let [fee, deposit, payment] = [fee, deposit, payment].map(Amount);
        it.demand.allowance = Some(Outlay { fee, deposit, payment, ..transaction() });
    }
    let (cheap, dear) =
        (cheap(), Sizing { price: Amount(100), full_price: Amount(100), ..cheap() });
    let cases = [
        ("ten fees", cheap, Some(500)),
        ("ten thousand calls", with(cheap, |it| it.transaction.fee = Amount::TOKEN), Some(100_000)),
        ("a twentieth of the daily budget", with(cheap, |it| it.per_day = Amount(4000)), Some(200)),
        ("a dear tool's first call", dear, None),
        ("its second", with(dear, |it| it.paid_today = 1), None),
        ("its third, for ten calls", with(dear, |it| it.paid_today = 2), Some(1000)),
        ("a full price within two fees", with(dear, |it| it.full_price = Amount(200)), None),
        ("one beyond them", with(dear, |it| it.full_price = Amount(201)), Some(1000)),
        ("one above the caps", with(dear, |it| it.demand.may_pay_directly = false), Some(1000)),
        ("never under the full price", with(cheap, |it| it.full_price = Amount(905)), Some(910)),
        ("three at once", with(dear, |it| it.demand.calls = 3), Some(1000)),
        ("all that wait", with(dear, |it| it.demand.calls = 40), Some(4000)),
        ("a top-up doubles", with(dear, |it| it.held = paid_in(3000)), Some(3000)),
        ("half of the budget", with(cheap, |it| it.left_today = Amount(450)), Some(200)),
        ("half of the account", with(cheap, |it| it.spendable = Amount(480)), Some(200)),
        (
            "more, if half is under two fees",
            with(cheap, |it| it.left_today = Amount(170)),
            Some(100),
        ),
        ("the tool's cap", with(cheap, |it| it.left_for_tool = Amount(75)), Some(70)),
        ("no channel for two calls", with(cheap, |it| it.left_for_tool = Amount(29)), None),
        (
            "a top-up for one",
            with(cheap, |it| (it.held, it.left_for_tool) = (paid_in(9), Amount(19))),
            Some(10),
        ),
        ("ten fees at the pool's rate", with(cheap, |it| in_asset(it, 200, 0)), Some(2000)),
        (
            "ten calls with no pool",
            with(Sizing { paid_today: 2, ..cheap }, |it| in_asset(it, 0, 0)),
            Some(100),
        ),
        (
            "what the fee and the swap leave",
            with(Sizing { spendable: Amount(570), ..cheap }, |it| in_asset(it, 200, 300)),
            Some(70),
        ),
        ("no room for the fee", with(cheap, |it| it.left_today = Amount(49)), None),
        ("what was approved", with(cheap, |it| allow(it, 50, 120, 0)), Some(120)),
        ("less, if the fee has risen since", with(cheap, |it| allow(it, 45, 120, 0)), Some(110)),
        ("none, if a direct payment was approved", with(cheap, |it| allow(it, 50, 0, 900)), None),
    ];
    for (case, sizing, expected) in cases {
        assert_eq!(size::channel(&sizing).map(|it| it.balance.0), expected, "{case}");
    }
}

#[test]
fn a_chequebook_s_deposit_is_sized_by_price_budget_and_what_it_has() {
    let transaction = Outlay { fee: tokens("0.01"), ..Outlay::default() };
    let new = Sizing { price: tokens("0.001"), transaction, ..cheap() };
    let holding = |paid_in, available, bond| {
        let [paid_in, available, bond] = [paid_in, available, bond].map(tokens);
        Sizing { held: Some(Held { paid_in, available, bond, ..Held::default() }), ..new }
    };
    let at = |price, sizing| Sizing { price: tokens(price), ..sizing };
    let within = |left, sizing| Sizing { left_today: tokens(left), ..sizing };
    let in_asset = Outlay { in_asset: true, ..transaction };
    let in_dollars = Sizing { transaction: in_asset, unit: tokens("0.000001"), ..new };
    let approved = |it| Sizing { demand: Demand { allowance: Some(it), ..new.demand }, ..new };
    let one = tokens("1");
    let cases = [
        ("the usual", new, Some(["8", "2"])),
        ("a dear tool", at("1", new), Some(["32", "8"])),
        ("one above half the seller's limit", at("2.6", new), None),
        ("half of the budget", within("1.01", new), Some(["0.4", "0.1"])),
        ("too little for two calls' bond", at("0.1", within("1.01", new)), None),
        ("whole units, and no fee", within("0.100003", in_dollars), Some(["0.040001", "0.01"])),
        (
            "what was approved",
            approved(Outlay { chequebook: one, ..transaction }),
            Some(["0.8", "0.2"]),
        ),
        ("none, if a payment was", approved(Outlay { payment: one, ..transaction }), None),
        ("none while it suffices", holding("8", "1", "2"), None),
        ("a low balance doubles", holding("40", "4.9", "2"), Some(["40", "0"])),
        ("a bond for a dearer tool", at("1", holding("8", "8", "2")), Some(["0", "6"])),
        ("none if that is beyond the budget", at("1", within("3", holding("8", "8", "2"))), None),
    ];
    for (case, sizing, expected) in cases {
        let planned = size::chequebook(&sizing, terms(tokens("5"))).map(|it| [it.balance, it.bond]);
        assert_eq!(planned, expected.map(|parts| parts.map(tokens)), "{case}");
    }

    // The least bond, if the gateway has named it, and the daily budget.
    let cases = [
        ((Some("0.45"), "1"), new, None),
        ((None, "1"), new, None),
        ((Some("0.45"), "3.1"), new, None),
        ((Some("0.45"), "3.5"), new, Some(["0.375", "0.5"])),
        ((Some("0.45"), "5"), new, Some(["0.68", "0.57"])),
        ((Some("0.45"), "25"), new, Some(["5", "1.25"])),
        ((Some("4"), "1000"), new, Some(["5", "5"])),
        ((Some("0.45"), "25"), holding("8", "8", "0.4"), Some(["0", "0.17"])),
        ((Some("0.45"), "1"), holding("8", "0", "0.4"), None),
        // A dearer tool raises the bond no further than the budget allows.
        ((Some("0"), "1.4"), at("0.05", holding("1", "1", "0.1")), Some(["0", "0.1"])),
    ];
    for ((least_bond, per_day), sizing, expected) in cases {
        let terms = ChequeTerms { limit: PLENTY, least_bond: least_bond.map(tokens) };
        let sizing = Sizing { per_day: tokens(per_day), ..within(per_day, sizing) };
        let planned = size::chequebook(&sizing, terms).map(|it| [it.balance, it.bond]);
        assert_eq!(planned, expected.map(|parts| parts.map(tokens)), "{least_bond:?}, {per_day}");
    }
}
