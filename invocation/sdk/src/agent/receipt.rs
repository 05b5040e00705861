//! Checking a seller's signed receipt: as it comes with an answer, and later from a file.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use toolbooth_client::Registry;
use toolbooth_protocol::{Amount, ReceiptKey, Revision, ToolDefinition, ToolId};
use toolbooth_transport::{Output, x402::Receipt as Claims};

use super::call::Answer;
use crate::{
    error::{Error, Result},
    wallet::{job::Sale, receipt::Receipt},
};

/// A signed receipt with its request and its answer: proof, for anyone, of what a seller sold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReceiptFile {
    /// The tool.
    pub tool_id: ToolId,
    /// The function that was called.
    pub function: String,
    /// Its arguments.
    pub arguments: Map<String, Value>,
    /// Its result.
    pub output: Output,
    /// What was charged.
    pub amount: Amount,
    /// The receipt, a JWS.
    pub receipt: String,
}

/// A call and its charge, as its buyer has them.
#[derive(Clone, Copy)]
struct Bought<'a> {
    tool: ToolId,
    function: &'a str,
    arguments: &'a Map<String, Value>,
    output: &'a Output,
    amount: Amount,
}

impl ReceiptFile {
    /// For the call with these `arguments`, if its `answer` has a signed receipt.
    pub fn new(arguments: Map<String, Value>, answer: &Answer) -> Option<Self> {
        let Receipt { tool_id, function, amount, signed, .. } = answer.receipt.clone()?;
        let output = answer.output.clone();
        Some(Self { tool_id, function, arguments, output, amount, receipt: signed? })
    }

    /// What the receipt says, if all of this file agrees with it, and the key that signed it is the
    /// one that the tool's record had at the receipt's revision.
    pub async fn verify(&self, registry: &Registry) -> Result<Claims> {
        let Self { tool_id: tool, function, arguments, output, amount, receipt } = self;
        let bought = Bought { tool: *tool, function, arguments, output, amount: *amount };
        verify(registry, receipt.trim(), bought, None).await
    }
}

/// Adds to `receipt` what its seller `signed`, and whatever is wrong with that.
pub(crate) async fn check(
    registry: &Registry,
    (receipt, sale): (&mut Receipt, Sale),
    signed: Option<Box<str>>,
    arguments: &Map<String, Value>,
    output: &Output,
) {
    let Some(signed) = signed else {
        let missing = "the gateway sent no receipt, though the tool's record names a key for them";
        receipt.problem = sale.key.map(|_| missing.into());
        return;
    };
    let (tool, amount) = (receipt.tool_id, receipt.amount);
    let bought = Bought { tool, function: &receipt.function, arguments, output, amount };
    let verified = verify(registry, &signed, bought, Some(sale)).await;
    (receipt.signed, receipt.problem) =
        (Some(signed.into()), verified.err().map(|it| it.to_string()));
}

async fn verify(
    registry: &Registry,
    jws: &str,
    Bought { tool, function, arguments, output, amount }: Bought<'_>,
    sale: Option<Sale>,
) -> Result<Claims> {
    let unchecked = Claims::read(jws)?;
    unchecked.check_registry(registry.chain().genesis(), registry.address())?;
    let revision = unchecked.revision;
    let key = match sale.filter(|sale| sale.revision == revision && unchecked.tool == tool) {
        Some(sale) => sale.key,
        None => Box::pin(key_at(registry, unchecked.tool, revision)).await?,
    };
    let no_key = || format!("the tool's record names no key for receipts at revision {revision}");
    let claims = Claims::verify(jws, key.ok_or_else(|| Error::UnverifiableReceipt(no_key()))?)?;

    claims.check_request(tool, function, arguments)?;
    claims.check_answer(output)?;
    // No rounding may make another amount pass.
    let unit = registry.unit().0;
    let units = if amount.0.is_multiple_of(unit) { amount.0 / unit } else { u128::MAX };
    claims.check_charge(sale.map_or(claims.payer, |sale| sale.payer), Amount(units))?;
    Ok(claims)
}

async fn key_at(registry: &Registry, id: ToolId, revision: Revision) -> Result<Option<ReceiptKey>> {
    let missing = || Error::UnverifiableReceipt(format!("tool {id} has no revision {revision}"));
    let tool = registry.tool_at_revision(id, revision).await?.ok_or_else(missing)?;
    Ok(ToolDefinition::from_listing(&tool.listing).ok().and_then(|record| record.receipt_key))
}
