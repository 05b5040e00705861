//! The payout wallets, by what they have earned.

use askama::Template;
use axum::{extract::State, http::StatusCode};

use super::{Reply, assets, form::Form, render, show, site::Site};
use crate::query::{CreatorEarnings, CreatorFilter, Page, Queries};

const ROWS: i64 = 20;

#[derive(Template)]
#[template(path = "creators.html")]
struct Ranking {
    site: Site,
    form: Form,
    creators: Page<CreatorEarnings>,
}

pub(super) async fn page(State(queries): State<Queries>, form: Form) -> Reply {
    let paging = form.paging("cursor", ROWS);
    let creators = queries.earnings(&CreatorFilter::default(), &paging).await?;
    Ok(render(StatusCode::OK, &Ranking { site: Site::load(&queries).await?, form, creators }))
}
