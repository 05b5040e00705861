//! Deposits that are made before a call needs them, so that none waits for finality.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::Mutex;

use super::supply::Supply;
use crate::{
    agent::{
        context::Context,
        per_tool::PerTool,
        plan::{self, size::Demand},
    },
    error::Result,
    wallet::deposit::Kind,
};

/// The least time between two tries of one kind, since each takes requests to the node.
const INTERVAL: Duration = Duration::from_secs(2);

/// When a task was last started. It is locked while that runs.
type Started = Mutex<Option<Instant>>;

#[derive(Default)]
pub(super) struct Ahead {
    chequebook: Arc<Started>,
    channels: PerTool<Started>,
}

impl Ahead {
    /// Starts a task for each deposit that the plan wants, unless one is running or has just run.
    pub(super) fn start(&self, cx: &Arc<Context>, supply: &Supply) {
        for kind in [Kind::Chequebook, Kind::Channel(supply.tool.id)] {
            if plan::ahead(kind, &supply.facts).is_none() {
                continue;
            }
            let started = kind.tool().map_or(self.chequebook.clone(), |it| self.channels.get(it));
            let last = started.try_lock_owned().ok();
            let Some(mut last) = last.filter(|it| it.is_none_or(|at| at.elapsed() >= INTERVAL))
            else {
                continue;
            };
            *last = Some(Instant::now());
            let (cx, supply) = (cx.clone(), supply.anew());
            tokio::spawn(async move {
                if let Err(error) = deposit(&cx, kind, supply).await {
                    tracing::warn!("cannot make a deposit ahead of need: {error}");
                }
                drop(last);
            });
        }
    }
}

async fn deposit(cx: &Context, kind: Kind, mut supply: Supply) -> Result<()> {
    while let Some(step) = plan::ahead(kind, &supply.facts) {
        let calls = supply.facts.chequebook.held.map_or(0, |held| held.calls);
        supply.take(cx, step, Demand { calls, may_pay_directly: true, allowance: None }).await?;
        cx.wallet.read(|state| supply.look(cx, state))?;
    }
    Ok(())
}
