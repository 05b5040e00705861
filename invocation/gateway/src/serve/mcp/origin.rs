//! MCP requires a server to check `Origin`, or any page could use one on its visitor's network.

use axum::http::{HeaderMap, header::ORIGIN};
use toolbooth_protocol::ToolId;
use toolbooth_transport::{Code, Problem};
use url::{Host, Url};

use crate::state::GatewayState;

/// Only browsers send the header. `Host` proves nothing, since a page can rebind its own name.
pub(super) async fn check(
    state: &GatewayState,
    tool: ToolId,
    headers: &HeaderMap,
) -> Result<(), Problem> {
    let Some(origin) = headers.get(ORIGIN) else { return Ok(()) };
    let page = origin.to_str().ok().and_then(|origin| Url::parse(origin).ok());
    let is_page = |url: &str| {
        Url::parse(url)
            .ok()
            .zip(page.as_ref())
            .is_some_and(|(url, page)| url.origin() == page.origin())
    };
    let is_loopback = match page.as_ref().and_then(Url::host) {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    let served = state.catalogue.get(tool).await?;
    let own = served.as_ref().and_then(|served| served.backend().ok()?.record.gateway.as_deref());
    let is_allowed = |allowed: &String| allowed == "*" || origin == allowed || is_page(allowed);
    if is_loopback
        || own.is_some_and(is_page)
        || state.config.allowed_origins.iter().any(is_allowed)
    {
        return Ok(());
    }
    let detail =
        "pages of this origin may not use the MCP server: its operator can add --allow-origin";
    Err(Problem::new(Code::Forbidden, detail))
}
