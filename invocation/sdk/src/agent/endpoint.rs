//! Calling a free tool that has no gateway, at its own endpoint.

use std::sync::Arc;

use toolbooth_protocol::{Hash, ToolType};
use toolbooth_transport::{Output, Upstream, UpstreamOptions};

use super::{Agent, Call};
use crate::{
    error::{Error, Result},
    policy::Policy,
};

/// A connection or a process, which lasts as long as the record and policy that it was made under.
pub(super) struct Connected {
    fingerprint: Hash,
    policy: Policy,
    upstream: Upstream,
}

impl Agent {
    pub(super) async fn call_endpoint(&self, call: Call<'_>, policy: &Policy) -> Result<Output> {
        let connected = self.connected(call, policy)?;
        Ok(connected.upstream.call(call.function, call.arguments.clone(), None).await?)
    }

    fn connected(
        &self,
        Call { slot, tool, .. }: Call<'_>,
        policy: &Policy,
    ) -> Result<Arc<Connected>> {
        let mut kept = slot.upstream.lock();
        let fits =
            |kept: &&Arc<Connected>| kept.fingerprint == tool.fingerprint && kept.policy == *policy;
        if let Some(kept) = kept.as_ref().filter(fits) {
            return Ok(kept.clone());
        }
        if tool.record.tool_type == ToolType::McpStdio && policy.security.workspace.is_none() {
            return Err(Error::NoWorkspace);
        }
        let mut options = UpstreamOptions::default();
        options.timeout = self.0.options.timeout;
        options.reply_bytes = self.0.options.reply_bytes;
        options.reach = self.reach(policy);
        options.workspace = policy.security.workspace.clone();
        options.forwarded_env = policy.security.forwarded_env.clone();
        let upstream = Upstream::new(&tool.record, options)?;
        let connected =
            Connected { fingerprint: tool.fingerprint, policy: policy.clone(), upstream };
        Ok(kept.insert(connected.into()).clone())
    }
}
