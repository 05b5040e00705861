//! A request's body: JSON, text, a form, a multipart form or a file.

use std::collections::{BTreeMap, HashSet};

use encoding_rs::UTF_8;
use reqwest::{
    RequestBuilder,
    header::CONTENT_TYPE,
    multipart::{Form, Part},
};
use serde_json::Value;

use super::{
    file::File,
    route::{BINARY, Body, FORM, Field, JSON, MULTIPART, Parameter, Style, charset},
    style::{self, Allowance},
};
use crate::{error::Error, upstream::client::essence};

/// Parts of a multipart form. The client takes stack for each.
const PARTS: usize = 256;

/// Arguments by name. They are borrowed, since a copy can take a hundred times their text.
pub(super) type Fields<'a> = BTreeMap<&'a String, &'a Value>;

pub(super) fn attach(
    body: &Body,
    request: RequestBuilder,
    value: &Value,
    allowance: &mut Allowance,
) -> Result<RequestBuilder, Error> {
    if body.file {
        let file = File::read(body.argument.as_deref().unwrap_or_default(), value)?;
        // Only a range, such as `image/*`, leaves the choice to the caller.
        let media_type = match body.media_type.contains('*') {
            true => file.media_type.as_deref().unwrap_or(BINARY),
            false => &body.media_type,
        };
        return Ok(request.header(CONTENT_TYPE, media_type).body(file.bytes));
    }
    match value {
        Value::Object(fields) => attach_fields(body, request, &fields.iter().collect(), allowance),
        Value::String(text) if !is_json(&essence(&body.media_type)) => {
            attach_text(body, request, text)
        }
        value => attach_text(body, request, &value.to_string()),
    }
}

pub(super) fn attach_fields(
    body: &Body,
    request: RequestBuilder,
    fields: &Fields<'_>,
    allowance: &mut Allowance,
) -> Result<RequestBuilder, Error> {
    match essence(&body.media_type).as_str() {
        MULTIPART if fields.is_empty() => Ok(request),
        MULTIPART => Ok(request.multipart(multipart(body, fields, allowance)?)),
        FORM => attach_text(body, request, &form(body, fields, allowance)?),
        _ => attach_text(
            body,
            request,
            &serde_json::to_string(fields).expect("its keys are strings"),
        ),
    }
}

fn attach_text(body: &Body, request: RequestBuilder, text: &str) -> Result<RequestBuilder, Error> {
    let (bytes, encoding, is_lossy) = charset(&body.media_type).unwrap_or(UTF_8).encode(text);
    if is_lossy {
        let reason = format!("the body has a character that {} lacks", encoding.name());
        return Err(Error::InvalidArguments(reason));
    }
    Ok(request.header(CONTENT_TYPE, &body.media_type).body(bytes.into_owned()))
}

/// Newline-delimited JSON is text that holds many values.
fn is_json(media_type: &str) -> bool {
    media_type.ends_with("json") && !media_type.ends_with("ndjson")
}

fn form(body: &Body, fields: &Fields<'_>, allowance: &mut Allowance) -> Result<String, Error> {
    let mut pairs = Vec::new();
    let names = HashSet::<String>::from_iter(fields.keys().map(|it| it.to_ascii_lowercase()));
    for (&name, &value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        let field = body.fields.get(name);
        let (separator, style) =
            field.map(|it| (it.separator.clone(), it.style)).unwrap_or_default();
        let parameter = Parameter { name: name.clone(), separator, style, ..Parameter::default() };
        allowance.take(name, value, style)?;
        let own = match style {
            Some(Style::Json) => items(value).iter().flat_map(|it| parameter.pairs(it)).collect(),
            _ => parameter.pairs(value),
        };
        let is_anothers = |given: &String| {
            !given.eq_ignore_ascii_case(name) && names.contains(&given.to_ascii_lowercase())
        };
        if style == Some(Style::Form) && own.iter().any(|(given, _)| is_anothers(given)) {
            let reason = format!("{name:?} holds a member that is an argument of its own");
            return Err(Error::InvalidArguments(reason));
        }
        pairs.extend(own);
    }
    Ok(style::joined(&pairs, "&"))
}

fn multipart(body: &Body, fields: &Fields<'_>, allowance: &mut Allowance) -> Result<Form, Error> {
    // As browsers do it: a name is sent as it is, and must not be able to end its header.
    let (mut form, usual) = (Form::new().percent_encode_noop(), Field::default());
    let mut parts = 0;
    for (&name, &value) in fields {
        allowance.take(name, value, Some(Style::Json))?;
        if name.contains(|c: char| c.is_control() || matches!(c, '"' | '\\')) {
            return Err(Error::InvalidArguments(format!("{name:?} cannot name a form's field")));
        }
        let field = body.fields.get(name).unwrap_or(&usual);
        let joined = field.separator.as_ref().map(|by| Value::from(style::pieces(value).join(by)));
        for item in items(joined.as_ref().unwrap_or(value)).iter().filter(|it| !it.is_null()) {
            parts += 1;
            if parts > PARTS {
                let reason = format!("the form is over the limit of {PARTS} fields and files");
                return Err(Error::InvalidArguments(reason));
            }
            form = form.part(name.clone(), part(name, field, item)?);
        }
    }
    Ok(form)
}

fn part(name: &str, field: &Field, value: &Value) -> Result<Part, Error> {
    let mut media_type = field.media_type.clone();
    let part = if field.file {
        let file = File::read(name, value)?;
        let media_type =
            media_type.insert(file.media_type.or(media_type.clone()).unwrap_or(BINARY.into()));
        // Servers tell a file from a field by its name, and some tell its format by the extension.
        let bare = essence(media_type);
        let extension = bare.rsplit(['/', '-']).next().filter(|_| bare != BINARY);
        let usual = extension.map_or("file".into(), |extension| format!("file.{extension}"));
        Part::bytes(file.bytes).file_name(file.name.unwrap_or(usual))
    } else if value.is_object() || value.is_array() || field.style == Some(Style::Json) {
        media_type.get_or_insert(JSON.into());
        Part::text(value.to_string())
    } else {
        Part::text(style::plain(value))
    };
    match media_type {
        Some(media_type) => Ok(part.mime_str(&media_type)?),
        None => Ok(part),
    }
}

/// In a form, each item of a list is a field of its own.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}
