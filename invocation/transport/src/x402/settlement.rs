//! What a gateway says became of a payment.

use serde::{Deserialize, Serialize};
use toolbooth_protocol::{Address, Amount, Hash, SignedCheque, SignedVoucher};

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
    /// The JWS of a charge's [`Receipt`](super::Receipt), if the tool's record names a key.
    #[serde(rename = "extensions", with = "extension")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub receipt: Option<Box<str>>,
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
            receipt: None,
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
            receipt: None,
        }
    }

    /// The same as it is sent to the payer of `proof`, in a currency whose smallest unit is `unit`.
    pub fn for_payer(self, proof: &Proof, unit: Amount) -> Self {
        self.with_extra(SettlementExtra::of(proof), unit)
    }

    /// As [`for_payer`](Self::for_payer), for one who has kept only this of the proof.
    pub fn with_extra(self, extra: Option<SettlementExtra>, unit: Amount) -> Self {
        let amount = self.amount.map(|amount| in_units(amount, unit));
        Self { amount, extra: extra.filter(|_| self.success), ..self }
    }
}

impl SettlementExtra {
    /// What names a voucher or a cheque. A direct payment has its transaction instead.
    pub fn of(proof: &Proof) -> Option<Self> {
        let commitment_id = match proof {
            Proof::Channel { voucher: SignedVoucher { voucher, .. }, .. } => {
                format!("channel:{}:{}", voucher.channel.0, voucher.memo)
            }
            Proof::Cheque { cheque: SignedCheque { cheque, .. }, .. } => {
                format!("chequebook:{}:{}", cheque.chequebook.0, cheque.memo)
            }
            Proof::Direct { .. } => return None,
        };
        Some(Self { commitment_id })
    }
}

/// A receipt's place among a settlement's `extensions`.
mod extension {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, ser::SerializeMap};
    use serde_json::Value;

    const NAME: &str = "offer-receipt";

    /// An object of one member.
    struct Member<T>(&'static str, T);

    impl<T: Serialize> Serialize for Member<T> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            let mut object = serializer.serialize_map(Some(1))?;
            object.serialize_entry(self.0, &self.1)?;
            object.end()
        }
    }

    #[derive(Serialize)]
    struct Signed<'a> {
        format: &'static str,
        signature: &'a Option<Box<str>>,
    }

    pub(super) fn serialize<S: Serializer>(
        signature: &Option<Box<str>>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let receipt = Member("receipt", Signed { format: "jws", signature });
        Member(NAME, Member("info", receipt)).serialize(serializer)
    }

    /// One that is malformed counts as none, so that it hides no charge.
    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Box<str>>, D::Error> {
        let extensions = Value::deserialize(deserializer)?;
        Ok(extensions[NAME]["info"]["receipt"]["signature"].as_str().map(Into::into))
    }
}
