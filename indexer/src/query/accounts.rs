//! One address in sum: what it owns, what it has been paid, and what it has bought.

use alloy_primitives::U256;
use async_graphql::SimpleObject;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Answer, Queries, QueryError, Sums, ToolFilter, earnings::total, sums::Scope};
use crate::store::{CreditRow, EarningsRow, PurchaseRow, Sql};

/// The totals of any address. Amounts are decimal strings of atto-tokens.
#[derive(Serialize, ToSchema, SimpleObject)]
pub(crate) struct Account {
    pub(crate) address: String,
    /// The valid tools that it owns now.
    pub(crate) tools: u32,
    /// The payments for tools while it owned them, whichever wallet they went to.
    pub(crate) earned: Sums,
    /// The payments that went to it as a wallet, whoever owned the tools.
    pub(crate) received: Sums,
    /// Failed payouts and refunds that wait for it in the contract.
    pub(crate) credit: String,
    pub(crate) spent: Spending,
}

/// What an account has paid. Calls that are not claimed yet do not show.
#[derive(Default, Serialize, ToSchema, SimpleObject)]
pub(crate) struct Spending {
    /// The distinct tools that it has paid.
    pub(crate) tools: u32,
    pub(crate) payments: u64,
    pub(crate) calls: u64,
    pub(crate) volume: String,
}

impl Queries {
    pub(crate) async fn account(&self, address: &str) -> Answer<Account> {
        let account = address.trim().parse::<toolbooth_protocol::Account>();
        let address = account.map_err(|error| QueryError::invalid("the address", error))?.address();
        let (owner, status) = (Some(address.to_string()), Some("any".into()));
        let tools =
            self.facets(&ToolFilter { owner, status, ..ToolFilter::default() }).await?.total;

        let connection = &mut self.open().await?.0;
        let owned = Scope { owner: Some(address), ..Scope::default() };
        let earned = owned.totals(connection, |_| ()).await?.remove(&());
        let received = Sql::new("SELECT * FROM earnings WHERE day = -1 AND wallet = ?");
        let received: Vec<EarningsRow> = received.bind(address).all(connection).await?;
        let credit: Vec<CreditRow> = connection.find("recipient", &[address]).await?;

        let (mut spent, mut volume) = (Spending::default(), U256::ZERO);
        let add = |row: PurchaseRow| {
            spent.tools += 1;
            spent.payments += row.payments;
            spent.calls = spent.calls.saturating_add(row.calls);
            volume = volume.saturating_add(row.volume);
        };
        let bought = Sql::new("SELECT * FROM purchases WHERE payer = ? AND payments > 0");
        bought.bind(address).each(connection, add).await?;

        Ok(Account {
            address: address.to_string(),
            tools,
            earned: earned.unwrap_or_default().into(),
            received: received.first().map(total).unwrap_or_default().into(),
            credit: credit.first().map_or(U256::ZERO, |row| row.amount).to_string(),
            spent: Spending { volume: volume.to_string(), ..spent },
        })
    }
}
