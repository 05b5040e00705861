//! Creators. An address can own tools, be the wallet that tools pay, or both.

use alloy_primitives::U256;
use askama::Template;
use axum::{extract::State, http::StatusCode};
use toolbooth_protocol::Account;

use super::{
    Reply,
    activity::ActivitySummary,
    assets,
    chart::{Chart, SPANS},
    form::{Form, Segment},
    render, show,
    site::Site,
};
use crate::query::{
    Answer, CreatorEarnings, CreatorFilter, Page, Paging, Queries, QueryError, Tool, ToolEarnings,
    ToolEarningsFilter, ToolFilter,
};

const ROWS: i64 = 20;
/// Best-selling tools that a page sums up.
const SALES: usize = 100;

#[derive(Template)]
#[template(path = "creators.html")]
struct Ranking {
    site: Site,
    form: Form,
    creators: Page<CreatorEarnings>,
}

#[derive(Template)]
#[template(path = "creator.html")]
struct CreatorPage {
    site: Site,
    form: Form,
    address: String,
    tools: Page<Tool>,
    tool_count: u32,
    /// Its tools that have been paid for, the best-selling first.
    sales: Vec<ToolEarnings>,
    /// Those of the address, or else of the wallet that its best-selling tool pays.
    earnings: Option<(CreatorEarnings, Chart)>,
}

pub(super) async fn ranking(State(queries): State<Queries>, form: Form) -> Reply {
    let paging = form.paging("cursor", ROWS);
    let creators = queries.earnings(&CreatorFilter::default(), &paging).await?;
    Ok(render(StatusCode::OK, &Ranking { site: Site::load(&queries).await?, form, creators }))
}

pub(super) async fn page(
    State(queries): State<Queries>,
    Segment(address): Segment,
    form: Form,
) -> Reply {
    let account =
        address.parse::<Account>().map_err(|error| QueryError::NotFound(error.to_string()));
    let address = account?.address().to_string();
    let site = Site::load(&queries).await?;
    let (owner, status) = (Some(address.clone()), Some("any".into()));
    let owned = ToolFilter { owner, status, ..ToolFilter::default() };

    let best = Paging { limit: Some(SALES as i64), cursor: None };
    let sold = ToolEarningsFilter { owner: owned.owner.clone(), ..Default::default() };
    let sales = queries.tool_earnings(&sold, &best).await?.items;

    let earnings = match earnings(&queries, &address, sales.first()).await? {
        Some(earnings) => {
            let span = SPANS.into_iter().find(|days| days.to_string() == form.get("days"));
            let days = span.unwrap_or(SPANS[0]);
            let chart = Chart::load(&queries, &earnings.wallet, days, site.now).await?;
            Some((earnings, chart))
        }
        None => None,
    };
    let tools = queries.tools(&owned, &form.paging("cursor", ROWS)).await?;
    let tool_count = queries.facets(&owned).await?.total;
    Ok(render(
        StatusCode::OK,
        &CreatorPage { site, form, address, tools, tool_count, sales, earnings },
    ))
}

async fn earnings(
    queries: &Queries,
    address: &str,
    best: Option<&ToolEarnings>,
) -> Answer<Option<CreatorEarnings>> {
    let one = Paging { limit: Some(1), cursor: None };
    let payee = best.and_then(|tool| tool.creator_wallet.clone());
    for wallet in [address.into()].into_iter().chain(payee) {
        let mut found = queries
            .earnings(&CreatorFilter { wallet: Some(wallet), ..Default::default() }, &one)
            .await?;
        if let Some(earnings) = found.items.pop() {
            return Ok(Some(earnings));
        }
    }
    Ok(None)
}

impl CreatorPage {
    fn earned(&self) -> U256 {
        let shares =
            self.sales.iter().map(|tool| tool.sums.creator_share.parse().unwrap_or_default());
        shares.fold(U256::ZERO, U256::saturating_add)
    }
}
