//! `dev` and `devnet`.

use std::{fs, num::NonZeroU32, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use serde_json::json;
use toolbooth_devnet::{Devnet, Sealing};
use toolbooth_protocol::Address;

use super::wallet::USDC;
use crate::{
    output::optional,
    semantic::Semantic,
    session::Session,
    settings::{duration, seconds},
    signal::stop_requested,
    stack::{self, Stack},
};

/// How much the local chain is like the real one.
#[derive(clap::Args)]
pub(super) struct Realism {
    /// Behave as Polkadot Hub does: its decimals and fees, a block every 2s, final 30s later
    #[arg(long)]
    like_hub: bool,
    /// How long a block takes to become final [default: 0, or 30 with --like-hub]
    #[arg(long, value_name = "SECONDS", value_parser = lag)]
    finality_lag: Option<Duration>,
}

impl Realism {
    pub(super) fn node_options(&self) -> toolbooth_devnet::Options {
        let mut options = match self.like_hub {
            true => toolbooth_devnet::Options::like_hub(),
            false => toolbooth_devnet::Options::default(),
        };
        options.finality_lag = self.finality_lag.unwrap_or(options.finality_lag);
        options
    }
}

#[derive(clap::Args)]
pub(crate) struct Dev {
    #[command(flatten)]
    realism: Realism,
    /// The indexer's port; 0 picks a free one
    #[arg(long, default_value_t = 8080, value_name = "N")]
    port: u16,
    /// The node's port; 0 picks a free one
    #[arg(long, default_value_t = 9944, value_name = "N")]
    node_port: u16,
    /// The gateway's port [default: the one it had before, or else a free one]
    #[arg(long, value_name = "N")]
    gateway_port: Option<u16>,
    /// How long a tool stays active without a heartbeat, fixed at the first start [default: 24h]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    liveness_ttl: Option<u32>,
    /// `usdc` prices the registry in the chain's dollar asset; that stack is kept apart from the usual one
    #[arg(long, value_name = "NAME", value_parser = asset)]
    asset: Option<Address>,
    #[command(flatten)]
    semantic: Semantic,
}

impl Dev {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let stop = stop_requested()?;
        let Self { realism, port, node_port, gateway_port, liveness_ttl, asset, semantic } = self;
        let mut node = realism.node_options();
        node.port = node_port;
        let options = stack::Options {
            node,
            indexer_port: port,
            gateway_port,
            liveness_ttl,
            asset,
            embedding_model: semantic.model(),
        };
        let stack = Stack::start(&session.settings.data_dir, &session.cache_dir(), options).await?;

        let endpoints = &stack.endpoints;
        let fields = [
            ("Node", endpoints.node.clone()),
            ("Contract", endpoints.contract.to_string()),
            (
                "Asset",
                optional(
                    stack.registry.asset().map(|it| format!("{} at {}", it.symbol, it.address)),
                ),
            ),
            ("Treasury", endpoints.treasury.to_string()),
            ("Indexer", endpoints.indexer.clone()),
            ("Gateway", endpoints.gateway.clone()),
            ("Data", session.settings.data_dir.display().to_string()),
        ];
        session.out.one(endpoints, &fields);
        session
            .out
            .say("\nReady. Other commands find this stack, and sign as //Alice. Ctrl-C stops it.");
        stack.run_until(stop).await
    }
}

#[derive(clap::Args)]
pub(crate) struct Node {
    /// The RPC port; 0 picks a free one
    #[arg(long, default_value_t = 9944, value_name = "N")]
    port: u16,
    /// Keep the chain in this folder; without it, the chain is thrown away
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    #[command(flatten)]
    realism: Realism,
    /// `instant` for a block per transaction, a time such as 6s, or `manual` (engine_createBlock)
    /// [default: instant, or 2s with --like-hub]
    #[arg(long, value_name = "TIME", value_parser = sealing)]
    block_time: Option<Sealing>,
    /// Finalize blocks only on request (engine_finalizeBlock), so that they can be forked
    #[arg(long, conflicts_with = "finality_lag")]
    manual_finality: bool,
    /// After every N blocks, replace the newest two with a fork, unless they are final
    #[arg(long, value_name = "N")]
    reorg_every: Option<NonZeroU32>,
    /// Serve each connection at most N requests a minute, as a public node does
    #[arg(long, value_name = "N")]
    rate_limit: Option<NonZeroU32>,
    /// A WebAssembly runtime to run in place of the built-in one
    #[arg(long, value_name = "FILE")]
    runtime: Option<PathBuf>,
    /// Keep the state of only the last N blocks, as a node that is no archive does
    #[arg(long, value_name = "N")]
    keep_blocks: Option<u32>,
    /// Report the chain as live, so that clients refuse well-known dev keys
    #[arg(long)]
    report_live: bool,
}

impl Node {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let stop = stop_requested()?;
        let read = |path: PathBuf| {
            fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        let mut options = self.realism.node_options();
        options.folder = self.dir;
        options.cache = Some(session.cache_dir().join("runtimes"));
        options.port = self.port;
        options.sealing = self.block_time.unwrap_or(options.sealing);
        options.reorg_every = self.reorg_every;
        options.rate_limit = self.rate_limit;
        options.manual_finality = self.manual_finality;
        options.runtime = self.runtime.map(read).transpose()?;
        options.keep_blocks = self.keep_blocks;
        options.report_live = self.report_live;

        let mut node = Devnet::start(options).await?;
        session.out.one(&json!({ "node": node.url() }), &[("Node", node.url())]);
        let served = tokio::select! {
            () = stop => Ok(()),
            failure = node.failure() => Err(failure.into()),
        };
        node.stop().await;
        served
    }
}

fn asset(text: &str) -> Result<Address, &'static str> {
    let is_usdc = ["usdc", USDC].iter().any(|name| name.eq_ignore_ascii_case(text.trim()));
    USDC.parse().ok().filter(|_| is_usdc).ok_or("the local chain has one asset: usdc")
}

fn sealing(text: &str) -> Result<Sealing, String> {
    match text.to_lowercase().as_str() {
        "instant" => Ok(Sealing::Instant),
        "manual" => Ok(Sealing::Manual),
        time => duration(time).map(Sealing::Every),
    }
}

/// Reads seconds, such as `30` or `0.5`, or a time such as `2m`. It may be zero.
fn lag(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let lag = seconds.or_else(|| humantime::parse_duration(text).ok());
    lag.ok_or_else(|| "expected seconds, such as 30, or a time, such as 2m".into())
}
