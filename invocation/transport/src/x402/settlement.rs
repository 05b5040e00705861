//! A gateway's receipt.

use serde::{Deserialize, Serialize};
use toolbooth_protocol::{Address, Amount, Hash};

use super::network;
use crate::Code;

/// What became of a payment, on the gateway's word.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Settlement {
    /// Whether it bought this answer. If not, it is unspent, and no call with it is under way.
    pub success: bool,
    /// Why it did not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error_reason: Option<Code>,
    /// Who was charged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payer: Option<Address>,
    /// A direct payment's transaction. It is empty for a voucher or a cheque, which is claimed later.
    pub transaction: String,
    /// The chain.
    pub network: String,
    /// What was charged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amount: Option<Amount>,
}

impl Settlement {
    /// The payment bought the answer.
    pub fn charged(
        genesis: Hash,
        payer: Address,
        amount: Amount,
        transaction: Option<Hash>,
    ) -> Self {
        Self {
            success: true,
            error_reason: None,
            payer: Some(payer),
            transaction: transaction.map(|hash| hash.to_string()).unwrap_or_default(),
            network: network(genesis),
            amount: Some(amount),
        }
    }

    /// The payment is as good as it was.
    pub fn unspent(genesis: Hash, reason: Code) -> Self {
        Self {
            success: false,
            error_reason: Some(reason),
            payer: None,
            transaction: String::new(),
            network: network(genesis),
            amount: None,
        }
    }
}
