//! What `gateway add` says of a tool, and all that its `--dry-run` prints.

use std::{path::PathBuf, time::Duration};

use serde_json::Value;
use toolbooth_gateway::{Changes, Preview};
use toolbooth_protocol::{Amount, Function, Split, ToolDefinition, ToolType};
use toolbooth_sdk::needs_approval_again;
use toolbooth_transport::Isolation;

use crate::{
    currency,
    output::{self, Output},
};

pub(super) fn print(out: Output, preview: &Preview, unit: Amount, has_key: bool) {
    let Preview { record, fees, storage_deposit, operator_funds, .. } = preview;
    let Split { creator, treasury } = record.price_per_call.split_in(unit);
    let price = match record.creator_wallet.filter(|_| record.is_paid()) {
        Some(wallet) => format!(
            "{} a call: {} to {wallet}, and {} to the treasury",
            currency::amount(record.price_per_call),
            currency::amount(creator),
            currency::amount(treasury)
        ),
        None => "free".into(),
    };
    let endpoint = match preview.is_endpoint_sealed {
        true => "kept private; the record names the gateway".into(),
        false => output::optional(record.endpoint.as_ref().map(|url| format!("{url} (public)"))),
    };
    let command =
        record.spawn_spec.as_ref().map(|spec| format!("{} (public)", serde_json::json!(spec)));
    let fees = match preview.in_asset {
        _ if !has_key => "the page shows them before the owner signs".into(),
        None => format!("at most {} tokens for publishing", fees.tokens()),
        in_asset => format!("at most {}", currency::fee(*fees, in_asset)),
    };
    let storage_deposit = format!("{} tokens", storage_deposit.tokens());
    let action = if preview.is_new { "register" } else { "update" };
    let mut fields = vec![
        ("Would", format!("{action} {}, version {}", record.name, record.version)),
        ("Description", output::excerpt(&record.description, 200)),
        ("Price", price),
        (
            "Metered",
            output::optional(preview.is_metered.then_some("the upstream may lower a charge")),
        ),
        ("Gateway", output::optional(record.gateway.as_ref())),
        ("Endpoint", endpoint),
        ("Command", output::optional(command)),
        ("Keys", preview.keys.join(", ")),
        ("Fixed", preview.fixed.join(", ")),
        ("Left out", preview.withheld.join(", ")),
        ("Jobs", job_timeout(record)),
        ("Fees", fees),
        ("Storage deposit", output::optional(has_key.then_some(storage_deposit))),
        ("To the operator", format!("{} tokens, for its own fees", operator_funds.tokens())),
    ];
    fields.extend(isolation(record, &preview.isolation, &preview.readable));
    fields.extend(preview.changes.iter().flat_map(|it| changes(it, record, true)));
    out.one(preview, &fields);
    if !out.json {
        out.list(&record.functions, ["Function", "Price", "Effect", "Arguments"], |function| {
            row(function, record.price_per_call)
        });
    }
    out.say("Nothing was changed. The record is public for good once it is added; --json shows all of it.");
}

/// Lines with their labels. An empty one is not printed.
type Facts = Vec<(&'static str, String)>;

pub(super) fn job_timeout(record: &ToolDefinition) -> String {
    let timeout = record.job_timeout_secs.map(|seconds| Duration::from_secs(seconds.into()));
    output::optional(
        timeout.map(|it| format!("a call may take {}", humantime::format_duration(it))),
    )
}

pub(super) fn isolation(
    record: &ToolDefinition,
    isolation: &Isolation,
    readable: &[PathBuf],
) -> Facts {
    let paths =
        |paths: &[PathBuf]| Vec::from_iter(paths.iter().map(|it| it.to_string_lossy())).join(", ");
    let shared = isolation.shared.then_some("all buyers use one session or process");
    let mut facts = vec![("Shared", output::optional(shared))];
    match record.tool_type {
        ToolType::McpStdio if isolation.no_sandbox => {
            facts.push((
                "No sandbox",
                "it may read and write all that you can, your keys too".into(),
            ));
        }
        ToolType::McpStdio => {
            facts.extend([
                ("May read", paths(readable)),
                ("May write", paths(&isolation.allow_write)),
            ]);
        }
        _ => {}
    }
    facts
}

/// If it `says_if_none`, there is always a line.
pub(super) fn changes(changes: &Changes, record: &ToolDefinition, says_if_none: bool) -> Facts {
    let Changes { before, version, added, removed, changed, not_sold, terms, .. } = changes;
    let changed = changed.iter().map(|(name, parts)| format!("{name} ({})", parts.join(", ")));
    let changed = terms.iter().map(|term| format!("the tool's {term}")).chain(changed);
    let advice = " (to sell them, add --include NAME or --all-functions)";
    let (called, mut buyers) = (needs_approval_again(before, record), Vec::new());
    if !called.is_empty() {
        buyers.push(format!("those who call {}", called.join(", ")));
    }
    if record.price_per_call > before.price_per_call {
        buyers.push("those who pay directly".into());
    }
    let mut facts = vec![
        (
            "Version",
            output::optional(version.as_ref().map(|(old, new)| format!("{new}, was {old}"))),
        ),
        ("Added", added.join(", ")),
        ("Changed", Vec::from_iter(changed).join(", ")),
        ("Removed", removed.join(", ")),
        ("New, not sold", not_sold.join(", ") + if not_sold.is_empty() { "" } else { advice }),
        ("Buyers who must approve again", buyers.join("; ")),
    ];
    if says_if_none && facts.iter().all(|(_, text)| text.is_empty()) {
        facts.push(("Changed", "nothing".into()));
    }
    facts
}

fn row(function: &Function, price_per_call: Amount) -> [String; 4] {
    let field = |key| function.0.get(key).unwrap_or(&Value::Null);
    let effect =
        if field("annotations")["readOnlyHint"] == true { "reads" } else { "may change things" };
    let arguments = field("inputSchema")["properties"].as_object().into_iter().flatten();
    let arguments = Vec::from_iter(arguments.map(|(name, _)| name.as_str())).join(", ");
    [
        function.name().into(),
        output::price(function.price(price_per_call)),
        effect.into(),
        arguments,
    ]
}
