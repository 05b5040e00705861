//! The indexer as a process, on a real node: it stays equal to the chain, or stops and says why.

#[allow(dead_code, reason = "the indexer's own tests use the rest")]
#[path = "../indexer/tests/indexer/api.rs"]
mod api;
#[path = "../indexer/tests/indexer/database.rs"]
mod database;

mod channels;
mod chequebooks;
mod connections;
mod disk;
mod hostile;
mod large_blocks;
mod meaning;
mod nodes;
mod simulation;
mod sparse;
mod stops;
mod upgrade;
mod writers;

use std::ops::Deref;

use serde_json::Value;

use self::{api::Api, database::Database};
use crate::support::{Service, World, eventually, postgres};

/// One of each kind, so that a story needs only one node to try both.
async fn databases() -> [Database; 2] {
    [Database::sqlite().unwrap(), Database::postgres().await.unwrap()]
}

fn index_arguments<'a>(database: &'a Database, options: &[&'a str]) -> Vec<&'a str> {
    [&["index", "--database", &database.url, "--listen", "127.0.0.1:0"], options].concat()
}

/// A running `toolbooth index`.
struct Indexer {
    process: Service,
    api: Api,
}

impl Indexer {
    async fn start(world: &World, database: &Database, options: &[&str]) -> Self {
        Self::serving(world.cli.spawn(&index_arguments(database, options))).await
    }

    async fn serving(mut process: Service) -> Self {
        let url = process.next_line().await["indexer"].as_str().unwrap().into();
        Self { process, api: Api::new(url).unwrap() }
    }

    async fn status_when(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(what, async || {
            assert_not_stopped(&self.process);
            self.get("/v1/status").await.ok().filter(&holds)
        })
        .await
    }

    async fn until_role(&self, role: &str) {
        self.status_when(role, |status| status["role"] == role).await;
    }

    /// Waits until `/readyz` has this status, and returns its body.
    async fn until_readiness(&self, status: u16) -> String {
        disk::until_readiness(self, status).await
    }

    /// Waits until it has all that is finalized now.
    async fn catch_up(&self, world: &World) -> Value {
        let head =
            eventually("the node answers", async || world.chain.finalized().await.ok()).await;
        let reached = |status: &Value| status["indexed_block"].as_u64() >= Some(head.number.into());
        self.status_when("the indexer has caught up", reached).await
    }

    async fn assert_catches_up_to_a_clean_audit(&self, world: &World, database: &Database) {
        let finalized = world.chain.finalized().await.unwrap().number;
        self.catch_up(world).await;
        assert_clean_audit_from(world, database, finalized).await;
    }

    /// The names of the active tools, in order of registration, once it has caught up.
    async fn listed(&self, world: &World) -> Vec<String> {
        self.catch_up(world).await;
        self.names("sort=oldest").await.unwrap()
    }
}

impl Deref for Indexer {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

fn assert_not_stopped(indexer: &Service) {
    let log = indexer.log();
    assert!(!log.lines().any(|line| line.starts_with("error: ")), "the indexer stopped: {log}");
}

async fn assert_clean_audit(world: &World, database: &Database) {
    let finalized = world.chain.finalized().await.unwrap().number;
    assert_clean_audit_from(world, database, finalized).await;
}

/// For a chain that goes on making blocks: the index is at `block`, or at a later final one.
async fn assert_clean_audit_from(world: &World, database: &Database, block: u32) {
    let report = toolbooth_indexer::audit(&database.url, &world.registry).await.unwrap();
    assert_eq!(report.differences, [""; 0]);
    let finalized = world.chain.finalized().await.unwrap().number;
    assert!((block..=finalized).contains(&report.block), "{report:?} at {finalized}");
}
