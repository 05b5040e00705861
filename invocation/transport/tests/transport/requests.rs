//! The request that each kind of parameter, body and server of a document comes to.

use axum::response::{Html, IntoResponse, Redirect};
use base64::prelude::*;
use serde_json::{Value, json};
use toolbooth_protocol::{Address, Hash, ToolDefinition};
use toolbooth_transport::{CallOrigin, Error, Upstream, import};

use crate::support::{Recorder, SECRET, Seen, auth, call, options, upstream, with_secret};

/// A tool whose one function, `f`, is `operation`.
fn tool(server: &str, path: &str, mut operation: Value) -> ToolDefinition {
    operation["operationId"] = "f".into();
    let paths = json!({ path: { "post": operation } });
    let document = json!({ "openapi": "3.0.3", "servers": [{ "url": server }], "paths": paths });
    import::openapi(&document.to_string(), None, None, &[]).unwrap().record
}

async fn sent(path: &str, operation: Value, arguments: Value) -> Result<Seen, Error> {
    let server = Recorder::start(|_| "").await;
    call(&upstream(&tool(&server.url, path, operation)), "f", arguments).await?;
    Ok(server.last())
}

fn header(seen: &Seen, name: &str) -> String {
    seen.headers.get(name).map_or("", |value| value.to_str().unwrap()).into()
}

/// The expected texts are for a single value, a list and an object.
#[tokio::test]
async fn every_style_is_written_as_the_specification_has_it() {
    let cases = [
        ("path", "simple", false, ["a%20b", "x,y%2Cz", "k,1,m,2"]),
        ("path", "simple", true, ["a%20b", "x,y%2Cz", "k=1,m=2"]),
        ("path", "label", false, [".a%20b", ".x,y%2Cz", ".k,1,m,2"]),
        ("path", "label", true, [".a%20b", ".x.y%2Cz", ".k=1.m=2"]),
        ("path", "matrix", false, [";p=a%20b", ";p=x,y%2Cz", ";p=k,1,m,2"]),
        ("path", "matrix", true, [";p=a%20b", ";p=x;p=y%2Cz", ";k=1;m=2"]),
        ("query", "form", false, ["p=a%20b", "p=x,y%2Cz", "p=k,1,m,2"]),
        ("query", "form", true, ["p=a%20b", "p=x&p=y%2Cz", "k=1&m=2"]),
        ("query", "spaceDelimited", false, ["p=a%20b", "p=x%20y%2Cz", "p=k%201%20m%202"]),
        ("query", "pipeDelimited", false, ["p=a%20b", "p=x%7Cy%2Cz", "p=k%7C1%7Cm%7C2"]),
        (
            "query",
            "deepObject",
            true,
            ["p=a%20b", "p%5B%5D=x&p%5B%5D=y%2Cz", "p%5Bk%5D=1&p%5Bm%5D=2"],
        ),
        ("header", "simple", false, ["a b", "x,y,z", "k,1,m,2"]),
        ("header", "simple", true, ["a b", "x,y,z", "k=1,m=2"]),
        ("cookie", "form", false, ["p=a%20b", "p=x,y%2Cz", "p=k,1,m,2"]),
        ("cookie", "form", true, ["p=a%20b", "p=x; p=y%2Cz", "k=1; m=2"]),
    ];
    let values = [
        ("string", json!("a b")),
        ("array", json!(["x", "y,z"])),
        ("object", json!({ "k": 1, "m": 2 })),
    ];
    for (place, style, explode, expected) in cases {
        for ((kind, value), expected) in values.iter().zip(expected) {
            let parameter = json!({ "name": "p", "in": place, "style": style, "explode": explode, "schema": { "type": kind } });
            let path = if place == "path" { "/{p}" } else { "/" };
            let seen = sent(path, json!({ "parameters": [parameter] }), json!({ "p": value }))
                .await
                .unwrap();
            let written = match place {
                "header" => header(&seen, "p"),
                "cookie" => header(&seen, "cookie"),
                _ => seen.target.trim_start_matches(['/', '?']).into(),
            };
            assert_eq!(written, expected, "{parameter}");
        }
    }
}

