//! The rows of chequebooks, of what each tool has claimed and is owed, and of forfeited bonds.

use alloy_primitives::U256;
use toolbooth_protocol::{
    Address, Amount, ChannelStatus, Chequebook, ChequebookId, Hash, Revision, SessionKey,
    Shortfall, ToolId,
};

use super::ONLY;
use crate::{
    error::Result,
    store::{
        Connection,
        cell::{Cell, Column, Kind},
        connection::Row,
        table::{Table, table},
    },
};

table! {
    pub(crate) struct ChequebookRow in "chequebooks" keyed by 1 {
        id: ChequebookId,
        payer: Address,
        session_key: SessionKey,
        balance: Amount,
        bond: Amount,
        claimed: Amount,
        forfeited: Amount,
        status: String,
        opened_at: u64,
        bounced_at: Option<u64>,
        closing_at: Option<u64>,
        closing_block: Option<u32>,
        closed_at: Option<u64>,
    }
}

impl ChequebookRow {
    /// What the contract stores for this chequebook, until it is closed.
    pub(crate) fn state(&self) -> Chequebook {
        let status = match (self.closed_at, self.closing_at.zip(self.closing_block)) {
            (Some(_), _) => ChannelStatus::Closed,
            (None, Some((since, block))) => ChannelStatus::Closing { since, block },
            (None, None) => ChannelStatus::Open,
        };
        let Self { id, payer, session_key, balance, bond, claimed, .. } = *self;
        let bounced = self.bounced_at.is_some();
        Chequebook { id, payer, session_key, balance, bond, claimed, bounced, status }
    }
}

table! {
    pub(crate) struct ChequeTotalRow in "cheque_totals" keyed by 2 {
        chequebook: ChequebookId,
        tool_id: ToolId,
        claimed: Amount,
        calls: u64,
        deleted_at: Option<u64>,
    }
}

table! {
    pub(crate) struct ShortfallRow in "shortfalls" keyed by 2 {
        chequebook: ChequebookId,
        tool_id: ToolId,
        amount: Amount,
        revision: Revision,
        calls: u64,
        memo: Hash,
    }
}

impl ShortfallRow {
    pub(crate) fn new(chequebook: ChequebookId, shortfall: Shortfall) -> Self {
        let Shortfall { tool: tool_id, amount, revision, calls, memo } = shortfall;
        Self { chequebook, tool_id, amount, revision, calls, memo }
    }
}

table! {
    pub(crate) struct ForfeitsRow in "forfeits" keyed by 1 {
        id: u8,
        total: U256,
    }
}

impl ForfeitsRow {
    pub(crate) async fn load(connection: &mut Connection) -> Result<Self> {
        let stored = connection.find("id", &[ONLY]).await?.pop();
        Ok(stored.unwrap_or(Self { id: ONLY, total: U256::ZERO }))
    }
}
