//! Checking each upstream, and telling the chain of those that answer.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::{StreamExt, stream};
use toolbooth_protocol::{Beat, Status};

use crate::{booth::Booth, catalogue::Offer, error::Result};

/// Upstreams that are checked at once.
const CHECKS: usize = 16;
/// Heartbeats in each TTL, so that one that fails is not the last.
const BEATS_PER_TTL: u64 = 3;

pub(crate) async fn run(booth: &Booth) {
    let ttl = Duration::from_secs(booth.registry.config().liveness_ttl.into());
    loop {
        if let Err(error) = round(booth).await {
            tracing::error!("cannot send heartbeats: {error}");
        }
        tokio::time::sleep(booth.config.check_every.min(ttl / 6)).await;
    }
}

async fn round(booth: &Booth) -> Result {
    let offers = booth.catalogue.reload_all().await?;
    let checks: Vec<_> = offers.into_iter().map(check).collect();
    let answering: Vec<_> = stream::iter(checks).buffer_unordered(CHECKS).collect().await;

    let due: Vec<_> = answering.into_iter().flatten().filter(|it| is_due(booth, it)).collect();
    let beat = |offer: &Arc<Offer>| Beat {
        tool: offer.state().id,
        free_calls: offer.free_calls.load(Ordering::Relaxed),
    };
    let beats: Vec<_> = due.iter().map(beat).collect();
    booth.registry.heartbeat(&booth.operator, &beats).await?;
    for (offer, beat) in due.iter().zip(beats) {
        offer.free_calls.fetch_sub(beat.free_calls, Ordering::Relaxed);
    }
    Ok(())
}

/// The offer, if its upstream answers.
async fn check(offer: Arc<Offer>) -> Option<Arc<Offer>> {
    let id = offer.state().id;
    let checked = offer.backend().ok()?.check().await;
    let functions = checked
        .inspect_err(|why| tracing::warn!("tool {id} is down: {why:?}", why = why.detail))
        .ok()?;
    let changed = functions.changed();
    if !changed.is_empty() {
        tracing::warn!(
            "tool {id} no longer has {changed:?} as registered: run `toolbooth gateway add {id} --refresh`"
        );
    }
    Some(offer)
}

fn is_due(booth: &Booth, offer: &Offer) -> bool {
    let tool = offer.state();
    let now = booth.chain.now().saturating_add(booth.chain.age().as_secs());
    let interval = u64::from(booth.registry.config().liveness_ttl) / BEATS_PER_TTL;
    booth.operates(tool)
        && matches!(tool.status, Status::Active | Status::Silent)
        && now.saturating_sub(tool.last_seen_at) >= interval
}
