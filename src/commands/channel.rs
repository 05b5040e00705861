//! `channel`.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use toolbooth_protocol::{Amount, ChannelId, Hash, Tool, ToolDefinition};
use toolbooth_sdk::{Agent, ChannelReport, Wallet};

use crate::{
    currency, failure::failure, output, session::Session, settings::duration, tool_name::ToolName,
    typed_amount,
};

#[derive(clap::Subcommand)]
pub(crate) enum Channel {
    /// Deposit for many calls of one tool, which then need no transaction
    Open {
        /// An id, or OWNER/NAME
        tool: ToolName,
        /// The amount to deposit
        #[arg(long, value_name = "X", value_parser = typed_amount::money)]
        deposit: Amount,
        /// Deposit nothing if the tool's price is above this
        #[arg(long, value_name = "X", value_parser = typed_amount::money)]
        max_price: Option<Amount>,
    },
    /// Show the channels that you pay through
    List {
        /// Search the whole chain, for those that this data folder does not know
        #[arg(long)]
        all: bool,
    },
    /// Add to a channel's deposit
    TopUp {
        /// Its number
        channel: ChannelId,
        /// The amount to add
        #[arg(value_parser = typed_amount::money)]
        amount: Amount,
    },
    /// As a seller, claim now what channels owe your gateway
    Claim(super::gateway::Claim),
    /// Get the rest of a deposit back; if the gateway is gone, run it again after the close delay
    Close {
        /// Its number
        channel: ChannelId,
        /// How long to wait for the gateway to claim and refund, not counting waits for finality
        #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration)]
        wait: Duration,
    },
    /// Stop counting deposits on a chain that is gone, such as a reset devnet, against the budget
    WriteOff {
        /// That chain's genesis hash, which an OverBudget refusal gives
        genesis: Hash,
    },
}

impl Channel {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let report = match self {
            Self::Open { tool, deposit, max_price } => {
                let agent = session.agent().await?;
                let tool = tool.exact(&agent.registry().finalized().await?).await?;
                let report = agent.open_channel(tool.state.id, deposit, max_price).await?;
                warn_if_no_gateway(&tool);
                report
            }
            Self::Claim(command) => return command.run(session).await,
            Self::List { all } => return list(session, all).await,
            Self::WriteOff { genesis } => return write_off(session, genesis).await,
            Self::TopUp { channel, amount } => {
                session.agent().await?.top_up(channel, amount).await?
            }
            Self::Close { channel, wait } => {
                let (signer, mut options) = (session.signer()?, session.agent_options());
                options.patience = wait;
                Agent::open(session.registry().await?, signer, options)?
                    .close_channel(channel)
                    .await?
            }
        };
        show(session, &report);
        Ok(())
    }
}

/// It is no refusal, since the tool's owner may take vouchers in some other way.
fn warn_if_no_gateway(tool: &Tool) {
    if ToolDefinition::from_listing(&tool.listing).is_ok_and(|record| record.gateway.is_none()) {
        output::note(
            "warning: the tool names no gateway, so `toolbooth call` cannot spend this deposit",
        );
    }
}

async fn write_off(session: &Session, genesis: Hash) -> Result<()> {
    let sum = Wallet::open(&session.settings.data_dir)?.write_off(genesis).await?;
    if sum.is_zero() {
        return Err(failure!(
            "NoDeposits",
            "this data folder counts no deposit on chain {genesis}"
        ));
    }
    let fields = [("Chain", genesis.to_string()), ("Written off", sum.tokens())];
    session.out.one(&json!({ "genesis": genesis, "written_off": sum }), &fields);
    Ok(())
}

async fn list(session: &Session, all: bool) -> Result<()> {
    let agent = session.agent().await?;
    let channels = if all { agent.channels_on_chain().await? } else { agent.channels().await? };
    let header = ["Channel", "Id", "Status", "Deposit", "Calls", "Charged", "Signed", "Claimed"];
    session.out.list(&channels, header, |channel| {
        [
            channel.channel_id.to_string(),
            channel.tool_id.to_string(),
            channel.status.to_string(),
            currency::amount(channel.deposit),
            channel.calls.to_string(),
            currency::amount(channel.charged),
            currency::amount(channel.signed),
            currency::amount(channel.claimed),
        ]
    });
    if channels.is_empty() {
        session.out.say("No channels. Open one with `toolbooth channel open TOOL --deposit X`.");
    }
    Ok(())
}

fn show(session: &Session, report: &ChannelReport) {
    let id = report.channel_id;
    let fields = [
        ("Channel", id.to_string()),
        ("Tool", report.tool_id.to_string()),
        ("Status", report.status.to_string()),
        ("Deposit", currency::amount(report.deposit)),
        ("Claimed", currency::amount(report.claimed)),
        ("Refunded", output::optional(report.refund.map(currency::amount))),
    ];
    session.out.one(report, &fields);
    if let Some((time, block)) = report.reclaim_at.zip(report.reclaim_block) {
        output::note(format!(
            "The gateway has not closed it yet, and may not if it is owed less than a fee. Run \
             `toolbooth channel close {id}` again later: from {} and block {block} on, that takes \
             the rest without the gateway.",
            output::time(time),
        ));
    }
}
