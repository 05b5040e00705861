//! Making a new registry.

use toolbooth_protocol::{Account, Address, Config, limits};

use super::{Registry, message, refusal};
use crate::{Chain, Error, Signer, error::Result};

const BLOB: &[u8] = include_bytes!("../../../registry/artifacts/registry.polkavm");

/// The settings of a new registry. None can be changed later, but the treasury can hand on its role.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Deployment {
    /// Who receives the commission.
    pub treasury: Account,
    /// Seconds without a heartbeat after which a tool is silent.
    pub liveness_ttl: u32,
    /// Seconds that a payer waits to close a channel or a chequebook alone.
    pub close_delay: u32,
    /// Blocks that such a payer waits as well. The default is as many as the chain makes in an hour.
    pub close_delay_blocks: Option<u32>,
    /// The ERC-20 that all prices and payments are in. The default is the chain's own token.
    pub asset: Option<Address>,
}

impl Deployment {
    /// A deployment with periods of 24 hours.
    pub fn new(treasury: Account) -> Self {
        let (liveness_ttl, close_delay) =
            (limits::DEFAULT_PERIOD_SECS, limits::DEFAULT_PERIOD_SECS);
        Self { treasury, liveness_ttl, close_delay, close_delay_blocks: None, asset: None }
    }
}

impl Registry {
    /// Deploys the contract that this release holds. With an asset, the signer also pays in the
    /// float, which is about that asset's minimum balance and never comes back.
    pub async fn deploy(chain: &Chain, signer: &Signer, deployment: Deployment) -> Result<Self> {
        let Deployment { treasury, liveness_ttl, close_delay, close_delay_blocks, asset } =
            deployment;
        let float = match asset {
            Some(asset) => Some(chain.erc20_minimum(signer, &chain.erc20(asset).await?).await?),
            None => None,
        };
        let blocks = match close_delay_blocks {
            Some(blocks) => blocks,
            None => chain.blocks_in_an_hour().await?.max(limits::CLOSE_DELAY_BLOCKS),
        };
        let treasury = chain.map_payout_address(signer, treasury).await?;
        let config = Config { genesis: chain.genesis(), liveness_ttl, close_delay };
        let input = message("with_settings", (treasury, config, blocks, asset.zip(float)));
        let address = chain.instantiate(signer, BLOB, &input, refusal).await?;

        let registry = Self::open(chain, address).await?;
        if let Some((asset, float)) = registry.asset().zip(float) {
            let unpaid =
                |reason| Error::FloatNotPaid { registry: address, float, reason: Box::new(reason) };
            chain.erc20_transfer(signer, asset, address, float).await.map_err(unpaid)?;
        }
        Ok(registry)
    }
}
