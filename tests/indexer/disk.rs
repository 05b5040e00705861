//! A database that can be read but not written: the indexer is unready until it can, and loses nothing.

use std::process::Stdio;

use rlimit::Resource;
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

use super::{Api, Database, Indexer, assert_clean_audit, index_arguments};
use crate::support::{World, eventually, pass_command, record};

/// Waits until `/readyz` has this status, and returns its body.
pub(super) async fn until_readiness(api: &Api, status: u16) -> String {
    eventually("readiness changes", async || {
        let response = api.request("/readyz").send().await.expect("the indexer is running");
        match response.status() == status {
            true => response.text().await.ok(),
            false => None,
        }
    })
    .await
}

async fn assert_unready_and_readable(api: &Api) {
    let problem = until_readiness(api, 503).await;
    assert!(problem.contains("cannot be written"), "{problem}");
    assert_eq!(api.names("").await.unwrap(), ["before"]);
    let metrics = api.request("/metrics").send().await.unwrap().text().await.unwrap();
    assert!(metrics.contains("toolbooth_indexer_writes_failing 1\n"), "{metrics}");
}

async fn until_listed(api: &Api, names: &[&str]) {
    let listed = async || api.names("sort=oldest").await.ok().filter(|listed| listed == names);
    eventually("the tools are listed", listed).await;
    until_readiness(api, 200).await;
}

#[tokio::test]
async fn sqlite_s_files_cannot_grow() {
    let (world, database) = (World::new().await, Database::sqlite().unwrap());
    // With the signal ignored, a write past the file size limit fails as it does on a full disk.
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"trap '' XFSZ; exec "$@" --json"#, "sh"]);
    pass_command(&mut shell, world.cli.command(&index_arguments(&database, &[])));
    shell.stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
    let mut process = shell.spawn().unwrap();
    let line = BufReader::new(process.stdout.as_mut().unwrap()).lines().next_line().await;
    let started: Value = serde_json::from_str(&line.unwrap().unwrap()).unwrap();
    let api = Api::new(started["indexer"].as_str().unwrap().into()).unwrap();
    let (pid, hard) = (process.id().unwrap() as i32, Resource::FSIZE.get_hard().unwrap());
    let limit_files =
        |bytes| rlimit::prlimit(pid, Resource::FSIZE, Some((bytes, hard)), None).unwrap();

    world.register(&record("before")).await;
    until_listed(&api, &["before"]).await;
    limit_files(1);
    world.register(&record("during")).await;
    assert_unready_and_readable(&api).await;

    limit_files(hard);
    until_listed(&api, &["before", "during"]).await;
    assert_clean_audit(&world, &database).await;
}

/// Small writes, such as taking the lock, still succeed here, as they can on a disk that is nearly full.
#[tokio::test]
async fn postgres_has_no_room_for_an_event() {
    const FILL: &str = "CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS \
        $$ BEGIN RAISE disk_full; END $$; \
        CREATE TRIGGER full_disk BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION full_disk()";
    let (world, database) = (World::new().await, Database::postgres().await.unwrap());
    let indexer = Indexer::start(&world, &database, &[]).await;
    world.register(&record("before")).await;
    until_listed(&indexer, &["before"]).await;

    database.execute(FILL).await.unwrap();
    world.register(&record("during")).await;
    assert_unready_and_readable(&indexer).await;

    database.execute("DROP TRIGGER full_disk ON events").await.unwrap();
    until_listed(&indexer, &["before", "during"]).await;
    assert_clean_audit(&world, &database).await;
}
