//! A value as the text of a parameter, in each of OpenAPI's styles.
//!
//! Data is percent-encoded and delimiters are not, so a comma in an item stays apart from the comma
//! between two.

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::route::{Parameter, Place, Style};
use crate::{error::Error, slips::as_integer};

/// Values in one request's parameters and form, and bytes in the name of one.
const VALUES: usize = 10_000;
const NAME_BYTES: usize = 512;

const STRICT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// What no URL holds bare.
const NEVER_BARE: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\').add(b'|').add(b'#');
/// Even where reserved characters are allowed, none may end the parameter or pass for a space.
const LENIENT: &AsciiSet = &NEVER_BARE.add(b'&').add(b';').add(b'+');
/// Servers differ on decoding cookies, so only what a cookie cannot hold is encoded.
const COOKIE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b',').add(b';').add(b'\\').add(b'%');

/// A name as it is, and its value as it is sent.
pub(super) type Pair = (String, String);

/// The values that a request may still take. Each repeats the names of all that it is in, so without
/// a limit a request could be far larger than its arguments.
pub(super) struct Allowance(usize);

impl Allowance {
    pub(super) fn new() -> Self {
        Self(VALUES)
    }

    pub(super) fn take(
        &mut self,
        name: &str,
        value: &Value,
        style: Option<Style>,
    ) -> Result<(), Error> {
        let levels = if style == Some(Style::Json) { value.is_array().into() } else { usize::MAX };
        self.fits(name.len(), value, levels).then_some(()).ok_or_else(|| {
            Error::InvalidArguments(format!(
                "a request's parameters and form take at most {VALUES} values, each with a name \
                 of at most {NAME_BYTES} bytes"
            ))
        })
    }

    fn fits(&mut self, name_bytes: usize, value: &Value, levels: usize) -> bool {
        let Some(left) = self.0.checked_sub(1).filter(|_| name_bytes <= NAME_BYTES) else {
            return false;
        };
        self.0 = left;
        let mut fits = |bytes: usize, inner| self.fits(name_bytes + bytes + 2, inner, levels - 1);
        match value {
            Value::Array(items) if levels > 0 => items.iter().all(|item| fits(0, item)),
            Value::Object(all) if levels > 0 => all.iter().all(|(key, it)| fits(key.len(), it)),
            _ => true,
        }
    }
}

pub(super) fn encoded(text: &str) -> String {
    utf8_percent_encode(text, STRICT).to_string()
}

/// A single value. The styles have no form for a nested one, which is JSON.
pub(super) fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        Value::Number(number) => as_integer(number).map_or(number.to_string(), |it| it.to_string()),
        other => other.to_string(),
    }
}

/// The items of a list, or the keys and values of an object, or the value alone.
pub(super) fn pieces(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().map(plain).collect(),
        Value::Object(members) => {
            let given = members.iter().filter(|(_, member)| !member.is_null());
            given.flat_map(|(key, member)| [key.clone(), plain(member)]).collect()
        }
        one => vec![plain(one)],
    }
}

impl Parameter {
    /// The value of a path or header parameter.
    pub(super) fn text(&self, value: &Value) -> String {
        if self.style == Some(Style::Json) {
            return self.encode(&value.to_string());
        }
        let mut pieces = Vec::from_iter(pieces(value).iter().map(|piece| self.encode(piece)));
        let has_keys = self.explode && value.is_object();
        if has_keys {
            pieces = pieces.chunks(2).map(|member| member.join("=")).collect();
        }
        let named = |value: &String| match value.is_empty() {
            true => format!(";{}", encoded(&self.name)),
            false => format!(";{}={value}", encoded(&self.name)),
        };
        match self.style {
            Some(Style::Label) => format!(".{}", pieces.join(if self.explode { "." } else { "," })),
            Some(Style::Matrix) if has_keys => format!(";{}", pieces.join(";")),
            Some(Style::Matrix) if self.explode => pieces.iter().map(named).collect(),
            Some(Style::Matrix) => named(&pieces.join(",")),
            _ => pieces.join(&self.delimiter()),
        }
    }

    /// The pairs of a query parameter, a cookie or a form's field.
    pub(super) fn pairs(&self, value: &Value) -> Vec<Pair> {
        let mut pairs = Vec::new();
        match (self.style, value) {
            (Some(Style::Json), _) => {
                pairs.push((self.name.clone(), self.encode(&value.to_string())))
            }
            (Some(Style::Form), Value::Object(members)) => {
                members.iter().for_each(|(key, member)| self.push(&mut pairs, key, member));
            }
            _ => self.push(&mut pairs, &self.name, value),
        }
        pairs
    }

    fn push(&self, pairs: &mut Vec<Pair>, name: &str, value: &Value) {
        match (value, &self.separator) {
            (Value::Null, _) => {}
            (Value::Array(items), None) => {
                for (index, item) in items.iter().enumerate() {
                    // Without an index, the members of two objects could not be told apart.
                    match (item.is_object(), self.style) {
                        (true, _) => self.push(pairs, &format!("{name}[{index}]"), item),
                        (_, Some(Style::Deep)) => self.push(pairs, &format!("{name}[]"), item),
                        _ => self.push(pairs, name, item),
                    }
                }
            }
            (Value::Object(members), None) => {
                members
                    .iter()
                    .for_each(|(key, it)| self.push(pairs, &format!("{name}[{key}]"), it));
            }
            _ => {
                let pieces = Vec::from_iter(pieces(value).iter().map(|piece| self.encode(piece)));
                // An empty list is no value, which is not the same as empty text.
                let joined = (!pieces.is_empty()).then(|| pieces.join(&self.delimiter()));
                pairs.extend(joined.map(|joined| (name.into(), joined)));
            }
        }
    }

    fn encode(&self, text: &str) -> String {
        let set = match self.place {
            Place::Header => return text.into(),
            Place::Cookie => COOKIE,
            Place::Query if self.reserved => LENIENT,
            Place::Query | Place::Path => STRICT,
        };
        utf8_percent_encode(text, set).to_string()
    }

    fn delimiter(&self) -> String {
        match self.separator.as_deref() {
            None | Some(",") => ",".into(),
            Some(other) => self.encode(other),
        }
    }
}

/// `pairs` as a query, a form or (with `"; "` between them) a `Cookie` header.
pub(super) fn joined(pairs: &[Pair], between: &str) -> String {
    let pairs = pairs.iter().map(|(name, value)| format!("{}={value}", encoded(name)));
    Vec::from_iter(pairs).join(between)
}
