//! Tables that are shaped on the way in: keyless, masked, or with values and columns as exports have them.

use super::{Maker, Site, files_below};
use crate::support::counts;

pub fn a_keyless_table_is_a_bag_of_rows(maker: Maker) {
    let site = Site::new(maker, "item: {keyless: true, history: all}");
    assert_eq!(site.load(1, "who,paid,at\nann,5,2031-01-01\nann,5,2031-01-01\nbob,,\n"), [3, 0, 0]);
    // A wider type, another order and a new column of NULLs change no row.
    let night =
        "paid,who,at,more\n,bob,,\n5.0,ann,2031-01-01 00:00,\n,bob,,\n2.5,cy,2031-01-02 08:00,\n";
    assert_eq!(site.load(2, night), [2, 0, 1]);
    let current = "select who, paid from item where _valid_to is null";
    assert_eq!(site.lines(current), ["ann|5", "bob|", "bob|", "cy|2.5"]);
    // Stored rows keep these ids for good.
    assert_eq!(
        site.lines("select _keyless_id from item where who = 'cy'"),
        ["221197b6953240ff156d6bbd9e5e3a78-0"]
    );
    site.undo().success();
    assert_eq!(site.lines(current), ["ann|5", "ann|5", "bob|"]);
    site.assert_tidy();
}

pub fn excluded_and_masked_values_are_stored_nowhere(maker: Maker) {
    let shaped = "key: [id], names: snake_case, rename: {Nr: id}, exclude: [Private Note]";
    let mut site = Site::new(maker, &format!("item: {{{shaped}, mask: [tax_id]}}"));
    let text = "Nr,TaxID,Private Note\n1,what do ya want for nothing?,hush\n2,,hush\n";
    site.export("item", text);
    site.run(1, &[]).refused(&["LOCKSTEP_MASK_KEY"]);
    site.sandbox.set("LOCKSTEP_MASK_KEY", "JefeJefeJefeJefe");
    assert_eq!(site.load(1, &format!("{text}hush for now,,\n")), [2, 0, 0]);
    assert_eq!(
        site.lines("select * from item"),
        ["1|2ccd85dfc8d18cb5d84fef4b198554699fece6e8692c9147b0da983f5b7bd413", "2|"]
    );
    site.export("item", &format!("{text}1,what do ya want for nothing?,hush\n"));
    let refusal = site.run(2, &[]).refused(&["duplicate key id = 1"]);
    let stored = files_below(site.sandbox.root()).into_iter().filter(|it| !it.contains("exports"));
    for bytes in stored.map(|file| std::fs::read(file).unwrap()).chain([refusal.into_bytes()]) {
        let text = String::from_utf8_lossy(&bytes);
        assert!(["hush", "what do ya", "JefeJefe"].iter().all(|secret| !text.contains(secret)));
    }

    site.export("item", text);
    site.plan(&format!("item: {{{shaped}}}"));
    site.run(2, &[]).refused(&["`tax_id` has been masked"]);
    site.plan(&format!("item: {{{shaped}, mask: [tax_id]}}").replace("Private", "Privat"));
    site.run(2, &[]).refused(&["no column `Privat Note`"]);
    site.plan(&format!("item: {{{shaped}, mask: [tax_id]}}"));
    site.sandbox.set("LOCKSTEP_MASK_KEY", "another key, just as long");
    site.run(2, &[]).refused(&["LOCKSTEP_MASK_KEY is not the key"]);
}

pub fn a_column_that_may_be_absent_becomes_null(maker: Maker) {
    let site = Site::new(maker, "item: {key: [id], max_deletes: 100%}");
    let load = |day, json: &str| {
        site.sandbox.write("exports/item.json", json);
        site.run(day, &[])
    };
    let changes = |day, json| counts(&load(day, json).json()["tables"]["item"]);
    assert_eq!(changes(1, "[]"), [0, 0, 0]);
    assert_eq!(
        changes(2, r#"{"data": [{"id": 1, "v": 1, "hold": 5}, {"id": 2, "v": 2}]}"#),
        [2, 0, 0]
    );
    assert_eq!(changes(3, r#"{"data": [{"id": 1, "v": 1}, {"id": 2, "v": 2}]}"#), [0, 1, 0]);
    assert_eq!(site.lines("select id, v, hold from item"), ["1|1|", "2|2|"]);
    load(4, r#"{"data": [{"id": 1}, {"id": 2}]}"#).refused(&["lacks the column `v`"]);
    assert_eq!(changes(4, r#"{"data": []}"#), [0, 0, 2]);
}

pub fn values_as_reports_write_them_load_exactly(maker: Maker) {
    let site = Site::new(maker, "item: {key: [id]}");
    let head = "id,qty,phone,at\n";
    let rows =
        "1.1,\"1,234\",555 123 456,2031-02-01 10:00:00.1234567\n1.10,(5),555 123 457,\n2,NULL,,\n";
    assert_eq!(site.load(1, &format!("{head}{rows}")), [3, 0, 0]);
    let stored =
        ["1.10|-5|555 123 457|", "1.1|1234|555 123 456|2031-02-01 10:00:00.1234567", "2|||"];
    assert_eq!(site.lines("select * from item"), stored);
    site.plan("item: {key: [id], types: {at: timestamp}}");
    assert_eq!(site.load(2, &format!("{head}{rows}")), [0, 0, 0]);
    assert_eq!(site.lines("select max(at) from item"), ["2031-02-01T10:00:00.123456"]);

    let site = Site::new(maker, "item: {key: [id]}");
    site.export("item", "id\tqty\n1\t1,234\n2\t5\n");
    site.run(1, &[]).refused(&["column `qty`", "--decimal '.'", "`decimal:`"]);
    site.plan("item: {key: [id], decimal: .}");
    site.run(1, &[]).success();
    site.plan("item: {key: [id]}");
    assert_eq!(site.load(2, "id\tqty\n1\t1,234\n2\t6,000\n"), [0, 1, 0]);
    assert_eq!(site.lines("select sum(qty) from item"), ["7234"]);
    assert_eq!(site.load(3, "id\tqty\n1\t1,234\n2\t6,000\n2.1\t\n"), [1, 0, 0]);
    site.export("item", "id\tqty\n1\t1,234\n2\t6,000\n2.10\t\n");
    site.run(4, &[]).refused(&["1.1 and 1.10", "text"]);
}
