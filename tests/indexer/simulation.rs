//! Random operations, forks and kills, from a seed. The chain is the ground truth.

use std::{cell::Cell, collections::BTreeSet, time::Duration};

use futures::future::{join_all, try_join_all};
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use toolbooth_client::{Error, Signer, message};
use toolbooth_protocol::{Address, Amount, Beat, Change, Hash, ToolId, ToolState, limits};

use super::{Database, Indexer, assert_not_stopped, databases, index_arguments};
use crate::{
    channels::OpenChannel,
    support::{
        Service, World, function, record, seed,
        wallet_contracts::{RELAYS, wallet_contract},
    },
};

const STEPS: u32 = 70;
/// The kinds of operation that [`Simulation::operate`] knows.
const OPERATIONS: u32 = 18;

struct Simulation<'a> {
    world: &'a World,
    random: StdRng,
    /// A wallet whose payouts fail, and so become credits.
    relay: Address,
    /// Each channel that was opened, with its payer and its tool.
    tabs: Vec<(OpenChannel<'a>, &'a Signer, ToolId)>,
}

impl<'a> Simulation<'a> {
    fn signers(&self) -> [&'a Signer; 4] {
        [&self.world.creator, &self.world.agent, &self.world.stranger, &self.world.treasury]
    }

    fn anyone(&mut self) -> &'a Signer {
        self.signers()[self.random.random_range(0..4)]
    }

    fn signer_of(&self, address: Address) -> &'a Signer {
        self.signers().into_iter().find(|signer| signer.address() == address).unwrap()
    }

    fn price(&mut self) -> Amount {
        Amount(self.random.random_range(1..Amount::TOKEN.0) >> self.random.random_range(0..56) | 1)
    }

    async fn register(&mut self, name: String, wallet: Address) -> Result<(), Error> {
        let mut record = record(&name);
        (record.price_per_call, record.creator_wallet) = (self.price(), Some(wallet));
        record.functions.extend(self.random.random_bool(0.5).then(|| function("run", &name)));
        self.world.registry.register(self.anyone(), &[record], |_| {}).await.map(drop)
    }

    /// Opens a channel for `tool`, or takes a random one through a later `stage` of its life.
    async fn use_channel(
        &mut self,
        stage: u32,
        tool: &ToolState,
        payer: &'a Signer,
    ) -> Result<(), Error> {
        let (registry, amount) = (&self.world.registry, self.price());
        if stage == 0 || self.tabs.is_empty() {
            let beat = Beat { tool: tool.id, free_calls: 0 };
            registry.heartbeat(self.signer_of(tool.owner), &[beat]).await?;
            let tab = OpenChannel::open(self.world, payer, tool, Amount::TOKEN).await?;
            self.tabs.push((tab, payer, tool.id));
            return Ok(());
        }
        let (tab, payer, tool) = self.tabs.choose(&mut self.random).unwrap();
        let calls = self.random.random::<u64>() >> self.random.random_range(0..64);
        let owner = self.signer_of(self.world.tool(*tool).await.state.owner);
        match stage {
            1 => registry.top_up(payer, tab.id, amount, |_| Ok(())).await.map(drop),
            2 => {
                let claims = [tab.claim(amount, calls), tab.claim(Amount(u128::MAX), 1)];
                registry.claim(owner, &claims).await.map(drop)
            }
            _ => {
                registry.request_close(payer, tab.id).await?;
                registry.claim(owner, &[tab.last_claim(amount, calls)]).await?;
                registry.reclaim(payer, tab.id).await.map(drop)
            }
        }
    }

    /// Tries one operation on a random tool. The contract may refuse it.
    async fn operate(&mut self, operation: u32, step: u32) -> Result<(), Error> {
        // On the heap, since each future around this one would otherwise copy it on the stack.
        Box::pin(self.operate_unboxed(operation, step)).await
    }

    async fn operate_unboxed(&mut self, operation: u32, step: u32) -> Result<(), Error> {
        let World { registry, chain, .. } = self.world;
        let view = self.world.view().await;
        let tools = view.tools().await?;
        let tool: &ToolState = tools.choose(&mut self.random).unwrap();
        let (id, owner, other) = (tool.id, self.signer_of(tool.owner), self.anyone());
        let memo = Hash(self.random.random());

        match operation {
            0 => self.register(format!("tool {step}"), other.address()).await,
            1..=3 => registry.pay(other, tool, memo).await.map(drop),
            4 => {
                let change = Change { price: Some(self.price()), ..Change::default() };
                registry.change(owner, &self.world.tool(id).await, &change).await.map(drop)
            }
            5 => {
                let mut record = record(&format!("renamed {step}"));
                (record.price_per_call, record.creator_wallet) = (tool.price, tool.wallet);
                record.functions = vec![function(&format!("f{step}"), "")];
                registry.update(owner, &self.world.tool(id).await, &record).await.map(drop)
            }
            6 => {
                registry.pause(owner, id).await?;
                registry.heartbeat(owner, &[Beat { tool: id, free_calls: 1 }]).await?;
                if self.random.random_ratio(1, 4) {
                    Ok(())
                } else {
                    registry.resume(owner, id).await.map(drop)
                }
            }
            7 => {
                registry.set_operator(owner, id, Some(other.address())).await?;
                let beat = Beat { tool: id, free_calls: self.random.random() };
                registry.heartbeat(other, &[beat]).await.map(drop)
            }
            8 => {
                registry.offer_ownership(owner, id, Some(other.address())).await?;
                registry.accept_ownership(other, id, tool.revision, tool.wallet).await.map(drop)
            }
            9 => {
                let treasury = self.signer_of(view.info().await?.treasury);
                registry.offer_treasury(treasury, Some(other.address())).await?;
                registry.accept_treasury(other).await.map(drop)
            }
            10 => {
                self.world.node.advance_time(limits::DEFAULT_PERIOD_SECS * 2 / 3).await;
                let some = Vec::from_iter(tools.iter().step_by(2).map(|tool| tool.id));
                registry.sweep(other, &some).await.map(drop)
            }
            11 => registry.heartbeat(owner, &[Beat { tool: id, free_calls: 0 }]).await.map(drop),
            12 => {
                let credited = &tools[0];
                let beat = Beat { tool: credited.id, free_calls: 0 };
                registry.heartbeat(self.signer_of(credited.owner), &[beat]).await?;
                registry.pay(other, credited, memo).await?;
                let withdraw =
                    [&registry.address().0[..], &message("withdraw", other.address())].concat();
                chain.call_unchecked(other, self.relay, Amount::ZERO, &withdraw).await.map(drop)
            }
            13..=16 => {
                // The first tool is never deprecated, so a channel is all but sure to open.
                let tool = if self.tabs.is_empty() { &tools[0] } else { tool };
                self.use_channel(operation - 13, tool, other).await
            }
            _ if step > STEPS / 2 && id != tools[0].id => {
                registry.deprecate(owner, id).await.map(drop)
            }
            _ => self.register(format!("tool {step}"), self.relay).await,
        }
    }
}

