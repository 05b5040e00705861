//! `heartbeat` and `sweep`.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use toolbooth_client::{Error, Receipt, View};
use toolbooth_protocol::{Beat, Info, Status, ToolId, ToolState};

use crate::{
    failure::{self, failure},
    session::Session,
    settings::duration,
    signal::stop_requested,
    tool_name::ToolName,
};

/// How soon a failed round is tried again, since the next may come too late to keep a tool alive.
const RETRY_AFTER: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(crate) struct Heartbeat {
    #[arg(value_name = "TOOL", required_unless_present = "all")]
    tools: Vec<ToolName>,
    /// Every tool that you own or operate, except deprecated ones
    #[arg(long, conflicts_with = "tools")]
    all: bool,
    /// Repeat at this interval, such as 6h, until stopped
    #[arg(long, value_name = "TIME", value_parser = duration)]
    every: Option<Duration>,
    /// Free calls served since the last heartbeat, to add to each tool's count
    #[arg(long, default_value_t = 0, value_name = "N", conflicts_with_all = ["all", "every"])]
    free_calls: u32,
}

impl Heartbeat {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let (signer, registry) = (session.signer()?, session.registry().await?);
        let (me, ttl) = (signer.address(), registry.config().liveness_ttl);
        if self.every.is_some_and(|every| every.as_secs() >= ttl.into()) {
            return Err(failure!(
                "IntervalTooLong",
                "tools here go silent after {ttl}s: give a shorter --every"
            ));
        }
        let is_mine = |tool: &ToolState| {
            tool.status != Status::Deprecated && (tool.owner == me || tool.operator == Some(me))
        };

        repeat(self.every, async || {
            let view = registry.finalized().await?;
            let mut ids = Vec::new();
            if self.all {
                ids.extend(view.tools().await?.into_iter().filter(is_mine).map(|tool| tool.id));
            }
            for name in &self.tools {
                ids.push(name.any(&view, Some(me)).await?.state.id);
            }
            let beats: Vec<_> =
                ids.iter().map(|&tool| Beat { tool, free_calls: self.free_calls }).collect();
            print(session, "Seen", &ids, &registry.heartbeat(&signer, &beats).await?);
            Ok(())
        })
        .await
    }
}

#[derive(clap::Args)]
pub(crate) struct Sweep {
    #[arg(value_name = "TOOL", required_unless_present = "all")]
    tools: Vec<ToolName>,
    /// Every tool in the registry that has gone silent
    #[arg(long, conflicts_with = "tools")]
    all: bool,
    /// Repeat at this interval, such as 1h, until stopped
    #[arg(long, value_name = "TIME", value_parser = duration)]
    every: Option<Duration>,
}

impl Sweep {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let (signer, registry) = (session.signer()?, session.registry().await?);
        repeat(self.every, async || {
            let view = registry.finalized().await?;
            let info = view.info().await?;
            let mut ids = if self.all { silent_tools(&view, &info).await? } else { Vec::new() };
            for name in &self.tools {
                let tool = name.any(&view, Some(signer.address())).await?.state;
                ids.extend(is_unswept(&tool, &info).then_some(tool.id));
            }
            print(session, "Swept", &ids, &registry.sweep(&signer, &ids).await?);
            Ok(())
        })
        .await
    }
}

/// The tools whose silence nobody has recorded yet.
pub(crate) async fn silent_tools(view: &View, info: &Info) -> Result<Vec<ToolId>, Error> {
    let tools = view.tools().await?;
    Ok(tools.iter().filter(|tool| is_unswept(tool, info)).map(|tool| tool.id).collect())
}

fn is_unswept(tool: &ToolState, info: &Info) -> bool {
    tool.status_at(info.now, info.config.liveness_ttl) != tool.status
}

fn print(session: &Session, label: &str, tools: &[ToolId], receipts: &[Receipt]) {
    let transactions: Vec<_> = receipts.iter().map(|receipt| receipt.transaction).collect();
    let summary = format!("{} tool(s), in {} transaction(s)", tools.len(), transactions.len());
    session.out.one(&json!({ "tools": tools, "transactions": transactions }), &[(label, summary)]);
}

/// Runs `round` once, and then at each interval. Only the first round's failure ends the command.
async fn repeat(every: Option<Duration>, round: impl AsyncFn() -> Result<()>) -> Result<()> {
    let Some(every) = every else { return round().await };
    let stop = stop_requested()?;
    let rounds = async {
        round().await?;
        let mut pause = every;
        loop {
            tokio::time::sleep(pause).await;
            let failed = round().await.inspect_err(failure::report).is_err();
            pause = if failed { every.min(RETRY_AFTER) } else { every };
        }
    };
    tokio::select! {
        () = stop => Ok(()),
        failed = rounds => failed,
    }
}
