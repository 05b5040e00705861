//! How an asset enters and leaves the contract.

use parity_scale_codec::{Compact, Encode};
use toolbooth_client::{Action, Deployment, Error, Registry, Signer, message};
use toolbooth_protocol::{Account, Address, Amount, Change, Hash, ToolError, limits};

use crate::{
    channels::{OpenChannel, assert_solvent, gains, refusal, settle},
    chequebooks::{OpenChequebook, audited_indexer, cash, deposit},
    support::{
        USDC, World, eventually, get, record, runtime, tokens,
        wallet_contracts::{ACCEPTS, Flaw, token, wallet_contract},
    },
};

const MEMO: Hash = Hash([7; 32]);

/// A new key with fees to spare, and this many dollars.
async fn newcomer(world: &World, dollars: &str) -> Signer {
    let (key, usdc) = (Signer::random().unwrap(), world.registry.asset().unwrap());
    world.chain.transfer(&world.stranger, key.account(), tokens("10")).await.unwrap();
    world
        .chain
        .erc20_transfer(&world.stranger, usdc, key.address(), tokens(dollars))
        .await
        .unwrap();
    key
}

/// Has the issuer `freeze`, `block` or `thaw` an account.
async fn restrict(world: &World, call: &str, who: Account) {
    let id = match who {
        Account::Native(id) => id,
        Account::Address(address) => address.fallback_account(),
    };
    let before = world.chain.finalized().await.unwrap().number;
    runtime::as_alice(&world.node, "Assets", call, (Compact(1337u32), 0u8, id).encode()).await;
    let landed = async || (world.chain.finalized().await.unwrap().number > before).then_some(());
    eventually("the issuer's call is final", landed).await;
}

#[tokio::test]
async fn every_way_to_pay_moves_dollars_and_only_fees_are_in_tokens() {
    let world = World::in_dollars().await;
    let World { registry, chain, agent, creator, stranger, treasury, .. } = &world;
    let usdc = registry.asset().unwrap();
    assert_eq!((usdc.address, &*usdc.symbol, usdc.decimals), (USDC, "USDC", 6));
    assert_eq!(world.balance(registry.address()).await, tokens("0.01").0, "the float");
    let tool = world.paid_tool("tool", tokens("0.000039"), stranger.address()).await;
    let parties = [stranger.address(), treasury.address()];

    let native = async || chain.balance(agent.account()).await.unwrap().spendable.0;
    let (dollars, before) = (world.balance(agent.account()).await, native().await);
    let most = registry.cost(agent, Action::Pay(&tool)).await.unwrap();
    let pay = async {
        let receipt = registry.pay(agent, &tool, MEMO).await.unwrap().receipt;
        assert!(receipt.fee <= most.fee && receipt.new_accounts.is_zero());
        assert_eq!(before - native().await, receipt.fee.0, "the approval's deposit came back");
    };
    assert_eq!(gains(&world, parties, pay).await, ["0.000038", "0.000001"].map(|it| tokens(it).0));
    assert_eq!(dollars - world.balance(agent.account()).await, tool.price.0);

    let channel = OpenChannel::open(&world, agent, &tool, tokens("1")).await.unwrap();
    registry.top_up(agent, channel.id, tokens("2"), |_| Ok(())).await.unwrap();
    let book = OpenChequebook::open(&world, agent, deposit("4", "1")).await;
    assert_eq!(assert_solvent(&world).await.0, tokens("8"));
    let claim = async {
        settle(&world, &[channel.last_claim(tokens("2"), 1)]).await;
        assert_eq!(cash(&world, creator, &[book.claim(&world, tool.id, tokens("1"), 1)]).await, []);
    };
    assert_eq!(gains(&world, parties, claim).await, ["2.85", "0.15"].map(|it| tokens(it).0));
    assert_eq!(assert_solvent(&world).await, (tokens("4"), Amount::ZERO));

    let (_indexer, url) = audited_indexer(&world).await;
    let status = get(&format!("{url}/v1/status")).await.unwrap();
    assert_eq!(status["asset"], serde_json::json!(usdc));
    assert_eq!([&status["token_symbol"], &status["native_symbol"]], ["USDC", "UNIT"]);
}