#[tokio::test]
async fn a_query_takes_json_members_reserved_characters_and_its_own_names() {
    let count = json!({ "properties": { "count": { "type": "integer" } } });
    let parameters = json!([
        { "name": "ids", "in": "query", "content": { "application/json": { "schema": {} } } },
        { "name": "paging", "in": "query", "schema": { "allOf": [count] } },
        { "name": "near", "in": "query", "allowReserved": true },
        { "name": "filter[kind]", "in": "query" },
        { "name": "Sent<", "in": "query" },
        { "name": "Sent>", "in": "query" },
        { "name": "extra", "in": "query", "schema": { "type": "object" } },
    ]);
    let operation = json!({ "parameters": parameters });
    let arguments = json!({ "ids": [1, 2], "count": 5, "near": "a/b&c", "filter_kind": "x", "Sent_lt": 1, "Sent_gt": 2 });
    assert_eq!(
        sent("/{id}?v=1#second", operation.clone(), json!({ "id": 7 })).await.unwrap().target,
        "/7?v=1"
    );
    assert_eq!(
        sent("/", operation.clone(), arguments).await.unwrap().target,
        "/?ids=%5B1%2C2%5D&count=5&near=a/b%26c&filter%5Bkind%5D=x&Sent%3C=1&Sent%3E=2"
    );
    let smuggled = sent("/", operation, json!({ "extra": { "Count": "all" } })).await;
    assert_eq!(smuggled.unwrap_err().name(), "InvalidArguments");
}

fn taking(media_type: &str, content: Value) -> Value {
    json!({ "requestBody": { "content": { media_type: content } } })
}

#[tokio::test]
async fn each_kind_of_body_is_sent_as_declared() {
    const FORM: &str = "application/x-www-form-urlencoded";
    let object = json!({ "type": "object" });
    let fields = json!({ "properties": { "a": { "type": "array" }, "b": object, "c[d]": object } });
    let encoding = json!({ "a": { "explode": false }, "c[d]": { "style": "deepObject" } });
    let arguments = json!({ "a": [1, 2], "b": { "k": 1 }, "c_d": { "k": 1 } });
    let binary = json!({ "schema": { "type": "string", "format": "binary" } });
    let cases = [
        (
            FORM,
            json!({ "schema": fields, "encoding": encoding }),
            arguments,
            FORM,
            "a=1,2&b=%7B%22k%22%3A1%7D&c%5Bd%5D%5Bk%5D=1",
        ),
        (
            "application/json",
            json!({ "schema": fields }),
            json!({ "c_d": {} }),
            "application/json",
            r#"{"c[d]":{}}"#,
        ),
        (
            "application/xml",
            json!({ "schema": object }),
            json!({ "body": "<a/>" }),
            "application/xml",
            "<a/>",
        ),
        ("application/pdf", binary.clone(), json!({ "body": "JVBERg" }), "application/pdf", "%PDF"),
        ("image/*", binary, json!({ "body": "data:image/gif;base64,R0lG" }), "image/gif", "GIF"),
    ];
    for (offered, content, arguments, media_type, body) in cases {
        let seen = sent("/", taking(offered, content), arguments).await.unwrap();
        let mut pairs = Vec::from_iter(seen.body.split('&'));
        pairs.sort();
        assert_eq!((&*header(&seen, "content-type"), &*pairs.join("&")), (media_type, body));
    }
}

