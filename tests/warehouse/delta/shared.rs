//! A Delta table that other programs read, restore or constrain.

use serde_json::{Value, json};

use super::{folder, numbered, script};
use crate::warehouse::Site;
use crate::warehouse::faults::crashes;

const SUM: &str = "print(sum(DeltaTable(path).to_pyarrow_table()['n'].to_pylist()))";

/// Makes an empty table `item` with the key `id` and these other fields, as Spark writes it.
fn create(site: &Site, fields: Value) {
    let id = field("id", "long".into(), true, json!({}));
    let fields = [&[id], &fields.as_array().unwrap()[..]].concat();
    let schema = json!({"type": "struct", "fields": fields}).to_string();
    let metadata = json!({"metaData": {
        "id": "8d1f0c1e-5f7a-4b53-9c36-0b1f6c2d7e11", "schemaString": schema, "createdTime": 1,
        "format": {"provider": "parquet", "options": {}}, "partitionColumns": [], "configuration": {},
    }});
    let protocol = r#"{"protocol":{"minReaderVersion":1,"minWriterVersion":2}}"#;
    let first = "ware house/item/_delta_log/00000000000000000000.json";
    site.sandbox.write(first, format!("{protocol}\n{metadata}\n"));
}

fn field(name: &str, data_type: Value, nullable: bool, metadata: Value) -> Value {
    json!({"name": name, "type": data_type, "nullable": nullable, "metadata": metadata})
}

fn invariant(sql: &str) -> Value {
    let expression = json!({"expression": {"expression": sql}});
    json!({"delta.invariants": expression.to_string()})
}

#[test]
fn a_query_beside_loads_sees_whole_runs() {
    let tables = ["a", "b", "c", "d", "e", "f"];
    let site = Site::new(folder, &tables.map(|name| format!("{name}: {{key: [id]}}")).join(", "));
    let load = |night: usize| {
        tables.iter().for_each(|name| site.export(name, &format!("id,n\n1,{night}\n")));
        site.run(night, &[]).success();
    };
    load(1);
    let all = tables.map(|name| format!("select n from {name}")).join(" union all ");
    let nights = format!("select count(*), count(distinct n) from ({all})");
    std::thread::scope(|scope| {
        let loading = scope.spawn(|| (2..=12).for_each(load));
        while !loading.is_finished() {
            assert_eq!(site.lines(&nights), ["6|1"]);
        }
    });
}

#[test]
fn clean_up_spares_what_a_restore_brought_back() {
    let both = "item: {key: [id]}, other: {key: [id]}";
    let mut site = Site::new(folder, both);
    site.sandbox.set("LOCKSTEP_RETENTION", "0s");
    site.export("other", "id\n1\n");
    site.load(1, "id,n\n1,1\n");
    site.load(2, "id,n\n1,2\n");
    script(&site, "DeltaTable(path).restore(0)");
    // The load that replaces the restored file again needs it for its undo.
    assert_eq!(site.load(3, "id,n\n1,3\n"), [0, 1, 0]);
    site.undo().success();
    assert_eq!(script(&site, SUM), "1");

    site.load(4, "id,n\n1,4\n");
    script(&site, "DeltaTable(path).restore(DeltaTable(path).version() - 1)");
    site.plan("other: {key: [id]}");
    site.run(5, &[]).success();
    assert_eq!(script(&site, SUM), "1");

    // This entry lists the file as expired before the restore, and is finished after it.
    site.plan(both);
    site.load(6, "id,n\n1,6\n");
    site.plan("other: {key: [id]}");
    assert!(crashes(site.command(7, &[]), 2));
    script(&site, "DeltaTable(path).restore(DeltaTable(path).version() - 1)");
    site.run(8, &[]).success();
    assert_eq!(script(&site, SUM), "1");
}

