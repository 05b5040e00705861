//! The tables are a function of the log, and the audit sees when they are not.

use anyhow::Result;
use rand::{Rng, SeedableRng, rngs::StdRng};
use toolbooth_indexer::offline::{Writer, replay_differences};
use toolbooth_protocol::{Address, Amount, Beat, Event, Listing, Status, ToolDefinition};

use crate::{database::Database, fixture::*};

on_both!(where_batches_end_makes_no_difference, damage_to_any_table_is_found);

/// The replay takes the whole log as one batch, and so checks every other way to cut it.
async fn where_batches_end_makes_no_difference(database: &Database) -> Result<()> {
    let mut random = StdRng::seed_from_u64(toolbooth_seeded::seed(20));
    let mut stack = Stack::start(database).await?;
    let mut tools: Vec<(ToolDefinition, u32)> = Vec::new();
    let mut volume = 0;

    for step in 0..1500 {
        let account = Address([random.random_range(1..6); 20]);
        if tools.is_empty() || random.random_ratio(1, 25) {
            let price = random.random_range(1..1u128 << 100);
            let record = priced(&step.to_string(), price, account);
            stack.log.register(account, &record);
            tools.push((record, 1));
        }
        let chosen = random.random_range(0..tools.len());
        let (record, revision) = &mut tools[chosen];
        let tool = record.tool_id;
        match random.random_range(0..13) {
            0 => {
                record.functions = vec![function(&format!("f{}", random.random_range(0..4)), "")];
                let listing = stack.log.listing(record);
                let spoilt = Listing { definition: Vec::new(), ..listing.clone() };
                *revision += 1;
                stack.log.relist(tool, *revision, if random.random() { listing } else { spoilt });
            }
            1 => stack
                .log
                .set_status(tool, if random.random() { Status::Paused } else { Status::Active }),
            2 => _ = stack.log.emit(Event::Heartbeat(Beat { tool, free_calls: random.random() })),
            3 => _ = stack.log.emit(Event::Credited { recipient: account, amount: Amount(step) }),
            5 => stack.log.rate(tool, account, random.random_range(1..=5)),
            4 => {
                stack.commit().await?;
                stack.log.now += random.random_range(0..40_000);
            }
            _ => {
                stack.log.pay(record, account);
                volume += record.price_per_call.0;
            }
        }
    }
    stack.commit().await?;

    assert_eq!(replay_differences(&database.url).await?, [""; 0]);
    let lists = [
        ("/v1/payments?limit=500", "amount"),
        ("/v1/earnings", "volume"),
        ("/v1/earnings/daily", "volume"),
        ("/v1/earnings?from=2030-01-01&limit=2", "volume"),
        ("/v1/earnings/tools?from=2030-01-01", "volume"),
        ("/v1/purchases?limit=50", "volume"),
    ];
    for (path, key) in lists {
        let amounts = stack.each(path, key).await?;
        assert_eq!(
            amounts.iter().flat_map(|text| text.parse::<u128>()).sum::<u128>(),
            volume,
            "{path}"
        );
    }
    Ok(())
}

async fn damage_to_any_table_is_found(database: &Database) -> Result<()> {
    let mut writer = Writer::open(&database.url, &deployment()).await?;
    assert_eq!(replay_differences(&database.url).await.unwrap_err().name(), "EmptyDatabase");
    let (mut log, mut tool) = (Log::new(), priced("tool", 100, ALICE));
    tool.functions = vec![function("f", "")];
    log.register(ALICE, &tool);
    log.pay(&tool, BOB);
    log.emit(Event::Credited { recipient: ALICE, amount: Amount(95) });
    log.open_channel(1, tool.tool_id, BOB, 500);
    log.rate(tool.tool_id, BOB, 2);
    writer.apply(&log.batch()).await?;

    let damage = [
        ("UPDATE tools SET payers = 7", "tools row 0: payers is 7, but the log gives 1"),
        ("UPDATE tools SET price = owner", "tools row 0: price"),
        ("UPDATE progress SET payments = 2", "progress row 1: payments"),
        ("UPDATE listings SET function_count = 0", "listings row 3: function_count"),
        ("UPDATE functions SET content = hash", "content"),
        ("DELETE FROM revisions", "revisions row 0 1 is missing"),
        ("INSERT INTO payers SELECT 5, payer FROM payers", "follows from no event"),
        ("UPDATE earnings SET creator_share = treasury_share WHERE day < 0", "creator_share"),
        ("UPDATE purchases SET stars = 5", "stars is 5, but the log gives 2"),
        ("UPDATE reputations SET star_volume = rated_volume", "reputations row 0: star_volume"),
        ("DELETE FROM tool_days", "tool_days row 0"),
        ("DELETE FROM credits", "credits row"),
        ("UPDATE channels SET claimed = deposit", "channels row 1: claimed"),
        ("DELETE FROM channels", "channels row 1 is missing"),
        ("UPDATE events SET payer = NULL", "events row 4: payer is null"),
        ("DELETE FROM events WHERE sequence = 4", "event 4 is missing"),
        (
            "UPDATE events SET data = (SELECT genesis FROM deployment) WHERE sequence = 1",
            "event 1 cannot be decoded",
        ),
    ];
    for (sql, finding) in damage {
        assert!(!replay_differences(&database.url).await?.join("\n").contains(finding), "{sql}");
        database.execute(sql).await?;
        assert_mentions(replay_differences(&database.url).await?.join("\n"), finding);
    }
    Ok(())
}
