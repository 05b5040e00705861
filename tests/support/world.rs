//! A node, with a registry of a test's own deployed on it.

use std::{
    io,
    sync::{
        Mutex,
        atomic::{AtomicU32, Ordering},
    },
};

use alloy_primitives::hex;
use parity_scale_codec::Encode;
use toolbooth_client::{
    Chain, Deployment, Error, Pending, Receipt, Registry, Signer, View, message,
};
use toolbooth_protocol::{
    Account, Address, Amount, Hash, Tool, ToolDefinition, ToolId, ToolState, limits,
};

use super::{Cli, Node, record, runtime, shared_node::TestNode};

/// Hub's token, with blocks and finality as many times faster as a test can afford.
const LAGGING: [&str; 5] = ["--like-hub", "--block-time", "250ms", "--finality-lag", "2"];

/// The local chain's dollar asset, which has 6 decimals and a minimum balance of 0.01.
pub(crate) const USDC: Address = Address(hex!("0000053900000000000000000000000001200000"));

pub(crate) struct World {
    pub(crate) node: TestNode,
    pub(crate) chain: Chain,
    pub(crate) registry: Registry,
    /// The command, set to this node and contract, and signing as `creator`.
    pub(crate) cli: Cli,
    /// `//Alice`. Like the three below, it has money from genesis.
    pub(crate) creator: Signer,
    /// `//Bob`.
    pub(crate) agent: Signer,
    /// `//Charlie`.
    pub(crate) stranger: Signer,
    /// `//Dave`.
    pub(crate) treasury: Signer,
    /// The derivation path that follows each of those four names.
    path: String,
}

fn signers(path: &str) -> [Signer; 4] {
    ["Alice", "Bob", "Charlie", "Dave"]
        .map(|name| Signer::from_uri(&format!("//{name}{path}")).unwrap())
}

impl World {
    pub(crate) async fn new() -> Self {
        Self::with(&[]).await
    }

    /// A world on a node that other tests use meanwhile, with four accounts of its own. It is for
    /// a test that leaves time and blocks alone, and relies on no other account's balance.
    pub(crate) async fn shared() -> Self {
        static WORLDS: AtomicU32 = AtomicU32::new(0);
        let path = format!("//{}", WORLDS.fetch_add(1, Ordering::Relaxed));
        let (node, chain) = TestNode::shared(signers(&path).map(|it| it.account())).await;
        Self::on(node, chain, path, None, false).await
    }

    /// A world like Hub, where a block becomes final eight blocks later.
    pub(crate) async fn lagging() -> Self {
        Self::with(&LAGGING).await
    }

    /// As [`lagging`](Self::lagging), and every two seconds a fork replaces the newest blocks.
    pub(crate) async fn reorganizing() -> Self {
        Self::with(&[&LAGGING[..], &["--reorg-every", "8"]].concat()).await
    }

    /// A world on a chain that cannot verify a voucher. Its node cannot be started again.
    pub(crate) async fn on_older_hub() -> Self {
        let file = runtime::patched(&runtime::OLDER_HUB).await;
        Self::with(&["--runtime", file.path().to_str().unwrap()]).await
    }

    /// A world on a node with these options of `toolbooth devnet`. One that does not finalize by
    /// itself needs `--block-time manual`.
    pub(crate) async fn with(node_options: &[&str]) -> Self {
        Self::priced_in(None, node_options).await
    }

    /// A world whose registry is priced in [`USDC`].
    pub(crate) async fn in_dollars() -> Self {
        Self::priced_in(Some(USDC), &[]).await
    }

    /// As [`with`](Self::with), and with a registry that is priced in `asset`.
    pub(crate) async fn priced_in(asset: Option<Address>, node_options: &[&str]) -> Self {
        let node = Node::start(node_options).await;
        let chain = Chain::connect(&node.url).await.unwrap();
        let is_manual = node_options.contains(&"manual");
        Self::on(TestNode::Own(Box::new(node)), chain, String::new(), asset, is_manual).await
    }

