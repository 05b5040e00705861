//! Getting the rest of a deposit back.
//!
//! Each step follows from the channel's state on chain, so one that is interrupted needs no record.

use std::time::{Duration, Instant};

use toolbooth_client::{Action, Error as ChainError, Receipt};
use toolbooth_protocol::{Amount, Channel, ChannelId, ChannelStatus, Hash, ToolError, ToolId};

use super::{
    Agent, ChannelReport, Method,
    backoff::Backoff,
    direct::{failed, landed},
};
use crate::{
    error::{Error, Result},
    policy::Cost,
    wallet::{
        book::{Book, Change, Stage},
        state::Entry,
        system::{random, unix_now},
    },
};

const TIDY_INTERVAL: Duration = Duration::from_secs(3600);

impl Agent {
    /// Asks to close a channel, and waits a while for its gateway to claim and refund. If the
    /// report says that it is still closing, call again: from `reclaim_at` on, that takes the rest
    /// without the gateway. No cap stops it.
    pub async fn close_channel(&self, id: ChannelId) -> Result<ChannelReport> {
        let _closing = self.wallet().locks().closing(self.channel(id).await?.tool).await?;
        self.close(self.channel(id).await?).await
    }

    /// Finishes interrupted deposits and closes, and closes the channels that it opened by itself
    /// and that lie unused. With [`Method::Cheapest`], paid calls start this once an hour.
    pub async fn tidy(&self) -> Result<()> {
        let mut result = Ok(());
        for tool in self.tools_with_books()? {
            // One tool's trouble must not strand another's deposit.
            result = result.and(self.tidy_tool(tool).await);
        }
        result
    }

    pub(super) fn tidy_in_background(&self) {
        let mut last = self.0.tidied_at.lock();
        if self.0.options.method != Method::Cheapest
            || last.is_some_and(|at| at.elapsed() < TIDY_INTERVAL)
        {
            return;
        }
        *last = Some(Instant::now());
        let agent = self.clone();
        tokio::spawn(async move {
            if let Err(error) = agent.tidy().await {
                tracing::warn!("cannot tidy the wallet's channels: {error}");
            }
        });
    }

    async fn tidy_tool(&self, tool: ToolId) -> Result<()> {
        let _closing = self.wallet().locks().closing(tool).await?;
        self.catch_up(tool, &self.turn(&self.slot(tool)).await?).await?;
        for book in self.books(tool)? {
            if let Some(id) = book.id.filter(|_| self.is_done_with(&book))
                && let Some(channel) = self.refresh(book.key, id).await?
                && self.can_afford_to_close(&channel).await?
            {
                self.close(channel).await?;
            }
        }
        Ok(())
    }

    fn is_done_with(&self, book: &Book) -> bool {
        let idle = unix_now().saturating_sub(book.used_at) >= self.0.options.idle.as_secs();
        book.stage != Stage::Open || book.automatic && idle && book.open_calls.is_empty()
    }

    async fn can_afford_to_close(&self, channel: &Channel) -> Result<bool> {
        let (next, transactions) = match channel.status {
            ChannelStatus::Open => (Action::RequestClose(channel.id), 2),
            _ => (Action::Reclaim(channel.id), 1),
        };
        let fee = match self.estimate(next).await {
            // The close delay is running, or a block has taken this step already.
            Err(Error::Chain(ChainError::Refused(_))) => return Ok(false),
            outlay => Amount(outlay?.fee.0.saturating_mul(transactions)),
        };
        let cost = Cost { tool: channel.tool, price: Amount::ZERO, fee };
        self.wallet().read(|state| self.budget(state).allow(cost).is_ok())
    }

    async fn close(&self, channel: Channel) -> Result<ChannelReport> {
        let mut patience = Duration::ZERO;
        if channel.status == ChannelStatus::Open {
            self.ask_to_close(&channel).await?;
            patience = self.0.options.patience;
        }
        match self.await_close(channel.id, patience).await? {
            Some(channel) => self.reclaim(channel).await,
            // A reclaim that was interrupted has landed.
            None => self.report_deleted(channel),
        }
    }

