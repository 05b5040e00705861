//! The served tools: each approval, joined with the chain's record and a way to reach the tool.

mod backend;
mod breaking;
mod document;
mod failures;
mod functions;
mod meaning;

use std::{
    collections::HashMap,
    sync::{Arc, atomic::AtomicU32},
};

use parking_lot::Mutex;
use toolbooth_client::Registry;
use toolbooth_protocol::{Amount, Tool, ToolDefinition, ToolId, ToolState};
use toolbooth_transport::{Code, Problem, tool_url};

pub(crate) use self::{backend::Backend, functions::Functions};
use crate::{
    config::Config,
    error::Result,
    folder::{Approval, Folder},
    ledger::Ledger,
};

/// An approved tool, as one finalized block has it.
pub(crate) struct ServedTool {
    pub(crate) tool: Tool,
    /// The registry's.
    unit: Amount,
    approval: Approval,
    /// Or else why it cannot be served, in words that any caller may read.
    backend: Result<Arc<Backend>, String>,
    /// Since the last heartbeat.
    pub(crate) free_calls: Arc<AtomicU32>,
}

impl ServedTool {
    pub(crate) fn state(&self) -> &ToolState {
        &self.tool.state
    }

    /// What a call of `function` costs. Only the registered functions can lower that.
    pub(crate) fn price_of(&self, function: &str) -> Amount {
        let own = self.backend.as_ref().ok().and_then(|backend| backend.prices.get(function));
        own.map_or(self.state().price, |own| self.state().price.min(own.round_down(self.unit)))
    }

    /// What the upstream's wish to charge `asked` counts for. It has a say only if it is metered.
    pub(crate) fn metered(&self, asked: Amount) -> Option<Amount> {
        self.approval.metered.then(|| asked.round_down(self.unit))
    }

    /// How long a call may take, if the operator lets its calls be jobs.
    pub(crate) fn job_timeout_secs(&self) -> Option<u32> {
        self.approval.job_timeout_secs
    }

    /// The public URL of the resource at `path`, below the tool's own.
    pub(crate) fn url(&self, path: &str) -> String {
        let gateway = self.backend.as_ref().ok().and_then(|it| it.record.gateway.as_deref());
        tool_url(gateway.unwrap_or_default(), self.state().id) + "/" + path
    }

    pub(crate) fn backend(&self) -> Result<&Arc<Backend>, Problem> {
        self.backend.as_ref().map_err(|reason| {
            Problem::new(Code::ToolUnavailable, format!("the tool is not being served: {reason}"))
        })
    }

    /// Why some or all of its functions cannot be called, in words that any caller may read.
    pub(crate) fn problem(&self) -> Option<String> {
        let backend = match &self.backend {
            Ok(backend) => backend,
            Err(reason) => return Some(reason.clone()),
        };
        let misfit = backend.misfit().map(|name| {
            format!(
                "the last result of {name:?} did not fit its outputSchema, so it was not charged"
            )
        });
        match backend.last_check()? {
            Err(problem) => Some(format!("its upstream is down: {problem}")),
            Ok(_) if backend.was_refused() => {
                Some("its upstream answered its last calls with 401: check its key".into())
            }
            Ok(functions) => {
                let changed = functions.changed();
                let Some((first, others)) = changed.split_first() else { return misfit };
                let more = if others.is_empty() { "" } else { ", among others," };
                Some(format!(
                    "the schema of {first:?}{more} is no longer the registered one: \
                     the operator can run `toolbooth gateway add {} --refresh`",
                    self.state().id
                ))
            }
        }
    }
}

pub(crate) struct Catalogue {
    registry: Registry,
    folder: Folder,
    ledger: Arc<Ledger>,
    config: Config,
    served: Mutex<HashMap<ToolId, Arc<ServedTool>>>,
    /// Held from reading a tool to storing it, so that an older reading never replaces a newer.
    loading: tokio::sync::Mutex<()>,
}

impl Catalogue {
    pub(crate) fn new(
        registry: Registry,
        folder: Folder,
        ledger: Arc<Ledger>,
        config: Config,
    ) -> Self {
        let (served, loading) = Default::default();
        Self { registry, folder, ledger, config, served, loading }
    }

