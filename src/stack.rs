//! A whole local stack in this one process: node, contract, indexer, gateway and sweeper.
//!
//! With no child processes, none can be left behind.

use std::{
    fs::{self, File},
    io::Write,
    net::Ipv4Addr,
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result};
use futures::{FutureExt, TryFutureExt, future};
use toolbooth_client::{Chain, Deployment, Registry, Signer};
use toolbooth_devnet::Devnet;
use toolbooth_files::{create_private_dir, open_lock};
use toolbooth_gateway::{Folder, Gateway};
use toolbooth_indexer::Indexer;
use toolbooth_protocol::{Address, Amount, limits};

use crate::{
    commands::{FAUCET, sweep_all},
    failure::failure,
    session::gateway_dir,
    settings::Endpoints,
};

const TREASURY: &str = "//Treasury";
/// An account that nothing else uses, so that its fees disturb nobody's sums.
const SWEEPER: &str = "//Bob//stash";
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// A chain's token is fixed at its start, so one like Hub is kept here, beside the ordinary one.
const LIKE_HUB_FOLDER: &str = "like-hub";
/// The same for a stack whose registry is priced in the chain's dollar asset, within either of those.
const USDC_FOLDER: &str = "usdc";
/// Hub's blocks in an hour. A chain that makes blocks only for transactions has the least floor.
const HUB_CLOSE_DELAY_BLOCKS: u32 = 1800;

#[derive(Default)]
pub(crate) struct Options {
    /// The stack sets its folders.
    pub(crate) node: toolbooth_devnet::Options,
    pub(crate) indexer_port: u16,
    pub(crate) gateway_port: Option<u16>,
    pub(crate) liveness_ttl: Option<u32>,
    pub(crate) asset: Option<Address>,
    pub(crate) embedding_model: Option<String>,
}

pub(crate) struct Stack {
    pub(crate) endpoints: Endpoints,
    pub(crate) registry: Registry,
    node: Devnet,
    indexer: Indexer,
    gateway: Gateway,
    running: File,
}

impl Stack {
    /// Starts the stack that is kept in `data_dir`, or makes one there.
    pub(crate) async fn start(data_dir: &Path, cache_dir: &Path, options: Options) -> Result<Self> {
        let dev = data_dir.join("dev");
        create_private_dir(&dev)?;
        let mut running = open_lock(&Endpoints::path(data_dir))?;
        running.try_lock().map_err(|_| {
            let folder = data_dir.display();
            failure!(
                "AlreadyRunning",
                "a dev stack is running in {folder}: use it, or give another --data-dir"
            )
        })?;
        // A node that was killed may have lost its last blocks, which the index must not remember.
        if running.metadata()?.len() > 0 {
            let stacks =
                [dev.clone(), dev.join(LIKE_HUB_FOLDER)].map(|it| [it.join(USDC_FOLDER), it]);
            stacks
                .as_flattened()
                .iter()
                .map(|stack| stack.join("index"))
                .filter(|index| index.exists())
                .try_for_each(fs::remove_dir_all)?;
        }
        running.set_len(0)?;
        let (mut folder, like_hub) = (dev.clone(), options.node.hub_token);
        folder.extend(
            like_hub
                .then_some(LIKE_HUB_FOLDER)
                .into_iter()
                .chain(options.asset.map(|_| USDC_FOLDER)),
        );
        let index = folder.join("index");
        create_private_dir(&index)?;

        let mut node = options.node;
        node.folder = Some(folder.join("chain"));
        node.cache = Some(cache_dir.join("runtimes"));
        let node = Devnet::start(node).await?;
        let chain = Chain::connect(&node.url()).await?;
        // Nobody needs to see the stack wait for its own contract.
        let contract_file = folder.join("contract");
        let mut deployment = Deployment::new(Signer::from_uri(TREASURY)?.account());
        let blocks = if like_hub { HUB_CLOSE_DELAY_BLOCKS } else { limits::CLOSE_DELAY_BLOCKS };
        (deployment.asset, deployment.close_delay_blocks) = (options.asset, Some(blocks));
        let deploy = open_or_deploy(&chain, &contract_file, deployment, options.liveness_ttl);
        let registry = node.with_instant_finality(deploy).await?;

        let database = index.join("toolbooth.db").display().to_string();
        let listen = (Ipv4Addr::LOCALHOST, options.indexer_port).into();
        let mut config = toolbooth_indexer::Config::new(database, listen, dev.join("cache"));
        config.nodes = vec![node.url()];
        config.contract = Some(registry.address());
        config.embedding_model = options.embedding_model;
        let indexer = Indexer::start(config).await?;

        let gateway = start_gateway(&registry, data_dir, options.gateway_port).await?;

        let endpoints = Endpoints {
            node: node.url(),
            contract: registry.address(),
            treasury: registry.finalized().await?.info().await?.treasury,
            indexer: format!("http://{}", indexer.address()),
            gateway: format!("http://{}", gateway.address()),
        };
        running.write_all(&serde_json::to_vec(&endpoints)?)?;
        Ok(Self { endpoints, registry, node, indexer, gateway, running })
    }

