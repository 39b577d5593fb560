//! Values compare as PostgreSQL parses them, and none is rounded or cut.

use super::{night, site};

#[test]
fn other_spellings_are_no_change() {
    let (site, database) = site(
        "create type mood as enum ('calm', 'busy'); create domain cents as numeric(8, 2);
         create table item (id uuid primary key, n numeric, c cents, code char(5), doc jsonb, raw json,
            tags text[], m mood, r real, b bytea, span interval, spot point, at timestamptz,
            flag boolean, note text not null)",
        "item: {}",
    );
    let header = "id,n,c,code,doc,raw,tags,m,r,b,span,spot,at,flag,note\n";
    let row = |id: &str, mood: &str| {
        let rest = r#"0.1,\x00FF,90 minutes,"(1, 2)",2020-01-01 12:00+02,yes,"#;
        format!(r#"{header}{id},1e3,1.5,ab ,"{{""b"":1,""a"":2}}",[ 1 ],"{{x, y}}",{mood},{rest}"#)
    };
    let id = "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11";
    assert_eq!(site.load(1, &row(id, "calm")), [1, 0, 0]);
    assert_eq!(site.load(2, &row(id, "calm")), [0, 0, 0]);
    assert_eq!(site.load(3, &row(id, "busy")), [0, 1, 0]);
    let stored =
        r#"1000|1.50|{"a": 2, "b": 1}|{x,y}|busy|\x00ff|01:30:00|2020-01-01 10:00:00+00|t"#;
    assert_eq!(
        database.rows("select n, c, doc, tags, m, b, span, at, note = '' from item"),
        [stored]
    );
    site.undo().success();
    assert_eq!(database.rows("select m from item"), ["calm"]);
    // The change sets do not hold on to the user's types.
    database.execute("drop table item; drop type mood; drop domain cents");
}

#[test]
fn two_spellings_of_a_key_are_a_duplicate() {
    let (site, _) = site("create table item (id uuid not null, n int)", "item: {key: [id]}");
    let id = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    let both = format!("id,n\n{id},1\n{},2\n", id.to_uppercase());
    night(&site, 1, &[("item", &both)]).refused(&["duplicate", id]);
    site.load(1, &format!("id,n\n{id},1\n"));
    night(&site, 2, &[("item", &both)]).refused(&["duplicate", id]);
}

#[test]
fn a_value_that_does_not_fit_is_named() {
    let misfits = [
        ("numeric(6, 2)", "1.005"),
        ("numeric(4, 2)", "123.45"),
        ("int", "1.5"),
        ("smallint", "40000"),
        ("int", "many"),
        ("varchar(3)", "abcd"),
        ("char(2)", "abc"),
        ("date", "2020-01-01 10:30:00"),
        ("timestamp(0)", "2020-01-01 10:30:00.5"),
        ("timestamp", "2020-01-01 10:30:00.1234567"),
        ("time(0)", "10:30:00.5"),
        ("numeric(3, 1)[]", "{1.25}"),
        ("money", "1.005"),
        ("uuid", "not-a-uuid"),
    ];
    let (site, database) = site("select", "item: {}");
    for (kind, value) in misfits {
        database.execute(&format!(
            "drop table if exists item; create table item (id int primary key, v {kind})"
        ));
        site.export("item", &format!("id,v\n1,{value}\n"));
        site.run(1, &["--dry-run"]).refused(&["item", "`v`", value]);
    }
    assert_eq!(
        database.rows("select nspname from pg_namespace where nspname = '_lockstep'"),
        [""; 0]
    );
}

#[test]
fn decimals_keep_every_digit() {
    let (site, database) = site("select", "item: {key: [id]}");
    let values =
        ["0.00000", "-0.00001", "10000.00000", "-123456789012345678901234567890.12345", "0.10000"];
    let rows: String =
        values.iter().enumerate().map(|(id, value)| format!("{id},{value}\n")).collect();
    assert_eq!(site.load(1, &format!("id,v\n{rows}")), [5, 0, 0]);
    assert_eq!(
        database.rows("select string_agg(v::text, ' ' order by id) from item"),
        [values.join(" ")]
    );
    assert_eq!(site.load(2, &format!("id,v\n{rows}")), [0, 0, 0]);
}

#[test]
fn a_nul_is_refused_with_its_column() {
    let (site, _) = site("select", "item: {key: [id]}");
    site.sandbox.write("exports/item.jsonl", r#"{"id": 1, "note": "a\u0000b"}"#);
    site.run(1, &[]).refused(&["item", "note", "NUL"]);
}
