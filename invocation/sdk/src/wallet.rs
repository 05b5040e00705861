//! What a data folder remembers: policy, spending, channels, chequebooks, payments and jobs.

pub(crate) mod account;
pub(crate) mod deposit;
pub(crate) mod direct;
pub(crate) mod history;
pub(crate) mod job;
mod journal;
pub(crate) mod locks;
mod payment_file;
pub(crate) mod receipt;
pub(crate) mod state;
pub(crate) mod system;
mod upgrade;

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use toolbooth_client::Registry;
use toolbooth_files::create_private_dir;
use toolbooth_protocol::{Address, Amount, Hash, ToolDefinition, ToolId};

use self::{
    deposit::Change,
    direct::{DirectPayment, PaymentChange},
    job::JobFiles,
    journal::Journal,
    locks::Locks,
    receipt::{Purpose, Receipt},
    state::{Entry, State},
};
use crate::{
    error::Result,
    policy::{
        budget::Spending,
        limits::Policy,
        pin::{Approval, Grant, Pin},
    },
};

/// A data folder's policy and spending. It needs no node, and any number of processes may share it.
#[derive(Clone)]
pub struct Wallet(Arc<Files>);

struct Files {
    journal: Journal,
    folder: Hash,
    session_secret: Hash,
    locks: Locks,
    /// The folder of [payment files](payment_file).
    payments: PathBuf,
    /// The folder that has every signed receipt. The journal has only the latest.
    receipts: PathBuf,
    jobs: JobFiles,
}

impl Wallet {
    /// Opens the wallet in `data_dir`, or starts one there that only its owner can read.
    pub fn open(data_dir: &Path) -> Result<Self> {
        let folder = data_dir.join("wallet");
        create_private_dir(&folder)?;
        let journal = Journal::open(&folder)?;
        let wallet = Self(Arc::new(Files {
            folder: journal.folder()?,
            session_secret: session_secret(&journal)?,
            journal,
            locks: Locks::open(&folder)?,
            payments: data_dir.join("payments"),
            receipts: folder.join("receipts"),
            jobs: JobFiles(folder.join("jobs")),
        }));
        wallet.import_payments()?;
        wallet.remove_old_job_files()?;
        Ok(wallet)
    }

    /// Moves payment files into the journal.
    fn import_payments(&self) -> Result<()> {
        // Under the journal's lock, so that no payment is spent between its listing and its entry.
        let files = self.update(|state, entries| {
            let files = payment_file::list(&self.0.payments)?;
            let new = files.iter().filter(|(_, it)| !state.payments.contains_key(&it.memo()));
            entries.extend(new.map(|(_, payment)| Entry::PaymentCreated(payment.clone().into())));
            Ok(files)
        })?;
        for (path, _) in files {
            self.0.journal.file().0.sync_data()?;
            // Another process may be moving it too. One that stays is passed over the next time.
            let _ = fs::remove_file(path);
        }
        Ok(())
    }

    pub(crate) fn remove_old_job_files(&self) -> Result<()> {
        self.read(|state| self.0.jobs.remove_left_over(|id| state.jobs.contains_key(id)))
    }

    pub(crate) fn job_files(&self) -> &JobFiles {
        &self.0.jobs
    }

    /// Files a receipt, if its seller signed it. A failure must not lose the answer.
    pub(crate) fn file_receipt(&self, receipt: &Receipt) {
        if receipt.signed.is_some()
            && let Err(error) = receipt.append_to(&self.0.receipts)
        {
            tracing::warn!("cannot keep a receipt in {}: {error}", self.0.receipts.display());
        }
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
        self.pin(record, grant)?;
        self.sync().await
    }

