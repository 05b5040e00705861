//! The registry's MCP servers, as the MCP Registry's read API lists them.

mod entry;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

pub(crate) use self::entry::ServerEntry;
use super::{
    Answer, Paging, Queries, QueryError, calendar,
    input::{cut, given},
};
use crate::store::{RevisionRow, Sql, StoredListing, ToolRow, server_id};

const LIST: &str = "servers";
/// The latest versions of one server that are listed. An earlier one can still be asked for.
const VERSIONS: u32 = 100;

/// Conditions that must all hold. Other parameters are ignored.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct ServerFilter {
    /// A part of the name, in any letter case.
    search: Option<String>,
    /// An RFC 3339 time. It implies `include_deleted`.
    updated_since: Option<String>,
    /// `latest`, or the exact current version.
    version: Option<String>,
    /// Also lists paused and silent servers, as `deleted`.
    include_deleted: Option<bool>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct ServerList {
    servers: Vec<ServerEntry>,
    metadata: ServerListMetadata,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ServerListMetadata {
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
    count: usize,
}

impl ServerList {
    fn new(servers: Vec<ServerEntry>, next_cursor: Option<String>) -> Self {
        Self { metadata: ServerListMetadata { next_cursor, count: servers.len() }, servers }
    }

    pub(crate) fn into_first(self) -> Option<ServerEntry> {
        self.servers.into_iter().next()
    }
}

impl Queries {
    /// Each server's current version, in order of registration. No other can be paid for.
    pub(crate) async fn servers(
        &self,
        filter: &ServerFilter,
        paging: &Paging,
    ) -> Answer<ServerList> {
        let malformed = || QueryError::invalid("updated_since", "expected an RFC 3339 time");
        let since = given(&filter.updated_since).map(calendar::parse_timestamp);
        let since = since.map(|time| time.ok_or_else(malformed)).transpose()?;
        let (limit, after) = (paging.limit()?, paging.after::<u32>(LIST)?);
        let search = given(&filter.search);
        let version = given(&filter.version).filter(|version| *version != "latest");
        if !search.into_iter().chain(version).all(could_be_stored) {
            return Ok(ServerList::new(Vec::new(), None));
        }

        let (mut connection, head) = self.open().await?;
        // A tool is silent from this long after it was last seen.
        let lifetime = i64::from(head.deployment.liveness_ttl) + 1;
        let silent_if_seen_by = head.progress.chain_time.cast_signed() - lifetime;

        let select = "SELECT tools.* FROM tools JOIN listings ON sequence = listing \
            WHERE server_name IS NOT NULL";
        let mut select = Sql::new(select)
            .filter(" AND position > ?", after)
            .filter(" AND server_version = ?", version.map(String::from))
            .filter(" AND LOWER(server_name) LIKE ? ESCAPE '!'", search.map(pattern));
        if let Some(since) = since {
            let changed =
                " AND (updated_at >= ? OR status = 'active' AND last_seen_at BETWEEN ? AND ?)";
            select =
                select.push(changed).bind(since).bind(since - lifetime).bind(silent_if_seen_by);
        } else if filter.include_deleted != Some(true) {
            let shown = " AND (status = 'deprecated' OR status = 'active' AND last_seen_at > ?)";
            select = select.push(shown).bind(silent_if_seen_by);
        }
        let select = select.push(" ORDER BY position LIMIT ?").bind(limit + 1);
        let mut tools: Vec<ToolRow> = select.all(&mut connection).await?;
        let next_cursor = cut(&mut tools, limit, LIST, |tool| tool.position);

        let sequences: Vec<u64> = tools.iter().map(|tool| tool.listing).collect();
        let listings = StoredListing::load(&mut connection, &sequences).await?;
        let entry = |tool: &ToolRow| {
            let stored = &listings[&tool.listing];
            ServerEntry::new(stored.verdict.server_name.as_ref()?, tool, None, stored, &head)
        };
        Ok(ServerList::new(tools.iter().filter_map(entry).collect(), next_cursor))
    }

    /// A server's versions, or just `version`, newest first, each as its last revision had it.
    pub(crate) async fn server_versions(
        &self,
        name: &str,
        version: Option<&str>,
    ) -> Answer<ServerList> {
        let unknown = || QueryError::NotFound("no server has that name and version".into());
        let id =
            server_id(name).filter(|_| version.is_none_or(could_be_stored)).ok_or_else(unknown)?;
        let (mut connection, head) = self.open().await?;
        let tool: ToolRow = connection.find("id", &[id]).await?.pop().ok_or_else(unknown)?;

        let select = "SELECT * FROM revisions WHERE tool = ? AND revision IN (\
            SELECT MAX(revision) FROM revisions JOIN listings ON listings.sequence = listing \
            WHERE revisions.tool = ? AND revision <= ? AND server_version IS NOT NULL";
        let exact = version.filter(|version| *version != "latest").map(String::from);
        let select = Sql::new(select)
            .bind(tool.position)
            .bind(tool.position)
            .bind(tool.revision)
            .filter(" AND server_version = ?", exact)
            .push(" GROUP BY server_version) ORDER BY revision DESC LIMIT ?")
            .bind(if version.is_some() { 1 } else { VERSIONS });
        let revisions: Vec<RevisionRow> = select.all(&mut connection).await?;

        let sequences = revisions.iter().map(|revision| revision.listing).chain([tool.listing]);
        let sequences: Vec<u64> = sequences.collect();
        let listings = StoredListing::load(&mut connection, &sequences).await?;
        let name = listings[&tool.listing].verdict.server_name.as_ref().ok_or_else(unknown)?;
        let entry = |revision: &RevisionRow| {
            let past = Some(revision).filter(|revision| revision.revision != tool.revision);
            ServerEntry::new(name, &tool, past, &listings[&revision.listing], &head)
        };
        match Vec::from_iter(revisions.iter().filter_map(entry)) {
            servers if servers.is_empty() => Err(unknown()),
            servers => Ok(ServerList::new(servers, None)),
        }
    }
}

/// Names and versions are printable ASCII. Other text matches none, and PostgreSQL may refuse it.
fn could_be_stored(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic())
}

fn pattern(part: &str) -> String {
    format!("%{}%", part.to_lowercase().replace('!', "!!").replace('%', "!%").replace('_', "!_"))
}
