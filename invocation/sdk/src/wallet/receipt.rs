//! Who pays for what, and what an answer cost.

use serde::{Deserialize, Serialize};
use toolbooth_client::Erc20;
use toolbooth_protocol::{Address, Amount, ChannelId, ChequebookId, Hash, ToolId};

/// What one answer cost.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Receipt {
    /// The tool.
    pub tool_id: ToolId,
    /// The function that was called.
    pub function: String,
    /// The price that was paid, by the chain's word and not the gateway's.
    pub amount: Amount,
    /// A direct payment's chain fee.
    pub fee: Amount,
    /// The existential deposits with which a direct payment opened its payees' accounts.
    #[serde(default)]
    pub new_accounts: Amount,
    /// The payment's memo.
    pub memo: Hash,
    /// When the answer came, in Unix seconds.
    pub time: u64,
    /// The channel, if it was paid by voucher.
    pub channel: Option<ChannelId>,
    /// The transaction, if it was paid directly.
    pub transaction: Option<Hash>,
    /// The chequebook, if it was paid by cheque.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chequebook: Option<ChequebookId>,
    /// What the amount is in, unless that is the chain's token, which the fee is always in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asset: Option<Erc20>,
}

impl Receipt {
    /// The word that follows its amount in a sentence: its asset's symbol, or `tokens`.
    pub fn currency(&self) -> &str {
        self.asset.as_ref().map_or("tokens", |asset| &asset.symbol)
    }
}

/// Who pays for what.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Purpose {
    pub(crate) genesis: Hash,
    pub(crate) contract: Address,
    pub(crate) tool: ToolId,
    pub(crate) payer: Address,
}
