//! How a document says that a parameter is written.

use serde_json::Value;

use super::document::{flag, is_set};
use crate::upstream::route::{Parameter, Place, Style};

/// Takes in the `style`, `explode` and `allowReserved` of a parameter or of a form's field.
pub(super) fn set_style(parameter: &mut Parameter, declared: &Value, may_be_object: bool) {
    let has_pairs = matches!(parameter.place, Place::Query | Place::Cookie);
    let style = declared["style"].as_str().unwrap_or(if has_pairs { "form" } else { "simple" });
    let explodes = flag(&declared["explode"]).unwrap_or(style == "form");
    let separator = match style {
        "spaceDelimited" => Some(" "),
        "tabDelimited" => Some("\t"),
        "pipeDelimited" => Some("|"),
        _ => has_pairs.then_some(","),
    };
    match (style, has_pairs) {
        ("deepObject", true) => parameter.style = Some(Style::Deep),
        (_, true) if explodes => parameter.style = may_be_object.then_some(Style::Form),
        ("label", false) => parameter.style = Some(Style::Label),
        ("matrix", false) => parameter.style = Some(Style::Matrix),
        _ => parameter.separator = separator.map(Into::into),
    }
    parameter.explode = explodes && !has_pairs;
    parameter.reserved = parameter.place == Place::Query && is_set(&declared["allowReserved"]);
}
