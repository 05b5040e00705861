//! What each release stored opens whole, and can be audited before and after.

use anyhow::Result;
use futures::future::try_join_all;
use toolbooth_indexer::offline::{Writer, replay_differences};

use crate::{accounts::story, database::Database, fixture::*};

on_both!(each_released_schema_is_migrated_with_all_that_follows_from_its_log);

async fn each_released_schema_is_migrated_with_all_that_follows_from_its_log(
    database: &Database,
) -> Result<()> {
    let mut log = Log::new();
    let [sold, ..] = story(&mut log);
    Writer::open(&database.url, &deployment()).await?.apply(&log.batch()).await?;
    let by_owner = format!("/v1/earnings/tools?owner={ALICE}");
    let lists = ["/v1/tools", "/v1/payments", "/v1/earnings/tools", "/v1/purchases", &by_owner];
    let served = async || {
        let stack = Stack::start(database).await?;
        let served = try_join_all(lists.map(|path| stack.all(path))).await?;
        stack.indexer.run_until(async {}).await?;
        anyhow::Ok(served)
    };
    let before = served().await?;
    assert_eq!(before[0][0]["stats"]["returning_payers"], 1);

    for release in [3, 2, 1] {
        database.go_back_to(release).await?;
        assert_eq!(replay_differences(&database.url).await?, [""; 0], "release {release}");
        assert_eq!(served().await?, before, "release {release}");
        assert_eq!(replay_differences(&database.url).await?, [""; 0], "after release {release}");
    }

    let mut stack = Stack::start(database).await?;
    log.rate(sold, TREASURY, 3);
    stack.writer.apply(&log.batch()).await?;
    assert_eq!(stack.tool(sold).await?["rating"]["volume"], "3000", "old payments weigh too");
    Ok(())
}
