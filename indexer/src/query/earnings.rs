//! Where the money went: to each creator, on each day, and to the treasury.

use alloy_primitives::U256;
use async_graphql::{InputObject, SimpleObject};
use serde::{Deserialize, Serialize};
use toolbooth_protocol::{Address, MARKETPLACE_COMMISSION_BPS};
use utoipa::{IntoParams, ToSchema};

use super::{
    Answer, Page, Paging, Queries, QueryError, calendar,
    input::{address, cut, given},
    record::text,
};
use crate::store::{Cell, CreditRow, EarningsRow, ForfeitsRow, Sql};

const CREATORS: &str = "creators";
const DAYS: &str = "days";

/// Which creators.
#[derive(Debug, Default, Deserialize, IntoParams, InputObject)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct CreatorFilter {
    /// A payout wallet, in SS58 or 0x.
    pub(crate) wallet: Option<String>,
}

/// Which days, and whose.
#[derive(Debug, Default, Deserialize, IntoParams, InputObject)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct DayFilter {
    /// A payout wallet, in SS58 or 0x. Without it, all creators are summed.
    pub(crate) wallet: Option<String>,
    /// The first UTC day, as YYYY-MM-DD.
    pub(crate) from: Option<String>,
    /// The last.
    pub(crate) to: Option<String>,
}

/// The sums of some payments, as decimal strings of atto-tokens.
#[derive(Serialize, ToSchema, SimpleObject)]
pub(crate) struct Sums {
    pub(crate) payments: u64,
    /// The two shares together.
    pub(crate) volume: String,
    pub(crate) creator_share: String,
    pub(crate) treasury_share: String,
}

/// All that one payout wallet has earned.
#[derive(Serialize, ToSchema, SimpleObject)]
pub(crate) struct CreatorEarnings {
    pub(crate) wallet: String,
    #[serde(flatten)]
    #[graphql(flatten)]
    pub(crate) sums: Sums,
    /// Failed payouts that wait for it in the contract.
    pub(crate) credit: String,
}

/// The payments of one UTC day.
#[derive(Serialize, ToSchema, SimpleObject)]
pub(crate) struct DailyEarnings {
    /// YYYY-MM-DD.
    pub(crate) day: String,
    #[serde(flatten)]
    #[graphql(flatten)]
    pub(crate) sums: Sums,
}

/// The treasury, and the sums of all payments ever made.
#[derive(Serialize, ToSchema, SimpleObject)]
pub(crate) struct Treasury {
    /// Who receives the commission now.
    pub(crate) treasury: Option<String>,
    /// Who may accept that role.
    pub(crate) offered_to: Option<String>,
    pub(crate) commission_bps: u16,
    #[serde(flatten)]
    #[graphql(flatten)]
    pub(crate) sums: Sums,
    /// Failed payouts, anyone's, that wait in the contract.
    pub(crate) credits: String,
    /// The bonds of chequebooks that bounced, which it got beside the commission.
    pub(crate) forfeited: String,
}

impl Sums {
    pub(super) fn new(payments: u64, creator_share: U256, treasury_share: U256) -> Self {
        Self {
            payments,
            volume: creator_share.saturating_add(treasury_share).to_string(),
            creator_share: creator_share.to_string(),
            treasury_share: treasury_share.to_string(),
        }
    }

    fn of(row: &EarningsRow) -> Self {
        Self::new(row.payments, row.creator_share, row.treasury_share)
    }
}

impl Queries {
    /// Highest earnings first.
    pub(crate) async fn earnings(
        &self,
        filter: &CreatorFilter,
        paging: &Paging,
    ) -> Answer<Page<CreatorEarnings>> {
        let limit = paging.limit()?;
        let mut select = Sql::new("SELECT * FROM earnings WHERE day = -1")
            .filter(" AND wallet = ?", address("wallet", &filter.wallet)?);
        if let Some((share, wallet)) = paging.after::<([u8; 32], Address)>(CREATORS)? {
            select = select.push(" AND (creator_share, wallet) < (?, ?)");
            select = select.bind_cells([Cell::Bytes(Some(share.into()))]).bind(wallet);
        }
        let select =
            select.push(" ORDER BY creator_share DESC, wallet DESC LIMIT ?").bind(limit + 1);
        let (mut connection, _) = self.open().await?;
        let mut rows: Vec<EarningsRow> = select.all(&mut connection).await?;
        let key = |row: &EarningsRow| (row.creator_share.to_be_bytes::<32>(), row.wallet);
        let next_cursor = cut(&mut rows, limit, CREATORS, key);

        let wallets: Vec<Address> = rows.iter().map(|row| row.wallet).collect();
        let credits: Vec<CreditRow> = connection.find("recipient", &wallets).await?;
        let creator = |row: &EarningsRow| {
            let credit = credits.iter().find(|credit| credit.recipient == row.wallet);
            let credit = credit.map_or(U256::ZERO, |credit| credit.amount).to_string();
            CreatorEarnings { wallet: row.wallet.to_string(), sums: Sums::of(row), credit }
        };
        Ok(Page { items: rows.iter().map(creator).collect(), next_cursor })
    }

    /// Latest first. A day without payments is left out.
    pub(crate) async fn daily_earnings(
        &self,
        filter: &DayFilter,
        paging: &Paging,
    ) -> Answer<Page<DailyEarnings>> {
        let day = |parameter, value| {
            let malformed = || QueryError::invalid(parameter, "expected a day, as YYYY-MM-DD");
            given(value).map(|text| calendar::parse_date(text).ok_or_else(malformed)).transpose()
        };
        let (limit, wallet) = (paging.limit()?, address("wallet", &filter.wallet)?);
        if wallet == Some(EarningsRow::ALL_CREATORS) {
            return Ok(Page { items: Vec::new(), next_cursor: None });
        }
        let select = Sql::new("SELECT * FROM earnings WHERE day >= 0 AND wallet = ?")
            .bind(wallet.unwrap_or(EarningsRow::ALL_CREATORS))
            .filter(" AND day >= ?", day("from", &filter.from)?)
            .filter(" AND day <= ?", day("to", &filter.to)?)
            .filter(" AND day < ?", paging.after::<i64>(DAYS)?)
            .push(" ORDER BY day DESC LIMIT ?")
            .bind(limit + 1);
        let mut rows: Vec<EarningsRow> = select.all(&mut self.open().await?.0).await?;

        let next_cursor = cut(&mut rows, limit, DAYS, |row| row.day);
        let daily =
            |row: &EarningsRow| DailyEarnings { day: calendar::date(row.day), sums: Sums::of(row) };
        Ok(Page { items: rows.iter().map(daily).collect(), next_cursor })
    }

    pub(crate) async fn treasury(&self) -> Answer<Treasury> {
        let (mut connection, head) = self.open().await?;
        let (totals, forfeits) = (head.progress, ForfeitsRow::load(&mut connection).await?);
        let creator_share = totals.volume.saturating_sub(totals.commission);
        Ok(Treasury {
            treasury: text(totals.treasury),
            offered_to: text(totals.treasury_offered_to),
            commission_bps: MARKETPLACE_COMMISSION_BPS,
            sums: Sums::new(totals.payments, creator_share, totals.commission),
            credits: totals.credits.to_string(),
            forfeited: forfeits.total.to_string(),
        })
    }
}