    /// The tool, if it is approved and the chain has it.
    pub(crate) async fn get(&self, id: ToolId) -> Result<Option<Arc<ServedTool>>> {
        let settings = self.folder.settings.read()?;
        let Some(approval) = settings.tools.get(&id) else { return Ok(None) };
        match self.loaded(id).filter(|served| served.approval == *approval) {
            Some(served) => Ok(Some(served)),
            None => Box::pin(self.reload(id)).await,
        }
    }

    /// The tool as it was last read, if it has been.
    pub(crate) fn loaded(&self, id: ToolId) -> Option<Arc<ServedTool>> {
        self.served.lock().get(&id).cloned()
    }

    /// Reads every approved tool again, and lets go of the others.
    pub(crate) async fn reload_all(&self) -> Result<Vec<Arc<ServedTool>>> {
        let settings = self.folder.settings.read()?;
        self.served.lock().retain(|id, _| settings.tools.contains_key(id));
        let mut all = Vec::new();
        for id in settings.tools.keys() {
            all.extend(self.reload(*id).await?);
        }
        Ok(all)
    }

    /// Removes the homes of tools that are no longer approved.
    pub(crate) async fn remove_unused_homes(&self) -> Result {
        let Ok(mut tools) = tokio::fs::read_dir(backend::homes(&self.folder)).await else {
            return Ok(());
        };
        while let Ok(Some(tool)) = tools.next_entry().await {
            if let Ok(id) = tool.file_name().to_string_lossy().parse::<ToolId>()
                && !self.folder.settings.read()?.tools.contains_key(&id)
                && let Err(error) = tokio::fs::remove_dir_all(tool.path()).await
            {
                tracing::warn!("cannot remove the homes of tool {id}: {error}");
            }
        }
        Ok(())
    }

    /// Reads one tool again. Its connection or process is kept, unless its listing or approval has changed.
    pub(crate) async fn reload(&self, id: ToolId) -> Result<Option<Arc<ServedTool>>> {
        let _loading = self.loading.lock().await;
        let Some(approval) = self.folder.settings.read()?.tools.get(&id).cloned() else {
            return Ok(None);
        };
        let view = self.registry.finalized().await?;
        let Some(tool) = view.tool(id).await? else { return Ok(None) };
        let old = self.loaded(id);
        if old.is_none() {
            // Approval did this already, unless the ledger has been lost since.
            let since = view.info().await?.log.sequence;
            self.ledger.enrol(id, since).await?;
        }

        let unchanged = |old: &&Arc<ServedTool>| {
            (&old.approval, &old.tool.listing, old.state().owner)
                == (&approval, &tool.listing, tool.state.owner)
        };
        let kept = old.as_ref().filter(unchanged).map(|old| old.backend.clone());
        let backend = match kept {
            Some(Ok(backend)) => Ok(backend),
            _ => self.connect(&tool, &approval).await?,
        };
        let free_calls = old.map(|old| old.free_calls.clone()).unwrap_or_default();
        let served = Arc::new(ServedTool {
            tool,
            unit: self.registry.unit(),
            approval,
            backend,
            free_calls,
        });
        self.served.lock().insert(id, served.clone());
        Ok(Some(served))
    }

    /// The outer error is one that may pass. The inner one affects this tool alone.
    async fn connect(
        &self,
        tool: &Tool,
        approval: &Approval,
    ) -> Result<Result<Arc<Backend>, String>> {
        let id = tool.state.id;
        let connect = |record: ToolDefinition| {
            if let Some(objection) = approval.objection(&record) {
                tracing::warn!("not serving tool {id}: {objection}");
                return Ok(Err(objection));
            }
            let secrets = self.folder.approvals.unseal(id, approval)?;
            Ok(Ok(Arc::new(Backend::new(
                record,
                &secrets,
                &self.config,
                &self.folder,
                approval.generation,
            )?)))
        };
        let record = self.folder.records.read(&self.registry, tool, tool.state.last_seen_at).await;
        match record.and_then(connect) {
            Err(error) if error.is_transient() => Err(error),
            Err(error) => {
                tracing::error!("not serving tool {id}: {error}");
                Ok(Err("the gateway's log says why".into()))
            }
            connected => connected,
        }
    }
}
