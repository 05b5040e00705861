//! The worst case of each bound on what a seller can lose, under default settings, with Hub's fees.

use futures::future::join_all;
use toolbooth_protocol::{Amount, ChequeClaim, Deposit, ToolId};

use crate::{
    agent::HUB_MONEY,
    chequebooks::{OpenChequebook, cash},
    support::{Shop, USDC, World, eventually, record, sealing, tokens},
};

const EIGHT_DAYS: u32 = 8 * 24 * 60 * 60;

impl Shop {
    /// The chain's token that the operator has.
    async fn operator_tokens(&self) -> u128 {
        self.world.chain.balance(self.operator().account()).await.unwrap().spendable.0
    }

    /// Registers a tool of the buyer's own, through which it can empty its chequebooks.
    async fn cheat_s_tool(&self) -> ToolId {
        let (mut own, cheat) = (record("own"), &self.world.agent);
        (own.price_per_call, own.creator_wallet) = (tokens("1"), Some(cheat.address()));
        self.world.registry.register(cheat, std::slice::from_ref(&own), |_| {}).await.unwrap();
        own.tool_id
    }

    async fn empty(&self, books: &[OpenChequebook], own: ToolId, balance: &str) {
        let claim = |book: &OpenChequebook| book.claim(&self.world, own, tokens(balance), 1);
        let claims: Vec<ChequeClaim> = books.iter().map(claim).collect();
        assert_eq!(cash(&self.world, &self.world.agent, &claims).await, []);
    }
}

#[tokio::test]
async fn fees_follow_earnings_when_tiny_chequebooks_close_or_bounce() {
    for asset in [None, Some(USDC)] {
        let shop =
            Shop::taking_cheques(World::priced_in(asset, &HUB_MONEY).await, "0.003", &[]).await;
        let books = join_all((0..16).map(|_| shop.chequebook("1", "1"))).await;
        let ((closing, bouncing), own) = (books.split_at(8), shop.cheat_s_tool().await);
        join_all(books.iter().map(|book| shop.buy_by_cheque(book, 0, 1))).await;
        let (first, second) = (shop.open("1").await, shop.open("1").await);
        tokio::join!(shop.buy(&first, 0, 12), shop.buy(&second, 0, 12));

        // It takes in requests in order, so by a channel's close it has seen all before.
        join_all(closing.iter().map(|book| shop.ask_to_close_chequebook(book))).await;
        shop.ask_to_close(&first).await;
        assert_eq!(shop.until_closed(&first).await.claimed, shop.cost(12));
        assert_eq!(shop.sent_by(&shop.operator()).await, 1);

        shop.empty(bouncing, own, "1").await;
        shop.until_sent(&shop.operator(), 2).await;
        shop.ask_to_close(&second).await;
        assert_eq!(shop.until_closed(&second).await.claimed, shop.cost(12));
        let bounces = shop.sent_by(&shop.operator()).await - 2;
        assert!((1..=5).contains(&bounces), "{bounces} bounces were paid for");
    }
}

#[tokio::test]
async fn honest_buyers_are_worth_serving_with_the_bond_that_the_offer_names() {
    for asset in [None, Some(USDC)] {
        let shop =
            Shop::taking_cheques(World::priced_in(asset, &HUB_MONEY).await, "0.02", &[]).await;
        let bond = toolbooth_transport::x402::least_bond(&shop.unpaid().await.demand).unwrap();
        let bond = Amount(bond.0 * shop.world.registry.unit().0);
        let deposit = Deposit { balance: tokens("5"), bond };
        let book = OpenChequebook::open(&shop.world, &shop.world.agent, deposit).await;
        let before = shop.operator_tokens().await;

        for call in 1..=50 {
            let cheque = shop.cheque(&book, call);
            let served = async || (shop.echo("hello", &cheque).await.status == 200).then_some(());
            eventually("a claim makes room", served).await;
        }
        // A claim that is final between these two readings only adds to what was claimed.
        let (spent, claimed) =
            (before - shop.operator_tokens().await, book.state(&shop.world).await.claimed);
        let spent = shop.world.registry.in_currency(Amount(spent)).await.unwrap().unwrap().0;
        assert!(spent > 0 && spent <= claimed.0 / 20, "{spent} was spent to claim {claimed:?}");
    }
}

