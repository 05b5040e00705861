//! Where a gateway serves its tools.

use toolbooth_protocol::ToolId;

/// The URL at which the gateway at `gateway` describes `tool`. Its calls are below that.
pub fn tool_url(gateway: &str, tool: ToolId) -> String {
    format!("{}{tool}", tools_url(gateway))
}

/// What the URL of every tool at that gateway starts with.
pub fn tools_url(gateway: &str) -> String {
    format!("{}/tools/", gateway.trim_end_matches('/'))
}