    async fn on(
        node: TestNode,
        chain: Chain,
        path: String,
        asset: Option<Address>,
        is_manual: bool,
    ) -> Self {
        let [creator, agent, stranger, treasury] = signers(&path);
        let mut deployment = Deployment::new(treasury.account());
        (deployment.asset, deployment.close_delay_blocks) =
            (asset, Some(limits::CLOSE_DELAY_BLOCKS));
        let deploy = Registry::deploy(&chain, &creator, deployment);
        let registry = if is_manual { node.sealing(deploy).await } else { deploy.await };
        let registry = registry.unwrap();
        let cli = Cli::new()
            .with("TOOLBOOTH_NODE", &node.url)
            .with("TOOLBOOTH_CONTRACT", registry.address())
            .with("TOOLBOOTH_SIGNER", format!("//Alice{path}"));
        Self { node, chain, registry, cli, creator, agent, stranger, treasury, path }
    }

    /// The same world with another registry.
    pub(crate) async fn moved_to(self, contract: Address) -> Self {
        let registry = Registry::open(&self.chain, contract).await.unwrap();
        Self { registry, cli: self.cli.with("TOOLBOOTH_CONTRACT", contract), ..self }
    }

    /// A world with the contract of an earlier release, given as its `blob`.
    pub(crate) async fn of_release(blob: &[u8]) -> Self {
        Self::of_release_with(blob, &[]).await
    }

    pub(crate) async fn of_release_with(blob: &[u8], node_options: &[&str]) -> Self {
        let world = Self::with(node_options).await;
        let input = message("new", (world.treasury.address(), world.registry.config()));
        let reverted = |_: &[u8]| Error::TransactionFailed("reverted".into());
        let contract = world.chain.instantiate(&world.creator, blob, &input, reverted).await;
        world.moved_to(contract.unwrap()).await
    }

    /// The command with a data folder of its own, signing as `agent`.
    pub(crate) fn buyer(&self) -> Cli {
        Cli::new()
            .with("TOOLBOOTH_NODE", &self.node.url)
            .with("TOOLBOOTH_CONTRACT", self.registry.address())
            .with("TOOLBOOTH_SIGNER", format!("//Bob{}", self.path))
    }

    pub(crate) async fn view(&self) -> View {
        self.registry.finalized().await.unwrap()
    }

    pub(crate) async fn tool(&self, id: ToolId) -> Tool {
        self.view().await.tool(id).await.unwrap().unwrap()
    }

    /// What an account can spend of the registry's currency, in atto-tokens.
    pub(crate) async fn balance(&self, account: impl Into<Account>) -> u128 {
        self.registry.spendable(account.into()).await.unwrap().0
    }

    /// Registers `record` as the creator.
    pub(crate) async fn register(&self, record: &ToolDefinition) -> ToolState {
        self.registry.register(&self.creator, std::slice::from_ref(record), |_| {}).await.unwrap();
        self.tool(record.tool_id).await.state
    }

    /// Registers a paid tool as the creator.
    pub(crate) async fn paid_tool(&self, name: &str, price: Amount, wallet: Address) -> ToolState {
        let mut record = record(name);
        (record.price_per_call, record.creator_wallet) = (price, Some(wallet));
        self.register(&record).await
    }

    /// Signs a payment that never leaves this process.
    pub(crate) async fn unsent_payment(&self, payer: &Signer, tool: &ToolState) -> Pending {
        let saved = Mutex::new(None);
        let crash = |pending: &Pending| {
            *saved.lock().unwrap() = Some(pending.clone());
            Err(io::Error::other("crashed"))
        };
        let stopped = self.registry.pay_journaled(payer, tool, Hash([7; 32]), crash).await;
        assert_eq!(stopped.unwrap_err().name(), "Journal");
        saved.into_inner().unwrap().unwrap()
    }

    /// Sends a contract message past all of the client's checks, and past its dry run.
    pub(crate) async fn raw(
        &self,
        signer: &Signer,
        label: &str,
        arguments: impl Encode,
        value: Amount,
    ) -> Result<Receipt, Error> {
        self.chain
            .call_unchecked(signer, self.registry.address(), value, &message(label, arguments))
            .await
    }
}
