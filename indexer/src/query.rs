//! Every question that the APIs answer. REST and GraphQL share these inputs and results.

mod accounts;
pub(crate) mod calendar;
mod channels;
mod chequebooks;
mod earnings;
mod error;
mod events;
mod input;
mod json;
mod live;
mod payments;
mod purchases;
mod record;
mod revisions;
mod servers;
mod status;
mod sums;
mod tool_earnings;
mod tools;

use std::sync::Arc;

use tokio::{sync::Mutex, task::JoinSet};
use toolbooth_protocol::Address;
use toolbooth_search::Index;

use self::live::Live;
pub(crate) use self::{
    accounts::Account,
    channels::{Channel, ChannelFilter},
    chequebooks::{ChequeTotal, Chequebook, ChequebookFilter},
    earnings::{CreatorEarnings, DailyEarnings, Treasury},
    error::{Answer, QueryError},
    events::FeedEvent,
    input::{Page, Paging},
    json::Json,
    live::open_index,
    payments::{Payment, PaymentFilter},
    purchases::{Purchase, PurchaseFilter},
    record::Tool,
    revisions::Revision,
    servers::{ServerEntry, ServerFilter, ServerList},
    status::Status,
    sums::{CreatorFilter, DayFilter, Sums, ToolEarningsFilter},
    tool_earnings::ToolEarnings,
    tools::{FacetCount, Facets, ToolFilter},
};
use crate::{
    error::Result,
    store::{Connection, Head, Store},
    telemetry::Telemetry,
};

#[derive(Clone)]
pub(crate) struct Queries {
    store: Store,
    live: Arc<Live>,
    telemetry: Arc<Telemetry>,
    public_node: Option<String>,
    /// A commit wakes every feed at once. They share one read, and leave the pool to requests.
    last_feed_page: Arc<Mutex<Vec<FeedEvent>>>,
}

impl Queries {
    /// Adds to `tasks` those that keep `index` and the event feed up with the database, which must
    /// mirror `contract` if one is named.
    pub(crate) async fn start(
        store: Store,
        index: Index,
        telemetry: Arc<Telemetry>,
        contract: Option<Address>,
        public_node: Option<String>,
        tasks: &mut JoinSet<Result>,
    ) -> Result<Self> {
        let live = Live::start(store.clone(), index, contract, tasks).await?;
        Ok(Self { store, live, telemetry, public_node, last_feed_page: Arc::default() })
    }

    /// Saves the search index, once the tasks that were started have ended.
    pub(crate) async fn save_index(&self) {
        self.live.save().await;
    }

    /// A connection, and the head that the database has on it now.
    async fn open(&self) -> Answer<(Connection, Head)> {
        if self.live.committed().borrow().is_none() {
            return Err(QueryError::NOT_SET_UP);
        }
        let mut connection = self.store.read().await?;
        let head = Head::read(&mut connection).await?.ok_or(QueryError::NOT_SET_UP)?;
        Ok((connection, head))
    }
}
