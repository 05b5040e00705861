//! How a function's arguments become an HTTP request.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use reqwest::{
    Method, RequestBuilder,
    header::{CONTENT_TYPE, HeaderName, HeaderValue},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use toolbooth_protocol::Function;
use url::{Url, form_urlencoded};

use crate::{error::Error, upstream::endpoint::Endpoint};

/// The key of a function's `_meta` that holds its route.
pub(crate) const META_KEY: &str = "toolbooth/route";
pub(crate) const JSON: &str = "application/json";
pub(crate) const FORM: &str = "application/x-www-form-urlencoded";
pub(crate) const METHODS: [&str; 6] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"];

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// How the names of headers start that frame, route or authenticate a request.
const GUARDED_HEADERS: [&str; 15] = [
    "authorization",
    "connection",
    "content-length",
    "content-type",
    "cookie",
    "expect",
    "forwarded",
    "host",
    "proxy-",
    "transfer-encoding",
    "upgrade",
    "x-forwarded-",
    "x-http-method",
    "x-original-url",
    "x-rewrite-url",
];

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Route {
    pub(crate) method: String,
    /// What follows the endpoint's own path, with `{name}` for each path parameter.
    #[serde(default)]
    pub(crate) path: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) parameters: Vec<Parameter>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) body: Option<Body>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Parameter {
    pub(crate) name: String,
    #[serde(rename = "in")]
    pub(crate) place: Place,
    /// The argument that holds it, where that is not `name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) argument: Option<String>,
    /// Joins a list into one query value. Without it the name repeats.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) separator: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Place {
    Path,
    Query,
    Header,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Body {
    #[serde(rename = "type")]
    pub(crate) media_type: String,
    /// The argument that holds it. Without one, it is all the arguments that are no parameter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) argument: Option<String>,
}

impl Route {
    /// The route of `function`. One that has none POSTs its arguments to the endpoint.
    pub(crate) fn of(function: &Function) -> Result<Self, Error> {
        let Some(route) = function.0.get("_meta").and_then(|meta| meta.get(META_KEY)) else {
            let body = Some(Body { media_type: JSON.into(), argument: None });
            return Ok(Self { method: "POST".into(), path: "".into(), parameters: vec![], body });
        };
        let route = Self::deserialize(route).map_err(|_| "is malformed");
        route.and_then(|route| route.check().map(|()| route)).map_err(|reason| {
            Error::Invalid(format!("the {META_KEY} of function {:?} {reason}", function.name()))
        })
    }

    /// A route may be a stranger's text.
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let rooted = self.path.is_empty() || self.path.starts_with('/');
        let mut unfilled = self.path.clone();
        for Parameter { name, place, .. } in &self.parameters {
            match place {
                Place::Path => unfilled = unfilled.replace(&format!("{{{name}}}"), "x"),
                Place::Header if !may_set_header(name) => return Err("sets a reserved header"),
                _ => {}
            }
        }
        match () {
            _ if !METHODS.contains(&self.method.as_str()) => Err("has an unknown method"),
            _ if !rooted || climbs(&self.path) => Err("has a path that leaves the endpoint"),
            _ if unfilled.contains(['{', '?', '#']) => Err("has a path that cannot be filled in"),
            _ => Ok(()),
        }
    }

    pub(super) fn request(
        &self,
        endpoint: &Endpoint,
        mut arguments: Map<String, Value>,
    ) -> Result<RequestBuilder, Error> {
        let (mut path, mut query, mut headers) = (self.path.clone(), Vec::new(), Vec::new());
        for Parameter { name, place, argument, separator } in &self.parameters {
            let argument = argument.as_ref().unwrap_or(name);
            let invalid = |reason| Error::InvalidArguments(format!("{argument:?} {reason}"));
            match (place, arguments.remove(argument).unwrap_or_default()) {
                (Place::Path, Value::Null) => return Err(invalid("is required")),
                (_, Value::Null) => {}
                (Place::Path, value) => {
                    let text = joined(&value, ",");
                    if text.is_empty() || climbs(&text) {
                        return Err(invalid("is part of a path, so it cannot be empty, . or .."));
                    }
                    let encoded = utf8_percent_encode(&text, RESERVED).to_string();
                    path = path.replace(&format!("{{{name}}}"), &encoded);
                }
                (Place::Query, value) => push_pairs(&mut query, name, &value, separator.as_deref()),
                (Place::Header, value) => {
                    let value = HeaderValue::try_from(joined(&value, ","));
                    headers.push((name, value.map_err(|_| invalid("holds a control character"))?));
                }
            }
        }

        let method = self.method.parse::<Method>().expect("checked against METHODS");
        let mut request = endpoint.request(method, below(&endpoint.url, &path, query));
        for (name, value) in headers {
            request = request.header(name, value);
        }
        Ok(match &self.body {
            Some(body) => body.attach(request, arguments),
            None => request,
        })
    }
}

