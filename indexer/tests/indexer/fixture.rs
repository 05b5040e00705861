//! Writes a contract's log by hand, and serves the database that it goes into.

use std::ops::Deref;

use anyhow::Result;
use serde_json::{Value, json};
use toolbooth_client::{Batch, BlockRef, LoggedEvent};
use toolbooth_indexer::{
    Config, Indexer,
    offline::{Deployment, Writer},
};
use toolbooth_protocol::{
    Address, Amount, Change, ChannelId, ChequebookId, Deposit, Event, Function, Hash, Listing,
    Manifest, PartRef, Payment, Registration, Revision, SequencedEvent, SessionKey, Settlement,
    Status, ToolDefinition, ToolId, ToolType, pack_functions,
};

use crate::{api::Api, database::Database};

pub(crate) const CONTRACT: Address = Address([0xc0; 20]);
pub(crate) const GENESIS: Hash = Hash([0x6e; 32]);
pub(crate) const TREASURY: Address = Address([0x7e; 20]);
pub(crate) const ALICE: Address = Address([0xa1; 20]);
pub(crate) const BOB: Address = Address([0xb0; 20]);
pub(crate) const SESSION_KEY: SessionKey = SessionKey([0x5e; 32]);
pub(crate) const TTL: u32 = 1_000_000;
/// 2030-01-01T00:00:00Z.
pub(crate) const START: u64 = 1_893_456_000;
pub(crate) const DAY: u64 = 24 * 60 * 60;

pub(crate) fn deployment_at(genesis: Hash, contract: Address) -> Deployment {
    let config = toolbooth_protocol::Config { genesis, liveness_ttl: TTL, close_delay: 600 };
    Deployment::new(contract, config, "MINI", 12)
}

pub(crate) fn deployment() -> Deployment {
    deployment_at(GENESIS, CONTRACT)
}

/// A free MCP server.
pub(crate) fn record(name: &str) -> ToolDefinition {
    ToolDefinition::new(name, "1.0.0", ToolType::Mcp, "https://tools.example/mcp", "", "general")
}

pub(crate) fn priced(name: &str, price: u128, wallet: Address) -> ToolDefinition {
    let mut record = record(name);
    (record.price_per_call, record.creator_wallet) = (Amount(price), Some(wallet));
    record
}

pub(crate) fn function(name: &str, description: &str) -> Function {
    let schema =
        json!({ "type": "object", "properties": { "days": { "minimum": 0.5, "maximum": 14 } } });
    let function = json!({ "name": name, "description": description, "inputSchema": schema });
    serde_json::from_value(function).expect("it is an object")
}

/// Events that wait to be committed, in a block that is still open.
pub(crate) struct Log {
    pub(crate) block: u32,
    pub(crate) now: u64,
    pub(crate) sequence: u64,
    events: Vec<LoggedEvent>,
}

impl Log {
    /// Starts as a deployment does.
    pub(crate) fn new() -> Self {
        let mut log = Self { block: 1, now: START, sequence: 0, events: Vec::new() };
        log.emit(Event::TreasuryChanged { treasury: TREASURY });
        log
    }

    pub(crate) fn emit(&mut self, event: Event) -> PartRef {
        self.sequence += 1;
        let transaction = event.payment().map(|_| transaction(self.sequence));
        let (sequence, timestamp) = (self.sequence, self.now);
        let entry = SequencedEvent { sequence, previous_block: self.block - 1, timestamp, event };
        self.events.push(LoggedEvent::new(self.block, transaction, entry));
        PartRef { block: self.block, sequence }
    }

    pub(crate) fn upload(&mut self, functions: &[Function]) -> Option<Manifest> {
        let packed = pack_functions(functions).expect("the functions are sound")?;
        let parts = packed.parts.into_iter().map(|data| self.emit(Event::FunctionsPart { data }));
        Some(Manifest { hash: packed.hash, parts: parts.collect() })
    }

    pub(crate) fn listing(&mut self, record: &ToolDefinition) -> Listing {
        record.to_listing(self.upload(&record.functions)).expect("the record is sound")
    }

    pub(crate) fn register(&mut self, owner: Address, record: &ToolDefinition) -> ToolId {
        let manifest = self.upload(&record.functions);
        let registration = record.to_registration(manifest).expect("the record is sound");
        self.emit(Event::Registered { owner, registration });
        record.tool_id
    }

    pub(crate) fn register_raw(&mut self, listing: Listing) -> ToolId {
        let (id, price, status) = (ToolId::random(), Amount::ZERO, Status::Active);
        let registration =
            Registration { id, price, wallet: None, operator: None, status, listing };
        self.emit(Event::Registered { owner: BOB, registration });
        id
    }

    pub(crate) fn relist(&mut self, tool: ToolId, revision: u32, listing: Listing) {
        let change = Change { listing: Some(listing), ..Change::default() };
        self.emit(Event::Updated { tool, revision: Revision(revision), change });
    }

