//! Where a channel's money goes.

use toolbooth_client::{Signer, message};
use toolbooth_protocol::{Amount, ChannelId, ChannelStatus, Claim, Hash};

use super::{OpenChannel, assert_solvent, gains, settle};
use crate::support::{
    World, tokens,
    wallet_contracts::{
        HOARDS, LOOPS, LOOPS_LATER, REFUSES, RELAYS, reenters, relay, wallet_contract,
    },
};

#[tokio::test]
async fn treasury_plus_creator_plus_refund_is_the_deposit() {
    let world = World::shared().await;
    let World { registry, agent, .. } = &world;
    let parties = [world.treasury.address(), world.stranger.address(), agent.address()];
    let tool = world.paid_tool("tool", Amount(7), parties[1]).await;
    let tab = OpenChannel::open(&world, agent, &tool, tokens("2")).await.unwrap();
    registry.top_up(agent, tab.id, tokens("1"), |_| Ok(())).await.unwrap();
    assert_eq!(assert_solvent(&world).await.0, tokens("3"));

    let first = [tab.claim(Amount(1039), 5)];
    assert_eq!(gains(&world, parties, settle(&world, &first)).await, [51, 988, 0]);
    assert_solvent(&world).await;

    // The gateway has a voucher for more than it has earned, and takes only what it has.
    let last = [Claim { amount: tokens("1"), calls: 9, ..tab.last_claim(tokens("2.5"), 20) }];
    let rest = [tokens("0.05").0 - 51, tokens("0.95").0 - 988, tokens("2").0];
    assert_eq!(gains(&world, parties, settle(&world, &last)).await, rest);
    assert_eq!(assert_solvent(&world).await, (Amount::ZERO, Amount::ZERO));

    let channel = tab.state().await.unwrap();
    assert_eq!((channel.claimed, channel.calls), (tokens("1"), 9));
    assert_eq!(channel.status, ChannelStatus::Closed);
    let tool = world.tool(tool.id).await.state;
    assert_eq!((tool.volume, tool.invocation_count), (tokens("1"), 9));
    let totals = world.view().await.info().await.unwrap().totals;
    assert_eq!((totals.payments, totals.volume), (2, tokens("1")));
    assert_eq!(totals.commission, tokens("0.05"));
}

#[tokio::test]
async fn batching_never_changes_the_treasurys_part() {
    let world = World::shared().await;
    let parties = [world.treasury.address(), world.stranger.address()];
    // One call alone is too cheap to have any commission.
    let tool = world.paid_tool("tool", Amount(19), parties[1]).await;

    for calls_per_claim in [1, 8, 40] {
        let tab = OpenChannel::open(&world, &world.agent, &tool, tokens("1")).await.unwrap();
        let totals = (calls_per_claim..=40).step_by(calls_per_claim as usize);
        let claims = Vec::from_iter(totals.map(|n| tab.claim(Amount(19 * u128::from(n)), n)));

        assert_eq!(gains(&world, parties, settle(&world, &claims)).await, [38, 722]);
    }
}

#[tokio::test]
async fn a_repeated_or_lower_claim_moves_nothing_but_still_closes() {
    let world = World::shared().await;
    let parties = [world.treasury.address(), world.stranger.address(), world.agent.address()];
    let tool = world.paid_tool("tool", Amount(100), parties[1]).await;
    let tab = OpenChannel::open(&world, &world.agent, &tool, tokens("1")).await.unwrap();
    let claim = tab.claim(Amount(300), 3);
    settle(&world, &[claim]).await;
    let before = tab.state().await;

    let stale = [claim, tab.claim(Amount(200), 2), tab.claim(Amount(300), 50)];
    assert_eq!(gains(&world, parties, settle(&world, &stale)).await, [0; 3]);
    assert_eq!(tab.state().await, before);

    let closing = [tab.last_claim(Amount(100), 1)];
    assert_eq!(gains(&world, parties, settle(&world, &closing)).await, [0, 0, tokens("1").0 - 300]);
    assert_eq!(world.view().await.info().await.unwrap().totals.payments, 1);
}

#[tokio::test]
async fn a_claim_pays_the_present_wallet_in_any_tool_status() {
    let world = World::new().await;
    let World { registry, creator, stranger, .. } = &world;
    let tool = world.paid_tool("tool", Amount(100), world.agent.address()).await;
    let tab = OpenChannel::open(&world, &world.agent, &tool, tokens("1")).await.unwrap();
    let wallet = stranger.address();
    world.cli.json(&["update", "tool", "--price", "5", "--wallet", &wallet.to_string()]).await;
    let earns = async |calls: u64| {
        let claim = [tab.claim(Amount(100 * u128::from(calls)), calls)];
        assert_eq!(gains(&world, [wallet], settle(&world, &claim)).await, [95]);
    };

    world.node.advance_time(registry.config().liveness_ttl + 1).await;
    earns(1).await;
    registry.pause(creator, tool.id).await.unwrap();
    earns(2).await;
    registry.deprecate(creator, tool.id).await.unwrap();
    earns(3).await;
}

