//! Raw calls, which skip the client's checks: the contract refuses them and keeps nothing.

use parity_scale_codec::{Decode, Encode};
use toolbooth_client::{Deployment, Error, Registry, Signer, message};
use toolbooth_protocol::{
    Account, Address, Amount, Beat, Change, Hash, Manifest, PartRef, Registration, Revision,
    ToolError, ToolId, limits,
};

use crate::support::{World, record, tokens};

const MEMO: Hash = Hash([7; 32]);
const NOTHING: Amount = Amount::ZERO;
const FIRST: Revision = Revision::FIRST;

/// Checks that the contract answers a message with `expected`, and that sending it anyway changes
/// nothing but the signer's balance, by no more than a fee.
async fn refused(
    world: &World,
    signer: &Signer,
    input: Vec<u8>,
    value: Amount,
    expected: ToolError,
) {
    let (contract, Account::Native(origin)) = (world.registry.address(), signer.account()) else {
        unreachable!()
    };
    let head = world.chain.finalized().await.unwrap();
    let run = world.chain.dry_run(origin, contract, value, &input, head).await.unwrap();
    let answer = Result::<Result<(), ToolError>, u8>::decode(&mut &run.output[..]).unwrap();
    assert_eq!(answer, Ok(Err(expected.clone())));

    let state = async || {
        let view = world.view().await;
        let mut info = view.info().await.unwrap();
        info.now = 0;
        (
            info,
            view.tools().await.unwrap(),
            world.balance(contract).await,
            world.balance(world.treasury.address()).await,
        )
    };
    let (before, funds) = (state().await, world.balance(signer.address()).await);
    let failed = world.chain.call_unchecked(signer, contract, value, &input).await.unwrap_err();

    assert!(
        matches!(&failed, Error::TransactionFailed(why) if why.contains("ContractReverted")),
        "{failed}"
    );
    assert_eq!(state().await, before, "{expected:?}");
    let fee = funds - world.balance(signer.address()).await;
    assert!(
        fee < tokens("0.1").0 + input.len() as u128 * tokens("0.0001").0,
        "{expected:?} cost {fee}"
    );
}

fn registration(name: &str, edit: impl FnOnce(&mut Registration)) -> Registration {
    let mut registration = record(name).to_registration(None).unwrap();
    edit(&mut registration);
    registration
}

fn register(tools: impl AsRef<[Registration]>) -> Vec<u8> {
    message("register", tools.as_ref())
}

#[tokio::test]
async fn a_paid_tool_has_a_wallet() {
    let world = World::shared().await;
    let (creator, price, zero) = (&world.creator, tokens("1"), Some(Address::ZERO));
    let missing = async |signer, input| {
        refused(&world, signer, input, NOTHING, ToolError::MissingCreatorWallet).await
    };

    for wallet in [None, zero] {
        missing(
            creator,
            register([registration("paid", |new| (new.price, new.wallet) = (price, wallet))]),
        )
        .await;
    }

    let free = world.register(&record("free")).await.id;
    for wallet in [None, zero] {
        let change = Change { price: Some(price), wallet, listing: None };
        missing(creator, message("update", (free, FIRST, change))).await;
    }

    let paid = world.paid_tool("paid", price, creator.address()).await.id;
    missing(
        creator,
        message("update", (paid, FIRST, Change { wallet: zero, ..Change::default() })),
    )
    .await;
    world.registry.offer_ownership(creator, paid, Some(world.agent.address())).await.unwrap();
    for wallet in [None, zero] {
        missing(&world.agent, message("accept_ownership", (paid, FIRST, wallet))).await;
    }
}

#[tokio::test]
async fn a_wallet_that_would_lose_money_or_trap_payments_is_refused() {
    let world = World::shared().await;
    let precompile: Address = "0x000000000000000000000000000000000000000a".parse().unwrap();

    for wallet in [precompile, world.registry.address()] {
        let input = register([registration("paid", |new| {
            (new.price, new.wallet) = (Amount(1), Some(wallet))
        })]);
        refused(&world, &world.creator, input, NOTHING, ToolError::UnusableAddress(wallet)).await;
    }
}

#[tokio::test]
async fn a_payment_that_buys_nothing_is_refused() {
    let world = World::new().await;
    let (creator, registry, price) = (&world.creator, &world.registry, tokens("5"));
    let id = world.paid_tool("paid", price, creator.address()).await.id;
    let free = world.register(&record("free")).await.id;
    let pay = async |tool: ToolId, revision: u32, value, expected| {
        refused(&world, &world.agent, message("pay", (tool, revision, MEMO)), value, expected)
            .await;
    };

    pay(id, 1, tokens("4.999999999999"), ToolError::Underpaid(price)).await;
    pay(id, 1, NOTHING, ToolError::Underpaid(price)).await;
    pay(id, 2, price, ToolError::StaleRevision(FIRST)).await;
    pay(free, 1, price, ToolError::FreeTool(free)).await;
    pay(ToolId([9; 16]), 1, price, ToolError::UnknownTool(ToolId([9; 16]))).await;

    world.node.advance_time(limits::DEFAULT_PERIOD_SECS + 1).await;
    pay(id, 1, price, ToolError::Silent(id)).await;
    registry.sweep(&world.stranger, &[id]).await.unwrap();
    pay(id, 1, price, ToolError::Silent(id)).await;
    registry.pause(creator, id).await.unwrap();
    pay(id, 1, price, ToolError::Paused(id)).await;
    registry.deprecate(creator, id).await.unwrap();
    pay(id, 1, price, ToolError::Deprecated(id)).await;
}

