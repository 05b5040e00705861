//! One tool's upstream, and what is known of its health.

use std::{
    collections::{BTreeSet, HashMap},
    panic::AssertUnwindSafe,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use futures::{FutureExt, TryFutureExt};
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio::{
    sync::{OnceCell, Semaphore},
    time::timeout,
};
use toolbooth_protocol::{Amount, ToolDefinition, ToolType};
use toolbooth_transport::{
    self as transport, CallOrigin, CheckedRequest, Code, Input, Output, Problem, Relay,
    TaskTracker, Upstream, UpstreamOptions,
};

use super::{
    document::Document,
    failures::{Failures, Tested, status_of},
    functions::Functions,
};
use crate::{
    config::{Config, MAX_CALL_TIME},
    error::Result,
    fixed::FixedArguments,
    folder::{Folder, UpstreamSecrets},
};

/// The statuses with which an API refuses a request that it once took.
const OUTDATED: [u16; 6] = [400, 404, 405, 410, 415, 422];

pub(crate) struct Backend {
    /// Its descriptive fields and functions. Price and status are in the served tool's state.
    pub(crate) record: ToolDefinition,
    /// This tool's share of the gateway's concurrency.
    pub(crate) slots: Semaphore,
    pub(crate) fixed: FixedArguments,
    /// The prices that functions state for themselves.
    pub(super) prices: HashMap<String, Amount>,
    upstream: Upstream,
    failures: Failures,
    /// A REST tool's.
    document: Option<Document>,
    /// The functions whose last result did not fit their `outputSchema`.
    misfits: Mutex<BTreeSet<String>>,
    /// Empty until the upstream has answered, and again after a check that it failed.
    live: Mutex<Arc<OnceCell<Arc<Functions>>>>,
    /// Why it is empty, if the upstream has been tried.
    failure: Mutex<Option<Problem>>,
    patience: Duration,
}

impl Backend {
    pub(super) fn new(
        record: ToolDefinition,
        private: &UpstreamSecrets,
        config: &Config,
        folder: &Folder,
        generation: u64,
    ) -> Result<Self> {
        let (revealed, mut options) = (private.revealed(&record), private.options_under(config));
        (options.homes, options.generation) = (Some(homes(folder)), generation);
        let upstream = Upstream::new(&revealed, options.clone())?;
        let (failures, fixed) =
            (Failures::new(revealed, options), private.fixed.clone().unwrap_or_default());
        let document = (record.tool_type == ToolType::Api).then(|| Document::new(folder.clone()));
        let slots = Semaphore::new(config.concurrency.get().div_ceil(2) as usize);
        let (misfits, live, failure) = Default::default();
        Ok(Self {
            prices: record.own_prices(),
            record,
            slots,
            fixed,
            upstream,
            failures,
            document,
            misfits,
            live,
            failure,
            patience: config.call_timeout,
        })
    }

    /// The functions as last checked. Without a good check, this makes one, so that nobody is
    /// asked to pay for a tool that is known to be down.
    pub(crate) async fn functions(&self) -> Result<Arc<Functions>, Problem> {
        let cell = self.live.lock().clone();
        if let Some(functions) = cell.get() {
            return Ok(functions.clone());
        }
        let listed = within(self.patience, cell.get_or_try_init(|| self.list()));
        let listed = Box::pin(listed).await.cloned();
        listed.inspect_err(|problem| *self.failure.lock() = Some(problem.clone()))
    }

    /// What came of the last check, if there has been one.
    pub(crate) fn last_check(&self) -> Option<Result<Arc<Functions>, Problem>> {
        let functions = self.live.lock().get().cloned();
        functions.map(Ok).or_else(|| self.failure.lock().clone().map(Err))
    }

    /// Checks the upstream and its document, and ends what its callers have left unused.
    pub(crate) async fn check(&self) -> Result<Arc<Functions>, Problem> {
        if let Some(document) = &self.document {
            document.read(&self.record).await;
        }
        let checked = self.check_upstream().await;
        self.upstream.tidy().await;
        checked
    }

    async fn check_upstream(&self) -> Result<Arc<Functions>, Problem> {
        let checked = within(self.patience, self.list()).await;
        self.remember(checked.clone());
        checked
    }

    fn remember(&self, checked: Result<Arc<Functions>, Problem>) {
        *self.failure.lock() = checked.as_ref().err().cloned();
        *self.live.lock() = Arc::new(OnceCell::new_with(checked.ok()));
    }

    /// Runs a function, by the request that [`check_request`](Self::check_request) gave if there is
    /// one. Unless it is a job's and so has a `tracker`, it returns in time, since a closing channel
    /// waits for it.
    pub(crate) async fn call(
        &self,
        origin: CallOrigin,
        function: &str,
        (mut arguments, request): (Map<String, Value>, Option<CheckedRequest>),
        relay: Option<Relay>,
        tracker: Option<&TaskTracker>,
    ) -> Result<Output, Problem> {
        let (sample, input) = match request {
            Some(request) => (self.sample(function, arguments), Input::Checked(request)),
            None => {
                self.fixed.add_to(function, &mut arguments);
                (None, Input::Arguments(arguments))
            }
        };
        let call = Box::pin(self.upstream.send(origin, function, input, relay, tracker));
        let call = call.or_else(|error| async move {
            Box::pin(self.learn_from(function, &error)).await;
            Err(error)
        });
        let output = within(tracker.map_or(MAX_CALL_TIME, |_| Duration::MAX), call).await?;
        if output.is_error() {
            self.failures.note_failure(function, None);
            let mut problem = Problem::new(Code::ToolFailed, "the tool reported an error");
            problem.result = Some(output);
            return Err(problem);
        }
        self.failures.note_success(function, sample);
        Ok(output)
    }

    fn sample(&self, function: &str, arguments: Map<String, Value>) -> Option<Map<String, Value>> {
        let live = self.live.lock().get().cloned()?;
        Failures::sample(live.get(function)?, arguments)
    }

    /// Refuses arguments that fit the schema, but cannot be sent.
    pub(crate) fn check_request(
        &self,
        function: &str,
        arguments: &Map<String, Value>,
    ) -> Result<Option<CheckedRequest>, Problem> {
        let refusal =
            |error: transport::Error| Problem::new(Code::InvalidArguments, error.to_string());
        self.upstream
            .check(function, arguments.iter().chain(self.fixed.of(function)))
            .map_err(refusal)
    }

    /// Finds out whether the next call would fail too, so that its caller is not asked to pay.
    async fn learn_from(&self, function: &str, error: &transport::Error) {
        let status = status_of(error);
        let is_suspect = self.failures.note_failure(function, status);
        let checked = match error {
            transport::Error::Unreachable(_) => Err(error.clone()),
            _ if is_suspect => self.failures.check(self.tested()).await,
            _ => Ok(()),
        };
        if let Err(error) = checked {
            self.remember(Err(Problem::new(Code::UpstreamFailed, error.to_string())));
        } else if let Some(document) = &self.document
            && status.is_some_and(|status| OUTDATED.contains(&status))
            && document.read(&self.record).await
        {
            let _ = self.check_upstream().await;
        }
    }

    fn tested(&self) -> Tested<'_> {
        Tested { record: &self.record, upstream: &self.upstream, fixed: &self.fixed }
    }

    /// Whether its last calls were refused for their key, though it is offered again.
    pub(super) fn was_refused(&self) -> bool {
        self.failures.is_refused_untested()
    }

    /// What the operator should look at, though it may be the buyers' doing.
    pub(crate) fn warning(&self) -> Option<String> {
        self.failures.warning()
    }

    /// Fails a result that the function's own `outputSchema` rules out, and tells the seller.
    pub(crate) async fn check_result(
        &self,
        functions: &Functions,
        name: &str,
        output: &Output,
    ) -> Result<(), Problem> {
        let Some(misfit) = functions.misfit(name, output).await else {
            self.misfits.lock().remove(name);
            return Ok(());
        };
        if self.misfits.lock().insert(name.into()) {
            let id = self.record.tool_id;
            tracing::warn!(
                "tool {id}: a result of {name:?} does not fit its outputSchema: {misfit:?}"
            );
        }
        Err(Problem::new(
            Code::UpstreamFailed,
            "the tool's result does not fit its own outputSchema",
        ))
    }

    /// A function whose last result failed that check, if there is one.
    pub(crate) fn misfit(&self) -> Option<String> {
        self.misfits.lock().first().cloned()
    }

    /// Whether the tool is known to have this function.
    pub(crate) fn has(&self, name: &str) -> bool {
        match self.live.lock().get() {
            Some(functions) => functions.get(name).is_some(),
            None => self.record.functions.iter().any(|function| function.name() == name),
        }
    }

    async fn list(&self) -> Result<Arc<Functions>, transport::Error> {
        let live = self.upstream.functions().await?;
        self.failures.check(self.tested()).await?;
        let mut functions = Functions::new(&self.record.functions, live, &self.fixed);
        if let Some(documented) = self.document.as_ref().and_then(Document::functions) {
            functions.follow(&documented);
        }
        Ok(Arc::new(functions))
    }
}

