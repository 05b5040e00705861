//! An agent pays by cheque, and looks after its chequebook by itself.

mod accidents;
mod bonds;
mod given;

use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use toolbooth_protocol::{Amount, ChequebookId};
use toolbooth_sdk::{Agent, ChequebookReport, Options, Outlay, Stage};
use toolbooth_transport::{Code, x402};

use super::{
    HELLO, agent, agent_with, amount,
    approvals::supervised,
    assert_all_counted, direct_agent, echo,
    function_prices::change,
    funds,
    interceptor::{Act, Interceptor, refuse},
    recovery::next_nonce,
    times,
};
use crate::{
    channels::wait_out_the_delay,
    support::{Cli, Conduct, Shop, World, eventually, sealing, tokens},
};

/// Opens a chequebook by hand.
pub(crate) async fn open(buyer: &Cli, deposit: &str, bond: &str) -> ChequebookId {
    let opened = buyer.json(&["chequebook", "open", "--deposit", deposit, "--bond", bond]).await;
    serde_json::from_value(opened["chequebook_id"].clone()).unwrap()
}

async fn only(agent: &Agent) -> ChequebookReport {
    let [report] = agent.chequebooks().await.unwrap().try_into().unwrap();
    report
}

/// Calls `echo`. Returns the chequebook that paid, if one did.
async fn paid_from(agent: &Agent, shop: &Shop) -> Option<ChequebookId> {
    echo(agent, shop, "hello").await.unwrap().receipt.unwrap().chequebook
}

#[tokio::test]
async fn one_deposit_buys_from_every_tool_and_its_rest_comes_back() {
    let mut shop = Shop::taking_cheques(World::new().await, "0.1", &["--claim-at", "100"]).await;
    let (second, mut seller) =
        (shop.add_another("second").await, shop.another_seller("third").await);
    let buyer = shop.world.buyer();
    let (agent, before) = (agent(&shop.world, &buyer), funds(&shop.world).await);

    let id = paid_from(&agent, &shop).await.unwrap();
    let sent = next_nonce(&shop.world).await;
    assert!(agent.quote(second, None).await.unwrap().by_cheque);
    agent.call(second, "echo", json!({ "text": "hello" })).await.unwrap();
    shop.change_places(&mut seller);
    assert_eq!(paid_from(&agent, &shop).await, Some(id));
    assert_eq!((&sent, next_nonce(&shop.world).await), (&json!(1), sent.clone()));

    let open = only(&agent).await;
    assert_eq!((open.signed, open.available.0 + open.bond.0), (tokens("0.3"), tokens("9.7").0));
    assert_eq!(agent.balance().await.unwrap().in_chequebooks, tokens("9.7"));

    assert_eq!(agent.close_chequebook(id).await.unwrap().status, Stage::Closing);
    let claimed = async || (only(&agent).await.claimed == open.signed).then_some(());
    eventually("both gateways claim", claimed).await;
    assert_eq!(agent.close_chequebook(id).await.unwrap().refund, None);
    wait_out_the_delay(&shop.world).await;
    assert_eq!(agent.close_chequebook(id).await.unwrap().refund, Some(tokens("9.7")));

    assert!(agent.chequebooks().await.unwrap().is_empty());
    let spending = agent.wallet().spending_in(None).unwrap();
    assert_all_counted(before - funds(&shop.world).await, spending.spent_today.0);
}

#[tokio::test]
async fn a_small_budget_makes_a_small_deposit_and_holds() {
    let shop = Shop::taking_cheques(World::lagging().await, "0.01", &[]).await;
    let (buyer, before) = (shop.world.buyer(), funds(&shop.world).await);
    let agent = agent_with(&shop.world, Options::new(buyer.folder()).budget(tokens("5")));

    let paid = join_all((0..3).map(|_| paid_from(&agent, &shop))).await;

    assert_eq!(paid, [Some(ChequebookId(1)); 3]);
    let report = only(&agent).await;
    assert!(report.balance.0 + report.bond.0 <= tokens("2.5").0, "{report:?}");
    assert!(before - funds(&shop.world).await <= tokens("5").0);
}

