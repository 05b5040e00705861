//! Telling the call log and the metrics how a call ended.

use std::time::SystemTime;

use toolbooth_protocol::Amount;

use super::call::{Call, Reply};
use crate::{log::LogLine, state::GatewayState};

/// What a call came with, and what became of that.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PaymentUse {
    None,
    Presented,
    /// It fetched an answer that it had bought before.
    Repeated,
}

pub(super) fn record(state: &GatewayState, call: &Call, reply: &Reply, payment: PaymentUse) {
    let Some(served) = state.catalogue.loaded(call.tool) else { return };
    let charged = reply.settlement.as_ref().filter(|settlement| settlement.success);
    let (outcome, charge) = match (&reply.outcome, charged) {
        (Err(problem), _) => (problem.code.name(), None),
        _ if payment == PaymentUse::Repeated => ("Repeated", None),
        (_, Some(settlement)) => ("Charged", settlement.amount),
        (_, None) => ("Free", None),
    };
    let took = call.started.elapsed();
    state.telemetry.called(call.tool, outcome, took);
    // Asking for the price is no call.
    if payment == PaymentUse::None && reply.outcome.as_ref().is_err_and(|it| it.status == 402) {
        return;
    }
    let is_known = |name: &&String| served.backend().is_ok_and(|backend| backend.has(name));
    let line = || LogLine {
        time: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
        tool_id: call.tool,
        function: Some(&call.function).filter(is_known).cloned(),
        payer: call.payer.or(charged.and_then(|settlement| settlement.payer)),
        outcome: outcome.into(),
        charge: charge.unwrap_or(Amount::ZERO),
        duration_ms: took.as_millis().try_into().unwrap_or(u64::MAX),
    };
    if !state.log.add(line) {
        state.telemetry.dropped_log_line();
    }
}
