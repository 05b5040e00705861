//! What a REST service answers, as a caller gets it.

use axum::{http::StatusCode, response::IntoResponse};
use serde_json::json;
use toolbooth_protocol::{Amount, ToolType};
use toolbooth_transport::{Error, Output, Upstream};

use crate::support::{Recorder, SECRET, auth, call, options, record};

const LIMIT: usize = 1000;

fn keyed(url: &str) -> Upstream {
    let mut record = record(ToolType::Api, url);
    record.upstream_auth = auth("query_param", "key");
    let options = options(|it| (it.secret, it.reply_bytes) = (Some(SECRET.into()), LIMIT));
    Upstream::new(&record, options).unwrap()
}

async fn reply(
    header: (&'static str, &'static str),
    body: impl Into<Vec<u8>>,
) -> Result<Output, Error> {
    let body = body.into();
    let server = Recorder::start(move |_| ([header], body.clone())).await;
    call(&keyed(&server.url), "call", json!({})).await
}

fn gzip(data: &[u8]) -> Vec<u8> {
    let step = |crc: u32, _| (crc >> 1) ^ (0xedb8_8320 * (crc & 1));
    let crc = !data.iter().fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), step));
    let deflated = miniz_oxide::deflate::compress_to_vec(data, 6);
    [
        &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff],
        &deflated[..],
        &crc.to_le_bytes(),
        &(data.len() as u32).to_le_bytes(),
    ]
    .concat()
}

#[tokio::test]
async fn a_compressed_reply_is_inflated_scrubbed_and_held_to_the_limit() {
    let text = format!("for {SECRET}");
    let zlib = miniz_oxide::deflate::compress_to_vec_zlib(text.as_bytes(), 6);
    for (coding, body) in [("gzip", gzip(text.as_bytes())), ("deflate", zlib)] {
        assert_eq!(
            reply(("content-encoding", coding), body).await.unwrap().text(),
            "for [redacted]"
        );
    }
    let large = gzip(&[b'x'; LIMIT + 1]);
    assert_eq!(reply(("content-encoding", "gzip"), large).await, Err(Error::ReplyTooLarge(LIMIT)));
    assert!(reply(("content-encoding", "gzip"), "not gzip").await.is_err());
    assert_eq!(
        reply(("content-encoding", "compress"), "?").await.unwrap_err().name(),
        "MalformedReply"
    );
}

#[tokio::test]
async fn text_is_read_in_its_own_charset_and_a_file_stays_a_file() {
    let typed =
        async |media_type, body: &[u8]| reply(("content-type", media_type), body).await.unwrap();
    assert_eq!(typed("text/plain; charset=ISO-8859-1", b"caf\xe9").await.text(), "café");
    assert_eq!(typed("text/csv", b"\xff\xfea\0").await.text(), "a");
    let broken = typed(
        "application/json",
        b"{\"a\": \"\xff\", \"b\": \"\\ud83d \\\\ud83d \\ud83d\\ude00\"}",
    )
    .await;
    assert_eq!(
        broken.0["structuredContent"],
        json!({ "a": "\u{fffd}", "b": "\u{fffd} \\ud83d 😀" })
    );

    let file =
        json!({ "uri": "toolbooth:reply", "mimeType": "application/pdf", "blob": "JVBERg==" });
    assert_eq!(
        typed("application/pdf", b"%PDF").await.0["content"],
        json!([{ "type": "resource", "resource": file }])
    );
    assert_eq!(typed("image/svg+xml", b"<svg/>").await.text(), "<svg/>");
}

#[tokio::test]
async fn location_link_and_retry_after_are_passed_on_without_the_private_origin() {
    let server = Recorder::start(|seen| {
        let own = format!("http://{}{}", seen.headers["host"].to_str().unwrap(), seen.target);
        let link = format!(r#"<{own}&page=2>; rel="next", <https://docs.example/a>; rel="help""#);
        let location = "http://orders.internal:8080/orders/7".to_owned();
        (StatusCode::CREATED, [("location", location), ("link", link), ("retry-after", "5".into())])
    })
    .await;
    let output =
        call(&keyed(&format!("{}/orders?tenant=a", server.url)), "call", json!({})).await.unwrap();
    let link = r#"</orders?page=2>; rel="next", <https://docs.example/a>; rel="help""#;
    assert_eq!(
        output.0["_meta"]["toolbooth/headers"],
        json!({ "location": "/orders/7", "link": link, "retry-after": "5" })
    );
    let first = "The service answered 201 Created, with no content.";
    assert_eq!(
        output.text(),
        format!("{first}\nLocation: /orders/7\nLink: {link}\nRetry-After: 5")
    );

    let busy = Recorder::start(|_| (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "30")])).await;
    let error = call(&keyed(&busy.url), "call", json!({})).await.unwrap_err();
    assert!(error.retry_after() == Some("30") && error.to_string().ends_with("Retry-After: 30"));
}

#[tokio::test]
async fn a_303_is_followed_within_the_origin_and_else_handed_over() {
    let server = Recorder::start(|seen| {
        let see = |place| (StatusCode::SEE_OTHER, [("location", place)]).into_response();
        match seen.target.split('?').next().unwrap() {
            "/jobs" => see("/jobs/1"),
            "/export" => see("https://files.example/1?sig=abc"),
            "/loop" => see("/loop"),
            _ => "done".into_response(),
        }
    })
    .await;
    let get = async |path| call(&keyed(&format!("{}/{path}", server.url)), "call", json!({})).await;
    assert_eq!(get("jobs").await.unwrap().text(), "done");
    let followed = server.last();
    assert!(
        followed.method == "GET"
            && followed.target.starts_with("/jobs/1?key=")
            && followed.body.is_empty()
    );
    assert!(
        get("export").await.unwrap().text().ends_with("Location: https://files.example/1?sig=abc")
    );
    assert_eq!(get("loop").await, Err(Error::Redirected));
}

#[tokio::test]
async fn a_service_names_a_call_s_charge_in_a_header() {
    for (value, charge) in [("250", Some(Amount(250))), ("0.25", None), ("-1", None)] {
        let mut output = reply(("toolbooth-charge", value), "done").await.unwrap();
        assert_eq!(output.take_charge(), charge);
        assert_eq!(output, Output::from_text("done"));
    }
}
