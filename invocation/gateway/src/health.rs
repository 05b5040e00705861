//! What is wrong with a running gateway and with each tool, in words that any caller may read.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use toolbooth_protocol::{Address, Status, ToolId};
use toolbooth_transport::{Code, Problem, Reach, http_client};

use crate::{
    catalogue::ServedTool,
    error::{Error, Result},
    folder::Settings,
    operator::Funds,
    state::GatewayState,
};

/// How long a command waits for a running gateway's answer.
const PATIENCE: Duration = Duration::from_secs(10);

/// The body of `GET /health`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Health {
    /// Whether nothing needs the operator's attention.
    pub(crate) healthy: bool,
    /// The gateway's own.
    pub(crate) problem: Option<String>,
    warning: Option<String>,
    pub(crate) tools: Vec<ToolHealth>,
    chain_age_secs: u64,
    claims_fail: bool,
    operator: Address,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ToolHealth {
    pub(crate) tool_id: ToolId,
    pub(crate) problem: Option<String>,
    /// What may be the buyers' doing, and so stops no sale.
    warning: Option<String>,
    /// Whether a call that a voucher or a cheque pays for is under way.
    pub(crate) vouchers_in_use: bool,
}

impl Health {
    pub(crate) async fn check(state: &GatewayState) -> Self {
        let GatewayState { registry, config, operator, chain, ledger, .. } = state;
        let (condition, age) = (operator.condition.lock().clone(), chain.age());
        let (read, mut problems) = (load_tools(state).await, Vec::new());
        if read.is_err() {
            problems.push("the gateway cannot read its settings or its tools' records".to_owned());
        }
        let (settings, all) = read.unwrap_or_default();
        let storage = check_storage(state).err().map(|problem| problem.detail);
        let is_operator = all.iter().any(|served| operator.operates(served.state()));
        let funds = condition.funds.filter(|funds| is_operator || !funds.reserve.is_zero());
        let funds = funds.and_then(Funds::problem);
        problems.extend(storage.iter().chain(&funds).cloned());
        if condition.claims_fail() {
            problems
                .push("claims fail, so no vouchers are taken: the gateway's log says why".into());
        }
        if age > config.max_chain_age {
            let age = age.as_secs();
            problems.push(format!("the last finalized block is {age} seconds old: check the node"));
        }

        let (mut healthy, mut tools) = (problems.is_empty(), Vec::new());
        for served in all {
            let tool = served.state();
            let status = tool.status_at(chain.now(), registry.config().liveness_ttl);
            let fault = (served.problem())
                .or(storage.clone().filter(|_| !tool.price.is_zero()))
                .or(funds.clone().filter(|_| operator.operates(tool)))
                .or((status == Status::Silent).then(|| "it is silent".into()));
            // What the owner chose is no reason for an alert.
            let problem = match status {
                Status::Paused => Some("it is paused".into()),
                Status::Deprecated => Some("it is deprecated".into()),
                Status::Active | Status::Silent => {
                    healthy &= fault.is_none();
                    let handover = "it is being handed over, so it takes only direct payments";
                    let changing = settings.is_changing_hands(tool, chain.block());
                    fault.or(changing.then(|| handover.into()))
                }
            };
            let vouchers_in_use = ledger.is_in_use(tool.id);
            let warning = served.backend().ok().and_then(|backend| backend.warning());
            tools.push(ToolHealth { tool_id: tool.id, problem, warning, vouchers_in_use });
        }
        Self {
            healthy,
            problem: (!problems.is_empty()).then(|| problems.join("; ")),
            warning: condition.no_vouchers.map(Into::into),
            tools,
            chain_age_secs: age.as_secs(),
            claims_fail: condition.claims_fail() || funds.is_some(),
            operator: operator.signer.address(),
        }
    }

    /// Asks the gateway that listens at `address` on this machine.
    pub(crate) async fn fetch(mut address: SocketAddr) -> Result<Self> {
        if address.ip() == Ipv4Addr::UNSPECIFIED {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let fetch = async {
            let client = http_client(Reach::Anywhere).no_proxy().tls_certs_only([]).build()?;
            let request = client.get(format!("http://{address}/health")).timeout(PATIENCE);
            request.send().await?.json().await
        };
        fetch.await.map_err(|_| Error::NotAnswering(address))
    }

    pub(crate) fn tool(&self, id: ToolId) -> Option<&ToolHealth> {
        self.tools.iter().find(|tool| tool.tool_id == id)
    }
}

/// Refuses a sale whose answer could not be kept for its buyer. No stored answer makes way for it:
/// each was paid for, and its buyer may not have received it.
pub(crate) fn check_storage(
    GatewayState { ledger, config, .. }: &GatewayState,
) -> Result<(), Problem> {
    if let Some(problem) = ledger.problem() {
        return Err(problem);
    }
    let cap = config.stored_answer_bytes;
    if ledger.answer_bytes() >= cap {
        let detail = format!(
            "the gateway's stored answers have reached their cap of {cap} bytes, so it sells nothing \
             until some expire: its operator can raise --max-stored-answers"
        );
        return Err(Problem::new(Code::ToolUnavailable, detail));
    }
    Ok(())
}

async fn load_tools(state: &GatewayState) -> Result<(Arc<Settings>, Vec<Arc<ServedTool>>)> {
    let (settings, mut all) = (state.settings.read()?, Vec::new());
    for id in settings.tools.keys() {
        all.extend(state.catalogue.get(*id).await?);
    }
    Ok((settings, all))
}
