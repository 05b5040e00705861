//! What each tool has earned.

use std::collections::HashMap;

use async_graphql::{InputObject, SimpleObject};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    Answer, Page, Paging, Queries,
    earnings::Sums,
    input::{address, cut},
    record::text,
};
use crate::store::{Cell, Sql, StoredListing, ToolEarningsRow, ToolRow};

const LIST: &str = "tool earnings";

/// Which tools, and which of their payments.
#[derive(Debug, Default, Deserialize, IntoParams, InputObject)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct ToolEarningsFilter {
    /// Only the tools that this account owns now, in SS58 or 0x.
    pub(crate) owner: Option<String>,
    /// Only what was paid to this wallet, in SS58 or 0x.
    pub(crate) wallet: Option<String>,
}

/// The payments for one tool.
#[derive(Serialize, ToSchema, SimpleObject)]
pub(crate) struct ToolEarnings {
    pub(crate) tool_id: String,
    pub(crate) name: String,
    /// Who owns it now.
    pub(crate) owner: String,
    /// The wallet that it pays now.
    pub(crate) creator_wallet: Option<String>,
    #[serde(flatten)]
    #[graphql(flatten)]
    pub(crate) sums: Sums,
}

impl Queries {
    /// Highest earnings first. A tool that has never been paid is left out.
    pub(crate) async fn tool_earnings(
        &self,
        filter: &ToolEarningsFilter,
        paging: &Paging,
    ) -> Answer<Page<ToolEarnings>> {
        let (limit, wallet) = (paging.limit()?, address("wallet", &filter.wallet)?);
        if wallet == Some(ToolEarningsRow::ALL_WALLETS) {
            return Ok(Page { items: Vec::new(), next_cursor: None });
        }
        let mut select = Sql::new("SELECT * FROM tool_earnings WHERE wallet = ?")
            .bind(wallet.unwrap_or(ToolEarningsRow::ALL_WALLETS))
            .filter(
                " AND EXISTS (SELECT 1 FROM tools WHERE position = tool AND owner = ?)",
                address("owner", &filter.owner)?,
            );
        if let Some((share, tool)) = paging.after::<([u8; 32], u32)>(LIST)? {
            select = select.push(" AND (creator_share, tool) < (?, ?)");
            select = select.bind_cells([Cell::Bytes(Some(share.into()))]).bind(tool);
        }
        let select = select.push(" ORDER BY creator_share DESC, tool DESC LIMIT ?").bind(limit + 1);
        let (mut connection, _) = self.open().await?;
        let mut rows: Vec<ToolEarningsRow> = select.all(&mut connection).await?;
        let key = |row: &ToolEarningsRow| (row.creator_share.to_be_bytes::<32>(), row.tool);
        let next_cursor = cut(&mut rows, limit, LIST, key);

        let positions = Vec::from_iter(rows.iter().map(|row| row.tool));
        let tools: Vec<ToolRow> = connection.find("position", &positions).await?;
        let sequences = Vec::from_iter(tools.iter().map(|tool| tool.listing));
        let listings = StoredListing::load(&mut connection, &sequences).await?;
        let tools = HashMap::<_, _>::from_iter(tools.iter().map(|tool| (tool.position, tool)));
        let item = |row: &ToolEarningsRow| {
            let tool = tools.get(&row.tool)?;
            Some(ToolEarnings {
                tool_id: tool.id.to_string(),
                name: listings.get(&tool.listing)?.listing.name.clone(),
                owner: tool.owner.to_string(),
                creator_wallet: text(tool.wallet),
                sums: Sums::new(row.payments, row.creator_share, row.treasury_share),
            })
        };
        Ok(Page { items: rows.iter().filter_map(item).collect(), next_cursor })
    }
}
