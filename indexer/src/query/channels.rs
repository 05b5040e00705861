//! Payment channels, by tool, payer or status.

use async_graphql::{InputObject, SimpleObject};
use serde::{Deserialize, Serialize};
use toolbooth_protocol::ChannelId;
use utoipa::{IntoParams, ToSchema};

use super::{
    Answer, Page, Paging, Queries, QueryError,
    input::{address, cut, given},
    tools::tool_in_filter,
};
use crate::store::{ChannelRow, Head, Sql};

const LIST: &str = "channels";
const STATUSES: [&str; 3] = ["open", "closing", "closed"];

/// Conditions that must all hold.
#[derive(Debug, Default, Deserialize, IntoParams, InputObject)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct ChannelFilter {
    /// A tool's id.
    pub(crate) tool: Option<String>,
    /// SS58 or 0x.
    pub(crate) payer: Option<String>,
    /// `open`, `closing` or `closed`. The default is `any`.
    pub(crate) status: Option<String>,
}

/// The status that a filter of channels or chequebooks asks for, if it asks for one.
pub(super) fn status(wanted: &Option<String>) -> Answer<Option<String>> {
    match given(wanted).map(str::to_ascii_lowercase).filter(|status| status != "any") {
        Some(status) if !STATUSES.contains(&status.as_str()) => {
            Err(QueryError::invalid("status", "expected open, closing, closed or any"))
        }
        status => Ok(status),
    }
}

/// One payer's deposit for one tool. Amounts are decimal strings of atto-tokens, and times are Unix
/// seconds. Calls that are served but not claimed yet do not show: only the gateway knows of them.
#[derive(Serialize, ToSchema, SimpleObject)]
#[graphql(complex)]
pub(crate) struct Channel {
    pub(crate) channel_id: u64,
    pub(crate) tool_id: String,
    pub(crate) payer: String,
    /// The sr25519 key that signs its vouchers.
    pub(crate) session_key: String,
    /// All that was ever put in.
    pub(crate) deposit: String,
    /// All that was ever claimed, commission included.
    pub(crate) claimed: String,
    /// What the contract still holds for it. Closing refunds that.
    pub(crate) balance: String,
    /// The calls that its claims have counted.
    pub(crate) calls: u64,
    /// `open`, `closing` or `closed`.
    pub(crate) status: String,
    pub(crate) opened_at: u64,
    /// When its payer asked to close it.
    pub(crate) close_requested_at: Option<u64>,
    /// While it is closing, the first second at which its payer may take the rest.
    pub(crate) reclaim_at: Option<u64>,
    /// The first block, likewise. Both must have come.
    pub(crate) reclaim_block: Option<u32>,
    pub(crate) closed_at: Option<u64>,
    /// When it was deleted from contract state, for its storage deposit.
    pub(crate) removed_at: Option<u64>,
}

impl Channel {
    fn new(row: &ChannelRow, head: &Head) -> Self {
        let state = row.state();
        let (reclaim_at, reclaim_block) = head.deployment.reclaim_at(state.status);
        Self {
            channel_id: row.id.0,
            tool_id: row.tool_id.to_string(),
            payer: row.payer.to_string(),
            session_key: row.session_key.to_string(),
            deposit: row.deposit.to_string(),
            claimed: row.claimed.to_string(),
            balance: state.balance().to_string(),
            calls: row.calls,
            status: row.status.clone(),
            opened_at: row.opened_at,
            close_requested_at: row.closing_at,
            reclaim_at,
            reclaim_block,
            closed_at: row.closed_at,
            removed_at: row.removed_at,
        }
    }
}

impl Queries {
    /// Newest first.
    pub(crate) async fn channels(
        &self,
        filter: &ChannelFilter,
        paging: &Paging,
    ) -> Answer<Page<Channel>> {
        let limit = paging.limit()?;
        let select = Sql::new("SELECT * FROM channels WHERE TRUE")
            .filter(" AND payer = ?", address("payer", &filter.payer)?)
            .filter(" AND status = ?", status(&filter.status)?)
            .filter(" AND id < ?", paging.after::<ChannelId>(LIST)?);
        let (mut connection, head) = self.open().await?;
        let tool = tool_in_filter(&mut connection, &filter.tool).await?.map(|tool| tool.id);
        let select = select.filter(" AND tool_id = ?", tool).push(" ORDER BY id DESC LIMIT ?");
        let mut rows: Vec<ChannelRow> = select.bind(limit + 1).all(&mut connection).await?;

        let next_cursor = cut(&mut rows, limit, LIST, |row| row.id);
        Ok(Page { items: rows.iter().map(|row| Channel::new(row, &head)).collect(), next_cursor })
    }

    pub(crate) async fn channel(&self, id: &str) -> Answer<Channel> {
        let id: ChannelId =
            id.parse().map_err(|error| QueryError::invalid("the channel's id", error))?;
        let (mut connection, head) = self.open().await?;
        let row: Option<ChannelRow> = connection.find("id", &[id]).await?.pop();
        let unknown = || format!("no channel has the id {id}, as far as is indexed");
        Ok(Channel::new(&row.ok_or_else(|| QueryError::NotFound(unknown()))?, &head))
    }
}
