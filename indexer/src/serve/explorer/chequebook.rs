//! A chequebook's page.

use askama::Template;
use axum::{extract::State, http::StatusCode};

use super::{
    Reply, assets,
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
    let page = ChequebookPage { site, form, chequebook, totals, names };
    Ok(render(StatusCode::OK, &page))
}

impl ChequebookPage {
    /// While it is closing, how the close delay stands. That is both a time and a number of blocks.
    fn delay(&self) -> Option<String> {
        let Chequebook { reclaim_at, reclaim_block, shortfalls, .. } = self.chequebook;
        let seconds = reclaim_at?.saturating_sub(self.site.now);
        let blocks = reclaim_block?.saturating_sub(self.site.status.indexed_block);
        let wait = match (seconds, blocks, shortfalls) {
            (0, 0, 0) => {
                return Some(
                    "The close delay is over, so the rest can go back to its payer now.".into(),
                );
            }
            (0, 0, _) => return Some("The close delay is over.".into()),
            (0, ..) => show::count(blocks, "block"),
            _ => show::duration(seconds),
        };
        Some(format!("Sellers can still claim until its close delay ends, in {wait}."))
    }
}
