//! Taking secrets out of what an upstream says.

use std::{borrow::Cow, cmp::Reverse, collections::VecDeque};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD},
};
use parking_lot::RwLock;
use regex::{Regex, escape};
use serde_json::Value;
use url::Url;

use super::{options::UpstreamOptions, scheme::Scheme};
use crate::{credential, error::Error};

const REDACTED: &str = "[redacted]";
/// Characters of an upstream's text in an error.
const QUOTE_CHARS: usize = 512;
/// A part of a secret, or a guessed one, that is shorter than this would match ordinary text.
const PART_BYTES: usize = 8;
/// Access tokens that are looked for. An earlier one has expired.
const TOKENS: usize = 8;

/// It has no `Debug` form, since that would show the patterns.
pub(crate) struct Scrubber {
    secrets: Option<Regex>,
    tokens: RwLock<VecDeque<Regex>>,
    address: Option<Regex>,
}

impl Scrubber {
    /// For the secrets and servers of `options`, and for the endpoint `url`.
    pub(crate) fn new(options: &UpstreamOptions, url: Option<&Url>) -> Result<Self, Error> {
        let issuers = options.credentials.iter().filter_map(|key| match &key.scheme {
            Scheme::ClientCredentials { token_url, .. } => Url::parse(token_url).ok(),
            _ => None,
        });
        let urls =
            Vec::from_iter(url.into_iter().chain(options.servers.values()).cloned().chain(issuers));
        let in_urls = Vec::from_iter(urls.iter().flat_map(credential::in_url));
        // A server echoes the token of `Bearer TOKEN` or the password of `USER:PASSWORD` alone, and
        // a log has a key line by line.
        let parts = options.secrets().flat_map(|secret| {
            let halves = secret.split_once(':').into_iter().flat_map(<[&str; 2]>::from);
            secret.split_whitespace().chain(halves)
        });
        let parts = parts.chain(in_urls.iter().map(String::as_str));
        let mut secrets = Vec::from_iter(parts.filter(|part| part.len() >= PART_BYTES));
        secrets.extend(options.secrets());
        // Of two that match at one place, the first wins.
        secrets.sort_by_key(|secret| (Reverse(secret.len()), *secret));
        secrets.dedup();

        let hosts = urls.iter().filter_map(Url::host_str).map(escape);
        Ok(Self {
            secrets: any_of(secrets.into_iter().flat_map(forms))?,
            tokens: RwLock::default(),
            address: any_of(
                hosts.map(|host| format!(r#"(?i:https?://)?{host}([:/][^\s"'<>]*)?"#)),
            )?,
        })
    }

    /// Also removes this access token from now on.
    pub(super) fn add_token(&self, token: &str) -> Result<(), Error> {
        let (pattern, mut tokens) = (any_of(forms(token))?, self.tokens.write());
        tokens.extend(pattern);
        if tokens.len() > TOKENS {
            tokens.pop_front();
        }
        Ok(())
    }

    pub(crate) fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let tokens = self.tokens.read();
        self.secrets.iter().chain(tokens.iter()).fold(text.into(), |text, secrets| {
            match secrets.is_match(&text) {
                true => secrets.replace_all(&text, REDACTED).into_owned().into(),
                false => text,
            }
        })
    }

    /// Cleans every string, key and number. The parser has limited the depth.
    pub(crate) fn value(&self, value: &mut Value) {
        if self.secrets.is_none() {
            return;
        }
        let holds_secret = |text: &str| matches!(self.text(text), Cow::Owned(_));
        match value {
            Value::String(text) if holds_secret(text) => *text = self.text(text).into_owned(),
            Value::Number(number) if holds_secret(&number.to_string()) => *value = REDACTED.into(),
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item)),
            Value::Object(map) => {
                map.values_mut().for_each(|item| self.value(item));
                if map.keys().any(|key| holds_secret(key)) {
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

fn forms(secret: &str) -> Vec<String> {
    [vec![escaped_forms(secret)], base64_forms(secret)].concat()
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
