//! `spending`.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use futures::{StreamExt, stream};
use serde::Serialize;
use serde_json::json;
use toolbooth_client::Registry;
use toolbooth_protocol::{Address, Amount, ToolId};
use toolbooth_sdk::{SpendingLine, Wallet};

use crate::{
    currency, output,
    selection::Selection,
    session::Session,
    tool_name::{PARALLEL_READS, ToolName},
};

const COLUMNS: [&str; 8] =
    ["period", "tool", "tool_id", "calls", "charged", "paid", "fees", "asset"];

#[derive(Clone, Serialize)]
struct Line {
    period: String,
    tool_id: Option<ToolId>,
    name: Option<String>,
    asset: Option<Address>,
    calls: u64,
    charged: Amount,
    paid: Amount,
    fees: Amount,
}

pub(crate) async fn run(session: &Session, selection: Selection) -> Result<()> {
    selection.check(session)?;
    let wallet = Wallet::open(&session.settings.data_dir)?;
    let registry = session.registry_if_reachable("tools have no names here").await;
    // What others have taken from a chequebook is counted when the wallet next reads it.
    if registry.is_some() && session.signer_if_any()?.is_some() {
        session.agent().await?.refresh().await?;
    }
    let mut spent = wallet.statement(selection.since.unwrap_or(0))?;
    let tool = match &selection.tool {
        Some(ToolName::Id(id)) => Some(*id),
        Some(name) => {
            Some(name.any(&session.registry().await?.finalized().await?, None).await?.state.id)
        }
        None => None,
    };
    spent.retain(|line| tool.is_none() || line.tool_id == tool);

    let (names, asset) = match &registry {
        Some(registry) => (names(registry, &spent).await?, registry.asset().map(|it| it.address)),
        None => Default::default(),
    };
    let periods = Vec::from_iter(spent.iter().map(|line| Line::of(line, &names)));
    let (totals, held) = (totals(&periods)?, wallet.spending_in(asset)?);

    if session.out.json {
        output::json_line(&json!({
            "periods": periods,
            "totals": totals,
            "in_channels": held.in_channels,
            "in_chequebooks": held.in_chequebooks,
            "kept_payments": held.kept_payments,
        }));
    } else if selection.csv {
        output::csv_line(COLUMNS);
        periods.iter().map(Line::csv).for_each(output::csv_line);
    } else {
        let header = ["Period", "Tool", "Id", "Calls", "Charged", "Paid", "Fees"];
        session.out.list(&[periods, totals].concat(), header, |line| line.row(asset));
        let [channels, chequebooks] = [held.in_channels, held.in_chequebooks].map(currency::money);
        let nothing = if spent.is_empty() { "Nothing has been spent. " } else { "" };
        session.out.say(format!(
            "{nothing}Unspent: {channels} in channels, and {chequebooks} in chequebooks."
        ));
        if !held.kept_payments.is_zero() {
            let kept = currency::money(held.kept_payments);
            session.out.say(format!("Kept payments: {kept}, for later calls of their tools."));
        }
    }
    Ok(())
}

/// The names of those tools that are in this registry.
async fn names(registry: &Registry, lines: &[SpendingLine]) -> Result<HashMap<ToolId, String>> {
    let mut ids = Vec::from_iter(lines.iter().filter_map(|line| line.tool_id));
    ids.sort();
    ids.dedup();
    let (view, mut names) = (registry.finalized().await?, HashMap::new());
    let mut tools = stream::iter(ids).map(|id| view.tool(id)).buffer_unordered(PARALLEL_READS);
    while let Some(tool) = tools.next().await {
        names.extend(tool?.map(|tool| (tool.state.id, tool.listing.name)));
    }
    Ok(names)
}

/// A line for each tool and currency, the dearest first.
fn totals(periods: &[Line]) -> Result<Vec<Line>> {
    let mut totals = BTreeMap::new();
    for line in periods {
        let (period, calls, [charged, paid, fees]) = ("total".into(), 0, [Amount::ZERO; 3]);
        let none = Line { period, calls, charged, paid, fees, ..line.clone() };
        let total = totals.entry((line.asset, line.tool_id)).or_insert(none);
        total.calls += line.calls;
        total.charged = total.charged.checked_add(line.charged)?;
        total.paid = total.paid.checked_add(line.paid)?;
        total.fees = total.fees.checked_add(line.fees)?;
    }
    let mut totals = Vec::from_iter(totals.into_values());
    totals.sort_by_key(|line| (line.asset, std::cmp::Reverse(line.paid)));
    Ok(totals)
}

impl Line {
    fn of(line: &SpendingLine, names: &HashMap<ToolId, String>) -> Self {
        let &SpendingLine { day, tool_id, asset, calls, charged, paid, fees, .. } = line;
        let period = output::time(day).chars().take("2026-01-31".len()).collect();
        let name = tool_id.and_then(|id| names.get(&id).cloned());
        Self { period, tool_id, name, asset, calls, charged, paid, fees }
    }

    fn csv(&self) -> [String; 8] {
        let [charged, paid, fees] = [self.charged, self.paid, self.fees].map(Amount::tokens);
        let (name, id) = (output::optional(self.name.as_ref()), output::optional(self.tool_id));
        let asset = self.asset.map_or("native".into(), |asset| asset.to_string());
        [self.period.clone(), name, id, self.calls.to_string(), charged, paid, fees, asset]
    }

    /// `here` is the asset of the registry that the command is set to.
    fn row(&self, here: Option<Address>) -> [String; 7] {
        let money = |amount: Amount| match self.asset {
            asset if asset == here => currency::amount(amount),
            Some(asset) => format!("{} of {asset}", amount.tokens()),
            None => currency::native(amount),
        };
        let [period, name, id, calls, ..] = self.csv();
        let name = if self.tool_id.is_some() { name } else { "(chequebooks)".into() };
        [
            period,
            name,
            id,
            calls,
            money(self.charged),
            money(self.paid),
            currency::native(self.fees),
        ]
    }
}
