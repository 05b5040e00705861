//! Signing the receipt of a charged answer.
//!
//! The ledger keeps only what a receipt cannot be made again without. Its signature has no random
//! part, so a repeat gets the same one.

use serde::{Deserialize, Serialize};
use toolbooth_protocol::{Hash, Revision, ToolId};
use toolbooth_transport::{
    Output,
    x402::{Receipt, Settlement, answer_hash},
};

use crate::{catalogue::ServedTool, clock::unix_now, state::GatewayState};

/// A longer receipt, which takes a name of over 1,000 bytes, would make its header unreadable.
const JWS_BYTES: usize = 5000;

/// Where, when and at which revision an answer was sold.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Sold {
    url: String,
    revision: Revision,
    pub(crate) at: u64,
}

/// A receipt, but for what its answer and its settlement say.
pub(crate) struct Unsigned {
    pub(crate) sold: Sold,
    pub(crate) tool: ToolId,
    pub(crate) function: String,
    pub(crate) request: Hash,
}

impl Sold {
    /// A sale at `path` now, unless the tool's record does not name this gateway's key.
    pub(crate) fn now(state: &GatewayState, served: &ServedTool, path: &str) -> Option<Self> {
        let is_named = served.backend().ok()?.record.receipt_key? == state.receipts.key();
        let revision = served.state().revision;
        is_named.then(|| Self { url: served.url(path), revision, at: unix_now() })
    }
}

impl Unsigned {
    /// The JWS for `answer` and `settlement`, both as they are sent.
    pub(crate) fn sign(
        self,
        state: &GatewayState,
        answer: &Output,
        settlement: &Settlement,
    ) -> Option<Box<str>> {
        let Self { sold: Sold { url, revision, at }, tool, function, request } = self;
        let jws = state.receipts.sign(&Receipt {
            version: Receipt::VERSION,
            network: settlement.network.clone(),
            resource_url: url,
            payer: settlement.payer?,
            issued_at: at,
            transaction: Some(&settlement.transaction)
                .filter(|it| !it.is_empty())
                .and_then(|it| it.parse().ok()),
            pay_to: state.registry.address(),
            tool,
            revision,
            function,
            amount: settlement.amount?,
            request_hash: request,
            answer_hash: answer_hash(answer),
        });
        (jws.len() <= JWS_BYTES).then(|| jws.into())
    }
}
