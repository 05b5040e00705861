//! A seller's signed word for one charged answer: a JWS, as x402's `offer-receipt` extension has it.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64_URL};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};
use toolbooth_protocol::{Address, Amount, Hash, ReceiptKey, Revision, ToolId};

use super::{
    canonical::{answer_hash, request_hash},
    network,
};
use crate::Output;

const ALGORITHM: &str = "EdDSA";

/// What a receipt says. The claims up to `transaction` are the extension's, and the rest are ours.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    /// Always [`Receipt::VERSION`].
    pub version: u32,
    /// The chain's CAIP-2 name.
    pub network: String,
    /// Where the answer was bought.
    pub resource_url: String,
    /// Who was charged.
    pub payer: Address,
    /// When, in Unix seconds.
    pub issued_at: u64,
    /// A direct payment's transaction.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transaction: Option<Hash>,
    /// The registry.
    pub pay_to: Address,
    /// The tool.
    pub tool: ToolId,
    /// Its revision at the time, whose record names the key.
    pub revision: Revision,
    /// The function that was called.
    pub function: String,
    /// The charge, in the offer's unit.
    pub amount: Amount,
    /// The [`request_hash`] of the call.
    pub request_hash: Hash,
    /// The [`answer_hash`] of its result.
    pub answer_hash: Hash,
}

/// Why a receipt proves nothing, or proves something else.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents it and its fields")]
pub enum ReceiptError {
    #[error("the receipt is malformed: {0}")]
    #[strum(serialize = "MalformedReceipt")]
    Malformed(&'static str),
    #[error(
        "the receipt was signed with another key than {expected}, which the tool's record names"
    )]
    OtherKey { expected: ReceiptKey },
    #[error("the receipt's signature is false: what it says has been changed")]
    BadSignature,
    #[error("the receipt is for another chain or registry")]
    OtherRegistry,
    #[error("the receipt is for another request: the tool, the function or the arguments differ")]
    OtherRequest,
    #[error("the receipt is for another answer")]
    OtherAnswer,
    #[error("the receipt names another payer, {0}")]
    OtherPayer(Address),
    #[error("the receipt is for another amount: {signed} of the currency's units, not {expected}")]
    OtherAmount { signed: Amount, expected: Amount },
}

/// Signs receipts with an Ed25519 key. The same receipt always gets the same signature.
#[derive(Clone)]
pub struct ReceiptSigner {
    secret: SigningKey,
    /// What each of its receipts starts with: the header, and a dot.
    start: String,
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: String,
}

impl ReceiptSigner {
    /// The signer that has this secret key.
    pub fn new(seed: &[u8; 32]) -> Self {
        let secret = SigningKey::from_bytes(seed);
        let kid = ReceiptKey(secret.verifying_key().to_bytes());
        let header = json!({ "alg": ALGORITHM, "kid": kid }).to_string();
        Self { secret, start: BASE64_URL.encode(header) + "." }
    }

    /// The public key, for a tool's record.
    pub fn key(&self) -> ReceiptKey {
        ReceiptKey(self.secret.verifying_key().to_bytes())
    }

    /// The receipt as a compact JWS.
    pub fn sign(&self, receipt: &Receipt) -> String {
        let (mut claims, mut jws) = (Vec::with_capacity(768), String::with_capacity(1280));
        serde_json::to_writer(&mut claims, receipt).expect("a receipt is JSON");
        jws.push_str(&self.start);
        BASE64_URL.encode_string(claims, &mut jws);
        let signature = self.secret.sign(jws.as_bytes());
        jws.push('.');
        BASE64_URL.encode_string(signature.to_bytes(), &mut jws);
        jws
    }
}

impl Receipt {
    /// The version of the extension.
    pub const VERSION: u32 = 1;

    /// What `jws` says, unchecked. That tells whose key to [`verify`](Self::verify) it with.
    pub fn read(jws: &str) -> Result<Self, ReceiptError> {
        let [_, claims, _] = parts(jws)?;
        let receipt = decoded(claims).filter(|it: &Self| it.version == Self::VERSION);
        receipt.ok_or(ReceiptError::Malformed("a claim is missing or wrong"))
    }

    /// What `jws` says, if `key` signed it.
    pub fn verify(jws: &str, key: ReceiptKey) -> Result<Self, ReceiptError> {
        let [header, claims, signature] = parts(jws)?;
        let Header { kid, .. } = decoded(header)
            .filter(|it: &Header| it.alg == ALGORITHM)
            .ok_or(ReceiptError::Malformed("its header names no Ed25519 key"))?;
        if kid.split('#').next().and_then(|did| did.parse().ok()) != Some(key) {
            return Err(ReceiptError::OtherKey { expected: key });
        }
        let signed = &jws.as_bytes()[..header.len() + 1 + claims.len()];
        let signature = BASE64_URL.decode(signature).unwrap_or_default();
        Signature::from_slice(&signature)
            .and_then(|it| VerifyingKey::from_bytes(&key.0)?.verify_strict(signed, &it))
            .map_err(|_| ReceiptError::BadSignature)?;
        Self::read(jws)
    }

    /// Fails unless it is for the registry at `contract`, on the chain `genesis`.
    pub fn check_registry(&self, genesis: Hash, contract: Address) -> Result<(), ReceiptError> {
        let is_same = self.network == network(genesis) && self.pay_to == contract;
        is_same.then_some(()).ok_or(ReceiptError::OtherRegistry)
    }

    /// Fails unless it is for this call.
    pub fn check_request(
        &self,
        tool: ToolId,
        function: &str,
        arguments: &Map<String, Value>,
    ) -> Result<(), ReceiptError> {
        if self.tool != tool || self.function != function {
            return Err(ReceiptError::OtherRequest);
        }
        self.check_request_hash(request_hash(tool, function, arguments))
    }

    /// Fails unless it is for the call that has this [`request_hash`].
    pub fn check_request_hash(&self, request: Hash) -> Result<(), ReceiptError> {
        (self.request_hash == request).then_some(()).ok_or(ReceiptError::OtherRequest)
    }

    /// Fails unless it is for this result.
    pub fn check_answer(&self, answer: &Output) -> Result<(), ReceiptError> {
        (self.answer_hash == answer_hash(answer)).then_some(()).ok_or(ReceiptError::OtherAnswer)
    }

    /// Fails unless it charges `payer` this many `units` of the offer.
    pub fn check_charge(&self, payer: Address, units: Amount) -> Result<(), ReceiptError> {
        if self.payer != payer {
            return Err(ReceiptError::OtherPayer(self.payer));
        }
        let other = ReceiptError::OtherAmount { signed: self.amount, expected: units };
        (self.amount == units).then_some(()).ok_or(other)
    }
}

impl ReceiptError {
    /// The error's name, for programs.
    pub fn name(&self) -> &'static str {
        self.into()
    }
}

fn parts(jws: &str) -> Result<[&str; 3], ReceiptError> {
    let parts = Vec::from_iter(jws.splitn(4, '.'));
    parts.try_into().map_err(|_| ReceiptError::Malformed("a JWS has three parts"))
}

fn decoded<T: DeserializeOwned>(part: &str) -> Option<T> {
    serde_json::from_slice(&BASE64_URL.decode(part).ok()?).ok()
}
