//! A gateway's receipt.

use serde::{Deserialize, Serialize};
use toolbooth_protocol::{Address, Amount, Hash};

use super::{in_units, network, proof::Proof};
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
    /// What was charged. As it is sent, it counts the offer's unit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amount: Option<Amount>,
    /// What a charge on a channel or a chequebook adds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extra: Option<SettlementExtra>,
}

/// What stands for a transaction, when a payment is claimed later.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SettlementExtra {
    /// The voucher or cheque: `channel:ID:MEMO` or `chequebook:ID:MEMO`.
    pub commitment_id: String,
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
            extra: None,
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
            extra: None,
        }
    }

    /// The same as it is sent to the payer of `proof`, in a currency whose smallest unit is `unit`.
    pub fn for_payer(self, proof: &Proof, unit: Amount) -> Self {
        let commitment = match proof {
            Proof::Channel { voucher, secret } => {
                Some(format!("channel:{}:{}", voucher.voucher.channel.0, secret.memo()))
            }
            Proof::Cheque { cheque, secret } => {
                Some(format!("chequebook:{}:{}", cheque.cheque.chequebook.0, secret.memo()))
            }
            Proof::Direct { .. } => None,
        };
        let commitment = commitment.filter(|_| self.success);
        Self {
            amount: self.amount.map(|amount| in_units(amount, unit)),
            extra: commitment.map(|commitment_id| SettlementExtra { commitment_id }),
            ..self
        }
    }
}
