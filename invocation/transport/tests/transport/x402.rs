//! The JSON of the x402 messages, which other people's clients read.

use serde_json::json;
use toolbooth_protocol::{
    Address, Amount, ChannelId, Hash, Revision, Signature, SignedVoucher, ToolId, Voucher,
};
use toolbooth_transport::x402::{PaymentRequired, Proof, Secret, Terms};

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
