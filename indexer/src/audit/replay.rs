//! The database against its own log, which covers what contract state cannot: history and sums.

use toolbooth_client::{Batch, BlockRef, LoggedEvent};
use toolbooth_protocol::SequencedEvent;

use super::{Differences, compare::compare_table};
use crate::{
    error::{Error, Result},
    store::{
        ChannelRow, ChequeTotalRow, ChequebookRow, Connection, CreditRow, EarningsRow, EventRow,
        ForfeitsRow, FunctionsRow, Head, ListingRow, PayerRow, Progress, PurchaseRow,
        ReputationRow, RevisionRow, SaleRow, ShortfallRow, Sql, Store, ToolDayRow, ToolEarningsRow,
        ToolRow, Writer,
    },
};

const EVENTS_PER_BATCH: u32 = 4096;

pub(super) async fn compare(
    snapshot: &mut Connection,
    head: &Head,
    differences: &mut Differences,
) -> Result {
    let folder = tempfile::tempdir().map_err(Error::file(std::env::temp_dir()))?;
    let store = Store::open(&folder.path().join("replay.sqlite").to_string_lossy(), true).await?;

    if differences.note(replay(snapshot, head, &store).await)?.is_some() {
        let expected = &mut store.read().await?;
        compare_table::<Progress>(snapshot, expected, differences).await?;
        compare_table::<EventRow>(snapshot, expected, differences).await?;
        compare_table::<ToolRow>(snapshot, expected, differences).await?;
        compare_table::<ListingRow>(snapshot, expected, differences).await?;
        compare_table::<FunctionsRow>(snapshot, expected, differences).await?;
        compare_table::<RevisionRow>(snapshot, expected, differences).await?;
        compare_table::<PayerRow>(snapshot, expected, differences).await?;
        compare_table::<EarningsRow>(snapshot, expected, differences).await?;
        compare_table::<CreditRow>(snapshot, expected, differences).await?;
        if snapshot.has_channels().await? {
            compare_table::<ChannelRow>(snapshot, expected, differences).await?;
        }
        if snapshot.has_chequebooks().await? {
            compare_table::<ChequebookRow>(snapshot, expected, differences).await?;
            compare_table::<ChequeTotalRow>(snapshot, expected, differences).await?;
            compare_table::<ForfeitsRow>(snapshot, expected, differences).await?;
        }
        if snapshot.has_sales().await? {
            compare_table::<SaleRow>(snapshot, expected, differences).await?;
            compare_table::<ToolEarningsRow>(snapshot, expected, differences).await?;
        }
        if snapshot.has_ratings().await? {
            compare_table::<ShortfallRow>(snapshot, expected, differences).await?;
            compare_table::<ToolDayRow>(snapshot, expected, differences).await?;
            compare_table::<PurchaseRow>(snapshot, expected, differences).await?;
            compare_table::<ReputationRow>(snapshot, expected, differences).await?;
        }
    }
    store.close().await;
    Ok(())
}

async fn replay(snapshot: &mut Connection, head: &Head, into: &Store) -> Result {
    let mut writer = Writer::take(into, &head.deployment, true).await?.ok_or(Error::LockLost)?;
    let Progress { block, block_hash, chain_time, finalized_block, .. } = head.progress;
    let through = BlockRef { number: block, hash: block_hash };
    loop {
        let select = Sql::new("SELECT * FROM events WHERE sequence > ? ORDER BY sequence LIMIT ?");
        let rows =
            select.bind(writer.cursor().sequence).bind(EVENTS_PER_BATCH).all(snapshot).await?;
        let events = rows.iter().map(logged).collect::<Result<_>>()?;
        writer.apply(&Batch::new(events, through, chain_time, finalized_block)).await?;
        if rows.is_empty() {
            return Ok(());
        }
    }
}

fn logged(row: &EventRow) -> Result<LoggedEvent> {
    let (sequence, timestamp) = (row.sequence, row.occurred_at);
    let entry = SequencedEvent { sequence, previous_block: 0, timestamp, event: row.event()? };
    Ok(LoggedEvent::new(row.block, row.transaction_hash, entry))
}
