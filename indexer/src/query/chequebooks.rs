//! Chequebooks, by payer or status, and what each tool has claimed from one.

use std::collections::BTreeMap;

use async_graphql::{InputObject, SimpleObject};
use serde::{Deserialize, Serialize};
use toolbooth_protocol::{Amount, ChequebookId, ToolId};
use utoipa::{IntoParams, ToSchema};

use super::{
    Answer, Page, Paging, Queries, QueryError,
    channels::status,
    input::{address, cut},
};
use crate::store::{ChequeTotalRow, ChequebookRow, Connection, Head, ShortfallRow, Sql};

const LIST: &str = "chequebooks";
const TOTALS: &str = "cheque totals";

/// Conditions that must all hold.
#[derive(Debug, Default, Deserialize, IntoParams, InputObject)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct ChequebookFilter {
    /// SS58 or 0x.
    pub(crate) payer: Option<String>,
    /// `open`, `closing` or `closed`. The default is `any`.
    pub(crate) status: Option<String>,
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
    /// What the contract holds back until every bounced cheque is paid. Version 3 forfeits it.
    pub(crate) bond: String,
    /// All that was ever claimed, commission included.
    pub(crate) claimed: String,
    /// The tools that bounced cheques still owe. It cannot be reclaimed while there are any.
    pub(crate) shortfalls: u32,
    /// The bond that went to the treasury, if a claim has bounced in contract version 3.
    pub(crate) forfeited: String,
    /// The balance and the bond that went back to its payer, once it is closed.
    pub(crate) refund: Option<String>,
    /// `open`, `closing` or `closed`.
    pub(crate) status: String,
    pub(crate) opened_at: u64,
    /// When a claim first asked for more than the balance.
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
    /// What a bounced cheque still owes it.
    pub(crate) shortfall: String,
}

impl Chequebook {
    async fn all(
        connection: &mut Connection,
        rows: &[ChequebookRow],
        head: &Head,
    ) -> Answer<Vec<Self>> {
        let bounced = Vec::from_iter(rows.iter().filter_map(|row| row.bounced_at.map(|_| row.id)));
        let mut owed = BTreeMap::<ChequebookId, u32>::new();
        if !bounced.is_empty() {
            let count = "SELECT chequebook, COUNT(*) AS tools FROM shortfalls WHERE chequebook";
            let count = Sql::new(count).among(&bounced).push(" GROUP BY chequebook");
            for row in count.rows(connection).await? {
                owed.insert(row.get("chequebook")?, row.get("tools")?);
            }
        }
        let one =
            |row: &ChequebookRow| Self::new(row, owed.get(&row.id).copied().unwrap_or(0), head);
        Ok(rows.iter().map(one).collect())
    }

    fn new(row: &ChequebookRow, shortfalls: u32, head: &Head) -> Self {
        let (reclaim_at, reclaim_block) = head.deployment.reclaim_at(row.state().status);
        let held = |part: Amount| row.closed_at.map_or(part, |_| Amount::ZERO).to_string();
        Self {
            chequebook_id: row.id.0,
            payer: row.payer.to_string(),
            session_key: row.session_key.to_string(),
            balance: held(row.balance),
            bond: held(row.bond),
            claimed: row.claimed.to_string(),
            shortfalls,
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
        Ok(Page { items: Chequebook::all(&mut connection, &rows, &head).await?, next_cursor })
    }

    pub(crate) async fn chequebook(&self, id: &str) -> Answer<Chequebook> {
        let id: ChequebookId =
            id.parse().map_err(|error| QueryError::invalid("the chequebook's id", error))?;
        let (mut connection, head) = self.open().await?;
        let rows: Vec<ChequebookRow> = connection.find("id", &[id]).await?;
        let unknown = || format!("no chequebook has the id {id}, as far as is indexed");
        let found = Chequebook::all(&mut connection, &rows, &head).await?.pop();
        found.ok_or_else(|| QueryError::NotFound(unknown()))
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
        let connection = &mut self.open().await?.0;
        let mut rows: Vec<ChequeTotalRow> = select.bind(limit + 1).all(connection).await?;

        let next_cursor = cut(&mut rows, limit, TOTALS, |row| row.tool_id);
        let owed = Sql::new("SELECT * FROM shortfalls WHERE chequebook = ? AND tool_id");
        let owed =
            owed.bind(of.chequebook_id).among(&Vec::from_iter(rows.iter().map(|it| it.tool_id)));
        let owed: Vec<ShortfallRow> = owed.all(connection).await?;
        let owed = BTreeMap::from_iter(owed.iter().map(|row| (row.tool_id, row.amount)));
        let total = |row: &ChequeTotalRow| ChequeTotal {
            tool_id: row.tool_id.to_string(),
            claimed: row.claimed.to_string(),
            calls: row.calls,
            shortfall: owed.get(&row.tool_id).unwrap_or(&Amount::ZERO).to_string(),
        };
        Ok(Page { items: rows.iter().map(total).collect(), next_cursor })
    }
}
