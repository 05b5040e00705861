//! A chequebook's page.

use askama::Template;
use axum::{extract::State, http::StatusCode};

use super::{
    Reply,
    activity::ActivitySummary,
    assets,
    form::{Form, Segment},
    render, show,
    site::Site,
};
use crate::query::{ChequeTotal, Chequebook, Page, Queries};

const ROWS: i64 = 20;

#[derive(Template)]
#[template(path = "chequebook.html")]
struct ChequebookPage {
    site: Site,
    form: Form,
    chequebook: Chequebook,
    totals: Page<ChequeTotal>,
    /// The name of each total's tool.
    names: Vec<String>,
}

pub(super) async fn page(
    State(queries): State<Queries>,
    Segment(id): Segment,
    form: Form,
) -> Reply {
    let chequebook = queries.chequebook(&id).await?;
    let totals = queries.cheque_totals(&chequebook, &form.paging("tools", ROWS)).await?;
    let mut names = Vec::new();
    for total in &totals.items {
        names.push(queries.tool(&total.tool_id).await?.name);
    }
    let site = Site::load(&queries).await?;
    Ok(render(StatusCode::OK, &ChequebookPage { site, form, chequebook, totals, names }))
}
