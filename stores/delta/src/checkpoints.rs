//! The checkpoints of a table's Delta log, which keep it quick to read after years of loads.

use chrono::{TimeDelta, Utc};
use delta_kernel::Snapshot;
use deltalake_core::logstore::LogStoreRef;
use deltalake_core::{DeltaResult, DeltaTable, DeltaTableError, checkpoints};
use object_store::ObjectStoreExt;

/// Delta's own default.
const LOG_RETENTION: TimeDelta = TimeDelta::days(30);
/// Trimming lists the whole log, so it waits until this part of the retention is overdue.
const OVERDUE_SHARE: i32 = 32;
const SUFFIX: &str = ".checkpoint.parquet";

/// Writes a checkpoint of the newest version. `names` are those of the log's files, in order.
pub async fn write(store: LogStoreRef, names: Vec<String>) -> DeltaResult<()> {
    let (root, engine) = (store.transaction_url(None)?, store.engine(None));
    let written = tokio::task::spawn_blocking(move || {
        let snapshot = Snapshot::builder_for(root).build(engine.as_ref())?;
        snapshot.checkpoint(engine.as_ref(), None)?;
        Ok::<_, DeltaTableError>(snapshot.table_properties().clone())
    });
    let properties =
        written.await.map_err(|error| DeltaTableError::Generic(error.to_string()))??;
    if properties.enable_expired_log_cleanup == Some(false) {
        return Ok(());
    }
    let (files, folder) = (store.object_store(None), store.log_path());
    let path = |name: &str| folder.clone().join(name);
    let modified = async |name: &str| files.head(&path(name)).await.map(|it| it.last_modified);

    // A checkpoint repeats every file that was removed within a week. Of a busy table's, one for each
    // day is enough, beside the one that readers may have open.
    let earlier: Vec<_> = names.iter().filter(|name| name.ends_with(SUFFIX)).collect();
    if let [.., kept, surplus, _] = earlier[..]
        && modified(surplus).await? - modified(kept).await? < TimeDelta::days(1)
    {
        files.delete(&path(surplus)).await?;
    }

    let retention = properties.log_retention_duration.and_then(|it| TimeDelta::from_std(it).ok());
    let retention = retention.unwrap_or(LOG_RETENTION);
    let oldest = names.iter().find(|name| name.starts_with(|first: char| first.is_ascii_digit()));
    if let Some(oldest) = oldest
        && Utc::now() - modified(oldest).await? - retention > retention / OVERDUE_SHARE
    {
        let mut table = DeltaTable::new(store.clone());
        table.load().await?;
        checkpoints::cleanup_metadata(&table, None).await?;
    }
    Ok(())
}
