//! The gateway's view of the finalized chain: its time, its chequebooks, and the channels of the
//! tools served.
//!
//! It starts from current state, so a gateway that was away needs no history to catch up. After that,
//! an event about a channel or a tool only says what to read again.

mod chequebooks;

use std::{
    collections::{BTreeSet, HashMap},
    pin::pin,
    time::{Duration, Instant},
};

use futures::TryStreamExt;
use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, Notify, watch};
use toolbooth_client::{Batch, Cursor, Registry};
use toolbooth_protocol::{Channel, ChannelId, ChannelStatus, Event};

pub(crate) use self::chequebooks::{ChequeAccount, ChequebookView};
use crate::{catalogue::Catalogue, clock::unix_now, error::Result, folder::SettingsFile};

const RETRY: Duration = Duration::from_secs(1);

/// A channel, and the finalized block that had it so.
pub(crate) type ChannelAtBlock = (Channel, u32);

/// The last finalized block that was taken in.
#[derive(Clone, Copy)]
pub(crate) struct Head {
    block: u32,
    time: u64,
    seen: Instant,
}

pub(crate) struct ChainView {
    registry: Registry,
    settings: SettingsFile,
    head: watch::Sender<Head>,
    /// Those that are not closed.
    channels: Mutex<HashMap<ChannelId, ChannelAtBlock>>,
    /// Held from reading a channel to storing it, so that no event falls between the two.
    reading: AsyncMutex<()>,
    /// Callers' lookups queue here first, so that the watcher never waits for more than one.
    asking: AsyncMutex<()>,
    /// Signalled when a channel has changed.
    pub(crate) changed: Notify,
    pub(crate) chequebooks: ChequebookView,
}

impl ChainView {
    pub(crate) fn new(registry: Registry, settings: SettingsFile) -> Self {
        Self {
            registry,
            settings,
            head: watch::Sender::new(Head { block: 0, time: 0, seen: Instant::now() }),
            channels: Mutex::default(),
            reading: AsyncMutex::default(),
            asking: AsyncMutex::default(),
            changed: Notify::new(),
            chequebooks: ChequebookView::default(),
        }
    }

    /// The time of the last finalized block, in Unix seconds.
    pub(crate) fn now(&self) -> u64 {
        self.head.borrow().time
    }

    /// The number of the last finalized block.
    pub(crate) fn block(&self) -> u32 {
        self.head.borrow().block
    }

    /// Changes with each block that is taken in from now on.
    pub(crate) fn heads(&self) -> watch::Receiver<Head> {
        self.head.subscribe()
    }

    /// For how long a close request may have gone unseen. The block's own age exposes a node that
    /// answers but lags; the time since it came holds where the two clocks differ.
    pub(crate) fn age(&self) -> Duration {
        let Head { time, seen, .. } = *self.head.borrow();
        seen.elapsed().max(Duration::from_secs(unix_now().saturating_sub(time)))
    }

    pub(crate) fn channel(&self, id: ChannelId) -> Option<ChannelAtBlock> {
        self.channels.lock().get(&id).cloned()
    }

    pub(crate) fn channels(&self) -> Vec<ChannelAtBlock> {
        self.channels.lock().values().cloned().collect()
    }

    /// The channel as last seen if that is `enough`, and else as the node has it now: a payer's
    /// node may be ahead of this view.
    pub(crate) async fn look_up(
        &self,
        id: ChannelId,
        enough: impl Fn(&Channel) -> bool,
    ) -> Result<Option<ChannelAtBlock>> {
        let known = || self.channel(id).filter(|(channel, _)| enough(channel));
        if let Some(seen) = known() {
            return Ok(Some(seen));
        }
        let _asking = self.asking.lock().await;
        match known() {
            Some(seen) => Ok(Some(seen)),
            None => self.read(id, false).await.map(|(channel, block)| channel.zip(Some(block))),
        }
    }

    /// The channel's record, if it has one, in the latest finalized block. It is watched from now
    /// on, even if its tool is no longer approved.
    pub(crate) async fn track(&self, id: ChannelId) -> Result<(Option<Channel>, u32)> {
        self.read(id, true).await
    }

