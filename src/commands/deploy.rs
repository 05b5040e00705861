//! `deploy`.

use anyhow::Result;
use serde_json::json;
use toolbooth_client::{Deployment, Registry};
use toolbooth_protocol::Account;

use super::verify::can_claim_vouchers;
use crate::{session::Session, settings::seconds};

#[derive(clap::Args)]
pub(crate) struct Deploy {
    /// Who receives the 5% commission
    #[arg(long, value_name = "ADDR")]
    treasury: Account,
    /// How long a tool stays active without a heartbeat
    #[arg(long, default_value = "24h", value_name = "TIME", value_parser = seconds)]
    liveness_ttl: u32,
    /// How long a payer waits to close a channel alone; at least 10m
    #[arg(long, default_value = "24h", value_name = "TIME", value_parser = seconds)]
    close_delay: u32,
}

impl Deploy {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let (signer, chain) = (session.signer()?, session.chain().await?);
        let vouchers = can_claim_vouchers(&chain).await?;
        let mut deployment = Deployment::new(self.treasury);
        (deployment.liveness_ttl, deployment.close_delay) = (self.liveness_ttl, self.close_delay);
        let contract = Registry::deploy(&chain, &signer, deployment).await?.address();

        let (treasury, genesis) = (self.treasury.address(), chain.genesis());
        session.out.one(
            &json!({ "contract": contract, "treasury": treasury, "genesis": genesis, "vouchers": vouchers }),
            &[
                ("Contract", contract.to_string()),
                ("Treasury", treasury.to_string()),
                ("Genesis", genesis.to_string()),
            ],
        );
        session
            .out
            .say(format!("\nUse it with --contract, or: export TOOLBOOTH_CONTRACT={contract}"));
        Ok(())
    }
}
