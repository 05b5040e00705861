//! `gateway`, `channel claim` and `chequebook claim`: the seller's commands.

mod access;
mod accounts;
mod add;
mod ledger;
mod money;
mod preview;
mod serve;

use std::path::PathBuf;

use anyhow::Result;
use toolbooth_gateway::{Folder, Period};
use toolbooth_protocol::ToolId;

use self::ledger::SharedLedger;
pub(crate) use self::money::{Claim, ClaimCheques, Handover};
use crate::{
    failure::failure,
    selection::Selection,
    session::{Session, gateway_dir},
    tool_name::ToolName,
};

#[derive(clap::Args)]
pub(crate) struct Gateway {
    #[command(subcommand)]
    action: Action,
    /// The key that seals secrets; keep it apart from backups [default: in the gateway's folder]
    #[arg(long, global = true, env = "TOOLBOOTH_SEAL_KEY", value_name = "FILE")]
    seal_key: Option<PathBuf>,
    #[command(flatten)]
    ledger: SharedLedger,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Sell a tool: seal its key, register it, and approve it for serving
    Add(Box<add::Add>),
    /// Stop serving a tool, and forget its secret
    Remove {
        /// An approved tool's id or name
        tool: ToolName,
    },
    /// Serve the approved tools, send their heartbeats, and claim what they are owed
    Serve(Box<serve::Serve>),
    /// Show what has been served, claimed and left unclaimed
    Status,
    /// Show a line for each call: time, tool, function, payer, outcome, charge and duration
    Log(Selection),
    /// Show what each tool was charged for, has claimed, paid in fees and is owed, in each period
    Statement {
        #[command(flatten)]
        selection: Selection,
        /// The length of a period: day or month
        #[arg(long, value_name = "PERIOD", default_value = "day")]
        by: Period,
    },
    /// Replace, list and remove the keys that tools' upstreams demand
    #[command(subcommand)]
    Secret(access::Secret),
    /// Make, list and revoke the API keys that callers present
    #[command(subcommand)]
    Key(access::Key),
    /// Move this folder's ledgers, approvals, secrets and API keys into PostgreSQL
    MoveLedger {
        /// A database that holds no gateway yet [default: --database]
        url: Option<String>,
    },
    /// Replace the operator's key, once it is lost or stolen
    NewOperator,
}

impl Gateway {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let path = gateway_dir(&session.settings.data_dir);
        // Opening a folder makes it, and a dry run leaves nothing behind.
        let is_dry_run = matches!(&self.action, Action::Add(add) if add.dry_run);
        let scratch = (is_dry_run && !path.exists()).then(tempfile::tempdir).transpose()?;
        let mut folder = Folder::open(scratch.as_ref().map_or(&*path, |scratch| scratch.path()))?;
        if let Some(path) = self.seal_key {
            folder = folder.with_seal_key(path);
        }
        if !matches!(self.action, Action::MoveLedger { .. }) {
            folder = self.ledger.apply(folder).await?;
        }
        match self.action {
            Action::MoveLedger { url } => self.ledger.move_into(session, &folder, url).await,
            Action::NewOperator => {
                let operator = folder.replace_operator()?.account();
                let value = serde_json::json!({ "operator": operator.address() });
                session.out.one(&value, &[("Operator", operator.to_string())]);
                session.out.say(
                    "Copy operator.key to every process, restart each, and run `toolbooth gateway add TOOL` for each tool.",
                );
                Ok(())
            }
            Action::Add(command) => command.run(session, folder).await,
            Action::Remove { tool } => {
                let id = approved(&folder, &tool)?;
                folder.remove(id)?;
                session
                    .out
                    .one(&serde_json::json!({ "tool_id": id }), &[("Removed", id.to_string())]);
                session.out.say("It can still be paid on chain: `toolbooth pause` stops that.");
                Ok(())
            }
            Action::Serve(command) => command.run(session, folder).await,
            Action::Status => money::status(session, &folder).await,
            Action::Log(selection) => accounts::log(session, &folder, &selection).await,
            Action::Statement { selection, by } => {
                accounts::statement(session, &folder, &selection, by).await
            }
            Action::Secret(command) => command.run(session, &folder),
            Action::Key(command) => command.run(session, &folder),
        }
    }
}

/// The approved tool that `name` means. It asks no node, so that access can be cut without one.
fn approved(folder: &Folder, name: &ToolName) -> Result<ToolId> {
    let name = match name {
        ToolName::Id(id) => return Ok(*id),
        ToolName::Qualified(_, name) | ToolName::Bare(name) => name,
    };
    let mut found = folder.tools()?.into_iter().filter(|(_, approved)| approved == name);
    match (found.next(), found.next()) {
        (Some((id, _)), None) => Ok(id),
        (None, _) => Err(failure!("UnknownTool", "this gateway has no tool called {name:?}")),
        _ => Err(failure!("AmbiguousTool", "several tools are called {name:?}: give an id")),
    }
}
