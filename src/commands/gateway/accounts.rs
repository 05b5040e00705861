//! `gateway log` and `gateway statement`.

use std::{collections::HashMap, time::UNIX_EPOCH};

use anyhow::Result;
use serde_json::json;
use toolbooth_gateway::{Filter, Folder, LogLine, Period, StatementLine};
use toolbooth_protocol::Amount;

use super::approved;
use crate::{currency, failure::failure, output, session::Session, tool_name::ToolName};

const LOG_COLUMNS: [&str; 8] =
    ["time", "tool", "tool_id", "function", "payer", "outcome", "charge", "duration_ms"];
const STATEMENT_COLUMNS: [&str; 11] = [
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
];

#[derive(clap::Args)]
pub(super) struct Selection {
    /// From this time on: a date such as 2026-01-31, a time in UTC, or a time ago such as 7d
    #[arg(long, value_name = "TIME", value_parser = since)]
    since: Option<u64>,
    /// Only this tool: its id, or its name while it is approved
    #[arg(long)]
    tool: Option<ToolName>,
    /// Print CSV, with amounts as plain numbers
    #[arg(long)]
    csv: bool,
}

impl Selection {
    fn filter(&self, session: &Session, folder: &Folder) -> Result<Filter> {
        if self.csv && session.out.json {
            return Err(failure!("InvalidSetting", "give --csv or --json, not both"));
        }
        let mut filter = Filter::default();
        filter.since = self.since;
        filter.tool = self.tool.as_ref().map(|tool| approved(folder, tool)).transpose()?;
        Ok(filter)
    }
}

/// It prints each line as it is read, since a log can be far larger than memory.
pub(super) async fn log(session: &Session, folder: &Folder, selection: &Selection) -> Result<()> {
    let (filter, registry) = (selection.filter(session, folder)?, session.registry().await?);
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
    let (filter, registry) = (selection.filter(session, folder)?, session.registry().await?);
    let statement = folder.statement(&registry, &filter, period).await?;
    if session.out.json {
        output::json_line(&statement);
        return Ok(());
    }
    if selection.csv {
        output::csv_line(STATEMENT_COLUMNS);
        statement
            .periods
            .iter()
            .map(|line| row(line, Amount::tokens, Amount::tokens))
            .for_each(output::csv_line);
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
        "Lost",
        "Owed",
    ];
    session.out.list(&[&statement.periods[..], &statement.totals].concat(), header, |line| {
        let [period, name, id, served, charged, direct, claimed, commission, fees, lost, owed] =
            row(line, currency::amount, currency::native);
        let tool = if name.is_empty() { id } else { name };
        [period, tool, served, charged, direct, claimed, commission, fees, lost, owed]
    });
    for (tool, amount) in &statement.unmatched {
        let amount = currency::money(*amount);
        session.out.say(format!(
            "The chain has also paid {amount} to {tool}, for no call that was served here."
        ));
    }
    for (tool, amount) in &statement.small_debts {
        let amount = currency::money(*amount);
        session.out.say(format!(
            "Of what {tool} is owed, {amount} is in debts too small to claim. Each is lost if its chequebook closes first."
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
) -> [String; 11] {
    let amounts = [line.charged, line.direct, line.claimed, line.commission, line.lost, line.owed];
    let ([charged, direct, claimed, commission, lost, owed], fees) =
        (amounts.map(money), fee(line.fees));
    let (period, name) = (line.period.clone(), output::optional(line.name.as_ref()));
    let (id, served) = (line.tool_id.to_string(), line.served.to_string());
    [period, name, id, served, charged, direct, claimed, commission, fees, lost, owed]
}

/// A time in Unix seconds. One with no zone is in UTC.
fn since(text: &str) -> Result<u64, &'static str> {
    let (text, now) = (text.trim(), UNIX_EPOCH.elapsed().unwrap_or_default());
    let ago = humantime::parse_duration(text).ok().map(|ago| now.saturating_sub(ago));
    let at = |text: &str| humantime::parse_rfc3339_weak(text).ok()?.duration_since(UNIX_EPOCH).ok();
    let text = text.to_uppercase();
    let since = ago.or_else(|| at(&text)).or_else(|| at(&format!("{text}T00:00:00")));
    since.map(|since| since.as_secs()).ok_or("expected a date such as 2026-01-31, a time in UTC such as 2026-01-31T12:00:00Z, or a time ago such as 7d")
}
