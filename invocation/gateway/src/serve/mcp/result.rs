//! A call's reply as an MCP result.

use rmcp::{ErrorData, model::ErrorCode};
use serde_json::{Map, Value, json};
use toolbooth_protocol::ToolId;
use toolbooth_transport::{Code, Output, Problem, x402};

use super::caller::Caller;
use crate::handler::{CallHandler, MCP_PATH, Reply};

/// The `_meta` key of a failed call's result that holds the problem.
pub(super) const PROBLEM_KEY: &str = "toolbooth/problem";
/// The JSON-RPC error in which x402's clients look for a demand.
const PAYMENT_REQUIRED: ErrorCode = ErrorCode(402);

/// A refusal is a result with `isError`, which a model gets to read. Only an unknown name is not.
pub(super) async fn result(
    handler: &CallHandler,
    tool: ToolId,
    function: &str,
    caller: &Caller,
    mut reply: Reply,
) -> Result<Map<String, Value>, ErrorData> {
    // The receipt is for what the caller gets.
    match &mut reply.outcome {
        Ok(output) | Err(Problem { result: Some(output), .. }) => fit(output, caller),
        Err(_) => {}
    }
    let (outcome, settlement) = reply.signed(&handler.state);
    let mut meta = Map::from_iter(settlement.map(|it| (x402::RECEIPT_KEY.into(), json!(it))));
    let Output(mut result) = match outcome {
        Ok(output) => output,
        Err(mut problem) => {
            let own = problem.result.take();
            meta.insert(PROBLEM_KEY.into(), json!(problem));
            if matches!(problem.code, Code::UnknownTool | Code::UnknownFunction) {
                return Err(ErrorData::invalid_params(problem.detail, Some(meta.into())));
            }
            match own {
                Some(output) => output,
                None => failure(handler.demand(tool, MCP_PATH, function, &problem).await, &problem),
            }
        }
    };
    if let Some(Value::Object(own)) = result.remove("_meta") {
        meta = own.into_iter().chain(meta).collect();
    }
    result.extend((!meta.is_empty()).then(|| ("_meta".into(), meta.into())));
    result.extend(caller.is_modern.then(|| ("resultType".into(), "complete".into())));
    Ok(result)
}

/// A refusal's [`result`] as an error, for a caller that takes only a task as a result. Its `data`
/// has the demand, if there is one, and what `_meta` had.
pub(super) fn as_error(mut refusal: Map<String, Value>) -> ErrorData {
    let mut data = match refusal.remove("_meta") {
        Some(Value::Object(meta)) => meta,
        _ => Map::new(),
    };
    let detail = data.get(PROBLEM_KEY).and_then(|it| it["detail"].as_str());
    let detail = detail.unwrap_or_default().to_owned();
    let Some(Value::Object(demand)) = refusal.remove("structuredContent") else {
        return ErrorData::invalid_params(detail, Some(data.into()));
    };
    data.extend(demand);
    ErrorData::new(PAYMENT_REQUIRED, detail, Some(data.into()))
}

/// Takes out what would pass for the gateway's word, and what this caller would refuse.
fn fit(Output(result): &mut Output, caller: &Caller) {
    if let Some(Value::Object(meta)) = result.get_mut("_meta") {
        meta.remove(PROBLEM_KEY);
    }
    // Before MCP 2026-07-28, a client takes only an object there.
    result.retain(|key, value| caller.is_modern || key != "structuredContent" || value.is_object());
}

fn failure(demand: Option<x402::PaymentRequired>, problem: &Problem) -> Output {
    let mut output = match demand {
        Some(demand) => Output::from_json(json!(demand)),
        None => Output::from_text(format!("{}: {problem}", problem.code.name())),
    };
    output.0.insert("isError".into(), true.into());
    output
}
