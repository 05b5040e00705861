//! What makes two calls the same request.

use serde_json::json;
use toolbooth_protocol::Hash;
use toolbooth_transport::x402::canonical_json;

use super::call::Call;

/// The same for any spelling of one request, over HTTP or MCP. It hashes the canonical JSON of
/// `[tool, function, arguments]`.
pub(super) fn request_hash(call: &Call) -> Hash {
    let start = format!("[{},{},", json!(call.tool), json!(call.function));
    Hash::keccak([start.as_bytes(), &canonical_json(&call.arguments)[..], b"]"].concat())
}

/// What ledgers of releases 1 to 3 hold: the same, with every number rounded to a double.
pub(super) fn rounded_hash(call: &Call) -> Option<Hash> {
    let request = (call.tool, &call.function, &call.arguments);
    serde_json_canonicalizer::to_vec(&request).ok().map(Hash::keccak)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::TestRunner};
    use toolbooth_http::MemoryBudget;
    use toolbooth_protocol::ToolId;

    use super::{super::call::Credentials, *};

    fn call(arguments: &str) -> Call {
        let (arguments, memory) = (serde_json::from_str(arguments).unwrap(), MemoryBudget::new(0));
        let credentials = Credentials::default();
        Call::new(ToolId([7; 16]), "f\n\"é".into(), arguments, credentials, None, memory.lease())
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
