//! A struct for each table. The migrations describe the columns.

mod channel;
mod chequebook;
mod purchase;
mod sales;

use alloy_primitives::U256;
use parity_scale_codec::DecodeAll;
use toolbooth_client::{Cursor, Registry};
use toolbooth_protocol::{
    Address, Amount, ChannelStatus, Config, Event, Hash, Revision, Status, ToolId, ToolState,
    limits,
};

pub(crate) use self::{
    channel::ChannelRow,
    chequebook::{ChequeTotalRow, ChequebookRow, ForfeitsRow, ShortfallRow},
    purchase::{PurchaseRow, ReputationRow},
    sales::{SaleRow, ToolDayRow, ToolEarningsRow},
};
use super::{
    cell::{AnyText, Cell, Column, Kind},
    connection::Row,
    table::{Table, table},
};
use crate::error::{Error, Result};

/// The key of a table's only row.
const ONLY: u8 = 1;

table! {
    /// The one contract, on one chain, that a database mirrors.
    pub struct Deployment in "deployment" keyed by 1 {
        id: u8,
        genesis: Hash,
        contract: Address,
        liveness_ttl: u32,
        close_delay: u32,
        token_symbol: AnyText,
        native_decimals: u8,
        close_delay_blocks: Option<u32>,
        asset: Option<Address>,
        asset_symbol: Option<AnyText>,
        asset_decimals: Option<u8>,
        contract_version: Option<u32>,
    }
}

impl Deployment {
    /// The contract at `contract`, on a chain whose token has this symbol and these decimals.
    pub fn new(contract: Address, config: Config, symbol: &str, native_decimals: u8) -> Self {
        Self {
            id: ONLY,
            genesis: config.genesis,
            contract,
            liveness_ttl: config.liveness_ttl,
            close_delay: config.close_delay,
            token_symbol: AnyText(symbol.into()),
            native_decimals,
            close_delay_blocks: None,
            asset: None,
            asset_symbol: None,
            asset_decimals: None,
            contract_version: None,
        }
    }

    pub(crate) fn of(registry: &Registry) -> Self {
        let (token, asset) = (registry.chain().token(), registry.asset());
        Self {
            close_delay_blocks: Some(registry.settings().close_delay_blocks),
            asset: asset.map(|asset| asset.address),
            asset_symbol: asset.map(|asset| AnyText(asset.symbol.clone())),
            asset_decimals: asset.map(|asset| asset.decimals),
            contract_version: Some(registry.version()),
            ..Self::new(registry.address(), registry.config(), &token.symbol, token.decimals)
        }
    }

    /// The symbol of what the registry's amounts are in.
    pub(crate) fn symbol(&self) -> &str {
        &self.asset_symbol.as_ref().unwrap_or(&self.token_symbol).0
    }

    pub(crate) fn close_delay_blocks(&self) -> u32 {
        self.close_delay_blocks.unwrap_or(limits::CLOSE_DELAY_BLOCKS)
    }

    /// While something is closing, the first second and the first block at which it can be reclaimed.
    pub(crate) fn reclaim_at(&self, status: ChannelStatus) -> (Option<u64>, Option<u32>) {
        status.reclaimable_at(self.close_delay, self.close_delay_blocks()).unzip()
    }

    pub(crate) fn check_chain(&self, found: Hash) -> Result {
        let stored = self.genesis;
        if stored == found { Ok(()) } else { Err(Error::WrongChain { stored, found }) }
    }

    pub(crate) fn check_contract(&self, found: Address) -> Result {
        let stored = self.contract;
        if stored == found { Ok(()) } else { Err(Error::WrongContract { stored, found }) }
    }

    pub(crate) fn check_same(&self, other: &Self) -> Result {
        self.check_chain(other.genesis)?;
        self.check_contract(other.contract)
    }
}

table! {
    pub(crate) struct Progress in "progress" keyed by 1 {
        id: u8,
        block: u32,
        block_hash: Hash,
        chain_time: u64,
        finalized_block: u32,
        node_seen_at: u64,
        sequence: u64,
        event_block: u32,
        treasury: Option<Address>,
        treasury_offered_to: Option<Address>,
        tools: u32,
        payments: u64,
        volume: U256,
        commission: U256,
        credits: U256,
    }
}

