//! Reading the signer's channels, from the chain and from the wallet, and keeping the two in step.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use toolbooth_protocol::{Amount, Channel, ChannelId, Hash, ToolId};

use crate::{
    agent::{backoff::Backoff, context::Context, reports::ChannelReport},
    error::{Error, Result},
    wallet::{
        channel::{Change, LocalChannel, Stage},
        state::Entry,
    },
};

/// Reads a channel from the chain into the wallet.
pub(crate) async fn refresh(cx: &Context, key: Hash, id: ChannelId) -> Result<Option<Channel>> {
    let view = cx.registry.finalized().await?;
    let channel = view.channel(id).await?;
    match &channel {
        Some(channel) => cx.wallet.record([seen(key, channel)])?,
        // A node that is behind has not seen it opened, and its key must not be lost.
        None if view.channel_totals().await?.opened < id.0 => {}
        None => forget(cx, key, id)?,
    }
    Ok(channel)
}

/// Forgets a channel that is deleted, unless an answer can still be fetched with it.
pub(crate) fn forget(cx: &Context, key: Hash, id: ChannelId) -> Result<()> {
    cx.wallet.update(|state, entries| {
        entries.extend(state.channels.get(&key).map(|local| {
            match local.account.open_calls.is_empty() {
                true => Entry::Removed(key),
                false => Entry::Channel(
                    key,
                    Change::Seen { id, deposit: local.deposit, stage: Stage::Closed },
                ),
            }
        }));
        Ok(())
    })
}

/// The finalized channel, once no block holds a change of its status that is not final. While
/// it is closing, its gateway has `patience` to get the close into a block.
pub(crate) async fn await_close(
    cx: &Context,
    id: ChannelId,
    patience: Duration,
) -> Result<Option<Channel>> {
    let stage = |channel: &Option<Channel>| channel.as_ref().map(|it| Stage::from(it.status));
    let mut backoff = Backoff::new(patience.saturating_add(cx.options.timeout));
    let mut quiet_since = Instant::now();
    loop {
        let best = cx.registry.best().await?.channel(id).await?;
        let channel = cx.registry.finalized().await?.channel(id).await?;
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

/// One of the signer's channels, from the chain.
pub(crate) async fn own_channel(cx: &Context, id: ChannelId) -> Result<Channel> {
    let channel = cx.registry.finalized().await?.channel(id).await?;
    channel.filter(|channel| channel.payer == cx.payer).ok_or(Error::UnknownChannel(id))
}

pub(crate) fn local_channels(cx: &Context, tool: ToolId) -> Result<Vec<LocalChannel>> {
    cx.wallet.read(|state| state.channels_for(cx.purpose(tool)).cloned().collect())
}

pub(crate) fn tools_with_channels(cx: &Context) -> Result<BTreeSet<ToolId>> {
    cx.wallet.read(|state| {
        let purposes = state.channels.values().map(|local| local.purpose);
        purposes
            .filter(|purpose| *purpose == cx.purpose(purpose.tool))
            .map(|purpose| purpose.tool)
            .collect()
    })
}

pub(crate) fn open_id(cx: &Context, tool: ToolId) -> Result<Option<ChannelId>> {
    cx.wallet.read(|state| state.active_channel(cx.purpose(tool)).and_then(|local| local.id))
}

pub(crate) fn report(cx: &Context, channel: &Channel) -> Result<ChannelReport> {
    let Channel { id, tool, deposit, claimed, status, session_key, .. } = *channel;
    let (reclaim_at, reclaim_block) = cx.registry.reclaim_at(status).unzip();
    let refund =
        (Stage::from(status) == Stage::Closed).then(|| deposit.checked_sub(claimed)).transpose()?;
    cx.wallet.read(|state| {
        let local = state.channels.get(&Hash(session_key.0));
        ChannelReport {
            channel_id: id,
            tool_id: tool,
            status: status.into(),
            deposit,
            claimed,
            refund,
            reclaim_at,
            reclaim_block,
            charged: local.map_or(Amount::ZERO, |local| local.account.charged),
            calls: local.map_or(0, |local| local.account.calls),
            unanswered: local.map_or(0, |local| local.account.open_calls.len()),
            signed: local.map_or(Amount::ZERO, |local| local.account.signed),
        }
    })
}

pub(super) fn seen(key: Hash, channel: &Channel) -> Entry {
    let Channel { id, deposit, status, .. } = *channel;
    Entry::Channel(key, Change::Seen { id, deposit, stage: status.into() })
}
