//! `deploy`.

use anyhow::Result;
use serde_json::json;
use toolbooth_client::{Deployment, Registry};
use toolbooth_protocol::{Account, Address};

use super::verify::can_claim_vouchers;
use crate::{output::optional, session::Session, settings::seconds};

#[derive(clap::Args)]
pub(crate) struct Deploy {
    /// Who receives the 5% commission
    #[arg(long, value_name = "ADDR")]
    treasury: Account,
    /// How long a tool stays active without a heartbeat
    #[arg(long, default_value = "24h", value_name = "TIME", value_parser = seconds)]
    liveness_ttl: u32,
    /// How long a payer waits to close a channel or a chequebook alone; at least 10m
    #[arg(long, default_value = "24h", value_name = "TIME", value_parser = seconds)]
    close_delay: u32,
    /// The blocks that such a payer waits as well; at least 100 [default: an hour of this chain's]
    #[arg(long, value_name = "N")]
    close_delay_blocks: Option<u32>,
    /// Price everything in this ERC-20, of which you pay in a small float for good [default: the chain's token]
    #[arg(long, value_name = "ADDR")]
    asset: Option<Address>,
}

impl Deploy {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let (signer, chain) = (session.signer()?, session.chain().await?);
        let vouchers = can_claim_vouchers(&chain).await?;
        let mut deployment = Deployment::new(self.treasury);
        (deployment.liveness_ttl, deployment.close_delay) = (self.liveness_ttl, self.close_delay);
        (deployment.close_delay_blocks, deployment.asset) = (self.close_delay_blocks, self.asset);
        let registry = Registry::deploy(&chain, &signer, deployment).await?;
        let (contract, asset, float) =
            (registry.address(), registry.asset(), registry.settings().asset.map(|it| it.float));

        let (treasury, genesis) = (self.treasury.address(), chain.genesis());
        session.out.one(
            &json!({
                "contract": contract,
                "treasury": treasury,
                "genesis": genesis,
                "vouchers": vouchers,
                "close_delay_blocks": registry.settings().close_delay_blocks,
                "asset": asset,
                "float": float,
            }),
            &[
                ("Contract", contract.to_string()),
                ("Treasury", treasury.to_string()),
                ("Genesis", genesis.to_string()),
                ("Asset", optional(asset.map(|it| format!("{} at {}", it.symbol, it.address)))),
                ("Float", optional(float.map(|float| registry.money(float)))),
            ],
        );
        session
            .out
            .say(format!("\nUse it with --contract, or: export TOOLBOOTH_CONTRACT={contract}"));
        Ok(())
    }
}
