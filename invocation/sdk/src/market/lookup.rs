//! The names that mean exactly one tool: an id, or `OWNER/NAME`.

use toolbooth_client::Registry;
use toolbooth_protocol::{Account, ToolId, limits};

use crate::{MarketError, foreign};

pub(crate) async fn id(registry: &Registry, text: &str) -> Result<ToolId, MarketError> {
    if let Ok(id) = text.trim().parse() {
        return Ok(id);
    }
    let qualified = text
        .split_once('/')
        .and_then(|(owner, name)| Some((owner.parse::<Account>().ok()?.address(), name)));
    let (owner, name) = qualified.ok_or_else(|| MarketError::AmbiguousTool(quoted(text)))?;
    registry.finalized().await?.find(owner, name).await?.ok_or_else(|| unknown(text))
}

pub(crate) fn unknown(text: &str) -> MarketError {
    MarketError::UnknownTool(quoted(text))
}

fn quoted(text: &str) -> String {
    foreign::line(text, limits::NAME_BYTES)
}
