//! `gateway log` and `gateway statement`.

use std::collections::HashMap;

use anyhow::Result;
use serde_json::json;
use toolbooth_gateway::{Filter, Folder, LogLine, Period, StatementLine};
use toolbooth_protocol::Amount;

use super::approved;
use crate::{currency, output, selection::Selection, session::Session};

const LOG_COLUMNS: [&str; 8] =
    ["time", "tool", "tool_id", "function", "payer", "outcome", "charge", "duration_ms"];
const STATEMENT_COLUMNS: [&str; 15] = [
    "period",
    "tool",
    "tool_id",
    "served",
    "charged",
    "direct",
    "claimed",
    "commission",
    "fees",
    "lost",
    "owed",
    "net",
    "currency",
    "fee_currency",
    "fees_in_currency",
];

fn filter(selection: &Selection, session: &Session, folder: &Folder) -> Result<Filter> {
    selection.check(session)?;
    let mut filter = Filter::default();
    filter.since = selection.since;
    filter.tool = selection.tool.as_ref().map(|tool| approved(folder, tool)).transpose()?;
    Ok(filter)
}

/// It prints each line as it is read, since a log can be far larger than memory.
pub(super) async fn log(session: &Session, folder: &Folder, selection: &Selection) -> Result<()> {
    let (filter, registry) = (filter(selection, session, folder)?, session.registry().await?);
    let (names, mut is_empty) = (HashMap::<_, _>::from_iter(folder.tools()?), true);
    if selection.csv {
        output::csv_line(LOG_COLUMNS);
    }
    folder.read_log(&registry, &filter, |line| {
        is_empty = false;
        let name = names.get(&line.tool_id);
        if session.out.json {
            let mut value = json!(line);
            value["name"] = json!(name);
            return output::json_line(&value);
        }
        let LogLine { time, tool_id, function, payer, outcome, charge, duration_ms, .. } = line;
        let (id, took) = (tool_id.to_string(), duration_ms.to_string());
        let (function, payer) = (output::optional(function), output::optional(payer));
        if selection.csv {
            return output::csv_line([
                time,
                output::optional(name),
                id,
                function,
                payer,
                outcome,
                charge.tokens(),
                took,
            ]);
        }
        let [function, payer] =
            [function, payer].map(|it| if it.is_empty() { "-".into() } else { it });
        let (name, charge) = (name.unwrap_or(&id), currency::amount(charge));
        output::text_line(&format!(
            "{time}  {name}  {function}  {payer}  {outcome}  {charge}  {took} ms"
        ));
    })?;
    if is_empty && !selection.csv {
        session.out.say("No such call has been logged.");
    }
    Ok(())
}

pub(super) async fn statement(
    session: &Session,
    folder: &Folder,
    selection: &Selection,
    period: Period,
) -> Result<()> {
    let (filter, registry) = (filter(selection, session, folder)?, session.registry().await?);
    let statement = folder.statement(&registry, &filter, period).await?;
    if session.out.json {
        output::json_line(&statement);
        return Ok(());
    }
    if selection.csv {
        output::csv_line(STATEMENT_COLUMNS);
        for line in &statement.periods {
            let cells = row(line, Amount::tokens, Amount::tokens);
            let worth = line.fees_in_currency.tokens();
            let mut cells =
                cells.iter().chain([&statement.currency, &statement.fee_currency, &worth]);
            output::csv_line(STATEMENT_COLUMNS.map(|_| cells.next().expect("each has a cell")));
        }
        return Ok(());
    }

    let header = [
        "Period",
        "Tool",
        "Served",
        "Charged",
        "Direct",
        "Claimed",
        "Commission",
        "Fees",
        "Net",
        "Lost",
        "Owed",
    ];
    let mut all = statement.total.clone();
    all.name = Some("all tools".into());
    let all = Vec::from_iter((statement.totals.len() > 1).then_some(all));
    session.out.list(&[&statement.periods[..], &statement.totals, &all].concat(), header, |line| {
        let [period, name, id, served, charged, direct, claimed, commission, fees, lost, owed, net] =
            row(line, currency::amount, currency::native);
        let tool = if name.is_empty() { id } else { name };
        [period, tool, served, charged, direct, claimed, commission, fees, net, lost, owed]
    });
    if statement.total.fees != statement.total.fees_in_currency {
        let worth = currency::money(statement.total.fees_in_currency);
        session.out.say(format!("The net counts the fees as {worth}, by the pool's prices then."));
    }
    for (tool, amount) in &statement.shortfalls {
        let amount = currency::money(*amount);
        session.out.say(format!(
            "Of what {tool} is owed, {amount} has bounced. Each payer's bond is held until it pays."
        ));
    }
    for (tool, amount) in &statement.unmatched {
        let amount = currency::money(*amount);
        session.out.say(format!(
            "The chain has also paid {amount} to {tool}, for no call that was served here."
        ));
    }
    for (tool, amount) in &statement.small_debts {
        let amount = currency::money(*amount);
        session.out.say(format!(
            "Of what {tool} is owed, {amount} is in debts too small to claim. Each is written off after a week."
        ));
    }
    if statement.totals.is_empty() {
        session.out.say("Nothing has been sold.");
    }
    Ok(())
}

fn row(
    line: &StatementLine,
    money: fn(Amount) -> String,
    fee: fn(Amount) -> String,
) -> [String; 12] {
    let amounts = [line.charged, line.direct, line.claimed, line.commission, line.lost, line.owed];
    let ([charged, direct, claimed, commission, lost, owed], fees) =
        (amounts.map(money), fee(line.fees));
    let (period, name) = (line.period.clone(), output::optional(line.name.as_ref()));
    let (id, served) = (line.tool_id.to_string(), line.served.to_string());
    let sign = if line.net < 0 { "-" } else { "" };
    let net = format!("{sign}{}", money(Amount(line.net.unsigned_abs())));
    [period, name, id, served, charged, direct, claimed, commission, fees, lost, owed, net]
}
