//! What a revision changed, in a reader's words.

use std::collections::BTreeMap;

use serde_json::Value;
use toolbooth_protocol::{Amount, Function};

use super::{functions, show, site::Site};
use crate::query::{Answer, Json, Queries, Revision};

/// Prices, and names in one list, that a revision shows.
const SHOWN: usize = 12;

pub(super) struct Change {
    pub(super) field: String,
    pub(super) from: Option<String>,
    pub(super) to: Option<String>,
}

/// The first revision sets every field, so only its version and price are news.
pub(super) async fn of(queries: &Queries, revision: &Revision, site: &Site) -> Answer<Vec<Change>> {
    let mut changes = Vec::new();
    for change in &revision.changes {
        let field = change.field.as_str();
        if revision.revision == 1 && !matches!(field, "version" | "price_per_call") {
            continue;
        }
        if field == "manifest_hash" {
            let (old, new) = (load(queries, &change.from).await?, load(queries, &change.to).await?);
            changes.extend(of_functions(old, new, site));
        } else {
            let shown = |side: &Option<Json>| Some(value(field, &side.as_ref()?.0, site));
            let (from, to) = (shown(&change.from), shown(&change.to));
            changes.push(Change { field: label(field), from, to });
        }
    }
    Ok(changes)
}

/// The functions with this hash, by name.
async fn load(queries: &Queries, hash: &Option<Json>) -> Answer<BTreeMap<String, Function>> {
    let json = match hash.as_ref().and_then(|hash| hash.0.as_str()?.parse().ok()) {
        Some(hash) => queries.functions_with_hash(hash).await?,
        None => None,
    };
    let all = json.map(|json| functions::parse(&json)).transpose()?.unwrap_or_default();
    Ok(all.into_iter().map(|one| (one.name().into(), one)).collect())
}

fn of_functions(
    mut old: BTreeMap<String, Function>,
    new: BTreeMap<String, Function>,
    site: &Site,
) -> Vec<Change> {
    let shown = |own: Option<Amount>| {
        Some(own.map_or("the tool's".into(), |own| price(&own.to_string(), site)))
    };
    let (mut changes, mut added, mut edited) = (Vec::new(), Vec::new(), Vec::new());
    for (name, mut after) in new {
        let Some(mut before) = old.remove(&name) else {
            added.push(name);
            continue;
        };
        let (from, to) = (before.own_price(), after.own_price());
        if from != to && changes.len() < SHOWN {
            let field = format!("price of {name}");
            changes.push(Change { field, from: shown(from), to: shown(to) });
            before.set_own_price(None);
            after.set_own_price(None);
        }
        if before.0 != after.0 {
            edited.push(name);
        }
    }
    let lists = [("added", added), ("changed", edited), ("removed", old.into_keys().collect())];
    for (verb, names) in lists.into_iter().filter(|(_, names)| !names.is_empty()) {
        let mut list = names[..names.len().min(SHOWN)].join(", ");
        if names.len() > SHOWN {
            list += &format!(" and {} more", names.len() - SHOWN);
        }
        changes.push(Change { field: format!("functions {verb}"), from: None, to: Some(list) });
    }
    if changes.is_empty() {
        let to = Some("in another order".into());
        changes.push(Change { field: "functions".into(), from: None, to });
    }
    changes
}

fn label(field: &str) -> String {
    match field {
        "price_per_call" => "price".into(),
        "creator_wallet" => "payout wallet".into(),
        _ => field.replace('_', " "),
    }
}

fn value(field: &str, value: &Value, site: &Site) -> String {
    match (field, value.as_str()) {
        ("price_per_call", Some(atto)) => price(atto, site),
        (_, Some(text)) => text.into(),
        (_, None) => value.to_string(),
    }
}

fn price(atto: &str, site: &Site) -> String {
    match atto {
        "0" => "free".into(),
        _ => format!("{} {}", show::tokens(atto), site.status.token_symbol),
    }
}