#[tokio::test]
async fn a_chequebook_that_runs_low_is_refilled_before_a_call_needs_it() {
    let world = World::with(&["--block-time", "manual"]).await;
    let shop = sealing(&world.node.url.clone(), Shop::taking_cheques(world, "0.01", &[])).await;
    let (node, buyer) = (&shop.world.node, shop.world.buyer());
    let id = node.sealing(open(&buyer, "2.06", "2")).await;
    let agent = agent(&shop.world, &buyer);

    // No block is made meanwhile, so none of these can have waited for one.
    for _ in 0..6 {
        assert_eq!(paid_from(&agent, &shop).await, Some(id));
    }
    eventually("it tops up", async || (node.pooled().await > 0).then_some(())).await;
    assert_eq!(node.sealing(only(&agent)).await.available, tokens("10"));
}

#[tokio::test]
async fn a_tool_that_nears_the_gateway_s_limit_gets_a_channel() {
    // This seller claims no debt, so the limit comes nearer with each call.
    let options = ["--cheque-limit", "0.08", "--smallest-claim", "1"];
    let shop = Shop::taking_cheques(World::lagging().await, "0.01", &options).await;
    let buyer = shop.world.buyer();
    let agent = agent(&shop.world, &buyer);

    for _ in 0..6 {
        assert!(paid_from(&agent, &shop).await.is_some());
    }
    eventually("a channel opens", async || agent.channels().await.unwrap().pop()).await;

    for _ in 0..6 {
        assert!(echo(&agent, &shop, "hello").await.unwrap().receipt.unwrap().channel.is_some());
    }
    assert_eq!(only(&agent).await.signed, times(6, shop.price));
}

#[tokio::test]
async fn an_honest_payer_never_bounces() {
    let shop = Shop::taking_cheques(World::new().await, "0.25", &["--claim-at", "100"]).await;
    let (other, buyer) = (shop.add_another("other").await, shop.world.buyer());
    let id = open(&buyer, "21", "20").await;
    let direct = direct_agent(&shop.world, &buyer);

    // Failed calls charge nothing, and a seller could still claim what they signed.
    shop.mock.set(Conduct::Hold);
    let calls = join_all((0..3).map(|call| echo(&direct, &shop, call)));
    let (failed, ()) = tokio::join!(calls, async {
        shop.mock.until_runs(3).await;
        shop.mock.set(Conduct::Fail);
    });
    assert!(failed.into_iter().all(|answer| answer.unwrap().receipt.is_none()));
    shop.mock.set(Conduct::Answer);

    let mut paid = Vec::new();
    for _ in 0..2 {
        let answer = direct.call(other, "echo", json!({ "text": "hello" })).await.unwrap();
        paid.push(answer.receipt.unwrap().chequebook);
    }
    assert_eq!(paid, [Some(id), None]);
    // What the first tool was signed for still pays for it.
    assert_eq!(paid_from(&direct, &shop).await, Some(id));
    let report = only(&direct).await;
    assert_eq!([report.signed, report.charged, report.available], ["1", "0.5", "0"].map(tokens));
}

#[tokio::test]
async fn an_upstream_can_lower_a_cheque_s_charge_and_never_raise_it() {
    let shop = Shop::taking_cheques(World::new().await, "0.25", &["--claim-at", "100"]).await;
    change(&shop, &["--metered"]).await;
    let buyer = shop.world.buyer();
    let agent = agent(&shop.world, &buyer);

    for (asked, charged) in [("0.05", "0.05"), ("9", "0.25"), ("0", "0")] {
        let arguments = json!({ "text": "x", "charge": tokens(asked) });
        let receipt = agent.call(shop.tool, "echo", arguments).await.unwrap().receipt.unwrap();
        assert_eq!((receipt.amount, receipt.chequebook), (tokens(charged), Some(ChequebookId(1))));
    }

    let claimed = shop.world.cli.json(&["chequebook", "claim"]).await;
    assert_eq!([amount(&claimed["claimed"]), only(&agent).await.charged], [tokens("0.3"); 2]);
}

