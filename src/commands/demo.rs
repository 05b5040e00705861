//! `demo`: the whole story on a throwaway stack.

mod cast;

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;
use toolbooth_protocol::{Amount, Deposit, ToolDefinition};

use self::cast::Cast;
use super::{dev::Realism, pay, search};
use crate::{
    output::Output,
    session::Session,
    signal::stop_requested,
    stack::{self, Stack},
    waits,
};

const NEED: &str = "how many words are in this text";
const TEXT: &str = "A payment buys a call";
const CHEAP_CALLS: u32 = 100;
/// Its bond lets the gateway be owed 5, which covers every call.
const DEPOSIT: Amount = Amount(50 * Amount::TOKEN.0);
/// The columns of a terminal that nobody has resized.
const WIDTH: u16 = 80;
const INDEXING_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub(crate) struct Demo {
    /// Leave the stack serving until Ctrl-C
    #[arg(long)]
    keep: bool,
    #[command(flatten)]
    realism: Realism,
}

impl Demo {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let mut stop = Box::pin(stop_requested()?);
        let out = Output { width: session.out.width.or(Some(WIDTH)), ..session.out };
        let folder = TempDir::with_prefix("toolbooth-demo-")?;
        out.say("1. Starting a node, an indexer and a gateway, and deploying the contract\n");
        let options = stack::Options { node: self.realism.node_options(), ..Default::default() };
        let stack = Stack::start(folder.path(), &session.cache_dir(), options).await?;
        waits::report(stack.registry.chain().clone());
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
    let endpoints = &stack.endpoints;
    out.say(format!(
        "   The node is at {}.\n   The contract is at {}.",
        endpoints.node, endpoints.contract
    ));
    let (cast, mut story) = (Cast::new(stack, folder.path()).await?, json!(endpoints));

    out.say("\n2. A creator puts two tools on sale\n");
    let tools = cast.open_shop().await?;
    if !out.json {
        out.records(&tools);
    }
    story["tools"] = json!(tools);

    out.say(format!("\n3. An agent asks the indexer: {NEED:?}\n"));
    let found = search_until_found(&endpoints.indexer).await?;
    if !out.json {
        search::print(&found, out);
    }
    story["found"] = json!(found);

    out.say(format!("\n4. It pays on chain for one call of {:?}, and makes it\n", tools[0].name));
    let before = cast.balances().await?;
    let paid = cast.agent.pay(tools[0].tool_id, None).await?;
    story["output"] = call(&cast, &tools[0], TEXT).await?;
    out.say(format!("   {TEXT:?} gives\n   {}\n", story["output"]["structuredContent"]));
    story["balances"] = cast.changes_since(before, out).await?;
    story["payment"] = pay::to_json(&paid);
    let (price, fee) = (paid.payment.amount.tokens(), paid.receipt.fee.tokens());
    out.say(format!(
        "   The contract split {price} tokens, 5% to 95%.\n   The agent also paid a fee of {fee}."
    ));

    out.say("\n5. It opens one chequebook, and buys from both tools with no more transactions\n");
    story["chequebook"] = use_chequebook(&cast, &tools, out).await?;
    Ok(story)
}

async fn use_chequebook(cast: &Cast, tools: &[ToolDefinition], out: Output) -> Result<Value> {
    let (agent, before) = (&cast.agent, cast.balances().await?);
    agent.open_chequebook(Deposit::of(DEPOSIT, Amount::ATTO), None).await?;
    let fees = agent.wallet().spending_in(None)?.fees;
    call(cast, &tools[0], "One deposit pays every tool").await?;
    for number in 1..=CHEAP_CALLS {
        call(cast, &tools[1], &number.to_string()).await?;
    }
    let fees = agent.wallet().spending_in(None)?.fees.checked_sub(fees)?;
    out.say(format!(
        "   It called {:?} once and {:?} {CHEAP_CALLS} times, for {} in fees.\n",
        tools[0].name,
        tools[1].name,
        fees.tokens()
    ));

    cast.claim_cheques().await?;
    let chequebook = agent.chequebooks().await?.pop().context("the chequebook is gone")?;
    let mut facts = json!(chequebook);
    (facts["fees_for_calls"], facts["balances"]) =
        (json!(fees), cast.changes_since(before, out).await?);
    out.say(format!(
        "   The gateway claimed {} tokens in one transaction, split the same way.\n   The other {} wait for later calls.",
        chequebook.claimed.tokens(),
        chequebook.balance.checked_add(chequebook.bond)?.tokens()
    ));
    Ok(facts)
}

async fn call(cast: &Cast, tool: &ToolDefinition, text: &str) -> Result<Value> {
    let answer = cast.agent.call(tool.tool_id, &tool.name, json!({ "text": text })).await?;
    anyhow::ensure!(answer.receipt.is_some(), "the call failed: {}", answer.output.text());
    Ok(json!(answer.output))
}

/// The indexer follows the chain by itself, so it may be a moment behind.
async fn search_until_found(indexer: &str) -> Result<Vec<Value>> {
    let poll = async {
        loop {
            let found = search::query(indexer, &[("q", NEED.into())]).await?.items;
            if !found.is_empty() {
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
            "   export TOOLBOOTH_DATA_DIR='{}'\n   toolbooth call {tool} --args '{{\"text\": \"one two\"}}'\n\n\
             The explorer is at {indexer}.\nCtrl-C stops the stack, and throws it away.",
            folder.path().display()
        ),
        None => "   toolbooth demo --keep    # the same, left serving, with its explorer\n   \
                 toolbooth dev            # an empty stack that keeps its state\n   toolbooth --help"
            .into(),
    });
    if out.json {
        story["binary"] = binary.into();
        story["data_dir"] = json!(serving.map(TempDir::path));
        out.one(&story, &[]);
    }
    Ok(())
}
