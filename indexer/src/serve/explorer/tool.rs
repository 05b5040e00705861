//! A tool's page.

use std::iter::once;

use askama::Template;
use axum::{extract::State, http::StatusCode};
use serde::Deserialize;
use toolbooth_protocol::{Amount, SpawnSpec, Split, ToolId};

use super::{
    Reply,
    activity::ActivitySummary,
    assets, changes,
    commands::{self, Command},
    form::{self, Form, Segment},
    functions::Functions,
    render, show,
    site::Site,
    text,
};
use crate::query::{
    Channel, ChannelFilter, Page, Payment, PaymentFilter, Queries, QueryError, Revision, Tool,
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
    commands: Vec<Command>,
    functions: Functions,
    payments: Page<Payment>,
    channels: Page<Channel>,
    revisions: Page<Revision>,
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
    let tool = queries.tool(&id).await?;
    let price: Amount = tool.price_per_call.parse().map_err(|_| QueryError::Internal)?;
    let json = queries.functions(&tool).await?;
    let functions = Functions::read(&json, &tool, price)?;
    let paid = PaymentFilter::of_tool(&id)?;
    let deposits = ChannelFilter { tool: Some(id.clone()), ..ChannelFilter::default() };

    let site = Site::load(&queries).await?;

    let page = ToolPage {
        payments: queries.payments(&paid, &form.paging("payments", ROWS)).await?,
        channels: queries.channels(&deposits, &form.paging("channels", ROWS)).await?,
        revisions: queries.revisions(&id, &form.paging("revisions", ROWS)).await?,
        commands: commands::of_tool(
            &tool,
            price,
            &functions,
            &site.status,
            queries.usual_fee().await?,
        ),
        split: price.split_in(site.status.unit()),
        site,
        functions,
        form,
        tool,
    };
    Ok(render(StatusCode::OK, &page))
}

impl ToolPage {
    /// The command line of an `mcp-stdio` tool. It is shown to be read, and has no button to copy.
    fn program(&self) -> Option<String> {
        let spec = SpawnSpec::deserialize(&self.tool.spawn_spec.as_ref()?.0).ok()?;
        shlex::try_join(once(&spec.command).chain(&spec.args).map(String::as_str)).ok()
    }

    fn ttl(&self) -> String {
        show::duration(self.site.status.liveness_ttl.into())
    }
}
