//! How a channel starts and ends, whoever goes away.

use std::{io, sync::Mutex};

use toolbooth_client::{Pending, Signer};
use toolbooth_protocol::{Amount, ChannelId, ChannelStatus, ToolError, limits};

use super::{OpenChannel, assert_solvent, gains, refusal, seal, settle};
use crate::support::{World, tokens};

#[tokio::test]
async fn a_payer_can_always_get_the_rest_back_once_both_seconds_and_blocks_have_passed() {
    let world = World::new().await;
    let World { registry, agent, node, .. } = &world;
    let delay = registry.config().close_delay;
    let tool = world.paid_tool("tool", Amount(100), world.stranger.address()).await;
    let funds = world.balance(agent.address()).await;
    let tab = OpenChannel::open(&world, agent, &tool, tokens("50")).await.unwrap();
    let later = OpenChannel::open(&world, agent, &tool, tokens("50")).await.unwrap();
    let too_early = async |id| {
        let reason = refusal(registry.reclaim(agent, id).await);
        assert!(matches!(reason, ToolError::CloseDelayRunning { .. }), "{reason}");
        reason
    };
    assert_eq!(
        refusal(registry.reclaim(agent, tab.id).await),
        ToolError::CloseNotRequested(tab.id)
    );

    let asked = registry.request_close(agent, tab.id).await.unwrap();
    let (time, block) = tab.state().await.unwrap().status.reclaim_at(delay).unwrap();
    assert_eq!(block, asked.block + limits::CLOSE_DELAY_BLOCKS);
    // As after a halt: the seconds pass at once, and the operator must still have its chance.
    node.advance_time(delay).await;
    assert_eq!(too_early(tab.id).await, ToolError::CloseDelayRunning { time, block });
    settle(&world, &[tab.claim(tokens("20"), 1)]).await;

    // From here on the tool's side is gone.
    registry.deprecate(&world.creator, tool.id).await.unwrap();
    registry.request_close(agent, later.id).await.unwrap();
    seal(&world, limits::CLOSE_DELAY_BLOCKS).await;
    too_early(later.id).await;
    registry.reclaim(agent, tab.id).await.unwrap();
    node.advance_time(delay).await;
    registry.reclaim(agent, later.id).await.unwrap();

    let fees = funds - world.balance(agent.address()).await - tokens("20").0;
    assert!(fees < tokens("0.3").0, "six transactions cost {fees}");
    assert_eq!(assert_solvent(&world).await, (Amount::ZERO, Amount::ZERO));
    assert_eq!(refusal(registry.reclaim(agent, tab.id).await), ToolError::UnknownChannel(tab.id));
    let late = registry.claim(&world.creator, &[tab.claim(tokens("30"), 2)]).await.unwrap();
    assert_eq!(late.skipped, [(tab.id, ToolError::UnknownChannel(tab.id))]);
}

#[tokio::test]
async fn only_the_payer_frees_the_storage_deposit_and_the_id_is_not_reused() {
    let world = World::new().await;
    let World { registry, agent, creator, .. } = &world;
    let tool = world.paid_tool("tool", Amount(100), world.stranger.address()).await;
    let (funds, session) = (world.balance(agent.address()).await, Signer::random().unwrap());
    let open =
        || registry.open_channel(agent, &tool, session.session_key(), tokens("5"), |_| Ok(()));
    let opened = open().await.unwrap();
    let tab = OpenChannel { world: &world, id: opened.channel.id, session: session.clone() };
    assert_eq!(tab.state().await, Some(opened.channel));

    let asked = registry.request_close(agent, tab.id).await.unwrap();
    let close = async { _ = registry.close_channel(creator, tab.id).await.unwrap() };
    assert_eq!(gains(&world, [agent.address()], close).await, [tokens("5").0]);
    assert_eq!(tab.state().await.unwrap().status, ChannelStatus::Closed);
    assert_eq!(refusal(registry.reclaim(creator, tab.id).await), ToolError::NotPayer(tab.id));

    let removed = registry.reclaim(agent, tab.id).await.unwrap();
    assert_eq!(tab.state().await, None);
    let fees = opened.receipt.fee.0 + asked.fee.0 + removed.fee.0;
    // The pallet refunds a share of all the contract's deposits, rounded down.
    let lost = funds - fees - world.balance(agent.address()).await;
    assert!(lost < tokens("0.000000001").0, "{lost} of the storage deposit stayed");

    // Even with the same session key, the first channel's vouchers are worth nothing in the second.
    assert_eq!(open().await.unwrap().channel.id, ChannelId(2));
    let mut replayed = tab.claim(tokens("1"), 1);
    replayed.voucher.voucher.channel = ChannelId(2);
    let skipped = registry.claim(creator, &[replayed]).await.unwrap().skipped;
    assert_eq!(skipped, [(ChannelId(2), ToolError::InvalidVoucher(ChannelId(2)))]);
}

#[tokio::test]
async fn a_deposit_that_was_saved_before_a_crash_is_made_exactly_once() {
    let world = World::new().await;
    let World { registry, agent, .. } = &world;
    let tool = world.paid_tool("tool", Amount(100), world.stranger.address()).await;
    let saved = Mutex::new(None);
    let crash = |pending: &Pending| {
        *saved.lock().unwrap() = Some(pending.clone());
        Err(io::Error::other("crashed"))
    };
    let unsent = || saved.lock().unwrap().take().unwrap();

    let key = Signer::random().unwrap().session_key();
    registry.open_channel(agent, &tool, key, tokens("1"), crash).await.unwrap_err();
    let opening = unsent();
    let opened = registry.confirm_channel(&opening).await.unwrap();
    assert_eq!(registry.confirm_channel(&opening).await.unwrap(), opened);

    registry.top_up(agent, opened.channel.id, tokens("2"), crash).await.unwrap_err();
    let top_up = unsent();
    let receipt = registry.confirm(&top_up).await.unwrap();
    assert_eq!(registry.confirm(&top_up).await.unwrap(), receipt);
    assert_eq!(assert_solvent(&world).await.0, tokens("3"));
}

#[tokio::test]
async fn the_list_of_channels_goes_on_past_a_page_and_a_gap() {
    let world = World::new().await;
    let World { registry, agent, .. } = &world;
    let tool = world.paid_tool("tool", Amount(100), world.stranger.address()).await;
    let openings =
        (0..limits::BATCH + 2).map(|_| OpenChannel::open(&world, agent, &tool, tokens("1")));
    let tabs = futures::future::try_join_all(openings).await.unwrap();

    let claims = Vec::from_iter(tabs.iter().map(|tab| tab.last_claim(Amount(100), 1)));
    let claimed = registry.claim(&world.creator, &claims).await.unwrap();
    assert_eq!((claimed.receipts.len(), claimed.skipped.len()), (5, 0));
    registry.reclaim(agent, ChannelId(2)).await.unwrap();

    let channels = world.view().await.channels().await.unwrap();
    let ids = Vec::from_iter(channels.iter().map(|channel| channel.id.0));
    assert_eq!(ids, Vec::from_iter([1].into_iter().chain(3..=66)));
    assert_eq!(assert_solvent(&world).await, (Amount::ZERO, Amount::ZERO));
}