/// Seals what `work` sends. Some blocks lose to an empty rival, and their transactions come again.
async fn forking<T>(
    world: &World,
    random: &mut StdRng,
    forks: &mut u32,
    work: impl Future<Output = T>,
) -> T {
    let (node, done) = (&world.node, Cell::new(false));
    let seal = async {
        let mut idle_looks = 0_u32;
        while !done.get() {
            if node.pooled().await == 0 {
                tokio::time::sleep(Duration::from_millis(10)).await;
                idle_looks += 1;
                // A pool that loses a transaction in a fork refuses it until the next block.
                if idle_looks.is_multiple_of(200) {
                    node.seal(true, None).await;
                }
            } else if random.random_ratio(1, 5) {
                let parent = world.chain.finalized().await.unwrap().hash;
                node.seal(false, None).await;
                node.seal(true, Some(parent)).await;
                *forks += 1;
            } else {
                node.seal(true, None).await;
            }
        }
    };
    let work = async {
        let result = work.await;
        done.set(true);
        result
    };
    tokio::join!(work, seal).0
}

#[tokio::test]
async fn ends_with_a_clean_audit() {
    let seed = seed(1);
    let (world, databases) = (World::with(&["--block-time", "manual"]).await, databases().await);
    let spawn = |index: usize| world.cli.spawn(&index_arguments(&databases[index], &[]));
    let mut processes = [spawn(0), spawn(1)];

    let relay = world.node.sealing(wallet_contract(&world, RELAYS)).await;
    let mut simulation =
        Simulation { world: &world, random: StdRng::seed_from_u64(seed), relay, tabs: Vec::new() };
    world.node.sealing(simulation.register("credited".into(), relay)).await.unwrap();

    let (mut faults, mut forks, mut kills) = (StdRng::seed_from_u64(!seed), 0, 0);
    for step in 0..STEPS {
        // Each kind comes once, and then any.
        let operation =
            if step < OPERATIONS { step } else { simulation.random.random_range(0..OPERATIONS) };
        let kill = faults
            .random_ratio(1, 4)
            .then(|| (faults.random_range(0..2), faults.random_range(0..300)));
        let kill = async {
            let Some((index, milliseconds)) = kill else { return };
            // The delay only varies the moment: any will do.
            tokio::time::sleep(Duration::from_millis(milliseconds)).await;
            let process: &mut Service = &mut processes[index];
            assert_not_stopped(process);
            process.kill().await;
            *process = spawn(index);
            kills += 1;
        };
        let work = forking(&world, &mut faults, &mut forks, simulation.operate(operation, step));
        match tokio::join!(work, kill).0 {
            Ok(()) | Err(Error::Refused(_)) => {}
            Err(error) => panic!("step {step}, operation {operation}: {error}"),
        }
    }
    assert!(forks > 0 && kills > 0);

    let kinds = assert_all_agree(&world, processes, &databases).await;
    assert_eq!(kinds.len(), 21, "a kind of event never came: {kinds:?}");
}

