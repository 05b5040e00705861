//! The JSON of the x402 messages, which other people's clients read.

use serde_json::json;
use toolbooth_protocol::{
    Address, Amount, ChannelId, Hash, Revision, Signature, SignedVoucher, ToolId, Voucher,
};
use toolbooth_transport::{
    Code,
    x402::{PaymentRequired, Proof, Secret, Settlement, Terms, cheque_limit, least_bond},
};

#[test]
fn demands_and_payments_have_their_documented_form() {
    let (genesis, contract, tool) = (Hash([0xab; 32]), Address([1; 20]), ToolId::random());
    let terms = Terms::new(genesis, contract, tool, Revision(3), Amount(250));
    let offer = |scheme, extra| {
        json!({
            "scheme": scheme, "network": format!("polkadot:{}", "ab".repeat(16)), "amount": "250",
            "asset": "native", "payTo": contract, "maxTimeoutSeconds": 300, "extra": extra,
        })
    };
    let by_voucher = offer("batch-settlement", json!({ "tool": tool, "revision": 3 }));
    let direct = offer("exact", json!({ "tool": tool, "revision": 3, "paymentFlow": "upfront" }));
    let demand = json!({
        "x402Version": 2,
        "error": "pay",
        "resource": { "url": "/call", "mimeType": "application/json" },
        "accepts": [by_voucher, direct],
    });
    assert_eq!(terms.required("/call", true, "pay"), demand);
    let read: PaymentRequired = serde_json::from_value(demand).unwrap();
    assert_eq!(read, terms.payment_required("/call", true, "pay"));

    let (secret, signature, channel) = (Secret::from([7; 32]), Signature([9; 64]), ChannelId(4));
    let (revision, amount) = (Revision(3), Amount(500));
    let voucher = Voucher { channel, revision, amount, calls: 2, memo: secret.memo() };
    for (proof, accepted, payload) in [
        (
            Proof::Direct { block: 5, sequence: 6, secret },
            direct,
            json!({ "block": 5, "sequence": 6, "secret": secret }),
        ),
        (
            Proof::Channel { voucher: SignedVoucher { voucher, signature }, secret },
            by_voucher,
            json!({
                "channel": channel, "revision": 3, "amount": "500", "calls": 2,
                "signature": signature, "secret": secret,
            }),
        ),
    ] {
        let payment = json!({ "x402Version": 2, "accepted": accepted, "payload": payload });
        assert_eq!(terms.payment(&proof), payment);
        assert_eq!(Proof::from_payment(&payment, genesis).unwrap(), proof);
    }
}

#[test]
fn amounts_are_sent_in_the_asset_s_own_unit_and_a_voucher_s_charge_is_named() {
    let (genesis, payer, unit) = (Hash([0xab; 32]), Address([2; 20]), Amount(10u128.pow(12)));
    let cents = |cents: u128| Amount(cents * Amount::TOKEN.0 / 100);
    let terms = Terms::new(genesis, Address([1; 20]), ToolId::random(), Revision(1), cents(25))
        .in_unit(unit)
        .for_function(cents(1))
        .with_cheque_limit(Some(cents(500)))
        .with_least_bond(Some(cents(50)));
    let demand = terms.required("/call", false, "");
    let (offer, extra) = (&demand["accepts"][1], &demand["accepts"][1]["extra"]);
    assert_eq!(
        json!([offer["amount"], extra["price"], extra["limit"], extra["leastBond"]]),
        json!(["250000", "10000", "5000000", "500000"])
    );
    let read = [cheque_limit(&demand), least_bond(&demand), Some(Amount(u128::MAX))];
    let read = read.map(|units| terms.read_amount(units.unwrap()));
    assert_eq!(read, [Some(cents(500)), Some(cents(50)), None]);

    let (secret, channel, revision) = (Secret::from([7; 32]), ChannelId(4), Revision(1));
    let voucher = Voucher { channel, revision, amount: cents(25), calls: 1, memo: secret.memo() };
    let voucher = SignedVoucher { voucher, signature: Signature([9; 64]) };
    let proof = Proof::Channel { voucher, secret };
    let charged =
        json!(Settlement::charged(genesis, payer, cents(1), None).for_payer(&proof, unit));
    assert_eq!(charged["amount"], "10000");
    assert_eq!(charged["extra"]["commitmentId"], format!("channel:4:{}", secret.memo()));
    assert_eq!(Settlement::unspent(genesis, Code::Busy).for_payer(&proof, unit).extra, None);
}
