//! Payments, by tool, payer, wallet, transaction or time.

use async_graphql::{InputObject, SimpleObject};
use serde::{Deserialize, Serialize};
use toolbooth_protocol::{Amount, Event, Hash};
use utoipa::{IntoParams, ToSchema};

use super::{
    Answer, Page, Paging, Queries, QueryError, calendar,
    input::{address, cut, given, parse, tool_id},
    record::text,
    tools::tool_in_filter,
};
use crate::store::{EarningsRow, EventRow, SaleRow, Sql, Table};

const LIST: &str = "payments";

/// Conditions that must all hold.
#[derive(Debug, Default, Deserialize, IntoParams, InputObject)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct PaymentFilter {
    /// A tool's id.
    pub(crate) tool: Option<String>,
    /// SS58 or 0x.
    pub(crate) payer: Option<String>,
    /// The wallet that was paid, in SS58 or 0x.
    pub(crate) wallet: Option<String>,
    /// A transaction's hash, or the one that an Ethereum wallet knows it by.
    pub(crate) transaction: Option<String>,
    /// The first UTC day, as YYYY-MM-DD, or the first second, in Unix time.
    pub(crate) from: Option<String>,
    /// The last, likewise.
    pub(crate) to: Option<String>,
}

impl PaymentFilter {
    /// Checks `id` here, since a blank one would be no condition at all.
    pub(crate) fn of_tool(id: &str) -> Answer<Self> {
        Ok(Self { tool: Some(tool_id(id)?.to_string()), ..Self::default() })
    }
}

/// One finalized payment: direct, a claim from a channel or a chequebook, or a shortfall that its
/// payer has paid. Amounts are decimal strings of atto-tokens.
#[derive(Serialize, ToSchema, SimpleObject)]
#[graphql(complex)]
pub(crate) struct Payment {
    /// Its event's place in the log, which identifies it.
    pub(crate) sequence: u64,
    pub(crate) block: u32,
    pub(crate) timestamp: u64,
    pub(crate) transaction: Option<String>,
    /// In lists, its hash on the Ethereum side, if an Ethereum wallet sent it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ethereum_transaction: Option<String>,
    pub(crate) tool_id: String,
    /// The revision that was paid for.
    pub(crate) revision: u32,
    pub(crate) payer: String,
    /// Where the creator's share went.
    pub(crate) wallet: String,
    pub(crate) amount: String,
    pub(crate) treasury_share: String,
    pub(crate) creator_share: String,
    pub(crate) memo: String,
    /// For a claim from a chequebook, or a shortfall, that chequebook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) chequebook_id: Option<u64>,
    /// For a claim from a channel, that channel.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) channel_id: Option<u64>,
    /// For a claim, the calls that it pays for. A direct payment is for one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) calls: Option<u32>,
}

impl Payment {
    /// `None` unless `event`, which is that of `row`, is a payment.
    pub(super) fn new(row: &EventRow, event: &Event) -> Option<Self> {
        let payment = event.payment()?;
        Some(Self {
            sequence: row.sequence,
            block: row.block,
            timestamp: row.occurred_at,
            transaction: text(row.transaction_hash),
            ethereum_transaction: None,
            tool_id: payment.tool.to_string(),
            revision: payment.revision.0,
            payer: payment.payer.to_string(),
            wallet: payment.wallet.to_string(),
            amount: payment.amount.to_string(),
            treasury_share: payment.treasury_share.to_string(),
            creator_share: payment.creator_share.to_string(),
            memo: payment.memo.to_string(),
            channel_id: event.channel().map(|channel| channel.0),
            chequebook_id: event.chequebook().map(|chequebook| chequebook.0),
            calls: match event {
                Event::Claimed(claim) => Some(claim.calls),
                Event::ChequeClaimed(claim) | Event::ShortfallPaid(claim) => Some(claim.calls),
                _ => None,
            },
        })
    }
}