#[test]
fn a_table_that_only_grows_can_be_streamed_through_compaction() {
    let site = Site::new(folder, "item: {key: [id], history: all, surrogate_key: sk}");
    for night in 1..=11 {
        site.load(night, &numbered((0..night).map(|id| (id, 1))));
    }
    let stream = "import glob, json\n\
        actions = [json.loads(line) for log in glob.glob(path + '/_delta_log/*.json') for line in open(log)]\n\
        adds, removes = ([a[kind] for a in actions if kind in a] for kind in ('add', 'remove'))\n\
        print(sum(json.loads(a['stats'])['numRecords'] for a in adds if a['dataChange']),\n\
              len(removes), sum(r['dataChange'] for r in removes))";
    assert_eq!(script(&site, stream), "11 9 0");
    assert_eq!(script(&site, SUM), "11");
}

#[test]
fn new_rows_must_meet_the_schemas_constraints() {
    let site = Site::new(folder, "item: {from: ./item.jsonl, key: [id], surrogate_key: sk}");
    let declared = |name: &str| json!({"__CHAR_VARCHAR_TYPE_STRING": name});
    let inner = [
        field("zip", json!("long"), true, invariant("place.zip > 0")),
        field("town", json!("string"), false, json!({})),
    ];
    let list = json!({"type": "array", "elementType": "string", "containsNull": false});
    create(
        &site,
        json!([
            field("n", json!("long"), true, invariant("`n` < 10")),
            field("code", json!("string"), false, declared("varchar(3)")),
            field("tags", list, true, declared("array<char(2)>")),
            field(
                "place",
                json!({"type": "struct", "fields": inner}),
                true,
                declared("struct<zip:bigint,town:varchar(4)>")
            ),
            field("sk", json!("long"), false, json!({})),
        ]),
    );
    let good =
        r#"{"id": 7, "n": 1, "code": "äöü", "tags": ["ab"], "place": {"zip": 5, "town": "Rome"}}"#;
    let run = |second: &str, flags: &[&str]| {
        site.sandbox.write("item.jsonl", format!("{}\n{second}\n", good.replace('7', "6")));
        site.run(1, flags)
    };
    for (from, to, words) in [
        ("\"n\": 1", "\"n\": 10", "10 breaks the invariant ``n` < 10`"),
        ("\"n\": 1", "\"n\": null", "NULL breaks the invariant"),
        ("\"zip\": 5", "\"zip\": -5", "place.zip > 0"),
        ("\"äöü\"", "null", "`code` may not be NULL"),
        ("äöü", "abcd", "`abcd` is longer than the 3 characters"),
        ("\"ab\"", "\"ab\", null", "`tags.element` may not be NULL"),
        ("\"ab\"", "\"abc\"", "`abc` is longer"),
        ("\"Rome\"", "null", "`place.town` may not be NULL"),
        ("Rome", "Paris", "`Paris` is longer"),
    ] {
        run(&good.replace(from, to), &[]).refused(&["table item", "id = 7", words]);
    }
    run(&good.replace("äöü", "abcd"), &["--dry-run"]).refused(&["abcd"]);
    run(good, &[]).success();
    assert_eq!(site.lines("select count(*), min(sk), max(sk) from item"), ["2|1|2"]);
    run(&good.replace("\"n\": 1", "\"n\": 11"), &[]).refused(&["11 breaks"]);
}

#[test]
fn an_invariant_outlives_a_newer_protocol_and_is_never_guessed_at() {
    let site = Site::new(folder, "item: {key: [id]}");
    create(&site, json!([field("n", "long".into(), true, invariant("n < 10"))]));
    site.load(1, "id,n,at\n1,1,2024-01-01 10:00:00\n");
    let features = "print(*sorted(DeltaTable(path).protocol().writer_features))";
    assert_eq!(script(&site, features), "invariants timestampNtz");
    assert_eq!(site.load(2, "id,n,at\n1,2,2024-01-01 10:00:00\n"), [0, 1, 0]);

    for sql in ["n / 2 < 1", "luhn_check(n)"] {
        let site = Site::new(folder, "item: {key: [id]}");
        create(&site, json!([field("n", "long".into(), true, invariant(sql))]));
        site.export("item", "id,n\n1,1\n");
        site.run(1, &[]).refused(&[sql, "cannot be checked"]);
    }
}
