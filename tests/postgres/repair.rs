//! A repair of a table that the user made, with the server's types, defaults and foreign keys.

use super::site;
use crate::support::counts;

#[test]
fn a_repair_compares_and_stores_values_as_the_server_does() {
    let (site, database) = site(
        "create table item (id uuid, price numeric, code char(4), doc jsonb, sk integer unique,
            serial bigint generated always as identity, owner text not null default 'nobody',
            twice numeric generated always as (price * 2) stored,
            _valid_from timestamptz, _valid_to timestamptz, primary key (id, _valid_from));
         create table sale (sk integer references item (sk))",
        "item: {key: [id], history: all, surrogate_key: sk}",
    );
    let night = |price: &str| {
        let row =
            |id: u8, price| format!("A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A1{id},{price},ab,[ 1 ]\n");
        format!("id,price,code,doc\n{}{}", row(1, price), row(2, "1"))
    };
    site.load(1, &night("1"));
    site.load(3, &night("1"));
    site.load(4, &night("1.125"));
    database.execute("update item set owner = 'ada'; insert into sale select min(sk) from item");
    let versions = || {
        database.rows(
            "select concat_ws(' ', extract(day from _valid_from), trim_scale(twice), owner,
                sk in (select sk from sale)) from item where id::text like '%1' order by 1",
        )
    };
    let before = versions();
    assert_eq!(counts(&site.restate(2, &night("1"))["item"]), [0, 0, 0]);
    assert_eq!(counts(&site.restate(2, &night("2.5"))["item"]), [0, 1, 0]);
    assert_eq!(versions(), ["1 2 ada f", "2 5 ada f", "3 2 ada t", "4 2.25 ada f"]);
    site.remove(5).success();
    assert_eq!(versions(), before);
    site.undo().success();
    site.undo().success();
    assert_eq!(versions(), before);
}
