//! A payment for one call, as the ledger knows it.

use serde::{Deserialize, Serialize};
use toolbooth_client::{self as client, LoggedEvent, Registry};
use toolbooth_protocol::{Address, Amount, Event, Hash, Payment, Tool, ToolDefinition, ToolId};
use toolbooth_transport::{Code, Problem, x402::Proof};

use super::debt::DepositId;

/// Identifies a payment for one call. Making one takes the payment's secret.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct PaymentId {
    /// Its deposit's, or minus a direct payment's sequence number.
    pub(super) source: i64,
    pub(super) memo: Hash,
}

impl PaymentId {
    /// `None` for a number that no chain will reach.
    pub(crate) fn of(proof: &Proof) -> Option<Self> {
        let (source, secret) = match *proof {
            Proof::Direct { sequence, secret, .. } => (-i64::try_from(sequence).ok()?, secret),
            Proof::Channel { voucher, secret } => {
                (DepositId::Channel(voucher.voucher.channel).source()?, secret)
            }
            Proof::Cheque { cheque, secret } => {
                (DepositId::Chequebook(cheque.cheque.chequebook).source()?, secret)
            }
            _ => return None,
        };
        Some(Self { source, memo: secret.memo() })
    }

    /// `None` for a direct payment.
    pub(super) fn deposit(&self) -> Option<DepositId> {
        DepositId::of_source(self.source)
    }

    /// The same for every attempt to buy `request` with this payment, and for nothing else.
    pub(crate) fn purchase(&self, request: Hash) -> Hash {
        Hash::keccak([&self.source.to_be_bytes()[..], &self.memo.0, &request.0].concat())
    }
}

/// A finalized direct payment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DirectPayment {
    pub(crate) tool: ToolId,
    pub(crate) payer: Address,
    pub(crate) amount: Amount,
    pub(crate) memo: Hash,
    pub(crate) paid_at: u64,
    pub(crate) transaction: Option<Hash>,
    /// Who sold the tool when it was paid for, unless this gateway was its operator.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    seller: Option<ToolSeller>,
}

/// What tells one gateway of a tool from another.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct ToolSeller {
    operator: Option<Address>,
    gateway: Option<String>,
}

impl ToolSeller {
    fn of(tool: &Tool) -> Self {
        let gateway = ToolDefinition::from_listing(&tool.listing).ok().and_then(|it| it.gateway);
        Self { operator: tool.state.operator, gateway }
    }
}

impl DirectPayment {
    /// The payment that `logged` is, if it is one, for the gateway whose key is `operator`.
    pub(crate) async fn read(
        registry: &Registry,
        logged: &LoggedEvent,
        operator: Address,
    ) -> Result<Option<Self>, client::Error> {
        let Event::Paid(Payment { tool, payer, amount, memo, .. }) = logged.entry.event else {
            return Ok(None);
        };
        let then = registry.at(registry.chain().block(logged.block).await?).tool(tool).await?;
        let seller = then.filter(|it| it.state.operator != Some(operator));
        let (paid_at, transaction) = (logged.entry.timestamp, logged.transaction);
        let seller = seller.as_ref().map(ToolSeller::of);
        Ok(Some(Self { tool, payer, amount, memo, paid_at, transaction, seller }))
    }

    /// Whether it was made while another gateway sold what is now `tool`, and may be spent there.
    pub(crate) fn was_made_elsewhere(&self, tool: &Tool) -> bool {
        self.seller.as_ref().is_some_and(|then| {
            let now = ToolSeller::of(tool);
            then.gateway != now.gateway || then.operator.is_some() && then.operator != now.operator
        })
    }
}

/// What a spent payment bought.
pub(crate) struct Spent {
    pub(super) request: Vec<u8>,
    pub(super) answer: Option<String>,
}

impl Spent {
    /// The stored answer, if it is to this request and is still kept.
    pub(crate) fn answer_to(&self, request: Hash) -> Result<String, Problem> {
        let detail = "this payment has bought another request, or an answer that is no longer kept";
        let answer = self.answer.as_ref().filter(|_| self.request == request.0);
        answer.cloned().ok_or_else(|| Problem::new(Code::PaymentSpent, detail))
    }
}
