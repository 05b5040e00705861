//! The transaction that charges calls. Every call in it waits for each trip to SQLite's thread, so
//! it all goes in one.

use std::collections::BTreeMap;

use sqlx::{Arguments, AssertSqlSafe, error::BoxDynError, sqlite::SqliteArguments};
use tokio::sync::oneshot;
use toolbooth_protocol::{Address, Amount, Hash, ToolId};

use super::{
    answers::Held,
    database::Database,
    debt::{Debt, DepositId},
    payment::PaymentId,
};
use crate::{
    clock::{day_of, unix_now},
    error::{Error, Result},
};

/// A script with more rows than this seldom comes again, so it is not kept prepared.
const CACHED_ROWS: usize = 8;

/// What is set aside for a call, and what pays for it.
#[derive(Clone, Copy)]
pub(super) struct Sale {
    pub(super) tool: ToolId,
    pub(super) price: Amount,
    /// `None` for a direct payment.
    pub(super) deposit: Option<DepositId>,
    pub(super) payer: Address,
    /// The room that is kept for its answer.
    pub(super) room: Held,
}

/// The number of calls for each tool, charge, and whether they were paid directly.
type Counts = BTreeMap<(ToolId, Amount, bool), u32>;

/// A successful call that waits to be written.
pub(super) struct Charge {
    pub(super) payment: PaymentId,
    pub(super) request: Hash,
    pub(super) answer: String,
    pub(super) sale: Sale,
    /// The sale's price, or less.
    pub(super) amount: Amount,
    /// Dropped if the write fails.
    pub(super) committed: oneshot::Sender<()>,
}

impl Database {
    /// Saves `calls`, of which there is at least one, and their `debts`: all or none.
    pub(super) async fn commit(&mut self, debts: &[Debt], calls: &[Charge]) -> Result {
        let rows = |row: &str, count: usize| vec![row; count].join(", ");
        let mut script = String::from("BEGIN IMMEDIATE; ");
        if !debts.is_empty() {
            script += &format!(
                "INSERT INTO debts VALUES {} ON CONFLICT DO UPDATE SET debt = excluded.debt; ",
                rows("(?, ?, 0, FALSE, ?)", debts.len())
            );
        }
        let mut counts = Counts::new();
        for Charge { sale, amount, .. } in calls {
            *counts.entry((sale.tool, *amount, sale.deposit.is_none())).or_default() += 1;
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
        let script = sqlx::query_with(AssertSqlSafe(script), values);
        let script = script.persistent(debts.len() + calls.len() <= CACHED_ROWS);
        let Err(error) = script.execute(&mut self.0).await else { return Ok(()) };
        // After some errors SQLite has rolled back by itself, and then this fails.
        let _ = sqlx::query("ROLLBACK").execute(&mut self.0).await;
        Err(Error::ledger(error))
    }
}

fn values(
    debts: &[Debt],
    counts: &Counts,
    calls: &[Charge],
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
    for Charge { payment, request, answer, .. } in calls {
        values.add(payment.source)?;
        values.add(&payment.memo.0[..])?;
        values.add(&request.0[..])?;
        values.add(i64::try_from(now)?)?;
        values.add(answer.as_str())?;
    }
    Ok(values)
}
