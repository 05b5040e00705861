//! A call's price, as a gateway demands it and as a payment accepts it.

use serde_json::{Value, json};
use toolbooth_protocol::{Address, Amount, Hash, Revision, ToolId};

use super::{
    CHANNEL, CHEQUE, DIRECT, VERSION, in_units,
    messages::{Extra, PaymentPayload, PaymentRequired, PaymentRequirements, Resource},
    network,
    proof::Proof,
};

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
    /// The price of the function that is called, if that is lower.
    pub function_price: Option<Amount>,
    /// The ERC-20 that the prices are in, unless they are in the chain's token.
    pub asset: Option<Address>,
    /// That currency's smallest unit, which is what x402's messages count.
    pub unit: Amount,
    /// If the seller takes cheques, the most that it lets one chequebook owe it.
    pub cheque_limit: Option<Amount>,
    /// The least bond with which a chequebook can owe that seller enough to be worth a claim.
    pub least_bond: Option<Amount>,
    /// If the tool's calls are jobs, the seconds that one may take.
    pub job_timeout: Option<u32>,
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
        Self {
            genesis,
            contract,
            tool,
            revision,
            price,
            function_price: None,
            asset: None,
            unit: Amount::ATTO,
            cheque_limit: None,
            least_bond: None,
            job_timeout: None,
        }
    }

    /// The same, for a function that costs `price`.
    pub fn for_function(self, price: Amount) -> Self {
        Self { function_price: (price < self.price).then_some(price), ..self }
    }

    /// The same, in a registry that has this asset.
    pub fn in_asset(self, asset: Option<Address>) -> Self {
        Self { asset, ..self }
    }

    /// The same, in a currency whose smallest unit is `unit`.
    pub fn in_unit(self, unit: Amount) -> Self {
        Self { unit, ..self }
    }

    /// What an amount in an offer or a settlement is with 18 decimals, unless that overflows.
    pub fn read_amount(&self, units: Amount) -> Option<Amount> {
        units.0.checked_mul(self.unit.0).map(Amount)
    }

    /// The same, from a seller that takes cheques up to this limit, or takes none.
    pub fn with_cheque_limit(self, cheque_limit: Option<Amount>) -> Self {
        Self { cheque_limit, ..self }
    }

    /// The same, from a seller that names this least bond in its offer of cheques.
    pub fn with_least_bond(self, least_bond: Option<Amount>) -> Self {
        Self { least_bond, ..self }
    }

    /// The same, for a tool whose calls are jobs of at most this many seconds.
    pub fn with_job_timeout(self, job_timeout: Option<u32>) -> Self {
        Self { job_timeout, ..self }
    }

    /// The x402 demand for a call of `url`. With `channels`, it offers vouchers first. A cheque
    /// comes last, so that the other two keep their places.
    pub fn payment_required(&self, url: &str, channels: bool, error: &str) -> PaymentRequired {
        let schemes = channels
            .then_some(CHANNEL)
            .into_iter()
            .chain([DIRECT])
            .chain(self.cheque_limit.map(|_| CHEQUE));
        PaymentRequired {
            x402_version: VERSION,
            error: error.into(),
            resource: Resource {
                url: url.into(),
                description: None,
                mime_type: "application/json".into(),
            },
            accepts: schemes.map(|scheme| self.requirements(scheme)).collect(),
            extensions: None,
        }
    }

    /// [`payment_required`](Self::payment_required), as JSON.
    pub fn required(&self, url: &str, channels: bool, error: &str) -> Value {
        json!(self.payment_required(url, channels, error))
    }

    /// The x402 payment that presents `proof`.
    pub fn payment(&self, proof: &Proof) -> Value {
        let (scheme, payload) = proof.to_payload();
        json!(PaymentPayload {
            x402_version: VERSION,
            accepted: self.requirements(scheme),
            payload
        })
    }

    fn requirements(&self, scheme: &str) -> PaymentRequirements {
        let payment_flow = (scheme == DIRECT).then(|| "upfront".into());
        let units = |amount| in_units(amount, self.unit);
        PaymentRequirements {
            scheme: scheme.into(),
            network: network(self.genesis),
            amount: units(self.price),
            asset: self.asset.map_or("native".into(), |asset| asset.to_string()),
            pay_to: self.contract,
            max_timeout_seconds: TIMEOUT_SECS,
            extra: Extra {
                tool: self.tool,
                revision: self.revision,
                payment_flow,
                price: self.function_price.map(units),
                limit: self.cheque_limit.filter(|_| scheme == CHEQUE).map(units),
                least_bond: self.least_bond.filter(|_| scheme == CHEQUE).map(units),
                job_timeout_seconds: self.job_timeout,
            },
        }
    }
}

/// Whether an x402 demand offers payment by voucher.
pub fn offers_channels(required: &Value) -> bool {
    let mut offers = required["accepts"].as_array().into_iter().flatten();
    offers.any(|offer| offer["scheme"] == CHANNEL)
}

/// If an x402 demand offers payment by cheque, the most that its seller lets one chequebook owe it.
/// It is in the offer's unit: see [`Terms::read_amount`].
pub fn cheque_limit(required: &Value) -> Option<Amount> {
    cheque_term(required, "limit")
}

/// The least bond that an x402 demand's offer of cheques names, in the same unit.
pub fn least_bond(required: &Value) -> Option<Amount> {
    cheque_term(required, "leastBond")
}

/// If an x402 demand is for a job, the seconds that it may take.
pub fn job_timeout(required: &Value) -> Option<u32> {
    required["accepts"][0]["extra"]["jobTimeoutSeconds"].as_u64()?.try_into().ok()
}

fn cheque_term(required: &Value, key: &str) -> Option<Amount> {
    let offer = required["accepts"].as_array()?.iter().find(|offer| offer["scheme"] == CHEQUE)?;
    offer["extra"][key].as_str()?.parse().ok()
}
