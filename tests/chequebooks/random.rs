//! Random operations from a seed, in each currency and with late finality, with the invariants
//! checked against real balances after each.

use rand::{Rng, SeedableRng, rngs::StdRng};
use toolbooth_client::{Error, Signer};
use toolbooth_protocol::{Address, Amount, Deposit, Hash, ToolState};

use super::{OpenChequebook, audited_indexer, cash, owed, pay_shortfalls};
use crate::{
    channels::{assert_solvent, wait_out_the_delay},
    support::{USDC, World, eventually, seed},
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
    shortfalls: [u128; 2],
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
                shortfalls: [0; 2],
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
            7 | 8 => {
                let (book, tool) = (self.books.iter().rposition(|it| it.bounced), operation - 7);
                self.pay_shortfalls(book.unwrap_or(chosen), &[tool as usize], false).await?;
            }
            _ => self.claim().await,
        }
        Ok(())
    }

    async fn pay_shortfalls(
        &mut self,
        book: usize,
        tools: &[usize],
        reclaim: bool,
    ) -> Result<(), Error> {
        let expected = &mut self.books[book];
        let most = |tool: &usize| (self.tools[*tool].id, Amount(expected.shortfalls[*tool]));
        let most = Vec::from_iter(tools.iter().map(most));
        pay_shortfalls(self.world, expected.payer, expected.book.id, &most, reclaim).await?;
        for &tool in tools {
            let paid = std::mem::take(&mut expected.shortfalls[tool]);
            expected.claimed[tool] += paid;
            expected.paid_in += paid;
        }
        Ok(())
    }

    /// Sends a few claims, and foresees what each does.
    async fn claim(&mut self) {
        let mut claims = Vec::new();
        for _ in 0..self.random.random_range(1..4) {
            let (chosen, tool) =
                (self.random.random_range(0..self.books.len()), self.random.random_range(0..2));
            let wanted = Amount(self.amount() / 2).round_down(self.world.registry.unit()).0;
            let expected = &mut self.books[chosen];
            let left = expected.paid_in - expected.claimed.iter().sum::<u128>();
            let more = if expected.is_honest { wanted.min(left) } else { wanted };
            let total = Amount(expected.claimed[tool] + more);
            claims.push(expected.book.claim(self.world, self.tools[tool].id, total, 1));
            expected.shortfalls[tool] = expected.shortfalls[tool].max(more.saturating_sub(left));
            expected.claimed[tool] += more.min(left);
            expected.bounced |= more > left;
        }
        assert_eq!(cash(self.world, &self.world.creator, &claims).await, []);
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
            held += book.bond + book.paid_in - book.claimed.iter().sum::<u128>();
            let found = owed(self.world, book.book.id).await;
            let of =
                |tool: &ToolState| found.iter().find(|it| it.0 == tool.id).map_or(0, |it| it.1.0);
            assert_eq!(self.tools.each_ref().map(of), book.shortfalls);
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
        let operation = if step < 2 { step } else { market.random.random_range(0..16) };
        match market.operate(operation).await {
            Ok(()) | Err(Error::Refused(_)) => market.assert_invariants(at_first, false).await,
            Err(error) => panic!("step {step}, operation {operation}: {error}"),
        }
    }
    for Expected { book, is_honest, bounced, .. } in &market.books {
        assert_eq!(book.state(&world).await.bounced, *bounced && !is_honest);
    }
    assert!(market.books.iter().any(|expected| expected.bounced));

    // Whatever came before, each payer gets the rest back. Some have asked already.
    let each = || market.books.iter().map(|expected| (expected.payer, expected.book.id));
    futures::future::join_all(
        each().map(|(payer, id)| world.registry.request_chequebook_close(payer, id)),
    )
    .await;
    wait_out_the_delay(&world).await;
    for book in 0..market.books.len() {
        let tools = Vec::from_iter((0..2).filter(|tool| market.books[book].shortfalls[*tool] > 0));
        if !tools.is_empty() {
            market.pay_shortfalls(book, &tools, true).await.unwrap();
        }
    }
    // Anyone may finish the closes that owe nothing.
    let due = async || {
        let due = world.registry.due_closes(&world.view().await).await.unwrap();
        let left = world.view().await.chequebooks().await.unwrap().len();
        (due.chequebooks.len() == left).then_some(due)
    };
    let due = eventually("the close delay's end is final", due).await;
    world.registry.finish_closes(&world.creator, &due).await.unwrap();
    market.assert_invariants(at_first, true).await;
    audited_indexer(&world).await;
}
