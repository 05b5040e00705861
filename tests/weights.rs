//! What each message weighs, and how large the blob is, against a committed snapshot.
//!
//! After a change to the contract, run this with `UPDATE_SNAPSHOTS=1` and commit the result.

use std::{env, fs};

use parity_scale_codec::Encode;
use toolbooth_client::{Deployment, Registry, Signer, Weight, message};
use toolbooth_protocol::{
    Account, Address, Amount, Beat, Change, ChannelId, ChequeClaim, Hash, Rating, Revision, ToolId,
    ToolState, limits,
};

use crate::{
    agent::HUB_MONEY,
    channels::{OpenChannel, wait_out_the_delay},
    chequebooks::{OpenChequebook, deposit, version_3},
    support::{
        World, record, tokens,
        wallet_contracts::{RELAYS, wallet_contract},
    },
};

const ARTIFACTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/contracts/registry/artifacts");
const BLOB_BUDGET: u64 = 70 * 1024;

async fn weigh(
    world: &World,
    signer: &Signer,
    contract: Address,
    input: &[u8],
    value: Amount,
) -> Weight {
    let Account::Native(origin) = signer.account() else { unreachable!() };
    let head = world.chain.finalized().await.unwrap();
    let run = world.chain.dry_run(origin, contract, value, input, head).await.unwrap();
    assert!(!run.reverted);
    run.weight
}

async fn weigh_payment(world: &World, tool: &ToolState) -> Weight {
    weigh(
        world,
        &world.agent,
        world.registry.address(),
        &message("pay", (tool.id, tool.revision, Hash([7; 32]))),
        tool.price,
    )
    .await
}

struct Scale<'a> {
    world: &'a World,
    rows: Vec<(String, u64)>,
}

impl Scale<'_> {
    /// Weighs a message, and sends it, so that the next finds its effect.
    async fn send(&mut self, name: &str, signer: &Signer, arguments: impl Encode, value: Amount) {
        let label = name.split('/').next().unwrap();
        let weight = weigh(
            self.world,
            signer,
            self.world.registry.address(),
            &message(label, &arguments),
            value,
        )
        .await;
        self.record(name, weight);
        self.world.raw(signer, label, arguments, value).await.unwrap();
    }

    /// Only a contract ever has a credit, so this weight includes the contract that asks.
    async fn withdraw(&mut self) {
        let world = self.world;
        let creditor = wallet_contract(world, RELAYS).await;
        let tool = world.paid_tool("credited", tokens("1"), creditor).await;
        self.send(
            "pay/credited",
            &world.agent,
            (tool.id, tool.revision, Hash([7; 32])),
            tool.price,
        )
        .await;

        let input =
            [&world.registry.address().0[..], &message("withdraw", world.agent.address())].concat();
        self.record(
            "withdraw/relayed",
            weigh(world, &world.agent, creditor, &input, Amount::ZERO).await,
        );
    }

    async fn channels(&mut self) {
        let world = self.world;
        let World { creator, agent, .. } = world;
        let (none, deposit) = (Amount::ZERO, tokens("2"));
        let tool = world.paid_tool("channels", tokens("0.001"), world.stranger.address()).await;
        let mut tabs = Vec::new();
        for _ in 0..16 {
            tabs.push(OpenChannel::open(world, agent, &tool, deposit).await.unwrap());
        }
        let (key, last) = (agent.session_key(), ChannelId(17));
        self.send("open_channel", agent, (tool.id, tool.revision, key), deposit).await;
        self.send("top_up", agent, last, deposit).await;
        self.send("channel", agent, last, none).await;
        self.send("channels/17", agent, ChannelId(1), none).await;
        self.send("channel_totals", agent, (), none).await;

        self.send("claim", creator, vec![tabs[0].claim(tokens("0.1"), 100)], none).await;
        let claims = Vec::from_iter(tabs.iter().map(|tab| tab.claim(tokens("0.5"), 500)));
        self.send("claim/16", creator, claims, none).await;
        self.send("claim/and_close", creator, vec![tabs[0].last_claim(tokens("1"), 1000)], none)
            .await;
        self.send("close_channel", creator, tabs[1].id, none).await;
        self.send("reclaim/closed", agent, tabs[1].id, none).await;
        self.send("request_close", agent, last, none).await;
        wait_out_the_delay(world).await;
        self.send("reclaim", agent, last, none).await;
    }

    async fn chequebooks(&mut self) {
        let world = self.world;
        let World { creator, agent, .. } = world;
        let (none, parts) = (Amount::ZERO, deposit("1.6", "0.4"));
        let tool = world.paid_tool("cheques", tokens("0.001"), world.stranger.address()).await.id;
        let mut books = Vec::new();
        for _ in 0..16 {
            books.push(OpenChequebook::open(world, agent, parts).await);
        }
        let first = books[0].id;
        self.send("open_chequebook", agent, (agent.session_key(), parts), tokens("2")).await;
        self.send("top_up_chequebook", agent, (first, parts), tokens("2")).await;
        self.send("chequebook", agent, first, none).await;
        self.send("chequebooks/17", agent, first, none).await;

        let claim = |book: &OpenChequebook, amount| book.claim(world, tool, tokens(amount), 500);
        self.send("claim_cheques", creator, vec![claim(&books[0], "0.1")], none).await;
        self.send(
            "claim_cheques/16",
            creator,
            Vec::from_iter(books.iter().map(|it| claim(it, "0.5"))),
            none,
        )
        .await;
        self.send("claim_cheques/bounce", creator, vec![claim(&books[1], "9")], none).await;
        self.send("cheque_totals", agent, vec![(first, tool)], none).await;
        let (bounced, most) = (books[1].id, vec![(tool, tokens("7.4"))]);
        self.send("shortfalls", agent, (bounced, None::<ToolId>), none).await;
        self.send("pay_shortfalls", agent, (bounced, most, false), tokens("7.4")).await;
        self.send("request_chequebook_close", agent, first, none).await;
        world.registry.request_chequebook_close(agent, bounced).await.unwrap();
        wait_out_the_delay(world).await;
        self.send("finish_closes", creator, (Vec::<ChannelId>::new(), vec![bounced]), none).await;
        self.send("reclaim_chequebook", agent, first, none).await;
        self.send("delete_cheque_totals", creator, vec![(first, tool)], none).await;
    }

    fn record(&mut self, name: &str, weight: Weight) {
        self.rows.push((format!("{name}.ref_time"), weight.ref_time));
        self.rows.push((format!("{name}.proof_size"), weight.proof_size));
    }
}

