//! Checking each upstream, and telling the chain of those that answer.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::{StreamExt, stream};
use tokio::task::JoinSet;
use toolbooth_client::{Action, Registry, Signer};
use toolbooth_protocol::{Beat, Status, ToolState, limits};

use crate::{
    catalogue::ServedTool,
    error::Result,
    ledger::{Ledger, fees},
    state::GatewayState,
};

/// Upstreams that are checked at once.
const CHECKS: usize = 16;
/// Heartbeats in each TTL, so that one that fails is not the last.
const BEATS_PER_TTL: u64 = 3;

pub(crate) async fn run(state: &GatewayState) {
    let ttl = Duration::from_secs(state.registry.config().liveness_ttl.into());
    // A task of its own, so that checks go on while a heartbeat becomes final.
    let mut sending = JoinSet::new();
    loop {
        if let Err(error) = round(state, &mut sending).await {
            tracing::error!("cannot send heartbeats: {error}");
        }
        tokio::time::sleep(state.config.check_every.min(ttl / 6)).await;
    }
}

async fn round(state: &GatewayState, sending: &mut JoinSet<()>) -> Result {
    let all = state.catalogue.reload_all().await?;
    state.catalogue.remove_unused_homes().await?;
    let checks: Vec<_> = all.iter().cloned().map(check).collect();
    let answering: Vec<_> = stream::iter(checks).buffer_unordered(CHECKS).collect().await;
    sending.try_join_next();
    if !sending.is_empty() {
        return Ok(());
    }

    let Some(term) = state.ledger.term() else { return leave_free_calls(state, &all).await };

    let mut due = Vec::new();
    for served in answering {
        // A heartbeat, or a change that would make the whole batch fail, may not be final yet.
        if let Some(served) = served.filter(|served| is_due(state, served.state()))
            && let Some(tool) = state.registry.best().await?.tool(served.state().id).await?
            && is_due(state, &tool.state)
        {
            let left = state.ledger.take_free_calls(served.state().id).await?;
            served.free_calls.fetch_add(left, Ordering::Relaxed);
            due.push(served);
        }
    }
    let beat = |served: &Arc<ServedTool>| Beat {
        tool: served.state().id,
        free_calls: served.free_calls.load(Ordering::Relaxed),
    };
    let beats: Vec<_> = due.iter().map(beat).collect();
    if !beats.is_empty()
        && can_afford(state, &beats).await?
        && state.ledger.record_send(term, &[]).await?
    {
        let (registry, operator) = (state.registry.clone(), state.operator.signer.clone());
        sending.spawn(send(registry, operator, state.ledger.clone(), due, beats));
    }
    Ok(())
}

/// Only the claimer sends heartbeats, so it reports the free calls of the other processes too.
async fn leave_free_calls(state: &GatewayState, all: &[Arc<ServedTool>]) -> Result {
    for served in all {
        let calls = served.free_calls.load(Ordering::Relaxed);
        if calls > 0 {
            state.ledger.leave_free_calls(served.state().id, calls).await?;
            served.free_calls.fetch_sub(calls, Ordering::Relaxed);
        }
    }
    Ok(())
}

fn is_due(state: &GatewayState, tool: &ToolState) -> bool {
    let now = state.chain.now().saturating_add(state.chain.age().as_secs());
    let interval = u64::from(state.registry.config().liveness_ttl) / BEATS_PER_TTL;
    state.operator.operates(tool)
        && matches!(tool.status, Status::Active | Status::Silent)
        && now.saturating_sub(tool.last_seen_at) >= interval
}

async fn can_afford(state: &GatewayState, beats: &[Beat]) -> Result<bool> {
    let mut needed = 0u128;
    for batch in beats.chunks(limits::BATCH) {
        let cost = state.registry.cost(&state.operator.signer, Action::Heartbeat(batch)).await?;
        needed = needed.saturating_add(cost.total().0);
    }
    let affordable = state.spare_funds().await?.0 >= needed;
    if !affordable {
        tracing::error!("cannot send heartbeats: the operator's tokens are kept for claims");
    }
    Ok(affordable)
}

/// The tool, if its upstream answers.
async fn check(served: Arc<ServedTool>) -> Option<Arc<ServedTool>> {
    let checked = served.backend().ok()?.check().await;
    if let Some(problem) = served.problem() {
        tracing::warn!("tool {}: {problem:?}", served.state().id);
    }
    checked.is_ok().then_some(served)
}

async fn send(
    registry: Registry,
    operator: Signer,
    ledger: Arc<Ledger>,
    all: Vec<Arc<ServedTool>>,
    beats: Vec<Beat>,
) {
    let receipts = match registry.heartbeat(&operator, &beats).await {
        Ok(receipts) => receipts,
        Err(error) => return tracing::error!("cannot send heartbeats: {error}"),
    };
    let tools = Vec::from_iter(beats.iter().map(|beat| beat.tool));
    ledger.note_fees(&fees(&registry, &receipts, &tools).await).await;
    for (served, beat) in all.iter().zip(beats) {
        served.free_calls.fetch_sub(beat.free_calls, Ordering::Relaxed);
    }
}
