//! The steps after admission, the same for a plain call and a job: reserve, forward, settle.

use std::sync::{Arc, atomic::Ordering};

use tokio::{sync::Semaphore, time::Instant};
use toolbooth_protocol::{Address, Amount, Hash, ToolState};
use toolbooth_transport::{
    CallOrigin, Output, Problem, TaskTracker,
    x402::{Proof, Settlement},
};

use super::{
    admit::Admitted,
    answer::Answer,
    call::{Call, Reply},
    failures::Failures,
    reserve::Reserver,
    signatures::Verifier,
};
use crate::{
    clock::unix_now,
    ledger::{PaymentId, Reservation},
    receipt::Sold,
    state::GatewayState,
};

/// Payments that are looked up on the node at once.
const LOOKUPS: usize = 8;

pub(super) struct Sales {
    pub(super) reserver: Reserver,
    failures: Failures,
}

/// A payment, and the request that it is presented for.
pub(super) struct Purchase {
    pub(super) proof: Proof,
    pub(super) payment: PaymentId,
    pub(super) request: Hash,
}

/// A purchase whose price is reserved. Dropping it releases that.
pub(super) struct Sale {
    reservation: Reservation,
    settlement: Settlement,
    pub(super) payer: Address,
    pub(super) payment: PaymentId,
    request: Hash,
    pub(super) sold: Option<Sold>,
}

/// A tool's result and, if it is metered, the charge that its upstream asks for.
pub(super) type Forwarded = Result<(Output, Option<Amount>), Problem>;

impl Sales {
    pub(super) fn new(state: Arc<GatewayState>) -> Self {
        let (lookups, signatures) = (Semaphore::new(LOOKUPS), Verifier::default());
        Self { reserver: Reserver { state, lookups, signatures }, failures: Failures::default() }
    }

    pub(super) async fn reserve(
        &self,
        tool: &ToolState,
        price: Amount,
        &Purchase { ref proof, payment, request }: &Purchase,
        sold: Option<Sold>,
    ) -> Result<Sale, Problem> {
        let (reservation, settlement) = self.reserver.reserve(tool, price, proof).await?;
        let payer = settlement.payer.unwrap_or(Address::ZERO);
        Ok(Sale { reservation, settlement, payer, payment, request, sold })
    }

    /// Refuses a payer whose calls of this tool keep failing.
    pub(super) fn check_payer(&self, call: &Call, sale: &Sale) -> Result<(), Problem> {
        self.failures.admit((sale.payer, call.tool), Instant::now())
    }

    /// Charges for a success, unless it was free. An error means that nothing was charged.
    pub(super) async fn settle(
        &self,
        admitted: &Admitted,
        call: &Call,
        sale: Option<Sale>,
        forwarded: Forwarded,
    ) -> Result<Reply, Problem> {
        let Some(Sale { mut reservation, mut settlement, payer, payment, request, mut sold }) =
            sale
        else {
            let (output, _) = forwarded?;
            admitted.served.free_calls.fetch_add(1, Ordering::Relaxed);
            return Ok(Reply::new(Ok(output), None));
        };
        let buyer = (payer, call.tool);
        let failed = |problem: &Problem| self.failures.failed(buyer, problem.code, Instant::now());
        let (output, charge) = forwarded.inspect_err(failed)?;
        if let Some(charge) = charge {
            settlement.amount = Some(reservation.lower_to(charge));
        }
        sold.iter_mut().for_each(|sold| sold.at = unix_now());
        let answer = Answer { output, settlement, exact: true, sold };
        let stored = serde_json::to_string(&answer).expect("it is JSON");
        reservation.make_room(stored.len()).inspect_err(failed)?;
        if answer.settlement.amount.is_some_and(|amount| !amount.is_zero()) {
            self.failures.charged(buyer);
        }
        Ok(match reservation.charge(payment, request, stored).await {
            Ok(()) => answer.into_reply(call, request),
            // A write that failed can still reach the disk, so this promises nothing.
            Err(error) => Problem::from(error).into(),
        })
    }
}

/// What the upstream is told of a call that `sale` pays for.
pub(super) fn origin(sale: Option<&Sale>) -> CallOrigin {
    let paid = |sale: &Sale| CallOrigin::paid(sale.payer, sale.payment.purchase(sale.request));
    sale.map_or_else(CallOrigin::unpaid, paid)
}

/// Runs the tool. With a `tracker`, it is for the caller to limit the time.
pub(super) async fn forward(
    admitted: &mut Admitted,
    origin: CallOrigin,
    call: &mut Call,
    tracker: Option<&TaskTracker>,
) -> Forwarded {
    let Admitted { served, backend, functions, caller, request, .. } = admitted;
    let input = (std::mem::take(&mut call.arguments), request.take());
    let (origin, relay) = (origin.by(*caller), call.relay.take());
    let mut output = backend.call(origin, &call.function, input, relay, tracker).await?;
    backend.check_result(functions, &call.function, &output).await?;
    // The buyer reads the settlement, which the upstream's wish must not contradict.
    let charge = output.take_charge().and_then(|asked| served.metered(asked));
    Ok((output, charge))
}
