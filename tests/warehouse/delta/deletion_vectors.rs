//! With `deletion_vectors: true`, a load writes only what changed, and other readers still see each row once.

use std::time::{Duration, Instant};

use super::{numbered, script};
use crate::support::Sandbox;
use crate::warehouse::erasure::holders;
use crate::warehouse::{Site, files_below};

const ROWS: usize = 200;
const ALL: &str = "select count(*), count(_valid_to), sum(id), sum(n) from item";

fn with_vectors(sandbox: &mut Sandbox) -> String {
    sandbox.plan_settings = "deletion_vectors: true\ndefaults: {algorithm: fingerprint}\n";
    // Polars overlooks the vectors of a table whose path has a space.
    sandbox.path("warehouse").display().to_string()
}

crate::every_warehouse!(with_vectors;
    erasure::an_erased_person_is_in_no_stored_byte_and_stays_out,
    faults::a_kill_at_any_step_leaves_one_whole_run,
    nights::random_nights_match_a_model,
    nights::the_order_of_nights_does_not_matter,
    past::the_stored_changes_replay_into_the_table,
    record_index::a_kill_leaves_no_index_that_misleads,
    record_index::an_index_does_not_outlive_its_rows,
    repair::facts_follow_a_repair,
);

/// Night `day` changes two rows of its own, and lacks one more.
fn night(day: usize) -> String {
    let value = |id: usize| if id % 100 < day { id % 100 + 1 } else { 0 };
    numbered((0..ROWS).filter(|id| !(150..150 + day).contains(id)).map(|id| (id, value(id))))
}

fn files(site: &Site, part: &str) -> Vec<String> {
    let mut files = files_below(&site.sandbox.path("warehouse/item"));
    files.retain(|file| file.contains(part) && !file.contains("_delta_log"));
    files
}

/// What delta-rs and Polars find, which must be what Lockstep does.
#[track_caller]
fn assert_readers_agree(site: &Site) {
    let seen = script(
        site,
        &format!(
            "import polars as pl\nfrom deltalake import QueryBuilder\n\
             rows = pa.table(QueryBuilder().register('item', DeltaTable(path)).execute('{ALL}').read_all())\n\
             print(*rows.to_pylist()[0].values(), sep='|')\n\
             t = pl.read_delta(path)\n\
             print(len(t), t['_valid_to'].count(), t['id'].sum(), t['n'].sum(), sep='|')"
        ),
    );
    assert_eq!(seen.lines().collect::<Vec<_>>(), [&site.lines(ALL)[0]; 2]);
}

#[test]
fn the_first_file_stays_through_loads_checkpoints_and_an_undo() {
    let site = Site::new(with_vectors, "item: {key: [id], history: all}");
    site.load(1, &night(0));
    let first = files(&site, ".parquet");
    script(&site, "DeltaTable(path).alter.set_table_properties({'delta.checkpointInterval': '2'})");
    for day in 1..=4 {
        assert_eq!(site.load(day + 1, &night(day)), [0, 2, 1]);
    }
    let listed = || script(&site, "print(*DeltaTable(path).file_uris())");
    assert!(listed().contains(first[0].rsplit('/').next().unwrap()));
    assert_eq!(site.lines(ALL), ["208|12|20312|20"]);
    assert_readers_agree(&site);
    site.undo().success();
    assert_eq!(site.lines(ALL), ["206|9|20206|12"]);
    assert_readers_agree(&site);
    assert_eq!(site.rows("item", &["--run", "2"]).len(), 202);

    // Without the setting, the next load leaves no vector in use.
    site.sandbox.write(
        "plan.yaml",
        site.sandbox.read("plan.yaml").replace("vectors: true", "vectors: false"),
    );
    assert_eq!(site.load(9, &night(3)), [0, 0, 0]);
    assert!(!listed().contains(first[0].rsplit('/').next().unwrap()));
    assert_readers_agree(&site);
}

#[test]
fn a_file_sheds_its_deleted_rows_and_old_vectors_are_cleaned_up() {
    let mut site = Site::new(with_vectors, "item: {key: [id]}");
    site.sandbox.set("LOCKSTEP_RETENTION", "0s");
    site.load(1, &night(0));
    for day in 1..=20 {
        site.load(day + 1, &night(day));
        assert!(files(&site, "deletion_vector_").len() <= 2, "night {day}");
    }
    assert_eq!(files(&site, "/000001-"), [""; 0]);
    assert_eq!(site.lines("select count(*), sum(n) from item"), ["180|420"]);
}

#[test]
fn an_erasure_renumbers_the_vectors_of_every_run() {
    let site = Site::new(with_vectors, "item: {key: [id], history: all}");
    let secret = |day: usize| night(day).replace("\n1,", "\n987650042,");
    (0..4).for_each(|day| _ = site.load(day + 1, &secret(day)));
    let others = |run: usize| {
        let mut rows = site.rows("item", &["--run", &run.to_string()]);
        rows.retain(|row| row["id"].as_deref() != Some("987650042"));
        rows
    };
    let before = [1, 2, 3, 4].map(others);
    site.sandbox.run(&["erase", "plan.yaml", "item", "--key", "id=987650042"]).success();
    assert_eq!(holders(&site.sandbox, &site.warehouse, &["987650042"]), [""; 0]);
    assert_eq!([1, 2, 3, 4].map(|run| site.rows("item", &["--run", &run.to_string()])), before);
    assert_readers_agree(&site);
    site.undo().success();
    assert_eq!(site.rows("item", &[]), before[2]);
    assert_readers_agree(&site);
}

#[test]
fn another_programs_commit_keeps_the_vectors_and_a_damaged_one_is_refused() {
    let site = Site::new(with_vectors, "item: {key: [id], history: all}");
    site.load(1, &night(0));
    site.load(2, &night(1));
    script(&site, "DeltaTable(path).restore(0, protocol_downgrade_allowed=False)");
    assert_eq!(site.run(3, &["--allow-stale"]).json()["tables"]["item"]["updated"], 2);
    script(&site, "DeltaTable(path).alter.set_table_description('kept')");
    assert_eq!(site.load(4, &night(2)), [0, 2, 1]);
    assert_readers_agree(&site);

    for vector in files(&site, "deletion_vector_") {
        let mut bytes = std::fs::read(&vector).unwrap();
        let in_bitmap = bytes.len() - 5;
        bytes[in_bitmap] ^= 1;
        std::fs::write(vector, bytes).unwrap();
    }
    site.export("item", &night(3));
    site.run(5, &[]).refused(&["deletion_vector_", "damaged"]);
}

#[test]
fn clean_up_spares_the_renumbered_vectors_of_retained_runs() {
    let mut site = Site::new(with_vectors, "item: {key: [id]}");
    let erase = |site: &Site, key| {
        site.sandbox.run(&["erase", "plan.yaml", "item", "--key", key]).success()
    };
    (0..3).for_each(|day| _ = site.load(day + 1, &night(day)));
    let early = Instant::now();
    std::thread::sleep(Duration::from_secs(4));
    site.undo().success();
    site.load(5, &night(3));
    erase(&site, "id=90");

    // The retention ends between the first three runs and the others.
    site.sandbox.set("LOCKSTEP_RETENTION", format!("{}ms", early.elapsed().as_millis()));
    erase(&site, "id=91");
    assert_eq!(site.rows("item", &["--run", "4"]).len(), ROWS - 3);
    site.undo().success();
    assert_eq!(site.lines("select count(*), sum(n) from item"), ["197|2"]);
}
