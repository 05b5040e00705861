//! Where a database is. Nothing here repeats a URL, which may hold a password.

use std::{fmt, path::PathBuf, sync::Arc};

use sqlx::{ConnectOptions, postgres::PgConnectOptions};
use toolbooth_protocol::Hash;
use url::Url;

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
        let is_sound = is_postgres && !spills_password(url);
        let options = is_sound.then(|| url.parse::<PgConnectOptions>().ok()).flatten();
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

/// Whether a `/`, `?` or `#` in the password has made parts of it the host, the port or the
/// database's name, which errors repeat.
fn spills_password(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| {
        let names =
            url.query().unwrap_or_default().split('&').filter_map(|it| it.split('=').next());
        names.chain([url.path()]).chain(url.fragment()).any(|part| part.contains('@'))
    })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_password_is_taken_for_the_server() {
        for password in ["/secret", "7/secret==", "a@secret/b", "a@secret?b", "a@secret#b"] {
            let refusal =
                Postgres::parse(&format!("postgres://me:{password}@db/shop")).unwrap_err();
            assert!(refusal.to_string().contains("percent-encoded"), "{password}: {refusal}");
        }
        for url in ["me:7%2Fsecret@db:7/shop", "me:a@secret@db:7/shop", "db:7/shop?user=me@home"] {
            let server = Postgres::parse(&format!("postgres://{url}")).unwrap();
            assert!(server.to_string().ends_with(":7/shop"), "{server}");
        }
    }
}
