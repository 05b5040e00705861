//! Caps, under parallel calls and across processes.

use futures::future::join_all;
use toolbooth_sdk::{Agent, Options};

use super::{
    HELLO, HUB_MONEY, agent_with, amount, assert_all_counted, echo, funds, open, payments, times,
};
use crate::support::{Cli, Shop, World, tokens};

/// Makes `count` calls at once. Returns how many were paid for; the budget refused all others.
async fn rush(agent: &Agent, shop: &Shop, count: usize) -> usize {
    let call = |_| {
        let (agent, tool) = (agent.clone(), shop.tool);
        tokio::spawn(async move { agent.call(tool, "echo", HELLO.parse().unwrap()).await })
    };
    let results = join_all((0..count).map(call)).await.into_iter().map(Result::unwrap);
    let paid = results.inspect(|result| match result {
        Ok(answer) => assert_eq!(answer.receipt.as_ref().unwrap().amount, shop.price),
        Err(error) => assert_eq!(error.name(), "OverBudget", "{error}"),
    });
    paid.flatten().count()
}

#[tokio::test(flavor = "multi_thread")]
async fn two_hundred_parallel_calls_against_a_day_for_fifty_pay_for_exactly_fifty() {
    let shop = Shop::new("1").await;
    let (world, buyer, cap) = (&shop.world, shop.world.buyer(), tokens("50.5"));
    let (agent, before) =
        (agent_with(world, Options::new(buyer.folder()).budget(cap)), funds(world).await);

    assert_eq!(rush(&agent, &shop, 200).await, 50);

    let restarted = agent_with(world, Options::new(buyer.folder()).budget(cap));
    assert_eq!(echo(&restarted, &shop, "more").await.unwrap_err().name(), "OverBudget");
    for channel in agent.channels().await.unwrap() {
        agent.close_channel(channel.channel_id).await.unwrap();
    }
    assert_eq!((shop.mock.runs(), shop.state().await.volume), (50, tokens("50")));
    let lost = before - funds(world).await;
    assert_all_counted(lost, agent.balance().await.unwrap().spent_today.0);
    assert!(lost <= cap.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn processes_that_share_a_folder_share_a_cap_for_fifty() {
    let shop = Shop::new("0.001").await;
    let (world, buyer, id) = (&shop.world, shop.world.buyer(), shop.tool.to_string());
    buyer
        .json(&["policy", "set", "--per-tool", "0.05", "--per-day", "5", "--autonomy", "full"])
        .await;
    let channel = open(&buyer, &shop, "1").await;
    let agents = [(); 4].map(|()| agent_with(world, Options::new(buyer.folder())));

    // The agents start once commands are being served, so that the two kinds really compete.
    let call = ["call", &id, "--args", HELLO];
    let (commands, by_agents) = tokio::join!(join_all((0..12).map(|_| buyer.run(&call))), async {
        shop.mock.until_runs(2).await;
        join_all(agents.iter().map(|agent| rush(agent, &shop, 47))).await
    });

    let (served, refused): (Vec<_>, Vec<_>) = commands.iter().partition(|run| run.status.success());
    for run in refused {
        let error = String::from_utf8_lossy(&run.stderr);
        assert!(error.contains("OverBudget") && error.contains("policy set --per-tool"), "{error}");
    }
    assert_eq!((served.len() + by_agents.iter().sum::<usize>(), shop.mock.runs()), (50, 50));
    let closed = agents[0].close_channel(channel).await.unwrap();
    assert_eq!([closed.signed, closed.claimed], [times(50, shop.price); 2]);
}

#[tokio::test]
async fn an_agent_spends_nothing_without_a_budget_and_the_owner_s_commands_respect_caps() {
    let shop = Shop::new("1").await;
    let (world, buyer, id) = (&shop.world, shop.world.buyer(), shop.tool.to_string());
    let before = funds(world).await;
    let error =
        echo(&agent_with(world, Options::new(buyer.folder())), &shop, "x").await.unwrap_err();
    assert!(error.name() == "NoBudget" && error.is_denied(), "{error}");

    buyer.json(&["policy", "set", "--per-call", "0.5"]).await;
    buyer.fails(&["pay", &id], "PriceTooHigh").await;
    let generous = agent_with(world, Options::new(buyer.folder()).budget(tokens("100")));
    assert_eq!(echo(&generous, &shop, "x").await.unwrap_err().name(), "PriceTooHigh");
    // One price fits, and its fee does not.
    buyer.json(&["policy", "set", "--per-call", "none", "--per-day", "1"]).await;
    buyer.fails(&["call", &id, "--args", HELLO], "OverBudget").await;
    buyer.fails(&["channel", "open", &id, "--deposit", "1"], "OverBudget").await;
    assert_eq!(funds(world).await, before);

    // A deposit takes its room until it is spent, and spending it takes no more.
    buyer.json(&["policy", "set", "--per-day", "2.5"]).await;
    open(&buyer, &shop, "2").await;
    let left = async || amount(&buyer.json(&["policy"]).await["spending"]["left_today"]);
    let (after_deposit, error) = (left().await, buyer.fails(&["pay", &id], "OverBudget").await);
    assert!(error.contains("deposits take 2: run `toolbooth policy set --per-day 3."), "{error}");
    assert!(!error.contains("midnight"), "{error}");
    echo(&generous, &shop, "x").await.unwrap();
    assert_eq!((left().await, payments(world).await), (after_deposit, 0));
}

#[tokio::test]
async fn four_fifths_of_a_small_budget_go_to_calls_and_the_advice_is_enough() {
    let cheap = Shop::taking_cheques(World::with(&HUB_MONEY).await, "0.002", &[]).await;
    let add = ["--from-mcp", &cheap.mock.url, "--name", "dear", "--price", "0.05"];
    let dear = cheap.add(&add).await;

    for tool in [dear, cheap.tool] {
        let buyer = cheap.world.buyer();
        buyer.json(&["policy", "set", "--per-day", "1", "--autonomy", "full"]).await;
        let agent = agent_with(&cheap.world, Options::new(buyer.folder()));
        let call = |tool| agent.call(tool, "echo", HELLO.parse().unwrap());
        let mut charged = call(cheap.tool).await.unwrap().receipt.unwrap().amount.0;
        let error = loop {
            match call(tool).await {
                Ok(answer) => charged += answer.receipt.unwrap().amount.0,
                Err(error) => break error.to_string(),
            }
        };
        assert!(charged >= tokens("0.8").0, "{charged}: {error}");
        assert!(agent.chequebooks().await.unwrap().is_empty());

        let advice = error.split('`').nth(1).unwrap().split(' ').skip(1);
        buyer.json(&Vec::from_iter(advice)).await;
        call(tool).await.unwrap();
    }
}

#[tokio::test]
async fn opening_a_payee_s_account_counts_against_the_caps() {
    let shop = Shop::with(World::with(&HUB_MONEY).await, "0.001", &[]).await;
    let (world, buyer, id) = (&shop.world, shop.world.buyer(), shop.tool.to_string());
    world.cli.json(&["update", &id, "--wallet", &format!("0x{}", "ab".repeat(20))]).await;
    let (before, call) = (funds(world).await, ["call", &id, "--args", HELLO]);

    // Each leaves room for the price and its fee, and not for the existential deposit of 0.01.
    for (per_day, per_tool) in [("0.011", "none"), ("none", "0.01")] {
        buyer.json(&["policy", "set", "--per-day", per_day, "--per-tool", per_tool]).await;
        buyer.fails(&call, "OverBudget").await;
    }
    assert_eq!(funds(world).await, before);

    buyer.json(&["policy", "set", "--per-tool", "0.012"]).await;
    for new_accounts in ["0.01", "0"] {
        let called = buyer.json(&call).await;
        assert_eq!(amount(&called["receipt"]["new_accounts"]), tokens(new_accounts));
    }
    let spending = &buyer.json(&["policy"]).await["spending"];
    assert_eq!(amount(&spending["tools"][&id]), tokens("0.012"));
    assert_eq!(amount(&spending["spent_today"]).0, before - funds(world).await);
}

#[tokio::test]
async fn the_first_fee_is_the_chain_s_own_and_no_guess() {
    let shop = Shop::with(World::with(&HUB_MONEY).await, "0.01", &[]).await;
    let (world, buyer) = (&shop.world, shop.world.buyer());
    let agent = agent_with(world, Options::new(buyer.folder()).budget(tokens("0.03")));

    let quoted = agent.quote(shop.tool, None).await.unwrap().fee;
    let fee = echo(&agent, &shop, "x").await.unwrap().receipt.unwrap().fee;

    assert!(fee <= quoted && quoted.0 < fee.0 * 3 / 2, "{fee}, {quoted}");
}

#[tokio::test]
async fn a_deposit_on_a_chain_that_is_gone_is_named_until_it_is_written_off() {
    let (old, new) = tokio::join!(Shop::new("1"), Shop::new("1"));
    let (buyer, id) = (old.world.buyer(), new.tool.to_string());
    buyer.json(&["policy", "set", "--per-day", "2.5"]).await;
    open(&buyer, &old, "2").await;
    let (gone, contract) = (old.world.chain.genesis(), new.world.registry.address());
    let pay = ["pay", &id, "--node", &new.world.node.url, "--contract", &contract.to_string()];
    let in_channels = async || amount(&buyer.json(&["policy"]).await["spending"]["in_channels"]);

    let error = buyer.fails(&pay, "OverBudget").await;
    let command = format!("`toolbooth channel write-off {gone}`");
    assert!(error.contains("2 tokens in channel 1") && error.contains(&command), "{error}");
    assert!(!error.contains("channel close"), "{error}");

    let write_off = ["channel", "write-off", &gone.to_string()];
    Cli::new().fails(&write_off, "NoDeposits").await;
    assert_eq!(amount(&buyer.json(&write_off).await["written_off"]), tokens("2"));
    assert!(in_channels().await.is_zero());
    buyer.json(&pay).await;

    // The chain was not gone after all, and nothing is lost.
    let called = buyer.json(&["call", &old.tool.to_string(), "--args", HELLO]).await;
    assert_eq!(
        (called["receipt"]["channel"].as_u64(), in_channels().await),
        (Some(1), tokens("1"))
    );
}
