use serde_json::{Value, json};

use super::Reader;
use crate::serve::explorer::{functions::EXAMPLE_STEPS, parameters};

fn example(schema: &Value) -> Option<Value> {
    Reader::new(schema, EXAMPLE_STEPS).example().map(Value::Object)
}

fn requiring(argument: Value) -> Value {
    let tree = json!({
        "properties": { "children": { "type": "array", "items": { "$ref": "#/$defs/tree" } } },
        "required": ["children"],
    });
    let unit = json!({ "type": "string", "enum": ["C", "F"] });
    json!({ "properties": { "a": argument }, "required": ["a"], "$defs": { "unit": unit, "tree": tree } })
}

#[test]
fn a_validator_accepts_every_example() {
    let tagged = |tag| json!({ "properties": { "kind": { "const": tag } }, "required": ["kind"] });
    let numbers = json!({ "x": { "type": "integer" }, "y": { "type": "integer" } });
    let mut arguments = vec![
        json!(true),
        json!({ "type": ["null", "boolean"] }),
        json!({ "type": "string", "minLength": 40, "maxLength": 41 }),
        json!({ "type": "string", "maxLength": 2 }),
        json!({ "type": "string", "pattern": "^AS\\d+$" }),
        json!({ "type": "string", "pattern": "^0x[0-9a-fA-F]{40}$" }),
        json!({ "type": "string", "pattern": "^(ab|cd)[A-Z]+-[^a-z]\\.\\w*$", "minLength": 12 }),
        json!({ "type": "integer", "minimum": 1900, "maximum": 2100 }),
        json!({ "type": "integer", "exclusiveMinimum": 10, "multipleOf": 5 }),
        json!({ "type": "integer", "exclusiveMaximum": -3 }),
        json!({ "type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.5 }),
        json!({ "enum": [7, "b"], "type": "string" }),
        json!({ "allOf": [{ "$ref": "#/$defs/unit" }, { "not": { "const": "C" } }] }),
        json!({ "anyOf": [{ "type": "null" }, { "$ref": "#/$defs/unit" }] }),
        json!({ "oneOf": [tagged("circle"), tagged("square")] }),
        json!({ "oneOf": [{ "type": "integer" }, { "type": "number", "maximum": 1, "minimum": 0 }] }),
        json!({ "properties": numbers, "oneOf": [{ "required": ["x"] }, { "required": ["y"] }] }),
        json!({ "properties": numbers, "minProperties": 1, "unevaluatedProperties": false }),
        json!({ "properties": numbers, "required": ["x"], "dependentRequired": { "x": ["y"] } }),
        json!({ "properties": numbers, "if": { "maxProperties": 0 }, "then": { "required": ["y"] } }),
        json!({ "allOf": [tagged("a"), { "properties": numbers, "required": ["y"] }] }),
        json!({ "required": ["any"], "additionalProperties": { "type": "integer" } }),
        json!({ "type": "array", "items": { "type": "string" }, "minItems": 3, "uniqueItems": true }),
        json!({ "type": "array", "items": { "$ref": "#/$defs/unit" }, "minItems": 2, "uniqueItems": true }),
        json!({ "type": "array", "prefixItems": [{ "type": "number" }, { "const": "x" }], "items": false }),
        json!({ "type": "array", "contains": { "const": 4 } }),
        json!({ "$ref": "#/$defs/tree" }),
    ];
    let formats = ["date", "time", "date-time", "duration", "email", "ipv4", "ipv6", "uri", "uuid"];
    arguments.extend(formats.map(|format| json!({ "type": "string", "format": format })));

    for schema in arguments.into_iter().map(requiring) {
        let example = example(&schema).unwrap_or_else(|| panic!("no example of {schema}"));
        let validator = jsonschema::options().should_validate_formats(true).build(&schema).unwrap();
        assert!(validator.is_valid(&example), "{example} does not fit {schema}");
    }
}

#[test]
fn an_example_has_only_what_is_required_and_none_of_the_schemas_own_choosing() {
    let path = json!({ "type": "string", "default": "/", "examples": ["/"] });
    let schema = json!({ "properties": { "path": path, "force": {} }, "required": ["path"] });
    assert_eq!(example(&schema), Some(json!({ "path": "example" })));
    assert_eq!(example(&Value::Null), Some(json!({})));

    let tree = example(&requiring(json!({ "$ref": "#/$defs/tree" })));
    assert_eq!(tree, Some(json!({ "a": { "children": [{ "children": [] }] } })));
}

#[test]
fn there_is_no_example_where_none_is_known_to_fit() {
    for argument in [
        json!(false),
        json!({ "type": "integer", "minimum": 2, "maximum": 1 }),
        json!({ "type": "string", "minLength": 1_000_000_000_u64 }),
        json!({ "type": "string", "pattern": "^(?=.*\\d).{8}$" }),
        json!({ "type": "string", "pattern": "^((a{999}){999}){999}$" }),
        json!({ "$ref": "other.json" }),
        json!({ "$ref": "#" }),
        json!({ "anyOf": [{ "$ref": "#/properties/a" }, { "$ref": "#/properties/a" }] }),
        json!({ "type": "array", "minItems": 200, "items": { "$ref": "#/properties/a" } }),
    ] {
        let schema = requiring(argument);
        assert_eq!(example(&schema), None, "{schema}");
        assert!(!parameters::of(&schema).0.is_empty(), "{schema}");
    }
}

#[test]
fn nested_and_alternative_arguments_are_listed_with_their_bounds() {
    let day = json!({ "type": "string", "format": "date" });
    let stop = json!({ "properties": { "day": day }, "required": ["day"] });
    let schema = json!({
        "allOf": [
            { "properties": { "limit": { "type": "integer", "minimum": 1, "exclusiveMaximum": 50 } } },
            { "properties": { "stops": { "type": "array", "items": stop, "maxItems": 3 } }, "required": ["stops"] },
        ],
        "oneOf": [
            { "properties": { "city": { "type": "string", "pattern": "^\\w+$" } }, "required": ["city"] },
            { "required": ["limit"] },
        ],
    });
    let (all, has_more) = parameters::of(&schema);
    let rows =
        all.iter().map(|it| format!("{}: {}; {}; {:?}", it.name, it.kind, it.need, it.bounds));
    assert_eq!(
        Vec::from_iter(rows),
        [
            r#"stops: array of object; required; ["at most 3 items"]"#,
            r#"stops[].day: string; required; ["in the format date"]"#,
            r#"limit: integer; ; ["at least 1", "below 50"]"#,
            r#"city: string; required in form 1 of 2; ["matching ^\\w+$"]"#,
            r#"limit: integer; required in form 2 of 2; ["at least 1", "below 50"]"#,
        ]
    );
    assert!(!has_more);
}
