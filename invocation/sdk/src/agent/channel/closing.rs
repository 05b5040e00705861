//! Getting the rest of a deposit back.
//!
//! Each step follows from the channel's state on chain, so one that is interrupted needs no record.

use std::{sync::Arc, time::Duration};

use toolbooth_client::{Action, Error as ChainError};
use toolbooth_protocol::{Channel, ChannelId, ChannelStatus, Hash, ToolError, ToolId};

use super::{deposits::Deposits, status};
use crate::{
    agent::{context::Context, reports::ChannelReport},
    error::{Error, Result},
    wallet::{
        channel::{Change, LocalChannel, Stage},
        state::Entry,
        system::unix_now,
    },
};

pub(crate) struct Closer {
    cx: Arc<Context>,
    deposits: Arc<Deposits>,
}

impl Closer {
    pub(crate) fn new(cx: Arc<Context>, deposits: Arc<Deposits>) -> Self {
        Self { cx, deposits }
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
        local.stage != Stage::Open || local.automatic && idle && local.account.open_calls.is_empty()
    }

    async fn can_afford_to_close(&self, channel: &Channel) -> Result<bool> {
        let (next, transactions) = match channel.status {
            ChannelStatus::Open => (Action::RequestClose(channel.id), 2),
            _ => (Action::Reclaim(channel.id), 1),
        };
        self.cx.can_afford(Some(channel.tool), next, transactions).await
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
        match self.cx.send_counted(Some(tool), Action::RequestClose(id), request).await {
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
        let receipt =
            match self.cx.send_counted(Some(channel.tool), Action::Reclaim(id), reclaim).await {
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
}
