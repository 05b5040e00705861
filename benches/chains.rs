//! The chains that are backfilled. Each is kept in the scratch folder, and one that is unfinished
//! goes on from where it stopped.

use std::fs;

use anyhow::{Result, ensure};
use toolbooth_client::message;
use toolbooth_protocol::{Address, Amount, Beat, Hash, Info, Revision, ToolDefinition, limits};

use crate::{
    Settings,
    corpus::Corpus,
    node::Node,
    sender::{Sender, deploy},
};

const BLOB: &[u8] = include_bytes!("../contracts/registry/artifacts/registry.polkavm");

const FULL_EVENTS: usize = 100_000;
/// One round of the full chain's traffic.
const REGISTRATIONS: usize = 16;
const PAYMENTS: usize = 12;
const HEARTBEATS: usize = 6 * limits::BATCH;

const SPARSE_BLOCKS: u32 = 10_000;
const BLOCKS_PER_EVENT: u32 = 100;

pub(crate) struct Generated {
    pub(crate) node: Node,
    pub(crate) contract: Address,
    pub(crate) blocks: u32,
    pub(crate) events: u64,
}

/// Real servers with their functions, then a steady mix of traffic in blocks with no room left.
pub(crate) async fn full(settings: &Settings, corpus: &Corpus) -> Result<Generated> {
    let first = (0..limits::BATCH).map(|number| corpus.tool(number));
    let first = Vec::from_iter(corpus.servers.iter().cloned().chain(first));
    let (node, contract) = open(settings, "full", &first).await?;
    let mut sender = Sender::new(&node, contract).await?;

    let Info { log, totals, .. } = sender.info().await?;
    let generated = totals.tools as usize - corpus.servers.len();
    let mut tools = Vec::from_iter((0..generated).map(|number| corpus.tool(number)));
    let (mut pay_limits, mut beat_limits) = (None, None);
    let mut events = log.sequence as usize;
    while events < FULL_EVENTS {
        let from = tools.iter().cycle().skip(events);
        let beats = from.clone().map(|tool| Beat { tool: tool.tool_id, free_calls: 1 });
        for batch in Vec::from_iter(beats.take(HEARTBEATS)).chunks(limits::BATCH) {
            sender.submit(&message("heartbeat", batch), Amount::ZERO, &mut beat_limits).await?;
        }
        for tool in from.filter(|tool| tool.is_paid()).take(PAYMENTS) {
            let input = message("pay", (tool.tool_id, Revision::FIRST, Hash([7; 32])));
            sender.submit(&input, tool.price_per_call, &mut pay_limits).await?;
        }
        let new = Vec::from_iter((tools.len()..).take(REGISTRATIONS).map(|n| corpus.tool(n)));
        sender.register(&new).await?;
        tools.extend(new);

        events += HEARTBEATS + PAYMENTS + REGISTRATIONS;
        sender.seal_full_blocks().await?;
    }
    sender.seal_the_rest().await?;

    let (blocks, logged) = (sender.height().await?, sender.info().await?.log.sequence);
    ensure!(logged == events as u64, "some transactions failed");
    Ok(Generated { node, contract, blocks, events: logged })
}

/// Empty blocks, with a registration in every hundredth.
pub(crate) async fn sparse(settings: &Settings, corpus: &Corpus) -> Result<Generated> {
    let (node, contract) = open(settings, "sparse", &[]).await?;
    let mut sender = Sender::new(&node, contract).await?;
    for block in sender.height().await? + 1..=SPARSE_BLOCKS {
        if block.is_multiple_of(BLOCKS_PER_EVENT) {
            sender.register(&[corpus.tool(block as usize)]).await?;
        }
        node.seal(true).await?;
    }
    let (blocks, events) = (sender.height().await?, sender.info().await?.log.sequence);
    Ok(Generated { node, contract, blocks, events })
}

/// Starts a node on the chain called `name`, and gives its contract. A new one gets `tools`.
async fn open(
    settings: &Settings,
    name: &str,
    tools: &[ToolDefinition],
) -> Result<(Node, Address)> {
    let code = &Hash::keccak(BLOB).to_string()[..10];
    let folder = settings.scratch.join(format!("{name}-{code}"));
    eprintln!("The {name} chain is in {}. Making it takes minutes, once.", folder.display());
    let node = Node::start(settings, &folder).await?;

    let note = folder.join("contract.json");
    if !note.exists() {
        fs::write(&note, serde_json::to_vec(&deploy(&node, tools).await?)?)?;
    }
    Ok((node, serde_json::from_slice(&fs::read(note)?)?))
}
