//! The registry as a model may use it: through an agent, and within a toolset if there is one.

pub(crate) mod again;
mod error;
mod indexer;
mod install;
mod listed;
mod lookup;
mod query;
pub(crate) mod registry_tools;
mod requests;
mod search;
mod shown;

use std::sync::Arc;

use serde_json::Value;
use toolbooth_client::Chain;
use toolbooth_protocol::{Amount, Revision, ToolDefinition, ToolId};

pub use self::{
    error::MarketError,
    indexer::{Indexer, Page},
    query::{Found, Payers, Query, Rating, Sort},
};
use crate::{
    Agent, Answer, Balance, CallOptions, Capability, InstalledToolset, Job, Quote, Rated, Receipt,
    ToolFailure,
    policy::pin::{Grant, Pin, fingerprint, still_covered},
};

type Result<T> = std::result::Result<T, MarketError>;

/// Finds registry tools, and hands them to a model. The agent's policy holds throughout.
#[derive(Clone)]
pub struct Market {
    agent: Agent,
    indexer: Option<Indexer>,
    toolset: Option<Arc<InstalledToolset>>,
}

impl Market {
    /// All that `agent` may do. To search, it needs [`with_indexer`](Self::with_indexer).
    pub fn new(agent: Agent) -> Self {
        Self { agent, indexer: None, toolset: None }
    }

    /// Asks `indexer` which tools to look at.
    pub fn with_indexer(self, indexer: Indexer) -> Self {
        Self { indexer: Some(indexer), ..self }
    }

    /// Narrows it to the tools and capabilities of `toolset`, in place of any earlier toolset's.
    pub fn within(self, toolset: InstalledToolset) -> Result<Self> {
        if !toolset.is_for(self.agent.registry()) {
            return Err(MarketError::WrongRegistry(toolset.file().name.clone()));
        }
        Ok(Self { toolset: Some(Arc::new(toolset)), ..self })
    }

    /// A tool's record, from the chain. In a toolset, it has the pinned name and description, and
    /// only the functions that are still as they were pinned.
    pub async fn describe(&self, tool: ToolId) -> Result<Arc<ToolDefinition>> {
        match self.read(tool).await? {
            (record, None) => Ok(record),
            (record, Some(pinned)) => {
                still_covered(pinned, &record).map(Arc::new).ok_or_else(|| self.changed(&record))
            }
        }
    }

    /// Calls a function, and pays if it has a price. In a toolset, paying needs `sign-payment`.
    pub async fn call(
        &self,
        tool: ToolId,
        function: &str,
        arguments: Value,
        mut options: CallOptions,
    ) -> Result<Answer> {
        // Left to itself, the agent would go by a record that is some seconds old.
        let (record, outdated) = self.read(tool).await?;
        if outdated.is_some_and(|it| !Pin::new(it, Grant::Pin).covers(&record, Some(function))) {
            return Err(self.changed(&record));
        }
        if !record.price_of(function).round_down(self.agent.registry().unit()).is_zero() {
            self.require(Capability::SignPayment)?;
        }
        // The tool can change again before the call is made.
        if !self.grants(Capability::SignPayment) {
            options.max_price = Some(Amount::ZERO);
        }
        if self.allowed().is_some() {
            options.record.get_or_insert_with(|| outdated.cloned().map_or(record, Arc::new));
        }
        Ok(self.agent.call_with(tool, function, arguments, &options).await?)
    }

    /// Gives `tool` from 1 to 5 `stars`, in a transaction. That is a write, and its fee counts
    /// against the budget. In a toolset, this needs `sign-payment`.
    ///
    /// It is refused unless the signer has paid the tool, or owes it for a voucher or a cheque. The
    /// indexer is asked only if the wallet knows of no such payment.
    pub async fn rate(&self, tool: ToolId, stars: u8, options: &CallOptions) -> Result<Rated> {
        self.require(Capability::SignPayment)?;
        self.pinned(tool)?;
        let has_paid = async {
            let Some(indexer) = &self.indexer else { return Ok(None) };
            indexer.has_paid(tool, self.agent.address()).await.map(Some)
        };
        self.agent.rate((tool, stars), options, has_paid).await
    }

