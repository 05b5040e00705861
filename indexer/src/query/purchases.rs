//! What each account has paid each tool, and how it rates that tool.

use alloy_primitives::U256;
use async_graphql::{InputObject, SimpleObject};
use serde::{Deserialize, Serialize};
use toolbooth_protocol::Address;
use utoipa::{IntoParams, ToSchema};

use super::{
    Answer, Page, Paging, Queries,
    input::{address, cut},
    tools::{named_tools, tool_in_filter},
};
use crate::store::{PurchaseRow, Sql};

const LIST: &str = "purchases";

/// Conditions that must all hold.
#[derive(Debug, Default, Deserialize, IntoParams, InputObject)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct PurchaseFilter {
    /// A tool's id.
    pub(crate) tool: Option<String>,
    /// SS58 or 0x.
    pub(crate) payer: Option<String>,
    /// Whether it has a rating that counts.
    pub(crate) rated: Option<bool>,
}

/// All that one account has paid one tool, and its latest rating of that tool.
#[derive(Serialize, ToSchema, SimpleObject)]
#[graphql(complex)]
pub(crate) struct Purchase {
    pub(crate) tool_id: String,
    /// The tool's name now.
    pub(crate) name: String,
    pub(crate) payer: String,
    pub(crate) payments: u64,
    pub(crate) calls: u64,
    /// Their sum in atto-tokens, which is the weight of its rating. Unclaimed calls do not show.
    pub(crate) volume: String,
    pub(crate) last_paid_at: Option<u64>,
    /// From 1 to 5.
    pub(crate) stars: Option<u8>,
    pub(crate) rated_at: Option<u64>,
}

impl Queries {
    /// Highest volume first.
    pub(crate) async fn purchases(
        &self,
        filter: &PurchaseFilter,
        paging: &Paging,
    ) -> Answer<Page<Purchase>> {
        let (limit, after) = (paging.limit()?, paging.after::<([u8; 32], u32, Address)>(LIST)?);
        let payer = address("payer", &filter.payer)?;
        let connection = &mut self.open().await?.0;
        let tool = tool_in_filter(connection, &filter.tool).await?.map(|tool| tool.position);
        let mut select = Sql::new("SELECT * FROM purchases WHERE TRUE")
            .filter(" AND tool = ?", tool)
            .filter(" AND payer = ?", payer);
        if let Some(rated) = filter.rated {
            select = select.push(if rated { " AND" } else { " AND NOT" });
            select = select.push(" (stars IS NOT NULL AND volume > ?)").bind(U256::ZERO);
        }
        if let Some((volume, tool, payer)) = after {
            select = select.push(" AND (volume, tool, payer) < (?, ?, ?)");
            select = select.bind(volume.to_vec()).bind(tool).bind(payer);
        }
        let select = select.push(" ORDER BY volume DESC, tool DESC, payer DESC LIMIT ?");
        let mut rows: Vec<PurchaseRow> = select.bind(limit + 1).all(connection).await?;
        let key = |row: &PurchaseRow| (row.volume.to_be_bytes::<32>(), row.tool, row.payer);
        let next_cursor = cut(&mut rows, limit, LIST, key);

        let positions = Vec::from_iter(rows.iter().map(|row| row.tool));
        let tools = named_tools(connection, &positions).await?;
        let item = |row: &PurchaseRow| {
            let (tool, name) = tools.get(&row.tool)?;
            Some(Purchase {
                tool_id: tool.id.to_string(),
                name: name.clone(),
                payer: row.payer.to_string(),
                payments: row.payments,
                calls: row.calls,
                volume: row.volume.to_string(),
                last_paid_at: row.last_paid_at,
                stars: row.stars,
                rated_at: row.rated_at,
            })
        };
        Ok(Page { items: rows.iter().filter_map(item).collect(), next_cursor })
    }
}
