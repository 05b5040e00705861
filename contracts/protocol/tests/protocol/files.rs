//! Files of records, as people save and type them.

use serde_json::{Value, json};
use toolbooth_protocol::{Amount, FileFormat, Overrides, ToolDefinition, read_records};

const WALLET: &str = "0x9621dde636de098b43efb0fa9b61facfe328f99d";

/// The records in `text`, without the fields that are made up afresh at each reading.
fn read(text: &str, format: FileFormat) -> Vec<ToolDefinition> {
    let drafts = read_records(text, format, &Overrides::default()).unwrap();
    let settle = |mut record: ToolDefinition| {
        (record.tool_id.0, record.created_at, record.last_seen_at) = ([0; 16], 0, 0);
        record
    };
    drafts.into_iter().map(|draft| settle(draft.definition)).collect()
}

fn problems(text: &str, format: FileFormat) -> String {
    let problems = read_records(text, format, &Overrides::default()).unwrap_err();
    problems.iter().map(|problem| format!("{problem}\n")).collect()
}

#[test]
fn every_ordinary_form_of_a_file_gives_the_same_records() {
    let first = json!({
        "name": "天气", "tool_type": "mcp", "endpoint": "https://a.example", "description": "One\nTwo",
        "price_per_call": "5", "creator_wallet": WALLET,
    });
    let second = json!({ "name": "b", "tool_type": "native" });
    let clean = read(&format!("{first}\n{second}\n"), FileFormat::Json);
    assert_eq!((clean.len(), clean[0].price_per_call), (2, Amount(5)));

    let sloppy = json!({
        "Name": " 天气 ", "TOOL_TYPE": "MCP", "endpoint": "https://a.example ", "description": "One\nTwo",
        "price_per_call": 5, "creator_wallet": "5GrwvaEF5zXb26Fz9rcQpDWS57CtERHpNehXCPcNoHGKutQY",
        "status": "Active", "gateway": "", "functions": null,
    });
    for text in [
        format!("\u{feff}{first}\r\n\r\n{second}"),
        format!("\u{feff}{first}\r\n\u{feff}{second}\r\n"),
        format!("\n\n{:#}", json!([first, second])).replace('\n', "\r\n"),
        format!("{sloppy:#}\n{second:#}"),
    ] {
        assert_eq!(read(&text, FileFormat::Json), clean, "{text}");
    }

    let toml = format!(
        "\u{feff}[[tools]]\nname = '天气'\ntool_type = 'mcp'\nendpoint = 'https://a.example'\n\
         description = '''One\nTwo'''\nprice_per_call = 5\ncreator_wallet = '{WALLET}'\n\n\
         [[tools]]\nname = 'b'\ntool_type = 'native'\n"
    );
    assert_eq!(read(&toml.replace('\n', "\r\n"), FileFormat::Toml), clean);
}

