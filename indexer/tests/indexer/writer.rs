//! One writer, whole batches, and a database that belongs to one contract.

use std::{future::pending, pin::pin};

use anyhow::Result;
use futures::future::{Either, select};
use toolbooth_client::Cursor;
use toolbooth_indexer::{
    Config, Indexer,
    offline::{Writer, replay_differences},
};
use toolbooth_protocol::{Amount, Event, Hash, Status, ToolId};

use crate::{api::eventually, database::Database, fixture::*};

on_both!(
    a_gap_or_a_repeat_is_refused_with_nothing_written,
    an_impossible_event_is_refused,
    a_failure_at_the_last_write_undoes_the_whole_batch,
    a_second_writer_waits_and_takes_over,
    a_writer_that_lost_its_lock_cannot_commit,
    another_chain_or_contract_is_refused,
    a_later_schema_stops_writers_and_replicas,
    with_no_node_in_reach_only_a_new_database_fails_to_start,
);

async fn a_gap_or_a_repeat_is_refused_with_nothing_written(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let first = stack.log.batch();
    stack.writer.apply(&first).await?;
    for name in ["a", "b", "c"] {
        stack.log.register(ALICE, &record(name));
    }
    let whole = stack.log.batch();
    let mut holed = whole.clone();
    holed.events.remove(1);

    let gap = stack.writer.apply(&holed).await.unwrap_err();
    assert_eq!(gap.name(), "SequenceGap");
    assert_mentions(gap, "event 3 comes next, but the node gave event 4");
    assert_eq!(stack.writer.apply(&first).await.unwrap_err().name(), "SequenceGap");
    assert_eq!(stack.get("/v1/status").await?["indexed_block"], 1);
    assert_eq!(stack.names("").await?, [""; 0]);

    stack.writer.apply(&whole).await?;
    assert_eq!(stack.names("").await?, ["a", "b", "c"]);
    Ok(())
}

async fn an_impossible_event_is_refused(database: &Database) -> Result<()> {
    let mut writer = Writer::open(&database.url, &deployment()).await?;
    let tool = record("tool");
    type Spoil<'a> = &'a dyn Fn(&mut Log);
    let cases: [(Spoil, &str); 4] = [
        (&|log| log.set_status(ToolId::random(), Status::Paused), "never registered"),
        (&|log| _ = log.register(BOB, &tool), "id that is taken"),
        (&|log| log.relist(tool.tool_id, 3, tool.to_listing(None).unwrap()), "next revision"),
        (
            &|log| _ = log.emit(Event::Withdrawn { recipient: BOB, to: BOB, amount: Amount(1) }),
            "credited",
        ),
    ];
    for (spoil, problem) in cases {
        let mut log = Log::new();
        log.register(ALICE, &tool);
        spoil(&mut log);
        let error = writer.apply(&log.batch()).await.unwrap_err();
        assert_eq!(error.name(), "InconsistentEvent");
        assert_mentions(error, problem);
    }
    assert_eq!(writer.cursor(), Cursor::default());
    Ok(())
}

async fn a_failure_at_the_last_write_undoes_the_whole_batch(database: &Database) -> Result<()> {
    let mut writer = Writer::open(&database.url, &deployment()).await?;
    let (mut log, tool) = (Log::new(), priced("tool", 100, ALICE));
    log.register(ALICE, &tool);
    log.pay(&tool, BOB);
    let batch = log.batch();

    database.execute("ALTER TABLE progress RENAME COLUMN block TO hidden").await?;
    assert_eq!(writer.apply(&batch).await.unwrap_err().name(), "Database");
    drop(writer);
    database.execute("ALTER TABLE progress RENAME COLUMN hidden TO block").await?;

    let mut writer = Writer::open(&database.url, &deployment()).await?;
    assert_eq!(writer.cursor(), Cursor::default());
    writer.apply(&batch).await?;
    let (_indexer, api) = replica(database).await?;
    assert_eq!(api.each("/v1/earnings", "volume").await?, ["100"]);
    Ok(())
}

async fn a_second_writer_waits_and_takes_over(database: &Database) -> Result<()> {
    let (mut log, deployment) = (Log::new(), deployment());
    let mut first = Writer::open(&database.url, &deployment).await?;
    let mut second = pin!(Writer::open(&database.url, &deployment));

    let work = async {
        for n in 0..50 {
            log.register(ALICE, &record(&n.to_string()));
            first.apply(&log.batch()).await?;
        }
        anyhow::Ok(())
    };
    match select(second.as_mut(), pin!(work)).await {
        Either::Left(_) => panic!("two writers hold the lock"),
        Either::Right((worked, _)) => worked?,
    }
    drop(first);

    let mut second = second.await?;
    assert_eq!(second.cursor(), Cursor { block: 50, sequence: 51 });
    log.register(ALICE, &record("last"));
    second.apply(&log.batch()).await?;
    assert_eq!(replay_differences(&database.url).await?, [""; 0]);
    Ok(())
}

async fn a_writer_that_lost_its_lock_cannot_commit(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    database.break_lock().await?;
    let mut successor = Writer::open(&database.url, &deployment()).await?;

    stack.log.register(ALICE, &record("tool"));
    let batch = stack.log.batch();
    let expected = if database.is_postgres() { "DatabaseUnavailable" } else { "LockLost" };
    for _ in 0..2 {
        assert_eq!(stack.writer.apply(&batch).await.unwrap_err().name(), expected);
    }
    assert_eq!(stack.get("/v1/status").await?["sequence"], 0);

    successor.apply(&batch).await?;
    assert_eq!(stack.names("").await?, ["tool"]);
    Ok(())
}

