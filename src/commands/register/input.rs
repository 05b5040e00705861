//! What `register` is given: a file of records, a `server.json`, or an imported record.

use std::path::Path;

use anyhow::Result;
use serde_json::json;
use toolbooth_protocol::{Draft, FileFormat, ToolDefinition};
use toolbooth_transport::{UpstreamOptions, carries_credential, import};

use crate::{
    commands::{
        record_file::{self, Terms},
        source,
    },
    failure::failure,
    output,
};

pub(super) fn file(path: &Path, terms: Terms) -> Result<Vec<Draft>> {
    let text = record_file::read_text(path)?;
    let Some(servers) = import::servers(&text) else {
        return record_file::parse(path, &text, FileFormat::of(path), terms);
    };
    let mut records = Vec::new();
    for server in servers? {
        import::check_no_secret(&server.record, &UpstreamOptions::default())?;
        for warning in server.warnings {
            output::note(format!("warning: {:?}: {warning}", server.record.name));
        }
        records.push(server.record);
    }
    imported(path, records, terms)
}

/// Puts imported records through the checks that a file's get.
pub(super) fn imported(
    path: &Path,
    records: Vec<ToolDefinition>,
    terms: Terms,
) -> Result<Vec<Draft>> {
    let mut lines = String::new();
    for mut record in records {
        // A malformed price in someone else's list must not hold up the rest.
        for function in record.functions.iter_mut().filter(|it| it.own_price().is_none()) {
            function.set_own_price(None);
        }
        let endpoint = record.endpoint.as_deref().and_then(import::http_url);
        if endpoint.is_some_and(|url| carries_credential(&url)) {
            return Err(failure!(
                "CredentialInUrl",
                "the URL of {:?} seems to carry a credential, which would be public for good: \
                 `toolbooth gateway add` keeps such a URL private",
                record.name
            ));
        }
        // Without an id, a rerun recognises the tool.
        let mut record = json!(record);
        record["tool_id"].take();
        lines.push_str(&format!("{record}\n"));
    }
    record_file::parse(path, &lines, FileFormat::Json, terms)
}

/// Warns of paid tools that would earn nothing. A file can name strangers' hosts, so an endpoint is
/// tried only if it `was_contacted` already.
pub(super) async fn warn_of_sales(records: &[ToolDefinition], was_contacted: bool) {
    warn(
        records.iter().filter(|record| record.is_paid() && record.gateway.is_none()),
        "a price and no gateway, so agents cannot pay for a call: run `toolbooth gateway add TOOL`",
    );
    if was_contacted {
        for record in records {
            source::warn_if_open(record).await;
        }
        return;
    }
    warn(
        records
            .iter()
            .filter(|it| source::publishes_own_endpoint(it) && it.upstream_auth.is_none()),
        "a price and a public endpoint with no upstream_auth, so it may answer without payment",
    );
}

/// One line, however many records it is about.
fn warn<'a>(mut records: impl Iterator<Item = &'a ToolDefinition>, what: &str) {
    let Some(ToolDefinition { name, .. }) = records.next() else { return };
    output::note(match records.count() {
        0 => format!("warning: {name:?} has {what}"),
        others => format!("warning: {name:?} and {others} more have {what}"),
    });
}
