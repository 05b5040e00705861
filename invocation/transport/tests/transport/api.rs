//! REST services.

use axum::{Json, http::StatusCode, response::IntoResponse};
use serde_json::{Value, json};
use toolbooth_protocol::{ToolDefinition, ToolType};
use toolbooth_transport::{Error, Upstream, UpstreamOptions};

use crate::support::{Recorder, auth, call, options, record, upstream};

fn routed(endpoint: &str, route: Value) -> ToolDefinition {
    let function = json!({ "name": "f", "inputSchema": {}, "_meta": { "toolbooth/route": route } });
    let mut record = record(ToolType::Api, endpoint);
    record.functions = vec![serde_json::from_value(function).unwrap()];
    record
}

#[tokio::test]
async fn a_record_without_functions_posts_its_arguments() {
    let server = Recorder::start(|_| Json(json!({ "ratio": 0.5 }))).await;
    let tool = upstream(&record(ToolType::Api, &format!("{}/run", server.url)));
    assert_eq!(tool.functions().await.unwrap()[0].name(), "call");
    assert_eq!(server.last().method, "OPTIONS");

    let output = call(&tool, "call", json!({ "a": 1 })).await.unwrap();
    assert_eq!(
        (&output.0["structuredContent"], output.text()),
        (&json!({ "ratio": 0.5 }), r#"{"ratio":0.5}"#.into())
    );
    let seen = server.last();
    assert_eq!([seen.method, seen.target, seen.body], ["POST", "/run", r#"{"a":1}"#]);
    assert_eq!(call(&tool, "other", json!({})).await, Err(Error::UnknownFunction));
}

#[tokio::test]
async fn arguments_cannot_leave_the_path_or_replace_what_is_fixed() {
    let server = Recorder::start(|_| "").await;
    let places = [("id", "path"), ("key", "query"), ("tenant", "query"), ("x-note", "header")];
    let parameters = places.map(|(name, place)| json!({ "name": name, "in": place }));
    let route = json!({ "method": "GET", "path": "/items/{id}", "parameters": parameters });
    let mut record = routed(&format!("{}/v1/?tenant=a", server.url), route);
    record.upstream_auth = auth("query_param", "key");
    let tool = Upstream::new(&record, options(|it| it.secret = Some("sesame".into()))).unwrap();

    for id in
        ["", ".", "..", "../admin", "a/../..", "..\\a", "%2e%2E", "%252e%252e%252f", "..;x", ".\t."]
    {
        assert_eq!(
            call(&tool, "f", json!({ "id": id })).await.unwrap_err().name(),
            "InvalidArguments",
            "{id}"
        );
    }
    for arguments in [json!({}), json!({ "id": 1, "x-note": "a\r\nHost: b" })] {
        assert_eq!(call(&tool, "f", arguments).await.unwrap_err().name(), "InvalidArguments");
    }
    assert!(server.seen().is_empty());

    call(&tool, "f", json!({ "id": "//b@c/?d#é", "key": "mine", "tenant": "b", "extra": 1 }))
        .await
        .unwrap();
    assert_eq!(server.last().target, "/v1/items/%2F%2Fb%40c%2F%3Fd%23%C3%A9?tenant=a&key=sesame");
}

#[test]
fn a_route_that_could_lead_elsewhere_is_refused() {
    let routes = [
        json!({ "method": "GET", "path": "/../admin" }),
        json!({ "method": "GET", "path": "@example.org/" }),
        json!({ "method": "GET", "path": "/{unknown}" }),
        json!({ "method": "CONNECT", "path": "/" }),
        json!({ "method": "GET", "parameters": [{ "name": "HOST", "in": "header" }] }),
        json!("GET /"),
    ];
    for route in routes {
        let made = Upstream::new(
            &routed("http://127.0.0.1/v1", route.clone()),
            UpstreamOptions::default(),
        );
        assert_eq!(made.unwrap_err().name(), "InvalidUpstream", "{route}");
    }
}

#[tokio::test]
async fn each_kind_of_reply_becomes_a_result_or_a_failure() {
    let server = Recorder::start(|seen| match seen.target.as_str() {
        "/image" => ([("content-type", "image/png")], vec![0xff_u8]).into_response(),
        "/binary" => vec![0xff_u8].into_response(),
        "/list" => "\u{feff}[12345678901234567890123]".into_response(),
        "/empty" => StatusCode::NO_CONTENT.into_response(),
        "/big" => "x".repeat(101).into_response(),
        "/down" => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        _ => (StatusCode::NOT_FOUND, "no\u{1b}[2Jsuch").into_response(),
    })
    .await;
    let at = |path| {
        let record = record(ToolType::Api, &format!("{}/{path}", server.url));
        Upstream::new(&record, options(|options| options.reply_bytes = 100)).unwrap()
    };
    let get = async |path| call(&at(path), "call", json!({})).await;

    let image = json!({ "type": "image", "mimeType": "image/png", "data": "/w==" });
    assert_eq!(get("image").await.unwrap().0["content"], json!([image]));
    assert_eq!(get("binary").await.unwrap().0["content"][0]["resource"]["blob"], "/w==");
    assert_eq!(get("list").await.unwrap().text(), "[12345678901234567890123]");
    assert!(!get("empty").await.unwrap().is_error());
    assert_eq!(get("big").await, Err(Error::ReplyTooLarge(100)));
    assert_eq!(get("other").await, Err(Error::Status { status: 404, detail: "no [2Jsuch".into() }));
    assert!(at("other").functions().await.is_ok() && at("down").functions().await.is_err());
}
