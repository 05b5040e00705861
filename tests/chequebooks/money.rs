//! An honest chequebook's life.

use serde_json::json;
use toolbooth_client::{Deployment, Registry, Signer};
use toolbooth_protocol::{Amount, ChequeTotal, Event, ToolError};

use super::{OpenChequebook, audited_indexer, cash, deposit};
use crate::{
    channels::{OpenChannel, assert_solvent, gains, refusal, seal, wait_out_the_delay},
    support::{
        World, get, http, tokens,
        wallet_contracts::{ACCEPTS, LOOPS_LATER, wallet_contract},
    },
};

#[tokio::test]
async fn one_deposit_pays_two_tools_and_its_rest_comes_back() {
    let world = World::new().await;
    let World { registry, creator, agent, treasury, stranger, .. } = &world;
    let eve = Signer::from_uri("//Eve").unwrap().address();
    let first = world.paid_tool("first", tokens("1"), stranger.address()).await.id;
    let second = world.paid_tool("second", tokens("0.5"), eve).await.id;
    let book = OpenChequebook::open(&world, agent, deposit("3", "1")).await;
    registry.top_up_chequebook(agent, book.id, deposit("5", "1"), |_| Ok(())).await.unwrap();

    let claims = [
        book.claim(&world, first, tokens("2"), 2),
        book.claim(&world, second, tokens("1"), 2),
        book.claim(&world, first, tokens("4"), 4),
    ];
    let parties = [stranger.address(), eve, treasury.address()];
    let claim = async || assert_eq!(cash(&world, creator, &claims).await, []);
    assert_eq!(
        gains(&world, parties, claim()).await,
        ["3.8", "0.95", "0.25"].map(|it| tokens(it).0)
    );
    assert_eq!(gains(&world, parties, claim()).await, [0; 3], "a repeat moves nothing");
    assert_eq!(world.tool(first).await.state.invocation_count, 4);
    assert_eq!(assert_solvent(&world).await.0, tokens("5"));

    let totals = [(book.id, first), (book.id, second)];
    assert_eq!(
        refusal(registry.reclaim_chequebook(agent, book.id).await),
        ToolError::ChequebookOpen(book.id)
    );
    registry.request_chequebook_close(agent, book.id).await.unwrap();
    let late = registry.top_up_chequebook(agent, book.id, deposit("1", "0"), |_| Ok(())).await;
    assert_eq!(refusal(late), ToolError::ChequebookClosing(book.id));
    wait_out_the_delay(&world).await;
    let before = world.balance(agent.account()).await;
    let (refund, receipt) = registry.reclaim_chequebook(agent, book.id).await.unwrap();
    assert_eq!(refund, tokens("5"));
    assert!(
        world.balance(agent.account()).await + receipt.fee.0 - before > refund.0,
        "with the storage deposit"
    );
    assert_eq!(cash(&world, creator, &claims[..1]).await, [ToolError::UnknownChequebook(book.id)]);

    assert_eq!(
        refusal(registry.delete_cheque_totals(agent, &totals).await),
        ToolError::NotOperator(first)
    );
    let before = world.balance(creator.account()).await;
    let fee = registry.delete_cheque_totals(creator, &totals).await.unwrap()[0].fee;
    assert!(
        world.balance(creator.account()).await + fee.0 > before,
        "the storage deposits come back"
    );
    assert_eq!(
        world.view().await.cheque_totals(&totals).await.unwrap(),
        [ChequeTotal::default(); 2]
    );
    assert_eq!(assert_solvent(&world).await, (Amount::ZERO, Amount::ZERO));

    let (_indexer, url) = audited_indexer(&world).await;
    let listed = get(&format!("{url}/v1/chequebooks?status=closed&payer={}", agent.address()))
        .await
        .unwrap();
    let shown = &listed["items"][0];
    assert_eq!(
        [&shown["claimed"], &shown["refund"], &shown["balance"]],
        [&json!(tokens("5")), &json!(refund), &json!("0")]
    );
    let payments = get(&format!("{url}/v1/payments?tool={second}")).await.unwrap();
    assert_eq!([&payments["items"][0]["chequebook_id"], &payments["items"][0]["calls"]], [1, 2]);
    let page = get(&format!("{url}/v1/chequebooks/1/tools?limit=1")).await.unwrap();
    let next =
        format!("{url}/v1/chequebooks/1/tools?cursor={}", page["next_cursor"].as_str().unwrap());
    assert_eq!(get(&next).await.unwrap()["items"][0]["tool_id"], json!(first.max(second)));
    let query = json!({ "query": "{ chequebook(id: 1) { status tools { items { calls } } } }" });
    let reply = http().post(format!("{url}/graphql")).json(&query).send().await.unwrap();
    let found = &reply.json::<serde_json::Value>().await.unwrap()["data"]["chequebook"];
    assert_eq!(
        (&found["status"], found["tools"]["items"].as_array().unwrap().len()),
        (&json!("closed"), 2)
    );
    for (path, words) in [("chequebooks/1", "went back to its payer"), ("activity", "Chequebook 1")]
    {
        let page = http().get(format!("{url}/{path}")).send().await.unwrap().text().await.unwrap();
        assert!(page.contains(words) && page.contains("second"), "{page}");
    }
}