#[tokio::test]
async fn a_multipart_form_has_a_part_for_each_file_and_field() {
    let files = json!({ "type": "array", "items": { "type": "string", "format": "binary" } });
    let fields =
        json!({ "properties": { "scans": files, "note": {}, "meta": { "type": "object" } } });
    let operation = taking("multipart/form-data", json!({ "schema": fields }));
    let scans = ["b25l", "data:image/png;name=..%2Fa%22.png;base64,dHdv"];
    let seen =
        sent("/", operation.clone(), json!({ "scans": scans, "note": "é", "meta": { "k": 1 } }))
            .await
            .unwrap();
    assert!(header(&seen, "content-type").starts_with("multipart/form-data; boundary="));
    for part in [
        "name=\"scans\"; filename=\"file\"\r\nContent-Type: application/octet-stream\r\n\r\none\r\n",
        "name=\"scans\"; filename=\".._a_.png\"\r\nContent-Type: image/png\r\n\r\ntwo\r\n",
        "name=\"note\"\r\n\r\né\r\n",
        "name=\"meta\"\r\nContent-Type: application/json\r\n\r\n{\"k\":1}\r\n",
    ] {
        assert!(seen.body.contains(part), "{part:?} in {:?}", seen.body);
    }
    for arguments in [json!({ "scans": ["not base64!"] }), json!({ "a\"\r\nb": 1 })] {
        assert_eq!(
            sent("/", operation.clone(), arguments).await.unwrap_err().name(),
            "InvalidArguments"
        );
    }
}

