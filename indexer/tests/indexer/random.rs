//! No order of valid messages stops the indexer: it folds random runs of the contract's own rules.

use std::collections::BTreeSet;

use anyhow::Result;
use proptest::{collection::vec, prelude::*, strategy::ValueTree, test_runner::TestRunner};
use serde_json::{Value, json};
use toolbooth_client::{Batch, BlockRef, LoggedEvent};
use toolbooth_indexer::offline::replay_differences;
use toolbooth_protocol::{Amount, Hash};

use crate::{
    database::Database,
    fixture::Stack,
    model::{Book, Model, operation},
};

const RUNS: usize = 6;
const OPERATIONS: usize = 1_000;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_run_is_folded_to_the_contract_s_state_and_a_clean_audit() -> Result<()> {
    let (mut runner, mut kinds) = (TestRunner::new(toolbooth_seeded::cases(1)), BTreeSet::new());
    for run in 0..RUNS {
        let database = if run % 3 == 0 { Database::postgres().await? } else { Database::sqlite()? };
        let mut stack = Stack::start(&database).await?;
        let mut model = Model::new([1, 1_000_000_000_000][run % 2]);
        let steps = vec((operation(), prop::bool::weighted(0.03)), OPERATIONS);
        for (operation, ends_batch) in steps.new_tree(&mut runner).unwrap().current() {
            // The contract refuses many.
            model.apply(operation).ok();
            if ends_batch {
                kinds.extend(fold(&mut stack, &mut model).await?);
            }
        }
        kinds.extend(fold(&mut stack, &mut model).await?);
        model.wind_up().unwrap();
        fold(&mut stack, &mut model).await?;
        assert_eq!(replay_differences(&database.url).await?, [""; 0], "run {run}");
    }
    for kind in
        ["shortfall_recorded", "shortfall_paid", "rated", "cheque_total_deleted", "channel_removed"]
    {
        assert!(kinds.contains(kind), "no {kind} event came: {kinds:?}");
    }
    Ok(())
}

/// Commits the model's new events, holds what is served to its state, and gives their kinds.
async fn fold(stack: &mut Stack, model: &mut Model) -> Result<Vec<&'static str>> {
    let log = std::mem::take(&mut model.log);
    let Some((block, last)) = log.last() else { return Ok(Vec::new()) };
    let (through, now) = (BlockRef { number: block + 1, hash: Hash([1; 32]) }, last.timestamp);
    let kinds = log.iter().map(|(_, entry)| <&str>::from(&entry.event)).collect();
    let events = log.into_iter().map(|(block, entry)| LoggedEvent::new(block, None, entry));
    stack.writer.apply(&Batch::new(events.collect(), through, now, through.number)).await?;

    let expected = |book: &Book| {
        let state = book.record.chequebook;
        let held = |part| if book.is_reclaimed { Amount::ZERO } else { part };
        json!([held(state.balance), held(state.bond), state.claimed, book.record.unpaid])
    };
    let keys = ["balance", "bond", "claimed", "shortfalls"];
    let expected = Value::from_iter(model.books.iter().rev().map(expected));
    assert_eq!(stack.rows("/v1/chequebooks?limit=1000", &keys).await?, expected);
    for tool in &model.tools {
        let served = stack.tool(tool.id).await?;
        let served = json!([served["stats"]["volume"], served["invocation_count"]]);
        assert_eq!(served, json!([tool.volume, tool.invocation_count]));
    }
    Ok(kinds)
}
