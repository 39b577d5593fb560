//! Triggers may fill what the snapshot lacks, but a load never ends with other values than it has.

use super::{night, site};

/// A trigger that runs `body` for each row, at `moment`.
fn trigger(moment: &str, body: &str) -> String {
    format!(
        "create function act() returns trigger language plpgsql as $$ begin {body}; return new; end $$;
         create {moment} for each row when (pg_trigger_depth() = 0) execute function act()"
    )
}

#[test]
fn an_overwritten_value_is_refused_until_its_column_is_ignored() {
    let afterwards = "update item set name = upper(name) where id = new.id";
    let plain = "create table item (id int primary key, name text, qty int)";
    let partitioned =
        format!("{plain} partition by list (id); create table part partition of item default");
    for (table, moment, body) in [
        (plain, "trigger act before insert or update on item", "new.name = upper(new.name)"),
        (plain, "trigger act after insert or update on item", afterwards),
        (
            plain,
            "constraint trigger act after insert or update on item initially deferred",
            afterwards,
        ),
        (&partitioned, "trigger act before insert or update on part", "new.name = upper(new.name)"),
    ] {
        let (site, database) = site(&format!("{table}; {}", trigger(moment, body)), "item: {}");
        assert_eq!(site.load(1, "id,name,qty\n1,NUT,5\n2,PIN,6\n"), [2, 0, 0]);
        let export = "id,name,qty\n1,NUT,7\n2,bolt,6\n";
        night(&site, 2, &[("item", export)]).refused(&[
            "table item",
            "name = BOLT",
            "id = 2",
            "name = bolt",
            "`ignore:`",
        ]);
        assert_eq!(database.rows("select * from item"), ["1|NUT|5", "2|PIN|6"]);
        site.plan("item: {ignore: [name]}");
        assert_eq!(site.load(2, export), [0, 1, 0]);
        assert_eq!(site.load(3, export), [0, 0, 0]);
    }
}

#[test]
fn a_trigger_that_reaches_other_rows_of_the_run_is_refused() {
    for (body, words) in [
        ("update shelf set total = total + 1", &["table shelf", "total = 11", "total = 10"][..]),
        ("delete from shelf", &["table shelf", "deletes the row with id = 7"]),
        ("insert into item values (99)", &["table item", "adds a row with id = 99"]),
        ("update item set id = -id where id = new.id", &["table item", "id = 1", "its key"]),
    ] {
        let ddl = format!(
            "create table item (id int primary key); create table shelf (id int primary key, total int);
             insert into shelf values (7, 10); {}",
            trigger("trigger act after insert on item", body)
        );
        let (site, database) = site(&ddl, "item: {}, shelf: {}");
        night(&site, 1, &[("item", "id\n1\n"), ("shelf", "id,total\n7,10\n")]).refused(words);
        assert_eq!(database.rows("select *, (select count(*) from item) from shelf"), ["7|10|0"]);
    }
}

#[test]
fn a_trigger_may_fill_other_columns_and_respell_a_number() {
    let body = "new.seen = new.price * 2; new.price = round(new.price, 4); insert into audit values (new.id)";
    let ddl = format!(
        "create table audit (id int); create table item (id int, price numeric, seen int,
            _valid_from timestamptz, _valid_to timestamptz, primary key (id, _valid_from)); {}",
        trigger("trigger act before insert on item", body)
    );
    let (site, database) = site(&ddl, "item: {history: all}");
    assert_eq!(site.load(1, "id,price\n1,1.5\n"), [1, 0, 0]);
    assert_eq!(site.load(2, "id,price\n1,2.5\n"), [0, 1, 0]);
    assert_eq!(database.rows("select price, seen from item"), ["1.5000|3", "2.5000|5"]);
    assert_eq!(database.rows("select * from audit"), ["1", "1"]);
    site.undo().success();
    assert_eq!(database.rows("select price, seen, _valid_to from item"), ["1.5000|3|"]);
}
