//! A tool's name in the MCP Registry API: `toolbooth.<tool id>/<its name in ASCII>`.
//!
//! The id makes the name unique, which neither an owner nor a name reduced to ASCII would.

use toolbooth_protocol::{ToolDefinition, ToolId, ToolType};

const NAMESPACE: &str = "toolbooth.";
/// With the namespace, within the API's limit of 200.
const NAME_CHARS: usize = 128;
const VERSION_CHARS: usize = 255;

/// `None` for a tool that is not an MCP server, or that the API's schema cannot hold.
pub(super) fn name_and_version(id: ToolId, record: ToolDefinition) -> Option<(String, String)> {
    let is_server =
        matches!(record.tool_type, ToolType::Mcp | ToolType::McpSse | ToolType::McpStdio);
    if !is_server || record.version.len() > VERSION_CHARS {
        return None;
    }
    let words = record.name.split(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c));
    let mut name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    name.truncate(NAME_CHARS);
    if !name.contains(|c: char| c.is_ascii_alphanumeric()) {
        name = "server".into();
    }
    Some((format!("{NAMESPACE}{id}/{name}"), record.version))
}

/// The tool that a server's name stands for. A name from before a renaming still leads to it.
pub(crate) fn server_id(name: &str) -> Option<ToolId> {
    name.strip_prefix(NAMESPACE)?.split_once('/')?.0.parse().ok()
}
