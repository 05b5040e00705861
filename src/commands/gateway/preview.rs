//! What `gateway add --dry-run` prints.

use serde_json::Value;
use toolbooth_gateway::Preview;
use toolbooth_protocol::{Amount, Function, Split};

use crate::{
    currency,
    output::{self, Output},
};

pub(super) fn print(out: Output, preview: &Preview, unit: Amount) {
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
    let action = if preview.is_new { "register" } else { "update" };
    let fields = [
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
        ("Fees", format!("at most {} tokens for publishing", fees.tokens())),
        ("Storage deposit", format!("{} tokens", storage_deposit.tokens())),
        ("To the operator", format!("{} tokens, for its own fees", operator_funds.tokens())),
    ];
    out.one(preview, &fields);
    if !out.json {
        out.list(&record.functions, ["Function", "Price", "Effect", "Arguments"], |function| {
            row(function, record.price_per_call)
        });
    }
    out.say("Nothing was changed. The record is public for good once it is added; --json shows all of it.");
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