    async fn read(&self, id: ChannelId, any_tool: bool) -> Result<(Option<Channel>, u32)> {
        let _reading = self.reading.lock().await;
        let view = self.registry.finalized().await?;
        let (channel, block) = (view.channel(id).await?, view.block().number);
        self.store(id, channel.clone(), block, any_tool)?;
        Ok((channel, block))
    }

    /// Reads everything afresh. Returns where to follow from.
    pub(crate) async fn catch_up(&self, catalogue: &Catalogue) -> Result<Cursor> {
        let reading = self.reading.lock().await;
        let view = self.registry.finalized().await?;
        let (info, channels, chequebooks) =
            tokio::try_join!(view.info(), view.channels(), view.chequebooks())?;
        self.chequebooks.reset(view.block(), chequebooks);
        let block = view.block().number;

        let mut gone: BTreeSet<_> = self.channels.lock().keys().copied().collect();
        for channel in channels {
            gone.remove(&channel.id);
            self.store(channel.id, Some(channel), block, false)?;
        }
        gone.into_iter().try_for_each(|id| self.store(id, None, block, false))?;
        drop(reading);

        catalogue.reload_all().await?;
        self.head.send_replace(Head { block, time: info.now, seen: Instant::now() });
        Ok(Cursor { block, sequence: info.log.sequence })
    }

    /// Keeps this view and `catalogue` up to date from `cursor` on, through any failure.
    pub(crate) async fn watch(&self, catalogue: &Catalogue, mut cursor: Cursor) {
        loop {
            if let Err(error) = self.follow(catalogue, cursor).await {
                tracing::warn!("lost sight of the chain: {error}");
            }
            cursor = loop {
                tokio::time::sleep(RETRY).await;
                match self.catch_up(catalogue).await {
                    Ok(cursor) => break cursor,
                    Err(error) => tracing::debug!("cannot read the chain: {error}"),
                }
            };
            tracing::info!("following the chain again, from block {}", cursor.block);
        }
    }

    async fn follow(&self, catalogue: &Catalogue, cursor: Cursor) -> Result {
        let mut batches = pin!(self.registry.follow(cursor));
        while let Some(batch) = batches.try_next().await? {
            self.chequebooks.take_in(&batch)?;
            self.take_in(catalogue, &batch).await?;
            let (block, time) = (batch.through.number, batch.now);
            self.head.send_replace(Head { block, time, seen: Instant::now() });
        }
        Ok(())
    }

    async fn take_in(&self, catalogue: &Catalogue, batch: &Batch) -> Result {
        let approved = &self.settings.read()?.tools;
        let (mut tools, mut channels) = (BTreeSet::new(), BTreeSet::new());
        let reading = self.reading.lock().await;
        for event in batch.events.iter().map(|logged| &logged.entry.event) {
            let tool = event.tool().filter(|tool| approved.contains_key(tool));
            match (event, event.channel()) {
                // Anyone can cause these, and they change nothing that a gateway acts on.
                (Event::Paid(_) | Event::ClaimSkipped { .. }, _) => {}
                _ if event.chequebook().is_some() => {}
                (_, Some(id)) => {
                    channels.extend((tool.is_some() || self.channel(id).is_some()).then_some(id));
                }
                (_, None) => tools.extend(tool),
            }
        }
        drop(reading);

        for id in channels {
            self.track(id).await?;
        }
        for id in tools {
            catalogue.reload(id).await?;
        }
        Ok(())
    }

    fn store(&self, id: ChannelId, channel: Option<Channel>, block: u32, any_tool: bool) -> Result {
        let approved = &self.settings.read()?.tools;
        let mut channels = self.channels.lock();
        let before = match channels.get(&id) {
            Some((_, newer)) if *newer > block => return Ok(()),
            known => known.map(|(channel, _)| channel.clone()),
        };
        let wanted = |it: &Channel| any_tool || before.is_some() || approved.contains_key(&it.tool);
        let channel = channel.filter(|it| it.status != ChannelStatus::Closed && wanted(it));
        if channel != before {
            self.changed.notify_one();
        }
        match channel {
            Some(channel) => channels.insert(id, (channel, block)),
            None => channels.remove(&id),
        };
        Ok(())
    }
}
