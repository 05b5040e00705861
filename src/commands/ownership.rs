//! `transfer` and `treasury`: handovers, in two steps each.

use anyhow::Result;
use serde_json::json;
use toolbooth_protocol::Account;

use super::gateway::Handover;
use crate::{
    currency,
    output::optional,
    session::Session,
    tool_name::{ToolName, load},
};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("step").required(true))]
pub(crate) struct Transfer {
    tool: ToolName,
    /// Offer your tool to this account
    #[arg(long, group = "step", value_name = "ADDR")]
    to: Option<Account>,
    /// Take your offer back
    #[arg(long, group = "step")]
    cancel: bool,
    /// Accept a tool that is offered to you
    #[arg(long, group = "step")]
    accept: bool,
    /// With --accept, the new wallet [default: your own account, if the tool has a wallet]
    #[arg(long, conflicts_with_all = ["to", "cancel"], value_name = "ADDR")]
    wallet: Option<Account>,
    #[command(flatten)]
    handover: Handover,
}

impl Transfer {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let (signer, registry) = (session.signer()?, session.registry().await?);
        let view = registry.finalized().await?;
        let (id, receipt) = if self.accept {
            let tool = self.tool.exact(&view).await?.state;
            let wallet = match self.wallet {
                Some(wallet) => Some(registry.chain().map_payout_address(&signer, wallet).await?),
                None => tool.wallet.map(|_| signer.address()),
            };
            (tool.id, registry.accept_ownership(&signer, tool.id, tool.revision, wallet).await?)
        } else {
            let tool = self.tool.own(&view, signer.address()).await?;
            let (id, to) = (tool.state.id, self.to.map(|to| to.address()));
            let offer = registry.offer_ownership(&signer, id, to);
            match to {
                Some(_) => {
                    (id, self.handover.run(session, (&registry, &signer), &tool, offer).await?)
                }
                None => (id, offer.await?),
            }
        };

        let tool = load(&registry.finalized().await?, id).await?.state;
        session.out.one(
            &json!({
                "tool_id": id,
                "owner": tool.owner,
                "offered_to": tool.offered_to,
                "creator_wallet": tool.wallet,
                "transaction": receipt.transaction,
            }),
            &[
                ("Owner", tool.owner.to_string()),
                ("Offered to", optional(tool.offered_to)),
                ("Wallet", optional(tool.wallet)),
            ],
        );
        if tool.offered_to.is_some() {
            session
                .out
                .say(format!("\nThe new owner finishes with: toolbooth transfer {id} --accept"));
        }
        Ok(())
    }
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub(crate) struct Treasury {
    /// Offer the treasury's role to this account
    #[arg(long, value_name = "ADDR")]
    to: Option<Account>,
    /// Take the offer back
    #[arg(long)]
    cancel: bool,
    /// Accept the role, once it is offered to you
    #[arg(long)]
    accept: bool,
}

impl Treasury {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let registry = session.registry().await?;
        if self.accept {
            registry.accept_treasury(&session.signer()?).await?;
        } else if let Some(to) = self.to {
            let signer = session.signer()?;
            let to = registry.chain().map_payout_address(&signer, to).await?;
            registry.offer_treasury(&signer, Some(to)).await?;
        } else if self.cancel {
            registry.offer_treasury(&session.signer()?, None).await?;
        }

        let info = registry.finalized().await?.info().await?;
        let totals = info.totals;
        session.out.one(
            &json!({
                "treasury": info.treasury,
                "offered_to": info.treasury_offered_to,
                "payments": totals.payments,
                "volume": totals.volume,
                "commission": totals.commission,
            }),
            &[
                ("Treasury", info.treasury.to_string()),
                ("Offered to", optional(info.treasury_offered_to)),
                ("Payments", totals.payments.to_string()),
                ("Volume", currency::amount(totals.volume)),
                ("Commission", currency::amount(totals.commission)),
            ],
        );
        Ok(())
    }
}
