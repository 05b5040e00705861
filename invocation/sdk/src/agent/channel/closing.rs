//! Getting the rest of a deposit back.
//!
//! Each step follows from the channel's state on chain, so one that is interrupted needs no record.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use toolbooth_client::{Action, Error as ChainError, Receipt};
use toolbooth_protocol::{Amount, Channel, ChannelId, ChannelStatus, Hash, ToolError, ToolId};

use super::{deposits::Deposits, status};
use crate::{
    agent::{context::Context, options::Method, reports::ChannelReport},
    error::{Error, Result},
    policy::budget::Spend,
    wallet::{
        channel::{Change, LocalChannel, Stage},
        state::Entry,
        system::{random, unix_now},
    },
};

const TIDY_INTERVAL: Duration = Duration::from_secs(3600);

pub(crate) struct Closer {
    cx: Arc<Context>,
    deposits: Arc<Deposits>,
    tidied_at: Mutex<Option<Instant>>,
}

impl Closer {
    pub(crate) fn new(cx: Arc<Context>, deposits: Arc<Deposits>) -> Self {
        Self { cx, deposits, tidied_at: Mutex::default() }
    }

    pub(crate) async fn close_channel(&self, id: ChannelId) -> Result<ChannelReport> {
        let tool = status::own_channel(&self.cx, id).await?.tool;
        let _closing = self.cx.wallet.locks().closing(tool).await?;
        self.close(status::own_channel(&self.cx, id).await?).await
    }

    pub(crate) async fn tidy(&self) -> Result<()> {
        let mut result = Ok(());
        for tool in status::tools_with_channels(&self.cx)? {
            // One tool's trouble must not strand another's deposit.
            result = result.and(self.tidy_tool(tool).await);
        }
        result
    }

    pub(crate) fn tidy_in_background(self: &Arc<Self>) {
        let mut last = self.tidied_at.lock();
        if self.cx.options.method != Method::Cheapest
            || last.is_some_and(|at| at.elapsed() < TIDY_INTERVAL)
        {
            return;
        }
        *last = Some(Instant::now());
        let closer = self.clone();
        tokio::spawn(async move {
            if let Err(error) = closer.tidy().await {
                tracing::warn!("cannot tidy the wallet's channels: {error}");
            }
        });
    }

    async fn tidy_tool(&self, tool: ToolId) -> Result<()> {
        let _closing = self.cx.wallet.locks().closing(tool).await?;
        self.deposits.catch_up(tool, &self.deposits.lock(tool).await?).await?;
        for local in status::local_channels(&self.cx, tool)? {
            if let Some(id) = local.id.filter(|_| self.is_done_with(&local))
                && let Some(channel) = status::refresh(&self.cx, local.key, id).await?
                && self.can_afford_to_close(&channel).await?
            {
                self.close(channel).await?;
            }
        }
        Ok(())
    }

    fn is_done_with(&self, local: &LocalChannel) -> bool {
        let idle = unix_now().saturating_sub(local.used_at) >= self.cx.options.idle.as_secs();
        local.stage != Stage::Open || local.automatic && idle && local.open_calls.is_empty()
    }

    async fn can_afford_to_close(&self, channel: &Channel) -> Result<bool> {
        let (next, transactions) = match channel.status {
            ChannelStatus::Open => (Action::RequestClose(channel.id), 2),
            _ => (Action::Reclaim(channel.id), 1),
        };
        let fee = match self.cx.estimate(next).await {
            // The close delay is running, or a block has taken this step already.
            Err(Error::Chain(ChainError::Refused(_))) => return Ok(false),
            outlay => Amount(outlay?.fee.0.saturating_mul(transactions)),
        };
        let cost = Spend { tool: channel.tool, price: Amount::ZERO, fee };
        self.cx.wallet.read(|state| self.cx.budget(state).allow(cost).is_ok())
    }

    async fn close(&self, channel: Channel) -> Result<ChannelReport> {
        let mut patience = Duration::ZERO;
        if channel.status == ChannelStatus::Open {
            self.ask_to_close(&channel).await?;
            patience = self.cx.options.patience;
        }
        match status::await_close(&self.cx, channel.id, patience).await? {
            Some(channel) => self.reclaim(channel).await,
            // A reclaim that was interrupted has landed.
            None => self.report_deleted(channel),
        }
    }

    async fn ask_to_close(&self, channel: &Channel) -> Result<()> {
        let Channel { id, tool, deposit, session_key, .. } = *channel;
        let lock = self.deposits.lock(tool).await?;
        self.deposits.catch_up(tool, &lock).await?;
        // From here on no call is sent through it, and nothing is added to it.
        let closing = Change::Seen { id, deposit, stage: Stage::Closing };
        self.cx.wallet.record([Entry::Channel(Hash(session_key.0), closing)])?;
        drop(lock);

        let request = self.cx.registry.request_close(&self.cx.signer, id);
        match self.send_counted(tool, Action::RequestClose(id), request).await {
            // The gateway, or an earlier request that was interrupted, got there first.
            Err(Error::Chain(ChainError::Refused(
                ToolError::ChannelClosing(_) | ToolError::ChannelClosed(_),
            ))) => Ok(()),
            sent => sent.map(drop),
        }
    }

    /// Deletes the channel if it may: that brings back the storage deposit, and what else is left.
    async fn reclaim(&self, channel: Channel) -> Result<ChannelReport> {
        let id = channel.id;
        // A refund frees its part of the budget, even if what follows is interrupted.
        status::refresh(&self.cx, Hash(channel.session_key.0), id).await?;
        let reclaim = self.cx.registry.reclaim(&self.cx.signer, id);
        let receipt = match self.send_counted(channel.tool, Action::Reclaim(id), reclaim).await {
            Err(Error::Chain(ChainError::Refused(
                ToolError::CloseDelayRunning { .. }
                | ToolError::CloseNotRequested(_)
                | ToolError::UnknownChannel(_),
            ))) => return status::report(&self.cx, &channel),
            sent => sent?,
        };
        // A claim may have come since it was read.
        let before = self.cx.registry.chain().block(receipt.block.saturating_sub(1)).await?;
        self.report_deleted(self.cx.registry.at(before).channel(id).await?.unwrap_or(channel))
    }

    fn report_deleted(&self, channel: Channel) -> Result<ChannelReport> {
        let report =
            status::report(&self.cx, &Channel { status: ChannelStatus::Closed, ..channel })?;
        status::forget(&self.cx, Hash(channel.session_key.0), channel.id)?;
        Ok(report)
    }

    /// Counts the most that the fee can be before `send` starts, in case the wait is interrupted.
    async fn send_counted(
        &self,
        tool: ToolId,
        action: Action<'_>,
        send: impl Future<Output = std::result::Result<Receipt, ChainError>>,
    ) -> Result<Receipt> {
        let (cost, key) = (self.cx.estimate(action).await?.cost(tool), Hash(random()?));
        self.cx.wallet.record([Entry::Held { key, cost }])?;
        let sent = send.await;
        self.cx.wallet.record(match &sent {
            Ok(receipt) => Some(Entry::landed(key, Amount::ZERO, receipt)?),
            Err(error) => Entry::failed(key, error, true),
        })?;
        Ok(sent?)
    }
}
