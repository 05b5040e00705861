//! Records from OpenAPI documents, and the requests that their functions make.

mod names;
mod spellings;

use axum::http::StatusCode;
use serde_json::{Map, Value, json};
use toolbooth_protocol::Function;
use toolbooth_transport::import::{self, Imported};
use url::Url;

use crate::support::{Recorder, SECRET, auth, call, options, with_secret};

const PETS: &str = include_str!("pets.yaml");

fn pets(base: &str) -> Imported {
    import::openapi(PETS, Some(&format!("{base}/docs/pets.yaml").parse().unwrap()), None, &[])
        .unwrap()
}

fn offline(text: &str, only: &[String]) -> Result<Imported, String> {
    let endpoint: Url = "https://pets.example/".parse().unwrap();
    import::openapi(text, None, Some(&endpoint), only).map_err(|error| error.to_string())
}

#[test]
fn operations_become_functions_with_plain_json_schemas() {
    let Imported { record, warnings, .. } = pets("https://pets.example");
    record.validate_for_registration().unwrap();
    assert_eq!(
        [&record.name, &record.version, &record.endpoint.unwrap()],
        ["Pets", "1.5.0", "https://pets.example/v1"]
    );
    assert_eq!(record.upstream_auth, auth("header", "X-Key"));
    assert_eq!(
        record.functions.iter().map(Function::name).collect::<Vec<_>>(),
        ["list_pets", "add", "put_pets_name", "upload"]
    );
    assert!(
        warnings[0].starts_with("add has a schema whose $ref leads")
            && warnings.last().unwrap().starts_with("remote is left out")
    );

    let [list, add, put] = [0, 1, 2].map(|index| json!(record.functions[index]));
    assert_eq!([&list, &add].map(|it| &it["annotations"]["readOnlyHint"]), [true, false]);
    assert_eq!(list["inputSchema"]["properties"]["ids"]["type"], "array");
    assert_eq!(list["inputSchema"].get("required"), None);
    let fields = json!({
        "name": { "type": ["string", "null"] },
        "example": { "type": "number", "exclusiveMinimum": 0 },
        "mother": { "$ref": "#/$defs/Pet" },
        "loop": {},
    });
    let mut pet = json!({ "type": "object", "required": ["name"], "properties": fields });
    pet["$defs"] = json!({ "Pet": pet });
    assert_eq!(add["inputSchema"], pet);
    assert_eq!(put["inputSchema"]["required"], json!(["name", "body"]));

    let saved = format!("\u{feff}{}", PETS.replace('\n', "\r\n"));
    assert_eq!(offline(&saved, &[]).unwrap().record.functions, record.functions);
}

