//! A tool as the APIs show it: the JSON of `ToolDefinition`, and what the indexer adds.

use async_graphql::SimpleObject;
use serde::Serialize;
use serde_json::value::RawValue;
use toolbooth_protocol::{Hash, Listing, ToolDefinition, ToolType};
use utoipa::ToSchema;

use super::Json;
use crate::store::{Head, ReputationRow, StoredListing, ToolRow};

/// A registered tool. Amounts are decimal strings of atto-tokens, and times are Unix seconds.
#[derive(Serialize, ToSchema, SimpleObject)]
#[graphql(complex)]
pub(crate) struct Tool {
    pub(crate) tool_id: String,
    pub(crate) name: String,
    pub(crate) version: String,
    /// `mcp`, `mcp-sse`, `mcp-stdio`, `api` or `native`.
    pub(crate) tool_type: String,
    pub(crate) endpoint: Option<String>,
    pub(crate) description: String,
    pub(crate) capabilities: Vec<String>,
    pub(crate) category: String,
    /// Only a claim: the owner is whoever signed.
    pub(crate) creator_did: Option<String>,
    pub(crate) creator_wallet: Option<String>,
    pub(crate) price_per_call: String,
    /// `active`, `inactive` or `deprecated`, at the chain's time.
    pub(crate) status: String,
    /// `paused` or `silent`.
    pub(crate) inactive_reason: Option<String>,
    pub(crate) created_at: u64,
    pub(crate) last_seen_at: u64,
    /// Paid calls, plus the free calls that its owner reports.
    pub(crate) invocation_count: u64,
    #[schema(value_type = Option<std::collections::HashMap<String, Value>>)]
    pub(crate) upstream_auth: Option<Json>,
    #[schema(value_type = Option<std::collections::HashMap<String, Value>>)]
    pub(crate) spawn_spec: Option<Json>,
    pub(crate) allowed_to_subjects: Option<Vec<String>>,
    pub(crate) gateway: Option<String>,
    /// The `did:key` that signs its receipts, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) receipt_key: Option<String>,
    /// The most seconds that a call may take, if it sells long jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) job_timeout_secs: Option<u32>,
    /// Its MCP `Tool` objects. Lists leave them out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<std::collections::HashMap<String, Value>>>)]
    #[graphql(skip)]
    pub(crate) functions: Option<Box<RawValue>>,
    pub(crate) owner: String,
    pub(crate) operator: Option<String>,
    pub(crate) revision: u32,
    /// The keccak-256 of the functions' RFC 8785 form.
    pub(crate) manifest_hash: Option<String>,
    pub(crate) stats: Stats,
    pub(crate) rating: Rating,
    /// Why the record is unusable, if it is. Its descriptive fields may then be placeholders.
    pub(crate) invalid_reason: Option<String>,
    /// In search results, up to three functions that match, the best first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) matched_functions: Option<Vec<MatchedFunction>>,
    /// The name of the first of those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) matched_function: Option<String>,
    /// In lists, the price of its cheapest function, if that is below `price_per_call`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) lowest_price: Option<String>,
    /// Beside `lowest_price`, the price of `matched_function`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) matched_function_price: Option<String>,
    #[serde(skip)]
    #[graphql(skip)]
    pub(super) stored_functions: Option<Hash>,
}

/// A function that matches a search.
#[derive(Serialize, ToSchema, SimpleObject)]
pub(crate) struct MatchedFunction {
    pub(crate) name: String,
    /// What one call of it costs.
    pub(crate) price: String,
}

/// What a tool's payers think of it. Each one's latest rating counts by what it has paid the tool.
#[derive(Serialize, ToSchema, SimpleObject)]
pub(crate) struct Rating {
    /// The weighted mean, from 1 to 5, to two decimals. Null if no rating counts.
    pub(crate) stars: Option<f64>,
    /// The accounts that have both paid and rated it.
    pub(crate) raters: u32,
    /// What they have paid it.
    pub(crate) volume: String,
}

/// What the chain shows of a tool beyond its record.
#[derive(Serialize, ToSchema, SimpleObject)]
pub(crate) struct Stats {
    /// The sum of all payments, commission included.
    pub(crate) volume: String,
    pub(crate) payments: u64,
    /// Distinct accounts that have paid.
    pub(crate) payers: u32,
    /// Those of them that have paid on more than one UTC day.
    pub(crate) returning_payers: u32,
    /// The host that the gateway's URL leads to, in ASCII.
    pub(crate) gateway_host: Option<String>,
    pub(crate) function_count: u32,
    /// Its last revision or change of status.
    pub(crate) updated_at: u64,
    /// When it is silent, unless a heartbeat comes before.
    pub(crate) silent_at: u64,
    /// Who may accept its ownership.
    pub(crate) offered_to: Option<String>,
}

/// The record, or for an unreadable definition one that says nothing but its name. A typed client
/// can still read that, so one registrant cannot break everyone's lists.
pub(super) fn describe(listing: &Listing) -> ToolDefinition {
    ToolDefinition::from_listing(listing).unwrap_or_else(|_| {
        let mut blank = ToolDefinition::new(&listing.name, "0.0.0", ToolType::Native, "", "", "");
        blank.manifest_hash = listing.manifest.as_ref().map(|manifest| manifest.hash);
        blank
    })
}

pub(super) fn text(value: Option<impl ToString>) -> Option<String> {
    value.map(|value| value.to_string())
}

impl Tool {
    pub(super) fn new(
        row: &ToolRow,
        stored: &StoredListing,
        reputation: &ReputationRow,
        head: &Head,
    ) -> Self {
        let (state, ttl) = (row.state(), head.deployment.liveness_ttl);
        let record = describe(&stored.listing).with_state(&state, head.progress.chain_time, ttl);
        let gateway_host = record.gateway_host();
        Self {
            tool_id: record.tool_id.to_string(),
            name: record.name,
            version: record.version,
            tool_type: record.tool_type.to_string(),
            endpoint: record.endpoint,
            description: record.description,
            capabilities: record.capabilities,
            category: record.category,
            creator_did: record.creator_did,
            creator_wallet: text(record.creator_wallet),
            price_per_call: record.price_per_call.to_string(),
            status: record.status.to_string(),
            inactive_reason: text(record.inactive_reason),
            created_at: record.created_at,
            last_seen_at: record.last_seen_at,
            invocation_count: record.invocation_count,
            upstream_auth: record.upstream_auth.map(Json::of),
            spawn_spec: record.spawn_spec.map(Json::of),
            allowed_to_subjects: record.allowed_to_subjects,
            gateway: record.gateway,
            receipt_key: text(record.receipt_key),
            job_timeout_secs: record.job_timeout_secs,
            functions: None,
            owner: row.owner.to_string(),
            operator: text(record.operator),
            revision: row.revision.0,
            manifest_hash: text(record.manifest_hash),
            stats: Stats {
                volume: row.volume.to_string(),
                payments: row.payments,
                payers: row.payers,
                returning_payers: reputation.returning_payers,
                gateway_host,
                function_count: stored.verdict.function_count,
                updated_at: row.updated_at,
                silent_at: state.silent_at(ttl),
                offered_to: text(row.offered_to),
            },
            rating: Rating {
                stars: reputation.rating().map(|rating| rating.stars()),
                raters: reputation.raters,
                volume: reputation.rated_volume.to_string(),
            },
            invalid_reason: stored.invalid_reason(),
            matched_functions: None,
            matched_function: None,
            lowest_price: None,
            matched_function_price: None,
            stored_functions: stored.verdict.functions,
        }
    }
}