impl UpstreamSecrets {
    /// The way to the tool of `record`, at its real address and with its keys.
    pub(crate) fn upstream(&self, record: &ToolDefinition, config: &Config) -> Result<Upstream> {
        Ok(Upstream::new(&self.revealed(record), self.options_under(config))?)
    }

    fn options_under(&self, config: &Config) -> UpstreamOptions {
        let mut options = self.options();
        options.timeout = config.call_timeout;
        options.reply_bytes = config.reply_bytes;
        options.processes = config.max_processes;
        options.natives = config.natives.clone();
        // The operator approved this very address.
        options.reach = transport::Reach::Anywhere;
        options
    }
}

/// Where callers' homes are, in a folder for each tool.
pub(super) fn homes(folder: &Folder) -> PathBuf {
    folder.path.join("homes")
}

/// A native tool runs in this process, and its panic must not leave a payment reserved.
async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, transport::Error>>,
) -> Result<T, Problem> {
    let late = || Problem::new(Code::UpstreamTimeout, "the tool did not answer in time");
    match timeout(limit, AssertUnwindSafe(work).catch_unwind()).await {
        Ok(Ok(Ok(value))) => Ok(value),
        Err(_) | Ok(Ok(Err(transport::Error::Timeout(_)))) => Err(late()),
        Ok(Ok(Err(transport::Error::InvalidArguments(why)))) => {
            Err(Problem::new(Code::InvalidArguments, why))
        }
        Ok(Ok(Err(error @ transport::Error::Busy))) => {
            Err(Problem::new(Code::Busy, error.to_string()))
        }
        Ok(Ok(Err(error))) => {
            let mut problem = Problem::new(Code::UpstreamFailed, error.to_string());
            problem.retry_after = error.retry_after().map(Into::into);
            Err(problem)
        }
        Ok(Err(_)) => Err(Problem::new(Code::UpstreamFailed, "the tool crashed")),
    }
}
