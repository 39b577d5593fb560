//! The ledger's entries stay small, and read back whole.

use chrono::{DateTime, Utc};
use lockstep_warehouse::{Entry, load_times};
use serde_json::Value;

use super::{Maker, Site};

pub fn an_entry_holds_what_its_run_changed(maker: Maker) {
    let site = Site::new(maker, "item: {key: [id]}, wide: {key: [id]}");
    let names: String = (0..40).map(|n| format!(",column_{n}")).collect();
    site.export("wide", &format!("id{names}\n1{}\n", ",0".repeat(40)));
    site.load(1, "id,n\n1,0\n");
    site.plan("item: {key: [id]}");
    site.load(2, "id,n\n1,1\n");

    // Later entries are made from a real one, and kept in memory.
    let warehouse = site.open();
    let first = warehouse.entry(1).unwrap().unwrap();
    let mut entry = Entry::after(None, "run", "plan", first.action.clone());
    entry.tables.clone_from(&first.tables);
    let mut stored = vec![entry.encode(&|_| unreachable!("the first entry has no base")).unwrap()];
    for number in 2..500 {
        let fetch =
            |at: u64| Ok((String::new(), Some(stored[at as usize - 1].clone().into_bytes())));
        let head = Entry::read(number - 1, &fetch).unwrap().unwrap();
        let mut entry = Entry::after(Some(&head), "run", "plan", first.action.clone());
        let item = entry.tables.get_mut("item").unwrap();
        assert_eq!(item.next_surrogate, number - 1);
        assert_eq!(item.as_of.is_some(), number % 3 != 1);
        assert_eq!(head.tables["wide"].columns, first.tables["wide"].columns);
        item.next_surrogate = number;
        item.as_of = first.tables["item"].as_of.filter(|_| number % 3 != 0);
        let json = entry.encode(&fetch).unwrap();
        stored.push(json);
    }
    let is_whole = |json: &&String| serde_json::from_str::<Value>(json).unwrap()["base"].is_null();
    assert!(stored.iter().filter(is_whole).count() < 5);
    assert!(stored.iter().all(|json| is_whole(&json) || !json.contains("column_0")));
    assert_eq!(warehouse.head().unwrap().unwrap().tables["wide"].columns.len(), 41);
}

pub fn a_tables_load_times_outlast_their_page(maker: Maker) {
    let site = Site::new(maker, "item: {key: [id]}");
    site.export("item", "id\n1\n");
    let hours = |hours: std::ops::Range<u32>| {
        hours.map(|hour| format!("2031-01-{:02}T{:02}:00:00Z", 1 + hour / 24, hour % 24))
    };
    for time in hours(0..34).chain(hours(33..35)) {
        site.sandbox.run(&["run", "plan.yaml", "--as-of", &time]).success();
    }
    site.undo().success();

    let warehouse = site.open();
    let head = warehouse.head().unwrap().unwrap();
    let expected: Vec<DateTime<Utc>> = hours(0..34).map(|it| it.parse().unwrap()).collect();
    assert_eq!(load_times(&*warehouse, &head, "ITEM").unwrap(), expected);
    assert!(load_times(&*warehouse, &head, "other").unwrap().is_empty());
}
