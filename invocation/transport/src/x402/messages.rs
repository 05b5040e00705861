//! The messages of x402 version 2, under the specification's names.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolbooth_protocol::{Address, Amount, Revision, ToolId};

use super::proof::Payload;

/// What a 402 reply asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PaymentRequired {
    /// Always 2.
    pub x402_version: u32,
    /// Why the request was not served.
    #[serde(default)]
    pub error: String,
    /// What is for sale.
    pub resource: Resource,
    /// The ways to pay, the preferred one first.
    pub accepts: Vec<PaymentRequirements>,
    /// What extensions of x402 add, by their names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extensions: Option<Value>,
}

/// What a [`PaymentRequired`] sells.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Resource {
    /// Where it is called.
    pub url: String,
    /// What it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The media type of its answer.
    #[serde(default)]
    pub mime_type: String,
}

/// One way to pay.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PaymentRequirements {
    /// `exact` for a direct payment, `batch-settlement` for a voucher, or `cheque`.
    pub scheme: String,
    /// The chain's CAIP-2 name.
    pub network: String,
    /// The tool's price, which is the most that the call costs. Like every amount of an offer, it
    /// counts the asset's smallest unit, or atto-tokens of the chain's token.
    pub amount: Amount,
    /// `native` for the chain's own token, or else the address of the registry's ERC-20.
    pub asset: String,
    /// The registry.
    pub pay_to: Address,
    /// How long a client has to pay.
    pub max_timeout_seconds: u32,
    /// What Toolbooth's schemes add.
    pub extra: Extra,
}

/// What a payment must name besides its amount.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Extra {
    /// The tool.
    pub tool: ToolId,
    /// The revision that has this price.
    pub revision: Revision,
    /// `upfront` for a direct payment, which is made before the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payment_flow: Option<String>,
    /// The function's own price, if that is below the amount. A voucher need only cover this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub price: Option<Amount>,
    /// For a cheque, the most that the seller lets one chequebook owe it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<Amount>,
    /// For a cheque, the least bond with which a chequebook can owe enough to be worth a claim.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub least_bond: Option<Amount>,
    /// If the tool's calls are [jobs](crate::job), how long one may take.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_timeout_seconds: Option<u32>,
}

/// A payment, as a caller sends it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PaymentPayload {
    pub(super) x402_version: u32,
    pub(super) accepted: PaymentRequirements,
    pub(super) payload: Payload,
}
