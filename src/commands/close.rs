//! `close`.

use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use serde::Serialize;
use toolbooth_client::Registry;
use toolbooth_protocol::Amount;
use toolbooth_sdk::{Agent, ChannelReport, ChequebookReport, Stage};

use crate::{currency, failure, output, session::Session, settings::duration};

#[derive(clap::Args)]
pub(crate) struct Close {
    /// Search the whole chain, for deposits that this data folder does not know
    #[arg(long)]
    all: bool,
    /// How long to wait for a channel's gateway to claim and refund, not counting waits for finality
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration)]
    wait: Duration,
}

#[derive(Serialize)]
struct Line {
    kind: &'static str,
    id: u64,
    status: Stage,
    /// What has come back, or else the most that will.
    amount: Amount,
    reclaim_at: Option<u64>,
    reclaim_block: Option<u32>,
}

impl Close {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let (signer, mut options) = (session.signer()?, session.agent_options());
        options.patience = self.wait;
        let agent = Agent::open(session.registry().await?, signer, options)?;
        let (mut channels, mut chequebooks) = (agent.channels().await?, agent.chequebooks().await?);
        if self.all {
            (channels, chequebooks) =
                (agent.channels_on_chain().await?, agent.chequebooks_on_chain().await?);
        }

        let (gone_channels, gone_chequebooks) = agent.closed_by_others()?;
        let mut lines = Vec::from_iter(gone_channels.into_iter().map(Line::of_channel));
        lines.extend(gone_chequebooks.into_iter().map(Line::of_chequebook));

        // They share their waits for finality, and one that fails holds up no other.
        let (channels, chequebooks) = tokio::join!(
            join_all(channels.iter().map(|it| agent.close_channel(it.channel_id))),
            join_all(chequebooks.iter().map(|it| agent.close_chequebook(it.chequebook_id))),
        );
        let mut failures = Vec::new();
        let channels = channels.into_iter().map(|it| it.map(Line::of_channel));
        for closed in channels.chain(chequebooks.into_iter().map(|it| it.map(Line::of_chequebook)))
        {
            match closed {
                Ok(line) => lines.push(line),
                Err(error) => failures.push(anyhow::Error::from(error)),
            }
        }

        session.out.list(&lines, ["Deposit", "Status", "Amount", "Comes back"], Line::row);
        if let Some(last) = lines.iter().filter_map(|line| line.reclaim_at).max() {
            let last = output::time(last);
            session.out.say(format!(
                "Sellers can claim until then. Run `toolbooth close` again from {last} on."
            ));
            mention_sweep(agent.registry());
        } else if lines.is_empty() && failures.is_empty() {
            session.out.say("No deposits.");
        }
        // Each is printed, since the wallet takes the shortfalls that one lists as shown to their payer.
        let last = failures.pop();
        failures.iter().for_each(failure::report);
        last.map_or(Ok(()), Err)
    }
}

pub(super) fn mention_sweep(registry: &Registry) {
    if registry.has_shortfalls() {
        output::note(
            "You may not need to: after the close delay anyone can send the rest back to you, as \
             `toolbooth sweep` does, unless a cheque has bounced.",
        );
    }
}

impl Line {
    fn of_channel(report: ChannelReport) -> Self {
        let ChannelReport { channel_id, status, reclaim_at, reclaim_block, .. } = report;
        let rest = report.deposit.checked_sub(report.claimed).unwrap_or_default();
        let amount = report.refund.unwrap_or(rest);
        Self { kind: "channel", id: channel_id.0, status, amount, reclaim_at, reclaim_block }
    }

    fn of_chequebook(report: ChequebookReport) -> Self {
        let ChequebookReport { chequebook_id, status, reclaim_at, reclaim_block, .. } = report;
        let amount =
            report.refund.unwrap_or(Amount(report.balance.0.saturating_add(report.bond.0)));
        Self { kind: "chequebook", id: chequebook_id.0, status, amount, reclaim_at, reclaim_block }
    }

    fn row(&self) -> [String; 4] {
        let amount = currency::amount(self.amount);
        let (amount, when) = match (self.status, self.reclaim_at.zip(self.reclaim_block)) {
            (Stage::Closed, _) => (amount, "it is back".into()),
            (_, Some((time, block))) => (
                format!("up to {amount}"),
                format!("from {} and block {block} on", output::time(time)),
            ),
            (_, None) => (format!("up to {amount}"), "after the close delay".into()),
        };
        [format!("{} {}", self.kind, self.id), self.status.to_string(), amount, when]
    }
}
