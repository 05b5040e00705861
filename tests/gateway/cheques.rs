//! Cheques at the gateway: what it takes, what it refuses, and that it is paid in the end.

mod cheats;
mod limits;
mod losses;

use futures::future::join_all;
use serde_json::json;
use toolbooth_protocol::{
    Amount, ChannelId, Cheque, ChequebookId, Revision, SignedVoucher, ToolId, Voucher,
};
use toolbooth_transport::x402::{Proof, Secret};

use super::Got;
use crate::{
    agent::HUB_MONEY,
    channels::{gains, wait_out_the_delay},
    chequebooks::{OpenChequebook, deposit},
    support::{Conduct, Shop, World, eventually, tokens},
};

impl Shop {
    /// Opens a chequebook as the agent, and waits until the gateway knows it.
    async fn chequebook(&self, balance: &str, bond: &str) -> OpenChequebook {
        let book = OpenChequebook::open(&self.world, &self.world.agent, deposit(balance, bond));
        let book = book.await;
        self.until_known(&book).await;
        book
    }

    async fn until_known(&self, book: &OpenChequebook) {
        let empty = self.cheque(book, 0);
        let known = async || self.echo("hello", &empty).await.error() != "PaymentUnknown";
        eventually("the gateway sees the chequebook", async || known().await.then_some(())).await;
    }

    /// A cheque whose ceilings are `calls` calls of the shop's tool.
    fn cheque(&self, book: &OpenChequebook, calls: u64) -> Proof {
        self.cheque_with(book, calls, |_| {})
    }

    fn cheque_with(
        &self,
        book: &OpenChequebook,
        calls: u64,
        edit: impl FnOnce(&mut Cheque),
    ) -> Proof {
        let (secret, amount) = (Secret::random().unwrap(), self.cost(calls));
        let (chequebook, tool, revision) = (book.id, self.tool, Revision::FIRST);
        let mut cheque = Cheque { chequebook, tool, revision, amount, calls, memo: secret.memo() };
        edit(&mut cheque);
        Proof::Cheque { cheque: self.world.registry.sign_cheque(&book.session, cheque), secret }
    }

    /// Has a chequebook buy `calls` calls, after the `before` that it has bought.
    async fn buy_by_cheque(&self, book: &OpenChequebook, before: u64, calls: u64) {
        for call in before + 1..=before + calls {
            self.echo("hello", &self.cheque(book, call)).await.assert_charged();
        }
    }

    /// The first call of another `tool` of this gateway.
    async fn echo_once_from(&self, tool: ToolId, book: &OpenChequebook) -> Got {
        let cheque = self.cheque_with(book, 1, |cheque| cheque.tool = tool);
        Got::from(self.request_to(tool, json!({ "text": "hello" }), Some(&cheque))).await.unwrap()
    }

    async fn ask_to_close_chequebook(&self, book: &OpenChequebook) {
        self.world.registry.request_chequebook_close(&self.world.agent, book.id).await.unwrap();
    }

    async fn until_total(&self, name: &str, amount: Amount) {
        eventually(name, async || (self.total(name).await == amount).then_some(())).await;
    }
}

#[tokio::test]
async fn one_chequebook_pays_two_tools_and_a_close_request_has_both_claimed() {
    let shop = Shop::taking_cheques(World::new().await, "0.25", &["--claim-at", "100"]).await;
    let (other, book) = tokio::join!(shop.add_another("other"), shop.chequebook("8", "4"));
    let offer = &shop.unpaid().await.demand["accepts"][2];
    let limit: Amount = offer["extra"]["limit"].as_str().unwrap().parse().unwrap();
    assert!(offer["scheme"] == "cheque" && limit >= shop.cost(40), "{offer}");

    shop.buy_by_cheque(&book, 0, 2).await;
    shop.echo_once_from(other, &book).await.assert_charged();
    assert_eq!(shop.total("unclaimed").await, shop.cost(3));

    let close = async {
        shop.ask_to_close_chequebook(&book).await;
        shop.until_total("claimed", shop.cost(3)).await;
    };
    let gained = gains(&shop.world, [shop.wallet.address(), shop.world.treasury.address()], close);
    assert_eq!(gained.await, [tokens("0.7125").0, tokens("0.0375").0]);
    shop.echo("hello", &shop.cheque(&book, 3)).await.assert_unspent("ChequebookClosed");
    assert_eq!((book.state(&shop.world).await.balance, shop.mock.runs()), (tokens("7.25"), 3));

    let statement = shop.world.cli.json(&["gateway", "statement", "--tool", "echo"]).await;
    let line = &statement["totals"][0];
    assert_eq!(
        json!([line["served"], line["claimed"], line["commission"], line["owed"]]),
        json!([2, tokens("0.5"), tokens("0.025"), "0"])
    );
}

