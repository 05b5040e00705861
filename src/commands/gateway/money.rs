//! `gateway status`, `channel claim`, and the claim before a handover.

use anyhow::Result;
use serde_json::json;
use toolbooth_client::{Error, Registry, Signer};
use toolbooth_gateway::{Folder, Seller, ToolReport};
use toolbooth_protocol::{Amount, ChannelId, ChannelStatus, Tool};

use crate::{
    output,
    session::{Session, gateway_dir},
};

pub(super) async fn status(session: &Session, folder: &Folder) -> Result<()> {
    let (registry, operator) = (session.registry().await?, folder.operator()?.account());
    let report = folder.report(&registry).await?;
    let funds = registry.chain().balance(operator).await?.spendable;
    let url = folder.serving_at(&registry)?.map(|address| format!("http://{address}"));
    let total = |part: fn(&ToolReport) -> Amount| {
        report.tools.iter().map(part).try_fold(Amount::ZERO, Amount::checked_add)
    };
    let totals = [
        ("served", total(|tool| tool.served)?),
        ("direct", total(|tool| tool.direct)?),
        ("claimed", total(|tool| tool.claimed)?),
        ("unclaimed", total(|tool| tool.unclaimed)?),
        ("lost", total(|tool| tool.lost)?),
    ];

    let mut value = json!(report);
    value["gateway"] = json!(url);
    value["operator"] = json!(operator.address());
    value["operator_balance"] = json!(funds);
    let mut fields = vec![
        ("Gateway", url.unwrap_or("not running".into())),
        ("Operator", format!("{operator}, with {} tokens for fees", funds.tokens())),
        ("Problem", output::optional(report.problem.as_ref())),
        ("Warning", output::optional(report.warning.as_ref())),
    ];
    for (name, amount) in totals {
        value[name] = json!(amount);
    }
    let [served, direct, claimed, unclaimed, lost] = totals.map(|(_, amount)| amount.tokens());
    fields.push(("Served", format!("{served} tokens, of which {direct} paid directly")));
    fields.push(("Channels", format!("{claimed} claimed, {unclaimed} unclaimed, {lost} lost")));
    session.out.one(&value, &fields);

    if !session.out.json {
        let header = ["Name", "Id", "Calls", "Served", "Unclaimed", "State"];
        session.out.list(&report.tools, header, |tool| {
            [
                output::optional(tool.name.as_ref()),
                tool.tool_id.to_string(),
                tool.calls.to_string(),
                tool.served.tokens(),
                tool.unclaimed.tokens(),
                tool.problem.clone().unwrap_or("approved".into()),
            ]
        });
    }
    Ok(())
}

#[derive(clap::Args)]
pub(crate) struct Claim {
    /// The channels; a closing one that is named is closed even if it owes nothing [default: all that owe anything]
    #[arg(value_name = "CHANNEL")]
    channels: Vec<ChannelId>,
    /// Sign as the tools' owner, with --signer, and not with the gateway's operator key
    #[arg(long)]
    as_owner: bool,
}

impl Claim {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let folder = Folder::open(gateway_dir(&session.settings.data_dir))?;
        let signer = if self.as_owner { session.signer()? } else { folder.operator()? };
        let claimed = folder.claim(&session.registry().await?, &signer, &self.channels).await?;

        session.out.list(&claimed, ["Channel", "Id", "Calls", "Claimed in all", "Closed"], |it| {
            let closed = if it.status == ChannelStatus::Closed { "yes" } else { "no" };
            let (channel, tool) = (it.channel_id.to_string(), it.tool_id.to_string());
            [channel, tool, it.calls.to_string(), it.claimed.tokens(), closed.into()]
        });
        if claimed.is_empty() {
            session.out.say("No channel owes anything.");
        }
        Ok(())
    }
}

/// For the commands that change a tool's owner, operator or gateway.
#[derive(clap::Args, Clone, Copy)]
pub(crate) struct Handover {
    /// Change the owner, operator or gateway without claiming first, and risk what channels owe
    #[arg(long)]
    force: bool,
}

impl Handover {
    /// Runs `change`, once nothing that the tool's channels owe is at stake.
    pub(crate) async fn run<T>(
        self,
        session: &Session,
        (registry, signer): (&Registry, &Signer),
        tool: &Tool,
        change: impl Future<Output = Result<T, Error>>,
    ) -> Result<T> {
        if self.force {
            return Ok(change.await?);
        }
        let folder = Folder::open(gateway_dir(&session.settings.data_dir))?;
        let seller = Seller::new(registry.clone(), signer.clone(), folder);
        let (outcome, claimed) = seller.hand_over(tool, change).await?;
        if !claimed.is_empty() {
            output::note(format!("First claimed all that {} channel(s) owed.", claimed.len()));
        }
        Ok(outcome)
    }
}
