//! A payment that is set aside for a call under way, and what the ledger's writer is asked about it.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use toolbooth_protocol::{Address, Amount, Hash, ToolId};
use toolbooth_transport::Problem;

use super::{answers::Held, debt::DebtId, debts::Debts, payment::PaymentId};

/// Requests in one transaction.
pub(super) const GROUP: usize = 256;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Hold {
    /// Tells it from any other use of its payment.
    pub(super) token: i64,
    /// The process whose lease covers it.
    pub(super) holder: i64,
    pub(super) payment: PaymentId,
    pub(super) tool: ToolId,
    pub(super) price: Amount,
    pub(super) payer: Address,
}

impl Hold {
    /// `None` for a direct payment.
    pub(super) fn debt(&self) -> Option<DebtId> {
        self.payment.deposit().zip(Some(self.tool))
    }
}

/// Sets a call's price aside among the debts, or refuses it.
pub(super) type Admit = Arc<dyn Fn(&mut Debts) -> Result<(), Problem> + Send + Sync>;

pub(super) enum Refusal {
    /// Another call has the payment, or has had it.
    Taken,
    Problem(Box<Problem>),
}

/// A successful call that waits to be written.
pub(super) struct Charge {
    pub(super) hold: Hold,
    pub(super) request: Hash,
    pub(super) answer: String,
    /// The hold's price, or less.
    pub(super) amount: Amount,
    /// The room that is kept for its answer.
    pub(super) room: Held,
    pub(super) since: Instant,
    /// Dropped if the write fails.
    pub(super) committed: oneshot::Sender<()>,
}

/// Only charges need SQLite's writer.
pub(super) enum Request {
    Reserve(Hold, Admit, oneshot::Sender<Result<(), Refusal>>),
    Release(Hold),
    Charge(Charge),
    /// Answered once all that came before it, in any process, is in memory.
    CatchUp(oneshot::Sender<()>),
}

/// The number of calls for each tool, charge, and whether they were paid directly.
pub(super) fn sales(charges: &[&Charge]) -> BTreeMap<(ToolId, Amount, bool), u32> {
    let mut counts = BTreeMap::new();
    for Charge { hold, amount, .. } in charges {
        *counts.entry((hold.tool, *amount, hold.debt().is_none())).or_default() += 1;
    }
    counts
}