#[test]
fn a_price_above_64_bits_is_read_exactly_as_a_number() {
    let text =
        format!(r#"{{"name": "a", "tool_type": "native", "price_per_call": {}}}"#, u128::MAX - 1);

    assert_eq!(read(&text, FileFormat::Json)[0].price_per_call, Amount(u128::MAX - 1));
}

#[test]
fn a_functions_price_is_read_as_a_number_too_and_is_never_dropped_in_silence() {
    let toml = |line: &str| {
        format!(
            "name = 'a'\ntool_type = 'native'\nprice_per_call = 20000000000000001\n\
             [[functions]]\nname = 'f'\ninputSchema = {{}}\n{line}"
        )
    };
    let priced = |price: &str| toml(&format!("_meta = {{ 'toolbooth/price' = {price} }}"));
    let clean = read(&priced("'10000000000000001'"), FileFormat::Toml);
    assert_eq!(clean[0].price_of("f"), Amount(10_000_000_000_000_001));
    assert_eq!(read(&priced("10_000_000_000_000_001"), FileFormat::Toml), clean);
    let json = json!(clean[0]).to_string().replace("\"10000000000000001\"", "10000000000000001");
    assert_eq!(read(&json, FileFormat::Json), clean);
    assert_eq!(read(&priced("0"), FileFormat::Toml)[0].price_of("f"), Amount::ZERO);

    for price in ["0.01", "'0.01'", "-1", "''", "true"] {
        let problem = problems(&priced(price), FileFormat::Toml);
        assert!(problem.contains("functions[0]._meta.toolbooth/price: expected"), "{problem}");
    }
    for (text, warning) in [
        (priced("30000000000000000"), "above the tool's"),
        (toml("price = 5"), "sets no price"),
        (toml("_meta = { 'Toolbooth/Price' = '5' }"), "sets no price"),
    ] {
        let drafts = read_records(&text, FileFormat::Toml, &Overrides::default()).unwrap();
        assert!(drafts[0].warnings.concat().contains(warning), "{text}");
    }
}

#[test]
fn a_command_that_would_publish_a_credential_is_refused() {
    let file = |spec: &str| {
        format!("name = 'a'\ntool_type = 'mcp-stdio'\n[spawn_spec]\ncommand = 'c'\n{spec}")
    };
    for spec in [
        "env = { GITHUB_TOKEN = 'ghp_a1b2c3d4e5f6' }",
        "env = { DB_PASSWORD = 'a1b2' }",
        "env = { DATABASE = 'postgres://me:a1b2@db.example/x' }",
        "args = ['--api-key', 'sk-a1b2c3d4e5f6']",
        "args = ['-e', 'ClientSecret=a1b2c3d4e5f6']",
    ] {
        let problem = problems(&file(spec), FileFormat::Toml);
        assert!(problem.contains("carries a credential") && !problem.contains("a1b2"), "{problem}");
    }
    let harmless = "args = ['--key', './keys/2024.pem', '--no-password', '--fast']\n\
                    env = { SORT_KEY = 'creation_time', API_KEY = '${KEY_1234567}', MAX_TOKENS = '9' }";
    assert_eq!(read(&file(harmless), FileFormat::Toml).len(), 1);
}

#[test]
fn a_bad_field_is_named_with_its_cause() {
    let spawn = |spec: Value| json!({ "tool_type": "mcp-stdio", "spawn_spec": spec });
    let cases = [
        (json!({ "name": null }), "name: is required"),
        (json!({ "name": "a\nb" }), "name: holds a control character"),
        (json!({ "name": "é".repeat(129) }), "name: takes 258 bytes, and the limit is 256"),
        (json!({ "tool_id": "7" }), "tool_id: not a UUID"),
        (json!({ "version": "1.0" }), "version: expected a semantic version"),
        (json!({ "description": "a\0" }), "description: holds a NUL"),
        (json!({ "capabilities": ["a", 1] }), "capabilities[1]: invalid type"),
        (json!({ "creator_did": "me" }), "creator_did: expected did:"),
        (json!({ "price": "5" }), "price: unknown key: did you mean price_per_call?"),
        (json!({ "wallet": WALLET }), "wallet: unknown key: did you mean creator_wallet?"),
        (
            json!({ "price_per_call": 0.25 }),
            "price_per_call: expected a whole number of atto-tokens",
        ),
        (
            json!({ "price_per_call": "0,25" }),
            "price_per_call: expected a whole number of atto-tokens",
        ),
        (json!({ "price_per_call": -1 }), "price_per_call: expected a whole number"),
        (json!({ "price_per_call": "" }), "price_per_call: expected a whole number"),
        (json!({ "creator_wallet": "0x12" }), "creator_wallet: not an address"),
        (json!({ "creator_wallet": "1".repeat(140) }), "creator_wallet: not an address"),
        (json!({ "creator_wallet": vec![7; 32] }), "creator_wallet: a 32-byte Tenzro address"),
        (json!({ "tool_type": "api" }), "endpoint: is required for an api tool"),
        (json!({ "tool_type": "mcp", "endpoint": "file:///etc" }), "endpoint: expected an http"),
        (json!({ "gateway": "https://me:pw@g.example" }), "gateway: carries a credential"),
        (json!({ "tool_type": "mcp-stdio" }), "spawn_spec: is required"),
        (
            spawn(json!({ "command": "x", "timeout": 5 })),
            "spawn_spec.timeout: unknown key: did you mean timeout_secs?",
        ),
        (spawn(json!({ "command": " " })), "spawn_spec.command: is blank"),
        (
            json!({ "upstream_auth": { "kind": "bearer", "sealed_secret_ref": "k" } }),
            "upstream_auth.kind: does not fit",
        ),
        (json!({ "functions": [{ "name": "f" }] }), "functions[0].inputSchema: is required"),
    ];
    for (fields, expected) in cases {
        let mut record = json!({ "name": "a", "tool_type": "native" });
        record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());

        let found = problems(&record.to_string(), FileFormat::Json);
        assert!(
            found.starts_with("record 1") && found.contains(expected),
            "{expected} is not in: {found}"
        );
    }
}

