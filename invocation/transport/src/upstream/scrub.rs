//! Taking secrets out of what an upstream says.

use std::borrow::Cow;

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD},
};
use regex::{Regex, escape};
use serde_json::Value;
use url::Url;

use crate::{credential, error::Error};

const REDACTED: &str = "[redacted]";
/// Characters of an upstream's text in an error.
const QUOTE_CHARS: usize = 512;
/// A part of a secret, or a guessed one, that is shorter than this would match ordinary text.
const PART_BYTES: usize = 8;

/// It has no `Debug` form, since that would show the patterns.
pub(crate) struct Scrubber {
    secrets: Option<Regex>,
    address: Option<Regex>,
}

impl Scrubber {
    pub(crate) fn new(secret: Option<&str>, url: Option<&Url>) -> Result<Self, Error> {
        let in_url = url.map(credential::in_url).unwrap_or_default();
        // A server echoes the token of `Bearer TOKEN` alone, and a log has a key line by line.
        let parts = secret.into_iter().flat_map(str::split_whitespace);
        let parts = parts.chain(in_url.iter().map(String::as_str));
        let parts = parts.filter(|part| part.len() >= PART_BYTES && Some(*part) != secret);
        let forms = |secret| [vec![escaped_forms(secret)], base64_forms(secret)].concat();
        let host = url.and_then(Url::host_str).map(escape);
        Ok(Self {
            secrets: any_of(secret.into_iter().chain(parts).flat_map(forms))?,
            address: any_of(host.map(|host| format!(r#"(?i:https?://)?{host}([:/][^\s"'<>]*)?"#)))?,
        })
    }

    pub(crate) fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match &self.secrets {
            Some(secrets) => secrets.replace_all(text, REDACTED),
            None => text.into(),
        }
    }

    /// Cleans every string, key and number. The parser has limited the depth.
    pub(crate) fn value(&self, value: &mut Value) {
        let Some(secrets) = &self.secrets else { return };
        match value {
            Value::String(text) if secrets.is_match(text) => *text = self.text(text).into_owned(),
            Value::Number(number) if secrets.is_match(&number.to_string()) => {
                *value = REDACTED.into();
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item)),
            Value::Object(map) => {
                map.values_mut().for_each(|item| self.value(item));
                if map.keys().any(|key| secrets.is_match(key)) {
                    let entries = std::mem::take(map).into_iter();
                    map.extend(entries.map(|(key, item)| (self.text(&key).into_owned(), item)));
                }
            }
            _ => {}
        }
    }

    /// `text` as one short line for an error. It is cut last, so that no half of a secret stays.
    pub(crate) fn quote(&self, text: &str) -> String {
        let mut text = self.text(text.trim());
        if let Some(address) = &self.address {
            text = address.replace_all(&text, "[upstream]").into_owned().into();
        }
        text.chars().take(QUOTE_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
    }
}

fn any_of(patterns: impl IntoIterator<Item = String>) -> Result<Option<Regex>, Error> {
    let pattern = patterns.into_iter().collect::<Vec<_>>().join("|");
    let regex = (!pattern.is_empty()).then(|| Regex::new(&pattern)).transpose();
    regex.map_err(|_| Error::Invalid("the secret or the URL is too long".into()))
}

/// Matches `secret` with any of its characters percent-encoded or JSON-escaped, once or more.
/// Encoders disagree on which characters they change, though none changes a letter or digit.
fn escaped_forms(secret: &str) -> String {
    let forms = |c: char| {
        if c.is_ascii_alphanumeric() {
            return c.to_string();
        }
        let text = c.to_string();
        let percent: String = text.bytes().map(|byte| format!("%(?:25)*{byte:02x}")).collect();
        let json: String = text.encode_utf16().map(|unit| format!(r"\\+u{unit:04x}")).collect();
        let short = match c {
            ' ' => r"|\+",
            '\n' => r"|\\+n",
            '\r' => r"|\\+r",
            '\t' => r"|\\+t",
            _ => "",
        };
        format!(r"(?:(?i:{percent}|{json})|\\*{}{short})", escape(&text))
    };
    secret.chars().map(forms).collect()
}

/// Matches `secret` in base64 of either alphabet, alone or at any offset in a longer text.
fn base64_forms(secret: &str) -> Vec<String> {
    let mut forms = vec![BASE64_STANDARD.encode(secret)];
    for offset in 0..3 {
        let bytes = [&[0; 2][..offset], secret.as_bytes()].concat();
        // The characters at either end also depend on the bytes around the secret.
        let own = (offset * 8).div_ceil(6)..bytes.len() * 8 / 6;
        let form = BASE64_STANDARD_NO_PAD.encode(&bytes)[own].to_owned();
        forms.extend((form.len() >= PART_BYTES).then_some(form));
    }
    let either = |form: &String| form.replace('+', "[-+]").replace('/', "[/_]");
    forms.iter().map(either).collect()
}
