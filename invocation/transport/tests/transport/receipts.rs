//! A receipt proves one charge for one answer, and nothing else.

use serde_json::{Map, Value, json};
use toolbooth_protocol::{Address, Amount, Hash, Revision, ToolId};
use toolbooth_transport::{
    Output,
    x402::{Receipt, ReceiptSigner, Settlement, answer_hash, request_hash},
};

const GENESIS: Hash = Hash([0xab; 32]);
const CONTRACT: Address = Address([1; 20]);
const PAYER: Address = Address([2; 20]);
const TOOL: ToolId = ToolId([3; 16]);

fn object(value: Value) -> Map<String, Value> {
    value.as_object().unwrap().clone()
}

#[test]
fn each_difference_is_named() {
    let (arguments, answer) = (object(json!({ "n": 1 })), Output::from_text("yes"));
    let receipt = Receipt {
        version: Receipt::VERSION,
        network: format!("polkadot:{}", "ab".repeat(16)),
        resource_url: "https://pay.example/f".into(),
        payer: PAYER,
        issued_at: 7,
        transaction: None,
        pay_to: CONTRACT,
        tool: TOOL,
        revision: Revision(2),
        function: "f".into(),
        amount: Amount(250),
        request_hash: request_hash(TOOL, "f", &arguments),
        answer_hash: answer_hash(&answer),
    };
    let (signer, other) = (ReceiptSigner::new(&[4; 32]), ReceiptSigner::new(&[5; 32]));
    let (jws, key) = (signer.sign(&receipt), signer.key());
    assert_eq!(Receipt::verify(&jws, key).as_ref(), Ok(&receipt));
    receipt.check_request(TOOL, "f", &object(json!({ "n": 1.0 }))).unwrap();

    let cheaper = signer.sign(&Receipt { amount: Amount(1), ..receipt.clone() });
    let forged = [cheaper.rsplit_once('.').unwrap().0, jws.rsplit_once('.').unwrap().1].join(".");
    let verify = |jws: &str| Receipt::verify(jws, key).map(drop);
    for (outcome, name) in [
        (verify(&other.sign(&receipt)), "OtherKey"),
        (verify(&forged), "BadSignature"),
        (verify(&jws[..jws.len() - 4]), "BadSignature"),
        (verify(""), "MalformedReceipt"),
        (verify(&format!("{jws}.")), "MalformedReceipt"),
        (receipt.check_registry(Hash([0; 32]), CONTRACT), "OtherRegistry"),
        (receipt.check_registry(GENESIS, PAYER), "OtherRegistry"),
        (receipt.check_request(TOOL, "g", &arguments), "OtherRequest"),
        (receipt.check_request(TOOL, "f", &object(json!({ "n": 2 }))), "OtherRequest"),
        (receipt.check_answer(&Output::from_text("no")), "OtherAnswer"),
        (receipt.check_charge(CONTRACT, Amount(250)), "OtherPayer"),
        (receipt.check_charge(PAYER, Amount(251)), "OtherAmount"),
    ] {
        assert_eq!(outcome.map_err(|error| error.name()), Err(name));
    }
}

#[test]
fn an_answer_s_hash_covers_all_but_its_envelope() {
    let hash = |extra: Value| {
        let mut answer = object(json!({ "content": [] }));
        answer.extend(object(extra));
        answer_hash(&Output(answer))
    };
    let meta = json!({ "x402/payment-response": 1, "io.modelcontextprotocol/related-task": 2 });
    let plain = Hash::keccak(r#"{"content":[]}"#);
    assert_eq!(hash(json!({ "resultType": "complete", "isError": false, "_meta": meta })), plain);
    for own in [
        json!({ "isError": true }),
        json!({ "structuredContent": 0 }),
        json!({ "_meta": { "toolbooth/headers": {} } }),
    ] {
        assert_ne!(hash(own.clone()), plain, "{own}");
    }
}

#[test]
fn a_malformed_extension_hides_no_charge() {
    let mut settlement = Settlement::charged(GENESIS, PAYER, Amount(250), None);
    let mut sent = json!(settlement);
    sent["extensions"] = json!({ "offer-receipt": { "info": [] } });
    assert_eq!(serde_json::from_value::<Settlement>(sent).unwrap(), settlement);
    settlement.receipt = Some("a.b.c".into());
    assert_eq!(serde_json::from_value::<Settlement>(json!(settlement)).unwrap(), settlement);
}
