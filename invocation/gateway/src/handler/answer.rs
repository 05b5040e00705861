//! What a charge bought, as the ledger keeps it.

use serde::{Deserialize, Serialize};
use toolbooth_http::{Exhausted, json_memory};
use toolbooth_protocol::Hash;
use toolbooth_transport::{Code, Output, Problem, x402::Settlement};

use super::call::{Call, Reply};
use crate::{
    error::Error,
    ledger::Spent,
    receipt::{Sold, Unsigned},
};

#[derive(Serialize, Deserialize)]
pub(super) struct Answer {
    pub(super) output: Output,
    /// Its amount has 18 decimals.
    pub(super) settlement: Settlement,
    /// Whether the request's hash kept every digit. Before release 4 none did.
    #[serde(default)]
    pub(super) exact: bool,
    /// `None` if it was sold without a receipt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) sold: Option<Sold>,
}

impl Answer {
    /// The reply to `call`, whose hash is `request`.
    pub(super) fn into_reply(self, call: &Call, request: Hash) -> Reply {
        let unsigned =
            |sold| Unsigned { sold, tool: call.tool, function: call.function.clone(), request };
        let receipt = self.sold.map(|sold| unsigned(sold).into());
        Reply { outcome: Ok(self.output), settlement: Some(self.settlement), receipt }
    }
}

/// What a spent payment bought, if that was this call.
pub(super) fn stored_reply(
    spent: &Spent,
    request: Hash,
    call: &mut Call,
) -> Result<Reply, Problem> {
    let (stored, refusal) = match spent.answer_to(request) {
        Ok(stored) => (stored, None),
        Err(refusal) => match rounded_hash(call).and_then(|hash| spent.answer_to(hash).ok()) {
            Some(stored) => (stored, Some(refusal)),
            None => return Err(refusal),
        },
    };
    let no_room = |Exhausted| Problem::new(Code::Busy, Exhausted::REASON);
    call.memory.grow(json_memory(stored.as_bytes())).map_err(no_room)?;
    let answer: Answer = serde_json::from_str(&stored).map_err(Error::ledger)?;
    // A rounded hash finds only an answer that was stored under one.
    refusal.filter(|_| answer.exact).map_or_else(|| Ok(answer.into_reply(call, request)), Err)
}

/// What ledgers of releases 1 to 3 hold: the request's hash, with every number rounded to a double.
fn rounded_hash(call: &Call) -> Option<Hash> {
    let request = (call.tool, &call.function, &call.arguments);
    serde_json_canonicalizer::to_vec(&request).ok().map(Hash::keccak)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::TestRunner};
    use serde_json::json;
    use toolbooth_http::MemoryBudget;
    use toolbooth_protocol::ToolId;
    use toolbooth_transport::x402;

    use super::*;

    fn call(arguments: &str) -> Call {
        let (arguments, memory) = (serde_json::from_str(arguments).unwrap(), MemoryBudget::new(0));
        Call::new(ToolId([7; 16]), "f\n\"é".into(), arguments, memory.lease())
    }

    fn request_hash(call: &Call) -> Hash {
        x402::request_hash(call.tool, &call.function, &call.arguments)
    }

    fn hash(number: &str) -> Hash {
        request_hash(&call(&format!(r#"{{"n":[{number}]}}"#)))
    }

    #[test]
    fn numbers_are_the_same_only_if_their_values_are() {
        for (one, other) in [("100", "1.0e2"), ("0", "-0.0"), ("0.0000001", "10E-8")] {
            assert_eq!(hash(one), hash(other), "{one}");
        }
        for (one, other) in [
            ("9007199254740992", "9007199254740993"),
            ("-9007199254740992", "-9007199254740993"),
            ("1152921504606846976", "1152921504606847000"),
            ("18446744073709551614", "18446744073709551615"),
        ] {
            assert_ne!(hash(one), hash(other), "{one}");
        }
        // Without `arbitrary_precision`, each of these pairs reaches the tool as one number.
        let is_kept = |text: &str| text.parse::<serde_json::Number>().unwrap().to_string() == text;
        for (one, other) in
            [("1e30", "1000000000000000000000000000001"), ("1", "1.000000000000000001")]
        {
            assert_eq!(hash(one) != hash(other), is_kept(other), "{one}");
        }
    }

    #[test]
    fn an_ordinary_request_has_the_hash_of_rfc_8785() {
        let keys =
            r#"{"\ue000":3, "a":[{"y":1e2,"x":"\u001f\t/"}, null, true], "\ud800\udc00":{}}"#;
        assert_eq!(Some(request_hash(&call(keys))), rounded_hash(&call(keys)));

        let doubles =
            prop_oneof![prop::num::f64::NORMAL, -1e22..1e22f64, -1e-5..1e-5f64, -1e3..1e3f64];
        TestRunner::new(toolbooth_seeded::cases(500))
            .run(&doubles, |number: f64| {
                let call = call(&json!({ "n": number, "whole": number.trunc() }).to_string());
                prop_assert_eq!(Some(request_hash(&call)), rounded_hash(&call));
                Ok(())
            })
            .unwrap();
    }
}