impl Progress {
    pub(crate) fn at_genesis(genesis: Hash) -> Self {
        Self {
            id: ONLY,
            block: 0,
            block_hash: genesis,
            chain_time: 0,
            finalized_block: 0,
            node_seen_at: 0,
            sequence: 0,
            event_block: 0,
            treasury: None,
            treasury_offered_to: None,
            tools: 0,
            payments: 0,
            volume: U256::ZERO,
            commission: U256::ZERO,
            credits: U256::ZERO,
        }
    }

    pub(crate) fn cursor(&self) -> Cursor {
        Cursor { block: self.block, sequence: self.sequence }
    }
}

table! {
    pub(crate) struct EventRow in "events" keyed by 1 {
        sequence: u64,
        block: u32,
        occurred_at: u64,
        kind: String,
        tool: Option<u32>,
        payer: Option<Address>,
        transaction_hash: Option<Hash>,
        data: Vec<u8>,
    }
}

impl EventRow {
    pub(crate) fn event(&self) -> Result<Event> {
        Event::decode_all(&mut self.data.as_slice())
            .map_err(|_| Error::Corrupt(format!("event {} cannot be decoded", self.sequence)))
    }
}

table! {
    pub(crate) struct ToolRow in "tools" keyed by 1 {
        position: u32,
        id: ToolId,
        owner: Address,
        offered_to: Option<Address>,
        operator: Option<Address>,
        wallet: Option<Address>,
        price: Amount,
        revision: Revision,
        status: Status,
        created_at: u64,
        last_seen_at: u64,
        updated_at: u64,
        invocation_count: u64,
        volume: Amount,
        payments: u64,
        payers: u32,
        listing: u64,
        changed: u64,
    }
}

impl ToolRow {
    /// What the contract stores for this tool.
    pub(crate) fn state(&self) -> ToolState {
        ToolState {
            id: self.id,
            owner: self.owner,
            offered_to: self.offered_to,
            operator: self.operator,
            wallet: self.wallet,
            price: self.price,
            revision: self.revision,
            status: self.status,
            created_at: self.created_at,
            last_seen_at: self.last_seen_at,
            invocation_count: self.invocation_count,
            volume: self.volume,
        }
    }
}

table! {
    pub(crate) struct ListingRow in "listings" keyed by 1 {
        sequence: u64,
        tool: u32,
        invalid_reason: Option<AnyText>,
        functions: Option<Hash>,
        function_count: u32,
        function_bytes: u32,
        server_name: Option<String>,
        server_version: Option<String>,
    }
}

table! {
    pub(crate) struct FunctionsRow in "functions" keyed by 1 {
        hash: Hash,
        content: Vec<u8>,
    }
}

table! {
    pub(crate) struct RevisionRow in "revisions" keyed by 2 {
        tool: u32,
        revision: Revision,
        sequence: u64,
        block: u32,
        made_at: u64,
        owner: Address,
        wallet: Option<Address>,
        price: Amount,
        listing: u64,
    }
}

table! {
    pub(crate) struct PayerRow in "payers" keyed by 2 {
        tool: u32,
        payer: Address,
    }
}

table! {
    pub(crate) struct EarningsRow in "earnings" keyed by 2 {
        wallet: Address,
        day: i64,
        payments: u64,
        creator_share: U256,
        treasury_share: U256,
    }
}

impl EarningsRow {
    pub(crate) const ALL_TIME: i64 = -1;
    pub(crate) const ALL_CREATORS: Address = Address::ZERO;
    pub(crate) const DAY_SECS: i64 = 24 * 60 * 60;

    /// The UTC day that holds a time.
    pub(crate) fn day_of(seconds: u64) -> i64 {
        (seconds / Self::DAY_SECS.cast_unsigned()).cast_signed()
    }
}

table! {
    pub(crate) struct CreditRow in "credits" keyed by 1 {
        recipient: Address,
        amount: U256,
    }
}
