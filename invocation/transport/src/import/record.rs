//! An imported record, and what every source puts in it.

use toolbooth_protocol::ToolDefinition;
use url::Url;

use crate::error::Error;

/// The `sealed_secret_ref` of an imported record.
pub const SECRET_LABEL: &str = "upstream-key";
/// Bytes in an OpenAPI document.
pub const DOCUMENT_BYTES: usize = 16 << 20;

/// The version of a record whose source names none.
pub const FIRST_VERSION: &str = "0.1.0";

/// Bytes kept of a name and of a description, to fit the contract's limits.
const NAME_BYTES: usize = 200;
pub(super) const DESCRIPTION_BYTES: usize = 2000;

/// A free record with a new id.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Imported {
    /// The record.
    pub record: ToolDefinition,
    /// What was left out or guessed.
    pub warnings: Vec<String>,
}

/// `text` as a URL, if it is an http or https one.
pub fn http_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

pub(super) fn invalid(reason: impl Into<String>) -> Error {
    Error::Invalid(reason.into())
}

/// Gives `record` what a source says of itself, in forms that registration takes.
pub(super) fn describe_as(
    record: &mut ToolDefinition,
    name: &str,
    version: &str,
    description: Option<&str>,
) {
    let name = clipped(&name.replace(char::is_control, " "), NAME_BYTES);
    if !name.is_empty() {
        record.name = name;
    }
    if let Some(version) = semantic_version(version) {
        record.version = version;
    }
    if let Some(description) = description {
        record.description = clipped(description, DESCRIPTION_BYTES);
    }
}

/// The semantic version nearest to `text`, such as `v2`, `1.02`, `2024-06-20` or `1.0-beta`.
pub(super) fn semantic_version(text: &str) -> Option<String> {
    let text = text.trim().trim_start_matches(['v', 'V']);
    if semver::Version::parse(text).is_ok() {
        return Some(text.into());
    }
    let is_date =
        text.split_once('-').is_some_and(|(year, _)| year.len() == 4 && !year.contains('.'));
    let (mut numbers, mut rest) = (Vec::<u64>::new(), text);
    while numbers.len() < 3 && rest.starts_with(|c: char| c.is_ascii_digit()) {
        let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        numbers.push(digits.parse().ok()?);
        rest = after
            .strip_prefix('.')
            .or(after.strip_prefix('-').filter(|_| is_date))
            .unwrap_or(after);
    }
    let number = |index: usize| numbers.get(index).copied().unwrap_or(0);
    let version = format!("{}.{}.{}", numbers.first()?, number(1), number(2));
    let words = rest.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let words = Vec::from_iter(words).join(".");
    // A fourth number makes no pre-release.
    let marks = if words.starts_with(|c: char| c.is_ascii_digit()) { "+" } else { "-+" };
    let mut forms = marks.chars().map(|mark| format!("{version}{mark}{words}"));
    Some(
        forms
            .find(|it| it.len() <= 64 && semver::Version::parse(it).is_ok())
            .unwrap_or(version.clone()),
    )
}

pub(super) fn clipped(text: &str, bytes: usize) -> String {
    let text = text.trim();
    text[..text.floor_char_boundary(bytes)].replace(['\0', '\r'], "")
}