#[tokio::test]
async fn a_refused_cheque_is_not_paid_twice_and_the_next_call_pays_another_way() {
    let shop = Shop::taking_cheques(World::new().await, "0.25", &[]).await;
    let (interceptor, buyer) = (Interceptor::of(&shop).await, shop.world.buyer());
    open(&buyer, "10", "2").await;
    let (agent, before) = (direct_agent(&shop.world, &buyer), funds(&shop.world).await);
    let unspent = x402::Settlement::unspent(shop.world.chain.genesis(), Code::ChequesUnavailable);
    let header = (x402::RECEIPT_HEADER, x402::to_header(&unspent));
    interceptor.on_paid(refuse(Code::ChequesUnavailable, Some(header)).once());

    let error = echo(&agent, &shop, "hello").await.unwrap_err();

    assert!(error.to_string().contains("Make it again"), "{error}");
    assert_eq!(funds(&shop.world).await, before);
    assert_eq!(paid_from(&agent, &shop).await, None);
    assert_eq!(only(&agent).await.signed, shop.price);
}

#[tokio::test]
async fn a_question_shows_a_chequebook_s_deposit_and_later_ones_show_none() {
    let shop = Shop::taking_cheques(World::new().await, "0.1", &[]).await;
    let (buyer, before) = (shop.world.buyer(), funds(&shop.world).await);
    let (agent, owner) = supervised(&shop.world, &buyer).await;

    for _ in 0..2 {
        paid_from(&agent, &shop).await.unwrap();
    }

    let [first, second] = &owner.0.lock().unwrap().clone()[..] else { panic!("two questions") };
    assert_eq!((first.outlay.chequebook, second.outlay), (tokens("10"), Outlay::default()));
    assert!(first.to_string().contains("10 into a chequebook"), "{first}");
    assert!(before - funds(&shop.world).await <= first.outlay.total().0);
}

#[tokio::test]
async fn an_idle_chequebook_that_the_agent_opened_is_closed_and_reclaimed() {
    let shop = Shop::taking_cheques(World::new().await, "0.1", &[]).await;
    let buyer = shop.world.buyer();
    let mut options = Options::new(buyer.folder()).budget(tokens("100"));
    options.idle = Duration::ZERO;
    paid_from(&agent(&shop.world, &buyer), &shop).await.unwrap();

    // Neither of these agents is asked to tidy, and neither makes a call.
    let agent = agent_with(&shop.world, options.clone());
    let claimed = async || (only(&agent).await.claimed == shop.price).then_some(());
    eventually("the gateway claims", claimed).await;
    wait_out_the_delay(&shop.world).await;
    let agent = agent_with(&shop.world, options);
    let is_back = async || agent.balance().await.unwrap().in_chequebooks.is_zero().then_some(());
    eventually("it is reclaimed", is_back).await;

    assert_eq!(shop.world.view().await.chequebook_totals().await.unwrap().held, Amount::ZERO);
}

#[tokio::test]
async fn a_lost_reply_is_fetched_again_with_the_same_cheque() {
    let shop = Shop::taking_cheques(World::new().await, "0.25", &[]).await;
    let (interceptor, buyer) = (Interceptor::of(&shop).await, shop.world.buyer());
    let id = open(&buyer, "10", "2").await;

    interceptor.on_paid(Act::LoseReply);
    let called = buyer.json(&["call", &shop.tool.to_string(), "--args", HELLO]).await;

    let payloads = interceptor.payloads();
    assert_eq!((&called["receipt"]["chequebook"], &payloads[0]), (&json!(id), &payloads[1]));
    assert_eq!((shop.mock.runs(), interceptor.ceiling()), (1, shop.price));
}
