//! What every run does about earlier erasures: it finishes one that was killed, and keeps their rows out.

use itertools::Itertools;
use lockstep_plan::Result;
use lockstep_warehouse::{Entry, ErasedRows, Warehouse};

use super::open::OpenedTable;
use super::scratch::Scratch;

/// Removes what is left of the erased rows, if `entry` is an erasure that has not been finished.
pub fn finish_erasure(warehouse: &dyn Warehouse, entry: &Entry) -> Result<()> {
    let clear_scratch = || Scratch::new(warehouse)?.clear(&entry.run, entry.number);
    lockstep_warehouse::finish_erasure(warehouse, entry, clear_scratch)
}

/// Gives each table the filter of the rows that its load keeps out.
pub fn keep_out(head: Option<&Entry>, tables: &mut [OpenedTable]) -> Result<()> {
    let Some(head) = head.filter(|head| !head.erased.is_empty()) else { return Ok(()) };
    let references = tables.iter().flat_map(|table| &table.pinned.target.apply.references);
    let parents = references.map(|it| it.parent.clone()).collect_vec();
    let (mut erased, mut has_grown) = (ErasedRows::new(head), true);
    while std::mem::take(&mut has_grown) {
        for OpenedTable { name, pinned, .. } in &mut *tables {
            let filter = erased.filter_for_load(&pinned.target);
            let is_new = filter.references() != pinned.target.kept_out.references();
            pinned.target.kept_out = filter;
            if is_new && parents.contains(name) && pinned.feed.is_none() {
                has_grown |= erased.add_referring(&pinned.target, &pinned.pair)?;
            }
        }
    }
    for OpenedTable { pinned, .. } in tables {
        // The reference guard must not see the rows that are kept out.
        if !pinned.target.kept_out.is_empty() && !pinned.linked.is_empty() {
            pinned.ask_for_preview();
        }
    }
    Ok(())
}
