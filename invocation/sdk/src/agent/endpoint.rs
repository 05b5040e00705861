//! Calling a free tool that has no gateway, at its own endpoint.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use toolbooth_protocol::{Hash, ToolType};
use toolbooth_transport::{Output, Upstream, UpstreamOptions, keep_from_tools};

use super::{cache::CachedTool, call::Call, context::Context, per_tool::PerTool};
use crate::{
    error::{Error, Result},
    policy::limits::Policy,
};

#[derive(Default)]
pub(crate) struct Endpoints(PerTool<Mutex<Option<Arc<Connected>>>>);

/// A connection or a process, which lasts as long as the record and policy that it was made under.
struct Connected {
    fingerprint: Hash,
    policy: Policy,
    upstream: Upstream,
    /// Whether what earlier programs left has been removed.
    tidied: OnceCell<()>,
}

impl Endpoints {
    pub(crate) async fn call(
        &self,
        cx: &Context,
        call: Call<'_>,
        policy: &Policy,
    ) -> Result<Output> {
        let connected = self.connected(cx, call.tool, policy)?;
        connected.tidied.get_or_init(|| connected.upstream.tidy()).await;
        Ok(connected.upstream.call(call.function, call.arguments.clone(), None).await?)
    }

    fn connected(
        &self,
        cx: &Context,
        tool: &CachedTool,
        policy: &Policy,
    ) -> Result<Arc<Connected>> {
        let slot = self.0.get(tool.state.id);
        let mut kept = slot.lock();
        let fits =
            |kept: &&Arc<Connected>| kept.fingerprint == tool.fingerprint && kept.policy == *policy;
        if let Some(kept) = kept.as_ref().filter(fits) {
            return Ok(kept.clone());
        }
        if tool.record.tool_type == ToolType::McpStdio && policy.security.workspace.is_none() {
            return Err(Error::NoWorkspace);
        }
        let mut options = UpstreamOptions::default();
        options.timeout = cx.options.timeout;
        options.reply_bytes = cx.options.reply_bytes;
        options.reach = cx.reach(policy);
        options.workspace = policy.security.workspace.clone();
        options.forwarded_env = policy.security.forwarded_env.clone();
        options.homes = Some(cx.options.data_dir.join("homes"));
        options.isolation.no_sandbox = policy.security.no_sandbox;
        keep_from_tools(&cx.options.data_dir);
        let upstream = Upstream::new(&tool.record, options)?;
        let connected = Connected {
            fingerprint: tool.fingerprint,
            policy: policy.clone(),
            upstream,
            tidied: OnceCell::new(),
        };
        Ok(kept.insert(connected.into()).clone())
    }
}
