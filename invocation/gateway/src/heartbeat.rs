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
    catalogue::{Catalogue, Offer},
    chain::ChainView,
    error::Result,
    ledger::Ledger,
    operator::{Funds, operates},
};

/// Upstreams that are checked at once.
const CHECKS: usize = 16;
/// Heartbeats in each TTL, so that one that fails is not the last.
const BEATS_PER_TTL: u64 = 3;

pub(crate) struct Heartbeats<'a> {
    pub(crate) registry: &'a Registry,
    pub(crate) operator: &'a Signer,
    pub(crate) catalogue: &'a Catalogue,
    pub(crate) chain: &'a ChainView,
    pub(crate) ledger: &'a Ledger,
}

impl Heartbeats<'_> {
    pub(crate) async fn run(&self, check_every: Duration) {
        let ttl = Duration::from_secs(self.registry.config().liveness_ttl.into());
        // A task of its own, so that checks go on while a heartbeat becomes final.
        let mut sending = JoinSet::new();
        loop {
            if let Err(error) = self.round(&mut sending).await {
                tracing::error!("cannot send heartbeats: {error}");
            }
            tokio::time::sleep(check_every.min(ttl / 6)).await;
        }
    }

    async fn round(&self, sending: &mut JoinSet<()>) -> Result {
        let offers = self.catalogue.reload_all().await?;
        let checks: Vec<_> = offers.into_iter().map(check).collect();
        let answering: Vec<_> = stream::iter(checks).buffer_unordered(CHECKS).collect().await;
        sending.try_join_next();
        if !sending.is_empty() {
            return Ok(());
        }

        let mut due = Vec::new();
        for offer in answering {
            // A heartbeat, or a change that would make the whole batch fail, may not be final yet.
            if let Some(offer) = offer.filter(|offer| self.is_due(offer.state()))
                && let Some(tool) = self.registry.best().await?.tool(offer.state().id).await?
                && self.is_due(&tool.state)
            {
                due.push(offer);
            }
        }
        let beat = |offer: &Arc<Offer>| Beat {
            tool: offer.state().id,
            free_calls: offer.free_calls.load(Ordering::Relaxed),
        };
        let beats: Vec<_> = due.iter().map(beat).collect();
        if !beats.is_empty() && self.can_afford(&beats).await? {
            sending.spawn(send(self.registry.clone(), self.operator.clone(), due, beats));
        }
        Ok(())
    }

    fn is_due(&self, tool: &ToolState) -> bool {
        let now = self.chain.now().saturating_add(self.chain.age().as_secs());
        let interval = u64::from(self.registry.config().liveness_ttl) / BEATS_PER_TTL;
        operates(self.operator, tool)
            && matches!(tool.status, Status::Active | Status::Silent)
            && now.saturating_sub(tool.last_seen_at) >= interval
    }

    async fn can_afford(&self, beats: &[Beat]) -> Result<bool> {
        let funds = Funds::read(self.registry, self.operator, &self.ledger.channels()).await?;
        let mut needed = funds.reserve.0;
        for batch in beats.chunks(limits::BATCH) {
            let cost = self.registry.cost(self.operator, Action::Heartbeat(batch)).await?;
            needed = needed.saturating_add(cost.total().0);
        }
        if funds.balance.0 < needed {
            tracing::error!(
                "cannot send heartbeats: the operator's last tokens are kept for claims"
            );
        }
        Ok(funds.balance.0 >= needed)
    }
}

/// The offer, if its upstream answers.
async fn check(offer: Arc<Offer>) -> Option<Arc<Offer>> {
    let checked = offer.backend().ok()?.check().await;
    if let Some(problem) = offer.problem() {
        tracing::warn!("tool {}: {problem:?}", offer.state().id);
    }
    checked.is_ok().then_some(offer)
}

async fn send(registry: Registry, operator: Signer, offers: Vec<Arc<Offer>>, beats: Vec<Beat>) {
    if let Err(error) = registry.heartbeat(&operator, &beats).await {
        return tracing::error!("cannot send heartbeats: {error}");
    }
    for (offer, beat) in offers.iter().zip(beats) {
        offer.free_calls.fetch_sub(beat.free_calls, Ordering::Relaxed);
    }
}
