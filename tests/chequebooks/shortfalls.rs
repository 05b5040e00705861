//! Cheques that bounce and are paid later, and closes that somebody else finishes.

use futures::future::join_all;
use serde_json::json;
use toolbooth_client::{Closes, Receipt, message};
use toolbooth_protocol::{Address, Amount, ChannelId, ChannelStatus, ChequebookId, ToolError};

use super::{OpenChequebook, audited_indexer, cash, deposit, owed, pay_shortfalls};
use crate::{
    channels::{OpenChannel, assert_solvent, gains, refusal, settle, wait_out_the_delay},
    support::{
        USDC, World, eventually, tokens,
        wallet_contracts::{RELAYS, relay, wallet_contract},
    },
};

#[tokio::test]
async fn a_balance_that_was_signed_twice_ends_with_sellers_paid_and_the_bond_returned() {
    for asset in [None, Some(USDC)] {
        sign_twice(World::priced_in(asset, &[]).await).await;
    }
}

async fn sign_twice(world: World) {
    let World { registry, creator, agent, stranger, treasury, .. } = &world;
    let (one, wallets) = (tokens("1"), [0x71, 0x72, 0x73].map(|byte| Address([byte; 20])));
    let mut tools = Vec::new();
    for wallet in wallets {
        tools.push(world.paid_tool(&wallet.to_string(), one, wallet).await.id);
    }
    let book = OpenChequebook::open(&world, agent, deposit("1.5", "10")).await;
    let (id, claim) = (book.id, |tool, amount| book.claim(&world, tool, tokens(amount), 1));
    let sequence = async || world.view().await.info().await.unwrap().log.sequence;

    let story = async {
        let claims = [claim(tools[0], "1"), claim(tools[1], "1"), claim(tools[2], "0.4")];
        assert_eq!(cash(&world, creator, &claims).await, []);
        let before = sequence().await;
        assert_eq!(cash(&world, creator, &[claims[1], claim(tools[2], "0.3")]).await, []);
        assert_eq!(sequence().await, before, "a repeated or lower claim records nothing");

        // A higher claim replaces a shortfall, and the payer who saw the lower one pays nothing.
        registry.request_chequebook_close(agent, id).await.unwrap();
        let seen = owed(&world, id).await;
        assert_eq!(cash(&world, creator, &[claim(tools[2], "1")]).await, []);
        let late = pay_shortfalls(&world, agent, id, &seen, false).await;
        assert_eq!(refusal(late), ToolError::ShortfallTooHigh(tools[2]));
        let both = owed(&world, id).await;
        assert_eq!(both, [(tools[2], one), (tools[1], tokens("0.5"))]);

        let by_another = pay_shortfalls(&world, stranger, id, &both, false).await;
        assert_eq!(refusal(by_another), ToolError::NotChequebookPayer(id));
        let early = pay_shortfalls(&world, agent, id, &both, true).await;
        assert_eq!(refusal(early).name(), "CloseDelayRunning");
        let generous = [(tools[1], tokens("5"))];
        let paid = pay_shortfalls(&world, agent, id, &generous, false).await.unwrap();
        assert_eq!((paid.paid, paid.refund), (tokens("0.5"), None));
        let again = pay_shortfalls(&world, agent, id, &generous, false).await;
        assert_eq!(refusal(again), ToolError::NoShortfall(tools[1]));
        assert_eq!(cash(&world, creator, &claims[..2]).await, []);
        assert_eq!(owed(&world, id).await, both[..1], "a paid cheque does not bounce again");

        wait_out_the_delay(&world).await;
        let held = registry.reclaim_chequebook(agent, id).await;
        assert_eq!(refusal(held), ToolError::UnpaidShortfall(id));
        assert_eq!(registry.due_closes(&world.view().await).await.unwrap(), Closes::default());
        let before = world.balance(agent.account()).await;
        let last = pay_shortfalls(&world, agent, id, &both[..1], true).await.unwrap();
        assert_eq!((last.paid, last.refund), (one, Some(tokens("10"))));
        let Receipt { fee, new_accounts, storage_refund, .. } = last.receipt;
        let returned = match registry.asset() {
            Some(_) => tokens("9").0,
            None => tokens("9").0 + storage_refund.0 - fee.0 - new_accounts.0,
        };
        assert_eq!(world.balance(agent.account()).await - before, returned);
    };
    let parties = [wallets[0], wallets[1], wallets[2], treasury.address()];
    let expected = ["0.95", "0.95", "0.95", "0.15"].map(|amount| tokens(amount).0);
    assert_eq!(gains(&world, parties, Box::pin(story)).await, expected);

    assert_eq!(world.tool(tools[2]).await.state.invocation_count, 1);
    let totals = Vec::from_iter(tools.iter().map(|tool| (id, *tool)));
    registry.delete_cheque_totals(creator, &totals).await.unwrap();
    assert_eq!(assert_solvent(&world).await, (Amount::ZERO, Amount::ZERO));
    audited_indexer(&world).await;
}

