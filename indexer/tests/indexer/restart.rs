//! The saved search index is used only with the database that it was made from.

use std::path::Path;

use anyhow::Result;
use toolbooth_indexer::{Indexer, offline::Writer};

use crate::{
    api::Api,
    database::Database,
    fixture::{ALICE, Log, Stack, config, deployment, record},
};

on_both!(
    a_restart_reads_only_what_changed_since_the_save,
    another_history_gets_an_index_of_its_own
);

async fn a_restart_reads_only_what_changed_since_the_save(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    stack.log.register(ALICE, &record("kept"));
    let changed = stack.log.register(ALICE, &record("former"));
    stack.commit().await?;
    assert_eq!(stack.names("").await?, ["kept", "former"]);
    let Stack { mut log, mut writer, indexer, .. } = stack;
    indexer.run_until(async {}).await?;

    let listing = log.listing(&record("latter"));
    log.relist(changed, 2, listing);
    log.register(ALICE, &record("new"));
    writer.apply(&log.batch()).await?;
    // Only an index that was saved still has a tool that the database now hides from a build.
    database.execute("UPDATE tools SET changed = 0 WHERE position = 0").await?;

    let (_indexer, api) = serve(database, &config(database).cache_dir).await?;
    assert_eq!(api.names("q=kept+latter+new").await?, ["kept", "latter", "new"]);
    assert_eq!(api.names("q=former").await?, [""; 0]);
    Ok(())
}

async fn another_history_gets_an_index_of_its_own(database: &Database) -> Result<()> {
    let cache = tempfile::tempdir()?;
    let (longer, shorter) = (Database::sqlite()?, Database::sqlite()?);
    let histories =
        [(database, &["ant", "bee"][..]), (&longer, &["cat", "dog", "eel"]), (&shorter, &["fox"])];
    for (database, names) in histories {
        let mut log = Log::new();
        for name in names {
            log.register(ALICE, &record(name));
        }
        Writer::open(&database.url, &deployment()).await?.apply(&log.batch()).await?;

        let (indexer, api) = serve(database, cache.path()).await?;
        assert_eq!(api.names(&format!("q={}", names.join("+"))).await?, names);
        assert_eq!(api.get("/v1/facets").await?["total"], names.len());
        indexer.run_until(async {}).await?;
        assert!(cache.path().join("search/0/checkpoint").exists());
    }
    Ok(())
}

async fn serve(database: &Database, cache: &Path) -> Result<(Indexer, Api)> {
    let mut config = config(database);
    config.cache_dir = cache.into();
    let indexer = Indexer::start(config).await?;
    let api = Api::new(format!("http://{}", indexer.address()))?;
    Ok((indexer, api))
}