    /// Serves until `stop`, or until a part fails, and then stops cleanly.
    pub(crate) async fn run_until(self, stop: impl Future<Output = ()>) -> Result<()> {
        let Self { registry, mut node, indexer, gateway, running, .. } = self;
        let sweeper = Signer::from_uri(SWEEPER)?;
        let stop = stop.shared();
        let serve = future::try_join(
            indexer.run_until(stop.clone()).err_into::<anyhow::Error>(),
            gateway.run_until(stop).err_into(),
        );
        let served = tokio::select! {
            served = serve => served.map(drop),
            failure = node.failure() => Err(failure.into()),
            never = keep_sweeping(&registry, &sweeper) => never,
        };
        drop(registry);
        node.stop().await;
        running.set_len(0)?;
        served
    }
}

async fn open_or_deploy(
    chain: &Chain,
    file: &Path,
    mut deployment: Deployment,
    liveness_ttl: Option<u32>,
) -> Result<Registry> {
    if let Ok(address) = fs::read_to_string(file) {
        let address = address.parse().with_context(|| format!("cannot read {}", file.display()))?;
        let registry = Registry::open(chain, address).await?;
        let fixed = registry.config().liveness_ttl;
        if liveness_ttl.is_some_and(|wanted| wanted != fixed) {
            return Err(failure!(
                "AlreadyDeployed",
                "this stack's TTL is fixed at {fixed}s: give another --data-dir"
            ));
        }
        return Ok(registry);
    }
    let (faucet, treasury) = (Signer::from_uri(FAUCET)?, deployment.treasury);
    // Money maps the treasury's account, and pays its fees should it hand on its role.
    chain.transfer(&faucet, treasury, Amount::TOKEN).await?;
    deployment.liveness_ttl = liveness_ttl.unwrap_or(deployment.liveness_ttl);
    let registry = Registry::deploy(chain, &faucet, deployment).await?;
    // An empty account could not take a commission below the asset's minimum balance.
    if let Some(asset) = registry.asset() {
        chain.erc20_transfer(&faucet, asset, treasury.address(), Amount::TOKEN).await?;
    }
    fs::write(file, registry.address().to_string())?;
    Ok(registry)
}

/// Records name their gateway's URL, so without a `port` it listens where it did before.
async fn start_gateway(registry: &Registry, data_dir: &Path, port: Option<u16>) -> Result<Gateway> {
    let folder = Folder::open(gateway_dir(data_dir))?;
    let start = |port| {
        let config = toolbooth_gateway::Config::new((Ipv4Addr::LOCALHOST, port).into());
        Gateway::start(registry.clone(), folder.clone(), config)
    };
    let file = data_dir.join("dev/gateway-port");
    let before = fs::read_to_string(&file).ok().and_then(|text| text.parse().ok());
    let gateway = match start(port.or(before).unwrap_or(0)).await {
        Err(error @ toolbooth_gateway::Error::Listen { .. }) if port.is_none() => {
            tracing::warn!("the gateway moves, so its tools need a new --public-url: {error}");
            start(0).await?
        }
        started => started?,
    };
    fs::write(file, gateway.address().port().to_string())?;
    Ok(gateway)
}

async fn keep_sweeping(registry: &Registry, sweeper: &Signer) -> Result<()> {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        if let Err(error) = sweep_all(registry, sweeper).await {
            tracing::warn!("cannot sweep: {error}");
        }
    }
}
