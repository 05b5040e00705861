//! A payment for one call, as the ledger knows it.

use serde::{Deserialize, Serialize};
use toolbooth_client::{self as client, LoggedEvent, Registry};
use toolbooth_protocol::{
    Address, Amount, ChannelId, ChequebookId, Event, Hash, Payment, Tool, ToolDefinition, ToolId,
};
use toolbooth_transport::{Code, Problem, x402::Proof};

/// The stored source of a cheque is this plus its chequebook's id, and that of a voucher is less.
pub(super) const CHEQUE_SOURCES: i64 = 1 << 62;

/// Identifies a payment for one call. Making one takes the payment's secret.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct PaymentId {
    pub(super) kind: PaymentKind,
    pub(super) memo: Hash,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum PaymentKind {
    Direct { sequence: u64 },
    Voucher { channel: ChannelId },
    Cheque { chequebook: ChequebookId },
}

impl PaymentId {
    /// `None` for a number that no chain will reach.
    pub(crate) fn of(proof: &Proof) -> Option<Self> {
        let (kind, secret) = match *proof {
            Proof::Direct { sequence, secret, .. } => (PaymentKind::Direct { sequence }, secret),
            Proof::Channel { voucher, secret } => {
                (PaymentKind::Voucher { channel: voucher.voucher.channel }, secret)
            }
            Proof::Cheque { cheque, secret } => {
                (PaymentKind::Cheque { chequebook: cheque.cheque.chequebook }, secret)
            }
            _ => return None,
        };
        kind.source().map(|_| Self { kind, memo: secret.memo() })
    }

    /// The same for every attempt to buy `request` with this payment, and for nothing else.
    pub(crate) fn purchase(&self, request: Hash) -> Hash {
        let source = self.kind.source().unwrap_or_default().to_be_bytes();
        Hash::keccak([&source[..], &self.memo.0, &request.0].concat())
    }
}

impl PaymentKind {
    /// Its stored form, the column `calls.source`.
    pub(super) fn source(self) -> Option<i64> {
        match self {
            Self::Direct { sequence } => i64::try_from(sequence).ok().map(|sequence| -sequence),
            Self::Voucher { channel } => {
                channel.0.try_into().ok().filter(|id| *id < CHEQUE_SOURCES)
            }
            Self::Cheque { chequebook } => CHEQUE_SOURCES.checked_add_unsigned(chequebook.0),
        }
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