#[tokio::test]
async fn a_cheque_buys_one_call_of_its_own_tool_and_is_no_voucher() {
    let shop = Shop::taking_cheques(World::new().await, "0.25", &[]).await;
    let (book, tab) = (shop.chequebook("8", "4").await, shop.open("5").await);
    let forged = OpenChequebook { session: shop.world.stranger.clone(), ..book.clone() };
    let Proof::Cheque { cheque: signed, secret } = shop.cheque(&book, 1) else { unreachable!() };
    let Cheque { revision, amount, calls, memo, .. } = signed.cheque;
    let voucher = Voucher { channel: ChannelId(book.id.0), revision, amount, calls, memo };
    assert_eq!(voucher.channel, tab.id);
    let voucher = SignedVoucher { voucher, signature: signed.signature };

    let refused = [
        (shop.cheque_with(&book, 1, |it| it.tool = ToolId::random()), "InvalidPayment"),
        (shop.cheque(&forged, 1), "InvalidPayment"),
        (Proof::Channel { voucher, secret }, "InvalidPayment"),
        (shop.cheque_with(&book, 1, |it| it.chequebook = ChequebookId(9)), "PaymentUnknown"),
        (shop.cheque_with(&book, 1, |it| it.revision = Revision(0)), "StaleRevision"),
        (shop.cheque_with(&book, 1, |it| it.amount.0 -= 1), "VoucherTooLow"),
    ];
    for (proof, error) in refused {
        shop.echo("hello", &proof).await.assert_unspent(error);
    }
    assert_eq!(shop.mock.runs(), 0);

    let cheque = shop.cheque(&book, 1);
    shop.mock.set(Conduct::Fail);
    shop.echo("hello", &cheque).await.assert_unspent("ToolFailed");
    shop.mock.set(Conduct::Answer);
    let first = shop.echo("hello", &cheque).await;
    first.assert_charged();
    assert_eq!(shop.echo("hello", &cheque).await.body, first.body);
    assert_eq!(shop.echo("more", &cheque).await.error(), "PaymentSpent");
    shop.echo("more", &shop.cheque(&book, 1)).await.assert_unspent("VoucherTooLow");
    assert_eq!((shop.mock.runs(), shop.total("served").await), (2, shop.price));
}

#[tokio::test]
async fn killed_at_each_stage_under_lagging_finality_it_ends_as_the_chain_does() {
    kill_during_a_call_and_a_claim(World::lagging().await).await;
}

#[tokio::test]
async fn killed_at_each_stage_while_blocks_are_replaced_it_ends_as_the_chain_does() {
    kill_during_a_call_and_a_claim(World::reorganizing().await).await;
}

async fn kill_during_a_call_and_a_claim(world: World) {
    let mut shop = Shop::taking_cheques(world, "0.5", &["--claim-at", "100"]).await;
    let before = shop.world.balance(shop.wallet.address()).await;
    let book = shop.chequebook("8", "8").await;
    let cheque = shop.cheque(&book, 1);

    shop.mock.set(Conduct::Hold);
    let call = Got::from(shop.request("hello", Some(&cheque)));
    let (reply, ()) = tokio::join!(call, async {
        shop.mock.until_runs(1).await;
        shop.gateway.kill().await;
    });
    assert!(reply.is_none());
    assert_eq!(shop.total("served").await, Amount::ZERO);
    shop.mock.set(Conduct::Answer);
    shop.start_again().await;

    let first = shop.echo("hello", &cheque).await;
    first.assert_charged();
    shop.gateway.kill().await;
    shop.start_again().await;
    assert_eq!(shop.echo("hello", &cheque).await.body, first.body);
    shop.buy_by_cheque(&book, 1, 1).await;

    // It hears of the request only at its start, and is killed again with its claim sent.
    shop.gateway.kill().await;
    shop.ask_to_close_chequebook(&book).await;
    shop.start_again().await;
    shop.until_sent(&shop.operator(), 1).await;
    shop.gateway.kill().await;
    shop.start_again().await;

    shop.until_total("claimed", shop.cost(2)).await;
    let earned = shop.world.balance(shop.wallet.address()).await - before;
    assert_eq!((earned, shop.total("lost").await), (shop.cost(2).split().creator.0, Amount::ZERO));
}

#[tokio::test]
async fn a_change_of_operator_claims_first() {
    let shop = Shop::taking_cheques(World::new().await, "0.1", &["--claim-at", "100"]).await;
    let book = shop.chequebook("8", "4").await;
    shop.buy_by_cheque(&book, 0, 2).await;

    let other = shop.world.stranger.account().to_string();
    shop.world.cli.json(&["update", "echo", "--operator", &other]).await;

    assert_eq!(book.state(&shop.world).await.claimed, shop.cost(2));
    shop.echo("hello", &shop.cheque(&book, 3)).await.assert_unspent("ChequesUnavailable");
}

#[tokio::test]
async fn the_storage_deposits_of_reclaimed_chequebooks_come_back_to_the_operator() {
    let shop =
        Shop::taking_cheques(World::with(&HUB_MONEY).await, "0.5", &["--claim-at", "100"]).await;
    let books = join_all((0..16).map(|_| shop.chequebook("1", "2"))).await;
    join_all(books.iter().map(|book| shop.buy_by_cheque(book, 0, 1))).await;
    assert_eq!(shop.world.cli.lines(&["chequebook", "claim"]).await.len(), 16);

    join_all(books.iter().map(|book| shop.ask_to_close_chequebook(book))).await;
    wait_out_the_delay(&shop.world).await;
    let World { registry, agent, .. } = &shop.world;
    let before = shop.world.balance(shop.operator().account()).await;
    for reclaimed in
        join_all(books.iter().map(|it| registry.reclaim_chequebook(agent, it.id))).await
    {
        assert_eq!(reclaimed.unwrap().0, tokens("2.5"));
    }

    let keys = Vec::from_iter(books.iter().map(|book| (book.id, shop.tool)));
    eventually("the totals are deleted", async || {
        let totals = shop.world.view().await.cheque_totals(&keys).await.unwrap();
        totals.iter().all(|total| total.claimed.is_zero()).then_some(())
    })
    .await;
    assert!(shop.world.balance(shop.operator().account()).await > before);
    assert_eq!([shop.total("claimed").await, shop.total("lost").await], [shop.cost(16), Amount(0)]);
}
