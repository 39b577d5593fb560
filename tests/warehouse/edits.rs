//! The rules of history, and back ends carrying out their edits, below the command line.

use arrow::array::{AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Int64Type;
use chrono::{DateTime, Utc};
use itertools::{Itertools, iproduct};
use lockstep_diff::{Changes, Position};
use lockstep_plan::{Apply, CompareOptions, Counts, ReadOptions, RunContext};
use lockstep_sources::source::{Pair, TypedSource};
use lockstep_storage::Location;
use lockstep_warehouse::history::{Edit, Fact, Facts, Role, Value};
use lockstep_warehouse::{Action, DiffedTable, Entry, History, Layout, Scope, TableRun, Target};

use super::{Maker, Site};

#[test]
fn no_combination_of_settings_and_facts_breaks_a_version() {
    use lockstep_plan::History as Tracking;
    let (supplied, now) = (["id", "n", "m"].map(String::from), DateTime::<Utc>::UNIX_EPOCH);
    let trackings = [Tracking::None, Tracking::All, Tracking::Columns(vec!["n".into()])];
    for (tracking, soft_deletes, facts) in
        iproduct!(trackings, [false, true], Facts::all().collect_vec())
    {
        let layout = Layout {
            key: vec!["id".into()],
            versioned: tracking != Tracking::None,
            soft_deletes,
            previous: vec!["m".into()],
            surrogate_key: Some("sk".into()),
        };
        let names = [&supplied[..], &layout.own_columns()].concat();
        let columns = names.iter().map(|name| (name.as_str(), false)).collect_vec();
        let history = History::new(&layout, &tracking, &supplied, &columns, now);
        let has = |fact: Fact| facts.0 & fact.bit() != 0;
        let edits = history.decide(facts).map(|(_, edits)| edits).unwrap_or_default();
        let addressing = edits.iter().filter(|edit| !matches!(edit, Edit::Insert(_))).count();
        assert_eq!(addressing, usize::from(has(Fact::Stored) && !edits.is_empty()));
        let surrogate = history.column(Role::SurrogateKey).unwrap();
        for edit in edits {
            match edit {
                Edit::Close(end) => {
                    assert!(layout.versioned && !has(Fact::StartsNow) && end == now)
                }
                Edit::Remove => assert!(!soft_deletes && !has(Fact::Incoming)),
                Edit::Overwrite(values) => assert_eq!(values[surrogate], Value::Stored),
                Edit::Insert(values) => {
                    assert_eq!(values[surrogate], Value::NextKey);
                    assert!(has(Fact::Stored) || !values.contains(&Value::Stored));
                    assert!(has(Fact::Incoming) || !values.contains(&Value::Incoming));
                }
            }
        }
    }
}

/// A change as of day 2 splits the version that was valid from day 1 to day 3.
pub fn an_edit_may_address_a_closed_version(maker: Maker) {
    let site = Site::new(maker, "item: {key: [id], history: all}");
    site.load(1, "id,n\n1,10\n");
    site.load(3, "id,n\n1,30\n");
    let warehouse = site.open();
    let head = warehouse.head().unwrap();
    let as_of = "2031-01-02T00:00:00Z".parse().unwrap();
    let run = RunContext {
        id: "late".into(),
        plan: "test".into(),
        warehouse: site.warehouse.clone(),
        as_of,
        dry_run: false,
        allow_deletes: false,
        allow_stale: false,
    };
    let apply =
        Apply { table: "item".into(), history: lockstep_plan::History::All, ..Apply::default() };
    let existing = warehouse.describe_tables(head.as_ref(), &["item".into()]).unwrap().remove(0);
    let (key, supplied) = (vec!["id".to_owned()], vec!["id".into(), "n".into()]);
    let scratch = Location::from(site.sandbox.path("late"));
    let mut target =
        Target::new(&run, head.as_ref(), apply, key.clone(), supplied, existing, scratch);

    let all = warehouse.all_rows(&mut target).unwrap();
    let (old, old_at) = row_where_n_is(&all, 10);
    let all = all.into_source(old.num_columns());
    let compare = CompareOptions { key, ..CompareOptions::default() };
    let pair = Pair::new(all.clone(), all, &ReadOptions::default(), &compare).unwrap();
    let n = old.schema().index_of("n").unwrap();
    let mut new = old.columns().to_vec();
    new[n] = std::sync::Arc::new(arrow::array::Int64Array::from(vec![20]));
    let changed = (0..new.len()).map(|at| BooleanBuffer::from(vec![at == n])).collect();
    let new = RecordBatch::try_new(old.schema(), new).unwrap();

    let scope = Scope {
        target: &target,
        pair: &pair,
        name: "only",
        linked: &[],
        watched: &[],
        covers: None,
    };
    let mut sink =
        warehouse.sink(scope, |_, _| unreachable!("the table has no invariant")).unwrap();
    sink.write(Changes::Updated { old, new, old_at: vec![old_at], changed }).unwrap();
    let counts = Counts { updated: 1, ..Counts::default() };
    let table = DiffedTable::new(target, pair, counts, &[sink.finish().unwrap()]).unwrap();
    let run_tasks = |tasks: Vec<_>| tasks.iter().map(|task| warehouse.run_task(task)).collect();
    let staged = warehouse.stage(&table, &run_tasks).unwrap();
    let mut entry = Entry::after(head.as_ref(), &run.id, &run.plan, Action::Load { as_of });
    let (input, notes, detail) = Default::default();
    entry.loads.push(TableRun { table: "item".into(), input, counts, notes, detail });
    warehouse.commit(entry, &[staged.changes]).unwrap();

    let versions = || site.lines("select n, _valid_from, _valid_to from item");
    assert_eq!(versions(), ["10|day 1|day 2", "20|day 2|day 3", "30|day 3|"]);
    site.undo().success();
    assert_eq!(versions(), ["10|day 1|day 3", "30|day 3|"]);
}

fn row_where_n_is(rows: &TypedSource, wanted: i64) -> (RecordBatch, Position) {
    let (schema, mut found) = (rows.schema(), None);
    let all = (0..schema.fields().len()).collect_vec();
    for split in 0..rows.splits() {
        let search = |marks: Vec<u32>, columns| {
            let batch = RecordBatch::try_new(schema.clone(), columns).unwrap();
            let row = batch["n"].as_primitive::<Int64Type>().iter().position(|n| n == Some(wanted));
            found = row
                .map(|row| (batch.slice(row, 1), Position { split, mark: marks[row] }))
                .or(found.take());
            Ok(())
        };
        rows.read(split, &all, false, search).unwrap();
    }
    found.unwrap()
}