#[tokio::test]
async fn value_sent_with_any_other_message_goes_back() {
    let world = World::shared().await;
    let id = world.register(&record("free")).await.id;

    assert!(world.raw(&world.creator, "pause", id, tokens("5")).await.is_err());
    assert!(
        world
            .chain
            .call_unchecked(&world.agent, world.registry.address(), tokens("5"), &[])
            .await
            .is_err()
    );
    assert_eq!(world.balance(world.registry.address()).await, 0);
}

#[tokio::test]
async fn only_the_owner_edits_and_only_the_owner_or_operator_heartbeats() {
    let world = World::shared().await;
    let (stranger, operator) = (&world.stranger, &world.agent);
    let id = world.paid_tool("paid", tokens("1"), world.creator.address()).await.id;
    world.registry.set_operator(&world.creator, id, Some(operator.address())).await.unwrap();

    for signer in [stranger, operator] {
        let me = Some(signer.address());
        let edits = [
            message("update", (id, FIRST, Change { wallet: me, ..Change::default() })),
            message("set_operator", (id, me)),
            message("offer_ownership", (id, me)),
            message("pause", id),
            message("resume", id),
            message("deprecate", id),
        ];
        for input in edits {
            refused(&world, signer, input, NOTHING, ToolError::NotOwner(id)).await;
        }
    }
    let me = Some(stranger.address());
    let beat = message("heartbeat", vec![Beat { tool: id, free_calls: 1 }]);
    refused(&world, stranger, beat, NOTHING, ToolError::NotOperator(id)).await;
    refused(
        &world,
        stranger,
        message("accept_ownership", (id, FIRST, me)),
        NOTHING,
        ToolError::NotOffered,
    )
    .await;
    refused(&world, stranger, message("offer_treasury", me), NOTHING, ToolError::NotTreasury).await;
    refused(&world, stranger, message("accept_treasury", ()), NOTHING, ToolError::NotOffered).await;

    let stale = message("update", (id, Revision(0), Change::default()));
    refused(&world, &world.creator, stale, NOTHING, ToolError::StaleRevision(FIRST)).await;
}

#[tokio::test]
async fn ids_and_names_are_not_reused() {
    let world = World::shared().await;
    let (creator, agent) = (&world.creator, &world.agent);
    let taken = world.register(&record("taken")).await.id;
    let other = world.register(&record("other")).await.id;

    // The first of each batch is fine, and is undone with the rest.
    let same_id =
        register([registration("fine", |_| {}), registration("new", |new| new.id = taken)]);
    refused(&world, agent, same_id, NOTHING, ToolError::DuplicateId(taken)).await;
    let same_name = register([registration("fine", |_| {}), registration("taken", |_| {})]);
    refused(&world, creator, same_name, NOTHING, ToolError::DuplicateName(taken)).await;
    let rename =
        Change { listing: Some(registration("taken", |_| {}).listing), ..Change::default() };
    refused(
        &world,
        creator,
        message("update", (other, FIRST, rename)),
        NOTHING,
        ToolError::DuplicateName(taken),
    )
    .await;

    let theirs =
        world.registry.register(agent, &[record("taken")], |_| {}).await.unwrap()[0].tool_id;
    world.registry.offer_ownership(creator, taken, Some(agent.address())).await.unwrap();
    let accept = message("accept_ownership", (taken, FIRST, None::<Address>));
    refused(&world, agent, accept, NOTHING, ToolError::DuplicateName(theirs)).await;

    world.registry.deprecate(creator, taken).await.unwrap();
    let again = register([registration("new", |new| new.id = taken)]);
    refused(&world, creator, again, NOTHING, ToolError::DuplicateId(taken)).await;
    refused(&world, creator, message("resume", taken), NOTHING, ToolError::Deprecated(taken)).await;
}

#[tokio::test]
async fn what_passes_a_limit_is_refused() {
    let world = World::new().await;
    let parts = vec![PartRef { block: 1, sequence: 1 }; limits::PARTS + 1];
    let definition = vec![b' '; limits::DEFINITION_BYTES + 1];
    let cases = [
        (register([registration("x", |new| new.listing.name.clear())]), ToolError::InvalidName),
        (
            register([registration("x", |new| new.listing.name = "x".repeat(257))]),
            ToolError::InvalidName,
        ),
        (
            register([registration("x", |new| new.listing.definition = definition)]),
            ToolError::DefinitionTooLarge,
        ),
        (
            register([registration("x", |new| {
                new.listing.manifest = Some(Manifest { hash: MEMO, parts })
            })]),
            ToolError::FunctionsTooLarge,
        ),
        (message("upload", vec![0u8; limits::PART_BYTES + 1]), ToolError::FunctionsTooLarge),
        (message("sweep", vec![ToolId([0; 16]); limits::BATCH + 1]), ToolError::BatchTooLarge),
    ];
    for (input, expected) in cases {
        assert!(input.encoded_size() < limits::INPUT_BYTES);
        refused(&world, &world.creator, input, NOTHING, expected).await;
    }
}

#[tokio::test]
async fn a_deployment_needs_a_treasury_and_sound_periods() {
    let world = World::shared().await;
    let deploy = async |edit: fn(&mut Deployment)| {
        let mut deployment = Deployment::new(world.treasury.account());
        edit(&mut deployment);
        Registry::deploy(&world.chain, &world.creator, deployment).await.unwrap_err().name()
    };

    assert_eq!(
        deploy(|deployment| deployment.treasury = Address::ZERO.into()).await,
        "UnusableAddress"
    );
    assert_eq!(deploy(|deployment| deployment.liveness_ttl = 0).await, "PeriodTooShort");
    assert_eq!(
        deploy(|deployment| deployment.close_delay = limits::MIN_CLOSE_DELAY_SECS - 1).await,
        "PeriodTooShort"
    );
}
