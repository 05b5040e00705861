//! One client's requests.

use std::{
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::FutureExt;
use http::Extensions;
use parking_lot::Mutex;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CancelTaskParams, CancelledNotificationParam,
        CreateTaskResult, GetTaskParams, GetTaskResult, Implementation, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig, UpdateTaskParams,
    },
    service::{NotificationContext, RequestContext},
};
use serde_json::{Map, Value, from_value};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use toolbooth_protocol::Hash;

use super::{
    ask::Asker,
    progress,
    reply::{self, JOB_KEY, mark_shared, reply, tells_of_job},
    runs::{ANSWER_LIFE, Request, RunId, Runs},
    tasks,
};
use crate::{
    CallOptions, Category, Format, Job, Market, Tool, ToolFailure, ToolResult, ToolSet,
    agent::request_id::request_hash,
    market::{
        again,
        registry_tools::{self, Target},
    },
    tool::schema::restore_names,
};

/// How long a call waits for a job, for a client that may give up after 5 seconds.
const JOB_WAIT: Duration = Duration::from_millis(2500);
/// When that client is answered even if the job is still being paid for.
const JOB_DEADLINE: Duration = Duration::from_millis(3300);

/// A run's response and its time, once it has ended. A run that has nothing to share closes this.
type Ending = Option<(CallToolResponse, Instant)>;

#[derive(Clone)]
pub(super) struct Handler {
    tools: Arc<ToolSet>,
    instructions: Arc<str>,
    market: Option<Market>,
    runs: Arc<Mutex<Runs<watch::Receiver<Ending>>>>,
}

/// A call that the client asks for, without the bridge's own argument.
struct Call {
    tool: Arc<dyn Tool>,
    arguments: Map<String, Value>,
    asker: Option<Arc<Asker>>,
    again: bool,
    if_job: IfJob,
    /// rmcp cancels it when the request is cancelled or answered.
    cancellation: CancellationToken,
    /// Its job, as its gateway last described that.
    job: Arc<Mutex<Option<Job>>>,
}

/// What a client gets for a call that is a job.
#[derive(Clone, Copy, PartialEq, Eq)]
enum IfJob {
    /// Its answer, if that comes in a moment, and otherwise word of how to collect it.
    Notice,
    Task,
    /// Its answer, however long that takes.
    Wait,
    /// The job at once. Any other call is made one too.
    Detach,
}

impl Handler {
    pub(super) fn new(tools: ToolSet, instructions: String, market: Option<Market>) -> Self {
        Self {
            tools: tools.into(),
            instructions: instructions.into(),
            market,
            runs: Arc::default(),
        }
    }

    async fn answer(&self, call: Call, request: Request) -> CallToolResponse {
        let (tool, asker, if_job) = (request.tool(), call.asker.clone(), call.if_job);
        let deadline = request.arrived + JOB_DEADLINE;
        let is_late = async {
            let (market, tool) =
                self.market.as_ref().zip(tool).filter(|_| if_job == IfJob::Notice)?;
            tokio::time::sleep_until(deadline.into()).await;
            // A question ends with its request.
            (market.runs_jobs(tool).await && !asker.as_deref().is_some_and(Asker::is_asking))
                .then_some(())
        };
        let mut run = Box::pin(self.clone().share_or_run(call, request));
        tokio::select! {
            biased;
            response = &mut run => response,
            Some(()) = is_late => {
                tokio::spawn(run);
                reply::starting().into()
            }
        }
    }

    /// Shares the run of an earlier call that may have been given up on, or else starts one.
    async fn share_or_run(self, call: Call, mut request: Request) -> CallToolResponse {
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
                match &mut response {
                    // The wallet has that job by now, and gives this call its present state.
                    CallToolResponse::Complete(reply) if tells_of_job(reply) => continue,
                    CallToolResponse::Task(_) => continue,
                    CallToolResponse::Complete(reply) => {
                        mark_shared(reply, at.elapsed(), self.offers_again(&*call.tool));
                    }
                    _ => {}
                }
                return response;
            }
        };

        // rmcp polls a cancelled request to its end, and only drops the response.
        let asker = call.asker.clone();
        let (response, now) = (call.run().await, Instant::now());
        match &response {
            CallToolResponse::Complete(reply)
                if reply.is_error != Some(true) && !tells_of_job(reply) =>
            {
                self.keep(id, now)
            }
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
    async fn identify(&self, call: &Call) -> Result<(String, Hash), ToolFailure> {
        let target = Target::of(self.market.as_ref(), &*call.tool, &call.arguments).await?;
        let name = target.as_ref().map_or_else(|| call.tool.name().into(), Target::name);
        let hash = request_hash(&name, target.as_ref().map_or(&call.arguments, |it| &it.arguments));
        Ok((name, hash))
    }

    async fn only_reads(&self, call: &Call) -> bool {
        match Target::of(self.market.as_ref(), &*call.tool, &call.arguments).await {
            Ok(Some(target)) => target.category().await == Some(Category::Read),
            _ => call.tool.category() == Category::Read,
        }
    }

    /// Whether each request for `tool` must run, since a repeat costs nothing.
    fn is_never_shared(&self, tool: &dyn Tool) -> bool {
        registry_tools::is_lookup(tool) || self.market.is_some() && registry_tools::is_job(tool)
    }

    fn offers_again(&self, tool: &dyn Tool) -> bool {
        !self.is_never_shared(tool) && !again::is_declared_in(&tool.parameters_schema())
    }

    fn status(&self, asker: Option<&Asker>, job: Option<&Job>) -> String {
        if let Some(job) = job {
            return job.to_string();
        }
        let waits = self.market.iter().flat_map(|market| market.chain().waiting());
        match Vec::from_iter(waits.map(|wait| wait.to_string())) {
            _ if asker.is_some_and(Asker::is_asking) => "waiting for the user's approval".into(),
            waits if waits.is_empty() => "waiting for the tool to answer".into(),
            waits => waits.join("; "),
        }
    }
}

