//! What the contract will not do with a channel.

use toolbooth_client::{Deployment, Registry, Signer};
use toolbooth_protocol::{
    Amount, ChannelId, Claim, Hash, Revision, SessionKey, Signature, SignedVoucher, ToolError,
    ToolState, Voucher, limits,
};

use super::{OpenChannel, assert_solvent, gains, refusal};
use crate::support::{World, record, tokens};

#[tokio::test]
async fn no_claim_passes_its_voucher_or_its_deposit_and_a_bad_one_stops_no_other() {
    let world = World::shared().await;
    let World { registry, agent, creator, .. } = &world;
    let wallet = world.stranger.address();
    let tool = world.paid_tool("tool", Amount(100), wallet).await;
    let tab = OpenChannel::open(&world, agent, &tool, tokens("1")).await.unwrap();
    let other = OpenChannel::open(&world, agent, &tool, tokens("1")).await.unwrap();
    let (id, good) = (tab.id, tab.last_claim(Amount(500), 5));
    let terms = good.voucher.voucher;

    let deployment = Deployment::new(world.treasury.account());
    let other_contract = Registry::deploy(&world.chain, creator, deployment).await.unwrap();
    let signed = |voucher| Claim { voucher, ..good };
    let altered = |voucher| signed(SignedVoucher { voucher, ..good.voucher });
    let forged = [
        signed(other_contract.sign_voucher(&tab.session, terms)),
        signed(registry.sign_voucher(&other.session, terms)),
        signed(registry.sign_voucher(agent, terms)),
        signed(SignedVoucher { voucher: terms, signature: Signature([0; 64]) }),
        altered(Voucher { amount: Amount(501), ..terms }),
        altered(Voucher { calls: 6, ..terms }),
        altered(Voucher { memo: Hash([8; 32]), ..terms }),
    ];
    let key = tab.session.session_key();
    assert!(registry.verify_voucher(key, &good.voucher));
    assert!(!forged.iter().any(|claim| registry.verify_voucher(key, &claim.voucher)));

    let at = |revision| signed(registry.sign_voucher(&tab.session, Voucher { revision, ..terms }));
    let unknown = ChannelId(u64::MAX);
    let mut cases = Vec::from(forged.map(|claim| (claim, ToolError::InvalidVoucher(id))));
    cases.extend([
        (at(Revision(2)), ToolError::InvalidVoucher(id)),
        (altered(Voucher { channel: other.id, ..terms }), ToolError::InvalidVoucher(other.id)),
        (altered(Voucher { channel: unknown, ..terms }), ToolError::UnknownChannel(unknown)),
        (Claim { amount: Amount(501), ..good }, ToolError::BeyondVoucher(id)),
        (Claim { calls: 6, ..good }, ToolError::BeyondVoucher(id)),
        (tab.last_claim(Amount(tokens("1").0 + 1), 1), ToolError::BeyondDeposit(id)),
    ]);
    let mut claims = Vec::from_iter(cases.iter().map(|(claim, _)| *claim));
    let expected = cases.into_iter().map(|(claim, why)| (claim.voucher.voucher.channel, why));
    let expected = Vec::from_iter(expected);

    let hopeless = registry.claim(creator, &claims).await.unwrap();
    assert_eq!((&hopeless.skipped, hopeless.receipts.len()), (&expected, 0));

    let untouched = tab.state().await;
    claims.insert(6, other.claim(tokens("1"), 1));
    let send = async {
        let claimed = registry.claim(creator, &claims).await.unwrap();
        assert_eq!((&claimed.skipped, claimed.receipts.len()), (&expected, 1));
    };
    assert_eq!(gains(&world, [wallet, agent.address()], send).await, [tokens("0.95").0, 0]);
    assert_eq!(tab.state().await, untouched);
    assert_eq!(world.view().await.info().await.unwrap().totals.volume, tokens("1"));
    assert_solvent(&world).await;
}

#[tokio::test]
async fn a_voucher_is_good_only_for_the_documented_bytes_of_its_own_chain() {
    let world = World::shared().await;
    let tool = world.paid_tool("tool", Amount(100), world.stranger.address()).await;
    let (seed, memo) = ([9; 32], [7; 32]);
    let session = Signer::from_seed(&seed);
    let key = session.session_key();
    let opening = world.registry.open_channel(&world.agent, &tool, key, tokens("1"), |_| Ok(()));
    let tab = OpenChannel { world: &world, id: opening.await.unwrap().channel.id, session };

    let keypair = subxt_signer::sr25519::Keypair::from_secret_key(seed).unwrap();
    let claims = [Hash([1; 32]), world.chain.genesis()].map(|genesis| {
        let bytes: [&[u8]; 8] = [
            b"toolbooth/voucher/v1",
            &genesis.0,
            &world.registry.address().0,
            &1u64.to_le_bytes(),
            &1u32.to_le_bytes(),
            &500u128.to_le_bytes(),
            &5u64.to_le_bytes(),
            &memo,
        ];
        let mut claim = tab.claim(Amount(500), 5);
        claim.voucher.signature = Signature(keypair.sign(&bytes.concat()).0);
        claim
    });

    let claimed = world.registry.claim(&world.creator, &claims).await.unwrap();
    assert_eq!(claimed.skipped, [(tab.id, ToolError::InvalidVoucher(tab.id))]);
    assert_eq!(tab.state().await.unwrap().claimed, Amount(500));
}

