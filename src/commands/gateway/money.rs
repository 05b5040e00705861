//! `gateway status`, `channel claim`, `chequebook claim`, and the claim before a handover.

use anyhow::Result;
use serde_json::json;
use toolbooth_client::{Error, Registry, Signer};
use toolbooth_gateway::{Folder, ProcessReport, Seller, ToolReport};
use toolbooth_protocol::{Amount, ChannelId, ChannelStatus, Tool};

use super::ledger::SharedLedger;
use crate::{
    currency, output,
    session::{Session, gateway_dir},
};

pub(super) async fn status(session: &Session, folder: &Folder) -> Result<()> {
    let (registry, operator) = (session.registry().await?, folder.operator()?.account());
    let report = folder.report(&registry).await?;
    let funds = registry.fee_funds(operator).await?;
    let url = |process: &ProcessReport| format!("http://{}", process.address);
    let described = |process: &ProcessReport| {
        let role = if process.claims && report.processes.len() > 1 { " (claims)" } else { "" };
        url(process) + role
    };
    let running = Vec::from_iter(report.processes.iter().map(described)).join(", ");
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
    value["gateway"] = json!(report.processes.first().map(url));
    value["operator"] = json!(operator.address());
    value["operator_balance"] = json!(funds);
    let mut fields = vec![
        ("Gateway", if running.is_empty() { "not running".into() } else { running }),
        ("Operator", format!("{operator}, with {} tokens for fees", funds.tokens())),
        ("Problem", output::optional(report.problem.as_ref())),
        ("Warning", output::optional(report.warning.as_ref())),
    ];
    for (name, amount) in totals {
        value[name] = json!(amount);
    }
    let [served, direct, claimed, unclaimed, lost] = totals.map(|(_, amount)| amount);
    let [direct, claimed, unclaimed, lost] =
        [direct, claimed, unclaimed, lost].map(currency::amount);
    fields
        .push(("Served", format!("{}, of which {direct} paid directly", currency::money(served))));
    fields
        .push(("From deposits", format!("{claimed} claimed, {unclaimed} unclaimed, {lost} lost")));
    let shortfall = total(|tool| tool.shortfall)?;
    value["shortfall"] = json!(shortfall);
    if !shortfall.is_zero() {
        let owed = currency::money(shortfall);
        fields.push((
            "Shortfalls",
            format!("{owed} of what is unclaimed has bounced, and is still owed"),
        ));
    }
    session.out.one(&value, &fields);

    if !session.out.json {
        let header = ["Name", "Id", "Calls", "Served", "Unclaimed", "State"];
        session.out.list(&report.tools, header, |tool| {
            [
                output::optional(tool.name.as_ref()),
                tool.tool_id.to_string(),
                tool.calls.to_string(),
                currency::amount(tool.served),
                currency::amount(tool.unclaimed),
                tool.problem.clone().unwrap_or("approved".into()),
            ]
        });
    }
    Ok(())
}

#[derive(clap::Args)]
pub(crate) struct Claim {
    /// The channels; a closing one that is named is closed even if it owes nothing [default: all that owe anything, and all chequebooks too]
    #[arg(value_name = "CHANNEL")]
    channels: Vec<ChannelId>,
    #[command(flatten)]
    claimant: ClaimCheques,
}

#[derive(clap::Args)]
pub(crate) struct ClaimCheques {
    /// Sign as the tools' owner, with --signer, and not with the gateway's operator key
    #[arg(long)]
    as_owner: bool,
    #[command(flatten)]
    ledger: SharedLedger,
}

impl ClaimCheques {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let (folder, signer) = self.open(session).await?;
        let claimed = folder.claim_cheques(&session.registry().await?, &signer).await?;
        session.out.list(
            &claimed,
            ["Chequebook", "Id", "Calls", "Charged", "Claimed in all"],
            |it| {
                let [charged, claimed] = [it.charged, it.claimed].map(currency::amount);
                [
                    it.chequebook_id.to_string(),
                    it.tool_id.to_string(),
                    it.calls.to_string(),
                    charged,
                    claimed,
                ]
            },
        );
        if claimed.is_empty() {
            session.out.say("No chequebook owes anything that is still to be claimed.");
        }
        for it in claimed.iter().filter(|it| !it.shortfall.is_zero()) {
            let (id, owed) = (it.chequebook_id, currency::money(it.shortfall));
            session.out.say(format!(
                "Chequebook {id} has bounced, and still owes {owed}. Its bond is held until it pays."
            ));
        }
        Ok(())
    }

    async fn open(&self, session: &Session) -> Result<(Folder, Signer)> {
        let folder = Folder::open(gateway_dir(&session.settings.data_dir))?;
        let folder = self.ledger.apply(folder).await?;
        let signer = if self.as_owner { session.signer()? } else { folder.operator()? };
        Ok((folder, signer))
    }
}

impl Claim {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let ((folder, signer), registry) =
            (self.claimant.open(session).await?, session.registry().await?);
        let cheques = async {
            match self.channels.is_empty() {
                true => folder.claim_cheques(&registry, &signer).await,
                false => Ok(Vec::new()),
            }
        };
        let (claimed, cheques) =
            tokio::try_join!(folder.claim(&registry, &signer, &self.channels), cheques)?;
        if !cheques.is_empty() {
            output::note(format!("Also claimed {} debt(s) of chequebooks.", cheques.len()));
        }

        session.out.list(&claimed, ["Channel", "Id", "Calls", "Claimed in all", "Closed"], |it| {
            let closed = if it.status == ChannelStatus::Closed { "yes" } else { "no" };
            let (channel, tool) = (it.channel_id.to_string(), it.tool_id.to_string());
            [channel, tool, it.calls.to_string(), currency::amount(it.claimed), closed.into()]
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
    /// Change the owner, operator or gateway without claiming first, and risk what channels and chequebooks owe
    #[arg(long)]
    force: bool,
}

impl Handover {
    /// Runs `change`, once nothing that the tool is owed is at stake.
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
        let folder = SharedLedger::from_environment().apply(folder).await?;
        let seller = Seller::new(registry.clone(), signer.clone(), folder);
        let (outcome, claimed) = seller.hand_over(tool, change).await?;
        if !claimed.is_empty() {
            output::note(format!("First claimed all that {} channel(s) owed.", claimed.len()));
        }
        Ok(outcome)
    }
}