impl IfJob {
    fn of(context: &RequestContext<RoleServer>) -> Self {
        match context.meta.get(JOB_KEY).and_then(Value::as_str) {
            Some("wait") => Self::Wait,
            Some("detach") => Self::Detach,
            _ if context.client_capabilities().is_some_and(|it| it.supports_tasks()) => Self::Task,
            _ => Self::Notice,
        }
    }
}

impl Call {
    async fn run(self) -> CallToolResponse {
        let mut extensions = Extensions::new();
        let approver = self.asker.clone().map(|asker| asker as _);
        let job_wait = match self.if_job {
            IfJob::Notice => Some(JOB_WAIT),
            IfJob::Task | IfJob::Detach => Some(Duration::ZERO),
            IfJob::Wait => None,
        };
        let latest = self.job;
        extensions.insert(CallOptions {
            approver,
            job_wait,
            on_job: Some(Arc::new(move |job: &Job| *latest.lock() = Some(job.clone()))),
            new_job: self.again,
            abandoned: Some(self.cancellation),
            detach: self.if_job == IfJob::Detach,
            ..CallOptions::default()
        });

        // A panic must end the run too, or its repeats would wait for ever.
        let work = AssertUnwindSafe(self.tool.execute(self.arguments.into(), &extensions));
        let ended = work.catch_unwind().await;
        let ended = ended.unwrap_or_else(|_| Ok(ToolResult::failed("the tool crashed")));
        match (ended, self.asker.and_then(|asker| asker.unanswered())) {
            (Ok(ToolResult { job: Some(job), .. }), _) if self.if_job == IfJob::Task => {
                CreateTaskResult::new(tasks::task(&job)).into()
            }
            (Ok(result), _) => reply(result).into(),
            (Err(_), Some(question)) => question.into(),
            (Err(failure), None) => refusal(failure),
        }
    }
}

fn refusal(failure: ToolFailure) -> CallToolResponse {
    reply::refusal(failure).into()
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_tasks().build())
            .with_server_info(Implementation::new("toolbooth", env!("CARGO_PKG_VERSION")))
            .with_instructions(&*self.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let mut tools = self.tools.export(Format::Mcp);
        for (exported, (_, tool)) in tools.iter_mut().zip(self.tools.entries()) {
            if self.offers_again(tool.as_ref()) {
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
        let again =
            match self.offers_again(&**tool).then(|| again::take(&mut arguments)).transpose() {
                Ok(again) => again == Some(true),
                Err(failure) => return Ok(refusal(failure)),
            };

        let arguments = restore_names(tool.parameters_schema(), arguments);
        let (if_job, job) = (IfJob::of(&context), Arc::default());
        let call = Call {
            tool: tool.clone(),
            arguments,
            asker: asker.clone(),
            again,
            if_job,
            cancellation: context.ct.clone(),
            job: Arc::clone(&job),
        };
        let work = async {
            if self.is_never_shared(&**tool) {
                return call.run().await;
            }
            let (id, cancellation) = (context.id.clone(), context.ct.clone());
            let request = match self.identify(&call).await {
                Ok((function, call)) => {
                    Request { id, function, call, again, arrived, cancellation }
                }
                Err(failure) => return refusal(failure),
            };
            self.answer(call, request).await
        };
        let status = || self.status(asker.as_deref(), job.lock().as_ref());
        Ok(progress::reporting(&context, status, work).await)
    }

    async fn get_task(
        &self,
        params: GetTaskParams,
        _: RequestContext<RoleServer>,
    ) -> Result<GetTaskResult, ErrorData> {
        tasks::get(self.market.as_ref(), &params.task_id).await.map(GetTaskResult::new)
    }

    async fn update_task(
        &self,
        params: UpdateTaskParams,
        _: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        tasks::update(self.market.as_ref(), &params.task_id)
    }

    async fn cancel_task(
        &self,
        params: CancelTaskParams,
        _: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        tasks::cancel(self.market.as_ref(), &params.task_id).await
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
