//! Reading the JSON that upstreams really write.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};
use serde_json::Value;

/// An escaped backslash, a surrogate pair, or (captured) half of a pair.
static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
    let (high, low) = (r"\\u[dD][89abAB][[:xdigit:]]{2}", r"\\u[dD][c-fC-F][[:xdigit:]]{2}");
    Regex::new(&format!(r"\\\\|{high}{low}|({high}|{low})")).expect("it is valid")
});

/// Parses `text`, with U+FFFD for half a surrogate pair. JavaScript and Python write one when they
/// cut a string inside a character.
pub(super) fn parse(text: &str) -> Option<Value> {
    let text = text.trim_start_matches('\u{feff}');
    let whole = |found: &Captures| found.get(1).map_or(found[0].to_owned(), |_| r"\ufffd".into());
    serde_json::from_str(text).ok().or_else(|| match ESCAPES.replace_all(text, whole) {
        Cow::Owned(mended) => serde_json::from_str(&mended).ok(),
        Cow::Borrowed(_) => None,
    })
}
