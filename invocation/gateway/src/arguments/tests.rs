//! Work is counted in steps, so these tests hold whatever the speed of the machine.

use proptest::{prelude::*, sample::select, test_runner::TestRunner};
use serde_json::{Map, Value, json};
use toolbooth_transport::{Code, import};

use super::{COSTLY_CHECKS, JsonSchema, QUICK_STEPS, STEPS, THREADS, check::Verdict, split::split};

fn verdict(schema: &Value, arguments: &Value, steps: u64) -> Verdict {
    assert!(split(schema).is_some(), "it does not compile: {schema}");
    JsonSchema::new(schema.clone()).verdict(arguments, steps)
}

fn complaint(schema: &Value, arguments: &Value) -> String {
    match verdict(schema, arguments, STEPS) {
        Verdict::Invalid(complaint) => complaint,
        other => panic!("{other:?} under {schema}"),
    }
}

fn nested(levels: usize, innermost: Value) -> Value {
    (0..levels).fold(innermost, |inner, _| json!({ "of": [inner], "op": "or" }))
}

/// Each goes down into `of` twice, and so doubles the work with each level unless it remembers.
fn recursive_schemas() -> Vec<Value> {
    let group = |op| {
        let members = json!({ "of": { "items": { "$ref": "#" } }, "op": { "const": op } });
        json!({ "required": ["of"], "properties": members })
    };
    let down = json!({ "properties": { "of": { "items": { "$ref": "#" } }, "op": true } });
    let field = json!({ "field": { "type": "string" } });
    let leaf = json!({ "required": ["field"], "properties": field });
    let either = json!([group("and"), group("or"), leaf]);
    vec![
        json!({ "anyOf": either }),
        json!({ "oneOf": either }),
        json!({ "allOf": [down, down], "properties": field }),
        json!({ "if": down, "then": down, "else": false, "properties": field }),
        json!({ "not": { "not": down }, "dependentSchemas": { "op": down }, "properties": field }),
        json!({ "anyOf": either, "unevaluatedProperties": false }),
        json!({ "properties": {
            "field": field["field"],
            "of": { "contains": { "$ref": "#" }, "unevaluatedItems": { "$ref": "#" } },
        } }),
        json!({ "$schema": "http://json-schema.org/draft-07/schema#", "anyOf": either }),
    ]
}

#[test]
fn recursion_costs_little_whether_or_not_the_arguments_fit() {
    for schema in recursive_schemas() {
        let [good, bad] = [json!("title"), json!(7)].map(|it| nested(60, json!({ "field": it })));
        assert_eq!(verdict(&schema, &good, STEPS / 100), Verdict::Valid, "{schema}");
        assert!(matches!(verdict(&schema, &bad, STEPS / 100), Verdict::Invalid(_)), "{schema}");
    }
}

#[test]
fn a_whole_body_of_ordinary_values_is_within_the_limit() {
    let wide = json!({ "op": "or", "of": vec![json!({ "field": "title" }); 58_000] });
    let email = r"^(?!\.)(?!.*\.\.)[A-Za-z0-9_'+\-.]+@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$";
    let addresses: Value = (0..40_000).map(|n| format!("reader{n}@books.example")).collect();
    for (schema, arguments) in [
        (recursive_schemas().remove(0), wide),
        (json!({ "items": { "pattern": email }, "uniqueItems": true }), addresses),
        (json!({ "pattern": "^[A-Za-z0-9+/]*={0,2}$" }), "QUJD".repeat(250_000).into()),
        (json!({ "pattern": r"^(?!\s*$).+" }), "Some words. ".repeat(80_000).into()),
        (json!({ "items": { "type": "integer", "minimum": 0 } }), vec![0; 500_000].into()),
    ] {
        assert_eq!(verdict(&schema, &arguments, STEPS), Verdict::Valid, "{schema}");
    }
}

