//! Where a database is. Nothing here repeats a URL, which may hold a password.

use std::{fmt, path::PathBuf, sync::Arc};

use sqlx::{ConnectOptions, postgres::PgConnectOptions};
use toolbooth_protocol::Hash;

use crate::error::{Error, Result};

/// The schema of what all deployments share.
pub(super) const GATEWAY_SCHEMA: &str = "toolbooth_gateway";

/// A PostgreSQL database.
#[derive(Clone)]
pub(crate) struct Postgres(pub(super) Arc<PgConnectOptions>);

#[derive(Clone, Debug)]
pub(crate) enum Location {
    File(PathBuf),
    Schema(Postgres, String),
}

impl Postgres {
    pub(crate) fn parse(url: &str) -> Result<Self> {
        let url = url.trim_start_matches('\u{feff}').trim();
        let scheme = url.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        let is_postgres = matches!(scheme.as_deref(), Some("postgres" | "postgresql"));
        let options = is_postgres.then(|| url.parse::<PgConnectOptions>().ok()).flatten();
        let options = options.ok_or_else(|| {
            Error::InvalidSetting(
                "a gateway's database is a URL such as postgres://USER:PASSWORD@HOST/NAME, with \
                 any of @ / ? # in the password percent-encoded"
                    .into(),
            )
        })?;
        Ok(Self(Arc::new(
            options.disable_statement_logging().application_name("toolbooth-gateway"),
        )))
    }

    /// Where the settings and the tools' functions are.
    pub(crate) fn gateway(&self) -> Location {
        Location::Schema(self.clone(), GATEWAY_SCHEMA.into())
    }

    /// Where the ledger of `deployment` is. Its whole name is too long for a schema's.
    pub(crate) fn ledger(&self, deployment: &str) -> Location {
        let hash = Hash::keccak(deployment).to_string();
        Location::Schema(self.clone(), format!("toolbooth_ledger_{}", &hash[2..26]))
    }
}

impl Location {
    pub(crate) fn is_shared(&self) -> bool {
        matches!(self, Self::Schema(..))
    }
}

impl fmt::Display for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (options, socket) = (&self.0, self.0.get_socket().and_then(|it| it.to_str()));
        let name = options.get_database().unwrap_or(options.get_username());
        write!(f, "{}:{}/{name}", socket.unwrap_or(options.get_host()), options.get_port())
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(f, "{}", path.display()),
            Self::Schema(server, _) => write!(f, "{server}"),
        }
    }
}
