//! Sources, output files, scratch and Delta warehouses in a bucket of a real S3 server.

use std::process::Stdio;

use crate::support::{Finished, S3, Sandbox, counts, python_script};

fn bucket() -> (Sandbox, &'static S3, String) {
    let (mut sandbox, s3) = (Sandbox::new(), S3::shared());
    s3.env().into_iter().for_each(|(name, value)| sandbox.set(name, value));
    (sandbox, s3, s3.bucket())
}

/// Runs Python with `files`, the bucket's server as pyarrow sees it.
fn other_reader(s3: &S3, script: &str) -> String {
    let script = format!(
        "import os, deltalake, pyarrow.fs\n\
         files = pyarrow.fs.S3FileSystem(endpoint_override=os.environ['AWS_ENDPOINT_URL'], \
         region='us-east-1', access_key='dummy', secret_key='dummy-secret')\n{script}"
    );
    Finished::from(python_script(&script).envs(s3.env()).output().unwrap()).success()
}

#[test]
fn files_folders_and_globs_in_a_bucket_compare() {
    let (sandbox, s3, bucket) = bucket();
    s3.put(&format!("{bucket}/old.csv"), "k,v,day\n1,a,1\n2,b,2\n");
    s3.put(&format!("{bucket}/new/day=1/0.jsonl"), r#"{"k":1,"v":"a"}"#);
    s3.put(&format!("{bucket}/new/day=2/0.jsonl"), r#"{"k":2,"v":"B"}"#);
    s3.put(&format!("{bucket}/new/_SUCCESS"), "");
    s3.put(&format!("{bucket}/newer/0.jsonl"), r#"{"k":3}"#);
    let (old, out) = (format!("{bucket}/old.csv"), format!("{bucket}/out.parquet"));
    for new in ["new", "new/", "new/*/*.jsonl", "new/day=*"] {
        let found =
            sandbox.json(&["diff", &old, &format!("{bucket}/{new}"), "-k", "k", "-o", &out]);
        assert_eq!(counts(&found), [0, 1, 0], "{new}");
    }
    sandbox.write("expected.csv", "_op,k,v,day\nupdate,2,B,2\n");
    assert_eq!(sandbox.json(&["diff", "expected.csv", &out, "-k", "k"])["unchanged"], 1);
    sandbox.run(&["diff", &old, &format!("{bucket}/absent"), "-k", "k"]).refused(&["no such file"]);
}

#[test]
fn an_output_larger_than_one_upload_part_arrives_whole() {
    let (sandbox, _, bucket) = bucket();
    let padding = "x".repeat(4000);
    let rows: String = (0..3000).map(|k| format!("{k},{padding}\n")).collect();
    sandbox.write("old.csv", "k,v\n");
    sandbox.write("new.csv", format!("k,v\n{rows}"));
    let out = format!("{bucket}/out.csv");
    sandbox.json(&["diff", "old.csv", "new.csv", "-k", "k", "-o", &out]);
    assert_eq!(sandbox.json(&["diff", &out, "new.csv", "-k", "k"])["unchanged"], 3000);
}

#[test]
fn wrong_or_missing_keys_are_named_and_never_shown() {
    let (mut sandbox, s3, bucket) = bucket();
    let file = format!("{bucket}/a.csv");
    s3.put(&file, "k\n1\n");
    sandbox.run(&["diff", &file, "s3://absent/a", "-k", "k"]).refused(&["s3://absent", "no such"]);
    sandbox.set("AWS_SECRET_ACCESS_KEY", "wrong-dummy");
    sandbox.run(&["diff", &bucket, &bucket, "-k", "k"]).refused(&["access denied"]);
    let error = sandbox.run(&["diff", &file, &file, "-k", "k"]).refused(&["access denied"]);
    assert!(!error.contains("wrong-dummy"));
    sandbox.set("AWS_ACCESS_KEY_ID", "");
    sandbox.run(&["diff", &file, &file, "-k", "k"]).refused(&["no credentials"]);
}

fn write_plan(sandbox: &Sandbox, bucket: &str) {
    let tables =
        "{city: {key: [id]}, shop: {key: [id], references: {city_id: city}, history: all}}";
    let places = format!("source: {bucket}/exports\nwarehouse: {bucket}/warehouse");
    sandbox.write("plan.yaml", format!("name: shops\n{places}\ntables: {tables}\n"));
}

#[test]
fn a_warehouse_in_a_bucket_loads_refuses_and_undoes() {
    let (sandbox, s3, bucket) = bucket();
    write_plan(&sandbox, &bucket);
    let shops =
        |rows: &str| s3.put(&format!("{bucket}/exports/shop.csv"), format!("id,city_id\n{rows}"));
    // JSON Lines is staged, so the run's scratch files go through the bucket too.
    s3.put(&format!("{bucket}/exports/City.jsonl"), "{\"id\":1}\n{\"id\":2}\n");
    shops("1,1\n2,1\n");
    assert_eq!(counts(&sandbox.json(&["run", "plan.yaml"])["tables"]["shop"]), [2, 0, 0]);
    shops("1,2\n2,1\n3,2\n");
    assert_eq!(counts(&sandbox.json(&["run", "plan.yaml"])["tables"]["shop"]), [1, 1, 0]);
    shops("1,2\n2,1\n3,99\n");
    sandbox.run(&["run", "plan.yaml"]).refused(&["99"]);

    let (warehouse, name) = (format!("{bucket}/warehouse"), &bucket["s3://".len()..]);
    let seen = other_reader(
        s3,
        &format!(
            "rows = deltalake.DeltaTable('{warehouse}/shop').to_pyarrow_table().to_pylist()\n\
             print(sorted((r['id'], r['city_id'], r['_valid_to'] is None) for r in rows))\n\
             listed = files.get_file_info(pyarrow.fs.FileSelector('{name}', recursive=True))\n\
             print([f.path for f in listed if f.is_file and 'scratch' in f.path])"
        ),
    );
    assert_eq!(seen, "[(1, 1, False), (1, 2, True), (2, 1, True), (3, 2, True)]\n[]\n");
    let city = format!("{warehouse}/city");
    let exported = format!("{bucket}/exports/City.jsonl");
    assert_eq!(sandbox.json(&["diff", &city, &exported, "-k", "id"])["unchanged"], 2);

    sandbox.run(&["undo", "plan.yaml"]).success();
    let sql = "select sum(id) * 1111 as total from shop";
    assert!(sandbox.run(&["query", &warehouse, sql]).success().contains("3333"));
}

#[test]
fn racing_runs_apply_a_change_once() {
    let (sandbox, s3, bucket) = bucket();
    write_plan(&sandbox, &bucket);
    s3.put(&format!("{bucket}/exports/city.csv"), "id\n1\n");
    s3.put(&format!("{bucket}/exports/shop.csv"), "id,city_id\n1,1\n2,1\n");
    let start = |state: &str| {
        let mut command = sandbox.command(&["run", "plan.yaml", "--json"]);
        command
            .env("LOCKSTEP_STATE", sandbox.path(state))
            .args(["--as-of", "2031-01-01T00:00:00Z"]);
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let inserted = ["first", "second", "third"].map(start).map(|run| {
        counts(&Finished::from(run.wait_with_output().unwrap()).json()["tables"]["shop"])[0]
    });
    assert_eq!(inserted.iter().sum::<u64>(), 2);
    let (table, exported) =
        (format!("{bucket}/warehouse/shop"), format!("{bucket}/exports/shop.csv"));
    assert_eq!(sandbox.json(&["diff", &table, &exported, "-k", "id"])["unchanged"], 2);
}

#[test]
fn the_folders_that_the_s3_console_makes_are_passed_over() {
    let (sandbox, s3, bucket) = bucket();
    write_plan(&sandbox, &bucket);
    let sources =
        ["", "/shop", "/shop/city_id=1", "/shop/city_id=2", "/unused", "/shop/_delta_log"];
    let tables = ["", "/city", "/city/_delta_log", "/_lockstep", "/_lockstep/ledger"];
    let sources = sources.iter().map(|folder| format!("exports{folder}"));
    for folder in sources.chain(tables.iter().map(|folder| format!("warehouse{folder}"))) {
        s3.put(&format!("{bucket}/{folder}/"), "");
    }
    s3.put(&format!("{bucket}/exports/city.csv"), "id\n1\n");
    let (exports, warehouse) = (format!("{bucket}/exports"), format!("{bucket}/warehouse"));
    let part = format!("{exports}/shop/city_id=1/0.csv");
    s3.put(&part, "id\n1\n");
    assert_eq!(counts(&sandbox.json(&["run", "plan.yaml"])["tables"]["shop"]), [1, 0, 0]);
    s3.put(&part, "id\n1\n2\n");
    assert_eq!(counts(&sandbox.json(&["run", "plan.yaml"])["tables"]["shop"]), [1, 0, 0]);
    let found = sandbox.json(&["init", &exports])["tables"].take();
    assert_eq!(found.as_object().unwrap().keys().collect::<Vec<_>>(), ["city", "shop"]);
    let (glob, city) = (format!("{exports}/shop/*"), format!("{warehouse}/city"));
    assert_eq!(sandbox.json(&["diff", &glob, &glob, "-k", "id"])["unchanged"], 2);
    assert_eq!(sandbox.json(&["diff", &city, &city, "-k", "id"])["unchanged"], 1);
    assert_eq!(counts(&sandbox.json(&["undo", "plan.yaml"])["tables"]["shop"]), [0, 0, 1]);

    // A part that is empty is no folder.
    s3.put(&format!("{exports}/shop/city_id=1/1.csv"), "");
    sandbox.run(&["run", "plan.yaml"]).refused(&["1.csv"]);
}
