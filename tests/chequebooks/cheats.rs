//! What payers and sellers can try against the contract.

use toolbooth_protocol::{
    Address, Amount, ChannelId, Cheque, ChequeClaim, Claim, Revision, SessionKey, SignedCheque,
    SignedVoucher, ToolDefinition, ToolError, Voucher, limits,
};

use super::{OpenChequebook, audited_indexer, cash, deposit, owed, pay_shortfalls};
use crate::{
    channels::{assert_solvent, gains, refusal, wait_out_the_delay},
    support::{World, record, tokens},
};

#[tokio::test]
async fn a_payer_who_empties_a_chequebook_through_their_own_tool_locks_the_bond() {
    let world = World::new().await;
    let World { registry, creator, agent: cheat, treasury, stranger, .. } = &world;
    let honest = world.paid_tool("honest", tokens("1"), stranger.address()).await.id;
    let mut own = record("own");
    (own.price_per_call, own.creator_wallet) = (tokens("1"), Some(cheat.address()));
    registry.register(cheat, std::slice::from_ref(&own), |_| {}).await.unwrap();
    let book = OpenChequebook::open(&world, cheat, deposit("8", "2")).await;

    assert_eq!(cash(&world, cheat, &[book.claim(&world, own.tool_id, tokens("7.5"), 1)]).await, []);
    // Being a claimant gives no way to end it, or to have a total forgotten.
    assert!(book.state(&world).await.is_usable());
    assert_eq!(
        refusal(registry.close_channel(cheat, ChannelId(book.id.0)).await).name(),
        "UnknownChannel"
    );
    let forget = registry.delete_cheque_totals(cheat, &[(book.id, own.tool_id)]).await;
    assert_eq!(refusal(forget), ToolError::NotReclaimed(book.id));
    assert_eq!(
        refusal(registry.request_chequebook_close(creator, book.id).await),
        ToolError::NotChequebookPayer(book.id)
    );

    let debt = [book.claim(&world, honest, tokens("1"), 1)];
    let claim = async { assert_eq!(cash(&world, creator, &debt).await, []) };
    let gained = gains(&world, [stranger.address(), treasury.address()], claim).await;
    assert_eq!(gained, [tokens("0.475").0, tokens("0.025").0], "only what was left");
    assert_eq!(owed(&world, book.id).await, [(honest, tokens("0.5"))]);
    let more = registry.top_up_chequebook(cheat, book.id, deposit("1", "1"), |_| Ok(())).await;
    assert_eq!(refusal(more), ToolError::Bounced(book.id));

    let view = world.view().await;
    assert_eq!(view.info().await.unwrap().totals.commission, tokens("0.4"));
    assert_eq!(view.chequebook_totals().await.unwrap().forfeited, Amount::ZERO);
    assert_eq!(assert_solvent(&world).await.0, tokens("2"));
}

#[tokio::test]
async fn a_thief_of_the_session_key_gets_the_balance_and_never_the_bond_or_the_account() {
    let world = World::new().await;
    let World { registry, creator, agent, stranger: thief, .. } = &world;
    let honest = world.paid_tool("honest", tokens("1"), Address([0x77; 20])).await.id;
    let mut own = Vec::from_iter((0..=limits::BATCH).map(|number| record(&number.to_string())));
    own[1..].iter_mut().for_each(|tool| tool.creator_wallet = Some(thief.address()));
    registry.register(thief, &own, |_| {}).await.unwrap();
    let book = OpenChequebook::open(&world, agent, deposit("8", "2")).await;

    // They add up to far more than an amount can hold, and fill more than a page.
    let forge =
        |tool: &ToolDefinition| book.claim(&world, tool.tool_id, Amount(u128::MAX), u64::MAX);
    let skipped = cash(&world, thief, &Vec::from_iter(own.iter().map(forge))).await;
    assert_eq!(skipped, [ToolError::MissingCreatorWallet], "that one could never be paid");
    assert_eq!(cash(&world, creator, &[book.claim(&world, honest, tokens("1"), 1)]).await, []);
    let shortfalls = owed(&world, book.id).await;
    assert_eq!((shortfalls.len(), shortfalls[0]), (limits::BATCH + 1, (honest, tokens("1"))));

    let forged = [(own[1].tool_id, tokens("1"))];
    let refused = pay_shortfalls(&world, agent, book.id, &forged, false).await;
    assert_eq!(refusal(refused), ToolError::ShortfallTooHigh(own[1].tool_id));
    let paid = pay_shortfalls(&world, agent, book.id, &shortfalls[..1], false).await.unwrap();
    assert_eq!((paid.paid, owed(&world, book.id).await.len()), (tokens("1"), limits::BATCH));
    assert_eq!(world.view().await.info().await.unwrap().totals.volume, tokens("9"));
    assert_eq!(assert_solvent(&world).await.0, tokens("2"));
    audited_indexer(&world).await;
}

