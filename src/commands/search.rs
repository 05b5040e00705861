//! `search`.

use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use serde_json::Value;
use toolbooth_protocol::{Account, Amount, ToolId};
use toolbooth_sdk::{Indexer, MarketError, Page};

use crate::{
    currency,
    output::{self, Output, excerpt},
    session::Session,
    typed_amount,
};

const DAY_SECS: u64 = 24 * 60 * 60;
/// How long `show` waits for a rating, which it can do without.
const RATING_WAIT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(crate) struct Search {
    /// What you need, in plain words, or a tool's id, or an address; without it, tools are listed
    query: Vec<String>,
    #[arg(long)]
    category: Option<String>,
    /// mcp, mcp-sse, mcp-stdio, api or native
    #[arg(long, alias = "type", value_name = "TYPE")]
    tool_type: Option<String>,
    #[arg(long)]
    capability: Option<String>,
    #[arg(long, value_name = "ADDR")]
    owner: Option<Account>,
    #[arg(long, value_name = "DID")]
    creator_did: Option<String>,
    /// active, inactive, deprecated, invalid or any [default: active]
    #[arg(long)]
    status: Option<String>,
    /// Only tools that are free or have a gateway
    #[arg(long)]
    callable: bool,
    /// Only tools with a function that costs at most this
    #[arg(long, value_name = "X", value_parser = typed_amount::money)]
    max_price: Option<Amount>,
    /// Only tools that their payers rate at least this, from 1 to 5
    #[arg(long, value_name = "STARS")]
    min_rating: Option<f64>,
    /// relevance, newest, oldest, price, volume, calls, payers, rating or name
    #[arg(long)]
    sort: Option<String>,
    /// How many tools to show
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
    /// Go on from where an earlier search ended
    #[arg(long)]
    cursor: Option<String>,
}

impl Search {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let indexer = session.settings.indexer.as_deref().ok_or(MarketError::NoIndexer)?;
        let is_by_price =
            self.sort.as_ref().is_some_and(|it| it.trim().eq_ignore_ascii_case("price"));
        let parameters = [
            ("q", Some(self.query.join(" ")).filter(|query| !query.is_empty())),
            ("category", self.category),
            ("tool_type", self.tool_type),
            ("capability", self.capability),
            ("owner", self.owner.map(|owner| owner.address().to_string())),
            ("creator_did", self.creator_did),
            ("status", self.status),
            ("callable", self.callable.then(|| "true".into())),
            ("max_price", self.max_price.map(|price| price.to_string())),
            ("min_rating", self.min_rating.map(|stars| stars.to_string())),
            ("sort", self.sort),
            ("limit", self.limit.map(|limit| limit.to_string())),
            ("cursor", self.cursor),
        ];
        let given: Vec<_> =
            parameters.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        let page = query(indexer, &given).await?;
        // The prices are right without their symbol, so this may fail.
        if !session.out.json
            && let Ok(status) = Indexer::new(indexer)?.status().await
            && let Some(symbol) = status["asset"]["symbol"].as_str()
        {
            currency::set_asset(symbol, status["native_symbol"].as_str().unwrap_or_default());
        }

        print_table(&page.items, is_by_price, session.out);
        if page.items.is_empty() {
            session.out.say("No tool matches. Try fewer words or filters, or --status any.");
        }
        if let Some(cursor) = page.next_cursor {
            output::note(format!("There are more: add --cursor {cursor}"));
        }
        Ok(())
    }
}

/// Asks `GET /v1/tools`.
pub(super) async fn query(indexer: &str, parameters: &[(&str, String)]) -> Result<Page> {
    Ok(Indexer::new(indexer)?.page(parameters).await?)
}

/// A tool's `rating`, if there is an indexer and it answers soon.
pub(super) async fn rating_of(session: &Session, tool: ToolId) -> Option<Value> {
    let parameters = [("q", tool.to_string()), ("status", "any".into())];
    let asked = query(session.settings.indexer.as_deref()?, &parameters);
    let page = tokio::time::timeout(RATING_WAIT, asked).await.ok()?.ok()?;
    let mut item = page.items.into_iter().find(|item| item["tool_id"] == tool.to_string())?;
    item.get_mut("rating").map(Value::take)
}

/// A rating in words, unless none counts.
pub(super) fn stars(rating: &Value) -> Option<String> {
    let (stars, raters) = (rating["stars"].as_f64()?, rating["raters"].as_u64()?);
    let volume = currency::amount(rating["volume"].as_str()?.parse().ok()?);
    Some(format!("{stars} of 5, by {raters} who paid {volume}"))
}

/// For the demo.
#[cfg(feature = "devnet")]
pub(super) fn print(items: &[Value], out: Output) {
    print_table(items, false, out);
}

/// A list that `is_by_price` is in the order of the cheapest functions, and so shows their prices.
fn print_table(items: &[Value], is_by_price: bool, out: Output) {
    out.list(items, ["Name", "Price", "Id", "Seller", "Description"], |item| {
        let text = |key| item[key].as_str().unwrap_or_default();
        let mut description = excerpt(text("description"), 100);
        let matched = item["matched_functions"].as_array().into_iter().flatten();
        match Vec::from_iter(matched.filter_map(|function| function["name"].as_str()))[..] {
            [] => {}
            [name] => description = format!("{description} [function: {name}]"),
            ref names => description = format!("{description} [functions: {}]", names.join(", ")),
        }
        if let Some(reason) = item["invalid_reason"].as_str() {
            description = format!("[invalid: {reason}]");
        }
        let price = |key| text(key).parse().map(output::price).ok();
        let full = price("price_per_call").unwrap_or_default();
        let range = price("lowest_price").map(|lowest| format!("{lowest} to {full}"));
        let price =
            price("matched_function_price").filter(|_| !is_by_price).or(range).unwrap_or(full);
        [text("name").into(), price, text("tool_id").into(), seller(item), description]
    });
}

/// What tells a tool from a copy: its gateway's host, its age, its payers and their rating.
fn seller(item: &Value) -> String {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let days = item["created_at"].as_u64().map(|then| now.saturating_sub(then) / DAY_SECS);
    let count = |key: &str| item["stats"][key].as_u64();
    let parts = [
        item["stats"]["gateway_host"].as_str().map(String::from),
        days.map(|days| format!("{days} d old")),
        count("payers").map(|payers| format!("{payers} paid")),
        count("returning_payers").filter(|it| *it > 0).map(|it| format!("{it} came back")),
        stars(&item["rating"]).map(|stars| format!("rated {stars}")),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}
