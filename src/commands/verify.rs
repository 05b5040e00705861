//! `verify`.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use toolbooth_client::{Chain, Error, Registry};
use toolbooth_protocol::Address;

use crate::{failure::failure, output, session::Session};

#[derive(clap::Args)]
pub(crate) struct Verify {
    /// The address to check [default: --contract]
    #[arg(value_name = "ADDR")]
    address: Option<Address>,
}

impl Verify {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let contract = self.address.map_or_else(|| session.contract(), Ok)?;
        let chain = session.chain().await?;
        let code_hash = chain.code_hash(contract).await?.ok_or(Error::NotARegistry(contract))?;
        let version = Registry::released_version(code_hash).ok_or_else(|| {
            failure!(
                "UnknownCode",
                "the code at {contract} has the hash {code_hash}, which is of no release that this \
                 program knows: send it no money, unless a newer Toolbooth verifies it"
            )
        })?;

        // Only now is the contract's word worth having.
        let registry = Registry::open(&chain, contract).await?;
        let info = registry.finalized().await?.info().await?;
        let vouchers = registry.has_channels() && can_claim_vouchers(&chain).await?;
        let blocks = registry.settings().close_delay_blocks;
        let asset = registry.asset().map(|it| format!("{} at {}", it.symbol, it.address));
        let period = |secs: u32| humantime::format_duration(Duration::from_secs(secs.into()));
        session.out.one(
            &json!({
                "contract": contract,
                "version": version,
                "code_hash": code_hash,
                "genesis": info.config.genesis,
                "deployed_at": info.deployed_at,
                "treasury": info.treasury,
                "liveness_ttl": info.config.liveness_ttl,
                "close_delay": info.config.close_delay,
                "close_delay_blocks": blocks,
                "asset": registry.asset(),
                "vouchers": vouchers,
            }),
            &[
                ("Contract", contract.to_string()),
                ("Code", format!("released, version {version}")),
                ("Code hash", code_hash.to_string()),
                ("Genesis", info.config.genesis.to_string()),
                ("Deployed in block", info.deployed_at.to_string()),
                ("Treasury", info.treasury.to_string()),
                ("Liveness TTL", period(info.config.liveness_ttl).to_string()),
                (
                    "Close delay",
                    format!("{}, and {blocks} blocks", period(info.config.close_delay)),
                ),
                ("Asset", output::optional(asset)),
                ("Payment channels", if vouchers { "work" } else { "do not work" }.into()),
            ],
        );
        Ok(())
    }
}

/// Whether `chain` can verify a voucher. It warns if not.
pub(super) async fn can_claim_vouchers(chain: &Chain) -> Result<bool> {
    match chain.check_vouchers().await {
        Ok(()) => Ok(true),
        Err(error @ Error::VouchersUnsupported) => {
            output::note(format!("warning: {error}"));
            Ok(false)
        }
        Err(error) => Err(error.into()),
    }
}
