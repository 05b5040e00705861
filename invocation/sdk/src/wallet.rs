//! What a data folder remembers: policy, spending, channels and payments.

mod book;
mod journal;
mod locks;
mod payments;
mod state;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::UNIX_EPOCH,
};

use serde::{Deserialize, Serialize};
use toolbooth_files::create_private_dir;
use toolbooth_protocol::{Address, Amount, ChannelId, Hash, ToolDefinition, ToolId};

pub use self::book::Stage;
use self::journal::Journal;
pub(crate) use self::{
    book::{Book, Change, OpenCall},
    locks::Locks,
    payments::{Made, PaymentFile, Progress},
    state::{Entry, State},
};
use crate::{
    error::Result,
    policy::{Approval, Grant, Pin, Policy, Spending},
};

/// Seconds in a day, which is also how long a gateway keeps an answer.
pub(crate) const DAY: u64 = 86_400;

/// A data folder's policy and spending. It needs no node, and any number of processes may share it.
#[derive(Clone)]
pub struct Wallet(Arc<Files>);

struct Files {
    journal: Journal,
    locks: Locks,
    payments: PathBuf,
}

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
}

/// Who pays for what.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Purpose {
    pub(crate) genesis: Hash,
    pub(crate) contract: Address,
    pub(crate) tool: ToolId,
    pub(crate) payer: Address,
}

impl Wallet {
    /// Opens the wallet in `data_dir`, or starts one there that only its owner can read.
    pub fn open(data_dir: &Path) -> Result<Self> {
        let folder = data_dir.join("wallet");
        create_private_dir(&folder)?;
        Ok(Self(Arc::new(Files {
            journal: Journal::open(&folder)?,
            locks: Locks::open(&folder)?,
            payments: data_dir.join("payments"),
        })))
    }

    /// The stored policy.
    pub fn policy(&self) -> Result<Policy> {
        self.read(|state| state.policy.clone())
    }

    /// Edits the stored policy, and returns it. Running agents obey it from their next call.
    pub async fn set_policy(&self, edit: impl FnOnce(&mut Policy)) -> Result<Policy> {
        let policy = self.update(|state, entries| {
            let mut policy = state.policy.clone();
            edit(&mut policy);
            entries.push(Entry::Policy(policy.clone()));
            Ok(policy)
        })?;
        self.sync().await?;
        Ok(policy)
    }

    /// Pins a tool to `record`, which must come from the chain. If its earlier pin covers that
    /// record, the wider grant holds.
    pub async fn approve(&self, record: &ToolDefinition, grant: Grant) -> Result<()> {
        let mut pin = Pin::new(record, grant);
        self.update(|state, entries| {
            let earlier = state.pins.get(&record.tool_id);
            if let Some(earlier) = earlier
                .filter(|earlier| earlier.fingerprint == pin.fingerprint || earlier.covers(record))
            {
                pin.approval.grant = grant.max(earlier.approval.grant);
            }
            entries.push(Entry::Pinned(pin));
            Ok(())
        })?;
        self.sync().await
    }

    /// A line for each way in which `record` differs from the one that its tool is pinned to.
    pub fn changes(&self, record: &ToolDefinition) -> Result<Vec<String>> {
        let pin = self.read(|state| state.pins.get(&record.tool_id).cloned())?;
        Ok(pin.map(|pin| pin.changes(record)).unwrap_or_default())
    }

    /// Forgets a tool's pin and grant. Returns whether it had any.
    pub async fn revoke(&self, tool: ToolId) -> Result<bool> {
        let pinned = self.update(|state, entries| {
            entries.push(Entry::Unpinned(tool));
            Ok(state.pins.contains_key(&tool))
        })?;
        self.sync().await?;
        Ok(pinned)
    }

    /// Every tool that is pinned.
    pub fn approvals(&self) -> Result<Vec<Approval>> {
        self.read(|state| state.pins.values().map(|pin| pin.approval.clone()).collect())
    }

    /// What counts against the stored policy's caps today.
    pub fn spending(&self) -> Result<Spending> {
        self.read(|state| state.budget(state.policy.clone()).spending())
    }

    /// Stops counting the deposits on the chain `genesis` against the daily cap, for when that chain
    /// is gone. Returns their sum. Their keys are kept, and a channel that is used counts again.
    pub async fn write_off(&self, genesis: Hash) -> Result<Amount> {
        let sum = self.update(|state, entries| {
            let mut books = state.books.values().filter(|book| book.purpose.genesis == genesis);
            books.try_fold(Amount::ZERO, |sum, book| {
                entries.push(Entry::Channel(book.key, Change::WrittenOff));
                Ok(sum.checked_add(book.unspent())?)
            })
        })?;
        self.sync().await?;
        Ok(sum)
    }

    /// The last 100 receipts, newest first.
    pub fn receipts(&self) -> Result<Vec<Receipt>> {
        self.read(|state| state.receipts.iter().cloned().collect())
    }

    pub(crate) fn read<T>(&self, look: impl FnOnce(&State) -> T) -> Result<T> {
        self.0.journal.read(look)
    }

    /// Decides and writes as one step, which no other process can come between. What it writes
    /// survives a kill at once, and a power cut after [`sync`](Self::sync).
    pub(crate) fn update<T>(
        &self,
        decide: impl FnOnce(&State, &mut Vec<Entry>) -> Result<T>,
    ) -> Result<T> {
        self.0.journal.update(decide)
    }

    pub(crate) fn record(&self, new: impl IntoIterator<Item = Entry>) -> Result<()> {
        self.update(|_, entries| {
            entries.extend(new);
            Ok(())
        })
    }

    /// Records `entry` durably, for callers that cannot await.
    pub(crate) fn record_now(&self, entry: Entry) -> io::Result<()> {
        self.record([entry]).map_err(io::Error::other)?;
        self.0.journal.file().0.sync_data()
    }

    pub(crate) async fn sync(&self) -> Result<()> {
        Ok(self.0.journal.sync().await?)
    }

    pub(crate) fn locks(&self) -> &Locks {
        &self.0.locks
    }

    /// The folder of direct payments.
    pub(crate) fn payments(&self) -> &Path {
        &self.0.payments
    }
}

pub(crate) fn unix_now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

pub(crate) fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)?;
    Ok(bytes)
}
