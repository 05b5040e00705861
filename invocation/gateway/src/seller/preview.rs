//! What adding a tool would come to.

use std::path::PathBuf;

use serde::Serialize;
use toolbooth_client::AssetCost;
use toolbooth_protocol::{Amount, ToolDefinition};
use toolbooth_transport::{Isolation, Scheme};

use super::{auth::kind, changes::Changes, plan::Plan};

/// What [`Seller::add`](crate::Seller::add) would sell, publish and pay.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Preview {
    /// The record, all of which would be public. A new tool gets another id when it is added.
    pub record: ToolDefinition,
    /// Whether it would be registered, and not updated.
    pub is_new: bool,
    /// How it would change, if it is registered.
    pub changes: Option<Changes>,
    /// What it could share and reach.
    pub isolation: Isolation,
    /// What its command could read, besides the system's folders and its own.
    pub readable: Vec<PathBuf>,
    /// The functions that the seller leaves out, if they were read anew.
    pub withheld: Vec<String>,
    /// Whether the real endpoint would stay in the gateway.
    pub is_endpoint_sealed: bool,
    /// Whether the upstream could lower a call's charge.
    pub is_metered: bool,
    /// How each key would be sent.
    pub keys: Vec<String>,
    /// The names of the arguments that the gateway would set.
    pub fixed: Vec<String>,
    /// The most that the chain would charge for publishing the record and its functions. This
    /// and the next two are not known without the owner's key.
    pub fees: Amount,
    /// What the fees and the deposit would take of the registry's asset, if that pays for them.
    pub in_asset: Option<AssetCost>,
    /// What the chain would lock for storing the record.
    pub storage_deposit: Amount,
    /// What would be sent to the operator's account, for its fees.
    pub operator_funds: Amount,
    /// What the seller should know.
    pub warnings: Vec<String>,
}

impl Preview {
    /// With nothing to pay.
    pub(super) fn new(plan: Plan, is_new: bool) -> Self {
        let withheld = plan.withheld().to_vec();
        let Plan { mut record, private, changes, readable, warnings, .. } = plan;
        // As the chain would have them, where `1.0` is `1`.
        let canonical = serde_json_canonicalizer::to_vec(&record.functions).unwrap_or_default();
        if let Ok(functions) = serde_json::from_slice(&canonical) {
            record.functions = functions;
        }
        let keys = private.all_keys(record.upstream_auth.as_ref()).into_iter().map(|key| {
            let state = if key.secret.is_some() { "" } else { " (not set)" };
            match &key.scheme {
                Scheme::ClientCredentials { token_url, .. } => format!("oauth2:{token_url}{state}"),
                other => format!("{}{state}", kind(other)),
            }
        });
        Self {
            keys: keys.collect(),
            is_endpoint_sealed: private.endpoint.is_some(),
            fixed: private.fixed.unwrap_or_default().chosen.into_keys().collect(),
            isolation: private.isolation.unwrap_or_default(),
            changes,
            readable,
            is_metered: false,
            fees: Amount::ZERO,
            in_asset: None,
            storage_deposit: Amount::ZERO,
            operator_funds: Amount::ZERO,
            record,
            is_new,
            withheld,
            warnings,
        }
    }
}
