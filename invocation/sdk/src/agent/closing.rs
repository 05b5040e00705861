//! Getting the rest of a deposit back.
//!
//! Each step follows from the channel's state on chain, so one that is interrupted needs no record.

use std::time::{Duration, Instant};

use toolbooth_client::{Error as ChainError, Receipt};
use toolbooth_protocol::{Amount, Channel, ChannelId, ChannelStatus, Hash, ToolError, ToolId};

use super::{Agent, ChannelReport, Method};
use crate::{
    error::Result,
    policy::Cost,
    wallet::{Book, Change, Entry, Stage, unix_now},
};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const TIDY_INTERVAL: Duration = Duration::from_secs(3600);

impl Agent {
    /// Asks to close a channel, and waits a while for its gateway to claim and refund. If the
    /// report says that it is still closing, call again: from `reclaim_at` on, that takes the rest
    /// without the gateway. No cap stops it.
    pub async fn close_channel(&self, id: ChannelId) -> Result<ChannelReport> {
        let mut channel = self.channel(id).await?;
        if channel.status == ChannelStatus::Open {
            self.ask_to_close(&channel).await?;
            let asked = Instant::now();
            channel = self.channel(id).await?;
            while channel.status != ChannelStatus::Closed
                && asked.elapsed() < self.0.options.patience
            {
                tokio::time::sleep(POLL_INTERVAL).await;
                channel = self.channel(id).await?;
            }
        }
        self.reclaim(channel).await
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
        self.catch_up(tool, &self.turn(&self.slot(tool)).await?).await?;
        for book in self.books(tool)? {
            if let Some(id) = book.id.filter(|_| self.is_done_with(&book))
                && self.can_afford_to_close(tool)?
            {
                self.close_channel(id).await?;
            }
        }
        Ok(())
    }

    /// A book with an unanswered call stays, since that answer can still be fetched.
    fn is_done_with(&self, book: &Book) -> bool {
        let idle = unix_now().saturating_sub(book.used_at) >= self.0.options.idle.as_secs();
        book.open_calls.is_empty() && (book.stage != Stage::Open || book.automatic && idle)
    }

    fn can_afford_to_close(&self, tool: ToolId) -> Result<bool> {
        self.wallet().read(|state| {
            let fee = Amount(self.fee(state).0.saturating_mul(2));
            self.budget(state).allow(Cost { tool, price: Amount::ZERO, fee }).is_ok()
        })
    }

    async fn ask_to_close(&self, channel: &Channel) -> Result<()> {
        let Channel { id, tool, deposit, session_key, .. } = *channel;
        let slot = self.slot(tool);
        let turn = self.turn(&slot).await?;
        self.catch_up(tool, &turn).await?;
        // From here on no call is sent through it.
        let closing = Change::Seen { id, deposit, stage: Stage::Closing };
        self.wallet().record([Entry::Channel(Hash(session_key.0), closing)])?;

        match self.registry().request_close(&self.0.signer, id).await {
            // The gateway, or an earlier request that was interrupted, got there first.
            Err(ChainError::Refused(
                ToolError::ChannelClosing(_) | ToolError::ChannelClosed(_),
            )) => Ok(()),
            sent => self.count_fee(tool, sent?),
        }
    }

    /// Deletes the channel if it may: that brings back the storage deposit, and what else is left.
    async fn reclaim(&self, mut channel: Channel) -> Result<ChannelReport> {
        let slot = self.slot(channel.tool);
        let turn = self.turn(&slot).await?;
        // A refund frees its part of the budget, even if what follows is interrupted.
        self.catch_up(channel.tool, &turn).await?;
        match self.registry().reclaim(&self.0.signer, channel.id).await {
            Err(ChainError::Refused(
                ToolError::CloseDelayRunning { .. } | ToolError::CloseNotRequested(_),
            )) => {
                return self.report(&channel);
            }
            Err(ChainError::Refused(ToolError::UnknownChannel(_))) => {}
            sent => {
                let receipt = sent?;
                self.count_fee(channel.tool, receipt)?;
                // A claim may have come since it was read.
                let before = self.registry().chain().block(receipt.block.saturating_sub(1)).await?;
                channel = self.registry().at(before).channel(channel.id).await?.unwrap_or(channel);
            }
        }
        let report = self.report(&Channel { status: ChannelStatus::Closed, ..channel })?;
        self.wallet().record([Entry::Removed(Hash(channel.session_key.0))])?;
        Ok(report)
    }

    fn count_fee(&self, tool: ToolId, receipt: Receipt) -> Result<()> {
        self.wallet().record([Entry::Counted(Cost { tool, price: Amount::ZERO, fee: receipt.fee })])
    }
}
