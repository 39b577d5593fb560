//! What a run does to a warehouse. Most rules hold for every kind of warehouse,
//! so their tests are functions of a [`Maker`], and `every_warehouse!` declares them for one kind.

pub mod bad_rows;
mod delta;
pub mod edits;
pub mod erasure;
pub mod exports;
pub mod faults;
pub mod ledger;
pub mod nights;
pub mod past;
pub mod record_index;
pub mod references;
pub mod repair;
pub mod rules;
pub mod shapes;
pub mod shaping;
pub mod types;

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::support::{Finished, Sandbox, counts};

/// Gives the location of a new, empty warehouse, and sets the variables that it needs.
pub type Maker = fn(&mut Sandbox) -> String;

#[macro_export]
macro_rules! every_warehouse {
    ($maker:expr) => {
        $crate::every_warehouse!($maker;
            erasure::an_erased_person_is_in_no_stored_byte_and_stays_out,
            erasure::a_person_whom_the_source_has_deleted_is_erased_from_earlier_runs,
            erasure::a_killed_erasure_is_finished_by_the_next_command,
            erasure::keys_are_erased_in_every_name_and_type_that_they_had,
            erasure::facts_go_with_their_member_and_no_repair_brings_them_back,
            erasure::rows_that_were_set_aside_go_too,
            erasure::a_masked_key_is_erased_by_its_plain_value,
            erasure::the_events_of_an_erased_key_go_too,
            bad_rows::bad_rows_are_set_aside_and_their_keys_stay,
            bad_rows::rows_that_a_stray_quote_joins_to_a_bad_one_are_not_deleted,
            bad_rows::rows_without_a_parent_are_set_aside,
            bad_rows::a_bad_row_without_a_key_stops_every_delete,
            shaping::a_keyless_table_is_a_bag_of_rows,
            shaping::excluded_and_masked_values_are_stored_nowhere,
            shaping::a_column_that_may_be_absent_becomes_null,
            shaping::values_as_reports_write_them_load_exactly,
            exports::an_export_that_is_not_whole_is_refused,
            exports::an_export_that_came_before_is_refused,
            faults::a_kill_at_any_step_leaves_one_whole_run,
            faults::a_killed_undo_happens_once_or_not_at_all,
            faults::of_two_runs_at_once_one_wins,
            ledger::a_tables_load_times_outlast_their_page,
            ledger::an_entry_holds_what_its_run_changed,
            nights::random_nights_match_a_model,
            nights::the_order_of_nights_does_not_matter,
            past::the_stored_changes_replay_into_the_table,
            past::a_feed_with_a_gap_is_refused,
            past::a_query_sees_every_table_as_of_a_time,
            record_index::a_large_table_is_read_only_where_it_changed,
            record_index::an_export_is_known_by_its_content_and_its_settings,
            record_index::no_guard_is_skipped_for_an_index,
            record_index::an_index_does_not_outlive_its_rows,
            record_index::a_damaged_or_missing_index_costs_only_time,
            record_index::a_kill_leaves_no_index_that_misleads,
            references::references_are_judged_by_what_will_be_stored,
            references::a_reference_holds_for_every_plan_of_the_warehouse,
            references::a_surrogate_key_may_be_referred_to_in_any_version,
            repair::versions_split_and_merge_and_the_latest_keeps_its_key,
            repair::what_history_cannot_tell_keeps_its_newer_value,
            repair::each_night_is_repaired_under_its_own_where,
            repair::one_days_part_of_a_table_without_history_is_restated,
            repair::a_repair_reaches_back_past_a_rename_and_a_backfill,
            repair::facts_follow_a_repair,
            repair::facts_without_a_time_follow_as_if_loaded_in_order,
            repair::another_plans_facts_follow_and_never_dangle,
            repair::references_are_judged_as_of_the_restated_night,
            repair::a_repair_happens_whole_and_once,
            repair::a_repair_larger_than_memory_gives_the_same_history,
            rules::guards_refuse_before_anything_changes,
            rules::history_keeps_types_one_two_and_three,
            rules::history_can_start_later,
            rules::soft_deleted_rows_stay_and_come_back,
            rules::a_partial_snapshot_leaves_other_rows_alone,
            rules::columns_come_widen_and_go,
            rules::the_ledger_shows_runs_and_their_changes,
            rules::undo_never_reuses_a_surrogate_key,
            shapes::a_renamed_column_keeps_its_history,
            shapes::a_new_column_is_backfilled_into_the_current_versions,
            shapes::a_loaded_table_gains_a_surrogate_key,
            types::a_stray_value_never_turns_a_column_into_text,
            types::a_stray_value_is_found_beyond_the_sample,
            types::a_declared_type_converts_a_column_and_changes_no_row,
            types::text_becomes_a_number_only_if_every_stored_value_fits,
            types::a_typed_source_may_change_a_type_where_nothing_is_lost,
            types::the_spelling_of_dates_and_numbers_is_remembered,
            types::a_past_run_is_shown_in_the_types_that_it_had,
            types::a_flows_read_remembers_too,
        );
    };
    ($maker:expr; $($module:ident::$name:ident,)+) => {
        $(#[test]
        fn $name() {
            $crate::warehouse::$module::$name($maker);
        })+
    };
}

