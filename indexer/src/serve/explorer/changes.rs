//! What a revision changed, in a reader's words.

use serde_json::Value;

use super::{show, site::Site};
use crate::query::{Json, Revision};

pub(super) struct Change {
    pub(super) field: String,
    pub(super) from: Option<String>,
    pub(super) to: Option<String>,
}

/// The first revision sets every field, so only its version and price are news.
pub(super) fn of(revision: &Revision, site: &Site) -> Vec<Change> {
    let is_news = |field| revision.revision > 1 || matches!(field, "version" | "price_per_call");
    let changes = revision.changes.iter().filter(|change| is_news(&*change.field));
    let changes = changes.map(|change| {
        let shown = |side: &Option<Json>| Some(value(&change.field, &side.as_ref()?.0, site));
        Change { field: label(&change.field), from: shown(&change.from), to: shown(&change.to) }
    });
    changes.collect()
}

fn label(field: &str) -> String {
    match field {
        "price_per_call" => "price".into(),
        "creator_wallet" => "payout wallet".into(),
        "manifest_hash" => "functions".into(),
        _ => field.replace('_', " "),
    }
}

fn value(field: &str, value: &Value, site: &Site) -> String {
    match (field, value.as_str()) {
        ("price_per_call", Some("0")) => "free".into(),
        ("price_per_call", Some(atto)) => {
            format!("{} {}", show::tokens(atto), site.status.token_symbol)
        }
        ("manifest_hash", Some(hash)) => show::short(hash),
        (_, Some(text)) => text.into(),
        (_, None) => value.to_string(),
    }
}
