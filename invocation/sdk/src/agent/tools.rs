//! What an agent remembers of each tool, so that a call seldom waits for the node.
//!
//! An old record is safe: each payment names its revision, and is refused if that has passed.

use std::{
    fs::File,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, MutexGuard};
use toolbooth_client::{Signer, View};
use toolbooth_protocol::{
    Hash, InactiveReason, Revision, ToolDefinition, ToolError, ToolId, ToolState, ToolStatus,
};

use super::{Agent, backoff::Backoff, endpoint::Connected};
use crate::{
    error::Result,
    policy::{Pin, fingerprint},
};

/// How long a record is used before it is read again.
const RECORD_LIFETIME: Duration = Duration::from_secs(10);
/// Tools that are remembered. Beyond that, those not in use are forgotten.
const SLOTS: usize = 256;

/// A tool, as the chain had it.
pub(super) struct Known {
    pub(super) record: Arc<ToolDefinition>,
    pub(super) state: ToolState,
    pub(super) fingerprint: Hash,
    read_at: Instant,
}

/// What parallel calls of one tool share.
pub(super) struct Slot {
    pub(super) id: ToolId,
    known: AsyncMutex<Option<Arc<Known>>>,
    turn: AsyncMutex<()>,
    /// Paid calls under way.
    pub(super) buyers: AtomicU32,
    /// The revision at which its gateway last offered channels on the chain's terms.
    pub(super) vetted: AsyncMutex<Option<Revision>>,
    /// Whether its gateway's last offer had no channels.
    pub(super) direct_only: AtomicBool,
    /// The last session key used, since deriving one costs as much as signing.
    pub(super) session: Mutex<Option<Signer>>,
    pub(super) upstream: Mutex<Option<Arc<Connected>>>,
}

/// The sole right, in any process, to open or top up a channel for a tool.
pub(super) struct Turn<'a> {
    _here: MutexGuard<'a, ()>,
    _elsewhere: File,
}

impl Known {
    pub(super) fn differs_from(&self, other: &Self) -> bool {
        self.fingerprint != other.fingerprint || self.record.status != other.record.status
    }

    pub(super) fn is_within(&self, pin: &Pin) -> bool {
        pin.fingerprint == self.fingerprint || pin.covers(&self.record)
    }

    pub(super) fn check_available(&self) -> Result<()> {
        let refusal = match (self.record.status, self.record.inactive_reason) {
            (ToolStatus::Active, _) => return Ok(()),
            (ToolStatus::Deprecated, _) => ToolError::Deprecated,
            (_, Some(InactiveReason::Silent)) => ToolError::Silent,
            _ => ToolError::Paused,
        };
        Err(refusal(self.state.id).into())
    }
}

impl Agent {
    pub(super) fn slot(&self, id: ToolId) -> Arc<Slot> {
        let mut slots = self.0.slots.lock();
        if slots.len() >= SLOTS && !slots.contains_key(&id) {
            slots.retain(|_, slot| Arc::strong_count(slot) > 1);
        }
        let new = || {
            Arc::new(Slot {
                id,
                known: AsyncMutex::default(),
                turn: AsyncMutex::default(),
                buyers: AtomicU32::default(),
                vetted: AsyncMutex::default(),
                direct_only: AtomicBool::default(),
                session: Mutex::default(),
                upstream: Mutex::default(),
            })
        };
        slots.entry(id).or_insert_with(new).clone()
    }

    pub(super) async fn turn<'a>(&self, slot: &'a Slot) -> Result<Turn<'a>> {
        let here = slot.turn.lock().await;
        Ok(Turn { _here: here, _elsewhere: self.wallet().locks().turn(slot.id).await? })
    }

    /// The tool as it is now.
    pub(super) async fn read_tool(&self, id: ToolId) -> Result<Arc<Known>> {
        self.read_since(&self.slot(id), Instant::now()).await
    }

    /// The tool as it was a moment ago. One that does not match its pin is read afresh, so that
    /// the owner is never shown a change that has been undone or approved since.
    pub(super) async fn recall(&self, slot: &Slot) -> Result<Arc<Known>> {
        let now = Instant::now();
        let known = self.read_since(slot, now.checked_sub(RECORD_LIFETIME).unwrap_or(now)).await?;
        if self
            .wallet()
            .read(|state| state.pins.get(&slot.id).is_some_and(|pin| !known.is_within(pin)))?
        {
            return self.read_since(slot, now).await;
        }
        Ok(known)
    }

    /// Waits until the tool's latest revision is final. Until then the contract refuses the one
    /// before, and no gateway serves the new one.
    pub(super) async fn await_revision(&self, id: ToolId) -> Result<()> {
        let mut backoff = Backoff::new(self.0.options.timeout);
        loop {
            let best = revision_in(self.registry().best().await?, id).await?;
            if revision_in(self.registry().finalized().await?, id).await? >= best
                || !backoff.wait().await
            {
                return Ok(());
            }
        }
    }

    /// The tool as it was at `time` or later. Parallel callers share one read.
    pub(super) async fn read_since(&self, slot: &Slot, time: Instant) -> Result<Arc<Known>> {
        let mut known = slot.known.lock().await;
        if let Some(known) = known.as_ref().filter(|known| known.read_at >= time) {
            return Ok(known.clone());
        }
        let (read_at, view) = (Instant::now(), self.registry().finalized().await?);
        let (tool, info) = tokio::try_join!(view.tool(slot.id), view.info())?;
        let tool = tool.ok_or(ToolError::UnknownTool(slot.id))?;
        let record = match known.as_ref().filter(|old| old.state.revision == tool.state.revision) {
            Some(old) => {
                (*old.record).clone().with_state(&tool.state, info.now, info.config.liveness_ttl)
            }
            None => self.registry().record(&tool, info.now).await?,
        };
        let fingerprint = fingerprint(&record);
        let fresh = Known { record: record.into(), state: tool.state, fingerprint, read_at };
        Ok(known.insert(fresh.into()).clone())
    }
}

async fn revision_in(view: View, id: ToolId) -> Result<Option<Revision>> {
    Ok(view.tool(id).await?.map(|tool| tool.state.revision))
}