#[tokio::test]
async fn fractions_of_the_unit_and_the_chain_s_own_token_are_refused() {
    let world = World::in_dollars().await;
    let World { registry, agent, creator, stranger, .. } = &world;
    let tool = world.paid_tool("tool", tokens("1"), stranger.address()).await;
    let (odd, fractional) = (tokens("1.0000001"), ToolError::FractionalAmount(tokens("0.000001")));

    let mut dear = record("odd");
    (dear.price_per_call, dear.creator_wallet) = (odd, Some(stranger.address()));
    world
        .raw(creator, "register", vec![dear.to_registration(None).unwrap()], Amount::ZERO)
        .await
        .unwrap_err();
    let change = Change { price: Some(odd), ..Change::default() };
    assert_eq!(
        refusal(registry.change(creator, &world.tool(tool.id).await, &change).await),
        fractional
    );
    assert_eq!(refusal(OpenChannel::open(&world, agent, &tool, odd).await), fractional);
    let open =
        registry.open_chequebook(agent, agent.session_key(), deposit("1", "0.0000001"), |_| Ok(()));
    assert_eq!(refusal(open.await), fractional);
    let book = OpenChequebook::open(&world, agent, deposit("4", "1")).await;
    assert_eq!(cash(&world, creator, &[book.claim(&world, tool.id, odd, 1)]).await, [fractional]);

    let Account::Native(origin) = agent.account() else { unreachable!() };
    let head = world.chain.finalized().await.unwrap();
    let terms = (tool.id, tool.revision, agent.session_key());
    for (input, value) in [
        (message("pay", (tool.id, tool.revision, MEMO)), "1"),
        (message("open_channel", terms), "1"),
        (message("open_channel", terms), "0"),
        (message("top_up", 1u64), "0"),
    ] {
        let run = world
            .chain
            .dry_run(origin, registry.address(), tokens(value), &input, head)
            .await
            .unwrap();
        assert_eq!(run.output, Ok::<_, u8>(Err::<(), _>(ToolError::WrongAsset(USDC))).encode());
    }
}

#[tokio::test]
async fn what_the_minimum_balance_holds_up_or_sweeps_along_is_credited() {
    let world = World::in_dollars().await;
    let registry = &world.registry;
    let (payer, wallet) = (newcomer(&world, "0.025").await, Signer::random().unwrap());
    world.chain.transfer(&world.stranger, wallet.account(), tokens("10")).await.unwrap();
    let tool = world.paid_tool("tool", tokens("0.008"), wallet.address()).await;
    let credit = async |who: &Signer| world.view().await.credit(who.address()).await.unwrap();

    registry.pay(&payer, &tool, MEMO).await.unwrap();
    assert_eq!(credit(&wallet).await, tokens("0.0076"));
    let early = registry.withdraw(&wallet, wallet.address()).await.unwrap_err();
    let advice = "wait until the credit is 0.01 USDC";
    assert!(early.name() == "WithdrawalRefused" && early.to_string().contains(advice), "{early}");
    // This leaves 0.009, which the asset sends along.
    registry.pay(&payer, &tool, MEMO).await.unwrap();
    assert_eq!((credit(&payer).await, world.balance(payer.account()).await), (tokens("0.009"), 0));
    let poor = registry.pay(&payer, &tool, MEMO).await.unwrap_err();
    assert!(
        poor.name() == "InsufficientFunds"
            && poor.to_string().contains("has 0 USDC, and this takes 0.008"),
        "{poor}"
    );

    registry.withdraw(&wallet, wallet.address()).await.unwrap();
    registry.withdraw(&payer, world.agent.address()).await.unwrap();
    assert_eq!(world.balance(wallet.account()).await, tokens("0.0152").0);
    assert_eq!(assert_solvent(&world).await, (Amount::ZERO, Amount::ZERO), "the float stays");

    // The asset opens this wallet's account, which costs the payer nothing.
    let tool = world.paid_tool("dear", tokens("1"), Address([0x77; 20])).await;
    assert_eq!(
        registry.pay(&world.agent, &tool, MEMO).await.unwrap().receipt.new_accounts,
        Amount::ZERO
    );
}

