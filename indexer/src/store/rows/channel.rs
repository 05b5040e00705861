//! The row of a payment channel.

use toolbooth_protocol::{Address, Amount, Channel, ChannelId, ChannelStatus, SessionKey, ToolId};

use crate::{
    error::Result,
    store::{
        cell::{Cell, Column, Kind},
        connection::Row,
        table::{Table, table},
    },
};

table! {
    pub(crate) struct ChannelRow in "channels" keyed by 1 {
        id: ChannelId,
        tool_id: ToolId,
        payer: Address,
        session_key: SessionKey,
        deposit: Amount,
        claimed: Amount,
        calls: u64,
        status: String,
        opened_at: u64,
        closing_at: Option<u64>,
        closing_block: Option<u32>,
        closed_at: Option<u64>,
        removed_at: Option<u64>,
    }
}

impl ChannelRow {
    /// What the contract stores for this channel, until it is removed.
    pub(crate) fn state(&self) -> Channel {
        let status = match (self.closed_at, self.closing_at.zip(self.closing_block)) {
            (Some(_), _) => ChannelStatus::Closed,
            (None, Some((since, block))) => ChannelStatus::Closing { since, block },
            (None, None) => ChannelStatus::Open,
        };
        Channel {
            id: self.id,
            tool: self.tool_id,
            payer: self.payer,
            session_key: self.session_key,
            deposit: self.deposit,
            claimed: self.claimed,
            calls: self.calls,
            status,
        }
    }
}
