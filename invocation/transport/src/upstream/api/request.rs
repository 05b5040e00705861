//! From a route and a call's arguments to an HTTP request.

use reqwest::{
    Method, Request,
    header::{ACCEPT, CONTENT_LENGTH, COOKIE, HeaderValue},
};
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::{
    body::{self, Fields},
    route::{Parameter, Place, Route, climbs},
    style::{self, Allowance, Pair},
};
use crate::{error::Error, upstream::endpoint::Endpoint};

/// Bytes in a URL. The client takes 64 KiB, which leaves room for the keys.
const URL_BYTES: usize = 32 * 1024;

/// The request to `server`, with no key in it yet.
pub(super) fn build(
    route: &Route,
    endpoint: &Endpoint,
    server: &Url,
    mut arguments: Fields<'_>,
) -> Result<Request, Error> {
    let (mut path, mut allowance) = (route.path.clone(), Allowance::new());
    let (mut query, mut cookies, mut headers) = (Vec::new(), Vec::new(), Vec::new());
    for parameter in &route.parameters {
        let Parameter { name, place, .. } = parameter;
        let argument = parameter.argument.as_ref().unwrap_or(name);
        let invalid = |reason| Error::InvalidArguments(format!("{argument:?} {reason}"));
        let value = arguments.remove(argument).unwrap_or(&Value::Null);
        allowance.take(name, value, parameter.style)?;
        match (place, value) {
            (Place::Path, Value::Null) => return Err(invalid("is required")),
            (_, Value::Null) => {}
            (Place::Path, value) => {
                let text = parameter.text(value);
                path = path.replace(&format!("{{{name}}}"), &text);
                let pieces = style::pieces(value);
                if text.is_empty() || climbs(&path) || pieces.iter().any(|piece| climbs(piece)) {
                    return Err(invalid("is part of a path, so it cannot be empty, . or .."));
                }
            }
            (Place::Header, value) => {
                let value = HeaderValue::try_from(parameter.text(value));
                headers.push((name, value.map_err(|_| invalid("holds a control character"))?));
            }
            (Place::Query | Place::Cookie, value) => {
                let pairs = parameter.pairs(value);
                if pairs.iter().any(|(given, _)| is_anothers(route, parameter, given)) {
                    return Err(invalid("holds a member that is an argument of its own"));
                }
                if *place == Place::Query { &mut query } else { &mut cookies }.extend(pairs);
            }
        }
    }

    let method = route.method.parse::<Method>().expect("checked against METHODS");
    let url = below(server, &path, &route.query, query);
    if url.as_str().len() > URL_BYTES {
        let reason = format!("the request's URL would be over the limit of {URL_BYTES} bytes");
        return Err(Error::InvalidArguments(reason));
    }
    let mut request = endpoint.request(method.clone(), url);
    let is_chosen = headers.iter().any(|(name, _)| name.eq_ignore_ascii_case(ACCEPT.as_str()));
    if let Some(accept) = route.accept.as_ref().filter(|_| !is_chosen) {
        request = request.header(ACCEPT, accept);
    }
    for (name, value) in headers {
        request = request.header(name, value);
    }
    if !cookies.is_empty() {
        request = request.header(COOKIE, style::joined(&cookies, "; "));
    }
    if let Some(body) = &route.body {
        request = match body.argument.as_ref().map(|argument| arguments.remove(argument)) {
            Some(Some(value)) => body::attach(body, request, value, &mut allowance)?,
            Some(None) => request,
            None if arguments.is_empty() && (body.optional || method.is_safe()) => request,
            None => body::attach_fields(body, request, &arguments, &mut allowance)?,
        };
    }
    let mut request = request.build()?;
    // The client would send no length, which many servers answer with 411.
    if !method.is_safe() && request.body().is_none_or(|it| it.as_bytes() == Some(&[])) {
        request.headers_mut().insert(CONTENT_LENGTH, HeaderValue::from(0));
    }
    Ok(request)
}

/// Whether `own` has made up a pair under the name of another parameter, which has its own schema
/// and may be the seller's to set.
fn is_anothers(route: &Route, own: &Parameter, name: &str) -> bool {
    let is_named =
        |other: &Parameter| other.place == own.place && other.name.eq_ignore_ascii_case(name);
    !is_named(own) && route.parameters.iter().any(is_named)
}

/// `base` with `path` after its own. Its query is its own, then `fixed`, then the pairs whose names
/// those two do not have.
fn below(base: &Url, path: &str, fixed: &str, mut pairs: Vec<Pair>) -> Url {
    let mut url = base.clone();
    if !path.is_empty() {
        url.set_path(&format!("{}{path}", base.path().trim_end_matches('/')));
    }
    let fixed = [base.query().unwrap_or_default(), fixed];
    let names = fixed.iter().flat_map(|query| form_urlencoded::parse(query.as_bytes()));
    for (name, _) in names {
        pairs.retain(|(given, _)| !given.eq_ignore_ascii_case(&name));
    }
    let given = style::joined(&pairs, "&");
    let parts = Vec::from_iter(fixed.into_iter().chain([&*given]).filter(|part| !part.is_empty()));
    url.set_query((!parts.is_empty()).then(|| parts.join("&")).as_deref());
    url
}