#[tokio::test]
async fn swagger_2_makes_the_same_requests() {
    let server = Recorder::start(|_| "").await;
    let list = |name, format| json!({ "name": name, "in": "query", "type": "array", "collectionFormat": format });
    let document = json!({
        "swagger": "2.0",
        "host": server.url.trim_start_matches("http://"),
        "basePath": "/v2",
        "schemes": ["http"],
        "securityDefinitions": { "key": { "type": "apiKey", "in": "header", "name": "X-Key" } },
        "security": [{ "key": [] }],
        "parameters": { "Pet": { "name": "pet", "in": "body", "schema": { "$ref": "#/definitions/Pet" } } },
        "definitions": { "Pet": { "properties": { "name": { "type": "string", "x-nullable": true } } } },
        "paths": { "/pets": {
            "get": { "parameters": [list("a", json!(null)), list("b", json!("multi")), list("c", json!("tsv"))] },
            "post": { "parameters": [{ "$ref": "#/parameters/Pet" }] },
            "put": { "parameters": [{ "name": "age", "in": "formData", "type": "integer", "required": true }] },
            "patch": { "parameters": [{ "name": "photo", "in": "formData", "type": "file" }] },
        } },
    });
    let record = import::openapi(&document.to_string(), None, None, &[]).unwrap().record;
    assert_eq!(record.upstream_auth, auth("header", "X-Key"));
    assert_eq!(
        record.functions[1].0["inputSchema"]["properties"]["name"]["type"],
        json!(["string", "null"])
    );
    let cases = [
        (
            "get_pets",
            json!({ "a": [1, 2], "b": [1, 2], "c": [1, 2] }),
            "/v2/pets?a=1,2&b=1&b=2&c=1%092",
            "",
        ),
        ("post_pets", json!({ "name": null }), "/v2/pets", r#"{"name":null}"#),
        ("put_pets", json!({ "age": 3 }), "/v2/pets", "age=3"),
        ("patch_pets", json!({ "photo": "b25l" }), "/v2/pets", "filename=\"file\""),
    ];
    for (name, arguments, target, body) in cases {
        call(&upstream(&record), name, arguments).await.unwrap();
        let seen = server.last();
        assert!(seen.target == target && seen.body.contains(body), "{seen:?}");
    }
}

#[tokio::test]
async fn an_operations_own_server_gets_the_key_only_if_it_is_approved() {
    let (main, other) = (Recorder::start(|_| "").await, Recorder::start(|_| "").await);
    let variables = json!({ "version": { "default": "v3" } });
    let served_at = |url: &str| {
        let operation =
            json!({ "servers": [{ "url": format!("{url}/{{version}}"), "variables": variables }] });
        let mut record = tool(&format!("{}/v1", main.url), "/f", operation);
        record.upstream_auth = auth("header", "x-key");
        record
    };
    let mut keyed = options(|options| options.secret = Some(SECRET.into()));
    call(&Upstream::new(&served_at(""), keyed.clone()).unwrap(), "f", json!({})).await.unwrap();
    assert_eq!(
        (main.last().target, header(&main.last(), "x-key")),
        ("/v3/f".into(), SECRET.into())
    );

    let mut record = served_at(&other.url);
    assert_eq!(Upstream::new(&record, keyed.clone()).unwrap_err(), Error::PrivateAddress);
    keyed.servers = import::label_servers(&mut record.functions, |_| true).0;
    assert!(!json!(record.functions).to_string().contains("127.0.0.1"));
    call(&Upstream::new(&record, keyed).unwrap(), "f", json!({})).await.unwrap();
    assert_eq!(
        (other.last().target, header(&other.last(), "x-key")),
        ("/v3/f".into(), SECRET.into())
    );
}

#[tokio::test]
async fn the_payer_and_the_idempotency_key_are_never_the_callers() {
    let (server, names) = (Recorder::start(|_| "").await, ["Idempotency-Key", "Toolbooth-Payer"]);
    let parameters = names.map(|name| json!({ "name": name, "in": "header" }));
    let mut record = tool(&server.url, "/", json!({ "parameters": parameters }));
    assert_eq!(record.functions[0].0["inputSchema"]["properties"], json!({}));
    // An earlier release made arguments of them.
    record.functions[0].0["_meta"]["toolbooth/route"]["parameters"] = json!(parameters);

    let (tool, payer) = (upstream(&record), Address([7; 20]));
    let told = async |origin| {
        let forged = names.iter().map(|name| (name.to_string(), "forged".into()));
        tool.call_from(origin, "f", forged.collect(), None).await.unwrap();
        names.map(|name| header(&server.last(), name))
    };
    let paid = told(CallOrigin::paid(payer, Hash([0; 32]))).await;
    assert_eq!(paid, ["00000000-0000-4000-8000-000000000000".into(), payer.to_string()]);
    let (first, second) = (told(CallOrigin::unpaid()).await, told(CallOrigin::unpaid()).await);
    assert!(first[0] != second[0] && first[0].len() == 36 && first[1].is_empty(), "{first:?}");
}

#[tokio::test]
async fn the_documents_media_types_are_sent_in_full_both_ways() {
    let answering = |types: &[&str]| {
        let content = Value::from_iter(types.iter().map(|it| (*it, json!({}))));
        let failure = json!({ "content": { "application/problem+json": {} } });
        json!({ "responses": { "200": { "content": content }, "404": failure } })
    };
    for (types, expected) in [
        (&["application/vnd.books+json; version=2"][..], "application/vnd.books+json; version=2"),
        (&["text/html", "text/csv", "application/json"], "application/json, text/csv;q=0.9"),
        (&["text/html"], "text/html"),
        (&[], "*/*"),
    ] {
        assert_eq!(
            header(&sent("/", answering(types), json!({})).await.unwrap(), "accept"),
            expected
        );
    }
    let swagger = json!({ "swagger": "2.0", "host": "books.example", "produces": ["text/csv"], "paths": { "/": { "get": {} } } });
    let record = import::openapi(&swagger.to_string(), None, None, &[]).unwrap().record;
    assert_eq!(record.functions[0].0["_meta"]["toolbooth/route"]["accept"], "text/csv");

    let fields = json!({ "schema": { "properties": { "a": {} } } });
    for (media_type, content, arguments, body) in [
        ("application/json; version=2", &fields, json!({ "a": "x" }), r#"{"a":"x"}"#),
        (
            "application/x-www-form-urlencoded; charset=utf-8",
            &fields,
            json!({ "a": "é" }),
            "a=%C3%A9",
        ),
        ("text/plain; charset=ISO-8859-1", &json!({}), json!({ "body": "é!" }), "\u{fffd}!"),
    ] {
        let seen = sent("/", taking(media_type, content.clone()), arguments).await.unwrap();
        assert_eq!((&*header(&seen, "content-type"), &*seen.body), (media_type, body));
    }

    // A login page is no answer, but JSON that is called HTML is one.
    let pages = Recorder::start(|seen| {
        Html(if seen.target == "/login" { "\n<!DOCTYPE html>" } else { "{}" })
    })
    .await;
    let get = async |path| {
        call(&upstream(&tool(&pages.url, path, answering(&["application/json"]))), "f", json!({}))
            .await
    };
    assert_eq!(get("/login").await.unwrap_err().name(), "MalformedReply");
    assert_eq!(get("/other").await.unwrap().text(), "{}");
}

#[tokio::test]
async fn a_request_with_no_body_says_that_its_length_is_zero() {
    let fields = json!({ "schema": { "properties": { "a": {} }, "required": ["a"] } });
    let mut optional = taking("application/json", fields.clone());
    optional["requestBody"]["required"] = false.into();
    for (operation, arguments) in [
        (json!({}), json!({})),
        (optional, json!({})),
        (taking("multipart/form-data", fields), json!({})),
        (taking("text/plain", json!({})), json!({ "body": "" })),
    ] {
        assert_eq!(header(&sent("/", operation, arguments).await.unwrap(), "content-length"), "0");
    }
}

#[tokio::test]
async fn a_key_follows_a_redirect_that_only_adds_a_slash() {
    let server = Recorder::start(|seen| match seen.target.as_str() {
        "/books" => Redirect::temporary("/books/").into_response(),
        _ => seen.body.clone().into_response(),
    })
    .await;
    let mut record = tool(&server.url, "/books", taking("text/plain", json!({})));
    record.upstream_auth = auth("header", "x-key");
    let answer = call(&with_secret(&record), "f", json!({ "body": "Emma" })).await.unwrap();
    assert_eq!((answer.text(), header(&server.last(), "x-key")), ("Emma".into(), SECRET.into()));
}

#[test]
fn what_cannot_be_sent_is_known_before_a_call() {
    let file = json!({ "type": "string", "format": "binary" });
    let mut operation =
        taking("multipart/form-data", json!({ "schema": { "properties": { "scan": file } } }));
    operation["parameters"] =
        json!([{ "name": "q", "in": "query" }, { "name": "note", "in": "header" }]);
    let tool = upstream(&tool("https://books.example", "/{id}", operation));
    let is_refused = |name: &str, value: Value| {
        let mut arguments = json!({ "id": 1 });
        arguments[name] = value;
        let checked = tool.check("f", arguments.as_object().unwrap().iter());
        checked.inspect_err(|error| assert_eq!(error.name(), "InvalidArguments")).is_err()
    };
    for text in [
        "not base64!",
        "scan.png",
        "./scan",
        "~/scan",
        r"C:\scans\one",
        "https://books.example/scan",
        "data:text/plain,one",
        "/etc/passwd",
        "/tmp/report1",
        "/Users/ann/x7Kq2",
        "docs/reports",
        "scans/2024/a",
        "MyScans/page",
        "Makefile",
    ] {
        assert!(is_refused("scan", text.into()), "{text}");
    }
    for text in [
        "b25l",
        "/9j/4AAQSkZJRg==",
        "/9j/4AAQSkZJRgAB",
        "////",
        "AAAAAAAA",
        "aGVs\r\nbG8=",
        "data:;base64,/tmp/report1",
    ] {
        assert!(!is_refused("scan", text.into()), "{text}");
    }
    for number in 0..2000_u32 {
        let text = BASE64_STANDARD.encode(&Hash::keccak(number.to_le_bytes()).0[..18]);
        assert!(!is_refused("scan", text.as_str().into()), "{text}");
    }
    for (name, value) in [
        ("id", json!("..")),
        ("note", json!("a\nb")),
        ("q", json!("a".repeat(40_000))),
        ("q", json!({ "k".repeat(600): 1 })),
        ("q", json!(vec![[0; 0]; 10_001])),
        ("tags", json!(vec![0; 257])),
    ] {
        assert!(is_refused(name, value), "{name}");
    }
}

#[tokio::test]
async fn a_form_may_have_as_many_parts_as_the_limit() {
    let operation =
        taking("multipart/form-data", json!({ "schema": { "properties": { "n": {} } } }));
    let seen = sent("/", operation, json!({ "n": vec![7; 256] })).await.unwrap();
    assert_eq!(seen.body.matches("name=\"n\"").count(), 256);
}
