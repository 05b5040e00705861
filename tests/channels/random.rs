//! Random operations from a seed, with every invariant checked after each.

use rand::{Rng, SeedableRng, rngs::StdRng};
use toolbooth_client::{Error, Signer};
use toolbooth_protocol::{Address, Amount, Change, Claim, Hash, ToolId};

use super::{OpenChannel, assert_solvent, wait_out_the_delay};
use crate::support::{
    World, seed,
    wallet_contracts::{ACCEPTS, REFUSES, wallet_contract},
};

const STEPS: u32 = 90;

/// A channel, and what the test knows of it without asking the contract.
struct ExpectedChannel<'a> {
    tab: OpenChannel<'a>,
    payer: &'a Signer,
    deposit: u128,
    claimed: u128,
    closed: bool,
}

struct Market<'a> {
    world: &'a World,
    random: StdRng,
    tools: Vec<ToolId>,
    /// One takes its money and one refuses it. Neither pays fees, so both add up exactly.
    wallets: [Address; 2],
    channels: Vec<ExpectedChannel<'a>>,
    /// Each direct payment's amount.
    paid: Vec<u128>,
}

impl Market<'_> {
    /// A whole number of native units, as a transaction's value is.
    fn deposit(&mut self) -> Amount {
        Amount(self.random.random_range(1..1_000_000) * 1_000_000)
    }

    /// Tries one operation. The contract may refuse it.
    async fn operate(&mut self, operation: u32) -> Result<(), Error> {
        let World { registry, creator, agent, stranger, .. } = self.world;
        let tool = self.world.tool(self.tools[self.random.random_range(0..self.tools.len())]).await;
        let (payer, amount) = (if self.random.random() { agent } else { stranger }, self.deposit());
        if operation < 3 {
            let tab = OpenChannel::open(self.world, payer, &tool.state, amount).await?;
            self.channels.push(ExpectedChannel {
                tab,
                payer,
                deposit: amount.0,
                claimed: 0,
                closed: false,
            });
            return Ok(());
        }
        let chosen = self.random.random_range(0..self.channels.len());
        let expected = &mut self.channels[chosen];
        match operation {
            3 | 4 => {
                registry.top_up(expected.payer, expected.tab.id, amount, |_| Ok(())).await?;
                expected.deposit += amount.0;
            }
            5 => _ = registry.request_close(expected.payer, expected.tab.id).await?,
            6 => {
                registry.reclaim(expected.payer, expected.tab.id).await?;
                expected.closed = true;
            }
            7 => {
                registry.close_channel(creator, expected.tab.id).await?;
                expected.closed = true;
            }
            8 => {
                registry.pay(payer, &tool.state, Hash([7; 32])).await?;
                self.paid.push(tool.state.price.0);
            }
            9 => {
                let price = Some(Amount(self.random.random_range(1..1000)));
                let wallet = Some(self.wallets[self.random.random_range(0..2)]);
                registry.change(creator, &tool, &Change { price, wallet, listing: None }).await?;
            }
            _ => self.claim().await?,
        }
        Ok(())
    }

    /// Sends a few claims, some beyond their voucher or deposit, and foresees which are skipped.
    async fn claim(&mut self) -> Result<(), Error> {
        let (mut claims, mut doomed) = (Vec::new(), Vec::new());
        for _ in 0..self.random.random_range(1..5) {
            let chosen = self.random.random_range(0..self.channels.len());
            let expected = &mut self.channels[chosen];
            let amount = self.random.random_range(1..expected.deposit * 5 / 4);
            let ceiling = amount + self.random.random_range(0..6) - 1;
            let close = self.random.random_ratio(1, 10);
            let allowed = expected.tab.claim(Amount(ceiling), self.random.random());
            claims.push(Claim { amount: Amount(amount), close, ..allowed });

            if expected.closed || amount > ceiling.min(expected.deposit) {
                doomed.push(expected.tab.id);
            } else {
                (expected.claimed, expected.closed) = (expected.claimed.max(amount), close);
            }
        }
        let claimed = self.world.registry.claim(&self.world.creator, &claims).await?;
        assert_eq!(Vec::from_iter(claimed.skipped.iter().map(|(id, _)| *id)), doomed);
        Ok(())
    }

    async fn assert_invariants(&self, treasury_at_first: u128) {
        let (world, view) = (self.world, self.world.view().await);
        let open = self.channels.iter().filter(|expected| !expected.closed);
        let (held, credits) = assert_solvent(world).await;
        assert_eq!(held.0, open.map(|expected| expected.deposit - expected.claimed).sum::<u128>());

        let sums = || {
            self.channels.iter().map(|expected| expected.claimed).chain(self.paid.iter().copied())
        };
        let commission = world.balance(world.treasury.address()).await - treasury_at_first;
        let earned = world.balance(self.wallets[0]).await + credits.0;
        assert_eq!(commission, sums().map(|sum| sum * 500 / 10_000).sum::<u128>());
        assert_eq!(commission + earned, sums().sum::<u128>());

        let tools = view.tools().await.unwrap();
        assert!(tools.iter().all(|tool| tool.wallet.is_some()));
        assert_eq!(tools.iter().map(|tool| tool.volume.0).sum::<u128>(), commission + earned);
    }
}

#[tokio::test]
async fn any_sequence_of_operations_holds_every_invariant() {
    simulate(World::new().await).await;
}

#[tokio::test]
async fn so_does_any_sequence_while_blocks_are_replaced_and_final_late() {
    // Each step waits for finality, so this chain is faster than the usual lagging one.
    let options = ["--block-time", "150ms", "--finality-lag", "0.5", "--reorg-every", "8"];
    simulate(World::with(&options).await).await;
}

async fn simulate(world: World) {
    let seed = seed(1);
    let wallets = [wallet_contract(&world, ACCEPTS).await, wallet_contract(&world, REFUSES).await];
    let mut tools = Vec::new();
    for wallet in wallets {
        tools.push(world.paid_tool(&wallet.to_string(), Amount(39), wallet).await.id);
    }
    let (random, channels, paid) = (StdRng::seed_from_u64(seed), Vec::new(), Vec::new());
    let mut market = Market { world: &world, random, tools, wallets, channels, paid };
    let treasury = world.balance(world.treasury.address()).await;

    for step in 0..STEPS {
        let operation = if step == 0 { 0 } else { market.random.random_range(0..16) };
        match market.operate(operation).await {
            Ok(()) | Err(Error::Refused(_)) => market.assert_invariants(treasury).await,
            Err(error) => panic!("step {step}, operation {operation}: {error}"),
        }
    }
    assert!(market.channels.iter().any(|expected| expected.closed && expected.claimed > 0));
    assert!(market.channels.iter().any(|expected| !expected.closed && expected.claimed > 0));

    // Whatever came before, each payer alone gets the rest back. Some have asked already.
    for expected in &market.channels {
        world.registry.request_close(expected.payer, expected.tab.id).await.ok();
    }
    wait_out_the_delay(&world).await;
    for expected in market.channels.iter_mut().filter(|expected| !expected.closed) {
        let before = world.balance(expected.payer.address()).await;
        let fee = world.registry.reclaim(expected.payer, expected.tab.id).await.unwrap().fee.0;
        let gained = world.balance(expected.payer.address()).await + fee - before;
        assert!(gained >= expected.deposit - expected.claimed);
        expected.closed = true;
    }
    market.assert_invariants(treasury).await;
}
