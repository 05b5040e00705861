//! The refusals that need no payment: tool available, subject allowed, arguments fit.

use std::sync::Arc;

use secrecy::ExposeSecret;
use serde_json::{Map, Value};
use toolbooth_protocol::{Amount, Status, ToolDefinition, ToolId};
use toolbooth_transport::{Caller, CheckedRequest, Code, Problem, x402::Proof};

use super::call::{Call, Credentials};
use crate::{
    catalogue::{Backend, Functions, ServedTool},
    folder::Grant,
    state::GatewayState,
};

/// A call that wants only its payment.
pub(super) struct Admitted {
    pub(super) served: Arc<ServedTool>,
    pub(super) backend: Arc<Backend>,
    pub(super) functions: Arc<Functions>,
    pub(super) price: Amount,
    /// Whose state it reaches, unless that is its payer's.
    pub(super) caller: Option<Caller>,
    /// A REST tool's, until it is sent.
    pub(super) request: Option<CheckedRequest>,
}

pub(super) async fn admit(
    gateway: &GatewayState,
    call: &mut Call,
    proof: Option<&Proof>,
) -> Result<Admitted, Problem> {
    let served = find(gateway, call.tool).await?;
    let revision = match proof {
        Some(Proof::Channel { voucher, .. }) => Some(voucher.voucher.revision),
        Some(Proof::Cheque { cheque, .. }) => Some(cheque.cheque.revision),
        _ => None,
    };
    if revision > Some(served.state().revision) {
        let detail = "the gateway's node has not finalized the payment's revision";
        return Err(Problem::new(Code::PaymentUnknown, detail));
    }
    let (state, backend) = (served.state(), served.backend()?.clone());
    let is_prepaid =
        matches!(proof, Some(Proof::Direct { .. })) && !served.price_of(&call.function).is_zero();
    let ttl = gateway.registry.config().liveness_ttl;
    check_status(state.status_at(gateway.chain.now(), ttl), is_prepaid)?;

    let unknown =
        || Problem::new(Code::InvalidApiKey, "the API key is unknown, revoked or expired");
    let grant = |key| gateway.settings.read()?.grant(key).cloned().ok_or_else(unknown);
    let grant =
        call.credentials.api_key.as_ref().map(|key| grant(key.expose_secret())).transpose()?;
    let price = served.price_of(&call.function);
    check_caller(grant.as_ref(), &backend.record, price)?;

    let functions = backend.functions().await?;
    backend.fixed.check_unset(&call.arguments)?;
    let (arguments, is_paid) = (std::mem::take(&mut call.arguments), !price.is_zero());
    let checked = functions.check(&call.function, Value::Object(arguments), is_paid).await;
    let checked = checked.and_then(|arguments| {
        let Value::Object(arguments) = arguments else { return Ok((None, Map::new())) };
        Ok((backend.check_request(&call.function, &arguments)?, arguments))
    });
    let (request, arguments) = checked.map_err(|mut problem| {
        // A directory reads the status and the demand. A buyer reads the code, and so does not pay.
        if call.may_be_probe && is_paid && problem.code == Code::InvalidArguments {
            problem.status = 402;
        }
        problem
    })?;
    call.arguments = arguments;
    let caller = caller(grant.as_ref(), &call.credentials, is_paid);
    Ok(Admitted { served, backend, functions, price, caller, request })
}

/// A plain MCP client's free calls have no payer, and keep their state for its session.
fn caller(grant: Option<&Grant>, credentials: &Credentials, is_paid: bool) -> Option<Caller> {
    let mcp_session = credentials.mcp_session.as_ref().filter(|_| !is_paid);
    match (grant, credentials.session.as_ref().or(mcp_session)) {
        (Some(grant), _) => Some(Caller::subject(&grant.subject)),
        (None, secret) => secret.map(|secret| Caller::session(secret.expose_secret())),
    }
}

pub(super) async fn find(gateway: &GatewayState, id: ToolId) -> Result<Arc<ServedTool>, Problem> {
    let detail = || format!("this gateway does not serve tool {id}");
    gateway.catalogue.get(id).await?.ok_or_else(|| Problem::new(Code::UnknownTool, detail()))
}

/// A direct payment is never refunded, so only a pause, which is the owner's way to stop the tool
/// at once, refuses one.
fn check_status(status: Status, is_prepaid: bool) -> Result<(), Problem> {
    let detail = match status {
        Status::Active => return Ok(()),
        Status::Silent | Status::Deprecated if is_prepaid => return Ok(()),
        Status::Paused => "the tool is paused",
        Status::Silent => "the tool has gone silent",
        Status::Deprecated => "the tool is deprecated",
    };
    Err(Problem::new(Code::ToolUnavailable, detail))
}

fn check_caller(
    grant: Option<&Grant>,
    record: &ToolDefinition,
    price: Amount,
) -> Result<(), Problem> {
    let (code, detail) = match grant {
        None if !record.is_subject_allowed(None) => {
            (Code::InvalidApiKey, "this tool needs an API key from the gateway's operator")
        }
        Some(grant) if !record.is_subject_allowed(Some(&grant.subject)) => {
            (Code::Forbidden, "this tool does not admit the API key's subject")
        }
        Some(grant) if !grant.tools.is_empty() && !grant.tools.contains(&record.tool_id) => {
            (Code::Forbidden, "the API key is for other tools")
        }
        Some(grant) if grant.max_price.is_some_and(|cap| price > cap) => {
            (Code::Forbidden, "the price is above the API key's cap")
        }
        _ => return Ok(()),
    };
    Err(Problem::new(code, detail))
}
