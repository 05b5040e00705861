//! What happened on each day: sales, claims and fees.

use futures::TryStreamExt;
use sqlx::AssertSqlSafe;
use toolbooth_client::Receipt;
use toolbooth_protocol::{Amount, ToolId};

use super::{
    database::{Database, parsed},
    debt::Debt,
};
use crate::{
    clock::today,
    error::{Error, Result},
};

/// Calls of one tool at one price.
pub(crate) struct Sales {
    pub(crate) day: u32,
    pub(crate) tool: ToolId,
    pub(crate) price: Amount,
    pub(crate) is_direct: bool,
    pub(crate) calls: u64,
}

/// A state that a debt was first seen in on `day`.
pub(crate) struct Claimed {
    /// Its deposit's source, and its tool.
    pub(crate) debt: (Option<i64>, ToolId),
    pub(crate) total: Amount,
    pub(crate) is_closed: bool,
    pub(crate) day: u32,
}

/// One tool's share of some fees.
pub(crate) type Fee = (ToolId, Amount);

/// The ledger at one moment.
pub(crate) struct History {
    pub(crate) debts: Vec<Debt>,
    pub(crate) sales: Vec<Sales>,
    pub(crate) all_direct: Vec<Sales>,
    pub(crate) claims: Vec<Claimed>,
    pub(crate) fees: Vec<(u32, Fee)>,
}

/// Shares what `receipts` cost evenly among `tools`. The first bears what does not divide.
pub(crate) fn shares(receipts: &[Receipt], tools: &[ToolId]) -> Vec<Fee> {
    let costs = receipts.iter().flat_map(|receipt| [receipt.fee.0, receipt.new_accounts.0]);
    let (total, count) = (costs.fold(0, u128::saturating_add), tools.len() as u128);
    let share = |(index, tool): (usize, &ToolId)| {
        (*tool, Amount(total / count + if index == 0 { total % count } else { 0 }))
    };
    tools.iter().enumerate().map(share).filter(|(_, share)| !share.is_zero()).collect()
}

impl Database {
    pub(crate) async fn note_fees(&mut self, fees: &[Fee]) -> Result {
        if fees.is_empty() {
            return Ok(());
        }
        let sql = format!("INSERT INTO fees VALUES {}", vec!["(?, ?, ?)"; fees.len()].join(", "));
        let insert = fees.iter().fold(sqlx::query(AssertSqlSafe(sql)), |insert, (tool, amount)| {
            insert.bind(today()).bind(tool.to_string()).bind(amount.to_string())
        });
        insert.persistent(false).execute(&mut self.0).await.map(drop).map_err(Error::ledger)
    }

    /// Reads everything in one transaction, so that calls under way cannot set its parts apart.
    pub(crate) async fn history(&mut self) -> Result<History> {
        sqlx::query("BEGIN").execute(&mut self.0).await.map_err(Error::ledger)?;
        let history = History {
            debts: self.debts(0).await?,
            sales: self.sales("SELECT day, tool, price, direct, calls FROM sales").await?,
            all_direct: self.direct_sales().await?,
            claims: self.claims().await?,
            fees: self.fees().await?,
        };
        sqlx::query("COMMIT").execute(&mut self.0).await.map_err(Error::ledger)?;
        Ok(history)
    }

    /// Every direct payment that has bought a call, on day 0.
    pub(crate) async fn direct_sales(&mut self) -> Result<Vec<Sales>> {
        let select = "SELECT 0, payment ->> 'tool', payment ->> 'amount', TRUE, count(*) \
                      FROM payments JOIN calls ON source = -sequence GROUP BY 2, 3";
        self.sales(select).await
    }

    async fn sales(&mut self, select: &'static str) -> Result<Vec<Sales>> {
        let rows = sqlx::query_as(select).fetch(&mut self.0).map_err(Error::ledger);
        let read =
            async |(day, tool, price, is_direct, calls): (u32, String, String, bool, u64)| {
                Ok(Sales { day, tool: parsed(&tool)?, price: parsed(&price)?, is_direct, calls })
            };
        rows.and_then(read).try_collect().await
    }

    async fn claims(&mut self) -> Result<Vec<Claimed>> {
        let select = "SELECT source, tool, total, closed, day FROM debt_claims";
        let rows = sqlx::query_as(select).fetch(&mut self.0);
        let read =
            async |(source, tool, total, is_closed, day): (i64, String, String, bool, u32)| {
                Ok(Claimed {
                    debt: (Some(source), parsed(&tool)?),
                    total: parsed(&total)?,
                    is_closed,
                    day,
                })
            };
        rows.map_err(Error::ledger).and_then(read).try_collect().await
    }

    async fn fees(&mut self) -> Result<Vec<(u32, Fee)>> {
        let rows = sqlx::query_as("SELECT day, tool, amount FROM fees").fetch(&mut self.0);
        let read = async |(day, tool, amount): (u32, String, String)| {
            Ok((day, (parsed(&tool)?, parsed(&amount)?)))
        };
        rows.map_err(Error::ledger).and_then(read).try_collect().await
    }
}
