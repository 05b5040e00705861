//! Accounts that hold the asset and none of the chain's token. Each test has a pool of its own.

use std::fs;

use futures::future::try_join_all;
use parity_scale_codec::{Compact, Encode};
use serde_json::{Value, json};
use subxt_signer::sr25519::dev;
use toolbooth_client::{
    Action, AssetCost, Chain, Deployment, Error, Options, Receipt, Registry, Signer,
};
use toolbooth_protocol::{Address, Amount, Hash};
use toolbooth_sdk::Agent;

use crate::{
    channels::wait_out_the_delay,
    chequebooks::{OpenChequebook, deposit},
    support::{Cli, Mock, USDC, World, eventually, function, get, record, runtime, tokens},
};

const LAGGING: [&str; 5] = ["--like-hub", "--block-time", "250ms", "--finality-lag", "1"];
const INSTANT: [&str; 5] = ["--like-hub", "--block-time", "instant", "--finality-lag", "0"];
const MEMO: Hash = Hash([7; 32]);

/// Hub's locations of its token and of USDC.
const TOKEN_LOCATION: [u8; 2] = [1, 0];
const USDC_LOCATION: [u8; 7] = [0, 2, 4, 50, 5, 0xe5, 0x14];

/// A new key with this much of the registry's asset, and nothing else.
async fn holder(world: &World, amount: &str) -> Signer {
    let (key, asset) = (Signer::random().unwrap(), world.registry.asset().unwrap());
    world.chain.transfer_asset(&world.creator, asset, key.account(), tokens(amount)).await.unwrap();
    key
}

/// The same for the command, whose default key it is.
async fn newcomer(world: &World, dollars: &str) -> Cli {
    let cli = world.buyer();
    cli.json(&["key", "new"]).await;
    let cli = cli.with("TOOLBOOTH_SIGNER", "default");
    cli.json(&["fund", "--asset-only", "--amount", dollars]).await;
    let balance = cli.json(&["balance"]).await;
    let held = [&balance["balance"], &balance["asset"]["amount"], &balance["asset"]["stranded"]];
    assert_eq!(json!(held), json!(["0", tokens(dollars), "0"]));
    cli
}

/// What the command's key holds of the token and of the asset.
async fn holdings(cli: &Cli) -> [Amount; 2] {
    let balance = cli.json(&["balance"]).await;
    [&balance["balance"], &balance["asset"]["amount"]].map(amount)
}

fn amount(value: &Value) -> Amount {
    value.as_str().unwrap().parse().unwrap()
}

async fn spendable_tokens(world: &World, key: &Signer) -> Amount {
    world.chain.balance(key.account()).await.unwrap().spendable
}

#[track_caller]
fn in_asset(receipt: Receipt) -> AssetCost {
    receipt.in_asset.unwrap_or_else(|| panic!("the token paid for {receipt:?}"))
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T, Error>, name: &str, words: &str) {
    let error = outcome.err().unwrap_or_else(|| panic!("{name} was not raised"));
    assert!(error.name() == name && error.to_string().contains(words), "{error:?}: {error}");
}

/// Waits until what the node has been sent is final.
async fn settle(world: &World) {
    eventually("it is in a block", async || (world.node.pooled().await == 0).then_some(())).await;
    let best = world.registry.best().await.unwrap().block().number;
    let is_final = async || (world.chain.finalized().await.unwrap().number >= best).then_some(());
    eventually("it is final", is_final).await;
}

async fn as_issuer(world: &World, pallet: &str, call: &str, arguments: impl Encode) {
    runtime::as_alice(&world.node, pallet, call, arguments.encode()).await;
    settle(world).await;
}

/// Raises the token's rate by buying it for this many dollars. The pool starts with 20 million.
async fn buy_tokens(world: &World, dollars: u128) {
    let path = (Compact(2u32), USDC_LOCATION, TOKEN_LOCATION);
    let arguments = (path, dollars * 1_000_000, 1u128, [0x77u8; 32], true);
    as_issuer(world, "AssetConversion", "swap_exact_tokens_for_tokens", arguments).await;
}

