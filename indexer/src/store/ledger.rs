//! One batch's work: read the rows that it touches, fold its events in memory, write in bulk.

mod catch_up;
mod channels;
mod chequebooks;
mod earnings;
mod fold;
mod purchases;
mod sales;
mod tool_days;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use toolbooth_client::LoggedEvent;
use toolbooth_protocol::{Address, Event, ToolId};

pub(super) use self::catch_up::catch_up;
use self::{
    channels::Channels, chequebooks::Chequebooks, earnings::Earnings, purchases::Purchases,
    sales::Sales, tool_days::ToolDays,
};
use super::{
    Connection, CreditRow, EventRow, PayerRow, Progress, RevisionRow, ToolRow,
    listings::{self, NewListing},
    table::Conflict,
};
use crate::error::Result;

pub(super) struct Ledger {
    progress: Progress,
    liveness_ttl: u32,
    tools: HashMap<ToolId, ToolRow>,
    credits: BTreeMap<Address, CreditRow>,
    channels: Channels,
    chequebooks: Chequebooks,
    earnings: Earnings,
    sales: Sales,
    tool_days: ToolDays,
    purchases: Purchases,
    payers: BTreeSet<(u32, Address)>,
    events: Vec<EventRow>,
    revisions: Vec<RevisionRow>,
    listings: Vec<NewListing>,
}

impl Ledger {
    /// Writes all that follows from `events`, and returns `progress` moved past them.
    pub(super) async fn write(
        connection: &mut Connection,
        events: &[LoggedEvent],
        progress: Progress,
        liveness_ttl: u32,
    ) -> Result<Progress> {
        let mut ids = BTreeSet::new();
        let mut recipients = BTreeSet::new();
        for LoggedEvent { entry, .. } in events {
            ids.extend(entry.event.tool());
            if let Event::Credited { recipient, .. } | Event::Withdrawn { recipient, .. } =
                entry.event
            {
                recipients.insert(recipient);
            }
        }
        let tools: Vec<ToolRow> = connection.find("id", &Vec::from_iter(ids)).await?;
        let credits: Vec<CreditRow> =
            connection.find("recipient", &Vec::from_iter(recipients)).await?;

        let mut ledger = Self {
            progress,
            liveness_ttl,
            tools: tools.into_iter().map(|tool| (tool.id, tool)).collect(),
            credits: credits.into_iter().map(|credit| (credit.recipient, credit)).collect(),
            channels: Channels::load(connection, events).await?,
            chequebooks: Chequebooks::load(connection, events).await?,
            earnings: Earnings::default(),
            sales: Sales::default(),
            tool_days: ToolDays::default(),
            purchases: Purchases::default(),
            payers: BTreeSet::new(),
            events: Vec::with_capacity(events.len()),
            revisions: Vec::new(),
            listings: Vec::new(),
        };
        events.iter().try_for_each(|event| ledger.fold(event))?;
        ledger.save(connection).await
    }

    async fn save(self, connection: &mut Connection) -> Result<Progress> {
        // Events go first, since a listing may point to parts among them.
        connection.insert(&self.events, Conflict::Fail).await?;
        listings::save(connection, self.listings).await?;
        connection.insert(&self.revisions, Conflict::Fail).await?;

        let mut tools: BTreeMap<u32, ToolRow> =
            self.tools.into_values().map(|tool| (tool.position, tool)).collect();
        let payers: Vec<PayerRow> =
            self.payers.into_iter().map(|(tool, payer)| PayerRow { tool, payer }).collect();
        for first_payment in connection.insert(&payers, Conflict::Keep).await? {
            let tool = tools.entry(first_payment.get("tool")?);
            tool.and_modify(|tool| tool.payers = tool.payers.saturating_add(1));
        }
        let tools = Vec::from_iter(tools.into_values());
        connection.insert(&tools, Conflict::Replace).await?;

        let credits = Vec::from_iter(self.credits.into_values());
        connection.insert(&credits, Conflict::Replace).await?;
        self.channels.save(connection).await?;
        self.chequebooks.save(connection).await?;
        self.earnings.save(connection).await?;
        self.sales.save(connection).await?;
        self.tool_days.save(connection).await?;
        self.purchases.save(connection).await?;
        Ok(self.progress)
    }
}