#[tokio::test]
async fn a_close_loses_every_race_with_a_claim_until_the_reclaim_is_in_a_block() {
    let world = World::new().await;
    let World { registry, creator, agent, stranger, .. } = &world;
    let tool = world.paid_tool("tool", tokens("1"), stranger.address()).await.id;
    let book = OpenChequebook::open(&world, agent, deposit("8", "2")).await;

    let first = [book.claim(&world, tool, tokens("1"), 1)];
    let (asked, skipped) = tokio::join!(
        registry.request_chequebook_close(agent, book.id),
        cash(&world, creator, &first)
    );
    assert_eq!((asked.is_ok(), skipped), (true, vec![]));
    assert_eq!(
        refusal(registry.reclaim_chequebook(agent, book.id).await).name(),
        "CloseDelayRunning"
    );
    wait_out_the_delay(&world).await;

    // Either may come first, and all adds up whichever does.
    let last = [book.claim(&world, tool, tokens("3"), 3)];
    let (reclaimed, skipped) =
        tokio::join!(registry.reclaim_chequebook(agent, book.id), cash(&world, creator, &last));
    let expected = if skipped.is_empty() { ["7", "3"] } else { ["9", "1"] };
    assert_eq!([reclaimed.unwrap().0, world.tool(tool).await.state.volume], expected.map(tokens));
    assert_solvent(&world).await;
}

#[tokio::test]
async fn a_cheque_is_good_for_one_tool_of_one_chequebook_and_is_no_voucher() {
    let world = World::new().await;
    let World { registry, creator, agent, stranger, .. } = &world;
    let tool = world.paid_tool("tool", tokens("1"), stranger.address()).await;
    let other = world.paid_tool("other", tokens("1"), stranger.address()).await.id;
    let book = OpenChequebook::open(&world, agent, deposit("8", "2")).await;
    let (key, save) = (book.session.session_key(), |_: &_| Ok(()));
    let twin =
        registry.open_chequebook(agent, key, deposit("8", "2"), save).await.unwrap().chequebook.id;
    let channel =
        registry.open_channel(agent, &tool, key, tokens("8"), save).await.unwrap().channel.id;
    assert_eq!(channel.0, book.id.0);

    let good = book.claim(&world, tool.id, tokens("1"), 1);
    let SignedCheque { cheque, signature } = good.cheque;
    let with =
        |cheque, signature| ChequeClaim { cheque: SignedCheque { cheque, signature }, ..good };
    let Cheque { revision, amount, calls, memo, .. } = cheque;
    let voucher = Voucher { channel, revision, amount, calls, memo };
    let future = registry.sign_cheque(&book.session, Cheque { revision: Revision(2), ..cheque });
    let invalid = ToolError::InvalidCheque(book.id);
    let cases = [
        (with(Cheque { tool: other, ..cheque }, signature), invalid.clone()),
        (with(Cheque { chequebook: twin, ..cheque }, signature), ToolError::InvalidCheque(twin)),
        (with(cheque, registry.sign_voucher(&book.session, voucher).signature), invalid.clone()),
        (with(future.cheque, future.signature), invalid),
        (ChequeClaim { amount: Amount(amount.0 + 1), ..good }, ToolError::BeyondCheque(book.id)),
        (ChequeClaim { calls: 2, ..good }, ToolError::BeyondCheque(book.id)),
    ];
    let (mut claims, reasons): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    assert_eq!(cash(&world, stranger, &[good]).await, [ToolError::NotOperator(tool.id)]);
    claims.push(good);
    assert_eq!(cash(&world, creator, &claims).await, reasons);

    let replayed =
        Claim { voucher: SignedVoucher { voucher, signature }, amount, calls, close: false };
    let skipped = registry.claim(creator, &[replayed]).await.unwrap().skipped;
    assert_eq!(skipped, [(channel, ToolError::InvalidVoucher(channel))]);
    assert_eq!(world.view().await.info().await.unwrap().totals.volume, amount);
    audited_indexer(&world).await;
}

#[tokio::test]
async fn a_chequebook_needs_a_real_key_a_balance_and_all_of_its_money() {
    let world = World::new().await;
    let World { registry, agent, .. } = &world;
    let open = async |key, deposit| {
        refusal(registry.open_chequebook(agent, key, deposit, |_| Ok(())).await)
    };
    assert_eq!(open(SessionKey([0; 32]), deposit("1", "1")).await, ToolError::UnusableSessionKey);
    assert_eq!(open(agent.session_key(), deposit("0", "1")).await, ToolError::EmptyDeposit);

    let arguments = (agent.session_key(), deposit("8", "2"));
    world.raw(agent, "open_chequebook", arguments, tokens("9")).await.unwrap_err();
    world.raw(agent, "open_chequebook", arguments, tokens("11")).await.unwrap();
    assert_eq!(assert_solvent(&world).await, (tokens("10"), Amount::ZERO), "the change went back");
}
