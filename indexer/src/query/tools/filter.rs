//! Which tools a caller asks for.

use async_graphql::InputObject;
use serde::Deserialize;
use toolbooth_protocol::{Account, ToolStatus};
use toolbooth_search::{Clock, Query, Rating};
use utoipa::IntoParams;

use crate::{
    query::{
        Answer, QueryError,
        input::{address, given, parse},
    },
    store::Head,
};

/// Conditions that must all hold.
#[derive(Debug, Default, Deserialize, IntoParams, InputObject)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct ToolFilter {
    /// What the tool should do, in plain words. A tool's id finds that tool, and an address the tools
    /// that it owns or that pay it.
    pub(crate) q: Option<String>,
    /// In any letter case.
    pub(crate) category: Option<String>,
    /// `mcp`, `mcp-sse`, `mcp-stdio`, `api` or `native`.
    pub(crate) tool_type: Option<String>,
    /// One of its capabilities, in any letter case.
    pub(crate) capability: Option<String>,
    /// SS58 or 0x.
    pub(crate) owner: Option<String>,
    /// The wallet that it pays now, in SS58 or 0x.
    pub(crate) wallet: Option<String>,
    /// The account to which it is offered, in SS58 or 0x.
    pub(crate) offered_to: Option<String>,
    /// The DID that it claims.
    pub(crate) creator_did: Option<String>,
    /// `active` (the default), `inactive`, `deprecated`, `invalid` or `any`.
    pub(crate) status: Option<String>,
    /// Whether it is active, and either free or behind a gateway.
    pub(crate) callable: Option<bool>,
    /// The most that its cheapest function may cost, in atto-tokens.
    pub(crate) max_price: Option<String>,
    /// The fewest stars that it may have, from 1 to 5. A tool with no rating does not pass.
    pub(crate) min_rating: Option<f64>,
    /// `relevance` (the default), `newest`, `oldest`, `price`, `volume`, `calls`, `payers`, `rating`
    /// or `name`.
    pub(crate) sort: Option<String>,
}

pub(super) struct Selection {
    pub(super) query: Query,
    /// Whether it has a `q`.
    pub(super) is_search: bool,
    /// Whether valid records can match.
    pub(super) valid: bool,
    /// Whether invalid ones can. They have an owner and a price, but no text to match.
    pub(super) invalid: bool,
}

impl ToolFilter {
    pub(super) fn read(&self, head: &Head) -> Answer<Selection> {
        let (status, valid, invalid) = match given(&self.status).map(str::to_lowercase).as_deref() {
            None => (Some(ToolStatus::Active), true, false),
            Some("any") => (None, true, true),
            Some("invalid") => (None, false, true),
            Some(status) => {
                let reason = "expected active, inactive, deprecated, invalid or any";
                (
                    Some(status.parse().map_err(|_| QueryError::invalid("status", reason))?),
                    true,
                    false,
                )
            }
        };
        let types = "expected mcp, mcp-sse, mcp-stdio, api or native";
        let tool_type = parse("tool_type", &self.tool_type);

        let (now, liveness_ttl) = (head.progress.chain_time, head.deployment.liveness_ttl);
        let mut query = Query::new(Clock { now, liveness_ttl });
        let words = given(&self.q).unwrap_or_default();
        match words.parse::<Account>() {
            Ok(account) => query.filter.account = Some(account.address()),
            Err(_) => query.text = words.into(),
        }
        query.sort = parse("sort", &self.sort)?.unwrap_or_default();
        query.filter.category = given(&self.category).map(String::from);
        query.filter.tool_type = tool_type.map_err(|_| QueryError::invalid("tool_type", types))?;
        query.filter.capability = given(&self.capability).map(String::from);
        query.filter.owner = address("owner", &self.owner)?;
        query.filter.wallet = address("wallet", &self.wallet)?;
        query.filter.offered_to = address("offered_to", &self.offered_to)?;
        query.filter.creator_did = given(&self.creator_did).map(String::from);
        query.filter.status = status;
        query.filter.callable = self.callable;
        query.filter.max_price = parse("max_price", &self.max_price)?;
        query.filter.min_rating = self.min_rating.map(hundredths).transpose()?;

        let text = [&self.q, &self.category, &self.tool_type, &self.capability, &self.creator_did];
        let needs_text = text.into_iter().any(|value| given(value).is_some());
        Ok(Selection {
            query,
            is_search: !words.is_empty(),
            valid,
            invalid: invalid
                && !needs_text
                && self.callable != Some(true)
                && self.min_rating.is_none(),
        })
    }
}

/// The lowest rating that is shown as at least `stars`.
fn hundredths(stars: f64) -> Answer<u16> {
    let lowest = (Rating::STAR..=5 * Rating::STAR).find(|it| f64::from(*it) / 100.0 >= stars);
    let lowest = lowest.filter(|_| stars >= 1.0);
    lowest.ok_or_else(|| QueryError::invalid("min_rating", "expected a number from 1 to 5"))
}
