//! A warehouse's tables as DataFusion reads them.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::catalog::TableProvider;
use datafusion::datasource::empty::EmptyTable;
use datafusion::datasource::listing::{
    ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl,
};
use datafusion::error::DataFusionError;
use datafusion::prelude::{Expr, SessionContext, ident, lit};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;
use lockstep_plan::{Error, ErrorKind, Result};
use lockstep_storage::parquet_io::ParquetReader;
use lockstep_storage::{Location, PinnedFile, TableFile};
use lockstep_warehouse::{Rows, VALID_FROM, VALID_TO};

use super::failed;
use super::stored_table::{TableWithDeletions, parquet_format};

pub async fn provider(session: &SessionContext, rows: &Rows) -> Result<Arc<dyn TableProvider>> {
    if rows.files.is_empty() {
        return Ok(Arc::new(EmptyTable::new(rows.schema.clone())));
    }
    let url = |it: &TableFile| file_url(session, &it.file.location);
    let files: Vec<_> = rows.files.iter().map(url).try_collect()?;
    if rows.files.iter().any(|file| file.deleted.is_some()) {
        let (schema, stored) = (rows.schema.clone(), rows.files.clone());
        let open = move || TableWithDeletions::new(schema, &stored, &files);
        return Ok(Arc::new(crate::blocking(open).await?));
    }
    let options = ListingOptions::new(Arc::new(parquet_format())).with_file_extension("");
    let config = ListingTableConfig::new_with_multi_paths(files).with_listing_options(options);
    Ok(Arc::new(ListingTable::try_new(config.with_schema(rows.schema.clone())).map_err(failed)?))
}

/// A version is valid from its start up to its end. A NULL leaves that side open.
pub fn is_valid_at(time: DateTime<Utc>) -> Expr {
    let time =
        lit(ScalarValue::TimestampMicrosecond(Some(time.timestamp_micros()), Some("UTC".into())));
    let (start, end) = (ident(VALID_FROM), ident(VALID_TO));
    let has_started = start.clone().is_null().or(start.lt_eq(time.clone()));
    has_started.and(end.clone().is_null().or(end.gt(time)))
}

fn file_url(session: &SessionContext, file: &Location) -> Result<ListingTableUrl> {
    let url = file.url()?;
    if file.local().is_none() {
        session.register_object_store(&url, file.store()?.0);
    }
    ListingTableUrl::try_new(url, None).map_err(failed)
}

/// Call it once a query is planned. DataFusion takes a file that has gone for an empty folder.
pub async fn check_present(files: Arc<[PinnedFile]>) -> Result<()> {
    let check = move || {
        files.iter().try_for_each(|PinnedFile { location, .. }| match location.pin()? {
            Some(_) => Ok(()),
            None => Err(Error::input(format!("{location} belongs to the table, but has gone"))
                .hint("if a load has just cleaned it up, ask again; otherwise restore it")),
        })
    };
    crate::blocking(check).await
}

/// DataFusion does not say which file it could not decode, so each is read once more.
pub async fn explain(error: DataFusionError, files: Arc<[PinnedFile]>) -> Error {
    if !error.to_string().contains("Parquet") {
        return failed(error);
    }
    let read =
        move || files.iter().try_for_each(|it| ParquetReader::open(it)?.for_each(|_| Ok(())));
    match tokio::task::spawn_blocking(read).await {
        Ok(Err(found)) if found.kind == ErrorKind::Input => found,
        _ => failed(error),
    }
}