    pub(crate) fn pin(&self, record: &ToolDefinition, grant: Grant) -> Result<()> {
        let mut pin = Pin::new(record, grant);
        self.update(|state, entries| {
            let earlier = state.pins.get(&record.tool_id);
            if let Some(earlier) = earlier.filter(|earlier| {
                earlier.fingerprint == pin.fingerprint || earlier.covers_all(record)
            }) {
                pin.approval.grant = grant.max(earlier.approval.grant);
            }
            entries.push(Entry::Pinned(pin));
            Ok(())
        })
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

    /// What counts against the stored policy's caps today, in `asset` or with none in the chain's token.
    pub fn spending_in(&self, asset: Option<Address>) -> Result<Spending> {
        self.read(|state| state.budget(&state.policy, asset).spending())
    }

    /// What `payer`'s unused direct payments in `registry` come to.
    pub async fn kept_in(&self, registry: &Registry, payer: Address) -> Result<Amount> {
        let here = (registry.chain().genesis(), registry.address(), payer);
        let mut sum = Amount::ZERO;
        for mut payment in self.read(|state| state.payments.clone())?.into_values() {
            let Purpose { genesis, contract, payer, .. } = payment.purpose;
            if (genesis, contract, payer) == here && payment.request().is_none() {
                self.learn_amount(registry, &mut payment).await?;
                sum = sum.checked_add(payment.amount().unwrap_or_default())?;
            }
        }
        Ok(sum)
    }

    /// Adds what an earlier release did not store of a payment, as far as the node still has it.
    /// Returns whether there was anything.
    pub(crate) async fn learn_amount(
        &self,
        registry: &Registry,
        payment: &mut DirectPayment,
    ) -> Result<bool> {
        let Some(paid) = payment.finalized else { return Ok(false) };
        let (mut amount, asset) = (paid.amount, registry.asset().map(|asset| asset.address));
        if amount.is_none()
            && let Ok(Some(logged)) = registry.payment(paid.receipt.block, paid.sequence).await
        {
            amount = logged.entry.event.payment().map(|payment| payment.amount);
        }
        let is_new = (amount, asset) != (paid.amount, payment.asset);
        if is_new {
            let valued = PaymentChange::Valued { amount, asset };
            payment.apply(valued.clone());
            self.record([Entry::Payment(payment.memo(), valued)])?;
        }
        Ok(is_new)
    }

    /// Stops counting the deposits on the chain `genesis` against the daily cap, for when that chain
    /// is gone. Returns their sum, whatever currency each is in. Their keys are kept, and one that is
    /// used counts again.
    pub async fn write_off(&self, genesis: Hash) -> Result<Amount> {
        let sum = self.update(|state, entries| {
            let mut sum = Amount::ZERO;
            for local in state.deposits.values().filter(|it| it.registry.genesis == genesis) {
                entries.push(Entry::Deposit(local.handle, Change::WrittenOff));
                sum = sum.checked_add(local.unspent())?;
            }
            Ok(sum)
        })?;
        self.sync().await?;
        Ok(sum)
    }

    /// The last 100 receipts, newest first.
    pub fn receipts(&self) -> Result<Vec<Receipt>> {
        self.read(|state| state.receipts.iter().cloned().collect())
    }

    /// What each tool has cost on each UTC day, from the day of the Unix time `since` on, the oldest
    /// first. It covers all signers and chains that have used this wallet.
    pub fn statement(&self, since: u64) -> Result<Vec<history::SpendingLine>> {
        let mut lines = self.0.journal.statement(since - since % system::DAY)?;
        lines.sort_by_key(|line| (line.day, line.asset, line.tool_id.is_none(), line.tool_id));
        history::deduct_returns(&mut lines);
        Ok(lines)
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

    /// Marks what `find` gives as this process's own, in one step.
    pub(crate) fn take<T>(
        &self,
        find: impl FnOnce(&State) -> Option<T>,
        mark: impl FnOnce(&T) -> Entry,
    ) -> Result<Option<T>> {
        self.update(|state, entries| Ok(find(state).inspect(|found| entries.push(mark(found)))))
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

    /// What tells this folder from a copy of it, or from itself in another place.
    pub(crate) fn folder(&self) -> Hash {
        self.0.folder
    }

    /// The secret by which `gateway` keeps this payer's state apart. No gateway can link two of them.
    pub(crate) fn session(&self, payer: Address, gateway: Hash) -> Hash {
        Hash::keccak([&self.0.session_secret.0[..], &payer.0[..], &gateway.0[..]].concat())
    }

    /// Makes the repeat of each unanswered read a new call and, with `writes_too`, that of each
    /// write which nobody waits for. Two writes that are under way together have no order, and a job
    /// counts as under way.
    pub(crate) fn outdate_calls(&self, purpose: Purpose, writes_too: bool) -> Result<()> {
        let is_meant = |reads, holder| reads || writes_too && self.locks().is_free(holder);
        let memos = self.read(|state| state.unanswered(purpose, is_meant))?;
        if memos.is_empty() { Ok(()) } else { self.record(memos.into_iter().map(Entry::Outdated)) }
    }

    pub(crate) fn locks(&self) -> &Locks {
        &self.0.locks
    }

    /// Forgets a payment that can buy nothing more. That is only its gateway's word, so its secret
    /// is put in `refused/`.
    pub(crate) fn put_aside(&self, payment: &DirectPayment) -> Result<()> {
        payment_file::write(&self.0.payments.join("refused"), payment)?;
        self.record([Entry::PaymentRemoved(payment.memo())])
    }
}

fn session_secret(journal: &Journal) -> Result<Hash> {
    if let Some(secret) = journal.read(|state| state.session_secret)? {
        return Ok(secret);
    }
    let secret = journal.update(|state, entries| {
        let secret = state.session_secret.unwrap_or(Hash(system::random()?));
        entries.push(Entry::SessionSecret(secret));
        Ok(secret)
    })?;
    journal.file().0.sync_data()?;
    Ok(secret)
}
