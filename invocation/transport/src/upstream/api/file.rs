//! A file that a caller gives as an argument.

use std::sync::LazyLock;

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::Value;

use crate::error::Error;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);
/// Bytes in the longest text that is taken for a path.
const PATH_BYTES: usize = 1024;

/// A path such as `/tmp/report1` is base64 too. Real base64 hardly ever starts with a folder's name,
/// or reads as words throughout.
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    let name = "(?:(?:[A-Z][a-z])?(?:[A-Z]?[a-z]{2,})+[0-9]*|[A-Z]{2,}[0-9]*|[a-z]?[0-9]*)";
    let word = "[A-Z]?[a-z]{3,}";
    let forms = [
        format!("/{word}/[A-Za-z0-9/]*"),
        format!("(?:{name}/)*(?:{word})+[0-9]*(?:/{name})+"),
        format!("(?:{name}/)+(?:{word})+[0-9]*"),
        "[A-Z]?[a-z]{5,}[0-9]*".into(),
    ];
    Regex::new(&format!("^(?:{})$", forms.join("|"))).expect("it is valid")
});

pub(super) struct File {
    pub(super) bytes: Vec<u8>,
    pub(super) media_type: Option<String>,
    pub(super) name: Option<String>,
}

impl File {
    /// Reads base64, or `data:TYPE;name=NAME;base64,DATA`, in which the name is optional.
    pub(super) fn read(argument: &str, value: &Value) -> Result<Self, Error> {
        let invalid = || {
            Error::InvalidArguments(format!(
                "{argument:?} is a file: give its content, not its path or URL, in base64 or as \
                 data:TYPE;base64,DATA"
            ))
        };
        let text = value.as_str().ok_or_else(invalid)?.trim();
        let (head, data) = match text.strip_prefix("data:") {
            Some(url) => url.split_once(";base64,").ok_or_else(invalid)?,
            None if text.len() <= PATH_BYTES && PATH.is_match(text) => return Err(invalid()),
            None => ("", text),
        };
        let media_type = head.split(';').next().and_then(|it| it.parse::<mime::Mime>().ok());
        let name = head.split(';').find_map(|part| part.strip_prefix("name="));
        let is_unsafe = |c: char| c.is_control() || matches!(c, '"' | '/' | '\\');
        Ok(Self {
            bytes: BASE64.decode(data.replace(['\r', '\n'], "")).map_err(|_| invalid())?,
            media_type: media_type.map(|it| it.essence_str().into()),
            name: name.map(|it| percent_decode_str(it).decode_utf8_lossy().replace(is_unsafe, "_")),
        })
    }
}
