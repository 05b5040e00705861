//! `gateway secret` and `gateway key`.

use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use toolbooth_gateway::{ApiKey, Folder, Grant};
use toolbooth_protocol::Amount;

use super::approved;
use crate::{
    commands::source::named_secret, output, session::Session, settings::duration,
    tool_name::ToolName, typed_amount,
};

#[derive(clap::Subcommand)]
pub(super) enum Secret {
    /// Seal a new secret for a tool, in place of its old one
    Set {
        /// An approved tool's id or name
        tool: ToolName,
        /// The environment variable that holds the secret. If the tool has several, SCHEME is a label from `list`
        #[arg(long, value_name = "[SCHEME=]VAR", required = true)]
        secret_env: Vec<String>,
    },
    /// List the tools that have a secret. No command prints one
    List,
    /// Forget a tool's secret, which stops it being served
    Remove {
        /// An approved tool's id or name
        tool: ToolName,
    },
}

impl Secret {
    pub(super) fn run(self, session: &Session, folder: &Folder) -> Result<()> {
        let (tool, flags) = match self {
            Self::Set { tool, secret_env } => (tool, secret_env),
            Self::Remove { tool } => (tool, Vec::new()),
            Self::List => {
                session.out.list(&folder.secrets()?, ["Name", "Id", "Kind", "Label"], |secret| {
                    let auth = json!(secret.upstream_auth);
                    let text = |key| auth[key].as_str().unwrap_or_default().to_owned();
                    let (name, id) = (secret.name.clone(), secret.tool_id.to_string());
                    [name, id, text("kind"), text("sealed_secret_ref")]
                });
                return Ok(());
            }
        };
        let secrets = flags.iter().map(|flag| named_secret(flag)).collect::<Result<Vec<_>>>()?;
        let (id, sealed) = (approved(folder, &tool)?, !secrets.is_empty());
        if !sealed {
            folder.set_secret(id, None)?;
        }
        for (scheme, secret) in &secrets {
            match scheme {
                Some(scheme) => folder.set_named_secret(id, scheme, secret)?,
                None => folder.set_secret(id, Some(secret))?,
            }
        }
        let done = if sealed { "Sealed for" } else { "Removed from" };
        session.out.one(&json!({ "tool_id": id, "sealed": sealed }), &[(done, id.to_string())]);
        Ok(())
    }
}

#[derive(clap::Subcommand)]
pub(super) enum Key {
    /// Make an API key, and print it this once
    #[command(alias = "create")]
    New {
        /// Who holds it, as tools' allowed_to_subjects name them
        #[arg(long)]
        subject: String,
        /// A tool that it may call; repeat it for more [default: all]
        #[arg(long = "tool", value_name = "TOOL")]
        tools: Vec<ToolName>,
        /// The highest price of a call
        #[arg(long, value_name = "X", value_parser = typed_amount::money)]
        max_price: Option<Amount>,
        /// How long it works, such as 30d [default: until revoked]
        #[arg(long, value_name = "TIME", value_parser = duration)]
        expires_in: Option<Duration>,
    },
    /// List the API keys
    List,
    /// Revoke an API key, from its next request on
    Revoke {
        /// The key's id, as `list` shows it
        id: String,
    },
}

impl Key {
    pub(super) fn run(self, session: &Session, folder: &Folder) -> Result<()> {
        match self {
            Self::New { subject, tools, max_price, expires_in } => {
                let now = UNIX_EPOCH.elapsed()?;
                let mut grant = Grant::new(subject);
                grant.tools = tools.iter().map(|it| approved(folder, it)).collect::<Result<_>>()?;
                grant.max_price = max_price;
                grant.expires_at = expires_in.map(|life| now.saturating_add(life).as_secs());

                let (key, text) = folder.create_key(grant)?;
                let mut value = to_json(&key);
                value["key"] = text.expose_secret().into();
                session.out.one(&value, &[("Id", key.id), ("Key", text.expose_secret().into())]);
                session.out.say("Only its hash is kept, so it cannot be shown again.");
            }
            Self::List => print_keys(session, &folder.keys()?),
            Self::Revoke { id } => print_keys(session, &[folder.revoke_key(&id)?]),
        }
        Ok(())
    }
}

fn to_json(key: &ApiKey) -> Value {
    let mut value = json!(key.grant);
    (value["id"], value["revoked"]) = (key.id.as_str().into(), key.revoked.into());
    value
}

fn print_keys(session: &Session, keys: &[ApiKey]) {
    if session.out.json {
        return keys.iter().for_each(|key| output::json_line(&to_json(key)));
    }
    session.out.list(keys, ["Id", "Subject", "Tools", "Price cap", "Ends"], |key| {
        let Grant { subject, tools, max_price, expires_at, .. } = key.grant.clone();
        let tools: Vec<_> = tools.iter().map(ToString::to_string).collect();
        let tools = if tools.is_empty() { "all".into() } else { tools.join(" ") };
        let ends = if key.revoked { Some("revoked".into()) } else { expires_at.map(output::time) };
        let cap = output::optional(max_price.map(Amount::tokens));
        [key.id.clone(), subject, tools, cap, ends.unwrap_or_default()]
    });
}
