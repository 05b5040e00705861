//! Sells a typed Rust tool on a `toolbooth dev` stack, until Ctrl-C.
//!
//! `cargo run --example sell -- NODE CONTRACT`

use std::borrow::Cow;

use anyhow::{Context, Result, bail};
use rmcp::{
    ErrorData,
    handler::server::router::tool::{SyncTool, ToolBase},
    schemars::{self, JsonSchema},
};
use serde::{Deserialize, Serialize};
use toolbooth_client::{Chain, Registry, Signer};
use toolbooth_gateway::{AddOptions, Config, Folder, Gateway, Seller, Source};
use toolbooth_protocol::Amount;
use toolbooth_transport::{Native, Natives};

struct LeapYear;

#[derive(Default, Deserialize, JsonSchema)]
struct Question {
    /// A year of the Gregorian calendar.
    year: i32,
}

#[derive(Serialize, JsonSchema)]
struct Answer {
    leap: bool,
}

impl ToolBase for LeapYear {
    type Parameter = Question;
    type Output = Answer;
    type Error = ErrorData;

    fn name() -> Cow<'static, str> {
        "leap_year".into()
    }

    fn description() -> Option<Cow<'static, str>> {
        Some("Tells whether a year is a leap year".into())
    }
}

impl SyncTool<()> for LeapYear {
    fn invoke(_: &(), Question { year }: Question) -> Result<Answer, ErrorData> {
        Ok(Answer { leap: year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) })
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [node, contract] = &arguments[..] else { bail!("usage: sell NODE CONTRACT") };
    let registry = Registry::open(&Chain::connect(node).await?, contract.parse()?).await?;
    let creator = Signer::from_uri("//Charlie")?;

    // A real seller keeps this folder, which holds the ledger, and listens at a fixed address.
    let path = tempfile::tempdir()?;
    let folder = Folder::open(path.path())?;
    let natives = Natives::default().with(Native::sync::<LeapYear, _>(()));
    let mut record = natives.record("leap_year").context("no such tool")?;
    let mut config = Config::new("127.0.0.1:0".parse()?);
    config.natives = natives;
    let gateway = Gateway::start(registry.clone(), folder.clone(), config).await?;

    // This registers the tool, gives the gateway tokens for its fees, and approves the tool there.
    record.name = format!("leap year {}", gateway.address().port());
    let mut options = AddOptions::default();
    options.import.source = Some(Source::Record(record.into()));
    options.price = Some(Amount::from_tokens("0.25")?);
    options.wallet = Some(creator.account());
    let record = Seller::new(registry, creator, folder).add(&options).await?.record;

    println!("selling {}", record.tool_id);
    Ok(gateway.run_until(async { drop(tokio::signal::ctrl_c().await) }).await?)
}
