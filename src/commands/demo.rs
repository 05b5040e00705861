//! `demo`: the whole story on a throwaway stack.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use serde_json::{Value, json};
use tempfile::TempDir;
use toolbooth_client::{Registry, Signer};
use toolbooth_protocol::{
    Account, Amount, FileFormat, Hash, Overrides, ToolDefinition, read_records,
};

use super::{FAUCET, pay, search};
use crate::{
    output::Output,
    session::Session,
    signal::stop_requested,
    stack::{self, Stack},
    tool_name::load,
};

const TOOLS: &str = include_str!("demo.jsonl");
const NEED: &str = "will it rain tomorrow";
const STAKE: Amount = Amount(100 * Amount::TOKEN.0);
const INDEXING_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub(crate) struct Demo {
    /// Leave the stack serving until Ctrl-C
    #[arg(long)]
    keep: bool,
}

impl Demo {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let mut stop = Box::pin(stop_requested()?);
        let (out, folder) = (session.out, TempDir::with_prefix("toolbooth-demo-")?);
        out.say("1. Starting a node, and deploying the contract\n");
        let stack =
            Stack::start(folder.path(), &session.cache_dir(), stack::Options::default()).await?;
        let story = tokio::select! {
            story = tell(&stack, &folder, out) => story,
            () = &mut stop => Err(anyhow::anyhow!("interrupted")),
        };

        let serving = self.keep && story.is_ok();
        if let Ok(story) = &story {
            conclude(story.clone(), serving.then_some(&folder), out)?;
        }
        stack
            .run_until(async {
                if serving {
                    stop.await
                }
            })
            .await?;
        story.map(drop)
    }
}

/// Plays the story, and returns its facts.
async fn tell(stack: &Stack, folder: &TempDir, out: Output) -> Result<Value> {
    let (registry, endpoints) = (&stack.registry, &stack.endpoints);
    out.say(format!(
        "   The node is at {}, and the contract at {}.",
        endpoints.node, endpoints.contract
    ));
    let creator = funded_key(registry, folder, "creator.key").await?;
    let agent = funded_key(registry, folder, "agent.key").await?;

    out.say("\n2. A creator registers three tools\n");
    let tools = register(registry, &creator, out).await?;

    out.say(format!("\n3. An agent pays for one call of {:?}\n", tools[0].name));
    let parties = [
        ("agent", agent.account()),
        ("creator", creator.account()),
        ("treasury", endpoints.treasury.into()),
    ];
    let before = balances(registry, &parties).await?;
    let tool = load(&registry.finalized().await?, tools[0].tool_id).await?;
    let paid = registry.pay(&agent, &tool.state, Hash::keccak("demo")).await?;
    let after = balances(registry, &parties).await?;
    let changes: Vec<_> =
        parties.iter().zip(before).zip(after).map(|(((who, _), b), a)| (*who, b, a)).collect();
    if !out.json {
        out.list(&changes, ["Tokens", "Before", "After", "Change"], |&(who, before, after)| {
            let sign = if after < before { '-' } else { '+' };
            let change = Amount(after.0.abs_diff(before.0)).tokens();
            [who.into(), before.tokens(), after.tokens(), format!("{sign}{change}")]
        });
    }
    let (price, fee) = (paid.payment.amount.tokens(), paid.receipt.fee.tokens());
    out.say(format!(
        "   The contract split {price} tokens, 5% to 95%. The agent also paid a fee of {fee}."
    ));

    out.say(format!("\n4. A dapp asks the indexer: {NEED:?}\n"));
    let found = search_until_found(&endpoints.indexer).await?;
    if !out.json {
        search::print(&found, out);
    }

    let mut story = json!(endpoints);
    story["tools"] = json!(tools);
    story["payment"] = pay::to_json(&paid);
    story["found"] = json!(found);
    for (who, before, after) in changes {
        story["balances"][who] = json!({ "before": before, "after": after });
    }
    Ok(story)
}

async fn funded_key(registry: &Registry, folder: &TempDir, file: &str) -> Result<Signer> {
    let key = Signer::create_file(&folder.path().join(file))?;
    registry.chain().transfer(&Signer::from_uri(FAUCET)?, key.account(), STAKE).await?;
    Ok(key)
}

async fn register(
    registry: &Registry,
    creator: &Signer,
    out: Output,
) -> Result<Vec<ToolDefinition>> {
    let mut overrides = Overrides::default();
    overrides.wallet = Some(creator.account());
    let Ok(drafts) = read_records(TOOLS, FileFormat::Json, &overrides) else {
        bail!("the demo's own records are invalid");
    };
    let records: Vec<_> = drafts.into_iter().map(|draft| draft.definition).collect();
    let tools = registry.register(creator, &records, |_| {}).await?;
    if !out.json {
        out.records(&tools);
    }
    Ok(tools)
}

async fn balances(registry: &Registry, parties: &[(&str, Account)]) -> Result<Vec<Amount>> {
    let balances =
        try_join_all(parties.iter().map(|(_, account)| registry.chain().balance(*account)));
    Ok(balances.await?.iter().map(|balance| balance.spendable).collect())
}

/// The indexer follows the chain by itself, so it may be a moment behind.
async fn search_until_found(indexer: &str) -> Result<Vec<Value>> {
    let poll = async {
        loop {
            let found = search::query(indexer, &[("q", NEED.into())]).await?.items;
            if found.first().is_some_and(|tool| tool["invocation_count"] == 1) {
                return Ok(found);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(INDEXING_TIMEOUT, poll)
        .await
        .context("the indexer did not find the tool")?
}

fn conclude(mut story: Value, serving: Option<&TempDir>, out: Output) -> Result<()> {
    let binary = std::env::current_exe()?.display().to_string();
    let (indexer, tool) =
        (story["indexer"].as_str().unwrap_or_default(), &story["tools"][0]["tool_id"]);
    out.say(format!("\nThe program is {binary}. Try next:\n\n   alias toolbooth='{binary}'"));
    out.say(match serving {
        Some(folder) => format!(
            "   export TOOLBOOTH_DATA_DIR='{}'\n   toolbooth pay {tool}\n   curl '{indexer}/v1/tools?q=weather'\n\n\
             The stack is serving. Ctrl-C stops it, and throws it away.",
            folder.path().display()
        ),
        None => "   toolbooth dev     # a stack that keeps its state; then, in another terminal:\n   \
                 toolbooth register examples/weather.toml --price 0.25 --wallet 5FHneW46xGXgs5mUiveU4sbTyGBzmstUspZC92UhjJM694ty\n   \
                 toolbooth search forecast\n   toolbooth --help"
            .into(),
    });
    if out.json {
        story["binary"] = binary.into();
        story["data_dir"] = json!(serving.map(TempDir::path));
        out.one(&story, &[]);
    }
    Ok(())
}