/// Each column's value as text; `None` for NULL.
pub type Row = BTreeMap<String, Option<String>>;

/// A plan, its exports and its warehouse.
pub struct Site {
    pub sandbox: Sandbox,
    pub warehouse: String,
}

impl Site {
    pub fn new(maker: Maker, tables: &str) -> Self {
        let mut sandbox = Sandbox::new();
        let site = Self { warehouse: maker(&mut sandbox), sandbox };
        site.plan(tables);
        site
    }

    pub fn plan(&self, tables: &str) {
        let head = format!("name: test\nsource: exports\nwarehouse: '{}'\n", self.warehouse);
        let settings = self.sandbox.plan_settings;
        self.sandbox.write("plan.yaml", format!("{head}{settings}tables: {{{tables}}}\n"));
    }

    pub fn export(&self, table: &str, csv: &str) {
        self.sandbox.write(&format!("exports/{table}.csv"), csv);
    }

    /// A run as of that day of January 2031.
    pub fn command(&self, day: usize, flags: &[&str]) -> std::process::Command {
        let as_of = format!("2031-01-{day:02}T00:00:00Z");
        self.sandbox.command(&[&["run", "plan.yaml", "--json", "--as-of", &as_of], flags].concat())
    }

    pub fn run(&self, day: usize, flags: &[&str]) -> Finished {
        self.command(day, flags).output().unwrap().into()
    }

    /// Exports and loads the table `item`, and gives its counts.
    #[track_caller]
    pub fn load(&self, day: usize, csv: &str) -> [u64; 3] {
        self.export("item", csv);
        counts(&self.run(day, &[]).json()["tables"]["item"])
    }

    /// The warehouse, in this process.
    pub fn open(&self) -> std::sync::Arc<dyn lockstep_warehouse::Warehouse> {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        lockstep_stores::open(&self.warehouse).unwrap()
    }

    pub fn undo(&self) -> Finished {
        self.sandbox.run(&["undo", "plan.yaml", "--json"])
    }

    #[track_caller]
    fn query(&self, sql: &str, flags: &[&str]) -> Vec<Value> {
        let answer = self.sandbox.json(&[&["query", &self.warehouse, sql], flags].concat());
        answer["rows"].as_array().unwrap().clone()
    }

    /// Sorted, with `|` between the values and nothing for NULL.
    #[track_caller]
    pub fn lines(&self, sql: &str) -> Vec<String> {
        let line = |row: &Value| {
            let cells = row.as_object().unwrap().values().map(|v| text(v).unwrap_or_default());
            cells.collect::<Vec<_>>().join("|")
        };
        sorted(self.query(sql, &[]).iter().map(line))
    }

    #[track_caller]
    pub fn rows(&self, table: &str, flags: &[&str]) -> Vec<Row> {
        let row = |row: &Value| {
            row.as_object().unwrap().iter().map(|(name, v)| (name.clone(), text(v))).collect()
        };
        sorted(self.query(&format!("select * from {table}"), flags).iter().map(row))
    }

    /// The values that are not NULL, each as the JSON that was printed, so with every digit.
    #[track_caller]
    pub fn exact_rows(&self, table: &str, flags: &[&str]) -> Vec<BTreeMap<String, String>> {
        type Members<T> = BTreeMap<String, T>;
        let sql = format!("select * from {table}");
        let printed = self
            .sandbox
            .run(&[&["query", &self.warehouse, &sql, "--json"], flags].concat())
            .success();
        let answer: Members<&RawValue> = serde_json::from_str(&printed).unwrap();
        let rows: Vec<Members<Option<&RawValue>>> =
            serde_json::from_str(answer["rows"].get()).unwrap();
        let cell = |(name, json): (String, Option<&RawValue>)| Some((name, json?.get().to_owned()));
        sorted(rows.into_iter().map(|row| row.into_iter().filter_map(cell).collect()))
    }

    /// No run has left a scratch file, in the warehouse or in the state folder.
    #[track_caller]
    pub fn assert_tidy(&self) {
        let is_scratch = |path: &String| path.contains("scratch/") || path.contains(".lockstep-");
        let left: Vec<_> =
            files_below(self.sandbox.root()).into_iter().filter(is_scratch).collect();
        assert_eq!(left, [""; 0]);
    }
}

/// A number is spelt without trailing zeros, and midnight in January 2031 as `day N`.
fn text(value: &Value) -> Option<String> {
    Some(match value {
        Value::Null => return None,
        Value::Number(number) => number.as_f64().unwrap().to_string(),
        Value::String(text) => {
            match text.strip_prefix("2031-01-").and_then(|t| t.split_once('T')) {
                Some((day, _)) => format!("day {}", day.trim_start_matches('0')),
                None => text.clone(),
            }
        }
        other => other.to_string(),
    })
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort();
    items
}

pub fn files_below(folder: &std::path::Path) -> Vec<String> {
    let entries =
        std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    sorted(entries.flat_map(|path| match path.is_dir() {
        true => files_below(&path),
        false => vec![path.display().to_string()],
    }))
}
