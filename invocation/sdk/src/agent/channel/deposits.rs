//! Putting money into channels.

use std::{
    fs::File,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use tokio::sync::{Mutex, OwnedMutexGuard};
use toolbooth_client::{Action, Error as ChainError, Opened, Pending, Receipt, Signer};
use toolbooth_protocol::{Amount, ChannelId, Hash, SessionKey, ToolId, ToolState};

use super::status;
use crate::{
    agent::{context::Context, per_tool::PerTool},
    error::{Error, Result},
    policy::outlay::Outlay,
    wallet::{
        channel::{Change, LocalChannel, Stage},
        state::Entry,
        system::random,
    },
};

/// A deposit's transaction: with the channel's id, if it succeeded.
type DepositOutcome = std::result::Result<(ChannelId, Receipt), ChainError>;

pub(crate) struct Deposits {
    cx: Arc<Context>,
    locks: PerTool<Mutex<()>>,
}

/// The sole right, in any process, to open or top up a channel for a tool.
pub(crate) struct DepositLock {
    _here: OwnedMutexGuard<()>,
    _elsewhere: File,
}

impl Deposits {
    pub(crate) fn new(cx: Arc<Context>) -> Self {
        Self { cx, locks: PerTool::default() }
    }

    pub(crate) async fn lock(&self, tool: ToolId) -> Result<DepositLock> {
        let here = self.locks.get(tool).lock_owned().await;
        Ok(DepositLock { _here: here, _elsewhere: self.cx.wallet.locks().deposits(tool).await? })
    }

    /// Makes a deposit that the owner asked for, on the terms that `permit` gives, or finishes one
    /// that was interrupted. It goes into `channel`, or with none into a new one.
    pub(crate) async fn for_owner(
        &self,
        tool: ToolId,
        channel: Option<ChannelId>,
        amount: Amount,
        permit: impl Future<Output = Result<ToolState>>,
    ) -> Result<ChannelId> {
        let lock = self.lock(tool).await?;
        let finished = self.catch_up(tool, &lock).await?;
        match (channel, status::open_id(&self.cx, tool)?) {
            (Some(id), open) if open != Some(id) => Err(Error::UnknownChannel(id)),
            (_, Some(id)) if finished => Ok(id),
            (None, Some(id)) => Err(Error::ChannelExists(id)),
            _ => {
                let tool = permit.await?;
                self.deposit(&tool, self.outlay(&tool, amount).await?, false, &lock).await
            }
        }
    }

    /// What a deposit would take. It fails if no voucher could ever be claimed on this chain.
    pub(crate) async fn outlay(&self, tool: &ToolState, deposit: Amount) -> Result<Outlay> {
        let action = match status::open_id(&self.cx, tool.id)? {
            Some(channel) => Action::TopUp { channel, amount: deposit },
            None => Action::OpenChannel { tool, deposit },
        };
        Ok(Outlay { deposit, ..self.cx.estimate(action).await? })
    }

    /// Tops up the tool's open channel, or else opens one.
    pub(crate) async fn deposit(
        &self,
        tool: &ToolState,
        outlay: Outlay,
        automatic: bool,
        _: &DepositLock,
    ) -> Result<ChannelId> {
        let (purpose, seed, amount) = (self.cx.purpose(tool.id), random()?, outlay.deposit);
        let local = self.cx.wallet.update(|state, entries| {
            let cost = self.cx.allow_outlay(state, Some(tool.id), outlay)?;
            let local = state.active_channel(purpose).cloned().unwrap_or_else(|| {
                let key = Hash(Signer::from_seed(&seed).session_key().0);
                let local = LocalChannel::new(key, Hash(seed), purpose, self.cx.asset(), automatic);
                entries.push(Entry::Created(local.clone().into()));
                local
            });
            let key = local.key;
            entries
                .extend([Entry::Held { key, cost }, Entry::Channel(key, Change::Adding(amount))]);
            Ok(local)
        })?;

        let (registry, payer, signed) =
            (&self.cx.registry, &self.cx.signer, AtomicBool::new(false));
        let save = |pending: &Pending| {
            signed.store(true, Ordering::Relaxed);
            self.cx.wallet.record_now(Entry::Channel(local.key, Change::Signed(pending.clone())))
        };
        let outcome = match local.id {
            Some(id) => registry.top_up(payer, id, amount, save).await.map(|receipt| (id, receipt)),
            None => {
                let key = SessionKey(local.key.0);
                registry.open_channel(payer, tool, key, amount, save).await.map(opened)
            }
        };
        self.conclude(&local, &outcome, signed.into_inner()).await?;
        Ok(outcome?.0)
    }

    /// Finishes the tool's interrupted deposits, and reads its channels from the chain. Returns
    /// whether such a deposit had landed.
    pub(crate) async fn catch_up(&self, tool: ToolId, _: &DepositLock) -> Result<bool> {
        let mut finished = false;
        for local in status::local_channels(&self.cx, tool)? {
            finished |= self.finish_deposit(&local).await?;
            if let Some(id) = local.id {
                status::refresh(&self.cx, local.key, id).await?;
            }
        }
        Ok(finished)
    }

    async fn finish_deposit(&self, local: &LocalChannel) -> Result<bool> {
        if local.adding.is_none() {
            return Ok(false);
        }
        let Some(pending) = &local.pending else {
            self.cx.wallet.record([Entry::unsent(local.key), abandoned(local)])?;
            return Ok(false);
        };
        tracing::info!("finishing an earlier deposit first: {}", pending.transaction());
        let outcome = match local.id {
            Some(id) => self.cx.registry.confirm(pending).await.map(|receipt| (id, receipt)),
            None => self.cx.registry.confirm_channel(pending).await.map(opened),
        };
        match (self.conclude(local, &outcome, true).await?, outcome) {
            (false, Err(error)) => Err(error.into()),
            (_, outcome) => Ok(outcome.is_ok()),
        }
    }

    /// Books a deposit's outcome, if it is known. Returns whether it was.
    async fn conclude(
        &self,
        local: &LocalChannel,
        outcome: &DepositOutcome,
        signed: bool,
    ) -> Result<bool> {
        let key = local.key;
        match outcome {
            Ok((id, receipt)) => {
                // The chain rounds a deposit up, and the signer may have added to it elsewhere.
                let block = self.cx.registry.chain().block(receipt.block).await?;
                let channel = self.cx.registry.at(block).channel(*id).await?;
                let (deposit, stage) = channel
                    .map_or((local.deposit, Stage::Closed), |it| (it.deposit, it.status.into()));
                self.cx.wallet.record([
                    Entry::landed(key, Amount::ZERO, receipt)?,
                    Entry::Channel(key, Change::Seen { id: *id, deposit, stage }),
                    Entry::Channel(key, Change::Concluded),
                ])?;
            }
            Err(error) => {
                let Some(booked) = Entry::failed(key, error, signed) else { return Ok(false) };
                self.cx.wallet.record([booked, abandoned(local)])?;
            }
        }
        Ok(true)
    }
}

fn opened(Opened { channel, receipt, .. }: Opened) -> (ChannelId, Receipt) {
    (channel.id, receipt)
}

fn abandoned(local: &LocalChannel) -> Entry {
    match local.id {
        Some(_) => Entry::Channel(local.key, Change::Concluded),
        None => Entry::Removed(local.key),
    }
}
