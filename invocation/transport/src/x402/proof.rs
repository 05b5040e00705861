//! What a caller presents: a direct payment, a voucher or a cheque, with its secret.

use std::{fmt, io};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use toolbooth_protocol::{
    Amount, ChannelId, Cheque, ChequebookId, Hash, Revision, Signature, SignedCheque,
    SignedVoucher, ToolId, Voucher,
};

use super::{CHANNEL, CHEQUE, DIRECT, VERSION, invalid, malformed, network};
use crate::Problem;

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

/// A payment for one call. Its own JSON is for storing it: [`Terms::payment`](super::Terms::payment)
/// gives what is sent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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
    /// A cheque on a chequebook.
    Cheque {
        /// The cheque.
        cheque: SignedCheque,
        /// What its memo is the hash of.
        secret: Secret,
    },
}

/// A [`Proof`] as it is sent.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Payload {
    Direct(DirectPayload),
    Channel(ChannelPayload),
    Cheque(ChequePayload),
}

#[derive(Serialize, Deserialize)]
pub(super) struct DirectPayload {
    block: u32,
    sequence: u64,
    secret: Secret,
}

/// It has no memo, so a voucher copied from a claim is of no use without its secret.
#[derive(Serialize, Deserialize)]
pub(super) struct ChannelPayload {
    channel: ChannelId,
    revision: Revision,
    amount: Amount,
    calls: u64,
    signature: Signature,
    secret: Secret,
}

/// It has no memo either.
#[derive(Serialize, Deserialize)]
pub(super) struct ChequePayload {
    chequebook: ChequebookId,
    tool: ToolId,
    revision: Revision,
    amount: Amount,
    calls: u64,
    signature: Signature,
    secret: Secret,
}

impl Proof {
    /// Its scheme, and its payload in that scheme.
    pub(super) fn to_payload(&self) -> (&'static str, Payload) {
        match self.clone() {
            Self::Direct { block, sequence, secret } => {
                (DIRECT, Payload::Direct(DirectPayload { block, sequence, secret }))
            }
            Self::Channel { voucher: SignedVoucher { voucher, signature }, secret } => {
                let Voucher { channel, revision, amount, calls, .. } = voucher;
                let payload =
                    ChannelPayload { channel, revision, amount, calls, signature, secret };
                (CHANNEL, Payload::Channel(payload))
            }
            Self::Cheque { cheque: SignedCheque { cheque, signature }, secret } => {
                let Cheque { chequebook, tool, revision, amount, calls, .. } = cheque;
                let payload =
                    ChequePayload { chequebook, tool, revision, amount, calls, signature, secret };
                (CHEQUE, Payload::Cheque(payload))
            }
        }
    }

    /// Reads an x402 payment that is meant for the chain `genesis`.
    ///
    /// Of `accepted`, only the scheme and network count: the event or signature fixes the rest.
    pub fn from_payment(payment: &Value, genesis: Hash) -> Result<Self, Problem> {
        let network = network(genesis);
        if payment["x402Version"] != VERSION {
            return Err(malformed("x402Version must be 2"));
        }
        if !["scheme", "network"].iter().all(|key| payment["accepted"][key].is_string()) {
            return Err(malformed("accepted must hold a scheme and a network"));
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
            Some(CHEQUE) => {
                let ChequePayload { chequebook, tool, revision, amount, calls, signature, secret } =
                    payload(
                        payment,
                        "chequebook, tool, revision, amount, calls, signature and secret",
                    )?;
                let cheque =
                    Cheque { chequebook, tool, revision, amount, calls, memo: secret.memo() };
                Ok(Self::Cheque { cheque: SignedCheque { cheque, signature }, secret })
            }
            _ => Err(invalid(format!("accepted.scheme must be {DIRECT}, {CHANNEL} or {CHEQUE}"))),
        }
    }
}

/// serde's own message can quote a value, and so the secret.
fn payload<T: DeserializeOwned>(payment: &Value, fields: &str) -> Result<T, Problem> {
    T::deserialize(&payment["payload"])
        .map_err(|_| malformed(format!("the payload must hold a well-formed {fields}")))
}
