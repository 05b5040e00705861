//! `policy`.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::Result;
use serde_json::json;
use toolbooth_protocol::{Address, Amount, ParseError, Revision, ToolType};
use toolbooth_sdk::{Autonomy, Error, Grant, Policy as Stored, Wallet};

use crate::{
    currency,
    failure::failure,
    output,
    session::Session,
    tool_name::ToolName,
    typed_amount::{self, Currency},
};

#[derive(clap::Args)]
pub(crate) struct Policy {
    #[command(subcommand)]
    action: Option<Action>,
    /// Which caps to show or set: `native`, or an ERC-20's address [default: the registry's currency]
    #[arg(long, global = true, value_name = "ASSET")]
    asset: Option<AssetChoice>,
}

#[derive(Clone, Copy)]
struct AssetChoice(Option<Address>);

#[derive(clap::Subcommand)]
enum Action {
    /// Show the policy, today's spending and the approved tools (the default)
    Show,
    /// Change caps, autonomy, and what tools may reach
    Set(Set),
    /// Let agents call a tool without asking, until a function, its price or its payee changes
    Approve(Approve),
    /// Forget a tool's approval and pin
    Revoke {
        /// An id, or OWNER/NAME
        tool: ToolName,
    },
}

#[derive(clap::Args)]
#[command(arg_required_else_help = true)]
struct Set {
    /// The highest price of one call, or `none`
    #[arg(long, value_name = "X")]
    per_call: Option<Cap>,
    /// The most that any one tool is paid in a UTC day, or `none`
    #[arg(long, value_name = "X")]
    per_tool: Option<Cap>,
    /// The budget for a UTC day: prices, unspent deposits, and the fees that are paid in the same currency. With `none`, agents spend nothing
    #[arg(long, value_name = "X")]
    per_day: Option<Cap>,
    /// In an asset, the most of the chain's token that fees may take in a UTC day [default: 1]
    #[arg(long, value_name = "X", value_parser = fee_cap)]
    fees_per_day: Option<Cap>,
    /// readonly, supervised or full
    #[arg(long, value_name = "LEVEL", value_parser = autonomy)]
    autonomy: Option<Autonomy>,
    /// Whether a record may lead to a private address [default: only on a dev chain on loopback]
    #[arg(long, value_name = "BOOL")]
    allow_private: Option<bool>,
    /// The folder in which an approved tool's program starts
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// The environment variables that such a program is given; "" for none
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = variable)]
    forward_env: Option<Vec<String>>,
    /// Whether such a program runs with all of your rights, as it must without Landlock [default: false]
    #[arg(long, value_name = "BOOL")]
    no_sandbox: Option<bool>,
}

#[derive(clap::Args)]
struct Approve {
    /// An id, or OWNER/NAME
    tool: ToolName,
    /// Refuse unless the tool is still at this revision
    #[arg(long, value_name = "N")]
    revision: Option<u32>,
    /// Also let the program in its spawn_spec run on this machine
    #[arg(long, requires = "revision")]
    spawn: bool,
}

#[derive(Clone, Copy)]
struct Cap(Option<Amount>);

impl Policy {
    pub(crate) fn currency(&self) -> Currency {
        let chosen = |AssetChoice(asset)| asset.map_or(Currency::Native, Currency::Asset);
        self.asset.map_or(Currency::OfRegistry, chosen)
    }

    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let wallet = Wallet::open(&session.settings.data_dir)?;
        let set = match self.action.unwrap_or(Action::Show) {
            Action::Show => None,
            Action::Set(set) => Some(set),
            Action::Approve(approve) => return approve.run(session, &wallet).await,
            Action::Revoke { tool } => return revoke(session, &wallet, tool).await,
        };
        let asset = match self.asset {
            Some(AssetChoice(asset)) => asset,
            None => registry_asset(session).await,
        };
        if let Some(mut set) = set {
            if set.fees_per_day.is_some() && asset.is_none() {
                return Err(failure!(
                    "InvalidSetting",
                    "in the chain's token --per-day counts the fees too: leave out --fees-per-day"
                ));
            }
            set.workspace = set.workspace.as_deref().map(workspace).transpose()?;
            wallet.set_policy(|policy| set.apply(policy, asset)).await?;
        }
        show(session, &wallet, asset)
    }
}

/// The policy needs no node. Without one this goes by the chain's token, whose caps allow nothing
/// in an asset.
async fn registry_asset(session: &Session) -> Option<Address> {
    let consequence = "these caps are in the chain's token (for an ERC-20, give --asset)";
    session.registry_if_reachable(consequence).await?.asset().map(|asset| asset.address)
}

impl Set {
    fn apply(self, policy: &mut Stored, asset: Option<Address>) {
        let mut caps = policy.caps(asset);
        let given = [
            (&mut caps.per_call, self.per_call),
            (&mut caps.per_tool, self.per_tool),
            (&mut caps.per_day, self.per_day),
            (&mut caps.fees_per_day, self.fees_per_day),
        ];
        for (cap, given) in given {
            *cap = given.map_or(*cap, |given| given.0);
        }
        policy.set_caps(asset, caps);

        let Stored { allow_private, security, .. } = policy;
        *allow_private = self.allow_private.or(*allow_private);
        security.autonomy = self.autonomy.unwrap_or(security.autonomy);
        security.no_sandbox = self.no_sandbox.unwrap_or(security.no_sandbox);
        security.workspace = self.workspace.or(security.workspace.take());
        if let Some(names) = self.forward_env {
            security.forwarded_env = names.into_iter().filter(|name| !name.is_empty()).collect();
        }
    }
}

