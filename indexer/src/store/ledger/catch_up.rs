//! Fills the tables that a migration has added, from the payments in the log.

use super::{purchases::Purchases, sales::Sales, tool_days::ToolDays};
use crate::{
    error::Result,
    store::{Connection, EventRow, Sql, Table},
};

const EVENTS_PER_READ: u32 = 4096;

/// It must run in a transaction, so that a database with any purchase has them all.
pub(in crate::store) async fn catch_up(connection: &mut Connection) -> Result {
    if !Sql::new("SELECT tool FROM purchases LIMIT 1").rows(connection).await?.is_empty() {
        return Ok(());
    }
    // Release 3 has booked the sales already, with more than the log holds.
    let last = Sql::new("SELECT sequence FROM sales ORDER BY sequence DESC LIMIT 1");
    let last = last.rows(connection).await?.pop().map(|row| row.get::<u64>("sequence"));
    let (booked, mut after) = (last.transpose()?.unwrap_or(0), 0u64);
    loop {
        let select = "SELECT events.*, (SELECT owner FROM revisions \
                WHERE revisions.tool = events.tool AND revisions.sequence < events.sequence \
                ORDER BY revision DESC LIMIT 1) AS owner \
            FROM events WHERE payer IS NOT NULL AND sequence > ? ORDER BY sequence LIMIT ?";
        let rows = Sql::new(select).bind(after).bind(EVENTS_PER_READ).rows(connection).await?;
        if rows.is_empty() {
            return Ok(());
        }
        let (mut sales, mut days, mut purchases) = <(Sales, ToolDays, Purchases)>::default();
        for row in rows {
            let (owner, row) = (row.get("owner")?, EventRow::read(&row)?);
            let event = row.event()?;
            if row.sequence > booked {
                sales.book(&row, &event, None);
            }
            days.book(&row, &event, owner);
            purchases.book(&row, &event);
            after = row.sequence;
        }
        sales.save(connection).await?;
        days.save(connection).await?;
        purchases.save(connection).await?;
    }
}
