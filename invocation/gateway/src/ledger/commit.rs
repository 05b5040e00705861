//! The transaction that charges calls in SQLite. Every call in it waits for each trip to SQLite's
//! thread, so it all goes in one.

use std::collections::BTreeMap;

use sqlx::{Arguments, error::BoxDynError, sqlite::SqliteArguments};
use tokio::sync::mpsc;
use toolbooth_protocol::{Amount, ToolId};

use super::{
    debt::Debt,
    hold::{Charge, GROUP, Request, sales},
    live::Ledger,
};
use crate::{
    clock::{day_of, unix_now},
    database::Database,
    error::{Error, Result},
};

/// A script with more rows than this seldom comes again, so it is not kept prepared.
const CACHED_ROWS: usize = 8;

impl Ledger {
    /// Writes all waiting charges in one transaction, so that parallel calls share a disk sync.
    pub(super) async fn keep_committing(&self, mut waiting: mpsc::UnboundedReceiver<Request>) {
        let mut requests = Vec::new();
        while waiting.recv_many(&mut requests, GROUP).await > 0 {
            // Calls that are about to end join in, which costs an idle gateway nothing.
            tokio::task::yield_now().await;
            let later = std::iter::from_fn(|| waiting.try_recv().ok());
            let group = requests.drain(..).chain(later).take(GROUP).filter_map(|it| match it {
                Request::Charge(charge) => Some(charge),
                _ => None,
            });
            let group = Vec::from_iter(group);
            // Before the write, since one that fails can still reach the disk.
            group.iter().for_each(|charge| self.spent.add(&charge.hold.payment.memo.0));
            let (mut db, charges) = (self.for_writing().await, Vec::from_iter(&group));
            let committed = commit(&mut db, &self.with_charges(&charges, &[]), &charges).await;
            let is_saved = committed.is_ok();
            self.note_failure(committed);
            for charge in group {
                self.end_call(&charge.hold, is_saved.then_some(charge.amount));
                self.settle(charge, is_saved);
            }
        }
    }
}

/// Saves `calls`, of which there is at least one, and their `debts`: all or none.
async fn commit(db: &mut Database, debts: &[Debt], calls: &[&Charge]) -> Result {
    let rows = |row: &str, count: usize| vec![row; count].join(", ");
    let (mut script, counts) = (String::from("BEGIN IMMEDIATE; "), sales(calls));
    if !debts.is_empty() {
        script += &format!(
            "INSERT INTO debts VALUES {} ON CONFLICT DO UPDATE SET debt = excluded.debt; ",
            rows("(?, ?, 0, FALSE, ?)", debts.len())
        );
    }
    script += &format!(
        "INSERT INTO sales VALUES {} ON CONFLICT DO UPDATE SET calls = calls + excluded.calls; ",
        rows("(?, ?, ?, ?, ?)", counts.len())
    );
    script += &format!(
        "INSERT INTO calls (source, memo, request, charged_at, answer) VALUES {}; COMMIT",
        rows("(?, ?, ?, ?, ?)", calls.len())
    );
    let values = values(debts, &counts, calls).map_err(Error::ledger)?;
    db.on_sqlite(script, values, debts.len() + calls.len() <= CACHED_ROWS).await.map(drop)
}

fn values(
    debts: &[Debt],
    counts: &BTreeMap<(ToolId, Amount, bool), u32>,
    calls: &[&Charge],
) -> Result<SqliteArguments, BoxDynError> {
    let (mut values, now) = (SqliteArguments::default(), unix_now());
    for debt in debts {
        values.add(debt.deposit.source())?;
        values.add(debt.tool.to_string())?;
        values.add(serde_json::to_string(debt)?)?;
    }
    for ((tool, price, is_direct), calls) in counts {
        values.add(day_of(now))?;
        values.add(tool.to_string())?;
        values.add(price.to_string())?;
        values.add(is_direct)?;
        values.add(calls)?;
    }
    for Charge { hold, request, answer, .. } in calls {
        values.add(hold.payment.source)?;
        values.add(&hold.payment.memo.0[..])?;
        values.add(&request.0[..])?;
        values.add(i64::try_from(now)?)?;
        values.add(answer.as_str())?;
    }
    Ok(values)
}