    async fn ask_to_close(&self, channel: &Channel) -> Result<()> {
        let Channel { id, tool, deposit, session_key, .. } = *channel;
        let slot = self.slot(tool);
        let turn = self.turn(&slot).await?;
        self.catch_up(tool, &turn).await?;
        // From here on no call is sent through it, and nothing is added to it.
        let closing = Change::Seen { id, deposit, stage: Stage::Closing };
        self.wallet().record([Entry::Channel(Hash(session_key.0), closing)])?;
        drop(turn);

        let request = self.registry().request_close(&self.0.signer, id);
        match self.send_counted(tool, Action::RequestClose(id), request).await {
            // The gateway, or an earlier request that was interrupted, got there first.
            Err(Error::Chain(ChainError::Refused(
                ToolError::ChannelClosing(_) | ToolError::ChannelClosed(_),
            ))) => Ok(()),
            sent => sent.map(drop),
        }
    }

    /// The finalized channel, once no block holds a change of its status that is not final. While
    /// it is closing, its gateway has `patience` to get the close into a block.
    pub(super) async fn await_close(
        &self,
        id: ChannelId,
        patience: Duration,
    ) -> Result<Option<Channel>> {
        let stage = |channel: &Option<Channel>| channel.as_ref().map(|it| Stage::from(it.status));
        let mut backoff = Backoff::new(patience.saturating_add(self.0.options.timeout));
        let mut quiet_since = Instant::now();
        loop {
            let best = self.registry().best().await?.channel(id).await?;
            let channel = self.registry().finalized().await?.channel(id).await?;
            if stage(&best) != stage(&channel) {
                quiet_since = Instant::now();
            } else if stage(&channel) != Some(Stage::Closing) || quiet_since.elapsed() >= patience {
                return Ok(channel);
            }
            if !backoff.wait().await {
                return Ok(channel);
            }
        }
    }

    /// Deletes the channel if it may: that brings back the storage deposit, and what else is left.
    async fn reclaim(&self, channel: Channel) -> Result<ChannelReport> {
        let id = channel.id;
        // A refund frees its part of the budget, even if what follows is interrupted.
        self.refresh(Hash(channel.session_key.0), id).await?;
        let reclaim = self.registry().reclaim(&self.0.signer, id);
        let receipt = match self.send_counted(channel.tool, Action::Reclaim(id), reclaim).await {
            Err(Error::Chain(ChainError::Refused(
                ToolError::CloseDelayRunning { .. }
                | ToolError::CloseNotRequested(_)
                | ToolError::UnknownChannel(_),
            ))) => return self.report(&channel),
            sent => sent?,
        };
        // A claim may have come since it was read.
        let before = self.registry().chain().block(receipt.block.saturating_sub(1)).await?;
        self.report_deleted(self.registry().at(before).channel(id).await?.unwrap_or(channel))
    }

    fn report_deleted(&self, channel: Channel) -> Result<ChannelReport> {
        let report = self.report(&Channel { status: ChannelStatus::Closed, ..channel })?;
        self.forget(Hash(channel.session_key.0), channel.id)?;
        Ok(report)
    }

    /// Counts the most that the fee can be before `send` starts, in case the wait is interrupted.
    async fn send_counted(
        &self,
        tool: ToolId,
        action: Action<'_>,
        send: impl Future<Output = std::result::Result<Receipt, ChainError>>,
    ) -> Result<Receipt> {
        let (cost, key) = (self.estimate(action).await?.cost(tool), Hash(random()?));
        self.wallet().record([Entry::Held { key, cost }])?;
        let sent = send.await;
        self.wallet().record(match &sent {
            Ok(receipt) => Some(landed(key, Amount::ZERO, receipt)?),
            Err(error) => failed(key, error, true),
        })?;
        Ok(sent?)
    }
}