#[tokio::test]
async fn weights_and_blob_size_match_the_snapshot() {
    let world = World::new().await;
    let World { creator, agent, treasury, .. } = &world;
    let (id, none, wallet) = (ToolId([1; 16]), Amount::ZERO, Some(creator.address()));
    let new = |number: u8| {
        let mut new = record(&format!("tool {number:02}")).to_registration(None).unwrap();
        (new.id, new.price, new.wallet) = (ToolId([number; 16]), tokens("1"), wallet);
        new
    };
    let mut largest = new(99);
    largest.listing.definition = vec![b' '; limits::DEFINITION_BYTES];
    let beats = |count: u8| {
        (1..=count)
            .map(|number| Beat { tool: ToolId([number; 16]), free_calls: 1 })
            .collect::<Vec<_>>()
    };
    let payment = (id, Revision(1), Hash([7; 32]));

    let blob = fs::metadata(format!("{ARTIFACTS}/registry.polkavm")).unwrap().len();
    let mut scale = Scale { world: &world, rows: vec![("blob.bytes".into(), blob)] };
    scale.send("register", creator, vec![new(1)], none).await;
    scale.send("register/16", creator, (2..18).map(new).collect::<Vec<_>>(), none).await;
    scale.send("register/8KiB", creator, vec![largest], none).await;
    scale.send("upload/12KiB", creator, vec![0u8; limits::PART_BYTES], none).await;
    scale.send("pay", agent, payment, tokens("1")).await;
    scale.send("pay/with_change", agent, payment, tokens("2")).await;
    scale
        .send(
            "update/price",
            creator,
            (id, 1u32, Change { price: Some(Amount(5)), ..Change::default() }),
            none,
        )
        .await;
    scale
        .send(
            "update/listing",
            creator,
            (id, 2u32, Change { listing: Some(new(50).listing), ..Change::default() }),
            none,
        )
        .await;
    scale.send("set_operator", creator, (id, wallet), none).await;
    scale.send("heartbeat", creator, beats(1), none).await;
    scale.send("heartbeat/16", creator, beats(16), none).await;
    world.node.advance_time(limits::DEFAULT_PERIOD_SECS + 1).await;
    scale.send("sweep", agent, vec![id], none).await;
    scale.send("rate", agent, vec![Rating { tool: id, stars: 5 }], none).await;
    scale.send("pause", creator, id, none).await;
    scale.send("resume", creator, id, none).await;
    scale.send("offer_ownership", creator, (id, Some(agent.address())), none).await;
    scale.send("accept_ownership", agent, (id, 3u32, wallet), none).await;
    scale.send("deprecate", agent, id, none).await;
    scale.send("offer_treasury", treasury, wallet, none).await;
    scale.send("accept_treasury", creator, (), none).await;
    scale.send("version", agent, (), none).await;
    scale.send("info", agent, (), none).await;
    scale.send("tool", agent, id, none).await;
    scale.send("tools/18", agent, 0u32, none).await;
    scale.send("find", agent, (creator.address(), "tool 02"), none).await;
    scale.send("credit", agent, creator.address(), none).await;
    scale.withdraw().await;
    scale.channels().await;
    scale.chequebooks().await;

    let path = format!("{ARTIFACTS}/weights.txt");
    if env::var_os("UPDATE_SNAPSHOTS").is_some() {
        fs::write(
            &path,
            scale
                .rows
                .iter()
                .map(|(name, value)| format!("{name:<36}{value:>12}\n"))
                .collect::<String>(),
        )
        .unwrap();
    }
    let snapshot = fs::read_to_string(path).unwrap();
    assert_eq!(snapshot.lines().count(), scale.rows.len());
    for (line, (name, measured)) in snapshot.lines().zip(&scale.rows) {
        let recorded: u64 = line.strip_prefix(name).unwrap().trim().parse().unwrap();
        // Comparing with the contract's own address, which is random, takes a few instructions more or less.
        let slack = if name.ends_with("ref_time") { recorded / 200 } else { 0 };
        assert!(
            recorded.abs_diff(*measured) <= slack,
            "{name} is {measured}, and the snapshot has {recorded}"
        );
    }
    assert!(blob <= BLOB_BUDGET, "the blob takes {blob} bytes");
}

