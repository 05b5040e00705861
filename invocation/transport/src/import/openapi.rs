//! OpenAPI 3.0 and 3.1: each operation becomes a function.

mod operation;
mod schema;

use std::collections::HashSet;

use serde_json::Value;
use toolbooth_protocol::{ToolDefinition, ToolType, UpstreamAuth, limits};
use url::Url;

use self::{operation::Operation, schema::resolve};
use super::{Imported, SECRET_LABEL, describe_as, invalid};
use crate::{error::Error, reach::Reach, upstream::route::METHODS};

/// Characters in a function's name, before a number that makes it unique.
const NAME_CHARS: usize = 60;

/// The record for an OpenAPI document in JSON or YAML. Only references inside it are followed.
///
/// `found_at` is where it was downloaded from, and `endpoint` replaces its first server. `only`
/// names the functions to keep, if not all.
pub fn openapi(
    text: &str,
    found_at: Option<&Url>,
    endpoint: Option<&Url>,
    only: &[String],
) -> Result<Imported, Error> {
    let document = parse(text.trim_start_matches('\u{feff}'))?;
    if !scalar(&document["openapi"]).starts_with('3') {
        return Err(invalid("the document is not OpenAPI 3: convert a Swagger 2 one first"));
    }
    let endpoint = endpoint.cloned().map_or_else(|| server(&document, found_at), Ok)?;
    Reach::Anywhere.check(&endpoint)?;
    let mut record = ToolDefinition::new("api", "0.1.0", ToolType::Api, endpoint, "", "general");
    let (info, mut warnings) = (&document["info"], Vec::new());
    let description = info["description"].as_str().or(info["summary"].as_str());
    describe_as(&mut record, &scalar(&info["title"]), &scalar(&info["version"]), description);

    let operations = operations(&document, only);
    record.upstream_auth = security(&document, &operations, &mut warnings);
    let mut bytes = 0_usize;
    for operation in &operations {
        match operation.function(record.upstream_auth.as_ref()) {
            Ok(function) => {
                bytes = bytes.saturating_add(serde_json::json!(function).to_string().len());
                record.functions.push(function);
            }
            Err(reason) => warnings.push(format!("{} is left out: it {reason}", operation.name)),
        }
        if bytes > limits::FUNCTIONS_BYTES {
            return Err(invalid(format!(
                "the operations take over {} bytes, the limit for one tool: choose only some",
                limits::FUNCTIONS_BYTES
            )));
        }
    }
    if record.functions.is_empty() {
        let reason = warnings.last().map_or("it has none, or none of that name", String::as_str);
        return Err(invalid(format!("no operation of the document can be called: {reason}")));
    }
    Ok(Imported { record, warnings })
}

fn parse(text: &str) -> Result<Value, Error> {
    let malformed =
        |error: &dyn std::error::Error| invalid(format!("the document is malformed: {error}"));
    if text.trim_start().starts_with('{') {
        return serde_json::from_str(text).map_err(|error| malformed(&error));
    }
    let mut yaml: yaml_serde::Value =
        yaml_serde::from_str(text).map_err(|error| malformed(&error))?;
    yaml.apply_merge().map_err(|error| malformed(&error))?;
    serde_json::to_value(yaml).map_err(|error| malformed(&error))
}

/// YAML reads `version: 1.0` as a number.
fn scalar(value: &Value) -> String {
    match value {
        Value::Number(number) => number.to_string(),
        other => other.as_str().unwrap_or_default().into(),
    }
}

fn server(document: &Value, found_at: Option<&Url>) -> Result<Url, Error> {
    let server = &document["servers"][0];
    let mut url = server["url"].as_str().unwrap_or("/").to_owned();
    for (name, variable) in server["variables"].as_object().into_iter().flatten().take(16) {
        url = url.replacen(&format!("{{{name}}}"), &scalar(&variable["default"]), 1);
    }
    let parsed = Url::options().base_url(found_at).parse(&url).ok().filter(|_| !url.contains('{'));
    parsed.ok_or_else(|| invalid("the document gives no full server URL: name the endpoint"))
}

/// The chosen operations. Each has the same name whichever are chosen, and in every build.
fn operations<'a>(document: &'a Value, only: &[String]) -> Vec<Operation<'a>> {
    let mut paths: Vec<_> = document["paths"].as_object().into_iter().flatten().collect();
    paths.sort_by_key(|(path, _)| *path);
    let (mut operations, mut names) = (Vec::new(), HashSet::new());
    for (index, (path, item)) in paths.into_iter().enumerate() {
        let Some(item) = resolve(document, item) else { continue };
        for method in METHODS {
            let Some(own) = item.get(method.to_lowercase()) else { continue };
            let fallback = format!("{} {path}", method.to_lowercase());
            let given = own["operationId"].as_str().map(plain).filter(|name| !name.is_empty());
            let mut name = given.unwrap_or_else(|| plain(&fallback));
            while !names.insert(name.clone()) {
                name = format!("{name}_{index}");
            }
            operations.push(Operation { document, item, own, method, path, name });
        }
    }
    operations.retain(|operation| only.is_empty() || only.contains(&operation.name));
    operations
}

fn plain(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c));
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    name.chars().take(NAME_CHARS).collect()
}

/// The first scheme that an operation asks for, and that a gateway can send.
fn security(
    document: &Value,
    operations: &[Operation<'_>],
    warnings: &mut Vec<String>,
) -> Option<UpstreamAuth> {
    let lists =
        operations.iter().filter_map(|it| it.own.get("security").or(document.get("security")));
    let requirements = lists.filter_map(Value::as_array).flatten().filter_map(Value::as_object);
    let mut names = requirements.flat_map(|requirement| requirement.keys()).peekable();
    names.peek()?;
    let schemes = &document["components"]["securitySchemes"];
    let auth = names.find_map(|name| scheme(resolve(document, &schemes[name])?, warnings));
    if auth.is_none() {
        warnings.push("none of its security schemes can be sent as a header or parameter".into());
    }
    auth
}

fn scheme(scheme: &Value, warnings: &mut Vec<String>) -> Option<UpstreamAuth> {
    let sealed_secret_ref = SECRET_LABEL.into();
    let text = |key| scheme[key].as_str().unwrap_or_default();
    let header = |name: &str| UpstreamAuth::Header {
        header_name: name.into(),
        sealed_secret_ref: SECRET_LABEL.into(),
    };
    Some(match (text("type"), text("in"), text("scheme").to_lowercase().as_str()) {
        ("apiKey", "header", _) => header(text("name")),
        ("apiKey", "query", _) => {
            UpstreamAuth::QueryParam { param_name: text("name").into(), sealed_secret_ref }
        }
        ("http", _, "bearer") | ("oauth2" | "openIdConnect", ..) => {
            UpstreamAuth::Bearer { sealed_secret_ref }
        }
        ("http", ..) => {
            warnings.push("the secret must be the whole value of Authorization".into());
            header("Authorization")
        }
        _ => return None,
    })
}