#[test]
fn work_that_multiplies_is_stopped() {
    let doubling = |n| json!({ "allOf": vec![json!({ "$ref": format!("#/$defs/{}", n + 1) }); 2] });
    let mut definitions: Map<_, _> = (0..60).map(|n| (n.to_string(), doubling(n))).collect();
    definitions.insert("60".into(), json!({ "type": "integer" }));
    let surveyed =
        (0..25).fold(json!({}), |it, _| json!({ "allOf": [it], "unevaluatedItems": true }));
    let many_keys: Value = (0..3000).map(|n| (format!("{}{n}", "a".repeat(30)), n)).collect();
    let regex = json!({ "$schema": "http://json-schema.org/draft-07/schema#", "format": "regex" });

    for (schema, arguments) in [
        (json!({ "$ref": "#/$defs/0", "$defs": definitions }), json!(1)),
        (surveyed, json!([1])),
        (json!({ "pattern": r"^(?=(a|aa)+\1$)" }), format!("{}b", "a".repeat(60)).into()),
        (
            json!({ "not": { "pattern": r"^(?=(a|aa)+\1$)" } }),
            format!("{}b", "a".repeat(60)).into(),
        ),
        (json!({ "pattern": "^((?=.*z).)*$" }), format!("{}z", "a".repeat(100_000)).into()),
        (json!({ "pattern": "a[ab]{900}c" }), "ab".repeat(500_000).into()),
        (json!({ "patternProperties": { r"^(a|aa)+\1$": true } }), many_keys),
        (regex, r"\cA".repeat(100_000).into()),
        (json!({ "items": { "enum": Vec::from_iter(0..20_000) } }), vec![19_999; 100_000].into()),
    ] {
        assert_eq!(verdict(&schema, &arguments, STEPS / 10), Verdict::TooCostly, "{schema:.200}");
    }
}

#[test]
fn errors_do_not_pile_up() {
    let list = json!({ "additionalProperties": { "items": { "type": "string" } } });
    let arguments = json!({ "k".repeat(500_000): vec![0; 200_000] });
    assert!(complaint(&json!({ "anyOf": [list, list] }), &arguments).contains("anyOf"));

    let in_place = json!({ "anyOf": [{ "items": false }, false], "unevaluatedItems": false });
    assert_eq!(verdict(&in_place, &vec![0; 200_000].into(), STEPS), Verdict::Unexplained);
}

#[test]
fn unique_items_is_linear_and_exact() {
    let schema = json!({ "uniqueItems": true });
    let tree = |n: u32| (0..14).map(|bit| json!(vec![[0; 0]; (n >> bit & 1) as usize])).collect();
    let alike: [Value; 2] =
        [(0..16_000).map::<Value, _>(tree).collect(), (u64::MAX - 50_000..u64::MAX).collect()];
    for items in alike {
        assert_eq!(verdict(&schema, &items, STEPS), Verdict::Valid);
    }
    for text in ["[1, 1.0]", "[0, -0.0]", r#"[{"a": 1, "b": [2]}, {"b": [2.0], "a": 1}]"#] {
        assert!(complaint(&schema, &serde_json::from_str(text).unwrap()).contains("non-unique"));
    }
}

#[test]
fn depth_and_numbers_have_limits() {
    let hop = |n| (n, json!({ "$ref": format!("#/$defs/{}", n + 1) }));
    let mut hops: Map<_, _> = (0..3000).map(hop).map(|(n, it)| (format!("{n}"), it)).collect();
    hops.insert("3000".into(), json!({}));
    let chain = json!({ "not": { "$ref": "#/$defs/0" }, "$defs": hops });
    assert!(complaint(&chain, &json!(1)).contains("limit of 512 subschemas"));

    let down = json!({ "items": { "$ref": "#" } });
    let mut in_place = (0..30).fold(down, |inner, _| json!({ "anyOf": [inner, false] }));
    in_place["unevaluatedItems"] = false.into();
    let arrays = (0..120).fold(json!([]), |inner, _| json!([inner]));
    assert!(complaint(&in_place, &arrays).contains("limit of 512 subschemas"));

    // Only a build with `arbitrary_precision` keeps these numbers as they were written.
    for text in ["1e999".into(), format!("0.{}1", "0".repeat(200))] {
        let is_kept = |number: &Value| number.as_f64().is_none() || number.to_string().len() > 200;
        if let Some(number) = serde_json::from_str(&text).ok().filter(is_kept) {
            assert!(complaint(&json!({ "enum": [1, 2] }), &number).contains("out of range"));
        }
    }
}