#[tokio::test]
async fn the_functions_make_the_documented_requests() {
    let server = Recorder::start(|_| "").await;
    let tool = with_secret(&pets(&server.url).record);
    let cases = [
        (
            "list_pets",
            json!({ "tag": ["a", "b c"], "ids": [1, 2], "limit": 5 }),
            "GET /v1/pets?tag=a&tag=b%20c&ids=1,2&limit=5 ",
        ),
        ("add", json!({ "name": "Rex" }), r#"POST /v1/pets {"name":"Rex"}"#),
        (
            "put_pets_name",
            json!({ "name": "Rex", "body": { "name": "R&x" } }),
            "PUT /v1/pets/Rex name=R%26x",
        ),
    ];
    for (name, arguments, expected) in cases {
        call(&tool, name, arguments).await.unwrap();
        let seen = server.last();
        assert_eq!(format!("{} {} {}", seen.method, seen.target, seen.body), expected);
        assert_eq!(seen.headers["x-key"], SECRET);
    }
}

#[test]
fn references_cannot_multiply_and_the_total_is_bounded() {
    let reference = |level: usize| json!({ "$ref": format!("#/components/schemas/L{level}") });
    let level = |n: usize| {
        (format!("L{n}"), json!({ "properties": { "a": reference(n + 1), "b": reference(n + 1) } }))
    };
    let content = json!({ "application/json": { "schema": reference(0) } });
    let operation = json!({ "post": { "requestBody": { "content": content } } });
    let document = json!({
        "openapi": "3.1.0",
        "components": { "schemas": (0..100).map(level).collect::<Map<_, _>>() },
        "paths": (0..100).map(|n| (format!("/p{n}"), operation.clone())).collect::<Value>(),
    });
    assert!(offline(&document.to_string(), &[]).unwrap_err().contains("choose only some"));
    let chosen = offline(&document.to_string(), &["post_p7".into()]).unwrap().record;
    chosen.validate_for_registration().unwrap();
    assert_eq!(chosen.functions[0].0["inputSchema"]["$defs"].as_object().unwrap().len(), 99);
}

#[test]
fn an_unusable_document_says_why() {
    let doubling: String =
        (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let cases = [
        ("swagger: '1.2'".into(), "neither OpenAPI 3 nor Swagger 2"),
        (format!("openapi: 3.0\n#{}", " ".repeat(16 << 20)), "over the limit of 16 MiB"),
        ("{ \"openapi\": ".into(), "malformed"),
        ("openapi: 3.0\npaths: {}".into(), "no operation"),
        (format!("a0: &a0 x\n{doubling}"), "malformed"),
        (format!("{{\"a\":{}", "[".repeat(1000)), "malformed"),
    ];
    for (text, reason) in cases {
        assert!(offline(&text, &[]).unwrap_err().contains(reason), "{reason}");
    }
    assert!(
        import::openapi(PETS, None, None, &[])
            .unwrap_err()
            .to_string()
            .contains("name the endpoint")
    );
}

#[tokio::test]
async fn a_document_gets_the_key_only_if_it_demands_one() {
    let server = Recorder::start(|seen| {
        match seen.target == "/open" || seen.headers.contains_key("x-key") {
            true => Ok(format!("example: {SECRET}")),
            false => Err(StatusCode::UNAUTHORIZED),
        }
    })
    .await;
    let (key, options) = (auth("header", "x-key"), options(|it| it.secret = Some(SECRET.into())));
    for (path, needs_key) in [("open", false), ("closed", true)] {
        let url = format!("{}/{path}", server.url).parse().unwrap();
        assert_eq!(
            import::fetch(&url, key.as_ref(), &options).await.unwrap(),
            "example: [redacted]"
        );
        assert_eq!(server.last().headers.contains_key("x-key"), needs_key);
    }
}

/// The schema of the one argument, `body`, of an operation that takes `schema`.
fn converted(version: &str, schema: Value, schemas: Value) -> Value {
    let body = json!({ "content": { "application/json": { "schema": { "allOf": [schema] } } } });
    let paths = json!({ "/": { "post": { "requestBody": body } } });
    let document =
        json!({ "openapi": version, "paths": paths, "components": { "schemas": schemas } });
    let mut input =
        json!(offline(&document.to_string(), &[]).unwrap().record.functions[0])["inputSchema"]
            .take();
    json!([input["properties"]["body"]["allOf"][0].take(), input["$defs"].take()])
}

#[test]
fn each_way_of_saying_a_schema_becomes_one() {
    let (named, own) =
        (json!({ "$ref": "#/components/schemas/A" }), json!({ "$ref": "#/$defs/A" }));
    let text = json!({ "A": { "type": "string" } });
    let stamp = json!({ "A": { "type": "string", "readOnly": true } });
    let cases = [
        (
            json!({ "type": "string", "nullable": true, "enum": ["air", "sea"] }),
            json!({}),
            json!([{ "type": ["string", "null"], "enum": ["air", "sea", null] }, null]),
        ),
        (
            json!({ "nullable": true, "allOf": [named] }),
            text.clone(),
            json!([{ "anyOf": [{ "allOf": [own] }, { "type": "null" }] }, text]),
        ),
        (json!({ "$ref": named["$ref"], "maxLength": 1 }), text.clone(), json!([own, text])),
        (
            json!({ "allOf": [{ "properties": { "made": named } }, { "required": ["made", "b", "b"] }] }),
            stamp,
            json!([{ "allOf": [{ "properties": {} }, { "required": ["b"] }] }, null]),
        ),
        (
            json!({ "type": "int", "required": true, "examples": { "a": 1 }, "maximum": 5 }),
            json!({}),
            json!([{ "maximum": 5 }, null]),
        ),
    ];
    for (schema, schemas, expected) in cases {
        assert_eq!(converted("3.0.3", schema, schemas), expected);
    }

    let tree = json!([own, { "A": { "items": own } }]);
    for recursive in [
        json!({ "$recursiveAnchor": true, "items": { "$recursiveRef": "#" } }),
        json!({ "$dynamicAnchor": "node", "items": { "$dynamicRef": "#node" } }),
        json!({ "$anchor": "node", "items": { "$ref": "#node" } }),
        json!({ "$id": "https://pets.example/node", "items": { "$ref": "https://pets.example/node" } }),
    ] {
        assert_eq!(converted("3.1.0", named.clone(), json!({ "A": recursive })), tree);
    }
    let inner = json!({ "items": { "$ref": "#/$defs/B" }, "$defs": { "B": { "const": 1 } } });
    let definitions = converted("3.1.0", named, json!({ "A": inner }))[1].take();
    let target = definitions["A"]["items"]["$ref"].as_str().unwrap().trim_start_matches("#/$defs/");
    assert_eq!(definitions[target], json!({ "const": 1 }));
}

#[test]
fn yaml_may_hold_integers_of_any_size() {
    let document = "openapi: 3.0.3\npaths:\n  /:\n    get:\n      parameters:\n        - name: n\n          \
                    in: query\n          schema: { minimum: -9223372036854775809, maximum: 99999999999999999999 }";
    let record = offline(document, &[]).unwrap().record;
    record.validate_for_registration().unwrap();
    let bounds = &record.functions[0].0["inputSchema"]["properties"]["n"];
    assert_eq!(
        [&bounds["minimum"], &bounds["maximum"]].map(Value::as_f64),
        [Some(-(2_f64.powi(63))), Some(1e20)]
    );
}

#[test]
fn what_cannot_be_imported_is_named_with_its_reason() {
    let mixed = json!({ "requestBody": { "content": { "multipart/mixed": {} } } });
    let paths = json!({
        "/a": { "get": {}, "trace": {}, "post": mixed, "put": { "servers": [{ "url": "wss://a.example" }] } },
        "/b": { "$ref": "paths/b.yaml" },
    });
    let warnings =
        offline(&json!({ "openapi": "3.1.0", "paths": paths }).to_string(), &[]).unwrap().warnings;
    let expected =
        [("/b", "$ref"), ("post_a", "multipart"), ("put_a", "server"), ("trace_a", "TRACE")];
    assert_eq!(warnings.len(), expected.len(), "{warnings:?}");
    for (warning, (name, reason)) in warnings.iter().zip(expected) {
        assert!(
            warning.starts_with(&format!("{name} is left out")) && warning.contains(reason),
            "{warning}"
        );
    }
}