#[tokio::test]
async fn a_frozen_account_holds_up_nobody_else_and_loses_nothing() {
    let world = World::in_dollars().await;
    let World { registry, agent, creator, stranger: wallet, .. } = &world;
    let tool = world.paid_tool("tool", tokens("1"), wallet.address()).await;
    let book = OpenChequebook::open(&world, agent, deposit("4", "1")).await;
    let claim =
        async |total| cash(&world, creator, &[book.claim(&world, tool.id, tokens(total), 1)]).await;

    restrict(&world, "freeze", agent.account()).await;
    assert_eq!(refusal(registry.pay(agent, &tool, MEMO).await), ToolError::AssetRefused);
    restrict(&world, "block", wallet.account()).await;
    assert_eq!(claim("1").await, []);
    assert_eq!(assert_solvent(&world).await.1, tokens("0.95"));

    restrict(&world, "thaw", wallet.account()).await;
    restrict(&world, "freeze", registry.address().into()).await;
    assert_eq!(claim("2").await, []);
    assert_eq!(assert_solvent(&world).await.1, tokens("1.95"), "with the treasury's share");
    assert_eq!(
        refusal(registry.withdraw(wallet, wallet.address()).await).name(),
        "WithdrawalRefused"
    );
    restrict(&world, "thaw", registry.address().into()).await;
    let withdraw = async { _ = registry.withdraw(wallet, wallet.address()).await.unwrap() };
    assert_eq!(gains(&world, [wallet.address()], withdraw).await, [tokens("1.9").0]);
}

#[tokio::test]
async fn a_registry_takes_no_money_until_it_has_its_float() {
    let world = World::new().await;
    let blob = include_bytes!("../../contracts/registry/artifacts/registry.polkavm");
    let asset = Some((USDC, tokens("0.5")));
    let input = message(
        "with_settings",
        (world.treasury.address(), world.registry.config(), limits::CLOSE_DELAY_BLOCKS, asset),
    );
    let reverted = |_: &[u8]| Error::TransactionFailed("reverted".into());
    let contract = world.chain.instantiate(&world.creator, blob, &input, reverted).await.unwrap();
    let world = world.moved_to(contract).await;
    let World { registry, chain, agent, .. } = &world;
    let tool = world.paid_tool("tool", tokens("1"), world.stranger.address()).await;

    for part in ["0.4", "0.1"] {
        assert_eq!(refusal(registry.pay(agent, &tool, MEMO).await), ToolError::Underfunded);
        chain
            .erc20_transfer(agent, registry.asset().unwrap(), contract, tokens(part))
            .await
            .unwrap();
    }
    registry.pay(agent, &tool, MEMO).await.unwrap();
    assert_solvent(&world).await;
}

#[tokio::test]
async fn a_token_that_returns_false_or_delivers_less_buys_nothing() {
    let mut world = World::new().await;
    let mut deployment = Deployment::new(world.treasury.account());
    for no_token in
        [Address([0x77; 20]), wallet_contract(&world, ACCEPTS).await, world.registry.address()]
    {
        deployment.asset = Some(no_token);
        assert_eq!(
            refusal(Registry::deploy(&world.chain, &world.creator, deployment).await),
            ToolError::UnusableAsset
        );
    }

    let cases = [
        (Flaw::RefusesToGive, Some(ToolError::AssetRefused)),
        (Flaw::DeliversLess, Some(ToolError::ShortTransfer)),
        (Flaw::RefusesPayouts, None),
    ];
    for (flaw, expected) in cases {
        deployment.asset = Some(wallet_contract(&world, &token(flaw)).await);
        let contract =
            Registry::deploy(&world.chain, &world.creator, deployment).await.unwrap().address();
        world = world.moved_to(contract).await;
        assert_eq!(world.registry.currency(), "units");
        let tool = world.paid_tool("tool", tokens("1"), world.stranger.address()).await;
        let paid = world.registry.pay(&world.agent, &tool, MEMO).await;

        let totals = world.view().await.info().await.unwrap().totals;
        match expected {
            Some(reason) => assert_eq!((refusal(paid), totals.volume), (reason, Amount::ZERO)),
            None => assert_eq!([paid.unwrap().payment.amount, totals.credits], [tool.price; 2]),
        }
    }
}