#[tokio::test]
async fn a_full_batch_gives_each_recipient_one_payout_and_none_can_sink_it() {
    let world = World::new().await;
    let (looping, plain) =
        (wallet_contract(&world, LOOPS_LATER).await, wallet_contract(&world, ACCEPTS).await);
    let hostile = world.paid_tool("hostile", tokens("1"), looping).await.id;
    let other = world.paid_tool("other", tokens("1"), plain).await.id;
    let open = (0..Registry::CHEQUES_PER_TRANSACTION)
        .map(|_| OpenChequebook::open(&world, &world.agent, deposit("2", "1")));
    let books = futures::future::join_all(open).await;
    let claims = |amount| {
        let both = |book: &OpenChequebook| {
            [hostile, other].map(|tool| book.claim(&world, tool, tokens(amount), 1))
        };
        Vec::from_iter(books.iter().flat_map(both))
    };

    // Two transactions are rehearsed together. The wallet takes the first one's payout, and loops on the second's.
    assert_eq!(cash(&world, &world.creator, &claims("1")).await, []);
    let half = tokens("0.95").0 * books.len() as u128 / 2;
    assert_eq!([world.balance(looping).await, world.balance(plain).await], [half, 2 * half]);
    assert_eq!(assert_solvent(&world).await.1, Amount(half));
}

#[tokio::test]
async fn the_block_floor_is_an_hour_unless_the_deployment_names_another() {
    let world = World::new().await;
    let mut deployment = Deployment::new(world.treasury.account());
    let usual = Registry::deploy(&world.chain, &world.creator, deployment).await.unwrap();
    // A chain with no steady block time counts as no faster than Hub.
    assert!((100..=1800).contains(&usual.settings().close_delay_blocks));
    deployment.close_delay_blocks = Some(99);
    let short = Registry::deploy(&world.chain, &world.creator, deployment).await;
    assert_eq!(refusal(short), ToolError::PeriodTooShort);

    deployment.close_delay_blocks = Some(130);
    let contract =
        Registry::deploy(&world.chain, &world.creator, deployment).await.unwrap().address();
    let world = world.moved_to(contract).await;
    let World { registry, agent, .. } = &world;
    let tool = world.paid_tool("tool", tokens("1"), world.stranger.address()).await;
    let channel = OpenChannel::open(&world, agent, &tool, tool.price).await.unwrap().id;
    let book = OpenChequebook::open(&world, agent, deposit("1", "0")).await.id;
    registry.request_close(agent, channel).await.unwrap();
    registry.request_chequebook_close(agent, book).await.unwrap();

    world.node.advance_time(registry.config().close_delay).await;
    seal(&world, 120).await;
    for early in [
        refusal(registry.reclaim(agent, channel).await),
        refusal(registry.reclaim_chequebook(agent, book).await),
    ] {
        assert_eq!(early.name(), "CloseDelayRunning");
    }
    seal(&world, 10).await;
    registry.reclaim(agent, channel).await.unwrap();
    registry.reclaim_chequebook(agent, book).await.unwrap();

    let mut batches = std::pin::pin!(registry.follow(Default::default()));
    let events = futures::StreamExt::next(&mut batches).await.unwrap().unwrap().events;
    assert_eq!(events[1].entry.event, Event::Configured(registry.settings()));
    let (_indexer, url) = audited_indexer(&world).await;
    assert_eq!(get(&format!("{url}/v1/status")).await.unwrap()["close_delay_blocks"], 130);
}

#[tokio::test]
async fn on_a_chain_with_hub_s_blocks_the_floor_is_1800() {
    let world = World::with(&["--block-time", "2s"]).await;
    let deployed =
        Registry::deploy(&world.chain, &world.creator, Deployment::new(world.treasury.account()));
    assert!((1200..=1800).contains(&deployed.await.unwrap().settings().close_delay_blocks));
}
