//! Where the money went: to each creator, on each day, and to the treasury.

use alloy_primitives::U256;
use async_graphql::SimpleObject;
use serde::Serialize;
use toolbooth_protocol::{Address, MARKETPLACE_COMMISSION_BPS};
use utoipa::ToSchema;

use super::{
    Answer, CreatorFilter, DayFilter, Page, Paging, Queries, Sums, calendar,
    input::cut,
    record::text,
    sums::{Total, ranked},
};
use crate::store::{CreditRow, EarningsRow, ForfeitsRow, Sql};

const CREATORS: &str = "creators";
const DAYS: &str = "days";

/// What one payout wallet has earned.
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
    /// The bonds that it got beside the commission, which only contract version 3 forfeits.
    pub(crate) forfeited: String,
}

pub(super) fn total(row: &EarningsRow) -> Total {
    Total::new(row.payments, row.creator_share, row.treasury_share)
}

impl Queries {
    /// Highest earnings first.
    pub(crate) async fn earnings(
        &self,
        filter: &CreatorFilter,
        paging: &Paging,
    ) -> Answer<Page<CreatorEarnings>> {
        let (limit, after) = (paging.limit()?, paging.after::<([u8; 32], Address)>(CREATORS)?);
        let connection = &mut self.open().await?.0;
        let scope = filter.read(connection).await?;
        let mut totals = if scope.is_broad() {
            let mut select = Sql::new("SELECT * FROM earnings WHERE day = -1")
                .filter(" AND wallet = ?", scope.wallet);
            if let Some((share, wallet)) = after {
                select = select.push(" AND (creator_share, wallet) < (?, ?)");
                select = select.bind(share.to_vec()).bind(wallet);
            }
            let select = select.push(" ORDER BY creator_share DESC, wallet DESC LIMIT ?");
            let rows: Vec<EarningsRow> = select.bind(limit + 1).all(connection).await?;
            Vec::from_iter(rows.iter().map(|row| (row.wallet, total(row))))
        } else {
            ranked(scope.totals(connection, |row| row.wallet).await?, after)
        };
        let next_cursor = cut(&mut totals, limit, CREATORS, |(wallet, it)| (it.rank(), *wallet));

        let wallets = Vec::from_iter(totals.iter().map(|(wallet, _)| *wallet));
        let credits: Vec<CreditRow> = connection.find("recipient", &wallets).await?;
        let creator = |(wallet, total): (Address, Total)| {
            let credit = credits.iter().find(|credit| credit.recipient == wallet);
            let credit = credit.map_or(U256::ZERO, |credit| credit.amount).to_string();
            CreatorEarnings { wallet: wallet.to_string(), sums: total.into(), credit }
        };
        Ok(Page { items: totals.into_iter().map(creator).collect(), next_cursor })
    }

    /// Latest first. A day without payments is left out.
    pub(crate) async fn daily_earnings(
        &self,
        filter: &DayFilter,
        paging: &Paging,
    ) -> Answer<Page<DailyEarnings>> {
        let (limit, before) = (paging.limit()?, paging.after::<i64>(DAYS)?);
        let connection = &mut self.open().await?.0;
        let mut scope = filter.read(connection).await?;
        scope.to = scope.to.into_iter().chain(before.map(|day| day.saturating_sub(1))).min();
        let mut totals = if scope.narrows_tools() || scope.wallet == Some(EarningsRow::ALL_CREATORS)
        {
            Vec::from_iter(scope.totals(connection, |row| row.day).await?.into_iter().rev())
        } else {
            let select = Sql::new("SELECT * FROM earnings WHERE day >= 0 AND wallet = ?")
                .bind(scope.wallet.unwrap_or(EarningsRow::ALL_CREATORS))
                .filter(" AND day >= ?", scope.from)
                .filter(" AND day <= ?", scope.to)
                .push(" ORDER BY day DESC LIMIT ?");
            let rows: Vec<EarningsRow> = select.bind(limit + 1).all(connection).await?;
            Vec::from_iter(rows.iter().map(|row| (row.day, total(row))))
        };

        let next_cursor = cut(&mut totals, limit, DAYS, |(day, _)| *day);
        let daily = |(day, total): (i64, Total)| DailyEarnings {
            day: calendar::date(day),
            sums: total.into(),
        };
        Ok(Page { items: totals.into_iter().map(daily).collect(), next_cursor })
    }

    pub(crate) async fn treasury(&self) -> Answer<Treasury> {
        let (mut connection, head) = self.open().await?;
        let (totals, forfeits) = (head.progress, ForfeitsRow::load(&mut connection).await?);
        let creator_share = totals.volume.saturating_sub(totals.commission);
        Ok(Treasury {
            treasury: text(totals.treasury),
            offered_to: text(totals.treasury_offered_to),
            commission_bps: MARKETPLACE_COMMISSION_BPS,
            sums: Total::new(totals.payments, creator_share, totals.commission).into(),
            credits: totals.credits.to_string(),
            forfeited: forfeits.total.to_string(),
        })
    }
}
