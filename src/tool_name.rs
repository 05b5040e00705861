//! The ways to name a tool: by id, by `owner/name`, or by a bare name.

use std::{collections::BTreeSet, convert::Infallible, str::FromStr};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use toolbooth_client::View;
use toolbooth_protocol::{Account, Address, Tool, ToolError, ToolId};

use crate::failure::failure;

/// Reads of contract state that bulk work keeps under way at once.
pub(crate) const PARALLEL_READS: usize = 8;

#[derive(Clone, Debug)]
pub(crate) enum ToolName {
    Id(ToolId),
    Qualified(Address, String),
    Bare(String),
}

impl FromStr for ToolName {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        // Names hold slashes too, so only an address before the first one makes it an owner.
        let qualified = text.split_once('/').and_then(|(owner, name)| {
            Some(Self::Qualified(owner.parse::<Account>().ok()?.address(), name.into()))
        });
        Ok(text.parse().ok().map(Self::Id).or(qualified).unwrap_or_else(|| Self::Bare(text.into())))
    }
}

impl ToolName {
    /// The tool to pay. Anyone can register any name, so a bare one will not do.
    pub(crate) async fn exact(&self, view: &View) -> Result<Tool> {
        match self {
            Self::Id(id) => load(view, *id).await,
            Self::Qualified(owner, name) => owned(view, *owner, name).await,
            Self::Bare(name) => Err(failure!(
                "AmbiguousTool",
                "anyone can register a tool called {name:?}: give its id or OWNER/NAME, which `toolbooth show` prints"
            )),
        }
    }

    /// The tool to change. A bare name is one of `signer`'s own.
    pub(crate) async fn own(&self, view: &View, signer: Address) -> Result<Tool> {
        match self {
            Self::Bare(name) => owned(view, signer, name).await,
            _ => self.exact(view).await,
        }
    }

    /// The tool to read. A bare name is `signer`'s tool, or else the only one of that name.
    pub(crate) async fn any(&self, view: &View, signer: Option<Address>) -> Result<Tool> {
        let Self::Bare(name) = self else { return self.exact(view).await };
        if let Some(signer) = signer
            && let Some(id) = view.find(signer, name).await?
        {
            return load(view, id).await;
        }
        let owners: BTreeSet<_> = view.tools().await?.iter().map(|tool| tool.owner).collect();
        let finds =
            stream::iter(owners).map(|owner| view.find(owner, name)).buffered(PARALLEL_READS);
        let found: Vec<_> = finds.try_collect::<Vec<_>>().await?.into_iter().flatten().collect();
        match found[..] {
            [id] => load(view, id).await,
            [] => {
                Err(failure!("UnknownTool", "no tool is called {name:?}: try `toolbooth search`"))
            }
            _ => {
                let ids: Vec<_> = found.iter().take(10).map(ToString::to_string).collect();
                let (count, ids) = (found.len(), ids.join(", "));
                Err(failure!(
                    "AmbiguousTool",
                    "{count} owners have a tool called {name:?}: give an id, such as {ids}"
                ))
            }
        }
    }
}

pub(crate) async fn load(view: &View, id: ToolId) -> Result<Tool> {
    Ok(view.tool(id).await?.ok_or(ToolError::UnknownTool(id))?)
}

async fn owned(view: &View, owner: Address, name: &str) -> Result<Tool> {
    let unknown = || {
        failure!("UnknownTool", "{owner} has no tool called {name:?}: check the name and the owner")
    };
    load(view, view.find(owner, name).await?.ok_or_else(unknown)?).await
}
