//! `toolset check` and `toolset install`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;
use toolbooth_sdk::{InstalledToolset, ToolsetError, ToolsetFile};

use crate::{output, session::Session};

#[derive(clap::Subcommand)]
pub(crate) enum Toolset {
    /// Validate a TOOLSET.md or SKILL.md; this needs no node
    Check {
        /// The toolset's folder, or its file
        path: PathBuf,
    },
    /// Pin a toolset's file and its tools' revisions, for `toolbooth mcp --toolset`
    Install {
        /// The toolset's folder, or its file
        path: PathBuf,
    },
}

impl Toolset {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::Check { path } => {
                let file = read(&path)?;
                session.out.one(&file, &fields(&file));
                Ok(())
            }
            Self::Install { path } => install(read(&path)?, session).await,
        }
    }
}

fn read(path: &Path) -> Result<ToolsetFile> {
    let file = match ToolsetFile::read(path) {
        Err(error @ ToolsetError::Io { .. }) => return Err(error.into()),
        read => read.with_context(|| path.display().to_string())?,
    };
    for key in &file.ignored_keys {
        output::note(format!(
            "warning: {key:?} is ignored: the key is unknown, or of the wrong shape"
        ));
    }
    Ok(file)
}

async fn install(file: ToolsetFile, session: &Session) -> Result<()> {
    let (data_dir, out) = (&session.settings.data_dir, session.out);
    let earlier = InstalledToolset::load(data_dir, &file.name).ok();
    let toolset = InstalledToolset::pin(file, &session.registry().await?).await?;
    toolset.save(data_dir)?;

    let changes = earlier.map(|earlier| toolset.changes_since(&earlier)).unwrap_or_default();
    let pins = toolset.tools().iter().map(|tool| {
        json!({
            "tool_id": tool.tool_id,
            "name": tool.name,
            "revision": tool.revision,
            "price_per_call": tool.price_per_call,
        })
    });
    let file = toolset.file();
    let installed = json!({
        "name": file.name,
        "hash": toolset.hash(),
        "capabilities": file.capabilities,
        "allowed_tools": file.allowed_tools,
        "tools": pins.collect::<Vec<_>>(),
        "changes": changes,
    });
    out.one(&installed, &fields(file));
    if !out.json {
        out.records(toolset.tools());
    }
    for change in changes {
        out.say(format!("Since the last install: {change}"));
    }
    out.say(format!("Installed. Serve it with `toolbooth mcp --toolset {}`.", file.name));
    Ok(())
}

fn fields(file: &ToolsetFile) -> [(&'static str, String); 4] {
    let list = |items: &[String]| if items.is_empty() { "none".into() } else { items.join(", ") };
    let capabilities: Vec<_> = file.capabilities.iter().map(ToString::to_string).collect();
    let tools = file.allowed_tools.as_deref().map(list);
    [
        ("Name", file.name.clone()),
        ("Description", output::excerpt(file.description.trim(), 100)),
        ("Capabilities", list(&capabilities)),
        ("Allowed tools", tools.unwrap_or_else(|| "any that your policy allows".into())),
    ]
}
