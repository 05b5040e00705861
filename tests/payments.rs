//! Direct payment, judged by the balances on a real chain.

use alloy_primitives::hex;
use toolbooth_client::{Error, Signer, message};
use toolbooth_protocol::{Address, Amount, Hash, ToolError, ToolState};

use crate::support::{
    World, tokens,
    wallet_contracts::{ACCEPTS, HOARDS, LOOPS, REFUSES, RELAYS, reenters, relay, wallet_contract},
};

const MEMO: Hash = Hash([7; 32]);
/// Atto-tokens in the devnet's native unit.
const UNIT: u128 = 1_000_000;
/// What the payer locks to create a recipient's account.
const EXISTENTIAL_DEPOSIT: u128 = 10_000_000_000_000_000;

/// How one payment moved the balances of the treasury, the wallet, the payer and the contract.
/// The payer's leaves out the transaction's fee.
async fn pay(world: &World, payer: &Signer, tool: &ToolState, value: Amount) -> [i128; 4] {
    let parties =
        [world.treasury.address(), tool.wallet.unwrap(), payer.address(), world.registry.address()];
    let balances = || futures::future::join_all(parties.map(|party| world.balance(party)));

    let before = balances().await;
    let receipt = world.raw(payer, "pay", (tool.id, tool.revision, MEMO), value).await.unwrap();
    let after = balances().await;
    std::array::from_fn(|party| {
        let fee = if parties[party] == payer.address() { receipt.fee.0 } else { 0 };
        (after[party] + fee) as i128 - before[party] as i128
    })
}

#[tokio::test]
async fn treasury_plus_creator_plus_change_is_the_value_sent() {
    let world = World::new().await;
    let wallet = world.stranger.address();
    let cases: [(u128, i128); 10] = [
        (1, 0),
        (19, 0),
        (20, 1),
        (39, 1),
        (UNIT - 1, 49_999),
        (UNIT, 50_000),
        (20 * UNIT + 19, 1_000_000),
        (333_333_333_333_333_333, 16_666_666_666_666_666),
        (999_999_999_999_999_999, 49_999_999_999_999_999),
        (1_000_000_000_000_000_000, 50_000_000_000_000_000),
    ];
    for (price, commission) in cases {
        let tool = world.paid_tool(&price.to_string(), Amount(price), wallet).await;
        let expected = [commission, price as i128 - commission, -(price as i128), 0];

        assert_eq!(pay(&world, &world.agent, &tool, tool.price).await, expected, "price {price}");
        let too_much = Amount(price + tokens("3.5").0);
        assert_eq!(pay(&world, &world.agent, &tool, too_much).await, expected, "overpaid {price}");
    }

    let totals = world.view().await.info().await.unwrap().totals;
    assert_eq!(totals.payments, 20);
    assert_eq!(totals.volume.0, 2 * cases.iter().map(|case| case.0).sum::<u128>());
    assert_eq!(totals.commission.0 as i128, 2 * cases.iter().map(|case| case.1).sum::<i128>());
}

#[tokio::test]
async fn a_creator_who_pays_for_their_own_tool_loses_only_the_commission() {
    let world = World::shared().await;
    let tool = world.paid_tool("own", Amount(1000), world.creator.address()).await;

    assert_eq!(pay(&world, &world.creator, &tool, tokens("1")).await, [50, -50, -50, 0]);
}

#[tokio::test]
async fn the_payer_creates_a_wallet_that_does_not_exist_yet() {
    let world = World::new().await;
    let tool = world.paid_tool("first", Amount(20), Address([0x42; 20])).await;

    let first = pay(&world, &world.agent, &tool, tool.price).await;
    assert_eq!(first, [1, 19, -20 - EXISTENTIAL_DEPOSIT as i128, 0]);
    assert_eq!(pay(&world, &world.agent, &tool, tool.price).await, [1, 19, -20, 0]);
}

#[tokio::test]
async fn a_wallet_contract_that_takes_the_money_is_paid_at_once() {
    let world = World::new().await;
    let tool =
        world.paid_tool("accepts", Amount(2000), wallet_contract(&world, ACCEPTS).await).await;

    assert_eq!(pay(&world, &world.agent, &tool, tool.price).await, [100, 1900, -2000, 0]);
}