async fn another_chain_or_contract_is_refused(database: &Database) -> Result<()> {
    drop(Writer::open(&database.url, &deployment()).await?);
    let refusal = async |genesis, contract| {
        let opened = Writer::open(&database.url, &deployment_at(genesis, contract)).await;
        opened.err().expect("it is refused")
    };
    let error = refusal(Hash([1; 32]), CONTRACT).await;
    assert_eq!(error.name(), "WrongChain");
    assert_mentions(error, &GENESIS.to_string());
    assert_eq!(refusal(GENESIS, BOB).await.name(), "WrongContract");

    let mut replica = config(database);
    replica.contract = Some(BOB);
    assert_mentions(Indexer::start(replica).await.unwrap_err(), &format!("{CONTRACT}, not {BOB}"));
    Ok(())
}

async fn a_later_schema_stops_writers_and_replicas(database: &Database) -> Result<()> {
    let Stack { writer, indexer, .. } = Stack::start(database).await?;
    drop(writer);
    let migrate = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) \
        SELECT 9999, description, success, checksum, 0 FROM _sqlx_migrations WHERE version = 1";
    database.execute(migrate).await?;

    assert_eq!(indexer.run_until(pending()).await.unwrap_err().name(), "SchemaTooNew");
    assert_eq!(Indexer::start(config(database)).await.unwrap_err().name(), "SchemaTooNew");
    let writer = Writer::open(&database.url, &deployment()).await;
    assert_eq!(writer.err().map(|error| error.name()), Some("SchemaTooNew"));
    Ok(())
}

/// A loopback port that is the test's own, and refuses connections.
fn closed_port() -> Result<(tokio::net::TcpSocket, u16)> {
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let port = socket.local_addr()?.port();
    Ok((socket, port))
}

async fn with_no_node_in_reach_only_a_new_database_fails_to_start(
    database: &Database,
) -> Result<()> {
    let (_socket, port) = closed_port()?;
    let mut config = config(database);
    config.nodes = vec![format!("ws://127.0.0.1:{port}/secret-key")];
    assert_eq!(Indexer::start(config.clone()).await.unwrap_err().name(), "MissingContract");
    config.contract = Some(CONTRACT);
    let error = Indexer::start(config.clone()).await.unwrap_err();
    assert_eq!(error.name(), "NodeUnreachable");
    assert!(!format!("{error} {config:?}").contains("secret-key"));

    let mut log = Log::new();
    log.register(ALICE, &record("tool"));
    Writer::open(&database.url, &deployment()).await?.apply(&log.batch()).await?;
    config.contract = None;
    let indexer = Indexer::start(config.clone()).await?;
    let api = crate::api::Api::new(format!("http://{}", indexer.address()))?;
    assert_eq!(api.names("").await?, ["tool"]);
    let connecting =
        async || (api.get("/v1/status").await.ok()?["role"] == "connecting").then_some(());
    eventually("it is the writer", connecting).await?;

    config.nodes.push("127.0.0.1".into());
    assert_eq!(Indexer::start(config).await.unwrap_err().name(), "InvalidNodeUrl");
    Ok(())
}

#[tokio::test]
async fn a_bad_database_is_named_without_its_password() -> Result<()> {
    let (folder, (_socket, port)) = (tempfile::tempdir()?, closed_port()?);
    let cases = [
        (format!("postgres://user:hunter2@127.0.0.1:{port}/index"), "DatabaseUnavailable"),
        ("postgres://user:hunter2@127.0.0.1:port/index".into(), "InvalidDatabaseUrl"),
        ("mysql://user:hunter2@127.0.0.1/index".into(), "InvalidDatabaseUrl"),
        ("host=127.0.0.1 password=hunter2".into(), "InvalidDatabaseUrl"),
        ("sqlite::memory:".into(), "InvalidDatabaseUrl"),
        (String::new(), "InvalidDatabaseUrl"),
        // A replica makes no file.
        (folder.path().join("mistyped.sqlite").display().to_string(), "File"),
    ];
    for (url, name) in cases {
        let config = Config::new(url, ([127, 0, 0, 1], 0).into(), folder.path());
        let error = Indexer::start(config.clone()).await.unwrap_err();
        assert_eq!(error.name(), name, "{error}");
        assert!(!format!("{error} {error:?} {config:?}").contains("hunter2"));
    }
    Ok(())
}

#[tokio::test]
async fn a_bare_path_may_hold_any_character_and_new_folders() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("new folder/100%25 sure?#.db");
    Writer::open(&path.to_string_lossy(), &deployment()).await?.apply(&Log::new().batch()).await?;
    assert!(path.exists());
    assert_eq!(replay_differences(&path.to_string_lossy()).await?, [""; 0]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_replica_waits_for_its_writer_and_outlives_lost_connections() -> Result<()> {
    let database = Database::postgres().await?;
    let (_indexer, api) = replica(&database).await?;
    assert_eq!(api.request("/v1/tools").send().await?.status(), 503);
    assert_eq!(api.request("/healthz").send().await?.status(), 200);

    let (mut writer, mut log) = (Writer::open(&database.url, &deployment()).await?, Log::new());
    writer.apply(&log.batch()).await?;
    eventually("it serves", async || api.get("/v1/status").await.ok()).await?;

    let disconnect = "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity \
        WHERE datname = current_database() AND application_name = 'toolbooth-reader'";
    database.execute(disconnect).await?;
    log.register(ALICE, &record("tool"));
    writer.apply(&log.batch()).await?;
    assert_eq!(eventually("it serves again", async || api.names("").await.ok()).await?, ["tool"]);
    Ok(())
}