impl Approve {
    async fn run(self, session: &Session, wallet: &Wallet) -> Result<()> {
        let registry = session.registry().await?;
        let view = registry.finalized().await?;
        let tool = self.tool.exact(&view).await?;
        let (id, found) = (tool.state.id, tool.state.revision);
        if let Some(expected) = self.revision.map(Revision).filter(|expected| *expected != found) {
            return Err(Error::WrongRevision { tool: id, expected, found }.into());
        }
        let record = registry.record(&tool, view.info().await?.now).await?;
        if self.spawn && record.tool_type != ToolType::McpStdio {
            return Err(failure!("NoSpawnSpec", "this tool runs no program: leave out --spawn"));
        }
        let changes = wallet.changes(&record)?;
        let grant = if self.spawn { Grant::Spawn } else { Grant::Calls };
        wallet.approve(&record, grant).await?;

        let spec = record.spawn_spec.as_ref().filter(|_| self.spawn);
        let value = json!({
            "tool_id": id,
            "name": record.name,
            "revision": found,
            "price": record.price_per_call,
            "grant": grant,
            "spawn_spec": spec,
            "changes": changes,
        });
        let mut fields = vec![
            ("Approved", format!("{} ({id})", record.name)),
            ("Revision", found.to_string()),
            ("Price", output::price(record.price_per_call)),
            ("May run", output::optional(spec.map(|spec| json!(spec)))),
        ];
        fields.extend(changes.into_iter().map(|change| ("Changed", change)));
        session.out.one(&value, &fields);
        Ok(())
    }
}

async fn revoke(session: &Session, wallet: &Wallet, tool: ToolName) -> Result<()> {
    let id = match tool {
        // Taking an approval back must not wait for a node.
        ToolName::Id(id) => id,
        named => named.exact(&session.registry().await?.finalized().await?).await?.state.id,
    };
    if !wallet.revoke(id).await? {
        return Err(failure!("NotApproved", "tool {id} has no approval: see `toolbooth policy`"));
    }
    session.out.one(&json!({ "tool_id": id, "revoked": true }), &[("Revoked", id.to_string())]);
    Ok(())
}

fn show(session: &Session, wallet: &Wallet, asset: Option<Address>) -> Result<()> {
    let (policy, spending, approvals) =
        (wallet.policy()?, wallet.spending_in(asset)?, wallet.approvals()?);
    let cap = |cap: Option<Amount>, unset: &str| cap.map_or(unset.into(), currency::amount);
    let (caps, in_chequebooks) =
        (policy.caps(asset), Some(spending.in_chequebooks).filter(|it| !it.is_zero()));
    let private = match policy.allow_private {
        Some(true) => "allowed",
        Some(false) => "refused",
        None => "refused, except on a dev chain on loopback",
    };
    let fields = [
        ("Asset", output::optional(asset)),
        ("Per call", cap(caps.per_call, "no cap")),
        ("Per tool", cap(caps.per_tool, "no cap")),
        ("Per day", cap(caps.per_day, "not set, so agents spend nothing")),
        ("Fees per day", output::optional(asset.and(caps.fee_cap()).map(currency::native))),
        ("Autonomy", policy.security.autonomy.to_string()),
        ("Private addresses", private.into()),
        ("Workspace", output::optional(policy.security.workspace.as_deref().map(Path::display))),
        ("Forwarded", policy.security.forwarded_env.join(", ")),
        ("Sandbox", output::optional(policy.security.no_sandbox.then_some("off"))),
        ("Spent today", currency::amount(spending.spent_today)),
        ("Of which fees", cap(Some(spending.fees_in_asset).filter(|it| !it.is_zero()), "")),
        (asset.map_or("Of which fees", |_| "Fees today"), currency::native(spending.fees)),
        ("In channels", currency::amount(spending.in_channels)),
        ("In chequebooks", cap(in_chequebooks, "")),
        ("Kept payments", cap(Some(spending.kept_payments).filter(|it| !it.is_zero()), "")),
        ("Left today", cap(spending.left_today, "")),
    ];
    let value =
        json!({ "policy": policy, "asset": asset, "spending": spending, "approvals": approvals });
    session.out.one(&value, &fields);
    if !session.out.json {
        session.out.list(
            &approvals,
            ["Name", "Id", "Revision", "Grant", "Paid today"],
            |approval| {
                let paid = spending.tools.get(&approval.tool_id).copied().unwrap_or_default();
                let (id, revision) = (approval.tool_id.to_string(), approval.revision.to_string());
                [
                    approval.name.clone(),
                    id,
                    revision,
                    approval.grant.to_string(),
                    currency::amount(paid),
                ]
            },
        );
    }
    Ok(())
}

impl FromStr for Cap {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let given = !text.trim().eq_ignore_ascii_case("none");
        given.then(|| typed_amount::money(text)).transpose().map(Self)
    }
}

fn fee_cap(text: &str) -> Result<Cap, ParseError> {
    let given = !text.trim().eq_ignore_ascii_case("none");
    given.then(|| typed_amount::native(text)).transpose().map(Cap)
}

impl FromStr for AssetChoice {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        (!text.trim().eq_ignore_ascii_case("native")).then(|| text.parse()).transpose().map(Self)
    }
}

fn autonomy(text: &str) -> Result<Autonomy, &'static str> {
    text.trim().parse().map_err(|_| "expected readonly, supervised or full")
}

fn variable(text: &str) -> Result<String, &'static str> {
    let name = Some(text.trim()).filter(|name| !name.contains(['=', ' ']));
    name.map(Into::into).ok_or("expected names alone, with commas between them")
}

/// Agents start in other folders, so a relative path would mean something else to them.
fn workspace(path: &Path) -> Result<PathBuf> {
    let found = path.canonicalize().ok().filter(|found| found.is_dir() && found.to_str().is_some());
    found.ok_or_else(|| failure!("NoWorkspace", "{} is no folder: make it first", path.display()))
}