#[tokio::test]
async fn new_keys_with_only_usdc_register_sell_buy_and_close() {
    let (world, mock) = (World::priced_in(Some(USDC), &LAGGING).await, Mock::start().await);
    let (seller, buyer) = tokio::join!(newcomer(&world, "50"), newcomer(&world, "20"));
    let payee = Signer::random().unwrap();

    let mut listed = record("listed");
    listed.functions = vec![function("look", "Looks")];
    seller.write("tool.json", json!(listed).to_string());
    assert_eq!(seller.json(&["register", "tool.json"]).await["status"], "active");
    let [left, dollars] = holdings(&seller).await;
    assert_eq!(left, Amount::ZERO, "the swap bought the deposit, and no more");
    assert!(dollars > tokens("49.5"), "{}", dollars.tokens());

    let mut gateway = seller.spawn(&["gateway", "serve", "--listen", "127.0.0.1:0"]);
    let url = gateway.next_line().await["gateway"].as_str().unwrap().to_owned();
    let wallet = payee.address().to_string();
    let add = ["gateway", "add", "--from-mcp", &mock.url, "--wallet", &wallet, "--price", "1"];
    let tool = seller.json(&add).await["tool_id"].as_str().unwrap().to_owned();
    eventually("it is served", async || get(&format!("{url}/tools/{tool}")).await).await;

    let call = ["call", &tool, "--args", r#"{"text":"hello"}"#];
    assert_eq!(buyer.json(&call).await["amount_paid"], json!(tokens("1")));
    let refusal = buyer.fails(&["chequebook", "open", "--deposit", "18.9"], "InsufficientFunds");
    assert!(refusal.await.contains("is for fees and what must be left"));
    buyer.json(&["chequebook", "open", "--deposit", "15", "--bond", "5"]).await;
    assert_eq!(buyer.json(&call).await["receipt"]["chequebook"], 1);

    seller.lines(&["chequebook", "claim"]).await;
    assert_eq!(world.balance(payee.address()).await, tokens("1.9").0, "{}", gateway.log());
    buyer.json(&["chequebook", "close"]).await;
    wait_out_the_delay(&world).await;
    assert_eq!(buyer.json(&["chequebook", "close"]).await["refund"], json!(tokens("14")));

    let [left, before] = holdings(&buyer).await;
    assert!(left < tokens("0.02") && before > tokens("17.7"), "{left:?} and {before:?}");
    let friend = Signer::random().unwrap().account();
    let sent = buyer.json(&["send", &friend.to_string(), "3", "--asset"]).await;
    let spent = tokens("3").0 + amount(&sent["in_asset"]["fee"]).0;
    assert_eq!(holdings(&buyer).await, [left, Amount(before.0 - spent)]);
    assert!(world.chain.is_mapped(friend.address()).await.unwrap());
    assert_eq!(world.balance(friend).await, tokens("3").0);
}

#[tokio::test]
async fn a_swap_buys_only_what_is_missing_also_for_transactions_sent_together() {
    let world = World::priced_in(Some(USDC), &LAGGING).await;
    let registry = &world.registry;
    let (tool, buyer, operator, owner) = tokio::join!(
        world.paid_tool("tool", tokens("1"), world.stranger.address()),
        holder(&world, "20"),
        holder(&world, "5"),
        holder(&world, "5"),
    );

    // The first buys the account's existential deposit and the approval's, which the others reuse.
    let most = registry.cost(&buyer, Action::Pay(&tool)).await.unwrap();
    let paid = try_join_all((0..3).map(|_| registry.pay(&buyer, &tool, MEMO))).await.unwrap();
    let mut costs = Vec::from_iter(paid.iter().map(|paid| in_asset(paid.receipt)));
    costs.sort_by_key(|cost| cost.bought);
    assert_eq!(Vec::from_iter(costs.iter().map(|it| it.bought)), ["0", "0", "0.02"].map(tokens));
    let (first, quoted) = (costs[2], most.in_asset.unwrap());
    assert!(first.fee <= quoted.fee && first.swap <= quoted.swap, "{first:?} and {quoted:?}");
    assert!((tokens("0.04")..tokens("0.0402")).contains(&first.swap), "{first:?}");
    let spent: u128 = costs.iter().map(|cost| tokens("1").0 + cost.total().0).sum();
    assert_eq!(world.balance(buyer.account()).await, tokens("20").0 - spent);
    assert_eq!(spendable_tokens(&world, &buyer).await, tokens("0.01"));
    for Receipt { fee, in_asset, .. } in paid.iter().map(|paid| paid.receipt) {
        let rate_in_percent = 100 * in_asset.unwrap().fee.0 / fee.0;
        assert!((200..204).contains(&rate_in_percent), "{fee:?} and {in_asset:?}");
    }

    // A deposit leaves enough to close it, and so does the largest top-up.
    let cost = registry.cost(&buyer, Action::OpenChequebook(deposit("1", "1"))).await.unwrap();
    let quoted = cost.in_asset.unwrap();
    assert_eq!(cost.kept.0, tokens("0.01").0 + 2 * quoted.fee.0, "{cost:?}");
    let room = world.balance(buyer.account()).await - quoted.total().0 - cost.kept.0;
    let balance = Amount(room - tokens("6").0).tokens();
    let book = OpenChequebook::open(&world, &buyer, deposit(&balance, "5")).await;
    let top_up = Action::TopUpChequebook(book.id, deposit("0.5", "0"));
    let cost = registry.cost(&buyer, top_up).await.unwrap();
    let quoted = cost.in_asset.unwrap();
    assert_eq!(cost.kept.0, tokens("0.01").0 + 2 * quoted.fee.0, "{cost:?}");
    let room = world.balance(buyer.account()).await - quoted.total().0 - cost.kept.0;
    let top_up = |amount| {
        let more = deposit(&Amount(amount).tokens(), "0");
        registry.top_up_chequebook(&buyer, book.id, more, |_| Ok(()))
    };
    assert_refused(top_up(room + quoted.fee.0).await, "InsufficientFunds", "what must be left");
    top_up(room - tokens("0.0001").0).await.unwrap();

    // A claim's dry run fails for its deposit, and so does a refund to an account with no tokens.
    let (set, offer) = (Some(operator.address()), Some(owner.address()));
    registry.set_operator(&world.creator, tool.id, set).await.unwrap();
    let claims = [book.claim(&world, tool.id, tokens("2"), 2)];
    let receipt = registry.claim_cheques(&operator, &claims).await.unwrap().receipts[0];
    assert_eq!(in_asset(receipt).bought.0, tokens("0.01").0 + receipt.storage_deposit.0);
    assert_eq!(spendable_tokens(&world, &operator).await, Amount::ZERO);

    let (closing, offered) = tokio::join!(
        registry.request_chequebook_close(&buyer, book.id),
        registry.offer_ownership(&world.creator, tool.id, offer)
    );
    assert_eq!(in_asset(closing.unwrap()).bought, Amount::ZERO);
    assert_eq!(offered.unwrap().in_asset, None, "an account with tokens pays in them");
    wait_out_the_delay(&world).await;
    let (revision, wallet) = (world.tool(tool.id).await.state.revision, Some(owner.address()));
    tokio::try_join!(
        registry.reclaim_chequebook(&buyer, book.id),
        registry.accept_ownership(&owner, tool.id, revision, wallet)
    )
    .unwrap();
    let deleted = registry.delete_cheque_totals(&owner, &[(book.id, tool.id)]).await.unwrap()[0];
    assert!(!deleted.storage_refund.is_zero(), "{deleted:?}");
    assert!(spendable_tokens(&world, &owner).await < tokens("0.004"));
}

#[tokio::test]
async fn a_bad_rate_or_a_missing_pool_is_refused_and_costs_nothing() {
    let world = World::priced_in(Some(USDC), &INSTANT).await;
    let tool = world.paid_tool("tool", tokens("1"), world.stranger.address()).await;
    let (buyer, registry) = (holder(&world, "50").await, &world.registry);
    let worth = registry.in_currency(tokens("1")).await.unwrap().unwrap();
    assert!((tokens("2.006")..tokens("2.007")).contains(&worth), "{worth:?}");
    let funds = registry.fee_funds(buyer.account()).await.unwrap();
    assert!((tokens("24.6")..tokens("24.7")).contains(&funds), "{funds:?}");

    // The rate rises by 2% after the payment is signed. Only its fee is lost.
    let quoted = registry.cost(&buyer, Action::Pay(&tool)).await.unwrap().in_asset.unwrap();
    let pending = world.unsent_payment(&buyer, &tool).await;
    buy_tokens(&world, 200_000).await;
    world.node.rpc("author_submitExtrinsic", json!([json!(pending)["bytes"]])).await;
    assert_refused(registry.confirm_payment(&pending).await, "BadRate", "rose by over 1%");
    let held = world.balance(buyer.account()).await;
    assert!(held > tokens("49.95").0, "{held}");
    // One that is held to the earlier quote is not even signed.
    let within = registry.with_asset_costs_up_to(quoted.total());
    assert_refused(within.pay(&buyer, &tool, MEMO).await, "BadRate", "that was allowed");

    // A wallet that was waiting for it gives it up, and goes on to the next payment's checks.
    let (folder, genesis, contract) = (world.buyer(), world.chain.genesis(), registry.address());
    let purpose = json!({ "genesis": genesis, "contract": contract, "tool": tool.id, "payer": buyer.address() });
    let opened = json!({ "opened": { "purpose": purpose, "secret": MEMO } });
    fs::create_dir_all(folder.folder().join("payments")).unwrap();
    folder.write("payments/sent.jsonl", format!("{opened}\n{}", json!({ "signed": pending })));
    let options = toolbooth_sdk::Options::new(folder.folder());
    let agent = Agent::open(registry.clone(), buyer.clone(), options).unwrap();
    let refusal = agent.pay(tool.id, Some(Amount::ZERO)).await.unwrap_err();
    assert_eq!(refusal.name(), "PriceTooHigh", "{refusal}");

    buy_tokens(&world, 10_000_000).await;
    assert_refused(registry.cost(&buyer, Action::Pay(&tool)).await, "BadRate", "lately cost 2 ");
    buy_tokens(&world, 120_000_000).await;
    assert_refused(registry.pay(&buyer, &tool, MEMO).await, "BadRate", "above 100");
    assert_eq!(registry.fee_funds(buyer.account()).await.unwrap(), Amount::ZERO);
    let with_max_rate = async |rate| {
        let mut options = Options::default();
        options.max_rate = Some(tokens(rate));
        let chain = Chain::connect_with(&world.node.url, options).await.unwrap();
        Registry::open(&chain, registry.address()).await.unwrap().pay(&buyer, &tool, MEMO).await
    };
    assert_refused(with_max_rate("110").await, "BadRate", "above 110");
    assert_eq!(world.balance(buyer.account()).await, held);
    with_max_rate("120").await.unwrap();
    // What its swap left is enough for a fee, so the token pays where the asset cannot.
    let sent = registry.chain().transfer(&buyer, world.stranger.account(), tokens("0.001")).await;
    assert_eq!(sent.unwrap().in_asset, None);

    // Another sufficient asset, first with no pool and then with one of a single token.
    let (id, issuer) = (Compact(7u32), (0u8, dev::alice().public_key().0));
    runtime::as_root(&world.node, "Assets", "force_create", (id, issuer, true, Compact(1u32)))
        .await;
    let address = Address([&7u32.to_be_bytes()[..], &USDC.0[4..]].concat().try_into().unwrap());
    settle(&world).await;
    let name = (id, b"Euro".to_vec(), b"EUR".to_vec(), 6u8);
    as_issuer(&world, "Assets", "set_metadata", name).await;
    for to in [issuer, (0, world.creator.session_key().0)] {
        as_issuer(&world, "Assets", "mint", (id, to, Compact(1_000_000_000u64))).await;
    }
    let mut deployment = Deployment::new(world.treasury.account());
    deployment.asset = Some(address);
    let euros = Registry::deploy(&world.chain, &world.creator, deployment).await.unwrap();
    let world = world.moved_to(euros.address()).await;
    let buyer = holder(&world, "10").await;
    let open = || euros.open_chequebook(&buyer, buyer.session_key(), deposit("4", "1"), |_| Ok(()));
    assert_refused(open().await, "NoPool", "no pool in which its EUR could buy");
    assert_eq!(euros.in_currency(tokens("1")).await.unwrap(), None);
    let serve = ["gateway", "serve", "--listen", "127.0.0.1:0"];
    assert!(world.cli.fails(&serve, "NoClaimCost").await.contains("--smallest-claim"));
    world.cli.spawn(&[&serve[..], &["--smallest-claim", "0.02"]].concat()).next_line().await;

    let pair = (TOKEN_LOCATION, [0u8, 2, 4, 50, 5], id);
    as_issuer(&world, "AssetConversion", "create_pool", pair).await;
    let amounts = [10_000_000_000u128, 2_000_000, 1, 1];
    as_issuer(&world, "AssetConversion", "add_liquidity", (pair, amounts, issuer.1)).await;
    assert_refused(open().await, "BadRate", "its pool is so small");
    assert_eq!(world.balance(buyer.account()).await, tokens("10").0);
}
