//! An account's page: what it owns, what it has been paid, and what it buys.

use askama::Template;
use axum::{extract::State, http::StatusCode};
use toolbooth_protocol::Account;

use super::{
    Reply, assets,
    chart::{Chart, SPANS},
    form::{Form, Segment},
    render, show,
    site::Site,
};
use crate::query::{
    Answer, Channel, ChannelFilter, Chequebook, ChequebookFilter, CreatorEarnings, CreatorFilter,
    DayFilter, Page, Purchase, PurchaseFilter, Queries, QueryError, Sums, Tool, ToolEarnings,
    ToolEarningsFilter, ToolFilter,
};

const ROWS: i64 = 20;

#[derive(Template)]
#[template(path = "account.html")]
struct AccountPage {
    site: Site,
    form: Form,
    address: String,
    tool_count: u32,
    earned: String,
    received: String,
    spent: String,
    credit: String,
    earnings: Vec<Earnings>,
    /// The wallets that its tools have paid.
    wallets: Page<CreatorEarnings>,
    tools: Page<Tool>,
    offered: Page<Tool>,
    purchases: Page<Purchase>,
    chequebooks: Page<Chequebook>,
    channels: Page<Channel>,
    /// The name of each channel's tool.
    channel_tools: Vec<String>,
}

/// The part that an account had in some payments.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// It owned the tool at the time.
    Owner,
    /// It was the payout wallet.
    Wallet,
    /// Its tools have paid only it, and no others have.
    Both,
}

struct Earnings {
    role: Role,
    total: Sums,
    chart: Chart,
    tools: Page<ToolEarnings>,
}

pub(super) async fn page(
    State(queries): State<Queries>,
    Segment(address): Segment,
    form: Form,
) -> Reply {
    let parsed =
        address.parse::<Account>().map_err(|error| QueryError::NotFound(error.to_string()));
    let address = parsed?.address().to_string();
    let (site, account) = (Site::load(&queries).await?, queries.account(&address).await?);
    let (this, any) = (|| Some(address.clone()), || Some("any".into()));

    let by_its_tools = CreatorFilter { owner: this(), ..Default::default() };
    let wallets = queries.earnings(&by_its_tools, &form.paging("wallets", ROWS)).await?;
    let (earned, received) = (account.earned, account.received);
    let pays_only_itself = wallets.items.first().is_some_and(|first| {
        first.wallet == address && [earned.payments, received.payments] == [first.sums.payments; 2]
    });
    let shares = (earned.creator_share.clone(), received.creator_share.clone());
    let roles = match pays_only_itself {
        true => vec![(Role::Both, earned)],
        false => vec![(Role::Owner, earned), (Role::Wallet, received)],
    };
    let mut earnings = Vec::new();
    for (role, total) in roles.into_iter().filter(|(_, total)| total.payments > 0) {
        earnings.push(Earnings::load(&queries, &address, role, total, &form, site.now).await?);
    }

    let deposits = ChannelFilter { payer: this(), ..Default::default() };
    let channels = queries.channels(&deposits, &form.paging("channels", ROWS)).await?;
    let mut channel_tools = Vec::new();
    for channel in &channels.items {
        channel_tools.push(queries.tool(&channel.tool_id).await?.name);
    }

    let owned = ToolFilter { owner: this(), status: any(), ..Default::default() };
    let offered = ToolFilter { offered_to: this(), status: any(), ..Default::default() };
    let bought = PurchaseFilter { payer: this(), ..Default::default() };
    let opened = ChequebookFilter { payer: this(), ..Default::default() };
    let page = AccountPage {
        tools: queries.tools(&owned, &form.paging("cursor", ROWS)).await?,
        offered: queries.tools(&offered, &form.paging("offered", ROWS)).await?,
        purchases: queries.purchases(&bought, &form.paging("purchases", ROWS)).await?,
        chequebooks: queries.chequebooks(&opened, &form.paging("chequebooks", ROWS)).await?,
        tool_count: account.tools,
        earned: shares.0,
        received: shares.1,
        spent: account.spent.volume,
        credit: account.credit,
        site,
        form,
        address,
        earnings,
        wallets,
        channels,
        channel_tools,
    };
    Ok(render(StatusCode::OK, &page))
}

impl Earnings {
    async fn load(
        queries: &Queries,
        address: &str,
        role: Role,
        total: Sums,
        form: &Form,
        now: u64,
    ) -> Answer<Self> {
        let (owner, wallet) = match role {
            Role::Owner | Role::Both => (Some(address.to_owned()), None),
            Role::Wallet => (None, Some(address.to_owned())),
        };
        let span = SPANS.into_iter().find(|days| days.to_string() == form.get("days"));
        let days = DayFilter { owner: owner.clone(), wallet: wallet.clone(), ..Default::default() };
        let chart = Chart::load(queries, days, span.unwrap_or(SPANS[0]), now).await?;
        let sold = ToolEarningsFilter { owner, wallet, ..Default::default() };
        let tools = queries.tool_earnings(&sold, &form.paging(role.id(), ROWS)).await?;
        Ok(Self { role, total, chart, tools })
    }
}

impl Role {
    /// Of its section, and of that one's cursor.
    fn id(self) -> &'static str {
        if self == Self::Wallet { "received" } else { "earned" }
    }

    fn title(self) -> &'static str {
        if self == Self::Wallet { "Paid to it" } else { "Earned by its tools" }
    }

    fn meaning(self) -> &'static str {
        match self {
            Self::Owner => {
                "What tools earned while this account owned them, whichever wallet they paid"
            }
            Self::Wallet => "What this account was paid as the payout wallet of anyone’s tools",
            Self::Both => {
                "What tools earned while this account owned them, all of it paid to this account"
            }
        }
    }
}

impl AccountPage {
    fn is_buyer(&self) -> bool {
        self.purchases.items.len() + self.chequebooks.items.len() + self.channels.items.len() > 0
    }

    /// Whether the list of its tools is shown. A later page of it may have been emptied.
    fn is_owner(&self) -> bool {
        !self.tools.items.is_empty() || !self.form.get("cursor").is_empty()
    }

    fn is_unknown(&self) -> bool {
        let has_part = self.is_buyer() || self.is_owner() || !self.earnings.is_empty();
        !has_part && self.offered.items.is_empty() && self.credit == "0"
    }
}
