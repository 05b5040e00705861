//! The indexer with no node: events go straight to the writer, and answers come over HTTP.
//!
//! Every test that touches a database runs on both SQLite and PostgreSQL.

/// Makes a test for each database out of each `async fn(&Database) -> Result<()>`.
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn sqlite() -> anyhow::Result<()> {
                super::$test(&super::Database::sqlite()?).await
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn postgres() -> anyhow::Result<()> {
                super::$test(&super::Database::postgres().await?).await
            }
        }
    )*};
}

mod api;
mod database;
mod fixture;
#[allow(dead_code, reason = "the protocol's own tests use the rest")]
#[path = "../../../contracts/protocol/tests/protocol/model.rs"]
mod model;
#[allow(dead_code, reason = "the gateway's tests use the rest")]
#[path = "../../../tests/support/postgres.rs"]
mod postgres;

mod accounts;
mod audit;
mod channels;
mod chequebooks;
mod feed;
mod graphql;
mod hostile;
mod http;
mod mcp;
mod migrations;
mod money;
mod random;
mod ratings;
mod restart;
mod sales;
mod tools;
mod writer;