#[tokio::test]
async fn losses_are_bounded_when_cheats_come_back() {
    let options = ["--like-hub", "--block-time", "manual", "--manual-finality"];
    let world = World::with(&options).await;
    let url = world.node.url.clone();
    let shop = sealing(&url, Shop::taking_cheques(world, "1", &[])).await;
    let (node, own) = (&shop.world.node, sealing(&url, shop.cheat_s_tool()).await);

    // The credit is 200 prices and chequebooks that have never paid share half of that. What they
    // still owe after a bounce keeps it taken.
    for (credit, owed) in [(100, 100), (0, 100)] {
        let books = node.sealing(join_all((0..3).map(|_| shop.chequebook("40", "80")))).await;
        tokio::join!(shop.empty(&books, own, "40"), async {
            eventually("they are emptied", async || (node.pooled().await > 0).then_some(())).await;
            let emptied = node.seal(false, None).await;
            let mut served = 0;
            for book in &books {
                while shop.echo("hello", &shop.cheque(book, 1000)).await.status == 200 {
                    served += 1;
                }
            }
            assert_eq!(served, credit);
            shop.echo("hello", &shop.cheque(&books[2], 1000))
                .await
                .assert_unspent("ChequesUnavailable");
            node.finalize(emptied).await;
        });
        node.sealing(shop.until_total("shortfall", shop.cost(owed))).await;
    }
    shop.buy(&node.sealing(shop.open("1")).await, 0, 1).await;
}

#[tokio::test]
async fn small_debts_are_written_off_in_time_and_their_cheques_buy_nothing_again() {
    let options = ["--small-debt-cap", "0.002", "--check-every", "1s"];
    let mut shop = Shop::taking_cheques(World::with(&HUB_MONEY).await, "0.001", &options).await;
    let (first, second) = tokio::join!(shop.chequebook("1", "1"), shop.chequebook("1", "1"));
    // Once it has claimed, it knows which debts are small.
    let tab = shop.open("1").await;
    shop.buy(&tab, 0, 30).await;
    shop.ask_to_close(&tab).await;
    shop.until_closed(&tab).await;
    shop.buy_by_cheque(&first, 0, 2).await;
    let waiting = shop.cheque(&second, 1);
    shop.echo("hello", &waiting).await.assert_unspent("ChequesUnavailable");

    shop.world.node.advance_time(EIGHT_DAYS).await;
    shop.until_total("lost", shop.cost(2)).await;
    shop.gateway.kill().await;
    shop.start_again().await;
    let served = async || (shop.echo("hello", &waiting).await.status == 200).then_some(());
    eventually("the cap has room again", served).await;
    shop.echo("hello", &shop.cheque(&first, 2)).await.assert_unspent("VoucherTooLow");
    let total = shop.world.cli.json(&["gateway", "statement"]).await["total"].take();
    assert_eq!(
        [&total["lost"], &total["owed"]],
        [2, 1].map(|it| serde_json::json!(shop.cost(it))).each_ref()
    );

    shop.world.cli.lines(&["chequebook", "claim"]).await;
    assert_eq!(
        (shop.total("claimed").await, shop.total("lost").await),
        (shop.cost(33), Amount::ZERO)
    );
}

#[tokio::test]
async fn one_bad_claim_holds_up_no_other_on_the_chain() {
    // No first claim on a chequebook passes its dry run under this cap, but a later one does.
    let mut shop =
        Shop::taking_cheques(World::with(&HUB_MONEY).await, "0.05", &["--max-deposit", "0.001"])
            .await;
    let books = join_all((0..4).map(|_| shop.chequebook("1", "1"))).await;
    let (bad, good) = books.split_first().unwrap();
    join_all(good.iter().map(|book| shop.buy_by_cheque(book, 0, 1))).await;
    shop.world.cli.lines(&["chequebook", "claim"]).await;
    join_all(good.iter().map(|book| shop.buy_by_cheque(book, 1, 1))).await;
    shop.buy_by_cheque(bad, 0, 3).await;

    shop.gateway.kill().await;
    join_all(books.iter().map(|book| shop.ask_to_close_chequebook(book))).await;
    shop.start_again().await;
    shop.until_total("claimed", shop.cost(6)).await;

    assert!(shop.gateway.log().contains(&format!("cannot claim on chequebook {}", bad.id)));
    shop.buy(&shop.open("1").await, 0, 1).await;
    shop.buy_by_cheque(&shop.chequebook("1", "1").await, 0, 1).await;
    assert_eq!(shop.total("unclaimed").await, shop.cost(5));
}
