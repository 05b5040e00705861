//! An operation's request body: the media type to send, and how each field is written in it.

use serde_json::{Value, json};

use super::{
    document::{Document, Unfit, has_type, is_object, properties},
    media::in_full,
    parameter::set_style,
    schema::{self, Schemas, is_file},
};
use crate::upstream::{
    essence, is_textual,
    route::{Body, FORM, Field, JSON, MULTIPART, Parameter, Style},
};

/// The kinds of body, the preferred first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Json,
    OtherJson,
    /// A range that JSON is in.
    Range,
    Form,
    Multipart,
    Text,
    File,
}

/// The body's part of the route, and its schema. `None` if it has no content.
pub(super) fn read(
    document: &Document,
    declared: &Value,
    schemas: &mut Schemas<'_>,
) -> Result<Option<(Body, Value)>, Unfit> {
    let Some(offered) = declared["content"].as_object().filter(|all| !all.is_empty()) else {
        return Ok(None);
    };
    let sendable = offered.iter().filter_map(|(media_type, content)| {
        Some((kind(media_type, document.may_be(&content["schema"], is_file))?, content))
    });
    let ((kind, media_type), content) = sendable
        .min_by_key(|(kind, _)| kind.clone())
        .ok_or("takes a multipart body that is not multipart/form-data")?;
    let schema = document.resolve(&content["schema"]).unwrap_or(&content["schema"]);
    let mut body = Body { media_type, file: kind == Kind::File, ..Body::default() };
    schemas.is_patch = essence(&body.media_type) == "application/merge-patch+json";

    if matches!(kind, Kind::Form | Kind::Multipart) {
        schemas.has_files = kind == Kind::Multipart;
        for (name, own) in properties(&document.parts(schema, &["allOf", "anyOf", "oneOf"])) {
            let field = field(document, own, &content["encoding"][name], kind);
            body.fields.extend((field != Field::default()).then(|| (name.clone(), field)));
        }
    }
    let is_structured = |it: &Value| is_object(it) || has_type(it, "array") || is_file(it);
    let schema = match kind {
        Kind::File => schema::file(schema),
        Kind::Text if schema.is_null() || document.may_be(schema, is_structured) => {
            json!({ "type": "string", "description": format!("The body, as {}", body.media_type) })
        }
        _ => schemas.convert(schema),
    };
    Ok(Some((body, schema)))
}

/// The kind of an offered media type, and the type to send for it.
fn kind(offered: &str, is_binary: bool) -> Option<(Kind, String)> {
    let kind = match essence(offered).as_str() {
        "*/*" | "application/*" if is_binary => Kind::File,
        "*/*" | "application/*" | "application/*+json" => return Some((Kind::Range, JSON.into())),
        JSON => Kind::Json,
        "text/*" => return Some((Kind::Text, "text/plain".into())),
        FORM => Kind::Form,
        MULTIPART => Kind::Multipart,
        other if other.starts_with("multipart/") => return None,
        json if json.ends_with("json") && !json.ends_with("ndjson") => Kind::OtherJson,
        text if is_textual(text) => Kind::Text,
        _ => Kind::File,
    };
    Some((kind, in_full(offered)))
}

fn field(document: &Document, schema: &Value, encoding: &Value, kind: Kind) -> Field {
    let is_or_lists = |test: fn(&Value) -> bool| {
        document.may_be(schema, |it| test(it) || document.may_be(&it["items"], test))
    };
    let media_type = encoding["contentType"].as_str().or(schema["contentMediaType"].as_str());
    let media_type = media_type.and_then(|all| all.split(',').next()).map(in_full);
    let is_json = media_type.as_ref().is_some_and(|it| essence(it).ends_with("json"));
    let mut field = Field::default();

    // With a style, a field is written as a query's parameter is. Without one, its type decides.
    if encoding.get("style").or(encoding.get("explode")).is_some() {
        let mut parameter = Parameter::default();
        set_style(&mut parameter, encoding, document.may_be(schema, is_object));
        (field.separator, field.style) = (parameter.separator, parameter.style);
    } else if is_json || kind == Kind::Form && is_or_lists(is_object) {
        field.style = Some(Style::Json);
    }
    if kind == Kind::Multipart {
        let is_untyped = !document.may_be(schema, |it| it.get("type").is_some() || is_object(it));
        let is_binary = media_type.as_ref().is_some_and(|it| !is_textual(&essence(it)));
        field.file = is_or_lists(is_file) || is_untyped && is_binary;
        field.media_type =
            media_type.filter(|it| !it.contains('*') && it.parse::<mime::Mime>().is_ok());
    }
    field
}
