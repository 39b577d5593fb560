//! Removes the copies of erased rows that could not go with an erasure's commit.
//!
//! The erasure's entry says that it is unfinished until the last step here. Any process may take
//! these steps, any number of times, so the next command finishes what a killed one began.

use lockstep_plan::{Error, ErrorKind, HAS_COMMITTED, REDACTED, Result, may_quote_a_row};
use serde_json::Value;

use crate::crash::crash_point;
use crate::events::{EventStream, erase_events, event_filters};
use crate::ledger::{Entry, UNFINISHED};
use crate::warehouse::Warehouse;

/// Does nothing unless `entry` is an unfinished erasure. `clear_scratch` removes the scratch files
/// of the runs that aimed at this entry or an earlier one.
pub fn finish_erasure(
    warehouse: &dyn Warehouse,
    entry: &Entry,
    clear_scratch: impl Fn() -> Result<()>,
) -> Result<()> {
    if !entry.is_unfinished {
        return Ok(());
    }
    let finish = || {
        warehouse.recover(entry)?;
        for (stream, filter) in event_filters(&entry.erased) {
            erase_events(warehouse, &stream, &filter)?;
        }
        warehouse.edit_entries(1..entry.number, &redact)?;
        crash_point("after redacting the ledger");
        warehouse.discard(&entry.run)?;
        warehouse.purge(entry)?;
        clear_scratch()?;
        crash_point("before an erasure is marked as finished");
        warehouse.edit_entries(entry.number..entry.number + 1, &|json| {
            json.as_object_mut().map(|members| members.shift_remove(UNFINISHED));
        })
    };
    // Another process that takes the same steps may remove a file that this one is reading.
    finish().or_else(|_| finish()).map_err(|error: Error| {
        let way_out = error.hint.clone().map(|hint| hint + "; ").unwrap_or_default();
        // A conflict would start the run again, as if nothing had been committed.
        let kind = if error.kind == ErrorKind::Conflict { ErrorKind::Retry } else { error.kind };
        Error { kind, ..error }
            .within(format_args!(
                "run {} {HAS_COMMITTED} copies of the erased rows remain",
                entry.number
            ))
            .hint(way_out + "the next command on this warehouse removes them")
    })
}

/// Takes out of a stored entry the texts that may quote a row.
fn redact(entry: &mut Value) {
    fn items<'a>(json: &'a mut Value, name: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
        json.get_mut(name).and_then(Value::as_array_mut).into_iter().flatten()
    }
    for note in items(entry, "loads").flat_map(|load| items(load, "notes")) {
        if note.as_str().is_some_and(may_quote_a_row) {
            *note = REDACTED.into();
        }
    }
    let plans = entry.get_mut("events").and_then(Value::as_object_mut).into_iter().flatten();
    let events = plans.flat_map(|(_, events)| items(events, "set_aside"));
    events.filter_map(|event| event.get_mut("reason")).for_each(|reason| *reason = REDACTED.into());
}

/// Makes events durable, all or none. Of an event that holds an erased key, only a tombstone is.
pub fn push_events(
    warehouse: &dyn Warehouse,
    stream: &EventStream,
    events: &[(String, String)],
) -> Result<()> {
    let filter = |head: Option<&Entry>| {
        head.and_then(|head| event_filters(&head.erased).remove(stream.name())).unwrap_or_default()
    };
    // The events are not at fault, so their sender must keep them.
    let retry = |error| Error { kind: ErrorKind::Retry, ..error };
    let head = warehouse.head().map_err(retry)?;
    let erased = filter(head.as_ref());
    stream.append(warehouse, events, &erased)?;
    // An erasure that committed meanwhile may have missed this push, or the file that it merged.
    let catch_up = || {
        if warehouse.entry(head.map_or(1, |head| head.number + 1))?.is_none() {
            return Ok(());
        }
        let now = filter(warehouse.head()?.as_ref());
        if now == erased { Ok(()) } else { erase_events(warehouse, stream.name(), &now) }
    };
    catch_up().map_err(retry)
}
