//! `heartbeat` and `sweep`.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use toolbooth_client::{Error, Finished, Receipt, Registry, Signer, View};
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
            print_seen(session, &ids, &registry.heartbeat(&signer, &beats).await?);
            Ok(())
        })
        .await
    }
}

#[derive(clap::Args)]
pub(crate) struct Sweep {
    #[arg(value_name = "TOOL", required_unless_present = "all")]
    tools: Vec<ToolName>,
    /// Every tool that has gone silent, and every channel and chequebook whose close delay is over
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
            let swept = if self.all {
                sweep_all(&registry, &signer).await?
            } else {
                let view = registry.finalized().await?;
                let (info, mut tools) = (view.info().await?, Vec::new());
                for name in &self.tools {
                    let tool = name.any(&view, Some(signer.address())).await?.state;
                    tools.extend(is_unswept(&tool, &info).then_some(tool.id));
                }
                let receipts = registry.sweep(&signer, &tools).await?;
                Swept { tools, receipts, finished: Finished::default() }
            };
            swept.print(session);
            Ok(())
        })
        .await
    }
}

pub(crate) struct Swept {
    tools: Vec<ToolId>,
    receipts: Vec<Receipt>,
    finished: Finished,
}

impl Swept {
    fn print(&self, session: &Session) {
        let Self { tools, receipts, finished } = self;
        let (channels, chequebooks) = (&finished.closes.channels, &finished.closes.chequebooks);
        let transactions =
            Vec::from_iter(receipts.iter().chain(&finished.receipts).map(|it| it.transaction));
        let summary = format!(
            "{} tool(s), {} channel(s) and {} chequebook(s), in {} transaction(s)",
            tools.len(),
            channels.len(),
            chequebooks.len(),
            transactions.len()
        );
        let fields = json!({
            "tools": tools,
            "channels": channels,
            "chequebooks": chequebooks,
            "transactions": transactions,
        });
        session.out.one(&fields, &[("Swept", summary)]);
    }
}

/// Records every silence that is news, and finishes every close that is due.
pub(crate) async fn sweep_all(registry: &Registry, signer: &Signer) -> Result<Swept, Error> {
    let view = registry.finalized().await?;
    let (tools, closes) = tokio::try_join!(silent_tools(&view), registry.due_closes(&view))?;
    // A failure of one does not cut the other short.
    let (receipts, finished) =
        tokio::join!(registry.sweep(signer, &tools), registry.finish_closes(signer, &closes));
    Ok(Swept { tools, receipts: receipts?, finished: finished? })
}

async fn silent_tools(view: &View) -> Result<Vec<ToolId>, Error> {
    let (info, tools) = tokio::try_join!(view.info(), view.tools())?;
    Ok(tools.iter().filter(|tool| is_unswept(tool, &info)).map(|tool| tool.id).collect())
}

fn is_unswept(tool: &ToolState, info: &Info) -> bool {
    tool.status_at(info.now, info.config.liveness_ttl) != tool.status
}

fn print_seen(session: &Session, tools: &[ToolId], receipts: &[Receipt]) {
    let transactions: Vec<_> = receipts.iter().map(|receipt| receipt.transaction).collect();
    let summary = format!("{} tool(s), in {} transaction(s)", tools.len(), transactions.len());
    session.out.one(&json!({ "tools": tools, "transactions": transactions }), &[("Seen", summary)]);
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
