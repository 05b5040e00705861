//! What transactions cost on Hub, and knowing it before they are sent.

use serde_json::json;
use toolbooth_client::{Action, Error, Opened, Receipt, Signer};
use toolbooth_protocol::{Amount, Hash, ToolError};

use super::instant_hub;
use crate::support::{World, tokens};

#[tokio::test]
async fn the_token_and_its_fees_are_hubs() {
    let world = instant_hub().await;
    assert_eq!(world.chain.token().decimals, 10);
    assert_eq!(world.node.rpc("system_properties", json!([])).await["tokenDecimals"], 10);

    let tool = world.paid_tool("tool", tokens("1"), world.creator.address()).await;
    let fee = world.registry.pay(&world.agent, &tool, Hash([1; 32])).await.unwrap().receipt.fee;
    assert!((tokens("0.002")..=tokens("0.011")).contains(&fee), "{}", fee.tokens());

    let new = Signer::random().unwrap().account();
    let too_little = world.chain.transfer(&world.agent, new, tokens("0.0099999999")).await;
    assert!(matches!(too_little, Err(Error::TransactionFailed(_))), "{too_little:?}");
    let receipt = world.chain.transfer(&world.agent, new, tokens("0.01")).await.unwrap();
    assert_eq!(receipt.new_accounts, tokens("0"), "the amount itself opened the account");
    let fraction = world.chain.transfer(&world.agent, new, tokens("0.00000000001")).await;
    assert!(matches!(fraction, Err(Error::FractionalAmount { .. })), "{fraction:?}");
}

#[tokio::test]
async fn a_payments_cost_is_known_first_and_includes_a_new_payees_account() {
    for world in [World::new().await, instant_hub().await] {
        let price = tokens("1");
        let tool = world.paid_tool("tool", price, Signer::random().unwrap().address()).await;

        for new_accounts in [tokens("0.01"), tokens("0")] {
            let before = world.balance(world.agent.address()).await;
            let cost = world.registry.cost(&world.agent, Action::Pay(&tool)).await.unwrap();
            assert_eq!(world.balance(world.agent.address()).await, before);
            let Receipt { fee, new_accounts: charged, .. } =
                world.registry.pay(&world.agent, &tool, Hash([1; 32])).await.unwrap().receipt;

            assert_eq!([cost.new_accounts, charged], [new_accounts; 2]);
            assert!(fee <= cost.fee && cost.fee.0 < fee.0 * 3 / 2, "{fee:?} and {cost:?}");
            let spent = before - world.balance(world.agent.address()).await;
            assert_eq!(spent, price.0 + fee.0 + charged.0 + cost.storage_deposit.0);
        }

        world.registry.pause(&world.creator, tool.id).await.unwrap();
        let refused = world.registry.cost(&world.agent, Action::Pay(&tool)).await;
        assert!(matches!(refused, Err(Error::Refused(ToolError::Paused { .. }))), "{refused:?}");
    }
}

#[tokio::test]
async fn a_channels_cost_includes_its_storage_deposit_and_receipts_count_what_moved() {
    let world = instant_hub().await;
    let tool = world.paid_tool("tool", tokens("0.001"), world.creator.address()).await;
    let (agent, deposit) = (&world.agent, tokens("1"));
    let before = world.balance(agent.address()).await;

    let cost = world.registry.cost(agent, Action::OpenChannel { tool: &tool, deposit }).await;
    let opened =
        world.registry.open_channel(agent, &tool, agent.session_key(), deposit, |_| Ok(()));
    let (cost, Opened { channel, receipt, .. }) = (cost.unwrap(), opened.await.unwrap());

    assert!(receipt.fee <= cost.fee && !cost.storage_deposit.is_zero(), "{receipt:?} and {cost:?}");
    assert_eq!(
        [receipt.storage_deposit, receipt.storage_refund],
        [cost.storage_deposit, Amount::ZERO]
    );
    let spent = before - world.balance(agent.address()).await;
    assert_eq!(spent, deposit.0 + receipt.fee.0 + cost.storage_deposit.0);

    world.registry.close_channel(&world.creator, channel.id).await.unwrap();
    let before = world.balance(agent.address()).await;
    let Receipt { fee, storage_refund, .. } =
        world.registry.reclaim(agent, channel.id).await.unwrap();
    assert!(!storage_refund.is_zero());
    assert_eq!(world.balance(agent.address()).await, before + storage_refund.0 - fee.0);
}