#[test]
fn a_complaint_names_the_place_and_quotes_no_value() {
    let schema = json!({
        "properties": { "a/b": { "items": { "$ref": "#/$defs/Code" } } },
        "additionalProperties": false,
        "$defs": { "Code": { "required": ["id"], "properties": { "id": { "pattern": "^x+$" } } } },
    });
    for (arguments, expected) in [
        (json!({ "a/b": [{ "id": "secret" }] }), r#"/a~1b/0/id: value does not match "^x+$""#),
        (json!({ "a/b": [{ "id": "x" }, {}] }), r#"/a~1b/1: "id" is a required property"#),
        (json!({ "c": 1 }), ": Additional properties are not allowed ('c' was unexpected)"),
    ] {
        assert_eq!(complaint(&schema, &arguments), format!("arguments{expected}"));
    }
}

#[test]
fn references_are_followed_as_each_draft_has_them() {
    let text = json!({ "type": "string" });
    let draft = |name| format!("https://json-schema.org/{name}/schema");
    for schema in [
        json!({ "items": { "$ref": "#word" }, "$defs": { "a": { "$anchor": "word", "type": "string" } } }),
        json!({ "items": { "$ref": "#/components/schemas/a" }, "components": { "schemas": { "a": text } } }),
        json!({ "$id": "https://tools.example/a/", "items": { "$ref": "b/c" }, "$defs": {
            "c": { "$id": "b/c", "$ref": "#/$defs/d", "$defs": { "d": text } },
        } }),
        json!({ "$schema": draft("draft-04"), "definitions": { "a": text },
            "items": { "$ref": "#/definitions/a", "maxLength": 0 } }),
        json!({ "$schema": draft("draft-07"), "items": [text], "additionalItems": false }),
        json!({ "$schema": draft("draft/2019-09"), "$recursiveAnchor": true,
            "type": ["array", "string"], "items": { "$recursiveRef": "#" } }),
        json!({ "$dynamicAnchor": "it", "type": ["array", "string"], "items": { "$dynamicRef": "#it" } }),
        json!({ "allOf": [{ "$ref": "#" }], "items": text }),
    ] {
        assert_eq!(verdict(&schema, &json!(["a"]), STEPS), Verdict::Valid, "{schema}");
        assert_ne!(verdict(&schema, &json!([1]), STEPS), Verdict::Valid, "{schema}");
    }
    for unusable in [
        json!({ "$ref": "#/nowhere" }),
        json!({ "$ref": "urn:elsewhere" }),
        json!({ "type": "text" }),
        json!({ "allOf": [{ "$ref": "#" }], "unevaluatedProperties": false }),
    ] {
        assert!(split(&unusable).is_none(), "{unusable}");
    }
}

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn multiples_are_decimal() {
    for (divisor, multiples, others) in [
        (
            "0.01",
            "[16714.83, -19.99, 0, -0.0, 0.07, 1.10, 5, 1e300, 4.35e1]",
            "[0.001, -19.999, 1e-300]",
        ),
        ("0.25", "[0.5, -1.75, 3]", "[0.1, 0.125]"),
        ("1e-8", "[0.00000003, 21000000.12345678]", "[0.000000001]"),
        ("3", "[9007199254740993, -6, 30.0]", "[9007199254740992, 1.5, 1e30]"),
        ("500", "[1000, 0]", "[50, 1200]"),
    ] {
        let schema = json!({ "multipleOf": parsed(divisor) });
        for (values, fit) in [(multiples, true), (others, false)] {
            for value in parsed(values).as_array().unwrap() {
                assert_eq!(
                    verdict(&schema, value, STEPS) == Verdict::Valid,
                    fit,
                    "{value} of {divisor}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_slip_with_one_reading_is_mended_and_any_other_is_refused() {
    let schema = JsonSchema::new(json!({
        "type": "object",
        "properties": {
            "count": { "anyOf": [{ "type": "integer" }, { "enum": ["all"] }] },
            "ratio": { "type": "number" },
            "flag": { "type": "boolean" },
            "text": { "type": "string" },
            "note": { "type": ["string", "null"] },
            "unit": { "enum": ["Metre", "10001", "mb", "MB"] },
            "ids": { "type": "array", "items": { "type": "integer" } },
            "inner": { "$ref": "#" },
            "any": {},
        },
        "additionalProperties": false,
    }));
    let check = async |text| schema.check(parsed(text)).await;
    for (given, meant) in [
        (r#"{"count": 7.0, "ids": [1e2, -3.00]}"#, r#"{"count": 7, "ids": [100, -3]}"#),
        (
            r#"{"count": null, "text": null, "flag": "", "ids": "null", "note": null}"#,
            r#"{"note": null}"#,
        ),
        (
            r#"{"count": " 7", "ratio": "0.5", "flag": "True"}"#,
            r#"{"count": 7, "ratio": 0.5, "flag": true}"#,
        ),
        (
            r#"{"unit": "metre", "inner": {"unit": 10001}}"#,
            r#"{"unit": "Metre", "inner": {"unit": "10001"}}"#,
        ),
        (
            r#"{"ids": "[1, 2.0]", "inner": "{\"ids\": 3}"}"#,
            r#"{"ids": [1, 2], "inner": {"ids": [3]}}"#,
        ),
        (
            r#"{"count": "7.0", "text": "7", "any": "null"}"#,
            r#"{"count": 7, "text": "7", "any": "null"}"#,
        ),
    ] {
        assert_eq!(check(given).await.unwrap(), parsed(meant), "{given}");
    }
    let fitting = r#"{"ratio": 2.0, "any": [7.0, null], "text": "", "note": "null"}"#;
    assert_eq!(check(fitting).await.unwrap(), parsed(fitting));
    let long = json!({ "ids": json!(vec![0; 10_000]).to_string() }).to_string();
    for unclear in [
        r#"{"count": 7.5}"#,
        r#"{"count": "1,000"}"#,
        r#"{"count": true}"#,
        r#"{"text": 7}"#,
        r#"{"flag": 2}"#,
        r#"{"unit": "Mb"}"#,
        r#"{"ids": "1,2"}"#,
        r#"{"ids": [null]}"#,
        r#"{"other": 1}"#,
        &long,
    ] {
        assert_eq!(check(unclear).await.unwrap_err().code, Code::InvalidArguments, "{unclear:.40}");
    }
}

#[test]
fn openapis_own_keywords_decide_what_fits() {
    let reference = |name| json!({ "$ref": format!("#/components/schemas/{name}") });
    let kind = |field: &str| json!({ "properties": { field: { "type": "integer" } } });
    let item = json!({
        "oneOf": [reference("Book"), reference("Film")],
        "discriminator": { "propertyName": "kind", "mapping": { "book": "#/components/schemas/Book" } },
    });
    let fields =
        json!({ "title": { "type": "string" }, "item": item, "cover": { "format": "byte" } });
    let content = json!({ "schema": { "properties": fields, "required": ["item"] } });
    let input = |media_type: &str| {
        let operation = json!({
            "parameters": [{ "name": "all", "in": "query", "allowEmptyValue": true, "schema": { "type": "boolean" } }],
            "requestBody": { "required": false, "content": { media_type: content } },
        });
        let document = json!({
            "openapi": "3.0.3",
            "servers": [{ "url": "https://library.example" }],
            "paths": { "/": { "patch": operation } },
            "components": { "schemas": { "Book": kind("pages"), "Film": kind("minutes") } },
        });
        let record = import::openapi(&document.to_string(), None, None, &[]).unwrap().record;
        record.functions[0].0["inputSchema"].clone()
    };
    let book = json!({ "kind": "book", "pages": 1 });
    for (arguments, fits) in [
        (json!({}), true),
        (json!({ "all": "" }), true),
        (json!({ "title": "Emma" }), false),
        (json!({ "item": book, "cover": "b25l" }), true),
        (json!({ "item": book, "cover": "cover.png" }), false),
        (json!({ "item": { "kind": "book", "pages": "many" } }), false),
        (json!({ "item": { "kind": "Film", "minutes": "many" } }), false),
    ] {
        assert_eq!(
            verdict(&input("application/json"), &arguments, STEPS) == Verdict::Valid,
            fits,
            "{arguments}"
        );
    }
    let cleared = json!({ "item": book, "title": null });
    assert_eq!(verdict(&input("application/merge-patch+json"), &cleared, STEPS), Verdict::Valid);
}

fn values() -> impl Strategy<Value = Value> {
    let leaves = select(vec![json!(null), json!(1), json!(2.5), json!("a"), json!("bc")]);
    leaves.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((select(vec!["a", "b", "cc"]), inner), 0..3)
                .prop_map(Value::from_iter),
        ]
    })
}

fn schemas() -> impl Strategy<Value = Value> {
    let leaves = select(vec![
        json!(true),
        json!(false),
        json!({ "type": ["object", "string"] }),
        json!({ "required": ["a"] }),
        json!({ "enum": [1, "a", []] }),
        json!({ "pattern": "^(?!b)" }),
        json!({ "uniqueItems": true, "minItems": 1 }),
        json!({ "items": { "$ref": "#" } }),
        json!({ "properties": { "b": { "$ref": "#" } } }),
    ]);
    leaves.prop_recursive(3, 16, 3, |inner| {
        let keywords = "allOf anyOf oneOf prefixItems properties patternProperties dependentSchemas \
            if then else not items contains additionalProperties propertyNames unevaluatedItems \
            unevaluatedProperties";
        let keyword = (select(Vec::from_iter(keywords.split_whitespace())), inner.clone(), inner);
        let keyword = keyword.prop_map(|(keyword, one, other)| match keyword {
            "allOf" | "anyOf" | "oneOf" | "prefixItems" => (keyword, json!([one, other])),
            "properties" | "patternProperties" | "dependentSchemas" => {
                (keyword, json!({ "a": one, "c": other }))
            }
            _ => (keyword, one),
        });
        prop::collection::vec(keyword, 1..4).prop_map(Value::from_iter)
    })
}

#[test]
fn the_split_schema_means_what_the_whole_one_does() {
    let mut runner = TestRunner::new(toolbooth_seeded::cases(500));
    let cases = (schemas(), prop::collection::vec(values(), 20));
    let ran = runner.run(&cases, |(schema, values)| {
        let (whole, split) = (jsonschema::validator_for(&schema).unwrap(), JsonSchema::new(schema));
        for value in values {
            let verdict = split.verdict(&value, STEPS);
            prop_assert!(matches!(verdict, Verdict::Valid | Verdict::Invalid(_)), "{value}");
            prop_assert_eq!(verdict == Verdict::Valid, whole.is_valid(&value), "{}", value);
        }
        Ok(())
    });
    ran.unwrap_or_else(|failure| panic!("{failure}"));
}

#[tokio::test]
async fn costly_checks_queue_up_to_a_limit_and_never_delay_a_quick_one() {
    let schema = JsonSchema::new(json!({ "items": { "type": "integer" } }));
    let large = Value::from(vec![0; QUICK_STEPS as usize]);
    let every_thread = THREADS.costly.available_permits() as u32;
    let taken = THREADS.costly.acquire_many(every_thread).await.unwrap();

    let mut checks = tokio::task::JoinSet::new();
    for _ in 0..=COSTLY_CHECKS {
        let (schema, large) = (schema.clone(), large.clone());
        checks.spawn(async move { schema.check(large).await });
    }
    assert_eq!(checks.join_next().await.unwrap().unwrap().unwrap_err().code, Code::Busy);
    assert_eq!(schema.check(json!([1])).await.unwrap(), json!([1]));
    assert_eq!(schema.check(json!(["a"])).await.unwrap_err().code, Code::InvalidArguments);

    drop(taken);
    assert!(checks.join_all().await.into_iter().all(|checked| checked.unwrap() == large));
}
