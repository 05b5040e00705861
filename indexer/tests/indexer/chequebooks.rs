//! Bounces and shortfalls.

use anyhow::Result;
use serde_json::json;
use toolbooth_indexer::offline::replay_differences;
use toolbooth_protocol::{
    Amount, ChequeSettlement, ChequebookId, Event, Hash, Revision, Shortfall, ToolDefinition,
};

use crate::{database::Database, fixture::*};

on_both!(shortfalls_are_replaced_and_count_once_paid, in_version_3_a_bounce_forfeits_the_bond);

const BOOK: ChequebookId = ChequebookId(1);

fn settlement(tool: &ToolDefinition, calls: u32) -> ChequeSettlement {
    ChequeSettlement { chequebook: BOOK, calls, payment: payment(tool, BOB, calls) }
}

fn bounce(log: &mut Log, tool: &ToolDefinition, calls: u32) {
    let (tool, amount) = (tool.tool_id, settlement(tool, calls).payment.amount);
    log.emit(Event::Bounced { chequebook: BOOK, tool, shortfall: amount, bond: Amount::ZERO });
    let (revision, calls, memo) = (Revision::FIRST, calls.into(), Hash([1; 32]));
    let shortfall = Shortfall { tool, amount, revision, calls, memo };
    log.emit(Event::ShortfallRecorded { chequebook: BOOK, shortfall });
}

async fn shortfalls_are_replaced_and_count_once_paid(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let [mut first, mut late] = ["first", "late"].map(|name| priced(name, 100, ALICE));
    (first.tool_id.0[0], late.tool_id.0[0]) = (1, 2);
    stack.log.register(ALICE, &first);
    stack.log.register(ALICE, &late);
    stack.log.open_chequebook(1, BOB);
    stack.log.emit(Event::ChequeClaimed(settlement(&first, 4)));
    let bounced = stack.log.sequence;
    bounce(&mut stack.log, &first, 1);
    stack.commit().await?;
    stack.log.now += 10;
    bounce(&mut stack.log, &first, 2);
    bounce(&mut stack.log, &late, 3);
    stack.log.rate(late.tool_id, BOB, 2);
    stack.commit().await?;

    let keys = ["balance", "bond", "claimed", "shortfalls", "forfeited", "bounced_at", "refund"];
    let book = async |stack: &Stack| stack.rows("/v1/chequebooks", &keys).await;
    let totals = async |stack: &Stack| {
        stack.rows("/v1/chequebooks/1/tools", &["claimed", "calls", "shortfall"]).await
    };
    assert_eq!(book(&stack).await?, json!([["0", "100", "400", 2, "0", START, null]]));
    assert_eq!(totals(&stack).await?, json!([["400", 4, "200"], ["0", 0, "300"]]));
    assert_eq!(stack.tool(late.tool_id).await?["rating"]["raters"], 0, "a debt is no payment");
    let mut feed = stack.feed(&format!("?after={bounced}"), None).await?;
    for kind in ["bounced", "shortfall_recorded"] {
        let it = feed.next().await?;
        let found =
            json!([it["kind"], it["chequebook_id"], it["payer"], it["tool_id"], it["shortfall"]]);
        assert_eq!(found, json!([kind, 1, BOB, first.tool_id, "100"]));
    }

    // While it closes, one is paid and comes back in the same batch.
    stack.log.emit(Event::ChequebookCloseRequested { chequebook: BOOK });
    stack.log.emit(Event::ShortfallPaid(settlement(&first, 2)));
    stack.log.emit(Event::ShortfallPaid(settlement(&late, 3)));
    bounce(&mut stack.log, &first, 1);
    stack.commit().await?;
    assert_eq!(totals(&stack).await?, json!([["600", 6, "100"], ["300", 3, "0"]]));
    assert_eq!(stack.tool(late.tool_id).await?["rating"]["volume"], "300");

    stack.log.emit(Event::ShortfallPaid(settlement(&first, 1)));
    stack.log.emit(Event::ChequebookReclaimed { chequebook: BOOK, refund: Amount(100) });
    stack.log.emit(Event::ChequeTotalDeleted { chequebook: BOOK, tool: late.tool_id });
    stack.commit().await?;
    assert_eq!(book(&stack).await?, json!([["0", "0", "1000", 0, "0", START, "100"]]));
    let expected = json!([["100", 1, 1], ["300", 3, 1], ["200", 2, 1], ["400", 4, 1]]);
    assert_eq!(stack.rows("/v1/payments", &["amount", "calls", "chequebook_id"]).await?, expected);
    let treasury = stack.get("/v1/treasury").await?;
    assert_eq!(json!([treasury["treasury_share"], treasury["forfeited"]]), json!(["50", "0"]));
    assert_eq!(replay_differences(&database.url).await?, [""; 0]);
    Ok(())
}

async fn in_version_3_a_bounce_forfeits_the_bond(database: &Database) -> Result<()> {
    let (mut stack, record) = (Stack::start(database).await?, priced("tool", 100, ALICE));
    let tool = stack.log.register(ALICE, &record);
    stack.log.open_chequebook(1, BOB);
    stack.log.emit(Event::ChequeClaimed(settlement(&record, 4)));
    let (shortfall, bond) = (Amount(100), Amount(100));
    stack.log.emit(Event::Bounced { chequebook: BOOK, tool, shortfall, bond });
    stack.commit().await?;

    let keys = ["bond", "forfeited", "shortfalls"];
    assert_eq!(stack.rows("/v1/chequebooks", &keys).await?, json!([["0", "100", 0]]));
    assert_eq!(stack.get("/v1/treasury").await?["forfeited"], "100");

    stack.log.emit(Event::ShortfallPaid(settlement(&record, 1)));
    assert_mentions(stack.commit().await.unwrap_err(), "its tool's shortfall");
    Ok(())
}
