//! Why a buyer with no API key and no deposit could not call a tool.

use url::{Host, Url};

use super::show;
use crate::query::{Answer, Paging, Queries, Revision, Tool};

/// How far back a handover is looked for.
const REVISIONS: i64 = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Obstacle {
    Invalid,
    Paused,
    Silent,
    Deprecated,
    NoGateway,
    NotBuiltIn,
    NeedsSecret,
    HandedOver,
    AdmitsNobody,
    NeedsApiKey,
    Unencrypted,
}

impl Obstacle {
    pub(super) async fn find(queries: &Queries, tool: &Tool) -> Answer<Option<Self>> {
        let subjects = tool.allowed_to_subjects.as_deref();
        Ok(Some(match (show::condition(tool), &tool.gateway) {
            ("invalid", _) => Self::Invalid,
            ("paused", _) => Self::Paused,
            ("silent", _) => Self::Silent,
            ("deprecated", _) => Self::Deprecated,
            _ if show::lacks_gateway(tool) => Self::NoGateway,
            _ if subjects.is_some_and(<[_]>::is_empty) => Self::AdmitsNobody,
            _ if subjects.is_some() => Self::NeedsApiKey,
            (_, None) if tool.tool_type == "native" => Self::NotBuiltIn,
            (_, None) if tool.upstream_auth.is_some() => Self::NeedsSecret,
            (_, Some(url)) if tool.price_per_call != "0" && is_exposed(url) => Self::Unencrypted,
            (_, Some(_)) if awaits_new_gateway(queries, tool).await? => Self::HandedOver,
            _ => return Ok(None),
        }))
    }

    pub(super) fn sentence(self) -> &'static str {
        match self {
            Self::Invalid => "This record is malformed, so it cannot be searched or called:",
            Self::Paused => {
                "Its owner has paused it. It cannot be paid or called until they resume it."
            }
            Self::Silent => {
                "It has sent no heartbeat in time. It cannot be paid or called until it does."
            }
            Self::Deprecated => "Its owner has retired it for good.",
            Self::NoGateway => "It has a price but no gateway, so a payment would not buy a call.",
            Self::NotBuiltIn => {
                "It has no gateway, so only a program that has it built in can run it."
            }
            Self::NeedsSecret => "It needs a secret key, and has no gateway that holds one.",
            Self::HandedOver => {
                "It has a new owner, who has not added it to a gateway yet. Until then, a payment \
                 would not buy a call."
            }
            Self::AdmitsNobody => "It admits no callers, so a payment would not buy a call.",
            Self::NeedsApiKey => {
                "It admits only callers who have an API key from its owner. Without one, a payment \
                 would not buy a call. With one, give it to the call command as --api-key."
            }
            Self::Unencrypted => {
                "Its gateway has no HTTPS, so a wallet will not send a payment there: anyone on the \
                 way could take it."
            }
        }
    }
}

/// A handover clears the operator, and the old gateway does not serve the new owner. Adding the tool
/// to a gateway names an operator again.
async fn awaits_new_gateway(queries: &Queries, tool: &Tool) -> Answer<bool> {
    if tool.operator.is_some() || tool.revision == 1 {
        return Ok(false);
    }
    let changes = |revision: &Revision, field| revision.changes.iter().any(|it| it.field == field);
    let paging = Paging { limit: Some(REVISIONS), cursor: None };
    let revisions = queries.revisions(&tool.tool_id, &paging).await?.items;
    let latest = revisions.iter().find(|it| changes(it, "owner") || changes(it, "gateway"));
    Ok(latest.is_some_and(|revision| !changes(revision, "gateway")))
}

/// Whether it is plain HTTP to what is, by its form, outside the buyer's own network.
fn is_exposed(gateway: &str) -> bool {
    let Some(url) = Url::parse(gateway).ok().filter(|url| url.scheme() == "http") else {
        return false;
    };
    match url.host() {
        Some(Host::Ipv4(ip)) => !(ip.is_loopback() || ip.is_private()),
        Some(Host::Ipv6(ip)) => !(ip.is_loopback() || ip.is_unique_local()),
        Some(Host::Domain(name)) => name
            .rsplit_once('.')
            .is_some_and(|(_, last)| !["localhost", "local", "internal", "lan"].contains(&last)),
        None => true,
    }
}
