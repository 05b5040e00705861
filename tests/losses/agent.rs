//! The most that an agent can lose, row by row. Its policy's caps are tested in `agent::budgets`,
//! and a gateway that vanishes in `agent::channels`.

use std::fs;

use futures::future::join_all;
use toolbooth_client::Signer;
use toolbooth_protocol::{Amount, Claim, Hash, Revision, Voucher};
use toolbooth_sdk::{Method, Options};
use toolbooth_transport::Code;

use crate::{
    agent::{
        agent, agent_with, echo, funds,
        interceptor::{Interceptor, refuse},
        open, times,
    },
    support::{Conduct, Shop, tokens},
};

#[tokio::test]
async fn a_direct_payment_that_buys_nothing_costs_one_price_and_one_fee() {
    let shop = Shop::new("0.25").await;
    let (world, interceptor, buyer) =
        (&shop.world, Interceptor::of(&shop).await, shop.world.buyer());
    let mut options = Options::new(buyer.folder()).budget(tokens("100"));
    options.method = Method::NoNewDeposits;
    let (agent, before) = (agent_with(world, options), funds(world).await);
    let assert_lost = async |payments| {
        let (prices, fees) =
            (times(payments, shop.price), agent.wallet().spending_in(None).unwrap().fees);
        assert_eq!(
            (before - funds(world).await, shop.state().await.volume),
            (prices.0 + fees.0, prices)
        );
    };

    // Each of these tells the wallet that the payment is worthless.
    for (calls, code) in (1..).zip([Code::PaymentSpent, Code::InvalidPayment]) {
        interceptor.on_paid(refuse(code, None));
        echo(&agent, &shop, "x").await.unwrap_err();
        assert_lost(calls).await;
    }

    agent.pay(shop.tool, None).await.unwrap();
    world.registry.pause(&world.creator, shop.tool).await.unwrap();
    agent.describe(shop.tool).await.unwrap();
    assert_eq!(echo(&agent, &shop, "x").await.unwrap_err().name(), "Paused");
    assert_lost(3).await;
}

#[tokio::test]
async fn a_seller_who_claims_for_failures_gets_no_more_than_ran_at_once() {
    let shop = Shop::new("0.25").await;
    let (world, interceptor, buyer) =
        (&shop.world, Interceptor::of(&shop).await, shop.world.buyer());
    let (channel, agent) = (open(&buyer, &shop, "5").await, agent(world, &buyer));
    echo(&agent, &shop, "answered").await.unwrap();
    for round in 1..=3 {
        shop.mock.set(Conduct::Hold);
        tokio::join!(join_all((0..2).map(|call| echo(&agent, &shop, call))), async {
            shop.mock.until_runs(1 + 2 * round).await;
            shop.mock.set(Conduct::Fail);
        });
    }

    // One was answered, and six failed, two at a time.
    let (voucher, most) = (interceptor.highest_voucher(&shop), times(3, shop.price));
    let claim = |amount| [Claim { voucher, amount, calls: 1, close: false }];
    let greedy = world.registry.claim(&world.creator, &claim(Amount(most.0 + 1))).await.unwrap();
    assert_eq!(greedy.skipped.len(), 1);
    world.registry.claim(&world.creator, &claim(most)).await.unwrap();

    assert_eq!(world.view().await.channel(channel).await.unwrap().unwrap().claimed, most);
    assert_eq!(agent.wallet().spending_in(None).unwrap().tools[&shop.tool], most);
}

#[tokio::test]
async fn a_stolen_session_key_moves_a_deposit_only_to_its_tool_s_payees() {
    let shop = Shop::new("0.25").await;
    let (world, buyer) = (&shop.world, shop.world.buyer());
    let channel = open(&buyer, &shop, "5").await;
    let journal = fs::read_to_string(buyer.folder().join("wallet/journal.jsonl")).unwrap();
    let seed = journal.split(r#""seed":""#).nth(1).unwrap().split('"').next().unwrap();
    let session = Signer::from_seed(&seed.parse::<Hash>().unwrap().0);
    let claim = |amount| {
        let voucher =
            Voucher { channel, revision: Revision::FIRST, amount, calls: 1, memo: Hash([0; 32]) };
        let voucher = world.registry.sign_voucher(&session, voucher);
        [Claim { voucher, amount, calls: 1, close: false }]
    };
    let payees = async || {
        world.balance(shop.wallet.account()).await + world.balance(world.treasury.account()).await
    };
    let before = (funds(world).await, payees().await);

    for (signer, amount) in [(&world.stranger, "5"), (&world.creator, "5.01")] {
        let refused = world.registry.claim(signer, &claim(tokens(amount))).await.unwrap();
        assert_eq!((refused.skipped.len(), refused.receipts.len()), (1, 0));
    }
    world.registry.claim(&world.creator, &claim(tokens("5"))).await.unwrap();

    assert_eq!((funds(world).await, payees().await), (before.0, before.1 + tokens("5").0));
}

#[tokio::test]
async fn a_seller_who_closes_each_new_channel_costs_no_more_than_the_budget() {
    let shop = Shop::new("0.001").await;
    let (world, buyer, cap) = (&shop.world, shop.world.buyer(), tokens("0.3"));
    let agent = agent_with(world, Options::new(buyer.folder()).budget(cap));
    let (before, mut closed) = (funds(world).await, Vec::new());

    let refusal = loop {
        match echo(&agent, &shop, "x").await {
            Ok(answer) => {
                let channel = answer.receipt.unwrap().channel;
                if let Some(new) = channel.filter(|channel| !closed.contains(channel)) {
                    world.registry.close_channel(&world.creator, new).await.unwrap();
                    closed.push(new);
                }
            }
            Err(error) => break error,
        }
    };

    assert!(refusal.name() == "OverBudget" && closed.len() > 1, "{closed:?}: {refusal}");
    let spent = || agent.wallet().spending_in(None).unwrap().spent_today;
    assert!(spent() <= cap);
    // Deleting the channels brings back their storage deposits, which is all that was not counted.
    for channel in agent.channels().await.unwrap() {
        agent.close_channel(channel.channel_id).await.unwrap();
    }
    assert!(before - funds(world).await <= spent().0);
}
