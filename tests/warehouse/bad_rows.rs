//! Rows that are set aside, in the same commit as the rest.

use super::{Maker, Site};

fn rows(ids: impl Iterator<Item = u32>) -> String {
    ids.fold("name,id,v\n".to_owned(), |text, id| text + &format!("n{id},{id},{id}\n"))
}

pub fn bad_rows_are_set_aside_and_their_keys_stay(maker: Maker) {
    let site = Site::new(maker, "item: {key: [id], history: all, bad_rows: {to: bad, max: 5}}");
    let good = rows(0..30);
    assert_eq!(site.load(1, &good), [30, 0, 0]);
    let night = (good.replace("n3,3,3\n", "n3,3,oops\n").replace("n5,5,5\n", "Doe, J,5,5\n"))
        .replace("n7,7,7\n", "n7,7,7\nn7,7,8\n")
        .replace("n9,9,9\n", "\"n\"9,9,9\n")
        .replace("n20,20,20\n", "")
        .replace("n21,21,21\n", "n21,21,0\n");
    assert_eq!(site.load(2, &night), [0, 1, 1]);
    let set_aside = [
        "12|\"n\"9,9,9|text follows a closing quote",
        "10|n7,7,8|its key comes more than once",
        "5|n3,3,oops|column `v`: \"oops\" does not fit integer",
        "7|Doe, J,5,5|4 fields, but the header has 3",
        "9|n7,7,7|its key comes more than once",
    ];
    assert_eq!(site.lines("select line, text, reason from bad"), super::sorted(set_aside));
    let kept = "select v from item where id in (3, 5, 7, 9) and _valid_to is null";
    assert_eq!(site.lines(kept), ["3", "5", "7", "9"]);

    assert_eq!(site.load(3, &night), [0, 0, 0]);
    assert_eq!(site.lines("select count(*), max(as_of) from bad"), ["5|day 2"]);
    site.export("item", &night.replace("n1,1,1\n", "n1,1,x\n"));
    site.run(4, &[]).refused(&["6 of 30 rows are bad", "line 3", "`bad_rows`"]);
    (0..2).for_each(|_| _ = site.undo().success());
    assert_eq!(site.lines("select count(*) from bad"), ["0"]);
    site.assert_tidy();
}

pub fn a_bad_row_without_a_key_stops_every_delete(maker: Maker) {
    let mut site = Site::new(maker, "item: {key: [id], mask: [name], bad_rows: {to: bad, max: 1}}");
    site.sandbox.set("LOCKSTEP_MASK_KEY", "a key that is long enough");
    site.load(1, &rows(0..5));
    site.export("item", &(rows(0..3) + "secret,x3,3\n"));
    let report = site.run(2, &[]).json();
    assert_eq!(report["tables"]["item"]["deleted"], 0);
    assert!(report["tables"]["item"]["notes"].to_string().contains("no row is deleted"));
    site.load(3, &(rows(0..4) + "secret,4,4,4\n"));
    let texts = site.lines("select text from bad");
    assert!(
        texts[0].is_empty() && texts[1].contains("x3") && !texts[1].contains("secret"),
        "{texts:?}"
    );
}

pub fn rows_that_a_stray_quote_joins_to_a_bad_one_are_not_deleted(maker: Maker) {
    let site = Site::new(maker, "item: {key: [id], bad_rows: {to: bad, max: 1}}");
    site.load(1, "id,v\n1,a\n2,b\n3,c\n4,d\n");
    assert_eq!(site.load(2, "id,v\n1,\"a\n2,b\n3,c\",x\n4,e\n"), [0, 1, 0]);
}

pub fn rows_without_a_parent_are_set_aside(maker: Maker) {
    let site = Site::new(
        maker,
        "item: {key: [id], bad_rows: {to: bad, max: 9}},
  sale: {key: [id], references: {item: item}, bad_rows: {to: bad, max: 9}},
  refund: {key: [id], references: {sale: sale}, bad_rows: {to: bad, max: 9}}",
    );
    site.export("sale", "id,item\n1,1\n2,2\n3,\n");
    site.export("refund", "id,sale\n1,1\n");
    site.load(1, "id,v\n1,1\n2,2\n");
    site.export("sale", "id,item\n1,1\n2,8\n3,\n4,3\n5,2\n");
    site.export("refund", "id,sale\n1,2\n2,4\n");
    site.load(2, "id,v\n1,1\n2,oops\n3,oops\n");
    assert_eq!(site.lines("select id, item from sale"), ["1|1", "2|2", "3|", "5|2"]);
    assert_eq!(site.lines("select id, sale from refund"), ["1|2"]);
    let set_aside = [
        "2,4|it has no parent in sale, by its sale",
        "2,8|it has no parent in item, by its item",
        "4,3|it has no parent in item, by its item",
    ];
    assert_eq!(site.lines("select text, reason from bad where \"table\" <> 'item'"), set_aside);
}
