//! Finds the tool of the `sell` example, and buys a call. FOLDER keeps the wallet's state.
//!
//! `cargo run --example buy -- NODE CONTRACT INDEXER FOLDER`

use toolbooth_sdk::{Agent, Amount, Indexer, Market, Options, Signer};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [node, contract, indexer, folder] = &arguments[..] else { Err("give four arguments")? };
    let (key, options) = (Signer::from_uri("//Bob")?, Options::new(folder).budget(Amount::TOKEN));
    let agent = Agent::connect(node, contract.parse()?, key, options).await?;
    let market = Market::new(agent.clone()).with_indexer(Indexer::new(indexer)?);
    let found = market.search("is it a leap year?").await?;
    let tool = found.first().ok_or("nobody sells that")?.record.tool_id;
    let answer = agent.call(tool, "leap_year", serde_json::json!({ "year": 2028 })).await?;
    let paid = answer.receipt.map(|receipt| receipt.amount).unwrap_or_default();
    println!("{} for {} tokens", answer.output.text(), paid.tokens());
    Ok(())
}
