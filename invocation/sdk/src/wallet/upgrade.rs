//! Reading journals of formats 1 to 3, which kept channels and chequebooks apart.

use serde_json::{Map, Value, json};
use toolbooth_protocol::Hash;

use super::state::State;

pub(super) fn state(mut old: Map<String, Value>) -> Value {
    let [channels, chequebooks] =
        ["books", "chequebooks"].map(|it| old.remove(it).unwrap_or_default());
    let deposits = converted(&channels, channel).chain(converted(&chequebooks, chequebook));
    old.insert("deposits".into(), Map::from_iter(deposits).into());
    old.into()
}

/// The entries that stand for `old`, which follows `state`.
pub(super) fn entry(old: &Value, state: &State) -> Vec<Value> {
    let Some((name, body)) = variant(old) else { return vec![old.clone()] };
    let change = |change: Value| json!({ "deposit": [body[0], change] });
    let new = match (name, variant(&body[1])) {
        ("fee_seen", _) => return Vec::new(),
        ("created", _) => json!({ "deposit_created": channel(body) }),
        ("chequebook_created", _) => json!({ "deposit_created": chequebook(body) }),
        ("removed" | "chequebook_removed", _) => json!({ "deposit": [body, "deleted"] }),
        ("channel", Some(("adding", it))) => change(json!({ "adding": adding(it) })),
        ("channel", Some(("seen", it))) => {
            let changes = [json!({ "seen": [chain(it), []] }), json!({ "reached": it["stage"] })];
            return changes.map(change).into();
        }
        ("channel", Some(("reserved", call))) => {
            let handle = body[0].as_str().and_then(|it| it.parse::<Hash>().ok());
            let Some(local) = handle.and_then(|it| state.deposits.get(&it)) else {
                return Vec::new();
            };
            change(json!({ "reserved": { "tool": local.kind.tool(), "call": call } }))
        }
        ("chequebook", Some(("reserved", it))) => change(
            json!({ "reserved": merged(it, json!({ "tool": it["call"]["voucher"]["tool"] })) }),
        ),
        ("channel" | "chequebook", _) => change(body[1].clone()),
        _ => old.clone(),
    };
    vec![new]
}

fn channel(old: &Value) -> Value {
    let (purpose, key) = (&old["purpose"], &old["key"]);
    let new = json!({
        "handle": key,
        "kind": { "channel": purpose["tool"] },
        "registry": merged(purpose, json!({ "asset": old["asset"] })),
        "payer": purpose["payer"],
        "session_key": key,
        "key": { "seed": old["seed"] },
        "folder": Hash([0; 32]),
        "chain": old["id"].is_u64().then(|| chain(old)),
        "adding": old["adding"].is_string().then(|| adding(&old["adding"])),
        "tools": { purpose["tool"].as_str().unwrap_or_default(): old },
    });
    merged(old, new)
}

fn chequebook(old: &Value) -> Value {
    let tools = Map::from_iter(converted(&old["tools"], |it| merged(it, it["account"].clone())));
    merged(old, json!({ "kind": "chequebook", "tools": tools }))
}

/// They did not store a channel's claims. The next read of the chain brings them.
fn chain(channel: &Value) -> Value {
    let rest = json!({ "id": channel["id"], "claimed": "0", "bounced": false, "status": "open" });
    merged(&adding(&channel["deposit"]), rest)
}

fn adding(amount: &Value) -> Value {
    json!({ "balance": amount, "bond": "0" })
}

fn variant(value: &Value) -> Option<(&str, &Value)> {
    value.as_object()?.iter().next().map(|(name, body)| (name.as_str(), body))
}

fn converted(all: &Value, convert: fn(&Value) -> Value) -> impl Iterator<Item = (String, Value)> {
    all.as_object().into_iter().flatten().map(move |(key, old)| (key.clone(), convert(old)))
}

fn merged(old: &Value, new: Value) -> Value {
    let fields = [old, &new].into_iter().flat_map(|it| converted(it, Value::clone));
    Map::from_iter(fields).into()
}
