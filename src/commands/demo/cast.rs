//! The demo's parties: their keys, their tools and their balances.

use std::path::Path;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use serde_json::{Value, json};
use toolbooth_client::Signer;
use toolbooth_gateway::{Folder, UpstreamSecrets};
use toolbooth_protocol::{Account, Amount, ToolDefinition};
use toolbooth_sdk::{Agent, Options};
use toolbooth_transport::Natives;

use crate::{commands::FAUCET, output::Output, session::gateway_dir, stack::Stack};

const STAKE: Amount = Amount(100 * Amount::TOKEN.0);

/// Built-in tools, each with its price in tokens, its category and its tags.
const TOOLS: [(&str, &str, &str, [&str; 2]); 2] = [
    ("text_stats", "2", "language", ["counting", "text"]),
    ("keccak256", "0.001", "cryptography", ["ethereum", "hashing"]),
];

pub(super) struct Cast {
    pub(super) agent: Agent,
    creator: Signer,
    folder: Folder,
    gateway: String,
    parties: [(&'static str, Account); 3],
}

impl Cast {
    pub(super) async fn new(stack: &Stack, data_dir: &Path) -> Result<Self> {
        let (creator, payer) = (Signer::random()?, Signer::random()?);
        let (folder, faucet) = (Folder::open(gateway_dir(data_dir))?, Signer::from_uri(FAUCET)?);
        let accounts = [creator.account(), payer.account(), folder.operator()?.account()];
        let chain = stack.registry.chain();
        try_join_all(accounts.map(|account| chain.transfer(&faucet, account, STAKE))).await?;
        let treasury = stack.endpoints.treasury.into();
        let parties =
            [("agent", payer.account()), ("creator", creator.account()), ("treasury", treasury)];
        let options = Options::new(data_dir.join("agent")).budget(STAKE);
        let agent = Agent::open(stack.registry.clone(), payer, options)?;
        Ok(Self { agent, creator, folder, gateway: stack.endpoints.gateway.clone(), parties })
    }

    /// Registers the tools, and approves them in the gateway.
    pub(super) async fn open_shop(&self) -> Result<Vec<ToolDefinition>> {
        let mut records = Vec::new();
        for (name, price, category, tags) in TOOLS {
            let mut record = Natives::default().record(name).context("it is built in")?;
            (record.category, record.capabilities) = (category.into(), tags.map(Into::into).into());
            record.price_per_call = Amount::from_tokens(price)?;
            record.creator_wallet = Some(self.creator.address());
            record.operator = Some(self.folder.operator()?.address());
            record.gateway = Some(self.gateway.clone());
            records.push(record);
        }
        let registry = self.agent.registry();
        let tools = registry.register(&self.creator, &records, |_| {}).await?;
        for tool in &tools {
            self.folder.approve(registry, tool, UpstreamSecrets::default()).await?;
        }
        Ok(tools)
    }

    /// A gateway would wait until more is owed.
    pub(super) async fn claim_cheques(&self) -> Result<()> {
        self.folder.claim_cheques(self.agent.registry(), &self.folder.operator()?).await?;
        Ok(())
    }

    pub(super) async fn balances(&self) -> Result<Vec<Amount>> {
        let chain = self.agent.registry().chain();
        let balances = try_join_all(self.parties.map(|(_, account)| chain.balance(account)));
        Ok(balances.await?.iter().map(|balance| balance.spendable).collect())
    }

    /// Prints each party's balance `before` and now, and returns them.
    pub(super) async fn changes_since(&self, before: Vec<Amount>, out: Output) -> Result<Value> {
        let balances = before.into_iter().zip(self.balances().await?);
        let changes: Vec<_> = self.parties.map(|(who, _)| who).into_iter().zip(balances).collect();
        if !out.json {
            out.list(
                &changes,
                ["Tokens", "Before", "After", "Change"],
                |&(who, (before, after))| {
                    let sign = if after < before { '-' } else { '+' };
                    let change = Amount(after.0.abs_diff(before.0)).tokens();
                    [who.into(), before.tokens(), after.tokens(), format!("{sign}{change}")]
                },
            );
        }
        let entry = |(who, (before, after))| (who, json!({ "before": before, "after": after }));
        Ok(changes.into_iter().map(entry).collect())
    }
}
