//! Sums of payments, by tool, owner, wallet and day. The database would round them, so they are
//! added up here.

use std::collections::BTreeMap;

use alloy_primitives::U256;
use async_graphql::{InputObject, SimpleObject};
use serde::{Deserialize, Serialize};
use toolbooth_protocol::Address;
use utoipa::{IntoParams, ToSchema};

use super::{
    Answer, QueryError, calendar,
    input::{address, given},
    tools::tool_in_filter,
};
use crate::store::{Connection, Sql, ToolDayRow};

/// The sums of some payments, as decimal strings of atto-tokens.
#[derive(Serialize, ToSchema, SimpleObject)]
pub(crate) struct Sums {
    pub(crate) payments: u64,
    /// The two shares together.
    pub(crate) volume: String,
    pub(crate) creator_share: String,
    pub(crate) treasury_share: String,
}

/// The same, as numbers.
#[derive(Clone, Copy, Default)]
pub(super) struct Total {
    pub(super) payments: u64,
    pub(super) creator_share: U256,
    pub(super) treasury_share: U256,
}

impl Total {
    pub(super) fn new(payments: u64, creator_share: U256, treasury_share: U256) -> Self {
        Self { payments, creator_share, treasury_share }
    }

    /// Its place in a ranking, as a cursor holds it.
    pub(super) fn rank(&self) -> [u8; 32] {
        self.creator_share.to_be_bytes()
    }
}

impl From<Total> for Sums {
    fn from(Total { payments, creator_share, treasury_share }: Total) -> Self {
        Self {
            payments,
            volume: creator_share.saturating_add(treasury_share).to_string(),
            creator_share: creator_share.to_string(),
            treasury_share: treasury_share.to_string(),
        }
    }
}

/// The payments that count.
#[derive(Default)]
pub(super) struct Scope {
    pub(super) tool: Option<u32>,
    pub(super) owner: Option<Address>,
    pub(super) wallet: Option<Address>,
    pub(super) from: Option<i64>,
    pub(super) to: Option<i64>,
}

/// They are alike, but a GraphQL query names the type of its filter.
macro_rules! filters {
    ($($name:ident),*) => {$(
        /// Which payments count.
        #[derive(Debug, Default, Deserialize, IntoParams, InputObject)]
        #[serde(deny_unknown_fields)]
        #[into_params(parameter_in = Query)]
        pub(crate) struct $name {
            /// Those for the tool with this id.
            pub(crate) tool: Option<String>,
            /// Those for tools that this account owned at the time, in SS58 or 0x.
            pub(crate) owner: Option<String>,
            /// Those that went to this wallet, in SS58 or 0x.
            pub(crate) wallet: Option<String>,
            /// The first UTC day, as YYYY-MM-DD.
            pub(crate) from: Option<String>,
            /// The last.
            pub(crate) to: Option<String>,
        }

        impl $name {
            pub(super) async fn read(&self, connection: &mut Connection) -> Answer<Scope> {
                Ok(Scope {
                    owner: address("owner", &self.owner)?,
                    wallet: address("wallet", &self.wallet)?,
                    from: day("from", &self.from)?,
                    to: day("to", &self.to)?,
                    tool: tool_in_filter(connection, &self.tool).await?.map(|tool| tool.position),
                })
            }
        }
    )*};
}

filters!(CreatorFilter, DayFilter, ToolEarningsFilter);

fn day(parameter: &str, value: &Option<String>) -> Answer<Option<i64>> {
    let malformed = || QueryError::invalid(parameter, "expected a day, as YYYY-MM-DD");
    given(value).map(|text| calendar::parse_date(text).ok_or_else(malformed)).transpose()
}

impl Scope {
    /// Whether it names a tool or an owner.
    pub(super) fn narrows_tools(&self) -> bool {
        self.tool.is_some() || self.owner.is_some()
    }

    /// Whether it names at most a wallet, so that the stored sums for all time answer it.
    pub(super) fn is_broad(&self) -> bool {
        !self.narrows_tools() && self.from.is_none() && self.to.is_none()
    }

    /// The total for each value of `key`.
    pub(super) async fn totals<K: Ord>(
        &self,
        connection: &mut Connection,
        key: fn(&ToolDayRow) -> K,
    ) -> Answer<BTreeMap<K, Total>> {
        let select = Sql::new("SELECT * FROM tool_days WHERE TRUE")
            .filter(" AND tool = ?", self.tool)
            .filter(" AND owner = ?", self.owner)
            .filter(" AND wallet = ?", self.wallet)
            .filter(" AND day >= ?", self.from)
            .filter(" AND day <= ?", self.to);
        let mut totals = BTreeMap::<K, Total>::new();
        let add = |row: ToolDayRow| {
            let total = totals.entry(key(&row)).or_default();
            total.payments += row.payments;
            total.creator_share = total.creator_share.saturating_add(row.creator_share);
            total.treasury_share = total.treasury_share.saturating_add(row.treasury_share);
        };
        select.each(connection, add).await?;
        Ok(totals)
    }
}

/// The totals that rank below `after`, highest first.
pub(super) fn ranked<K: Copy + Ord>(
    totals: BTreeMap<K, Total>,
    after: Option<([u8; 32], K)>,
) -> Vec<(K, Total)> {
    let place = |(key, total): &(K, Total)| (total.rank(), *key);
    let later = totals.into_iter().filter(|entry| after.is_none_or(|after| place(entry) < after));
    let mut ranked = Vec::from_iter(later);
    ranked.sort_unstable_by_key(|entry| std::cmp::Reverse(place(entry)));
    ranked
}
