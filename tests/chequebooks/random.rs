//! Random operations from a seed, in each currency and with late finality, with the invariants
//! checked against real balances after each.

use rand::{Rng, SeedableRng, rngs::StdRng};
use toolbooth_client::{Error, Signer};
use toolbooth_protocol::{Address, Amount, Deposit, Hash, ToolError, ToolState};

use super::{OpenChequebook, audited_indexer, cash};
use crate::{
    channels::{assert_solvent, wait_out_the_delay},
    support::{USDC, World, seed},
};

const STEPS: u32 = 45;
/// Each step waits for finality, so this chain is faster than the usual lagging one.
const NODE: [&str; 6] = ["--block-time", "150ms", "--finality-lag", "0.5", "--reorg-every", "8"];

/// A chequebook, and what the test knows of it without asking the contract.
struct Expected<'a> {
    book: OpenChequebook,
    payer: &'a Signer,
    is_honest: bool,
    paid_in: u128,
    bond: u128,
    claimed: [u128; 2],
    bounced: bool,
}

struct Market<'a> {
    world: &'a World,
    random: StdRng,
    tools: [ToolState; 2],
    /// One has an account, and the other has none yet. Neither pays fees.
    wallets: [Address; 2],
    books: Vec<Expected<'a>>,
    direct_payments: usize,
}

impl<'a> Market<'a> {
    /// Up to 0.1, so that some shares are below the asset's minimum balance.
    fn amount(&mut self) -> u128 {
        Amount(self.random.random_range(1..=Amount::TOKEN.0 / 10))
            .round_down(self.world.registry.unit())
            .0
    }

    /// Tries one operation. The contract may refuse it.
    async fn operate(&mut self, operation: u32) -> Result<(), Error> {
        let World { registry, agent, stranger, .. } = self.world;
        let deposit = Deposit { balance: Amount(self.amount()), bond: Amount(self.amount()) };
        if operation < 2 {
            let is_honest = operation == 0;
            let payer = if is_honest { agent } else { stranger };
            let book = OpenChequebook::open(self.world, payer, deposit).await;
            let (paid_in, bond) = (deposit.balance.0, deposit.bond.0);
            self.books.push(Expected {
                book,
                payer,
                is_honest,
                paid_in,
                bond,
                claimed: [0; 2],
                bounced: false,
            });
            return Ok(());
        }
        let chosen = self.random.random_range(0..self.books.len());
        let expected = &mut self.books[chosen];
        match operation {
            2 | 3 => {
                registry
                    .top_up_chequebook(expected.payer, expected.book.id, deposit, |_| Ok(()))
                    .await?;
                expected.paid_in += deposit.balance.0;
                expected.bond += deposit.bond.0;
            }
            4 => _ = registry.request_chequebook_close(expected.payer, expected.book.id).await?,
            5 => _ = registry.reclaim_chequebook(expected.payer, expected.book.id).await?,
            6 => {
                registry.pay(agent, &self.tools[0], Hash([7; 32])).await?;
                self.direct_payments += 1;
            }
            _ => self.claim().await,
        }
        Ok(())
    }

    /// Sends a few claims, and foresees what each does.
    async fn claim(&mut self) {
        let (mut claims, mut doomed) = (Vec::new(), Vec::new());
        for _ in 0..self.random.random_range(1..4) {
            let (chosen, tool) =
                (self.random.random_range(0..self.books.len()), self.random.random_range(0..2));
            let wanted = Amount(self.amount() / 2).round_down(self.world.registry.unit()).0;
            let expected = &mut self.books[chosen];
            let left = expected.paid_in - expected.claimed.iter().sum::<u128>();
            let more = if expected.is_honest { wanted.min(left) } else { wanted };
            let total = Amount(expected.claimed[tool] + more);
            claims.push(expected.book.claim(self.world, self.tools[tool].id, total, 1));
            doomed.extend(
                (expected.bounced && more > 0).then_some(ToolError::Bounced(expected.book.id)),
            );
            expected.claimed[tool] += more.min(left);
            expected.bounced |= more > left;
        }
        assert_eq!(cash(self.world, &self.world.creator, &claims).await, doomed);
    }

    /// What has reached each of the two wallets and the treasury, credits included.
    async fn received(&self) -> [u128; 3] {
        let (view, mut sums) = (self.world.view().await, [0; 3]);
        for (sum, party) in
            sums.iter_mut().zip(self.wallets.into_iter().chain([self.world.treasury.address()]))
        {
            *sum = self.world.balance(party).await + view.credit(party).await.unwrap().0;
        }
        sums
    }

    async fn assert_invariants(&self, at_first: [u128; 3], reclaimed: bool) {
        let unit = self.world.registry.unit().0;
        let (mut expected, mut held) = (at_first, 0);
        let direct = std::iter::repeat_n((0, self.tools[0].price.0), self.direct_payments);
        let totals = self.books.iter().flat_map(|book| book.claimed.into_iter().enumerate());
        for (tool, total) in totals.chain(direct) {
            let commission = total * 5 / 100 / unit * unit;
            expected[tool] += total - commission;
            expected[2] += commission;
        }
        for book in &self.books {
            *(if book.bounced { &mut expected[2] } else { &mut held }) += book.bond;
            held += book.paid_in - book.claimed.iter().sum::<u128>();
        }
        assert_eq!(self.received().await, expected);
        assert_eq!(assert_solvent(self.world).await.0.0, if reclaimed { 0 } else { held });
    }
}

#[tokio::test]
async fn any_sequence_holds_every_invariant_in_the_chain_s_token() {
    simulate(World::with(&NODE).await).await;
}

#[tokio::test]
async fn any_sequence_holds_every_invariant_in_dollars() {
    simulate(World::priced_in(Some(USDC), &NODE).await).await;
}

async fn simulate(world: World) {
    let wallets = [Signer::from_uri("//Eve").unwrap().address(), Address([0x77; 20])];
    let price = Amount(39 * Amount::TOKEN.0 / 1_000_000);
    let tools = [
        world.paid_tool("first", price, wallets[0]).await,
        world.paid_tool("second", price, wallets[1]).await,
    ];
    let random = StdRng::seed_from_u64(seed(1));
    let mut market =
        Market { world: &world, random, tools, wallets, books: Vec::new(), direct_payments: 0 };
    let at_first = market.received().await;

    for step in 0..STEPS {
        let operation = if step < 2 { step } else { market.random.random_range(0..14) };
        match market.operate(operation).await {
            Ok(()) | Err(Error::Refused(_)) => market.assert_invariants(at_first, false).await,
            Err(error) => panic!("step {step}, operation {operation}: {error}"),
        }
    }
    for Expected { book, is_honest, bounced, .. } in &market.books {
        assert_eq!(book.state(&world).await.bounced, *bounced && !is_honest);
    }
    assert!(market.books.iter().any(|expected| expected.bounced));

    // Whatever came before, each payer alone gets the rest back. Some have asked already.
    let each = || market.books.iter().map(|expected| (expected.payer, expected.book.id));
    futures::future::join_all(
        each().map(|(payer, id)| world.registry.request_chequebook_close(payer, id)),
    )
    .await;
    wait_out_the_delay(&world).await;
    futures::future::try_join_all(
        each().map(|(payer, id)| world.registry.reclaim_chequebook(payer, id)),
    )
    .await
    .unwrap();
    market.assert_invariants(at_first, true).await;
    audited_indexer(&world).await;
}
