//! What is indexed, how far, and whether that is fit to serve.

use async_graphql::SimpleObject;
use serde::Serialize;
use toolbooth_protocol::{Amount, MARKETPLACE_COMMISSION_BPS};
use utoipa::ToSchema;

use super::{Answer, Queries, QueryError, record::text};
use crate::{store::Head, telemetry::Role};

/// More blocks behind than this is a backfill.
const READY_LAG: u32 = 32;

/// The deployment, and how far it is indexed.
#[derive(Serialize, ToSchema, SimpleObject)]
pub(crate) struct Status {
    /// Every answer from now on reflects at least this block.
    pub(crate) indexed_block: u32,
    pub(crate) indexed_block_hash: String,
    /// The highest finalized block that a node has reported.
    pub(crate) finalized_block: u32,
    pub(crate) lag_blocks: u32,
    /// When the writer last heard from a node, in Unix seconds on its own clock.
    pub(crate) node_seen_at: u64,
    /// The time of the indexed block.
    pub(crate) chain_time: u64,
    /// The last indexed event.
    pub(crate) sequence: u64,
    pub(crate) role: Role,
    /// The chain's genesis hash.
    pub(crate) chain: String,
    pub(crate) contract: String,
    /// Null until a writer of this release has started with a node in reach.
    pub(crate) contract_version: Option<u32>,
    /// A node that a page may connect to, if whoever runs this indexer has named one.
    pub(crate) public_node: Option<String>,
    /// Whether this process follows a development chain, whose money is play money.
    pub(crate) is_dev: bool,
    pub(crate) treasury: Option<String>,
    pub(crate) commission_bps: u16,
    /// The symbol of what every amount of this API is in: the asset, or else the chain's token.
    pub(crate) token_symbol: String,
    /// The symbol of the chain's token, in which fees are paid.
    pub(crate) native_symbol: String,
    /// The ERC-20 that the registry is priced in. Null if that is the chain's token.
    pub(crate) asset: Option<Asset>,
    /// Decimal places in every amount of this API: always 18.
    pub(crate) amount_decimals: u8,
    /// Decimal places in the chain's own balances.
    pub(crate) native_decimals: u8,
    /// Seconds without a heartbeat after which a tool is silent.
    pub(crate) liveness_ttl: u32,
    /// Seconds that a payer waits to close a channel or a chequebook alone.
    pub(crate) close_delay: u32,
    /// Blocks that such a payer waits as well.
    pub(crate) close_delay_blocks: u32,
    /// Tools ever registered.
    pub(crate) tools: u32,
    /// How search ranks: `text`, or `blended` with meaning.
    pub(crate) ranking: String,
    /// Why `ranking` is `text`, in words. Null if it is not.
    pub(crate) ranking_reason: Option<String>,
    /// Tools that semantic search does not cover yet. Null without a model.
    pub(crate) pending_vectors: Option<u64>,
}

/// An ERC-20.
#[derive(Serialize, ToSchema, SimpleObject)]
pub(crate) struct Asset {
    address: String,
    symbol: String,
    /// Decimal places in its own balances.
    pub(crate) decimals: u8,
}

impl Status {
    /// The amount of which every price is a whole number.
    pub(crate) fn unit(&self) -> Amount {
        let decimals = self.asset.as_ref().map_or(18, |asset| asset.decimals);
        Amount(10u128.pow(18u32.saturating_sub(decimals.into())))
    }
}

impl Queries {
    pub(crate) async fn status(&self) -> Answer<Status> {
        let (_, Head { deployment, progress }) = self.open().await?;
        let finalized_block = progress.finalized_block.max(self.telemetry.finalized());
        let asset = deployment.asset.zip(deployment.asset_decimals).map(|(address, decimals)| {
            Asset { address: address.to_string(), symbol: deployment.symbol().into(), decimals }
        });
        let (node, pending_vectors) = (self.telemetry.node(), self.live.pending_vectors());
        Ok(Status {
            indexed_block: progress.block,
            indexed_block_hash: progress.block_hash.to_string(),
            finalized_block,
            lag_blocks: finalized_block.saturating_sub(progress.block),
            node_seen_at: progress.node_seen_at,
            chain_time: progress.chain_time,
            sequence: progress.sequence,
            role: self.telemetry.role(),
            chain: deployment.genesis.to_string(),
            contract: deployment.contract.to_string(),
            contract_version: deployment.contract_version,
            public_node: self.public_node.clone().or(node.local_url),
            is_dev: node.is_dev,
            treasury: text(progress.treasury),
            commission_bps: MARKETPLACE_COMMISSION_BPS,
            token_symbol: deployment.symbol().into(),
            close_delay_blocks: deployment.close_delay_blocks(),
            native_symbol: deployment.token_symbol.0,
            asset,
            amount_decimals: 18,
            native_decimals: deployment.native_decimals,
            liveness_ttl: deployment.liveness_ttl,
            close_delay: deployment.close_delay,
            tools: progress.tools,
            ranking: pending_vectors.map_or("text", |_| "blended").into(),
            ranking_reason: pending_vectors.is_none().then(|| self.live.why_no_model()),
            pending_vectors: pending_vectors.map(|count| count as u64),
        })
    }

    pub(crate) async fn check_ready(&self) -> Answer<()> {
        let status = self.status().await?;
        if self.telemetry.writes_fail(status.node_seen_at) {
            let cause = "the database cannot be written, as when its disk is full: see the log";
            return Err(QueryError::Unavailable(cause));
        }
        if self.telemetry.is_stalled() {
            let cause = "indexing makes no progress: see the log, and check the node";
            return Err(QueryError::Unavailable(cause));
        }
        if status.sequence == 0 || status.lag_blocks > READY_LAG {
            return Err(QueryError::Unavailable("the database is catching up with the chain"));
        }
        match self.live.searchable() {
            None | Some(0) => Err(QueryError::Unavailable("the search index is being built")),
            Some(_) => Ok(()),
        }
    }

    /// Every metric, in Prometheus' text format.
    pub(crate) async fn metrics(&self) -> String {
        let gauge = |name, value| self.telemetry.set_gauge(name, value);
        let status = self.status().await;
        gauge("toolbooth_indexer_database_up", status.is_ok().into());
        gauge("toolbooth_indexer_following", (self.telemetry.role() == Role::Following).into());
        if let Ok(status) = status {
            let unsearchable = status.sequence.saturating_sub(self.live.searchable().unwrap_or(0));
            let writes_fail = self.telemetry.writes_fail(status.node_seen_at);
            gauge("toolbooth_indexer_writes_failing", writes_fail.into());
            gauge("toolbooth_indexer_indexed_block", status.indexed_block.into());
            gauge("toolbooth_indexer_finalized_block", status.finalized_block.into());
            gauge("toolbooth_indexer_lag_blocks", status.lag_blocks.into());
            gauge("toolbooth_indexer_node_seen_timestamp_seconds", status.node_seen_at);
            gauge("toolbooth_indexer_events", status.sequence);
            gauge("toolbooth_indexer_tools", status.tools.into());
            gauge("toolbooth_indexer_search_lag_events", unsearchable);
            gauge("toolbooth_indexer_pending_vectors", status.pending_vectors.unwrap_or(0));
        }
        self.telemetry.render()
    }
}
