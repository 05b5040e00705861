//! What each tool has earned.

use async_graphql::SimpleObject;
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Answer, Page, Paging, Queries, Sums, ToolEarningsFilter,
    input::cut,
    record::text,
    sums::{Total, ranked},
    tools::named_tools,
};
use crate::store::{Sql, ToolEarningsRow};

const LIST: &str = "tool earnings";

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
        let (limit, after) = (paging.limit()?, paging.after::<([u8; 32], u32)>(LIST)?);
        let connection = &mut self.open().await?.0;
        let scope = filter.read(connection).await?;
        let mut totals = if scope.is_broad() && scope.wallet != Some(ToolEarningsRow::ALL_WALLETS) {
            let mut select = Sql::new("SELECT * FROM tool_earnings WHERE wallet = ?")
                .bind(scope.wallet.unwrap_or(ToolEarningsRow::ALL_WALLETS));
            if let Some((share, tool)) = after {
                select = select.push(" AND (creator_share, tool) < (?, ?)");
                select = select.bind(share.to_vec()).bind(tool);
            }
            let select = select.push(" ORDER BY creator_share DESC, tool DESC LIMIT ?");
            let rows: Vec<ToolEarningsRow> = select.bind(limit + 1).all(connection).await?;
            Vec::from_iter(rows.iter().map(|row| {
                (row.tool, Total::new(row.payments, row.creator_share, row.treasury_share))
            }))
        } else {
            ranked(scope.totals(connection, |row| row.tool).await?, after)
        };
        let next_cursor = cut(&mut totals, limit, LIST, |(tool, total)| (total.rank(), *tool));

        let positions = Vec::from_iter(totals.iter().map(|(tool, _)| *tool));
        let tools = named_tools(connection, &positions).await?;
        let item = |(position, total): (u32, Total)| {
            let (tool, name) = tools.get(&position)?;
            Some(ToolEarnings {
                tool_id: tool.id.to_string(),
                name: name.clone(),
                owner: tool.owner.to_string(),
                creator_wallet: text(tool.wallet),
                sums: total.into(),
            })
        };
        Ok(Page { items: totals.into_iter().filter_map(item).collect(), next_cursor })
    }
}
