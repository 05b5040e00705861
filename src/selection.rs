//! The options that a log and a statement share.

use std::time::UNIX_EPOCH;

use anyhow::Result;

use crate::{failure::failure, session::Session, tool_name::ToolName};

#[derive(clap::Args)]
pub(crate) struct Selection {
    /// From this time on: a date such as 2026-01-31, a time in UTC, or a time ago such as 7d
    #[arg(long, value_name = "TIME", value_parser = since)]
    pub(crate) since: Option<u64>,
    /// Only this tool: its id or its name
    #[arg(long)]
    pub(crate) tool: Option<ToolName>,
    /// Print CSV, with amounts as plain numbers
    #[arg(long)]
    pub(crate) csv: bool,
}

impl Selection {
    pub(crate) fn check(&self, session: &Session) -> Result<()> {
        match self.csv && session.out.json {
            true => Err(failure!("InvalidSetting", "give --csv or --json, not both")),
            false => Ok(()),
        }
    }
}

/// A time in Unix seconds. One with no zone is in UTC.
fn since(text: &str) -> Result<u64, &'static str> {
    let (text, now) = (text.trim(), UNIX_EPOCH.elapsed().unwrap_or_default());
    let ago = humantime::parse_duration(text).ok().map(|ago| now.saturating_sub(ago));
    let at = |text: &str| humantime::parse_rfc3339_weak(text).ok()?.duration_since(UNIX_EPOCH).ok();
    let text = text.to_uppercase();
    let since = ago.or_else(|| at(&text)).or_else(|| at(&format!("{text}T00:00:00")));
    since.map(|since| since.as_secs()).ok_or("expected a date such as 2026-01-31, a time in UTC such as 2026-01-31T12:00:00Z, or a time ago such as 7d")
}
