//! `search`.

use std::time::UNIX_EPOCH;

use anyhow::Result;
use serde_json::Value;
use toolbooth_protocol::{Account, Amount};
use toolbooth_sdk::{Indexer, MarketError, Page};

use crate::{
    currency,
    output::{self, Output, excerpt},
    session::Session,
    typed_amount,
};

const DAY_SECS: u64 = 24 * 60 * 60;

#[derive(clap::Args)]
pub(crate) struct Search {
    /// What you need, in plain words; without it, tools are listed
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
    /// relevance, newest, oldest, price, volume or name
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

        print(&page.items, session.out);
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

pub(super) fn print(items: &[Value], out: Output) {
    out.list(items, ["Name", "Price", "Id", "Seller", "Description"], |item| {
        let text = |key| item[key].as_str().unwrap_or_default();
        let mut description = excerpt(text("description"), 100);
        if let Some(function) = item["matched_function"].as_str() {
            description = format!("{description} [function: {function}]");
        }
        if let Some(reason) = item["invalid_reason"].as_str() {
            description = format!("[invalid: {reason}]");
        }
        let price = |key| text(key).parse().map(output::price).ok();
        let full = price("price_per_call").unwrap_or_default();
        let range = price("lowest_price").map(|lowest| format!("{lowest} to {full}"));
        let price = price("matched_function_price").or(range).unwrap_or(full);
        [text("name").into(), price, text("tool_id").into(), seller(item), description]
    });
}

/// What tells a tool from a copy: its gateway's host, its age and its payers.
fn seller(item: &Value) -> String {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let days = item["created_at"].as_u64().map(|then| now.saturating_sub(then) / DAY_SECS);
    let count = |key: &str| item["stats"][key].as_u64();
    let parts = [
        item["stats"]["gateway_host"].as_str().map(String::from),
        days.map(|days| format!("{days} d old")),
        count("payers").map(|payers| format!("{payers} paid")),
        count("returning_payers").filter(|it| *it > 0).map(|it| format!("{it} came back")),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}
