//! Documents as people write them.

use serde_json::json;

use super::offline;

const POST: &str = r#"
openapi: 3.0
info: { title: 2048, version: 1.10 }
paths:
  /parcels:
    POST:
      operationId: 101
      parameters:
        - { name: zip, in: Query, required: yes, schema: { type: string, enum: [10001, 02134, 1.10, 1e3, True, no], default: 1.10 } }
        - { name: 404, in: query, required: "true", schema: { type: Integer, enum: ["1", 2], minimum: "1" } }
        - { name: tags, in: query, required: No, explode: no, schema: &tags { type: array, uniqueItems: yes, example: { name: 1.50 } } }
      requestBody:
        required: on
        content:
          application/json:
            schema:
              additionalProperties: no
              properties:
                version: { type: number, nullable: yes, default: 1.50, required: yes }
                default: { type: string, enum: [2.50], pattern: /^2/ }
                id: { type: string, readOnly: "true" }
                more: { <<: *tags, type: [array, null] }
"#;

#[test]
fn a_scalar_is_read_as_its_place_demands() {
    let record = offline(POST, &[]).unwrap().record;
    assert_eq!(
        [&record.name, &record.version, record.functions[0].name()],
        ["2048", "1.10.0", "101"]
    );
    let example = json!({ "uniqueItems": true, "type": "array" });
    let expected = json!({
        "type": "object",
        "required": ["zip", "404", "version"],
        "additionalProperties": false,
        "properties": {
            "zip": { "type": "string", "enum": ["10001", "02134", "1.10", "1e3", "True", "no"], "default": "1.10" },
            "404": { "type": "integer", "enum": [1, 2], "minimum": 1 },
            "tags": example,
            "version": { "type": ["number", "null"], "default": 1.5 },
            "default": { "type": "string", "enum": ["2.50"], "pattern": "^2" },
            "more": { "uniqueItems": true, "type": ["array", "null"] },
        },
    });
    let function = &record.functions[0].0;
    assert_eq!(function["inputSchema"], expected);
    assert_eq!(function["_meta"]["toolbooth/route"]["parameters"][2]["separator"], ",");

    let unclear = offline(&POST.replace("required: on", "required: maybe"), &[]).unwrap_err();
    assert!(unclear.contains("neither true nor false"), "{unclear}");
}

#[test]
fn empty_yaml_documents_around_the_apis_are_skipped() {
    let expected = offline(POST, &[]).unwrap().record.functions;
    for (before, after) in
        [("---", "---"), ("---\n# Parcels\n---", "---\n# The end\n"), ("", "...\n")]
    {
        let text = format!("{before}{POST}{after}").replace('\n', "\r\n");
        assert_eq!(offline(&text, &[]).unwrap().record.functions, expected);
    }
    assert!(
        offline(&format!("{POST}---{POST}"), &[]).unwrap_err().contains("several YAML documents")
    );
}

#[test]
fn json_and_swagger_are_read_as_leniently() {
    let text = r#"{ "swagger": 2.0, "info": { "version": 2.20 }, "paths": { "/": { "post": { "parameters": [
        { "name": "zip", "in": "formData", "required": "TRUE", "type": "string", "enum": [10001] }
    ] } } } }"#;
    let record = offline(text, &[]).unwrap().record;
    let input = &record.functions[0].0["inputSchema"];
    assert_eq!(
        json!([record.version, input["required"], input["properties"]["zip"]["enum"]]),
        json!(["2.20.0", ["zip"], ["10001"]])
    );
}

#[test]
fn a_version_becomes_the_nearest_semantic_one() {
    for (written, expected) in [
        ("v2", "2.0.0"),
        ("1.02", "1.2.0"),
        ("1.2.3-rc.1", "1.2.3-rc.1"),
        ("1.0-beta", "1.0.0-beta"),
        ("v1beta1", "1.0.0-beta1"),
        ("2024-06-20", "2024.6.20"),
        ("2024-06-20.acacia", "2024.6.20-acacia"),
        ("1.2.3.4", "1.2.3+4"),
        ("latest", "0.1.0"),
    ] {
        let text = POST.replace("version: 1.10", &format!("version: {written}"));
        assert_eq!(offline(&text, &[]).unwrap().record.version, expected);
    }
}