#[test]
fn a_bad_file_is_named_with_its_place() {
    let good = r#"{"name": "a", "tool_type": "native"}"#;
    let twice = r#"{"name": "b", "tool_type": "native", "price_per_call": 1, "Price_Per_Call": 2}"#;
    for (text, expected) in [
        (" \n".into(), "the file: records: there are none"),
        (format!("{good}\n\n{{\"name\": }}"), "record 2 (line 3): invalid JSON"),
        (format!("[\n{good},\n7]"), "record 2 (line 3): record: expected an object"),
        (
            format!("{good}\n{good}"),
            r#"record 2 "a" (line 2): name: repeats that of record 1 "a" (line 1)"#,
        ),
        (twice.into(), "price_per_call: is given twice"),
    ] {
        let found = problems(&text, FileFormat::Json);
        assert!(found.contains(expected), "{expected} is not in: {found}");
    }

    let found = problems("name = 'a'\nkey = 'hunter2", FileFormat::Toml);
    assert!(found.contains("at line 2") && !found.contains("hunter2"), "{found}");
}

#[test]
fn a_slip_in_typing_or_saving_is_named_and_never_makes_a_tool_free() {
    let toml =
        |lines: &str| (format!("name = 'a'\ntool_type = 'native'\n{lines}"), FileFormat::Toml);
    let json = |text: &str| (text.to_owned(), FileFormat::Json);
    let function = "[[functions]]\nname = 'f'\n[functions.inputSchema.properties.price_per_call]\n";
    let cases = [
        (json(r#"{"name": "a", "price_per_call": 0,25}"#), "price_per_call has a comma"),
        (json("{\0}\0"), "it looks like UTF-16"),
        (toml("price_per_call = 0,25"), "at line 3; price_per_call has a comma"),
        (toml("price_per_call = 25000000000000000000"), "at line 3; put the value in quotes"),
        (toml(&format!("creator_wallet = {WALLET}")), "at line 3; put the value in quotes"),
        (toml("price_per_call = nan"), "price_per_call: is no finite number"),
        (
            toml(&format!("{function}price_per_call = '5'")),
            "price_per_call: stands under a [header]",
        ),
        (
            toml(&format!("[spawn_spec.env]\nCreator_Wallet = '{WALLET}'")),
            "Creator_Wallet: stands under a [header]",
        ),
    ];
    for ((text, format), expected) in cases {
        let found = problems(&text, format);
        assert!(found.contains(expected), "{expected} is not in: {found}");
    }

    let (text, format) = toml(&format!("{function}type = 'string'"));
    assert_eq!(read(&text, format)[0].functions.len(), 1, "a parameter may have any name");
}

#[test]
fn overrides_replace_even_what_could_not_be_read() {
    let text = json!({ "name": "a", "tool_type": "native", "price_per_call": 0.5, "creator_wallet": vec![7; 32] });
    let mut overrides = Overrides::default();
    (overrides.price, overrides.wallet) = (Some(Amount(9)), WALLET.parse().ok());

    let record =
        read_records(&text.to_string(), FileFormat::Json, &overrides).unwrap().remove(0).definition;
    assert_eq!((record.price_per_call, record.creator_wallet), (Amount(9), WALLET.parse().ok()));
}
