//! The gateway's view of the finalized chain: its time, and the deposits that pay it.
//!
//! It starts from current state, so a gateway that was away needs no history to catch up. It reads a
//! deposit when that is first asked for, unless it saw it opened. After that, an event about a
//! channel or a tool only says what to read again.

mod chequebooks;
pub(crate) mod read;

use std::{
    collections::{BTreeSet, HashMap},
    pin::pin,
    time::{Duration, Instant},
};

use futures::TryStreamExt;
use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, Notify, watch};
use toolbooth_client::{Batch, BlockRef, Cursor, Registry};
use toolbooth_protocol::{ChannelId, ChannelStatus, Event};

use self::chequebooks::Chequebooks;
use crate::{
    catalogue::Catalogue,
    clock::unix_now,
    error::{Error, Result},
    folder::SettingsStore,
    ledger::{DebtId, DepositId, OnChain},
};

const RETRY: Duration = Duration::from_secs(1);

/// The last finalized block that was taken in.
#[derive(Clone, Copy)]
pub(crate) struct Head {
    block: u32,
    time: u64,
    seen: Instant,
}

pub(crate) struct ChainView {
    registry: Registry,
    settings: SettingsStore,
    head: watch::Sender<Head>,
    /// Whether it must know the channels that have bought nothing, too.
    all_channels: bool,
    /// Those that are not closed.
    channels: Mutex<HashMap<ChannelId, OnChain>>,
    chequebooks: Mutex<Chequebooks>,
    /// Held from reading a deposit to storing it, so that no event falls between the two.
    reading: AsyncMutex<()>,
    /// Callers' lookups queue here first, so that the watcher never waits for more than one.
    asking: AsyncMutex<()>,
    /// Signalled when a deposit has changed.
    pub(crate) changed: Notify,
}

impl ChainView {
    /// It knows nothing until it has [caught up](Self::catch_up).
    pub(crate) fn new(registry: Registry, settings: SettingsStore, all_channels: bool) -> Self {
        let genesis = BlockRef { number: 0, hash: registry.chain().genesis() };
        let chequebooks = Chequebooks::new(genesis).into();
        let head = watch::Sender::new(Head { block: 0, time: 0, seen: Instant::now() });
        let (channels, reading, asking, changed) = Default::default();
        Self {
            registry,
            settings,
            head,
            all_channels,
            channels,
            chequebooks,
            reading,
            asking,
            changed,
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

    pub(crate) fn closing_channels(&self) -> Vec<OnChain> {
        self.channels
            .lock()
            .values()
            .filter(|it| it.status != ChannelStatus::Open)
            .copied()
            .collect()
    }

    /// The deposit as last seen. A channel may be for another tool.
    pub(crate) fn known(&self, (deposit, tool): DebtId) -> Option<OnChain> {
        match deposit {
            DepositId::Channel(id) => self.channels.lock().get(&id).copied(),
            DepositId::Chequebook(id) => {
                let all = self.chequebooks.lock();
                all.get(id, tool).map(|(it, total)| {
                    read::of_chequebook(&self.registry, it, (tool, total), all.at.number)
                })
            }
        }
    }

    /// The same if that is `enough`, and else as the node has it: a payer's node may be ahead of
    /// this view. It is watched from now on, even if its tool is no longer approved.
    pub(crate) async fn look_up(
        &self,
        id: DebtId,
        enough: impl Fn(&OnChain) -> bool,
    ) -> Result<Option<OnChain>> {
        let known = || self.known(id).filter(&enough);
        if let Some(seen) = known() {
            return Ok(Some(seen));
        }
        let _asking = self.asking.lock().await;
        match (known(), id) {
            (Some(seen), _) => Ok(Some(seen)),
            (None, (DepositId::Channel(channel), _)) => Box::pin(self.read_channel(channel)).await,
            (None, (DepositId::Chequebook(chequebook), tool)) => {
                let _reading = self.reading.lock().await;
                let view = self.registry.at(self.chequebooks.lock().at);
                if let (Some(found), total) =
                    Box::pin(read::chequebook(&view, chequebook, tool)).await?
                {
                    self.chequebooks.lock().insert(found, tool, total);
                }
                Ok(self.known(id))
            }
        }
    }

    async fn read_channel(&self, id: ChannelId) -> Result<Option<OnChain>> {
        let _reading = self.reading.lock().await;
        let view = self.registry.finalized().await?;
        let (channel, block) = (view.channel(id).await?, view.block().number);
        let (seen, mut all) =
            (channel.map(|it| read::of_channel(&it, block)), self.channels.lock());
        if all.get(&id).is_none_or(|known| known.block <= block) {
            all.remove(&id);
            all.extend(seen.filter(|it| it.status != ChannelStatus::Closed).map(|it| (id, it)));
        }
        Ok(seen)
    }

    /// Starts afresh. Returns where to follow from.
    pub(crate) async fn catch_up(&self, catalogue: &Catalogue) -> Result<Cursor> {
        let reading = self.reading.lock().await;
        let view = self.registry.finalized().await?;
        let (info, block) = (view.info().await?, view.block().number);
        let mut channels = if self.all_channels { view.channels().await? } else { Vec::new() };
        let approved = &self.settings.read()?.tools;
        channels.retain(|it| it.status != ChannelStatus::Closed && approved.contains_key(&it.tool));
        *self.channels.lock() =
            channels.iter().map(|it| (it.id, read::of_channel(it, block))).collect();
        *self.chequebooks.lock() = Chequebooks::new(view.block());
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
            let has_changed = self.take_in(catalogue, &batch).await?;
            let (block, time) = (batch.through.number, batch.now);
            self.head.send_replace(Head { block, time, seen: Instant::now() });
            if has_changed {
                self.changed.notify_one();
            }
        }
        Ok(())
    }

    /// Returns whether a deposit has changed.
    async fn take_in(&self, catalogue: &Catalogue, batch: &Batch) -> Result<bool> {
        let approved = &self.settings.read()?.tools;
        let (mut tools, mut channels) = (BTreeSet::new(), BTreeSet::new());
        let reading = self.reading.lock().await;
        let has_changed = self.chequebooks.lock().take_in(batch).map_err(Error::refused)?;
        for event in batch.events.iter().map(|logged| &logged.entry.event) {
            let tool = event.tool().filter(|tool| approved.contains_key(tool));
            match (event, event.channel()) {
                // Anyone can cause these, and they change nothing that a gateway acts on.
                (Event::Paid(_) | Event::ClaimSkipped { .. }, _) => {}
                _ if event.chequebook().is_some() => {}
                (_, Some(id)) => {
                    let is_watched = tool.is_some() || self.channels.lock().contains_key(&id);
                    channels.extend(is_watched.then_some(id));
                }
                (_, None) => tools.extend(tool),
            }
        }
        drop(reading);

        for id in &channels {
            self.read_channel(*id).await?;
        }
        for id in tools {
            catalogue.reload(id).await?;
        }
        Ok(has_changed || !channels.is_empty())
    }
}
