//! A tool's page.

use std::iter::once;

use askama::Template;
use axum::{extract::State, http::StatusCode};
use serde::Deserialize;
use toolbooth_protocol::{Amount, SpawnSpec, Split, ToolId};

use super::{
    Reply, assets,
    changes::{self, Change},
    commands::{self, Buying, Command},
    form::{self, Form, Segment},
    functions::Functions,
    obstacle::Obstacle,
    render, show,
    site::Site,
    text,
};
use crate::query::{
    Channel, ChannelFilter, Page, Payment, PaymentFilter, Purchase, PurchaseFilter, Queries,
    QueryError, Revision, Tool,
};

/// Rows in each of the page's lists.
const ROWS: i64 = 10;

#[derive(Template)]
#[template(path = "tool.html")]
struct ToolPage {
    site: Site,
    form: Form,
    tool: Tool,
    split: Split,
    obstacle: Option<Obstacle>,
    commands: Vec<Command>,
    functions: Functions,
    /// The command for each function that is shown.
    calls: Vec<Option<Command>>,
    ratings: Page<Purchase>,
    payments: Page<Payment>,
    channels: Page<Channel>,
    revisions: Page<Revision>,
    /// Those of each revision.
    changes: Vec<Vec<Change>>,
}

pub(super) async fn page(
    State(queries): State<Queries>,
    Segment(id): Segment,
    form: Form,
) -> Reply {
    if id.parse::<ToolId>().is_err() {
        return Err(
            QueryError::NotFound("that is not a tool's id: search for it by name".into()).into()
        );
    }
    let (tool, site) = (queries.tool(&id).await?, Site::load(&queries).await?);
    let price: Amount = tool.price_per_call.parse().map_err(|_| QueryError::Internal)?;
    let functions = Functions::read(&queries.functions(&tool).await?, price)?;

    let (obstacle, usual_fee) =
        (Obstacle::find(&queries, &tool).await?, queries.usual_fee().await?);
    let buying =
        Buying { tool: &tool, price, functions: &functions, status: &site.status, usual_fee };
    let buying = obstacle.is_none().then_some(&buying);
    let commands = [
        buying.and_then(Buying::first_call),
        buying.and_then(Buying::deposit),
        Some(commands::show_record(&tool)),
    ];
    let calls = functions.shown.iter().map(|function| buying?.call(function)).collect();

    let revisions = queries.revisions(&id, &form.paging("revisions", ROWS)).await?;
    let mut changes = Vec::new();
    for revision in &revisions.items {
        changes.push(changes::of(&queries, revision, &site).await?);
    }

    let this = || Some(id.clone());
    let rated = PurchaseFilter { tool: this(), rated: Some(true), ..Default::default() };
    let paid = PaymentFilter { tool: this(), ..Default::default() };
    let deposits = ChannelFilter { tool: this(), ..Default::default() };
    let page = ToolPage {
        ratings: queries.purchases(&rated, &form.paging("ratings", ROWS)).await?,
        payments: queries.payments(&paid, &form.paging("payments", ROWS)).await?,
        channels: queries.channels(&deposits, &form.paging("channels", ROWS)).await?,
        commands: commands.into_iter().flatten().collect(),
        split: price.split_in(site.status.unit()),
        site,
        form,
        tool,
        obstacle,
        functions,
        calls,
        revisions,
        changes,
    };
    Ok(render(StatusCode::OK, &page))
}

impl ToolPage {
    /// The command line of an `mcp-stdio` tool. It is shown to be read, and has no button to copy.
    fn program(&self) -> Option<String> {
        let spec = SpawnSpec::deserialize(&self.tool.spawn_spec.as_ref()?.0).ok()?;
        shlex::try_join(once(&spec.command).chain(&spec.args).map(String::as_str)).ok()
    }

    /// Whether it can be called, and no function is fit to suggest.
    fn leaves_the_choice(&self) -> bool {
        self.obstacle.is_none() && self.commands.iter().all(|command| command.id != "call")
    }
}
