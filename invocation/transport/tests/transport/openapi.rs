//! Records from OpenAPI documents, and the requests that their functions make.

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
        ["list_pets", "add", "put_pets_name"]
    );
    assert!(
        warnings[0].starts_with("upload is left out")
            && warnings[1].starts_with("remote is left out")
    );

    let [list, add, put] = [0, 1, 2].map(|index| json!(record.functions[index]));
    assert_eq!([&list, &add].map(|it| &it["annotations"]["readOnlyHint"]), [true, false]);
    assert_eq!(list["inputSchema"]["properties"]["ids"]["type"], "array");
    assert_eq!(list["inputSchema"].get("required"), None);
    let fields = json!({
        "id": { "type": "integer", "readOnly": true },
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
            "GET /v1/pets?tag=a&tag=b+c&ids=1%2C2&limit=5 ",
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
        ("swagger: '2.0'".into(), "not OpenAPI 3"),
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
