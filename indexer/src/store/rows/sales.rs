//! The tables that follow from the payments for each tool.

use alloy_primitives::U256;
use toolbooth_protocol::{Address, Amount, Hash};

use crate::{
    error::Result,
    store::{
        cell::{Cell, Column, Kind},
        connection::Row,
        table::{Table, table},
    },
};

table! {
    pub(crate) struct SaleRow in "sales" keyed by 1 {
        sequence: u64,
        wallet: Address,
        ethereum_hash: Option<Hash>,
        transaction_fee: Option<Amount>,
    }
}

table! {
    pub(crate) struct ToolEarningsRow in "tool_earnings" keyed by 2 {
        tool: u32,
        wallet: Address,
        payments: u64,
        creator_share: U256,
        treasury_share: U256,
    }
}

impl ToolEarningsRow {
    pub(crate) const ALL_WALLETS: Address = Address::ZERO;
}

table! {
    pub(crate) struct ToolDayRow in "tool_days" keyed by 4 {
        tool: u32,
        day: i64,
        owner: Address,
        wallet: Address,
        payments: u64,
        creator_share: U256,
        treasury_share: U256,
    }
}
