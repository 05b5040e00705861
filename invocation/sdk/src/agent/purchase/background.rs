//! Deposits that are made before a call needs them, so that none waits for finality.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::{Mutex, OwnedMutexGuard};
use toolbooth_protocol::{Amount, ToolId, ToolState};

use super::{
    Purchases,
    facts::{Demand, unless_refused},
};
use crate::{
    agent::{call::Call, chequebook::status, options::Method, per_tool::PerTool, plan},
    error::Result,
};

/// The least time between two tries of one kind, since each takes requests to the node.
const INTERVAL: Duration = Duration::from_secs(2);

/// When a task was last started. It is locked while that runs.
type Started = Mutex<Option<Instant>>;

#[derive(Default)]
pub(super) struct Background {
    refill: Arc<Started>,
    channels: PerTool<Started>,
}

impl Purchases {
    /// After a cheque: refills a chequebook that runs low, and opens a channel for a tool whose
    /// debt nears the gateway's limit. An owner who is asked about each call has approved neither.
    pub(super) fn deposit_ahead(
        self: &Arc<Self>,
        call: Call<'_>,
        seller_limit: Amount,
    ) -> Result<()> {
        if self.cx.options.method != Method::Cheapest || call.allowance().is_some() {
            return Ok(());
        }
        let (tool, price) = (&call.tool.state, call.price);
        if self.chequebook_target()?.1.is_some_and(|held| held.is_low(price))
            && let Some(running) = start(self.background.refill.clone())
        {
            let purchases = self.clone();
            spawn(running, async move { purchases.refill(price, seller_limit).await });
        }
        if self.calls_near_limit(tool.id, seller_limit, 3)?.is_some()
            && let Some(running) = start(self.background.channels.get(tool.id))
        {
            let (purchases, tool) = (self.clone(), tool.clone());
            spawn(running, async move { purchases.open_channel(&tool, price, seller_limit).await });
        }
        Ok(())
    }

    /// How many calls a tool has had by cheque, if it is owed this many quarters of the limit.
    fn calls_near_limit(
        &self,
        tool: ToolId,
        seller_limit: Amount,
        quarters: u128,
    ) -> Result<Option<usize>> {
        self.cx.wallet.read(|state| {
            let local = status::active(&self.cx, state)?;
            let own = local.tools.get(&tool)?;
            let is_near = own.owed().ok()?.0 >= local.limit(seller_limit).0 / 4 * quarters;
            is_near.then(|| own.account.calls as usize + own.account.open_calls.len())
        })
    }

    async fn refill(&self, price: Amount, seller_limit: Amount) -> Result<()> {
        let lock = self.chequebooks.lock().await?;
        self.chequebooks.catch_up(&lock).await?;
        let facts = self.chequebook_facts(price, seller_limit, None).await?;
        if let Some((deposit, outlay)) =
            facts.filter(|it| it.held.is_some()).and_then(plan::chequebook::deposit)
        {
            unless_refused(
                self.chequebooks.deposit(self.chequebook_target()?.0, deposit, outlay, &lock).await,
            )?;
        }
        Ok(())
    }

    async fn open_channel(
        &self,
        tool: &ToolState,
        price: Amount,
        seller_limit: Amount,
    ) -> Result<()> {
        // A gateway claims at half its limit. Where that keeps up, no channel is needed.
        self.refresh_chequebook().await?;
        let Some(calls) = self.calls_near_limit(tool.id, seller_limit, 2)? else { return Ok(()) };
        let lock = self.deposits.lock(tool.id).await?;
        self.deposits.catch_up(tool.id, &lock).await?;
        if self.vouchers.covers(tool.id, price)? {
            return Ok(());
        }
        let demand = Demand { price, calls, may_pay_directly: true, allowance: None };
        if let Some(outlay) = self.channel_facts(tool, demand).await?.and_then(plan::deposit) {
            unless_refused(self.deposits.deposit(tool, outlay, true, &lock).await)?;
        }
        Ok(())
    }
}

/// The right to run a task, unless it is running or has just run.
fn start(started: Arc<Started>) -> Option<OwnedMutexGuard<Option<Instant>>> {
    let mut last = started
        .try_lock_owned()
        .ok()
        .filter(|last| last.is_none_or(|at| at.elapsed() >= INTERVAL))?;
    *last = Some(Instant::now());
    Some(last)
}

fn spawn(
    running: OwnedMutexGuard<Option<Instant>>,
    task: impl Future<Output = Result<()>> + Send + 'static,
) {
    tokio::spawn(async move {
        if let Err(error) = task.await {
            tracing::warn!("cannot make a deposit ahead of need: {error}");
        }
        drop(running);
    });
}