#[tokio::test]
async fn a_channel_opens_only_for_an_active_paid_tool_at_the_revision_seen() {
    let world = World::new().await;
    let World { registry, agent, creator, .. } = &world;
    let tool = world.paid_tool("tool", tokens("1"), world.stranger.address()).await;
    let free = world.register(&record("free")).await;
    let open = async |tool: &ToolState, deposit| {
        refusal(OpenChannel::open(&world, agent, tool, tokens(deposit)).await)
    };

    assert_eq!(open(&free, "1").await, ToolError::FreeTool(free.id));
    assert_eq!(open(&tool, "0.9").await, ToolError::Underpaid(tool.price));
    let unseen = ToolState { revision: Revision(2), ..tool.clone() };
    assert_eq!(open(&unseen, "1").await, ToolError::StaleRevision(tool.revision));
    let keyless = registry.open_channel(agent, &tool, SessionKey([0; 32]), tool.price, |_| Ok(()));
    assert_eq!(refusal(keyless.await), ToolError::UnusableSessionKey);

    let tab = OpenChannel::open(&world, agent, &tool, tool.price).await.unwrap();
    world.node.advance_time(registry.config().liveness_ttl + 1).await;
    assert_eq!(open(&tool, "1").await, ToolError::Silent(tool.id));
    registry.pause(creator, tool.id).await.unwrap();
    assert_eq!(open(&tool, "1").await, ToolError::Paused(tool.id));
    registry.deprecate(creator, tool.id).await.unwrap();
    assert_eq!(open(&tool, "1").await, ToolError::Deprecated(tool.id));
    let top_up = registry.top_up(agent, tab.id, tool.price, |_| Ok(())).await;
    assert_eq!(refusal(top_up), ToolError::Deprecated(tool.id));

    // Sent past the dry run, the deposit comes back.
    let arguments = (tool.id, tool.revision, tab.session.session_key());
    world.raw(agent, "open_channel", arguments, tokens("5")).await.unwrap_err();
    assert_eq!(assert_solvent(&world).await.0, tool.price);
}

#[tokio::test]
async fn each_side_does_only_its_own_part_and_a_close_request_is_final() {
    let world = World::shared().await;
    let World { registry, agent, creator, stranger, .. } = &world;
    let tool = world.paid_tool("tool", Amount(100), creator.address()).await;
    let tab = OpenChannel::open(&world, agent, &tool, tokens("1")).await.unwrap();
    let (id, claim) = (tab.id, tab.claim(Amount(100), 1));
    let top_up =
        async |signer, amount| refusal(registry.top_up(signer, id, amount, |_| Ok(())).await);
    let skipped = async |signer| registry.claim(signer, &[claim]).await.unwrap().skipped;

    assert_eq!(top_up(creator, tokens("1")).await, ToolError::NotPayer(id));
    assert_eq!(top_up(agent, Amount::ZERO).await, ToolError::EmptyDeposit);
    assert_eq!(refusal(registry.request_close(creator, id).await), ToolError::NotPayer(id));
    let outsider = ToolError::NotOperator(tool.id);
    for signer in [agent, stranger] {
        assert_eq!(refusal(registry.close_channel(signer, id).await), outsider);
        assert_eq!(skipped(signer).await, [(id, outsider.clone())]);
    }
    let too_many = vec![claim; limits::BATCH + 1];
    world.raw(creator, "claim", too_many, Amount::ZERO).await.unwrap_err();

    registry.request_close(agent, id).await.unwrap();
    assert_eq!(refusal(registry.request_close(agent, id).await), ToolError::ChannelClosing(id));
    assert_eq!(top_up(agent, tokens("1")).await, ToolError::ChannelClosing(id));

    registry.set_operator(creator, tool.id, Some(stranger.address())).await.unwrap();
    assert_eq!(skipped(stranger).await, []);
    registry.close_channel(stranger, id).await.unwrap();
    let closed = ToolError::ChannelClosed(id);
    assert_eq!(refusal(registry.close_channel(stranger, id).await), closed);
    assert_eq!(refusal(registry.request_close(agent, id).await), closed);
    assert_eq!(top_up(agent, tokens("1")).await, closed);
    assert_eq!(skipped(stranger).await, [(id, closed)]);
    assert_eq!(assert_solvent(&world).await, (Amount::ZERO, Amount::ZERO));
}