/// The fees of a direct payment, and of each cheque that a full batch adds to a lone claim.
async fn fees(world: &World) -> (u128, u128) {
    let World { registry, creator, agent, stranger, .. } = world;
    let tool = world.paid_tool("paid", tokens("1"), stranger.address()).await;
    let direct = registry.pay(agent, &tool, Hash([7; 32])).await.unwrap().receipt.fee;
    let open = (0..=Registry::CHEQUES_PER_TRANSACTION).map(|_| async {
        let book = OpenChequebook::open(world, agent, deposit("2", "1")).await;
        book.claim(world, tool.id, tool.price, 1)
    });
    let claims = futures::future::join_all(open).await;
    let fee = async |some: &[ChequeClaim]| {
        registry.claim_cheques(creator, some).await.unwrap().receipts[0].fee
    };
    let (lone, batch) = (fee(&claims[..1]).await, fee(&claims[1..]).await);
    (direct.0, (batch.0 - lone.0) / (Registry::CHEQUES_PER_TRANSACTION as u128 - 1))
}

#[tokio::test]
async fn a_payment_costs_no_more_than_in_version_3_and_a_cheque_about_a_quarter_of_that() {
    let world = World::of_release_with(version_3::BLOB, &HUB_MONEY).await;
    let (old_direct, old_cheque) = fees(&world).await;
    let deployment = Deployment::new(world.treasury.account());
    let new = Registry::deploy(&world.chain, &world.creator, deployment).await.unwrap().address();
    let (direct, cheque) = fees(&world.moved_to(new).await).await;

    println!("pay: {old_direct}, now {direct}; a cheque: {old_cheque}, now {cheque}");
    assert!(direct <= old_direct && cheque * 100 <= direct * 28);
}

#[tokio::test]
async fn a_payment_weighs_the_same_with_one_tool_or_4000() {
    let world = World::new().await;
    let tool = world.paid_tool("paid", tokens("1"), world.creator.address()).await;
    let alone = weigh_payment(&world, &tool).await;

    let crowd: Vec<_> = (1..4000).map(|number| record(&number.to_string())).collect();
    world.registry.register(&world.creator, &crowd, |_| {}).await.unwrap();

    assert_eq!(world.view().await.tools().await.unwrap().len(), 4000);
    assert_eq!(weigh_payment(&world, &tool).await, alone);
}