#[tokio::test]
async fn a_bounce_and_a_finish_in_one_block_take_effect_in_their_order() {
    let world = World::with(&["--block-time", "manual"]).await;
    let World { registry, creator, agent, stranger, node, .. } = &world;
    let tool = node.sealing(world.paid_tool("tool", tokens("1"), stranger.address())).await.id;
    let open = async |_| {
        let book = OpenChequebook::open(&world, agent, deposit("1", "2")).await;
        registry.request_chequebook_close(agent, book.id).await.unwrap();
        book
    };
    let books = node.sealing(join_all([0, 1].map(open))).await;
    wait_out_the_delay(&world).await;

    // One signer's transactions keep their order, and each has passed its dry run.
    let until_pooled = async |count| {
        eventually("it is sent", async || (node.pooled().await == count).then_some(())).await
    };
    let claim = async |index: usize, earlier| {
        until_pooled(earlier).await;
        cash(&world, creator, &[books[index].claim(&world, tool, tokens("3"), 3)]).await
    };
    let finish = async {
        until_pooled(1).await;
        let closes = Closes { chequebooks: vec![books[0].id, books[1].id], ..Closes::default() };
        registry.finish_closes(creator, &closes).await.unwrap().closes.chequebooks
    };
    let seal = async {
        until_pooled(3).await;
        node.seal(true, None).await
    };
    let (first, finished, second, _) = tokio::join!(claim(0, 0), finish, claim(1, 2), seal);

    assert_eq!((first, owed(&world, books[0].id).await), (vec![], vec![(tool, tokens("2"))]));
    assert_eq!(finished, [books[1].id]);
    assert_eq!(second, [ToolError::UnknownChequebook(books[1].id)]);
    assert_eq!(assert_solvent(&world).await.0, tokens("2"));
    audited_indexer(&world).await;
}

#[tokio::test]
async fn a_sweep_refunds_every_close_that_is_due_and_touches_no_other() {
    let world = World::with(&[]).await;
    let World { registry, creator, agent, .. } = &world;
    let tool = world.paid_tool("tool", tokens("1"), creator.address()).await;
    let open = async || OpenChannel::open(&world, agent, &tool, tokens("5")).await.unwrap();
    let (due, closed, later) = (open().await, open().await, open().await);
    settle(&world, &[due.claim(tokens("1"), 1), closed.last_claim(tokens("1"), 1)]).await;
    registry.request_close(agent, due.id).await.unwrap();
    let book = OpenChequebook::open(&world, agent, deposit("8", "2")).await.id;
    registry.request_chequebook_close(agent, book).await.unwrap();
    let (contract, its_book) = (wallet_contract(&world, RELAYS).await, ChequebookId(2));
    let opening = message("open_chequebook", (agent.session_key(), deposit("2", "1")));
    relay(&world, contract, opening, tokens("3")).await.unwrap();
    let request = message("request_chequebook_close", its_book);
    relay(&world, contract, request, Amount::ZERO).await.unwrap();
    assert_eq!(world.cli.json(&["sweep", "--all"]).await["transactions"], json!([]));
    wait_out_the_delay(&world).await;
    registry.request_close(agent, later.id).await.unwrap();

    let sweep = async {
        let swept = world.cli.json(&["sweep", "--all"]).await;
        assert_eq!(json!([swept["channels"], swept["chequebooks"]]), json!([[1], [1, 2]]));
    };
    assert_eq!(gains(&world, [agent.address()], sweep).await, [tokens("14").0]);
    assert_eq!(world.view().await.credit(contract).await.unwrap(), tokens("3"));
    let endings = [registry.channel_ending(due.id).await, registry.chequebook_ending(book).await];
    let refunds = endings.map(|ending| ending.unwrap().unwrap().refund);
    assert_eq!(refunds, [Some(tokens("4")), Some(tokens("10"))]);
    assert_eq!(registry.channel_ending(later.id).await.unwrap(), None);

    // Naming the others gains nothing, not even the storage deposit of one that is closed.
    let channels = vec![due.id, closed.id, later.id, ChannelId(99)];
    let closes = Closes { channels, chequebooks: vec![book] };
    let finished = registry.finish_closes(creator, &closes).await.unwrap();
    assert_eq!(finished.closes, Closes::default());
    let left = world.view().await.channels().await.unwrap();
    assert_eq!((left.len(), left[0].status), (2, ChannelStatus::Closed));
    assert_eq!(assert_solvent(&world).await, (tokens("5"), tokens("3")));
    audited_indexer(&world).await;
}
