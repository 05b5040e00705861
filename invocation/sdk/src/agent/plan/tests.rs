use super::*;

const TRANSACTION: Outlay = Outlay {
    payment: Amount::ZERO,
    deposit: Amount::ZERO,
    chequebook: Amount::ZERO,
    in_asset: false,
    fee: Amount(50),
    storage_deposit: Amount(30),
    new_accounts: Amount::ZERO,
};

/// A first call of a tool that costs less than a fee, with no limit in sight.
const CHEAP: DepositFacts = DepositFacts {
    price: Amount(10),
    full_price: Amount(10),
    may_pay_directly: true,
    deposited: None,
    waiting: 1,
    paid_today: 0,
    transaction: TRANSACTION,
    left_today: Amount(u128::MAX),
    left_for_tool: Amount(u128::MAX),
    spendable: Amount(u128::MAX),
    allowance: None,
};
const DEAR: DepositFacts = DepositFacts { price: Amount(100), full_price: Amount(100), ..CHEAP };

fn outlay(deposit: u128) -> Outlay {
    Outlay { deposit: Amount(deposit), ..TRANSACTION }
}

#[test]
fn the_first_way_that_applies_is_taken() {
    // A kept payment, a gateway that takes vouchers, a channel that covers it, leave to deposit.
    let cases = [
        ([true, true, true, true], Step::KeptPayment),
        ([true, false, false, false], Step::KeptPayment),
        ([false, true, true, true], Step::Voucher),
        ([false, true, true, false], Step::Voucher),
        ([false, false, true, true], Step::Direct),
        ([false, true, false, false], Step::Direct),
        ([false, true, false, true], Step::Estimate),
    ];
    for (case @ [kept_payment, gateway_takes_vouchers, covered, may_deposit], step) in cases {
        let facts = Facts {
            kept_payment,
            gateway_takes_vouchers,
            covered,
            may_deposit,
            ..Facts::default()
        };
        assert_eq!(next(facts), step, "{case:?}");
    }
}

#[test]
fn a_chequebook_comes_after_an_open_channel_and_before_a_new_one() {
    let takes_all = Facts {
        gateway_takes_vouchers: true,
        gateway_takes_cheques: true,
        may_deposit: true,
        ..Facts::default()
    };
    let chequebook = |seller_limit| ChequebookFacts {
        price: Amount(10),
        seller_limit: Amount(seller_limit),
        held: None,
        transaction: TRANSACTION,
        left_today: Amount(1050),
        spendable: Amount(u128::MAX),
        allowance: None,
        unit: Amount::ATTO,
    };
    let opening = Step::Chequebook(
        Deposit { balance: Amount(400), bond: Amount(100) },
        Outlay { chequebook: Amount(500), ..TRANSACTION },
    );
    let cases = [
        (Facts { covered: true, covered_by_cheque: true, ..takes_all }, Step::Voucher),
        (Facts { covered_by_cheque: true, may_deposit: false, ..takes_all }, Step::Cheque),
        (
            Facts { covered_by_cheque: true, gateway_takes_cheques: false, ..takes_all },
            Step::Estimate,
        ),
        (Facts { may_deposit: false, ..takes_all }, Step::Direct),
        (takes_all, Step::EstimateChequebook),
        (Facts { chequebook: Some(chequebook(20)), ..takes_all }, opening),
        (Facts { chequebook: Some(chequebook(19)), ..takes_all }, Step::Estimate),
    ];
    for (index, (facts, step)) in cases.into_iter().enumerate() {
        assert_eq!(next(facts), step, "case {index}");
    }
}

#[test]
fn a_deposit_is_sized_by_fee_demand_and_limits() {
    let with = |base, edit: fn(&mut DepositFacts)| {
        let mut facts = base;
        edit(&mut facts);
        facts
    };
    let cases = [
        ("ten fees", CHEAP, Some(500)),
        ("a dear tool's first call", DEAR, None),
        ("its second", with(DEAR, |it| it.paid_today = 1), None),
        ("its third, for ten calls", with(DEAR, |it| it.paid_today = 2), Some(1000)),
        ("a full price within two fees", with(DEAR, |it| it.full_price = Amount(200)), None),
        ("one beyond them", with(DEAR, |it| it.full_price = Amount(201)), Some(1000)),
        ("one above the caps", with(DEAR, |it| it.may_pay_directly = false), Some(1000)),
        ("never under the full price", with(CHEAP, |it| it.full_price = Amount(905)), Some(910)),
        ("three at once", with(DEAR, |it| it.waiting = 3), Some(1000)),
        ("all that wait", with(DEAR, |it| it.waiting = 40), Some(4000)),
        ("a top-up doubles", with(DEAR, |it| it.deposited = Some(Amount(3000))), Some(3000)),
        ("half of the budget", with(CHEAP, |it| it.left_today = Amount(450)), Some(200)),
        ("half of the account", with(CHEAP, |it| it.spendable = Amount(480)), Some(200)),
        (
            "more, if half is under two fees",
            with(CHEAP, |it| it.left_today = Amount(170)),
            Some(100),
        ),
        ("the tool's cap", with(CHEAP, |it| it.left_for_tool = Amount(75)), Some(70)),
        ("no channel for two calls", with(CHEAP, |it| it.left_for_tool = Amount(29)), None),
        (
            "a top-up for one",
            with(CHEAP, |it| (it.deposited, it.left_for_tool) = (Some(Amount(9)), Amount(19))),
            Some(10),
        ),
        ("no room for the fee", with(CHEAP, |it| it.left_today = Amount(49)), None),
        ("what was approved", with(CHEAP, |it| it.allowance = Some(outlay(120))), Some(120)),
        (
            "less, if the fee has risen since",
            with(CHEAP, |it| it.allowance = Some(Outlay { fee: Amount(45), ..outlay(120) })),
            Some(110),
        ),
        (
            "none, if a direct payment was approved",
            with(CHEAP, |it| it.allowance = Some(Outlay { payment: Amount(900), ..TRANSACTION })),
            None,
        ),
    ];
    for (case, deposit, expected) in cases {
        let (gateway_takes_vouchers, may_deposit, deposit) = (true, true, Some(deposit));
        let facts = Facts { gateway_takes_vouchers, may_deposit, deposit, ..Facts::default() };
        assert_eq!(next(facts), expected.map(outlay).map_or(Step::Direct, Step::Deposit), "{case}");
    }
}

#[test]
fn a_first_deposit_covers_at_most_ten_thousand_calls() {
    let transaction = Outlay { fee: Amount::TOKEN, ..TRANSACTION };
    let planned = deposit(DepositFacts { price: Amount(1), transaction, ..CHEAP });
    assert_eq!(planned, Some(Outlay { deposit: Amount(10_000), ..transaction }));
}
