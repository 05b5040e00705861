//! Toolbooth's two payments in the envelope of x402 version 2.

use std::{fmt, io};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use toolbooth_protocol::{
    Address, Amount, ChannelId, Hash, Revision, Signature, SignedVoucher, ToolId, Voucher,
};

use crate::{Code, Problem};

/// The header of a 402 reply that says what to pay.
pub const REQUIRED_HEADER: &str = "payment-required";
/// The header of a request that holds its payment.
pub const PAYMENT_HEADER: &str = "payment-signature";
/// The header of a reply that says what became of the payment.
pub const RECEIPT_HEADER: &str = "payment-response";
/// The `_meta` key of an MCP call that holds its payment.
pub const PAYMENT_KEY: &str = "x402/payment";
/// The `_meta` key of an MCP result that says what became of the payment.
pub const RECEIPT_KEY: &str = "x402/payment-response";
/// Bytes in any of the three headers.
pub const HEADER_BYTES: usize = 8 * 1024;

const VERSION: u32 = 2;
const DIRECT: &str = "exact";
const CHANNEL: &str = "batch-settlement";
/// Time enough to have a transaction finalized.
const TIMEOUT_SECS: u32 = 300;

/// What proves that a payment is the caller's. Its `Debug` form hides it.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret(Hash);

impl Secret {
    /// A secret for one call.
    pub fn random() -> io::Result<Self> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes)?;
        Ok(bytes.into())
    }

    /// Its hash, which the payment makes public.
    pub fn memo(&self) -> Hash {
        Hash::keccak(self.0.0)
    }
}

impl From<[u8; 32]> for Secret {
    fn from(bytes: [u8; 32]) -> Self {
        Self(Hash(bytes))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// A payment for one call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Proof {
    /// A finalized `pay`.
    Direct {
        /// The block that holds its event.
        block: u32,
        /// That event's sequence number.
        sequence: u64,
        /// What its memo is the hash of.
        secret: Secret,
    },
    /// A voucher on a channel.
    Channel {
        /// The voucher.
        voucher: SignedVoucher,
        /// What its memo is the hash of.
        secret: Secret,
    },
}

#[derive(Deserialize)]
struct DirectPayload {
    block: u32,
    sequence: u64,
    secret: Secret,
}

/// It has no memo, so a voucher copied from a claim is of no use without its secret.
#[derive(Deserialize)]
struct ChannelPayload {
    channel: ChannelId,
    revision: Revision,
    amount: Amount,
    calls: u64,
    signature: Signature,
    secret: Secret,
}

impl Proof {
    /// Reads an x402 payment that is meant for the chain `genesis`.
    ///
    /// Of `accepted`, only the scheme and network count: the event or signature fixes the rest.
    pub fn from_payment(payment: &Value, genesis: Hash) -> Result<Self, Problem> {
        let network = network(genesis);
        if payment["x402Version"] != VERSION {
            return Err(invalid("x402Version must be 2"));
        }
        if payment["accepted"]["network"] != network {
            return Err(invalid(format!("accepted.network must be {network}")));
        }
        match payment["accepted"]["scheme"].as_str() {
            Some(DIRECT) => {
                let DirectPayload { block, sequence, secret } =
                    payload(payment, "block, sequence and secret")?;
                Ok(Self::Direct { block, sequence, secret })
            }
            Some(CHANNEL) => {
                let ChannelPayload { channel, revision, amount, calls, signature, secret } =
                    payload(payment, "channel, revision, amount, calls, signature and secret")?;
                let voucher = Voucher { channel, revision, amount, calls, memo: secret.memo() };
                Ok(Self::Channel { voucher: SignedVoucher { voucher, signature }, secret })
            }
            _ => Err(invalid(format!("accepted.scheme must be {DIRECT} or {CHANNEL}"))),
        }
    }
}

/// serde's own message can quote a value, and so the secret.
fn payload<T: DeserializeOwned>(payment: &Value, fields: &str) -> Result<T, Problem> {
    T::deserialize(&payment["payload"])
        .map_err(|_| invalid(format!("the payload must hold a well-formed {fields}")))
}

/// What one call costs, and where to pay it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Terms {
    /// The chain's genesis hash.
    pub genesis: Hash,
    /// The registry.
    pub contract: Address,
    /// The tool.
    pub tool: ToolId,
    /// Its revision.
    pub revision: Revision,
    /// Its price at that revision.
    pub price: Amount,
}

