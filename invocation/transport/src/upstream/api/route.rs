//! A route: what a record says of how a function's arguments become an HTTP request.

use std::{collections::BTreeMap, ops::Not};

use encoding_rs::{Encoding, UTF_8};
use percent_encoding::percent_decode_str;
use reqwest::header::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use toolbooth_protocol::Function;

use crate::error::Error;

/// The key of a function's `_meta` that holds its route.
pub(crate) const META_KEY: &str = "toolbooth/route";
pub(crate) const JSON: &str = "application/json";
pub(crate) const FORM: &str = "application/x-www-form-urlencoded";
pub(crate) const MULTIPART: &str = "multipart/form-data";
pub(crate) const BINARY: &str = "application/octet-stream";
/// TRACE is not among them, since its reply is the request, keys and all.
pub(crate) const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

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

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Route {
    pub(crate) method: String,
    /// In place of the endpoint: a URL, or the label of one that a gateway keeps private.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) server: Option<String>,
    /// What follows the endpoint's own path, with `{name}` for each path parameter.
    #[serde(default)]
    pub(crate) path: String,
    /// A query that every request has, already encoded.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) query: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) parameters: Vec<Parameter>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) body: Option<Body>,
    /// The `Accept` header.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) accept: Option<String>,
    /// The names of the tool's keys that are for other operations.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) without_keys: Vec<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Parameter {
    pub(crate) name: String,
    #[serde(rename = "in")]
    pub(crate) place: Place,
    /// The argument that holds it, where that is not `name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) argument: Option<String>,
    /// Joins a list or an object into one value. Without it, a query or cookie repeats the name
    /// for each item, and a path or header has commas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) separator: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) style: Option<Style>,
    /// In a path or header, whether an object's members are written `key=value`.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) explode: bool,
    /// In a query, whether characters such as `/` and `:` are sent unencoded.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) reserved: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Place {
    Path,
    #[default]
    Query,
    Header,
    Cookie,
}

/// Without one, a query has an object's members as `name[key]`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Style {
    /// In a path: `.value`.
    Label,
    /// In a path: `;name=value`.
    Matrix,
    /// An object's members are parameters of their own.
    Form,
    /// As without a style, and a list's items are `name[]`.
    Deep,
    /// The value is written as JSON.
    Json,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Body {
    #[serde(rename = "type")]
    pub(crate) media_type: String,
    /// The argument that holds it. Without one, it is all the arguments that are no parameter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) argument: Option<String>,
    /// Whether the argument is a file, in base64 or as a `data:` URL.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) file: bool,
    /// Whether it is left out when it has no field.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) optional: bool,
    /// The fields of a form that are not written in the usual way.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) fields: BTreeMap<String, Field>,
}

/// One field of a form. `separator` and `style` are as for a query's [`Parameter`].
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Field {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) separator: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) style: Option<Style>,
    /// The media type of its part.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub(crate) media_type: Option<String>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) file: bool,
}

impl Route {
    /// The route of `function`. One that has none POSTs its arguments to the endpoint.
    pub(crate) fn of(function: &Function) -> Result<Self, Error> {
        let Some(route) = function.0.get("_meta").and_then(|meta| meta.get(META_KEY)) else {
            let body = Some(Body { media_type: JSON.into(), ..Body::default() });
            return Ok(Self { method: "POST".into(), body, ..Self::default() });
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
        let mut media_types = self.accept.iter().chain(self.body.as_ref().map(|it| &it.media_type));
        match () {
            _ if media_types.any(|it| HeaderValue::from_str(it).is_err()) => {
                Err("has a malformed media type")
            }
            _ if !METHODS.contains(&self.method.as_str()) => Err("has an unknown method"),
            _ if !rooted || climbs(&self.path) => Err("has a path that leaves the endpoint"),
            _ if unfilled.contains(['{', '?', '#']) => Err("has a path that cannot be filled in"),
            _ => Ok(()),
        }
    }
}

/// A route's path and query for a path of a document. A fragment only keeps two operations apart.
pub(crate) fn path_and_query(target: &str) -> (String, String) {
    let target = target.split('#').next().unwrap_or_default();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let path = if path.starts_with('/') { path.into() } else { format!("/{path}") };
    (path, Vec::from_iter(query.split('&').filter(|pair| !pair.contains('{'))).join("&"))
}

/// The encoding of a request's text of this media type, unless it cannot be written.
pub(crate) fn charset(media_type: &str) -> Option<&'static Encoding> {
    let parsed = media_type.parse::<mime::Mime>().ok();
    let Some(name) = parsed.as_ref().and_then(|it| it.get_param(mime::CHARSET)) else {
        return Some(UTF_8);
    };
    Encoding::for_label(name.as_str().as_bytes()).filter(|it| it.output_encoding() == *it)
}

pub(crate) fn may_set_header(name: &str) -> bool {
    let is_guarded =
        |name: HeaderName| GUARDED_HEADERS.iter().any(|g| name.as_str().starts_with(g));
    !name.parse().map_or(true, is_guarded)
}

/// Whether some server could read a dot segment in `text`. Proxies decode again, some servers
/// split at a backslash or a semicolon, and URL parsers drop tabs.
pub(super) fn climbs(text: &str) -> bool {
    let mut text = text.to_owned();
    for _ in 0..3 {
        text = percent_decode_str(&text).decode_utf8_lossy().replace(char::is_control, "");
    }
    text.split(['/', '\\', ';', '?', '#']).any(|piece| matches!(piece.trim(), "." | ".."))
}
