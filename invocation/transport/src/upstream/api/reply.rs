//! An HTTP reply as an MCP result.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use encoding_rs::{Encoding, UTF_8};
use regex::{Captures, Regex};
use reqwest::{
    Response, StatusCode,
    header::{HeaderName, LINK, LOCATION, RETRY_AFTER},
};
use serde_json::{Map, Value, json};
use url::{Position, Url};

use super::route::BINARY;
use crate::{
    error::Error,
    output::Output,
    upstream::{
        client::{content_type, essence, is_textual},
        endpoint::Endpoint,
        json,
        keys::retain_query,
    },
};

/// The key of a result's `_meta` that holds the headers.
const META_KEY: &str = "toolbooth/headers";
/// The header in which a metered service names a call's charge, in atto-tokens.
const CHARGE_HEADER: &str = "toolbooth-charge";

/// A link's target, or its `anchor`.
static LINK_URL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(<|anchor=")([^<>"]*)"#).expect("it is valid"));

/// The headers that are part of an answer. A URL that `is_own` loses its origin, and the
/// parameters that the gateway adds.
pub(super) fn passed_on(
    response: &Response,
    endpoint: &Endpoint,
    is_own: impl Fn(&Url) -> bool,
) -> Vec<(&'static str, String)> {
    let is_fixed = |name: &str| {
        endpoint.keys.has_query(name) || endpoint.url.query_pairs().any(|(own, _)| own == name)
    };
    let shown = |reference: &str| match response.url().join(reference.trim()) {
        Ok(mut url) if is_own(&url) => {
            retain_query(&mut url, |name| !is_fixed(name));
            url[Position::BeforePath..].to_owned()
        }
        Ok(url) => url.into(),
        Err(_) => String::new(),
    };
    let values = |name: HeaderName| {
        let all = response.headers().get_all(name).into_iter();
        Vec::from_iter(all.map(|value| String::from_utf8_lossy(value.as_bytes()))).join(", ")
    };
    let link = |found: &Captures| format!("{}{}", &found[1], shown(&found[2]));
    let location = Some(values(LOCATION)).filter(|it| !it.is_empty()).map(|it| shown(&it));
    let headers = [
        ("Location", location.unwrap_or_default()),
        ("Link", LINK_URL.replace_all(&values(LINK), link).into_owned()),
        ("Retry-After", values(RETRY_AFTER)),
    ];
    let given = headers.into_iter().filter(|(_, value)| !value.is_empty());
    given.map(|(name, value)| (name, endpoint.scrubber.text(&value).into_owned())).collect()
}

/// The result for a success, with `headers` both in `_meta` and, for a model to read, as text.
pub(super) async fn output(
    endpoint: &Endpoint,
    response: Response,
    has_body: bool,
    takes_page: bool,
    headers: Vec<(&str, String)>,
) -> Result<Output, Error> {
    let (status, content_type) = (response.status(), content_type(&response).to_owned());
    let charge =
        response.headers().get(CHARGE_HEADER).and_then(|it| it.to_str().ok()?.parse().ok());
    let body = match has_body && !matches!(status, StatusCode::NO_CONTENT | StatusCode::SEE_OTHER) {
        true => endpoint.body(response).await?,
        false => Vec::new(),
    };
    if !takes_page && essence(&content_type) == "text/html" && is_page(&body) {
        return Err(Error::Malformed("it is a web page, which its API does not describe"));
    }
    // Model providers refuse a block of empty text.
    let mut output = match body.is_empty() {
        true => Output::from_text(format!("The service answered {status}, with no content.")),
        false => content(endpoint, &content_type, &body),
    };
    if !headers.is_empty() {
        let lines = Vec::from_iter(headers.iter().map(|(name, value)| format!("{name}: {value}")));
        let blocks = output.0["content"].as_array_mut().expect("it was made with one block");
        blocks.push(json!({ "type": "text", "text": lines.join("\n") }));
        let named = headers.into_iter().map(|(name, value)| (name.to_lowercase(), value.into()));
        output.0.insert("_meta".into(), json!({ META_KEY: Map::from_iter(named) }));
    }
    Ok(charge.into_iter().fold(output, Output::with_charge))
}

/// Some servers call all that they send HTML, so the text decides.
fn is_page(body: &[u8]) -> bool {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii_start();
    ["<!doctype html", "<html"].iter().any(|start| {
        body.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start.as_bytes()))
    })
}

fn content(endpoint: &Endpoint, content_type: &str, body: &[u8]) -> Output {
    let (scrubber, media_type) = (&endpoint.scrubber, essence(content_type));
    let (kind, _) = media_type.split_once('/').unwrap_or_default();
    let is_file = matches!(kind, "image" | "audio" | "video") || media_type == "application/pdf";
    let reads_as_text = || str::from_utf8(body).is_ok_and(|text| !text.contains('\0'));

    if is_textual(&media_type) || !is_file && reads_as_text() {
        let parsed = content_type.parse::<mime::Mime>().ok();
        let charset = parsed.as_ref().and_then(|parsed| parsed.get_param(mime::CHARSET));
        let encoding = charset.and_then(|name| Encoding::for_label(name.as_str().as_bytes()));
        let (text, ..) = encoding.unwrap_or(UTF_8).decode(body);
        // The text stays as it came, since parsing can round a number.
        let mut output = Output::from_text(scrubber.text(&text));
        if let Some(mut object @ Value::Object(_)) = json::parse(&text) {
            scrubber.value(&mut object);
            output.0.insert("structuredContent".into(), object);
        }
        return output;
    }
    let data = BASE64_STANDARD.encode(body);
    let mut block = match kind {
        "image" | "audio" => json!({ "type": kind, "mimeType": media_type, "data": data }),
        _ => {
            let media_type = if kind.is_empty() { BINARY } else { &media_type };
            let resource =
                json!({ "uri": "toolbooth:reply", "mimeType": media_type, "blob": data });
            json!({ "type": "resource", "resource": resource })
        }
    };
    scrubber.value(&mut block);
    Output::from_block(block)
}
