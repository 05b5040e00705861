//! Toolbooth's three payments in the envelope of x402 version 2.

mod canonical;
mod messages;
mod proof;
mod receipt;
mod settlement;
mod terms;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Serialize, de::DeserializeOwned};
use toolbooth_protocol::{Amount, Hash};

pub use self::{
    canonical::{answer_hash, canonical_json, request_hash},
    messages::{Extra, PaymentRequired, PaymentRequirements, Resource},
    proof::{Proof, Secret},
    receipt::{Receipt, ReceiptError, ReceiptSigner},
    settlement::{Settlement, SettlementExtra},
    terms::{Terms, cheque_limit, job_timeout, least_bond, offers_channels},
};
use crate::{Code, Problem};

/// The header of a 402 reply that says what to pay.
pub const REQUIRED_HEADER: &str = "payment-required";
/// The header of a request that holds its payment.
pub const PAYMENT_HEADER: &str = "payment-signature";
/// The header of a reply that says what became of the payment.
pub const RECEIPT_HEADER: &str = "payment-response";
/// The header of a request that holds its caller's secret, under which a tool keeps that caller's state.
pub const SESSION_HEADER: &str = "toolbooth-session";
/// The `_meta` key of an MCP call that holds its payment.
pub const PAYMENT_KEY: &str = "x402/payment";
/// The `_meta` key of an MCP result that says what became of the payment.
pub const RECEIPT_KEY: &str = "x402/payment-response";

/// Bytes in any of the three headers.
const HEADER_BYTES: usize = 8 * 1024;
const VERSION: u32 = 2;
const DIRECT: &str = "exact";
const CHANNEL: &str = "batch-settlement";
const CHEQUE: &str = "cheque";

/// A demand, payment or settlement as the value of its header.
pub fn to_header(message: &impl Serialize) -> String {
    let mut json = Vec::with_capacity(2048);
    serde_json::to_writer(&mut json, message).expect("x402 messages have string keys");
    BASE64_STANDARD.encode(json)
}

/// Reads the value of an x402 header.
pub fn from_header<T: DeserializeOwned>(header: &[u8]) -> Result<T, Problem> {
    if header.len() > HEADER_BYTES {
        return Err(malformed(format!("an x402 header takes at most {HEADER_BYTES} bytes")));
    }
    let json = BASE64_STANDARD.decode(header).ok();
    json.and_then(|json| serde_json::from_slice(&json).ok())
        .ok_or_else(|| malformed("an x402 header holds JSON in standard base64"))
}

/// The chain's CAIP-2 name.
fn network(genesis: Hash) -> String {
    format!("polkadot:{}", &genesis.to_string()[2..34])
}

/// An amount as x402 counts it: in the smallest `unit` of its currency.
fn in_units(amount: Amount, unit: Amount) -> Amount {
    Amount(amount.0 / unit.0.max(1))
}

fn invalid(detail: impl Into<String>) -> Problem {
    Problem::new(Code::InvalidPayment, detail)
}

/// x402 answers a payment that cannot be read with 400, and one that does not pay with 402.
fn malformed(detail: impl Into<String>) -> Problem {
    Problem { status: 400, ..invalid(detail) }
}
