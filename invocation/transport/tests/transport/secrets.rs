//! Where a secret is sent, and where it never shows.

use axum::{Json, http::StatusCode, response::Redirect};
use base64::prelude::*;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;
use toolbooth_protocol::ToolType;
use toolbooth_transport::{Error, Upstream};
use url::form_urlencoded;

use crate::{
    mcp::relayed,
    script::Script,
    support::{Recorder, SECRET, auth, call, options, record, upstream, with_secret},
};

const OVER_HTTP: [ToolType; 3] = [ToolType::Api, ToolType::Mcp, ToolType::McpSse];

fn keyed(kind: ToolType, url: &str, way: &str) -> Upstream {
    let mut record = record(kind, url);
    record.upstream_auth = auth(way, "x-key");
    with_secret(&record)
}

fn form_encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

#[tokio::test]
async fn each_way_puts_the_key_in_its_place_alone() {
    let server = Recorder::start(|_| StatusCode::UNAUTHORIZED).await;
    for kind in OVER_HTTP {
        for way in ["bearer", "header", "query_param"] {
            call(&keyed(kind, &format!("{}/?v=1", server.url), way), "call", json!({}))
                .await
                .unwrap_err();
            let seen = server.last();
            let header = |name| seen.headers.get(name).map(|value| value.to_str().unwrap());
            let found = [
                ("bearer", header("authorization") == Some(&format!("Bearer {SECRET}"))),
                ("header", header("x-key") == Some(SECRET)),
                ("query_param", seen.target == format!("/?v=1&x-key={}", form_encoded(SECRET))),
            ];
            assert!(found.iter().all(|(place, found)| *found == (*place == way)), "{kind} {way}");
        }
    }
}

#[tokio::test]
async fn a_rest_key_follows_no_redirect_and_nothing_leaves_the_origin() {
    let elsewhere = Recorder::start(|_| "taken").await;
    let target = elsewhere.url.clone();
    let away = Recorder::start(move |_| Redirect::temporary(&target)).await;
    let within = Recorder::start(|seen| match seen.target.as_str() {
        "/final" => Ok("arrived"),
        _ => Err(Redirect::temporary("/final")),
    })
    .await;
    for kind in OVER_HTTP {
        let tools = [
            keyed(kind, &away.url, "header"),
            keyed(ToolType::Api, &within.url, "bearer"),
            upstream(&record(kind, &away.url)),
        ];
        for tool in tools {
            assert_eq!(call(&tool, "call", json!({})).await, Err(Error::Redirected));
        }
    }
    assert!(elsewhere.seen().is_empty() && within.seen().iter().all(|seen| seen.target == "/"));
    let keyless = upstream(&record(ToolType::Api, &within.url));
    assert_eq!(call(&keyless, "call", json!({})).await.unwrap().text(), "arrived");
}

#[tokio::test]
async fn an_sse_server_cannot_send_the_key_to_another_origin() {
    let elsewhere = Recorder::start(|_| StatusCode::ACCEPTED).await;
    let event = format!("event: endpoint\ndata: {}/messages\n\n", elsewhere.url);
    let server =
        Recorder::start(move |_| ([("content-type", "text/event-stream")], event.clone())).await;
    assert_eq!(
        keyed(ToolType::McpSse, &server.url, "bearer").functions().await,
        Err(Error::Redirected)
    );
    assert!(elsewhere.seen().is_empty());
}

#[tokio::test]
async fn an_echo_is_removed_in_every_encoding() {
    let escaped = json!(SECRET).to_string();
    let escaped = &escaped[1..escaped.len() - 1];
    let percent = utf8_percent_encode(SECRET, NON_ALPHANUMERIC).to_string();
    let whole = [
        SECRET.into(),
        form_encoded(SECRET),
        form_encoded(&percent),
        percent.to_lowercase(),
        percent.replace("%2F", "/"),
        escaped.into(),
        escaped.replace('/', "\\/").replace('&', "\\u0026"),
        BASE64_STANDARD.encode(SECRET),
    ];
    let (_, url) = Script::start().await;
    let tool = keyed(ToolType::Mcp, &format!("{url}/mcp"), "bearer");
    let echo = async |text| relayed(&tool, "echo", text, json!({})).await.0;
    for form in &whole {
        assert_eq!(echo(form).await, "[redacted]", "{form}");
    }
    let inside =
        ["a:", "ab:", "Bearer "].map(|before| BASE64_URL_SAFE.encode(format!("{before}{SECRET}!")));
    for form in &inside {
        let left = echo(form).await.as_str().unwrap().replace("[redacted]", "");
        assert!(left.len() + SECRET.len() < form.len(), "{left}");
    }
    assert_eq!(echo("k3y and more").await, "k3y and more");

    let heard = relayed(&tool, "say", SECRET, json!({})).await.1;
    assert_eq!(heard, ["progress \"[redacted]\"", "log \"[redacted]\""]);
    let refusal =
        call(&tool, "refuse", json!({ "text": format!("bad {SECRET} at {url}/mcp?x") })).await;
    assert!(refusal.unwrap_err().to_string().ends_with("bad [redacted] at [upstream]"));
}

#[tokio::test]
async fn a_service_that_echoes_its_key_shows_none_of_it() {
    let server = Recorder::start(|seen| match seen.target.starts_with("/fail") {
        // The limit of a quote falls inside the secret.
        true => Err((StatusCode::FORBIDDEN, format!("{}{SECRET}", "x".repeat(500)))),
        false => Ok(Json(json!({ SECRET: [SECRET], "url": seen.target }))),
    })
    .await;
    let output =
        call(&keyed(ToolType::Api, &server.url, "query_param"), "call", json!({})).await.unwrap();
    assert_eq!(
        output.0["structuredContent"],
        json!({ "[redacted]": ["[redacted]"], "url": "/?x-key=[redacted]" })
    );
    let failing = keyed(ToolType::Api, &format!("{}/fail", server.url), "bearer");
    let error = call(&failing, "call", json!({})).await.unwrap_err();
    let options = options(|options| options.secret = Some(SECRET.into()));
    assert!(!format!("{output:?} {error} {error:?} {failing:?} {options:?}").contains("k3y"));

    let in_url = upstream(&record(ToolType::Api, &format!("{}/?api_key=in-the-url", server.url)));
    assert!(!call(&in_url, "call", json!({})).await.unwrap().text().contains("in-the-url"));
}

#[tokio::test]
async fn no_error_names_the_upstreams_address() {
    // Bound, so that no other test gets the port, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}/private", socket.local_addr().unwrap());
    for kind in OVER_HTTP {
        let error = keyed(kind, &url, "query_param").functions().await.unwrap_err();
        assert_eq!(error, Error::Unreachable("connection refused".into()));
    }
}

#[test]
fn a_secret_that_cannot_be_sent_is_refused_unquoted() {
    let mut record = record(ToolType::Api, "http://127.0.0.1/");
    record.upstream_auth = auth("header", "x-key");
    for secret in ["", "k3y\r\nHost: other", &"k3y".repeat(3000)] {
        let error =
            Upstream::new(&record, options(|it| it.secret = Some(secret.into()))).unwrap_err();
        assert!(error.name() == "InvalidUpstream" && !error.to_string().contains("k3y"));
    }
    let longest = "k3y/+-_.".repeat(1024);
    Upstream::new(&record, options(|it| it.secret = Some(longest.into()))).unwrap();
}