#[tokio::test]
async fn a_count_that_signers_choose_blocks_nothing() {
    let world = World::shared().await;
    let tool = world.paid_tool("tool", Amount(100), world.stranger.address()).await;
    let tab = OpenChannel::open(&world, &world.agent, &tool, tokens("1")).await.unwrap();

    let claims = [100, 200].map(|amount| tab.claim(Amount(amount), u64::MAX));
    assert_eq!(gains(&world, [world.stranger.address()], settle(&world, &claims)).await, [190]);
    world.registry.pay(&world.agent, &tool, Hash([7; 32])).await.unwrap();

    assert_eq!(world.tool(tool.id).await.state.invocation_count, 2 * u64::from(u32::MAX) + 1);
}

#[tokio::test]
async fn the_contract_holds_every_deposit_and_credit_though_wallets_refuse() {
    let world = World::new().await;
    let honest = world.stranger.address();
    let mut wallets = Vec::new();
    for code in [REFUSES, LOOPS, HOARDS, &reenters()] {
        wallets.push(wallet_contract(&world, code).await);
    }
    let mut claims = Vec::new();
    for wallet in wallets.iter().chain([&honest]) {
        let tool = world.paid_tool(&wallet.to_string(), Amount(1), *wallet).await;
        let tab = OpenChannel::open(&world, &world.agent, &tool, tokens("3")).await.unwrap();
        claims.push(Claim { close: *wallet != honest, ..tab.claim(tokens("1"), 1) });
    }

    let parties = [world.treasury.address(), honest, world.agent.address()];
    let expected = ["0.25", "0.95", "8"].map(|amount| tokens(amount).0);
    assert_eq!(gains(&world, parties, settle(&world, &claims)).await, expected);
    for wallet in wallets {
        assert_eq!(world.view().await.credit(wallet).await.unwrap(), tokens("0.95"));
    }
    assert_eq!(assert_solvent(&world).await, (tokens("2"), tokens("3.8")));
}

#[tokio::test]
async fn a_wallet_that_uses_more_than_in_the_dry_run_sinks_no_payment_and_no_claim() {
    let world = World::lagging().await;
    let (registry, share) = (&world.registry, tokens("0.95"));
    let looping_tool = async |name| {
        let wallet = wallet_contract(&world, LOOPS_LATER).await;
        (wallet, world.paid_tool(name, tokens("1"), wallet).await)
    };
    let ((paid, direct), (claimed, tool)) = tokio::join!(looping_tool("one"), looping_tool("two"));

    let later = world.unsent_payment(&world.agent, &direct).await;
    registry.pay(&world.stranger, &direct, Hash([7; 32])).await.unwrap();
    registry.confirm_payment(&later).await.unwrap();
    assert_eq!(world.view().await.credit(paid).await.unwrap(), share);

    // Both dry runs find the wallet empty.
    let open = || OpenChannel::open(&world, &world.agent, &tool, tokens("1"));
    let (first, second) = tokio::try_join!(open(), open()).unwrap();
    let claims = [first, second].map(|channel| [channel.claim(tokens("1"), 1)]);
    tokio::join!(settle(&world, &claims[0]), settle(&world, &claims[1]));
    assert_eq!(world.view().await.credit(claimed).await.unwrap(), share);
}

#[tokio::test]
async fn a_payer_that_is_a_contract_blocks_no_claim_and_withdraws_its_refund() {
    let world = World::new().await;
    let tool = world.paid_tool("tool", Amount(100), world.stranger.address()).await;
    let (payer, session) = (wallet_contract(&world, RELAYS).await, Signer::random().unwrap());
    let open = message("open_channel", (tool.id, tool.revision, session.session_key()));
    relay(&world, payer, open, tokens("3")).await.unwrap();
    let tab = OpenChannel { world: &world, id: ChannelId(1), session };

    let claim = [tab.last_claim(tokens("1"), 1)];
    let earned = gains(&world, [world.stranger.address()], settle(&world, &claim)).await;
    assert_eq!(earned, [tokens("0.95").0]);
    assert_eq!(assert_solvent(&world).await, (Amount::ZERO, tokens("2")));

    let to = world.agent.address();
    let withdraw =
        async { _ = relay(&world, payer, message("withdraw", to), Amount::ZERO).await.unwrap() };
    assert_eq!(gains(&world, [to], withdraw).await, [tokens("2").0]);
}

#[tokio::test]
async fn a_channel_of_1000_calls_costs_the_fees_of_at_most_four_direct_payments() {
    let world = World::new().await;
    let World { registry, agent, .. } = &world;
    let tool = world.paid_tool("tool", tokens("0.001"), world.stranger.address()).await;
    let direct = registry.pay(agent, &tool, Hash([7; 32])).await.unwrap().receipt.fee;

    let session = Signer::random().unwrap();
    let key = session.session_key();
    let opened = registry.open_channel(agent, &tool, key, tokens("2"), |_| Ok(())).await.unwrap();
    let tab = OpenChannel { world: &world, id: opened.channel.id, session };
    let claimed = registry.claim(&world.creator, &[tab.last_claim(tokens("1"), 1000)]).await;
    let (open, claim) = (opened.receipt.fee, claimed.unwrap().receipts[0].fee);

    println!("direct {direct}, open {open}, claim and close {claim}");
    assert!(open.0 + claim.0 <= 4 * direct.0);
}
