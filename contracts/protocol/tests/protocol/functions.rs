//! Functions on their way to the chain and back.

use miniz_oxide::deflate::compress_to_vec_zlib;
use proptest::prelude::*;
use serde_json::json;
use toolbooth_protocol::{Function, Hash, limits, pack_functions, unpack_functions};

fn parse(json: &str) -> Vec<Function> {
    serde_json::from_str(json).unwrap()
}

fn refusal(bytes: &[u8]) -> String {
    unpack_functions(&compress_to_vec_zlib(bytes, 1), Hash::keccak(bytes)).unwrap_err().to_string()
}

#[test]
fn the_hash_is_of_the_rfc_8785_form() {
    let typed = r#"[ {"name": "\u00e9", "inputSchema": {"minimum": 1.0, "maximum": 1E21, "default": 0.10}} ]"#;
    let canonical = r#"[{"inputSchema":{"default":0.1,"maximum":1e+21,"minimum":1},"name":"é"}]"#;

    let packed = pack_functions(&parse(typed)).unwrap().unwrap();
    assert_eq!(packed.hash, Hash::keccak(canonical));
    assert_eq!(unpack_functions(&packed.parts.concat(), packed.hash), Ok(parse(canonical)));
    assert_eq!(pack_functions(&[]), Ok(None));
}

#[test]
fn a_bad_upload_is_refused_with_its_cause() {
    let good = br#"[{"inputSchema":{},"name":"f"}]"#;
    let compressed = compress_to_vec_zlib(good, 6);
    let unpack = |bytes: &[u8], hash| unpack_functions(bytes, hash).unwrap_err().to_string();
    let deep =
        format!(r#"[{{"inputSchema":{{"a":{}{}}},"name":"f"}}]"#, "[".repeat(62), "]".repeat(62));

    assert!(unpack(&compressed, Hash([0; 32])).contains("do not match"));
    assert!(unpack(&compressed[..compressed.len() / 2], Hash::keccak(good)).contains("incomplete"));
    assert!(refusal(&vec![b' '; 4 * limits::FUNCTIONS_BYTES]).contains("inflate past the limit"));
    assert!(refusal(b"[{").contains("invalid JSON"));
    assert!(refusal(br#"[{"inputSchema":{},"name":"\u0000"}]"#).contains("NUL"));
    assert!(
        refusal(br#"[{"inputSchema":{},"name":"f"},{"inputSchema":{},"name":"f"}]"#)
            .contains("repeats")
    );
    assert!(refusal(deep.as_bytes()).contains("deeper than the limit of 64"));
    assert!(
        refusal(br#"[{"inputSchema":{"maximum":1e999},"name":"f"}]"#).starts_with("functions: ")
    );
}

proptest! {
    #![proptest_config(toolbooth_seeded::cases(200))]

    #[test]
    fn any_text_and_number_come_back_with_the_same_hash(text in "[^\0]{0,40}", number in -1e30..1e30f64) {
        let function = json!([{ "name": "f", "inputSchema": { &text: number }, "x-unknown": [text] }]);
        let packed = pack_functions(&parse(&function.to_string())).unwrap().unwrap();

        let back = unpack_functions(&packed.parts.concat(), packed.hash).unwrap();
        prop_assert_eq!(back[0].0["inputSchema"][&text].as_f64(), Some(number));
        prop_assert_eq!(&back[0].0["x-unknown"][0], &text);
        prop_assert_eq!(pack_functions(&back), Ok(Some(packed)));
    }
}
