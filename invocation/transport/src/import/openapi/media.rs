//! The media types that a document names, as headers have them.

use encoding_rs::UTF_8;
use serde_json::Value;

use super::document::{Document, Version, list};
use crate::upstream::{
    essence,
    route::{FORM, MULTIPART, charset},
};

/// Media types in an `Accept` header.
const ACCEPTED: usize = 16;

/// `offered` with its parameters, as far as a request can keep to them.
pub(super) fn in_full(offered: &str) -> String {
    let (bare, parameters) = (essence(offered), offered.find(';').map_or("", |at| &offered[at..]));
    let full = format!("{bare}{}", parameters.trim_end_matches([';', ' ']));
    let is_writable = charset(&full).is_some_and(|it| it == UTF_8 || bare != FORM);
    let is_header = full.is_ascii() && full.parse::<mime::Mime>().is_ok();
    if is_writable && is_header && bare != MULTIPART { full } else { bare }
}

/// The `Accept` header for an operation's successes, in which JSON ranks first. `produces` is
/// Swagger 2's list.
pub(super) fn accept(document: &Document, responses: &Value, produces: &Value) -> Option<String> {
    let mut offered = Vec::from_iter(list(produces).filter_map(Value::as_str));
    if document.version != Version::Swagger2 {
        let all = responses.as_object()?;
        let success = if all.keys().any(|code| code.starts_with('2')) { "2" } else { "default" };
        let successes = all.iter().filter(|(code, _)| code.starts_with(success));
        let contents = successes.filter_map(|it| document.resolve(it.1)?["content"].as_object());
        offered = contents.flatten().map(|(media_type, _)| media_type.as_str()).collect();
    }
    let rank = |media_type: &String| match essence(media_type).as_str() {
        range if range.contains('*') => 2,
        "text/html" => 3,
        json if json.ends_with("json") && !json.ends_with("ndjson") => 0,
        _ => 1,
    };
    let is_valid = |it: &String| it.is_ascii() && it.parse::<mime::Mime>().is_ok();
    let offered = offered.into_iter().map(|it| it.trim().to_owned()).filter(is_valid);
    let mut ranked = Vec::from_iter(offered.map(|it| (rank(&it), it)));
    ranked.sort();
    ranked.dedup();
    let best = ranked.first()?.0;
    // Many servers take any mention of HTML for a browser's.
    ranked.retain(|(rank, _)| *rank < 3 || best >= 2);
    let weighted = ranked.into_iter().take(ACCEPTED).map(|(rank, media_type)| match rank == best {
        true => media_type,
        false => format!("{media_type};q=0.9"),
    });
    Some(Vec::from_iter(weighted).join(", ")).filter(|accept| accept != "*/*")
}