/// Reads a time. A day stands for the one of its seconds that is `into_day` after its start.
fn time(parameter: &str, value: &Option<String>, into_day: i64) -> Answer<Option<i64>> {
    let read = |text: &str| {
        let of_day = calendar::parse_date(text).map(|day| day * EarningsRow::DAY_SECS + into_day);
        // Milliseconds would pass for a far future, and silently match nothing or everything.
        let seconds = text.parse().ok().filter(|it| (0..=calendar::LAST_SECOND).contains(it));
        let expected = "expected a day, as YYYY-MM-DD, or Unix seconds";
        of_day.or(seconds).ok_or_else(|| QueryError::invalid(parameter, expected))
    };
    given(value).map(read).transpose()
}

impl Queries {
    /// The chain's fee for a direct payment. It is the median of the latest few, since any one may
    /// have been part of a larger transaction.
    pub(crate) async fn usual_fee(&self) -> Answer<Option<Amount>> {
        let latest =
            "SELECT * FROM sales WHERE transaction_fee IS NOT NULL ORDER BY sequence DESC LIMIT 9";
        let rows: Vec<SaleRow> = Sql::new(latest).all(&mut self.open().await?.0).await?;
        let mut fees = Vec::from_iter(rows.iter().filter_map(|row| row.transaction_fee));
        fees.sort();
        Ok(fees.get(fees.len() / 2).copied())
    }

    /// Newest first.
    pub(crate) async fn payments(
        &self,
        filter: &PaymentFilter,
        paging: &Paging,
    ) -> Answer<Page<Payment>> {
        let limit = paging.limit()?;
        // Time never falls as the log goes on, so a span of time is a span of sequence numbers.
        let since = " AND sequence >= (SELECT sequence FROM events WHERE payer IS NOT NULL \
            AND occurred_at >= ? ORDER BY occurred_at, sequence LIMIT 1)";
        let until = " AND sequence <= (SELECT sequence FROM events WHERE payer IS NOT NULL \
            AND occurred_at <= ? ORDER BY occurred_at DESC, sequence DESC LIMIT 1)";
        let select =
            "SELECT * FROM events LEFT JOIN sales USING (sequence) WHERE payer IS NOT NULL";
        let mut select = Sql::new(select)
            .filter(" AND payer = ?", address("payer", &filter.payer)?)
            .filter(" AND wallet = ?", address("wallet", &filter.wallet)?)
            .filter(since, time("from", &filter.from, 0)?)
            .filter(until, time("to", &filter.to, EarningsRow::DAY_SECS - 1)?)
            .filter(" AND sequence < ?", paging.after::<u64>(LIST)?);
        if let Some(hash) = parse::<Hash>("transaction", &filter.transaction)? {
            let by_either = " AND sequence IN (SELECT sequence FROM events WHERE transaction_hash = ? \
                UNION ALL SELECT sequence FROM sales WHERE ethereum_hash = ?)";
            select = select.push(by_either).bind(hash).bind(hash);
        }
        let (mut connection, _) = self.open().await?;
        let tool = tool_in_filter(&mut connection, &filter.tool).await?.map(|tool| tool.position);
        let select = select.filter(" AND tool = ?", tool).push(" ORDER BY sequence DESC LIMIT ?");
        let mut rows = Vec::new();
        for row in select.bind(limit + 1).rows(&mut connection).await? {
            rows.push((EventRow::read(&row)?, row.get::<Option<Hash>>("ethereum_hash")?));
        }

        let next_cursor = cut(&mut rows, limit, LIST, |(row, _)| row.sequence);
        let mut items = Vec::with_capacity(rows.len());
        for (row, ethereum_hash) in &rows {
            let payment = Payment::new(row, &row.event()?);
            items.extend(
                payment.map(|it| Payment { ethereum_transaction: text(*ethereum_hash), ..it }),
            );
        }
        Ok(Page { items, next_cursor })
    }
}
