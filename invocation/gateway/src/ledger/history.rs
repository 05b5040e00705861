//! What happened on each day: sales, claims and fees.

use toolbooth_client::{Receipt, Registry};
use toolbooth_protocol::{Amount, ToolId};

use super::debt::Debt;
use crate::{
    clock::today,
    database::{Database, integer, parsed, values},
    error::Result,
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
pub(crate) struct Fee {
    pub(crate) tool: ToolId,
    /// In the chain's token.
    pub(crate) tokens: Amount,
    /// In the registry's currency. Earlier releases did not note it.
    pub(crate) worth: Option<Amount>,
}

/// The ledger at one moment.
pub(crate) struct History {
    pub(crate) debts: Vec<Debt>,
    pub(crate) sales: Vec<Sales>,
    pub(crate) all_direct: Vec<Sales>,
    pub(crate) claims: Vec<Claimed>,
    pub(crate) fees: Vec<(u32, Fee)>,
}

/// Shares what `receipts` cost evenly among `tools`. The first bears what does not divide.
pub(crate) async fn fees(registry: &Registry, receipts: &[Receipt], tools: &[ToolId]) -> Vec<Fee> {
    let (mut tokens, mut worth) = (0u128, 0u128);
    for receipt in receipts {
        tokens = tokens.saturating_add(receipt.fee.0).saturating_add(receipt.new_accounts.0);
        let (in_asset, in_tokens) = match receipt.in_asset {
            Some(paid) => (paid.fee.0, receipt.new_accounts.0),
            None => (0, receipt.fee.0.saturating_add(receipt.new_accounts.0)),
        };
        let quote = match in_tokens {
            0 => None,
            _ => registry.in_currency(Amount(in_tokens)).await.ok().flatten(),
        };
        worth = worth.saturating_add(in_asset).saturating_add(quote.unwrap_or_default().0);
    }
    let count = tools.len() as u128;
    let share = |total: u128, unit: Amount, index: usize| {
        let each = Amount(total / count).round_down(unit);
        if index == 0 { Amount(total - each.0 * (count - 1)) } else { each }
    };
    let unit = if registry.asset().is_some() { registry.unit() } else { Amount::ATTO };
    let fee = |(index, tool): (usize, &ToolId)| Fee {
        tool: *tool,
        tokens: share(tokens, Amount::ATTO, index),
        worth: Some(share(worth, unit, index)),
    };
    tools.iter().enumerate().map(fee).filter(|fee| !fee.tokens.is_zero()).collect()
}

impl Database {
    pub(crate) async fn note_fees(&mut self, fees: &[Fee]) -> Result {
        let row = |it: &Fee| values![today(), it.tool, it.tokens, it.worth.unwrap_or_default()];
        self.insert("fees", fees.iter().map(row).collect(), "").await
    }

    /// Reads everything in one transaction, so that calls under way cannot set its parts apart.
    pub(crate) async fn history(&mut self) -> Result<History> {
        self.begin_reading().await?;
        let history = History {
            debts: self.debts(0).await?,
            sales: self.sales("SELECT day, tool, price, direct, calls FROM sales").await?,
            all_direct: self.direct_sales().await?,
            claims: self.claims().await?,
            fees: self.fees().await?,
        };
        self.commit().await.map(|()| history)
    }

    /// Every direct payment that has bought a call, on day 0.
    pub(crate) async fn direct_sales(&mut self) -> Result<Vec<Sales>> {
        let select = "SELECT CAST(0 AS BIGINT), payment::json ->> 'tool', \
                      payment::json ->> 'amount', CAST(1 AS BIGINT), count(*) \
                      FROM payments JOIN calls ON source = -sequence GROUP BY 2, 3";
        self.sales(select).await
    }

    async fn sales(&mut self, select: &str) -> Result<Vec<Sales>> {
        let read = |(day, tool, price, direct, calls): (i64, String, String, i64, i64)| {
            let (day, is_direct, calls) = (integer(day)?, direct != 0, integer(calls)?);
            Ok(Sales { day, tool: parsed(&tool)?, price: parsed(&price)?, is_direct, calls })
        };
        self.rows(select, values![]).await?.into_iter().map(read).collect()
    }

    async fn claims(&mut self) -> Result<Vec<Claimed>> {
        let select = "SELECT source, tool, total, closed, day FROM debt_claims";
        let read = |(source, tool, total, closed, day): (i64, String, String, i64, i64)| {
            let (debt, total) = ((Some(source), parsed(&tool)?), parsed(&total)?);
            Ok(Claimed { debt, total, is_closed: closed != 0, day: integer(day)? })
        };
        self.rows(select, values![]).await?.into_iter().map(read).collect()
    }

    async fn fees(&mut self) -> Result<Vec<(u32, Fee)>> {
        let select = "SELECT day, tool, amount, worth FROM fees";
        let read = |(day, tool, tokens, worth): (i64, String, String, Option<String>)| {
            let worth = worth.as_deref().map(parsed).transpose()?;
            Ok((integer(day)?, Fee { tool: parsed(&tool)?, tokens: parsed(&tokens)?, worth }))
        };
        self.rows(select, values![]).await?.into_iter().map(read).collect()
    }
}
