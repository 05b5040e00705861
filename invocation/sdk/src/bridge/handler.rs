//! One client's requests.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Instant};

use futures::FutureExt;
use http::Extensions;
use parking_lot::Mutex;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CancelledNotificationParam, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::{NotificationContext, RequestContext},
};
use serde_json::{Map, Value, from_value};
use tokio::sync::watch;
use toolbooth_protocol::Hash;

use super::{
    ask::Asker,
    progress,
    reply::{self, mark_shared, reply},
    runs::{ANSWER_LIFE, Request, RunId, Runs},
};
use crate::{
    CallOptions, Category, Format, Market, Tool, ToolFailure, ToolResult, ToolSet,
    agent::request_id::request_hash,
    market::{
        again,
        registry_tools::{self, Target},
    },
    tool::schema::restore_names,
};

/// A run's response and its time, once it has ended. A run that has nothing to share closes this.
type Ending = Option<(CallToolResponse, Instant)>;

pub(super) struct Handler {
    tools: ToolSet,
    instructions: String,
    market: Option<Market>,
    runs: Arc<Mutex<Runs<watch::Receiver<Ending>>>>,
}

/// A call that the client asks for, without the bridge's own argument.
struct Call<'a> {
    tool: &'a dyn Tool,
    arguments: Map<String, Value>,
    asker: Option<Arc<Asker>>,
}

impl Handler {
    pub(super) fn new(tools: ToolSet, instructions: String, market: Option<Market>) -> Self {
        Self { tools, instructions, market, runs: Arc::default() }
    }

    /// Shares the run of an earlier call that may have been given up on, or else starts one.
    async fn share_or_run(&self, call: Call<'_>, mut request: Request) -> CallToolResponse {
        // A read that began before a write may miss it. A write is never made twice for that.
        let is_overlapped = self.runs.lock().is_overlapped(&request);
        request.again |= is_overlapped && self.only_reads(&call).await;

        let (id, ending) = loop {
            let mut earlier = {
                let mut runs = self.runs.lock();
                match runs.share(&request, Instant::now()) {
                    Some(earlier) => earlier,
                    None => {
                        let (ending, result) = watch::channel(None);
                        break (runs.start(request, result), ending);
                    }
                }
            };
            let ended = earlier.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
            if let Some((mut response, at)) = ended {
                if let CallToolResponse::Complete(reply) = &mut response {
                    mark_shared(reply, at.elapsed(), offers_again(call.tool));
                }
                return response;
            }
        };

        // rmcp polls a cancelled request to its end, and only drops the response.
        let asker = call.asker.clone();
        let (response, now) = (call.run().await, Instant::now());
        match &response {
            CallToolResponse::Complete(reply) if reply.is_error != Some(true) => self.keep(id, now),
            _ => self.runs.lock().fail(id),
        }
        // A question that a cancellation cut off got no "no", so a repeat asks it anew.
        if !asker.is_some_and(|asker| asker.is_asking()) {
            ending.send_replace(Some((response.clone(), now)));
        }
        response
    }

    /// Keeps a run's answer for its repeats, and frees it even if no other call comes.
    fn keep(&self, id: RunId, now: Instant) {
        self.runs.lock().succeed(id, now);
        let runs = Arc::downgrade(&self.runs);
        tokio::spawn(async move {
            tokio::time::sleep(ANSWER_LIFE).await;
            if let Some(runs) = runs.upgrade() {
                runs.lock().forget_old(Instant::now());
            }
        });
    }

    /// The function's name and the call's hash, alike through `call` and a function's own tool.
    async fn identify(&self, call: &Call<'_>) -> Result<(String, Hash), ToolFailure> {
        let target = Target::of(self.market.as_ref(), call.tool, &call.arguments).await?;
        let name = target.as_ref().map_or_else(|| call.tool.name().into(), Target::name);
        let hash = request_hash(&name, target.as_ref().map_or(&call.arguments, |it| &it.arguments));
        Ok((name, hash))
    }

    async fn only_reads(&self, call: &Call<'_>) -> bool {
        match Target::of(self.market.as_ref(), call.tool, &call.arguments).await {
            Ok(Some(target)) => target.category().await == Some(Category::Read),
            _ => call.tool.category() == Category::Read,
        }
    }

    fn status(&self, asker: Option<&Asker>) -> String {
        let waits = self.market.iter().flat_map(|market| market.chain().waiting());
        match Vec::from_iter(waits.map(|wait| wait.to_string())) {
            _ if asker.is_some_and(Asker::is_asking) => "waiting for the user's approval".into(),
            waits if waits.is_empty() => "waiting for the tool to answer".into(),
            waits => waits.join("; "),
        }
    }
}

impl Call<'_> {
    async fn run(self) -> CallToolResponse {
        let mut extensions = Extensions::new();
        let approver = self.asker.clone().map(|asker| asker as _);
        extensions.insert(CallOptions { approver, ..CallOptions::default() });

        // A panic must end the run too, or its repeats would wait for ever.
        let work = AssertUnwindSafe(self.tool.execute(self.arguments.into(), &extensions));
        let ended = work.catch_unwind().await;
        let ended = ended.unwrap_or_else(|_| Ok(ToolResult::failed("the tool crashed")));
        match (ended, self.asker.and_then(|asker| asker.unanswered())) {
            (Ok(result), _) => reply(result).into(),
            (Err(_), Some(question)) => question.into(),
            (Err(failure), None) => refusal(failure),
        }
    }
}

fn refusal(failure: ToolFailure) -> CallToolResponse {
    reply::refusal(failure).into()
}

fn offers_again(tool: &dyn Tool) -> bool {
    !registry_tools::is_lookup(tool) && !again::is_declared_in(&tool.parameters_schema())
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("toolbooth", env!("CARGO_PKG_VERSION")))
            .with_instructions(&self.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let mut tools = self.tools.export(Format::Mcp);
        for (exported, (_, tool)) in tools.iter_mut().zip(self.tools.entries()) {
            if offers_again(tool.as_ref()) {
                again::offer(&mut exported["inputSchema"]);
            }
        }
        let invalid = |error| ErrorData::internal_error(format!("invalid schema: {error}"), None);
        from_value(tools.into()).map(ListToolsResult::with_all_items).map_err(invalid)
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arrived = Instant::now();
        let tool = self.tools.for_provider(&params.name);
        let tool = tool.map_err(|failure| ErrorData::invalid_params(failure.message, None))?;
        let asker = Asker::new(&params, context.clone()).map(Arc::new);
        let mut arguments = params.arguments.unwrap_or_default();
        let again = match offers_again(tool).then(|| again::take(&mut arguments)).transpose() {
            Ok(again) => again == Some(true),
            Err(failure) => return Ok(refusal(failure)),
        };

        let arguments = restore_names(tool.parameters_schema(), arguments);
        let call = Call { tool, arguments, asker: asker.clone() };
        let work = async {
            if registry_tools::is_lookup(tool) {
                return call.run().await;
            }
            let (id, cancellation) = (context.id.clone(), context.ct.clone());
            let request = match self.identify(&call).await {
                Ok((function, call)) => {
                    Request { id, function, call, again, arrived, cancellation }
                }
                Err(failure) => return refusal(failure),
            };
            self.share_or_run(call, request).await
        };
        Ok(progress::reporting(&context, || self.status(asker.as_deref()), work).await)
    }

    async fn on_cancelled(
        &self,
        cancelled: CancelledNotificationParam,
        _: NotificationContext<RoleServer>,
    ) {
        if let Some(request) = cancelled.request_id {
            self.runs.lock().cancel(&request);
        }
    }
}