    pub(crate) fn set_status(&mut self, tool: ToolId, status: Status) {
        self.emit(Event::StatusChanged { tool, status });
    }

    /// Returns the payment's sequence number.
    pub(crate) fn pay(&mut self, record: &ToolDefinition, payer: Address) -> u64 {
        self.emit(Event::Paid(payment(record, payer, 1))).sequence
    }

    pub(crate) fn rate(&mut self, tool: ToolId, rater: Address, stars: u8) {
        self.emit(Event::Rated { tool, rater, stars });
    }

    /// The tool's second revision.
    pub(crate) fn hand_over(&mut self, record: &mut ToolDefinition, owner: Address) {
        record.creator_wallet = Some(owner);
        let (tool, revision, wallet) = (record.tool_id, Revision(2), Some(owner));
        self.emit(Event::OwnershipTransferred { tool, revision, owner, wallet });
    }

    /// It has a balance of 400, and a bond of 100.
    pub(crate) fn open_chequebook(&mut self, id: u64, payer: Address) {
        let (chequebook, session_key) = (ChequebookId(id), SESSION_KEY);
        let deposit = Deposit::of(Amount(500), Amount::ATTO);
        self.emit(Event::ChequebookOpened { chequebook, payer, session_key, deposit });
    }

    pub(crate) fn open_channel(&mut self, id: u64, tool: ToolId, payer: Address, deposit: u128) {
        let (channel, session_key, deposit) = (ChannelId(id), SESSION_KEY, Amount(deposit));
        self.emit(Event::ChannelOpened { channel, tool, payer, session_key, deposit });
    }

    /// Returns the claim's sequence number.
    pub(crate) fn claim(
        &mut self,
        id: u64,
        record: &ToolDefinition,
        payer: Address,
        calls: u32,
    ) -> u64 {
        let (channel, payment) = (ChannelId(id), payment(record, payer, calls));
        self.emit(Event::Claimed(Settlement { channel, calls, payment })).sequence
    }

    /// Closes the block.
    pub(crate) fn batch(&mut self) -> Batch {
        let through = BlockRef { number: self.block, hash: Hash::keccak(self.block.to_be_bytes()) };
        self.block += 1;
        Batch::new(std::mem::take(&mut self.events), through, self.now, through.number)
    }
}

pub(crate) fn payment(record: &ToolDefinition, payer: Address, calls: u32) -> Payment {
    let amount = Amount(record.price_per_call.0 * u128::from(calls));
    Payment {
        tool: record.tool_id,
        revision: Revision::FIRST,
        payer,
        wallet: record.creator_wallet.expect("a paid tool has a wallet"),
        amount,
        treasury_share: amount.split().treasury,
        creator_share: amount.split().creator,
        memo: Hash([0x3e; 32]),
    }
}

pub(crate) fn transaction(sequence: u64) -> Hash {
    Hash::keccak(sequence.to_be_bytes())
}

pub(crate) fn config(database: &Database) -> Config {
    Config::new(&database.url, ([127, 0, 0, 1], 0).into(), database.folder.path().join("cache"))
}

pub(crate) async fn replica(database: &Database) -> Result<(Indexer, Api)> {
    let indexer = Indexer::start(config(database)).await?;
    let api = Api::new(format!("http://{}", indexer.address()))?;
    Ok((indexer, api))
}

/// A log, its writer, and a replica that serves it.
pub(crate) struct Stack {
    pub(crate) log: Log,
    pub(crate) writer: Writer,
    pub(crate) api: Api,
    pub(crate) indexer: Indexer,
}

impl Stack {
    pub(crate) async fn start(database: &Database) -> Result<Self> {
        let writer = Writer::open(&database.url, &deployment()).await?;
        let (indexer, api) = replica(database).await?;
        Ok(Self { log: Log::new(), writer, api, indexer })
    }

    pub(crate) async fn commit(&mut self) -> Result<()> {
        Ok(self.writer.apply(&self.log.batch()).await?)
    }

    pub(crate) async fn tool(&self, id: ToolId) -> Result<Value> {
        self.get(&format!("/v1/tools/{id}")).await
    }

    /// Some keys of every item of a list.
    pub(crate) async fn rows(&self, path: &str, keys: &[&str]) -> Result<Value> {
        let row = |item: &Value| Value::from_iter(keys.iter().map(|key| item[key].clone()));
        Ok(self.all(path).await?.iter().map(row).collect())
    }

    /// The detail of the problem that `path` must answer with.
    pub(crate) async fn problem(&self, path: &str, status: u16) -> Result<String> {
        let response = self.request(path).send().await?;
        assert_eq!(response.status(), status, "{path:.200}");
        assert_eq!(response.headers()["content-type"], "application/problem+json");
        let problem: Value = response.json().await?;
        assert_eq!(problem["status"], status);
        Ok(problem["detail"].as_str().unwrap_or_default().into())
    }
}

impl Deref for Stack {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

#[track_caller]
pub(crate) fn assert_mentions(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{text:?} does not mention {part:?}");
}
