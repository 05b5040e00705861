//! Chequebooks, by payer or status, and what each tool has claimed from one.

use async_graphql::{InputObject, SimpleObject};
use serde::{Deserialize, Serialize};
use toolbooth_protocol::{Amount, ChequebookId, ToolId};
use utoipa::{IntoParams, ToSchema};

use super::{
    Answer, Page, Paging, Queries, QueryError,
    channels::status,
    input::{address, cut},
};
use crate::store::{ChequeTotalRow, ChequebookRow, Head, Sql};

const LIST: &str = "chequebooks";
const TOTALS: &str = "cheque totals";

/// Conditions that must all hold.
#[derive(Debug, Default, Deserialize, IntoParams, InputObject)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct ChequebookFilter {
    /// SS58 or 0x.
    payer: Option<String>,
    /// `open`, `closing` or `closed`. The default is `any`.
    status: Option<String>,
}

/// One payer's deposit for every tool. Amounts are decimal strings of atto-tokens, and times are Unix
/// seconds. Cheques that are not claimed yet do not show: only their gateways know of them.
#[derive(Serialize, ToSchema, SimpleObject)]
#[graphql(complex)]
pub(crate) struct Chequebook {
    pub(crate) chequebook_id: u64,
    pub(crate) payer: String,
    /// The sr25519 key that signs its cheques.
    pub(crate) session_key: String,
    /// What is left for claims.
    pub(crate) balance: String,
    /// What its payer forfeits if a claim bounces.
    pub(crate) bond: String,
    /// All that was ever claimed, commission included.
    pub(crate) claimed: String,
    /// The bond that went to the treasury, if a claim has bounced.
    pub(crate) forfeited: String,
    /// The balance and the bond that went back to its payer, once it is closed.
    pub(crate) refund: Option<String>,
    /// `open`, `closing` or `closed`.
    pub(crate) status: String,
    pub(crate) opened_at: u64,
    /// When a claim asked for more than the balance.
    pub(crate) bounced_at: Option<u64>,
    /// When its payer asked to close it.
    pub(crate) close_requested_at: Option<u64>,
    /// While it is closing, the first second at which its payer may take the rest.
    pub(crate) reclaim_at: Option<u64>,
    /// The first block, likewise. Both must have come.
    pub(crate) reclaim_block: Option<u32>,
    pub(crate) closed_at: Option<u64>,
}

/// What one tool has claimed from a chequebook.
#[derive(Serialize, ToSchema, SimpleObject)]
pub(crate) struct ChequeTotal {
    pub(crate) tool_id: String,
    /// Commission included, as a decimal string of atto-tokens.
    pub(crate) claimed: String,
    /// The calls that its claims have counted.
    pub(crate) calls: u64,
}

impl Chequebook {
    fn new(row: &ChequebookRow, head: &Head) -> Self {
        let (reclaim_at, reclaim_block) = head.deployment.reclaim_at(row.state().status);
        let held = |part: Amount| row.closed_at.map_or(part, |_| Amount::ZERO).to_string();
        Self {
            chequebook_id: row.id.0,
            payer: row.payer.to_string(),
            session_key: row.session_key.to_string(),
            balance: held(row.balance),
            bond: held(row.bond),
            claimed: row.claimed.to_string(),
            forfeited: row.forfeited.to_string(),
            refund: row
                .closed_at
                .and(row.balance.checked_add(row.bond).ok())
                .map(|it| it.to_string()),
            status: row.status.clone(),
            opened_at: row.opened_at,
            bounced_at: row.bounced_at,
            close_requested_at: row.closing_at,
            reclaim_at,
            reclaim_block,
            closed_at: row.closed_at,
        }
    }
}

impl Queries {
    /// Newest first.
    pub(crate) async fn chequebooks(
        &self,
        filter: &ChequebookFilter,
        paging: &Paging,
    ) -> Answer<Page<Chequebook>> {
        let limit = paging.limit()?;
        let select = Sql::new("SELECT * FROM chequebooks WHERE TRUE")
            .filter(" AND payer = ?", address("payer", &filter.payer)?)
            .filter(" AND status = ?", status(&filter.status)?)
            .filter(" AND id < ?", paging.after::<ChequebookId>(LIST)?)
            .push(" ORDER BY id DESC LIMIT ?");
        let (mut connection, head) = self.open().await?;
        let mut rows: Vec<ChequebookRow> = select.bind(limit + 1).all(&mut connection).await?;

        let next_cursor = cut(&mut rows, limit, LIST, |row| row.id);
        Ok(Page {
            items: rows.iter().map(|row| Chequebook::new(row, &head)).collect(),
            next_cursor,
        })
    }

    pub(crate) async fn chequebook(&self, id: &str) -> Answer<Chequebook> {
        let id: ChequebookId =
            id.parse().map_err(|error| QueryError::invalid("the chequebook's id", error))?;
        let (mut connection, head) = self.open().await?;
        let row: Option<ChequebookRow> = connection.find("id", &[id]).await?.pop();
        let unknown = || format!("no chequebook has the id {id}, as far as is indexed");
        Ok(Chequebook::new(&row.ok_or_else(|| QueryError::NotFound(unknown()))?, &head))
    }

    /// In the order of the tools' ids.
    pub(crate) async fn cheque_totals(
        &self,
        of: &Chequebook,
        paging: &Paging,
    ) -> Answer<Page<ChequeTotal>> {
        let limit = paging.limit()?;
        let select = Sql::new("SELECT * FROM cheque_totals WHERE chequebook = ?")
            .bind(of.chequebook_id)
            .filter(" AND tool_id > ?", paging.after::<ToolId>(TOTALS)?)
            .push(" ORDER BY tool_id LIMIT ?");
        let mut rows: Vec<ChequeTotalRow> =
            select.bind(limit + 1).all(&mut self.open().await?.0).await?;

        let next_cursor = cut(&mut rows, limit, TOTALS, |row| row.tool_id);
        let total = |row: &ChequeTotalRow| ChequeTotal {
            tool_id: row.tool_id.to_string(),
            claimed: row.claimed.to_string(),
            calls: row.calls,
        };
        Ok(Page { items: rows.iter().map(total).collect(), next_cursor })
    }
}