impl Terms {
    /// Puts the fields together.
    pub fn new(
        genesis: Hash,
        contract: Address,
        tool: ToolId,
        revision: Revision,
        price: Amount,
    ) -> Self {
        Self { genesis, contract, tool, revision, price }
    }

    /// The x402 demand for a call of `url`. With `channels`, it offers vouchers first.
    pub fn required(&self, url: &str, channels: bool, error: &str) -> Value {
        let schemes = channels.then_some(CHANNEL).into_iter().chain([DIRECT]);
        json!({
            "x402Version": VERSION,
            "error": error,
            "resource": { "url": url, "mimeType": "application/json" },
            "accepts": schemes.map(|scheme| self.requirements(scheme)).collect::<Value>(),
        })
    }

    /// The x402 payment that presents `proof`.
    pub fn payment(&self, proof: &Proof) -> Value {
        let (scheme, payload) = match proof {
            Proof::Direct { block, sequence, secret } => {
                (DIRECT, json!({ "block": block, "sequence": sequence, "secret": secret }))
            }
            Proof::Channel { voucher: SignedVoucher { voucher, signature }, secret } => {
                let payload = json!({
                    "channel": voucher.channel,
                    "revision": voucher.revision,
                    "amount": voucher.amount,
                    "calls": voucher.calls,
                    "signature": signature,
                    "secret": secret,
                });
                (CHANNEL, payload)
            }
        };
        json!({ "x402Version": VERSION, "accepted": self.requirements(scheme), "payload": payload })
    }

    fn requirements(&self, scheme: &str) -> Value {
        let mut extra = json!({ "tool": self.tool, "revision": self.revision });
        if scheme == DIRECT {
            extra["paymentFlow"] = "upfront".into();
        }
        json!({
            "scheme": scheme,
            "network": network(self.genesis),
            "amount": self.price,
            "asset": "native",
            "payTo": self.contract,
            "maxTimeoutSeconds": TIMEOUT_SECS,
            "extra": extra,
        })
    }
}

/// Whether an x402 demand offers payment by voucher.
pub fn offers_channels(required: &Value) -> bool {
    let mut offers = required["accepts"].as_array().into_iter().flatten();
    offers.any(|offer| offer["scheme"] == CHANNEL)
}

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
    /// A direct payment's transaction. It is empty for a voucher, which is claimed later.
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

/// A demand, payment or settlement as the value of its header.
pub fn to_header(message: &impl Serialize) -> String {
    BASE64_STANDARD.encode(serde_json::to_vec(message).expect("x402 messages have string keys"))
}

/// Reads the value of an x402 header.
pub fn from_header<T: DeserializeOwned>(header: &[u8]) -> Result<T, Problem> {
    if header.len() > HEADER_BYTES {
        return Err(invalid(format!("an x402 header takes at most {HEADER_BYTES} bytes")));
    }
    let json = BASE64_STANDARD.decode(header).ok();
    json.and_then(|json| serde_json::from_slice(&json).ok())
        .ok_or_else(|| invalid("an x402 header holds JSON in standard base64"))
}

/// The chain's CAIP-2 name.
fn network(genesis: Hash) -> String {
    format!("polkadot:{}", &genesis.to_string()[2..34])
}

fn invalid(detail: impl Into<String>) -> Problem {
    Problem::new(Code::InvalidPayment, detail)
}
