//! Swagger 2's ways of saying things, as OpenAPI 3 says them.

use serde_json::{Map, Value, json};
use url::Position;

use super::document::{Document, list};
use crate::upstream::{
    essence,
    route::{FORM, JSON, MULTIPART},
};

/// The keys of a parameter that are not its schema's.
const OWN_KEYS: [&str; 5] = ["allowEmptyValue", "collectionFormat", "in", "name", "required"];

pub(super) fn server(document: &Document) -> Value {
    let (root, found_at) = (&document.root, document.found_at.as_ref());
    let base =
        format!("/{}", root["basePath"].as_str().unwrap_or_default().trim_start_matches('/'));
    let found_host = found_at.map(|url| &url[Position::BeforeHost..Position::AfterPort]);
    let Some(host) = root["host"].as_str() else { return json!({ "url": base }) };
    let offers = |scheme: &str| list(&root["schemes"]).any(|offered| offered == scheme);
    let scheme = match found_at {
        _ if offers("https") => "https",
        _ if offers("http") => "http",
        Some(url) if found_host == Some(host) => url.scheme(),
        _ => "https",
    };
    json!({ "url": format!("{scheme}://{host}{base}") })
}

pub(super) fn security_scheme(scheme: &Value) -> Value {
    match scheme["type"].as_str() {
        Some("basic") => json!({ "type": "http", "scheme": "basic" }),
        Some("oauth2") if scheme["flow"] == "application" => {
            json!({ "type": "oauth2", "flows": { "clientCredentials": scheme } })
        }
        _ => scheme.clone(),
    }
}

/// An operation's parameters, and the request body that some of them make up.
pub(super) fn inputs(given: &[Value], consumes: &Value) -> (Vec<Value>, Option<Value>) {
    let at = |place: &'static str| given.iter().filter(move |it| it["in"] == place);
    let parameters =
        given.iter().filter(|it| it["in"] != "body" && it["in"] != "formdata").map(|it| {
            let mut parameter = encoding(it);
            for key in ["name", "in", "required", "allowEmptyValue"] {
                parameter[key] = it[key].clone();
            }
            parameter["schema"] = schema(it);
            parameter
        });

    let consumed = Vec::from_iter(list(consumes).filter_map(Value::as_str));
    let body = at("body").next().map(|body| {
        let types = if consumed.is_empty() { &[JSON][..] } else { &consumed };
        let content = types.iter().map(|kind| (*kind, json!({ "schema": body["schema"] })));
        json!({ "required": body["required"], "content": Value::from_iter(content) })
    });
    let form = at("formdata").next().map(|_| {
        let offered = |kind| consumed.iter().copied().find(|it| essence(it) == kind);
        let only_multipart = offered(MULTIPART).is_some() && offered(FORM).is_none();
        let is_multipart = only_multipart || at("formdata").any(|field| field["type"] == "file");
        let by_name = |describe: fn(&Value) -> Value| {
            let named = at("formdata").filter_map(|it| Some((it["name"].as_str()?, describe(it))));
            Value::from_iter(named)
        };
        let required = at("formdata").filter(|it| it["required"] == true).map(|it| &it["name"]);
        let required = Vec::from_iter(required);
        let fields =
            json!({ "type": "object", "properties": by_name(schema), "required": required });
        let content = json!({ "schema": fields, "encoding": by_name(encoding) });
        let media_type = if is_multipart { MULTIPART } else { offered(FORM).unwrap_or(FORM) };
        json!({ "content": { media_type: content } })
    });
    (parameters.collect(), body.or(form))
}

fn schema(parameter: &Value) -> Value {
    // Documents that mix the two versions have a `schema` here too.
    let keywords = parameter.get("schema").unwrap_or(parameter).as_object().into_iter().flatten();
    let keywords = keywords.filter(|(key, _)| !OWN_KEYS.contains(&key.as_str()));
    Map::from_iter(keywords.map(|(key, value)| (key.clone(), value.clone()))).into()
}

fn encoding(parameter: &Value) -> Value {
    let style = match parameter["collectionFormat"].as_str() {
        _ if parameter["type"] != "array" => return json!({}),
        Some("multi") => return json!({}),
        Some("ssv") => "spaceDelimited",
        Some("tsv") => "tabDelimited",
        Some("pipes") => "pipeDelimited",
        _ => return json!({ "explode": false }),
    };
    json!({ "style": style, "explode": false })
}
