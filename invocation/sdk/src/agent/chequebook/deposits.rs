//! Putting money into chequebooks.

use std::{
    fs::File,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use tokio::sync::{Mutex, MutexGuard, OnceCell};
use toolbooth_client::{Action, Error as ChainError, OpenedChequebook, Pending, Receipt, Signer};
use toolbooth_protocol::{Amount, ChequebookId, Deposit, Hash, SessionKey};

use super::status;
use crate::{
    agent::context::Context,
    error::{Error, Result},
    policy::outlay::Outlay,
    wallet::{
        chequebook::{ChequebookChange as Change, Key, LocalChequebook},
        state::Entry,
        system::random,
    },
};

/// A deposit's transaction: with the chequebook's id, if it succeeded.
type DepositOutcome = std::result::Result<(ChequebookId, Receipt), ChainError>;

pub(crate) struct ChequebookDeposits {
    cx: Arc<Context>,
    lock: Mutex<()>,
    checked: OnceCell<()>,
}

/// The sole right, in any process, to open or top up a chequebook.
pub(crate) struct ChequebookLock<'a> {
    _here: MutexGuard<'a, ()>,
    _elsewhere: File,
}

/// Where a deposit goes.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    /// Into a new chequebook, with this session key or else a new one.
    New {
        key: Option<SessionKey>,
        automatic: bool,
    },
    Existing {
        handle: Hash,
        id: ChequebookId,
    },
}

impl ChequebookDeposits {
    pub(crate) fn new(cx: Arc<Context>) -> Self {
        Self { cx, lock: Mutex::default(), checked: OnceCell::new() }
    }

