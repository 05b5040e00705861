//! A call's price, as a gateway demands it and as a payment accepts it.

use serde_json::{Value, json};
use toolbooth_protocol::{Address, Amount, Hash, Revision, SignedVoucher, ToolId};

use super::{CHANNEL, DIRECT, Proof, VERSION, network};

/// Time enough to have a transaction finalized.
const TIMEOUT_SECS: u32 = 300;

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
