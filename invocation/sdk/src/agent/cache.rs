//! What an agent remembers of each tool, so that a call seldom waits for the node.
//!
//! An old record is safe: each payment names its revision, and is refused if that has passed.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::Mutex;
use toolbooth_client::View;
use toolbooth_protocol::{
    Hash, InactiveReason, Revision, ToolDefinition, ToolError, ToolId, ToolState, ToolStatus,
};

use super::{backoff::Backoff, context::Context, per_tool::PerTool};
use crate::{
    error::Result,
    policy::pin::{Pin, fingerprint},
};

/// How long a record is used before it is read again.
const RECORD_LIFETIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct ToolCache(PerTool<Mutex<Option<Arc<CachedTool>>>>);

/// A tool, as the chain had it.
pub(crate) struct CachedTool {
    pub(crate) record: Arc<ToolDefinition>,
    pub(crate) state: ToolState,
    pub(crate) fingerprint: Hash,
    read_at: Instant,
}

impl CachedTool {
    pub(crate) fn differs_from(&self, other: &Self) -> bool {
        self.fingerprint != other.fingerprint || self.record.status != other.record.status
    }

    pub(crate) fn is_within(&self, pin: &Pin, function: Option<&str>) -> bool {
        pin.fingerprint == self.fingerprint || pin.covers(&self.record, function)
    }

    pub(crate) fn check_available(&self) -> Result<()> {
        let refusal = match (self.record.status, self.record.inactive_reason) {
            (ToolStatus::Active, _) => return Ok(()),
            (ToolStatus::Deprecated, _) => ToolError::Deprecated,
            (_, Some(InactiveReason::Silent)) => ToolError::Silent,
            _ => ToolError::Paused,
        };
        Err(refusal(self.state.id).into())
    }
}

impl ToolCache {
    /// The tool as it is now.
    pub(crate) async fn read(&self, cx: &Context, id: ToolId) -> Result<Arc<CachedTool>> {
        self.read_since(cx, id, Instant::now()).await
    }

    /// The tool as it was a moment ago. One that does not match its pin is read afresh, so that
    /// the owner is never shown a change that has been undone or approved since.
    pub(crate) async fn recall(
        &self,
        cx: &Context,
        id: ToolId,
        function: Option<&str>,
    ) -> Result<Arc<CachedTool>> {
        let now = Instant::now();
        let cached =
            self.read_since(cx, id, now.checked_sub(RECORD_LIFETIME).unwrap_or(now)).await?;
        if cx
            .wallet
            .read(|state| state.pins.get(&id).is_some_and(|pin| !cached.is_within(pin, function)))?
        {
            return self.read_since(cx, id, now).await;
        }
        Ok(cached)
    }

    /// The tool as it was at `time` or later. Parallel callers share one read.
    pub(crate) async fn read_since(
        &self,
        cx: &Context,
        id: ToolId,
        time: Instant,
    ) -> Result<Arc<CachedTool>> {
        let mut cached = self.0.get(id).lock_owned().await;
        if let Some(cached) = cached.as_ref().filter(|cached| cached.read_at >= time) {
            return Ok(cached.clone());
        }
        let (read_at, view) = (Instant::now(), cx.registry.finalized().await?);
        let (tool, info) = tokio::try_join!(view.tool(id), view.info())?;
        let tool = tool.ok_or(ToolError::UnknownTool(id))?;
        let same = cached.as_ref().filter(|old| old.state.revision == tool.state.revision);
        let record = match same {
            Some(old) => {
                (*old.record).clone().with_state(&tool.state, info.now, info.config.liveness_ttl)
            }
            None => cx.registry.record(&tool, info.now).await?,
        };
        let fresh = CachedTool {
            fingerprint: fingerprint(&record),
            record: record.into(),
            state: tool.state,
            read_at,
        };
        Ok(cached.insert(fresh.into()).clone())
    }
}

/// Waits until the tool's latest revision is final. Until then the contract refuses the one
/// before, and no gateway serves the new one.
pub(crate) async fn await_revision(cx: &Context, id: ToolId) -> Result<()> {
    let mut backoff = Backoff::new(cx.options.timeout);
    loop {
        let best = revision_in(cx.registry.best().await?, id).await?;
        if revision_in(cx.registry.finalized().await?, id).await? >= best || !backoff.wait().await {
            return Ok(());
        }
    }
}

async fn revision_in(view: View, id: ToolId) -> Result<Option<Revision>> {
    Ok(view.tool(id).await?.map(|tool| tool.state.revision))
}