impl Body {
    fn attach(&self, request: RequestBuilder, mut rest: Map<String, Value>) -> RequestBuilder {
        let value = match &self.argument {
            Some(argument) => rest.remove(argument),
            None => Some(rest.into()),
        };
        let text = match (self.media_type.as_str(), value) {
            (_, None) => return request,
            (FORM, Some(Value::Object(fields))) => {
                let mut pairs = Vec::new();
                fields.iter().for_each(|(name, value)| push_pairs(&mut pairs, name, value, None));
                form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
            }
            (media_type, Some(Value::String(text))) if !media_type.ends_with("json") => text,
            (_, Some(value)) => value.to_string(),
        };
        request.header(CONTENT_TYPE, &self.media_type).body(text)
    }
}

pub(crate) fn may_set_header(name: &str) -> bool {
    let is_guarded =
        |name: HeaderName| GUARDED_HEADERS.iter().any(|g| name.as_str().starts_with(g));
    !name.parse().map_or(true, is_guarded)
}

/// `base` with `path` after its own, and with the pairs whose names its own query does not fix.
fn below(base: &Url, path: &str, mut query: Vec<(String, String)>) -> Url {
    let mut url = base.clone();
    if !path.is_empty() {
        url.set_path(&format!("{}{path}", base.path().trim_end_matches('/')));
    }
    query.retain(|(name, _)| !base.query_pairs().any(|(fixed, _)| fixed == *name));
    if !query.is_empty() {
        url.query_pairs_mut().extend_pairs(query);
    }
    url
}

/// Whether some server could read a dot segment in `text`. Proxies decode again, some servers
/// split at a backslash or a semicolon, and URL parsers drop tabs.
fn climbs(text: &str) -> bool {
    let mut text = text.to_owned();
    for _ in 0..3 {
        text = percent_decode_str(&text).decode_utf8_lossy().replace(char::is_control, "");
    }
    text.split(['/', '\\', ';', '?', '#']).any(|piece| matches!(piece.trim(), "." | ".."))
}

/// An object's fields become `name[field]`, so an argument never makes up a parameter.
fn push_pairs(pairs: &mut Vec<(String, String)>, name: &str, value: &Value, by: Option<&str>) {
    match (value, by) {
        (Value::Null, _) => {}
        (Value::Array(items), None) => items.iter().for_each(|v| push_pairs(pairs, name, v, by)),
        (Value::Object(fields), None) => {
            fields.iter().for_each(|(key, v)| push_pairs(pairs, &format!("{name}[{key}]"), v, by));
        }
        _ => pairs.push((name.into(), joined(value, by.unwrap_or_default()))),
    }
}

fn joined(value: &Value, separator: &str) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => {
            items.iter().map(|item| joined(item, separator)).collect::<Vec<_>>().join(separator)
        }
        other => other.to_string(),
    }
}
