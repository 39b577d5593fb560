//! Databases as sources, and the commands that need no plan.

mod excluded;
mod mysql;
mod mysql_setups;
mod postgres;
mod postgres_setups;
mod references;
mod reloads;
pub mod sqlite;
mod unplanned;

use serde_json::Value;

use crate::support::{Sandbox, counts};

/// The first row of a query of the folder `warehouse`.
#[track_caller]
fn stored(sandbox: &Sandbox, sql: &str) -> Value {
    sandbox.json(&["query", "warehouse", sql])["rows"][0].clone()
}

/// Loads a table `item (id, v)` on three nights. `set` gives row 2 a value: first `odd`, which its
/// type cannot hold and errors show as `shown`, and then `usual` again.
fn an_odd_value_is_refused_until_it_stands_for_null(
    sandbox: &Sandbox,
    source: &str,
    set: impl Fn(&str),
    [usual, odd, shown]: [&str; 3],
) {
    let warehouse = tempfile::tempdir_in(sandbox.root()).unwrap();
    let warehouse = warehouse.path().to_str().unwrap();
    let command = ["sync", source, warehouse, "--history"];
    let sync =
        |flags: &[&str]| counts(&sandbox.json(&[&command, flags].concat())["tables"]["item"]);
    let first_row = || {
        let sql = "select arrow_typeof(v) kind, v from item where id = 1";
        sandbox.json(&["query", warehouse, sql])["rows"].clone()
    };
    set(usual);
    assert_eq!(sync(&[]), [2, 0, 0]);
    let before = first_row();
    set(odd);
    sandbox.run(&command).refused(&["table item", "column `v`", shown, "--null", "--type"]);
    assert_eq!(sync(&["--null", shown]), [0, 1, 0], "{odd}");
    assert_eq!(sync(&[]), [0, 0, 0], "{odd}");
    assert_eq!(first_row(), before);
    set(usual);
    assert_eq!(sync(&[]), [0, 1, 0], "{odd}");

    // A column that is text from its first night on gets no false version either.
    std::fs::remove_dir_all(warehouse).unwrap();
    for (value, expected) in [(odd, [2, 0, 0]), (usual, [0, 1, 0]), (odd, [0, 1, 0])] {
        set(value);
        assert_eq!(sync(&[]), expected, "{odd} {value}");
    }
}