#[tokio::test]
async fn the_contract_holds_every_credit_that_a_failed_payout_leaves() {
    let world = World::new().await;
    let (price, share) = (tokens("1"), tokens("0.95").0 as i128);
    for code in [REFUSES, LOOPS, HOARDS, &reenters()] {
        let wallet = wallet_contract(&world, code).await;
        let tool = world.paid_tool(code, price, wallet).await;

        // The first payment also locks a deposit for the new credit's storage.
        let paid = world.registry.pay(&world.agent, &tool, MEMO).await.unwrap();
        assert!(
            paid.receipt.fee < tokens("0.1"),
            "{code} ran up a fee of {}",
            paid.receipt.fee.tokens()
        );
        let moved = pay(&world, &world.agent, &tool, price).await;
        assert_eq!(moved, [tokens("0.05").0 as i128, 0, -(price.0 as i128), share], "{code}");
        assert_eq!(world.view().await.credit(wallet).await.unwrap(), tokens("1.9"), "{code}");
    }

    assert_eq!(world.view().await.info().await.unwrap().totals.credits, tokens("7.6"));
    assert_eq!(world.balance(world.registry.address()).await, tokens("7.6").0);
}

#[tokio::test]
async fn a_credit_is_withdrawn_once_and_only_by_its_recipient() {
    let world = World::new().await;
    let wallet = wallet_contract(&world, RELAYS).await;
    let tool = world.paid_tool("refuses", Amount(2001), wallet).await;
    world.registry.pay(&world.agent, &tool, MEMO).await.unwrap();
    let to = world.agent.address();

    world.cli.fails(&["withdraw"], "NothingToWithdraw").await;
    let to_refuser = message("withdraw", wallet_contract(&world, REFUSES).await);
    assert!(relay(&world, wallet, to_refuser, Amount::ZERO).await.is_err());
    assert_eq!(world.cli.json(&["balance", &wallet.to_string()]).await["credit"], "1901");

    let before = world.balance(to).await;
    relay(&world, wallet, message("withdraw", to), Amount::ZERO).await.unwrap();
    assert!(relay(&world, wallet, message("withdraw", to), Amount::ZERO).await.is_err());
    assert_eq!(world.balance(to).await - before, 1901);
    assert_eq!(world.balance(world.registry.address()).await, 0);
    assert_eq!(world.view().await.info().await.unwrap().totals.credits, Amount::ZERO);
}

#[tokio::test]
async fn a_contract_that_overpays_is_credited_its_change() {
    let world = World::new().await;
    let payer = wallet_contract(&world, RELAYS).await;
    let tool = world.paid_tool("relayed", tokens("1"), world.creator.address()).await;

    relay(&world, payer, message("pay", (tool.id, tool.revision, MEMO)), tokens("1.5"))
        .await
        .unwrap();

    assert_eq!(world.view().await.credit(payer).await.unwrap(), tokens("0.5"));
    assert_eq!(world.tool(tool.id).await.state.invocation_count, 1);
}

#[tokio::test]
async fn a_treasury_that_refuses_money_blocks_no_creator() {
    let world = World::new().await;
    let treasury = wallet_contract(&world, RELAYS).await;
    world.registry.offer_treasury(&world.treasury, Some(treasury)).await.unwrap();
    relay(&world, treasury, message("accept_treasury", ()), Amount::ZERO).await.unwrap();
    let tool = world.paid_tool("tool", Amount(2000), world.stranger.address()).await;

    assert_eq!(pay(&world, &world.agent, &tool, tool.price).await[1], 1900);
    assert_eq!(world.view().await.credit(treasury).await.unwrap(), Amount(100));
}

#[tokio::test]
async fn a_payment_at_an_old_price_is_refused_by_name() {
    let world = World::shared().await;
    let tool = world.paid_tool("repriced", tokens("1"), world.creator.address()).await;
    world.cli.json(&["update", "repriced", "--price", "0.5"]).await;

    let refused = world.registry.pay(&world.agent, &tool, MEMO).await.unwrap_err();
    assert!(
        matches!(refused, Error::Refused(ToolError::StaleRevision(now)) if now.0 == 2),
        "{refused}"
    );
}

#[tokio::test]
async fn the_pay_command_reports_the_split_and_keeps_the_secret() {
    let world = World::new().await;
    let tool = world.paid_tool("@scope/tool", tokens("0.25"), world.creator.address()).await;
    let name = format!("{}/@scope/tool", world.creator.account());

    world.cli.fails(&["pay", "@scope/tool"], "AmbiguousTool").await;
    world.cli.fails(&["pay", &name, "--max-price", "0.2"], "PriceTooHigh").await;
    let paid = world.cli.json(&["pay", &name, "--signer", "//Bob"]).await;

    assert_eq!(paid["amount"], "250000000000000000");
    assert_eq!(paid["treasury_share"], "12500000000000000");
    assert_eq!(paid["creator_share"], "237500000000000000");
    assert_eq!(world.tool(tool.id).await.state.invocation_count, 1);

    let journal = std::fs::read_to_string(world.cli.folder().join("wallet/journal.jsonl")).unwrap();
    let secret = journal.split(r#""secret":""#).nth(1).unwrap().split('"').next().unwrap();
    assert_eq!(paid["memo"], Hash::keccak(hex::decode(secret).unwrap()).to_string());
    assert!(!paid.to_string().contains(secret));
}
