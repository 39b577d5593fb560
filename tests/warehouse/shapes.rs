//! A table changes its shape, and gains no false history.

use super::{Maker, Site};
use crate::support::counts;

pub fn a_renamed_column_keeps_its_history(maker: Maker) {
    let child = "part: {key: [id], references: {item: item}}";
    let site =
        Site::new(maker, &format!("item: {{key: [id], history: [v], previous: [v]}}, {child}"));
    site.export("part", "id,item\n1,2\n");
    site.load(1, "id,v,w\n1,1,\n2,1,\n");
    site.load(2, "id,v,w\n1,2,\n2,1,\n");
    let before = site.rows("item", &[]);

    let renamed = |names: &str| {
        let item = "key: [code], history: [worth], previous: [worth], types: {worth: text}";
        site.plan(&format!("item: {{{item}, renamed_from: {{code: id, {names}}}}}, {child}"));
    };
    site.export("item", "code,worth,x\n1,2,\n2,3,5\n");
    renamed("worth: vv, x: w");
    site.run(3, &[]).refused(&["`renamed_from` names `vv`"]);
    renamed("worth: v, x: w");
    for flags in [&["--dry-run"][..], &[]] {
        assert_eq!(site.rows("item", &[]), before);
        assert_eq!(counts(&site.run(3, flags).json()["tables"]["item"]), [0, 1, 0]);
    }
    assert_eq!(
        site.lines("select code, worth, previous_worth, x + 1, _valid_from from item"),
        ["1|1|||day 1", "1|2|1||day 2", "2|1|||day 1", "2|3|1|6|day 3"]
    );
    assert_eq!(site.rows("item", &["--run", "2"]), before);
    // The setting may stay, and the old name may come back as another column.
    assert_eq!(site.load(4, "code,worth,x,v\n1,2,,\n2,3,5,\n"), [0; 3]);
    site.undo().success();
    site.undo().success();
    assert_eq!(site.rows("item", &[]), before);
    site.assert_tidy();
}

pub fn a_new_column_is_backfilled_into_the_current_versions(maker: Maker) {
    let site = Site::new(maker, "item: {key: [id], history: all}");
    site.load(1, "id,v\n1,a\n2,a\n");
    site.plan("item: {key: [id], history: all, backfill: [zone]}");
    site.load(2, "id,v,zone\n1,a,east\n2,b,west\n");
    site.load(3, "id,v,zone\n1,a,north\n2,b,west\n");
    assert_eq!(
        site.lines("select id, v, zone, _valid_from from item"),
        ["1|a|east|day 1", "1|a|north|day 3", "2|a||day 1", "2|b|west|day 2"]
    );
}

pub fn a_loaded_table_gains_a_surrogate_key(maker: Maker) {
    let site = Site::new(maker, "item: {key: [id], history: all}");
    site.load(1, "id,v\n1,a\n2,a\n");
    site.load(2, "id,v\n1,b\n2,a\n");
    let before = site.rows("item", &[]);
    site.plan("item: {key: [id], history: all, surrogate_key: sk}");
    assert_eq!(site.load(3, "id,v\n1,b\n2,c\n"), [0, 1, 0]);
    assert_eq!(site.lines("select sk from item"), ["1", "2", "3", "4"]);
    assert_eq!(site.lines("select sk from item where v = 'c'"), ["4"]);
    site.undo().success();
    assert_eq!(site.rows("item", &[]), before);
    assert_eq!(site.load(3, "id,v\n1,b\n2,a\n"), [0; 3]);
    site.load(4, "id,v\n1,b\n2,a\n3,a\n");
    assert_eq!(site.lines("select sk from item"), ["5", "6", "7", "8"]);
}