#[tokio::test]
async fn ends_with_a_clean_audit_while_finality_lags() {
    overlapping(World::lagging().await).await;
}

#[tokio::test]
async fn ends_with_a_clean_audit_while_blocks_are_replaced() {
    overlapping(World::reorganizing().await).await;
}

/// Each transaction waits for finality here, so several simulations run at once on the same tools.
async fn overlapping(world: World) {
    const LANES: [[u32; 3]; 8] = [
        [13, 14, 15],
        [13, 16, 1],
        [1, 4, 2],
        [2, 5, 3],
        [0, 6, 1],
        [12, 7, 11],
        [3, 8, 17],
        [9, 0, 2],
    ];
    let (world, seed, databases) = (&world, seed(1), databases().await);
    let spawn = |index: usize| world.cli.spawn(&index_arguments(&databases[index], &[]));
    let mut processes = [spawn(0), spawn(1)];

    let (relay, mut faults) = (wallet_contract(world, RELAYS).await, StdRng::seed_from_u64(seed));
    let mut lanes = LANES.map(|_| Simulation {
        world,
        random: StdRng::from_rng(&mut faults),
        relay,
        tabs: Vec::new(),
    });
    let first =
        lanes.iter_mut().zip(0..).map(|(lane, n)| lane.register(format!("first {n}"), relay));
    try_join_all(first).await.unwrap();

    let run = async |(mut lane, number): (Simulation<'_>, usize)| {
        let any = lane.random.random_range(0..OPERATIONS);
        for (operation, step) in LANES[number].into_iter().chain([any]).zip(4 * number as u32..) {
            match lane.operate(operation, step).await {
                Ok(()) | Err(Error::Refused(_)) => {}
                Err(error) => panic!("step {step}, operation {operation}: {error}"),
            }
        }
    };
    let (done, mut kills) = (Cell::new(false), 0);
    let work = async {
        join_all(lanes.into_iter().zip(0..).map(run)).await;
        done.set(true);
    };
    let kill = async {
        while !done.get() {
            // The delay only varies the moment: any will do.
            tokio::time::sleep(Duration::from_millis(faults.random_range(200..2500))).await;
            let index = faults.random_range(0..2);
            assert_not_stopped(&processes[index]);
            processes[index].kill().await;
            processes[index] = spawn(index);
            kills += 1;
        }
    };
    tokio::join!(work, kill);
    assert!(kills > 1);

    let kinds = assert_all_agree(world, processes, &databases).await;
    for kind in ["paid", "credited", "channel_opened"] {
        assert!(kinds.contains(kind), "no {kind} event came: {kinds:?}");
    }
}

/// Holds each index to the chain, and to the other. Returns the kinds of event in the log.
async fn assert_all_agree(
    world: &World,
    processes: [Service; 2],
    databases: &[Database; 2],
) -> BTreeSet<String> {
    let (mut served, mut kinds) = (Vec::new(), BTreeSet::new());
    for (process, database) in processes.into_iter().zip(databases) {
        let indexer = Indexer::serving(process).await;
        let events = indexer.catch_up(world).await["sequence"].as_u64().unwrap();
        indexer.assert_catches_up_to_a_clean_audit(world, database).await;

        let mut feed = indexer.feed("?after=0", None).await.unwrap();
        for sequence in 1..=events {
            let event = feed.next().await.unwrap();
            assert_eq!(event["sequence"], sequence);
            kinds.insert(event["kind"].as_str().unwrap().to_owned());
        }

        let lists = [
            "/v1/tools?status=any&sort=volume",
            "/v1/payments",
            "/v1/channels",
            "/v1/earnings",
            "/v1/earnings/daily",
        ];
        served.push(try_join_all(lists.map(|path| indexer.all(path))).await.unwrap());
    }
    assert_eq!(served[0], served[1], "the two databases answer alike");
    kinds
}
