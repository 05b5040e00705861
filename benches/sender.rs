//! Sends transactions faster than the client can, which rehearses and confirms each one.

use std::time::Duration;

use anyhow::{Result, ensure};
use subxt::{
    OnlineClient, OnlineClientAtBlock, SubstrateConfig,
    config::DefaultExtrinsicParamsBuilder,
    dynamic::{self, Value},
    rpcs::rpc_params,
};
use subxt_signer::sr25519::dev;
use toolbooth_client::{Chain, Deployment, Registry, Signer, message};
use toolbooth_protocol::{Address, Amount, Hash, Info, ToolDefinition};

use crate::node::Node;

/// The node's atto-tokens in one native unit.
const RATIO: u128 = 1_000_000;
const DEPOSIT_LIMIT: u128 = 1_000 * Amount::TOKEN.0 / RATIO;
const SETUP_BLOCK_TIME: Duration = Duration::from_millis(200);

/// A transaction's limits on computation and proof size.
pub(crate) type Weight = [u64; 2];

/// Deploys a registry, and registers `tools` in it.
pub(crate) async fn deploy(node: &Node, tools: &[ToolDefinition]) -> Result<Address> {
    let chain = Chain::connect(&node.url).await?;
    let (alice, treasury) = (Signer::from_uri("//Alice")?, Signer::from_uri("//Bob")?);
    let done = std::cell::Cell::new(false);
    let set_up = async {
        let registry =
            Registry::deploy(&chain, &alice, Deployment::new(treasury.account())).await?;
        registry.register(&alice, tools, |_| {}).await?;
        done.set(true);
        anyhow::Ok(registry)
    };
    let seal = async {
        while !done.get() {
            node.seal(true).await?;
            tokio::time::sleep(SETUP_BLOCK_TIME).await;
        }
        Ok(())
    };
    let (registry, ()) = tokio::try_join!(set_up, seal)?;

    Ok(registry.address())
}

/// Alice, who signs everything.
pub(crate) struct Sender<'a> {
    registry: Registry,
    node: &'a Node,
    runtime: OnlineClientAtBlock<SubstrateConfig>,
    nonce: u64,
    /// How many transactions must wait before a block is sure to be full.
    backlog: u64,
}

impl<'a> Sender<'a> {
    pub(crate) async fn new(node: &'a Node, contract: Address) -> Result<Self> {
        let registry = Registry::open(&Chain::connect(&node.url).await?, contract).await?;
        let client = OnlineClient::from_rpc_client(node.rpc.clone()).await?;
        let runtime = client.at_current_block().await?;
        let mut sender = Self { registry, node, runtime, nonce: 0, backlog: 1 };
        sender.nonce = sender.included().await?;
        Ok(sender)
    }

    pub(crate) async fn register(&mut self, tools: &[ToolDefinition]) -> Result<()> {
        let new: Result<Vec<_>, _> = tools.iter().map(|tool| tool.to_registration(None)).collect();
        self.submit(&message("register", new?), Amount::ZERO, &mut None).await
    }

    /// Hands a message to the node. Its limits come from a dry run, unless `alike` has them from
    /// an earlier message of its kind.
    pub(crate) async fn submit(
        &mut self,
        input: &[u8],
        value: Amount,
        alike: &mut Option<Weight>,
    ) -> Result<()> {
        let weight = match *alike {
            Some(weight) => weight,
            None => *alike.insert(self.rehearse(input, value).await?),
        };
        let arguments = vec![
            Value::from_bytes(self.registry.address().0),
            value.0.div_ceil(RATIO).into(),
            Value::unnamed_composite(weight.map(Value::from)),
            DEPOSIT_LIMIT.into(),
            Value::from_bytes(input),
        ];
        let call = dynamic::tx("Revive", "call", arguments);
        let params = DefaultExtrinsicParamsBuilder::new()
            .custom_extension("RestrictOrigins", Value::unnamed_composite([Value::bool(true)]))
            .immortal()
            .nonce(self.nonce)
            .build();
        let transactions = self.runtime.transactions();
        let signed = transactions.create_signable_offline(&call, params)?.sign(&dev::alice())?;
        let bytes = alloy_primitives::Bytes::from(signed.into_encoded());
        self.node.rpc.request::<Hash>("author_submitExtrinsic", rpc_params![bytes]).await?;
        self.nonce += 1;
        Ok(())
    }

    async fn rehearse(&self, input: &[u8], value: Amount) -> Result<Weight> {
        let (chain, alice) = (self.registry.chain(), dev::alice().public_key().0);
        let block = chain.finalized().await?;
        let run = chain.dry_run(alice, self.registry.address(), value, input, block).await?;
        ensure!(!run.reverted, "the contract refuses a message: {:02x?}", run.output);
        Ok([run.weight.ref_time, run.weight.proof_size].map(|part| part + part / 4))
    }

    /// Seals blocks while more transactions wait than one can hold.
    pub(crate) async fn seal_full_blocks(&mut self) -> Result<()> {
        let mut waiting = self.waiting().await?;
        while waiting >= self.backlog {
            self.node.seal(true).await?;
            let before = std::mem::replace(&mut waiting, self.waiting().await?);
            ensure!(waiting < before, "the node includes no transactions");
            self.backlog = self.backlog.max(2 * (before - waiting));
        }
        Ok(())
    }

    /// Seals blocks until no transaction waits.
    pub(crate) async fn seal_the_rest(&mut self) -> Result<()> {
        while self.waiting().await? > 0 {
            self.backlog = 1;
            self.seal_full_blocks().await?;
        }
        Ok(())
    }

    pub(crate) async fn info(&self) -> Result<Info> {
        Ok(self.registry.finalized().await?.info().await?)
    }

    /// The last finalized block.
    pub(crate) async fn height(&self) -> Result<u32> {
        Ok(self.registry.chain().finalized().await?.number)
    }

    async fn waiting(&self) -> Result<u64> {
        Ok(self.nonce - self.included().await?)
    }

    /// Alice's transactions up to the best block.
    async fn included(&self) -> Result<u64> {
        let alice = Hash(dev::alice().public_key().0);
        let request = rpc_params!["AccountNonceApi_account_nonce", alice];
        let nonce: alloy_primitives::FixedBytes<4> =
            self.node.rpc.request("state_call", request).await?;
        Ok(u32::from_le_bytes(nonce.0).into())
    }
}
