//! `rate`.

use anyhow::Result;
use toolbooth_protocol::limits;
use toolbooth_sdk::{CallOptions, Indexer, Market};

use crate::{currency, failure::failure, output, session::Session, tool_name::ToolName};

#[derive(clap::Args)]
pub(crate) struct Rate {
    /// An id, or OWNER/NAME
    tool: ToolName,
    /// From 1 to 5; it replaces your earlier rating, and weighs what you have paid the tool
    #[arg(allow_negative_numbers = true)]
    stars: String,
}

impl Rate {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let stars = self.stars.trim().parse().ok().filter(|it| limits::STARS.contains(it));
        let stars = stars.ok_or_else(|| {
            failure!(
                "InvalidStars",
                "stars must be a whole number from 1 to 5, not {:?}",
                self.stars
            )
        })?;
        let agent = session.agent().await?;
        let tool = self.tool.exact(&agent.registry().finalized().await?).await?;
        let mut market = Market::new(agent);
        if let Some(url) = &session.settings.indexer {
            market = market.with_indexer(Indexer::new(url)?);
        }
        let rated = match market.rate(tool.state.id, stars, &CallOptions::default()).await {
            // Only the agent's own error is put in the registry's currency.
            Err(toolbooth_sdk::MarketError::Agent(error)) => return Err(error.into()),
            rated => rated?,
        };
        let fields = [
            ("Rated", format!("{} ({})", tool.listing.name, rated.tool_id)),
            ("Stars", format!("{stars} of 5")),
            ("Chain fee", currency::fee(rated.fee, rated.in_asset)),
        ];
        session.out.one(&rated, &fields);
        match session.out.json && !rated.counts {
            true => output::note(format!("note: {}", rated.notice())),
            false => session.out.say(rated.notice()),
        }
        Ok(())
    }
}