    pub(crate) async fn lock(&self) -> Result<ChequebookLock<'_>> {
        let here = self.lock.lock().await;
        Ok(ChequebookLock { _here: here, _elsewhere: self.cx.wallet.locks().chequebooks().await? })
    }

    /// Whether a chequebook can sign. The first time, that is checked against the chain, so that a
    /// wallet which was restored from a backup finds out before it signs.
    pub(crate) async fn has_active(&self) -> Result<bool> {
        let active =
            || self.cx.wallet.read(|state| status::active(&self.cx, state).map(|it| it.handle));
        let check = async || {
            if let Some(id) = self.cx.options.chequebook {
                status::find(&self.cx, id).await?;
            }
            match active()? {
                Some(handle) => status::refresh(&self.cx, handle).await,
                None => Ok(()),
            }
        };
        self.checked.get_or_try_init(check).await?;
        Ok(active()?.is_some())
    }

    /// Opens a chequebook that the owner asked for, or finishes an opening that was interrupted.
    pub(crate) async fn open_for_owner(
        &self,
        deposit: Deposit,
        key: Option<SessionKey>,
    ) -> Result<Hash> {
        let lock = self.lock().await?;
        let is_meant = |it: &LocalChequebook| {
            it.id().is_none() && key.map_or(it.key != Key::Elsewhere, |key| it.session_key == key)
        };
        if let Some(finished) = self.catch_up(&lock).await?.into_iter().find(is_meant) {
            return Ok(finished.handle);
        }
        let active =
            self.cx.wallet.read(|state| status::active(&self.cx, state).and_then(|it| it.id()))?;
        if let Some(id) = active.filter(|_| key.is_none()) {
            return Err(Error::ChequebookExists(id));
        }
        let target = Target::New { key, automatic: false };
        self.deposit(target, deposit, self.outlay(target, deposit).await?, &lock).await
    }

    /// Tops one up as the owner asked, or finishes a top-up that was interrupted.
    pub(crate) async fn top_up_for_owner(
        &self,
        id: ChequebookId,
        deposit: Deposit,
    ) -> Result<Hash> {
        let (handle, lock) = (status::find(&self.cx, id).await?, self.lock().await?);
        if self.catch_up(&lock).await?.iter().any(|finished| finished.handle == handle) {
            return Ok(handle);
        }
        let target = Target::Existing { handle, id };
        self.deposit(target, deposit, self.outlay(target, deposit).await?, &lock).await
    }

    /// What a deposit would take. It fails if no cheque could ever be claimed on this chain.
    pub(crate) async fn outlay(&self, target: Target, deposit: Deposit) -> Result<Outlay> {
        let action = match target {
            Target::New { .. } => Action::OpenChequebook(deposit),
            Target::Existing { id, .. } => Action::TopUpChequebook(id, deposit),
        };
        Ok(Outlay { chequebook: deposit.total()?, ..self.cx.estimate(action).await? })
    }

    /// Returns the chequebook's handle.
    pub(crate) async fn deposit(
        &self,
        target: Target,
        deposit: Deposit,
        outlay: Outlay,
        _: &ChequebookLock<'_>,
    ) -> Result<Hash> {
        let cx = &*self.cx;
        let local = match target {
            Target::New { key, automatic } => self.new_record(key, automatic)?,
            Target::Existing { handle, id } => {
                status::local(cx, handle)?.ok_or(Error::UnknownChequebook(id))?
            }
        };
        let (handle, id, session_key) = (local.handle, local.id(), local.session_key);
        cx.wallet.update(|state, entries| {
            let cost = cx.allow_outlay(state, None, outlay)?;
            entries.extend(id.is_none().then(|| Entry::ChequebookCreated(local.into())));
            entries.extend([
                Entry::Held { key: handle, cost },
                Entry::Chequebook(handle, Change::Adding(deposit)),
            ]);
            Ok(())
        })?;

        let signed = AtomicBool::new(false);
        let save = |pending: &Pending| {
            signed.store(true, Ordering::Relaxed);
            cx.wallet.record_now(Entry::Chequebook(handle, Change::Signed(pending.clone())))
        };
        let outcome = match id {
            None => cx
                .registry
                .open_chequebook(&cx.signer, session_key, deposit, save)
                .await
                .map(opened),
            Some(id) => cx
                .registry
                .top_up_chequebook(&cx.signer, id, deposit, save)
                .await
                .map(|receipt| (id, receipt)),
        };
        self.conclude(handle, &outcome, signed.into_inner()).await?;
        Ok(outcome.map(|_| handle)?)
    }

    /// Finishes interrupted deposits, and reads the agent's chequebooks from the chain. Returns those
    /// whose deposits had landed, as they were before.
    pub(crate) async fn catch_up(&self, _: &ChequebookLock<'_>) -> Result<Vec<LocalChequebook>> {
        let mut finished = Vec::new();
        for handle in status::handles(&self.cx)? {
            match status::local(&self.cx, handle)? {
                Some(local) if self.finish_deposit(&local).await? => finished.push(local),
                _ => {}
            }
            status::refresh(&self.cx, handle).await?;
        }
        Ok(finished)
    }

    fn new_record(&self, key: Option<SessionKey>, automatic: bool) -> Result<LocalChequebook> {
        let (handle, seed) = (Hash(random()?), random()?);
        let own = || (Signer::from_seed(&seed).session_key(), Key::Seed(Hash(seed)));
        let key = key.map_or_else(own, |key| (key, Key::Elsewhere));
        let cx = &self.cx;
        let mut local =
            LocalChequebook::new(handle, cx.registry_id(), cx.payer, key, cx.wallet.folder());
        local.automatic = automatic;
        Ok(local)
    }

    async fn finish_deposit(&self, local: &LocalChequebook) -> Result<bool> {
        if local.adding.is_none() {
            return Ok(false);
        }
        let Some(pending) = &local.pending else {
            return self.abandon(local.handle, Entry::unsent(local.handle)).map(|()| false);
        };
        tracing::info!("finishing an earlier deposit first: {}", pending.transaction());
        let outcome = match local.id() {
            Some(id) => self.cx.registry.confirm(pending).await.map(|receipt| (id, receipt)),
            None => self.cx.registry.confirm_chequebook(pending).await.map(opened),
        };
        match (self.conclude(local.handle, &outcome, true).await?, outcome) {
            (false, Err(error)) => Err(error.into()),
            (_, outcome) => Ok(outcome.is_ok()),
        }
    }

    /// Books a deposit's outcome, if it is known. Returns whether it was.
    async fn conclude(&self, handle: Hash, outcome: &DepositOutcome, signed: bool) -> Result<bool> {
        let cx = &*self.cx;
        match outcome {
            Ok((id, receipt)) => {
                let view = cx.registry.at(cx.registry.chain().block(receipt.block).await?);
                status::read(cx, handle, *id, &view).await?;
                let landed = Entry::landed(handle, Amount::ZERO, receipt)?;
                cx.wallet.record([landed, Entry::Chequebook(handle, Change::Concluded)])?;
            }
            Err(error) => {
                let Some(booked) = Entry::failed(handle, error, signed) else { return Ok(false) };
                self.abandon(handle, booked)?;
            }
        }
        Ok(true)
    }

    /// Ends a deposit that never landed. If it was the first, its record goes too.
    fn abandon(&self, handle: Hash, booked: Entry) -> Result<()> {
        self.cx.wallet.update(|state, entries| {
            let ended = match state.chequebooks.get(&handle).and_then(LocalChequebook::id) {
                Some(_) => Entry::Chequebook(handle, Change::Concluded),
                None => Entry::ChequebookRemoved(handle),
            };
            entries.extend([booked, ended]);
            Ok(())
        })
    }
}

fn opened(
    OpenedChequebook { chequebook, receipt, .. }: OpenedChequebook,
) -> (ChequebookId, Receipt) {
    (chequebook.id, receipt)
}
