//! Who pays for what, and what an answer cost.

use std::{
    fs::File,
    io::{self, ErrorKind, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use serde::{Deserialize, Serialize};
use toolbooth_client::{AssetCost, Erc20};
use toolbooth_files::create_private_dir;
use toolbooth_protocol::{Address, Amount, ChannelId, ChequebookId, Hash, ToolId};

use super::system::date;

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
    /// A direct payment's chain fee, as its worth in the chain's token.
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
    /// What the amount is in, unless that is the chain's token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asset: Option<Erc20>,
    /// What a direct payment's transaction took of that asset, if the asset paid the fee.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_asset: Option<AssetCost>,
    /// The seller's signed receipt, a JWS. Unless there is a `problem`, the wallet has checked it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signed: Option<String>,
    /// Why that proves nothing, or is missing though the tool's record promises one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

impl Receipt {
    /// The word that follows its amount in a sentence: its asset's symbol, or `tokens`.
    pub fn currency(&self) -> &str {
        self.asset.as_ref().map_or("tokens", |asset| &asset.symbol)
    }

    /// Adds it to its day's file in `folder`, as one write, so that processes need no lock.
    pub(super) fn append_to(&self, folder: &Path) -> io::Result<()> {
        let path = folder.join(format!("{}.jsonl", &date(self.time)[.."2026-01-31".len()]));
        let open = || File::options().append(true).create(true).mode(0o600).open(&path);
        let mut file = match open() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                create_private_dir(folder).and_then(|()| open())?
            }
            file => file?,
        };
        let mut line = serde_json::to_vec(self)?;
        line.push(b'\n');
        file.write_all(&line)
    }
}

impl Purpose {
    pub(crate) fn hash(&self) -> Hash {
        Hash::keccak([&self.genesis.0[..], &self.contract.0, &self.tool.0, &self.payer.0].concat())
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
