//! Operators that have no input.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{LogicalPlanBuilder, ident};
use lockstep_plan::{ReadOptions, Setting, Settings};
use lockstep_sources::source::{Inference, ParquetInput, Source, TypedSource};
use lockstep_storage::TableFile;
use lockstep_storage::parquet_io::ParquetWriter;
use lockstep_warehouse::events::EventStream;
use lockstep_warehouse::{DELETED_AT, VALID_FROM, VALID_TO, instant_type};

use super::prelude::*;
use crate::flows::catalogue::Site;
use crate::flows::errors::planning_error;

pub fn warehouse(call: &Call) -> Result<Relation> {
    let (mut rows, layout) = (call.input(0), &call.step.layout);
    let key = layout.key.iter().map(String::as_str).chain(layout.versioned.then_some(VALID_FROM));
    // The order of rows in the warehouse's files is arbitrary, so they are ordered by key.
    rows.order = key
        .filter_map(|name| rows.find(name))
        .map(|it| it.value.clone().sort(true, false))
        .collect();
    if rows.order.is_empty() {
        rows.order_by_values()?;
    }
    if let Some(time) = call.step.seen_at.filter(|_| layout.versioned) {
        let time = lit(ScalarValue::TimestampMicrosecond(
            Some(time.timestamp_micros()),
            Some("UTC".into()),
        ));
        let instant = |name| {
            Ok::<_, Error>(cast(rows.column("the table", name)?.value.clone(), instant_type()))
        };
        let (start, end) = (instant(VALID_FROM)?, instant(VALID_TO)?);
        rows = rows.filter(start.gt(time.clone()).is_not_true())?;
        rows.set(VALID_TO, choose([(end.clone().lt_eq(time), end)], null()));
    }
    let ends = [(layout.versioned, VALID_TO), (layout.soft_deletes, DELETED_AT)];
    for (_, end) in ends.into_iter().filter(|(has, _)| *has && call.word("versions") == "current") {
        let is_current = rows.column("the table", end)?.value.clone().is_null();
        rows = rows.filter(is_current)?;
    }
    Ok(rows)
}

fn declared(settings: &Settings) -> &Settings {
    static NONE: Settings = Settings(Vec::new());
    match settings.get("columns") {
        Some(Setting::Map(columns)) => columns,
        _ => &NONE,
    }
}

pub fn events(settings: &Settings, site: &Site) -> Result<TypedSource> {
    let name = settings.text("stream").unwrap_or_default();
    let stream = EventStream::new(name, declared(settings))?;
    let warehouse = lockstep_stores::open(site.warehouse)?;
    let file = stream.snapshot(&*warehouse, site.events.as_ref(), &site.file)?;
    TypedSource::parquet(&format!("stream {name}"), TableFile::whole([file]), stream.schema())
}

/// The values are read as the fields of a CSV file would be.
pub fn values(settings: &Settings, site: &Site) -> Result<TypedSource> {
    let (columns, rows) =
        (&declared(settings).0, settings.get("rows").map_or(&[][..], Setting::items));
    if let Some(at) = rows.iter().position(|row| row.items().len().max(1) != columns.len()) {
        let (has, wanted) = (rows[at].items().len(), columns.len());
        return Err(Error::input(format!("row {} has {has} values, for {wanted} columns", at + 1))
            .hint("give one for each column, or null"));
    }
    let (mut options, mut arrays) = (ReadOptions::default(), Vec::new());
    for (at, (name, kind)) in columns.iter().enumerate() {
        options.types.insert(name.clone(), kind.as_text().unwrap_or_default().parse()?);
        let cells: StringArray = rows.iter().map(|row| row.items().get(at)?.as_text()).collect();
        arrays.push((name, Arc::new(cells) as ArrayRef, true));
    }
    let batch = RecordBatch::try_from_iter_with_nullable(arrays);
    let batch = batch
        .map_err(|_| Error::input("`columns` is empty").hint("declare one, as in {id: integer}"))?;
    let mut writer = ParquetWriter::new(&site.file, batch.schema())?;
    writer.write(&batch)?;
    let untyped = columns.iter().map(|(name, _)| (name.clone(), Inference::AnyType)).collect();
    let input = ParquetInput::staged(writer.finish()?, "`rows`", untyped);
    let source = TypedSource::infer(Source::parquet("`rows`", vec![input], None)?, &options)?;
    let all = (0..columns.len()).collect_vec();
    (0..source.splits()).try_for_each(|split| source.read(split, &all, false, |_, _| Ok(())))?;
    Ok(source)
}

pub fn series(call: &Call) -> Result<Relation> {
    let count: u32 = call.text("count").parse().unwrap_or_default();
    let sql = format!("select value from generate_series(1, {count})");
    let plan = futures::executor::block_on(call.state.create_logical_plan(&sql));
    let plan =
        plan.and_then(|plan| LogicalPlanBuilder::from(plan).build()).map_err(planning_error)?;
    let columns = vec![NamedExpr::new(call.text("column"), ident("value"))];
    Ok(Relation::new(plan, columns, vec![ident("value").sort(true, false)], count.into()))
}
