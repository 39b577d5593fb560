//! `run --node`, placeholders, rejected rows and files.

use crate::support::{Postgres, Sandbox, counts};

const PLAN: &str = "
source: .
warehouse: ${WAREHOUSE}
nodes:
  item: {op: read}
  good: {op: validate, input: item, rules: {not positive: qty > 0}}
  sorted: {op: sort, input: good, by: [qty desc]}
  log: {op: append_file, input: sorted, file: log.csv}
tables:
  stock: {input: sorted, key: id}
  problems: {input: good.rejected, key: id}
";

fn shop() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("plan.yaml", PLAN);
    sandbox.write("item.csv", "id,qty\n1,5\n2,0\n3,7\n");
    sandbox
}

const RUN: [&str; 4] = ["run", "plan.yaml", "--warehouse", "out"];

#[test]
fn one_node_needs_no_warehouse_and_changes_nothing() {
    let sandbox = shop();
    for (node, rows) in [
        ("log", "id,qty\n3,7\n1,5\n"),
        ("stock", "id,qty\n3,7\n1,5\n"),
        ("good.rejected", "id,qty,_reason\n2,0,not positive\n"),
    ] {
        let report = sandbox.json(&["run", "plan.yaml", "--node", node, "--out", "rows.csv"]);
        assert_eq!(sandbox.read("rows.csv"), rows);
        assert_eq!(report["written"], rows.lines().count() - 1);
    }
    assert!(!sandbox.path("log.csv").exists());
    let misspelt = sandbox.run(&["run", "plan.yaml", "--node", "sortd", "--out", "rows.csv"]);
    misspelt.refused(&["no node `sortd`", "did you mean `sorted`?"]);
}

#[test]
fn placeholders_are_refused_before_anything_else() {
    let sandbox = shop();
    let unfinished =
        PLAN.replace("op: sort, input: good, by: [qty desc]", "op: placeholder, input: good");
    sandbox.write("plan.yaml", &unfinished);
    sandbox.json(&["run", "plan.yaml", "--node", "good", "--out", "rows.csv"]);
    sandbox.write("plan.yaml", unfinished.replace("source: .", "source: ${UNSET}"));
    sandbox.run(&["run", "plan.yaml"]).refused(&["line 7", "`sorted` is a placeholder"]);
}

#[test]
fn a_file_gets_the_rows_of_each_committed_run_once() {
    let sandbox = shop();
    let report = sandbox.json(&RUN);
    assert_eq!(["stock", "problems"].map(|it| counts(&report["tables"][it])[0]), [2, 1]);
    sandbox.json(&[&RUN[..], &["--dry-run"]].concat());
    sandbox.write("item.csv", "id,qty\n1,5\n1,6\n2,0\n");
    sandbox.run(&RUN).refused(&["table stock", "duplicate key"]);
    sandbox.write("item.csv", "id,qty\n1,6\n2,0\n3,7\n");
    sandbox.json(&RUN);
    assert_eq!(sandbox.read("log.csv"), "id,qty\n3,7\n1,5\n3,7\n1,6\n");

    sandbox.write("log.csv", "something,else\n");
    sandbox.run(&RUN).refused(&["node `log`", "does not start with the header id,qty"]);
}

#[test]
fn sql_may_be_deep_up_to_a_limit() {
    let sandbox = shop();
    let run = |terms: usize| {
        let sum = vec!["qty"; terms].join(" + ");
        sandbox.write("plan.yaml", PLAN.replace("qty > 0", &format!("{sum} > 0")));
        sandbox.run(&["run", "plan.yaml", "--node", "good", "--out", "rows.csv"])
    };
    run(195).success();
    run(12_000).refused(&["node `good`", "nest more than 200 deep"]);
    run(100_000).refused(&["node `good`", "longer than"]);
}

#[test]
fn a_flow_reads_a_database_and_a_table_that_another_plan_loads() {
    let (sandbox, database) = (shop(), Postgres::shared().database());
    sandbox.json(&RUN);
    database
        .execute("create table price (id int, cents numeric); insert into price values (3, 1.5)");
    let nodes = "
  price: {op: read}
  stock: {op: warehouse, table: stock}
  worth: {op: join, input: [stock, price], on: [id]}";
    sandbox
        .write("plan.yaml", format!("source: '{}'\nwarehouse: out\nnodes:{nodes}", database.url));
    sandbox.json(&["run", "plan.yaml", "--node", "worth", "--out", "rows.csv"]);
    assert_eq!(sandbox.read("rows.csv"), "id,qty,cents\n3,7,1.5\n");
}

#[test]
fn a_large_file_is_read_exactly_whether_or_not_its_types_are_declared() {
    let sandbox = Sandbox::new();
    // Each note looks like more rows, and only the last number needs a point.
    let row = format!("1,\"{}\"\n", "7,x\n".repeat(300));
    sandbox.write("item.csv", format!("qty,note\n{}0.5,x\n", row.repeat(8000)));
    let run = |types: &str| {
        let total = "total: {op: aggregate, input: item, set: {qty: sum(qty)}}";
        let plan =
            format!("source: .\nnodes:\n  item: {{op: read, types: {{{types}}}}}\n  {total}");
        sandbox.write("plan.yaml", plan);
        sandbox.run(&["run", "plan.yaml", "--node", "total", "--out", "rows.csv"])
    };
    for types in ["", "qty: 'decimal(9,1)', note: text"] {
        run(types).success();
        assert_eq!(sandbox.read("rows.csv"), "qty\n8000.5\n");
    }
    run("qty: integer, note: text").refused(&["item.csv", "line 2408002", "does not fit integer"]);
}

#[test]
fn a_table_cannot_feed_itself() {
    let sandbox = shop();
    let plan =
        "nodes: {old: {op: warehouse, table: stock}}\ntables: {stock: {input: old, key: id}}";
    sandbox.write("plan.yaml", plan);
    sandbox.run(&RUN).refused(&["node `old`", "needed to compute its own rows"]);
}