    /// The agent, if job `id` is of a tool that the toolset allows.
    pub(crate) fn agent_for_job(&self, id: &str) -> Result<&Agent> {
        self.pinned(self.agent.job_as_last_known(id)?.tool_id).map(|_| &self.agent)
    }

    async fn jobs(&self) -> Result<Vec<Job>> {
        let mut jobs = self.agent.jobs().await?;
        jobs.retain(|job| self.pinned(job.tool_id).is_ok());
        Ok(jobs)
    }

    pub(crate) async fn runs_jobs(&self, tool: ToolId) -> bool {
        self.pinned(tool).is_ok() && self.agent.runs_jobs(tool).await
    }

    /// What one call would cost: of `function`, or else at the full price. In a toolset, this
    /// needs `propose-transaction`.
    pub async fn quote(&self, tool: ToolId, function: Option<&str>) -> Result<Quote> {
        self.require(Capability::ProposeTransaction)?;
        self.describe(tool).await?;
        Ok(self.agent.quote(tool, function).await?)
    }

    /// What the agent has, and may still spend. In a toolset, this needs `read-balance`.
    pub async fn balance(&self) -> Result<Balance> {
        self.require(Capability::ReadBalance)?;
        Ok(self.agent.balance().await?)
    }

    /// The latest receipts, newest first. In a toolset, this needs `observe-event`.
    pub fn receipts(&self) -> Result<Vec<Receipt>> {
        self.require(Capability::ObserveEvent)?;
        Ok(self.agent.wallet().receipts()?)
    }

    /// The toolset's instructions for the model, or nothing.
    pub fn instructions(&self) -> &str {
        self.toolset.as_ref().map_or("", |toolset| &toolset.file().instructions)
    }

    pub(crate) fn chain(&self) -> &Chain {
        self.agent.registry().chain()
    }

    fn currency(&self) -> &str {
        self.agent.registry().currency()
    }

    /// What a model is told of `error`, with amounts in the registry's currency.
    pub(crate) fn failure(&self, error: MarketError) -> ToolFailure {
        match error {
            MarketError::Agent(error) => ToolFailure::in_currency(error, self.currency()),
            other => other.into(),
        }
    }

    fn grants(&self, capability: Capability) -> bool {
        self.toolset.as_ref().is_none_or(|set| set.file().capabilities.contains(&capability))
    }

    fn require(&self, capability: Capability) -> Result<()> {
        match self.grants(capability) {
            true => Ok(()),
            false => {
                Err(MarketError::MissingCapability { toolset: self.toolset_name(), capability })
            }
        }
    }

    /// The only tools that may be used, if the toolset names any.
    fn allowed(&self) -> Option<&[ToolDefinition]> {
        let toolset = self.toolset.as_deref()?;
        toolset.file().allowed_tools.is_some().then(|| toolset.tools())
    }

    /// The record that the toolset holds `tool` to, if any. Fails if it does not allow the tool.
    fn pinned(&self, tool: ToolId) -> Result<Option<&ToolDefinition>> {
        let refused = || MarketError::ToolNotAllowed { toolset: self.toolset_name(), tool };
        let pinned = self.allowed().map(|tools| tools.iter().find(|pin| pin.tool_id == tool));
        pinned.map(|pinned| pinned.ok_or_else(refused)).transpose()
    }

    /// A tool's record, and the one that the toolset has pinned if that is another.
    async fn read(&self, tool: ToolId) -> Result<(Arc<ToolDefinition>, Option<&ToolDefinition>)> {
        let pinned = self.pinned(tool)?;
        let record = self.agent.describe(tool).await?;
        let outdated = pinned.filter(|pinned| fingerprint(pinned) != fingerprint(&record));
        Ok((record, outdated))
    }

    fn changed(&self, record: &ToolDefinition) -> MarketError {
        let (tool, revision) = (record.tool_id, record.revision.unwrap_or(Revision::FIRST));
        MarketError::ToolChanged { toolset: self.toolset_name(), tool, revision }
    }

    fn toolset_name(&self) -> String {
        self.toolset.as_ref().map(|toolset| toolset.file().name.clone()).unwrap_or_default()
    }
}
