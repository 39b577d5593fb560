//! Each kind of objective changes the physical plan, and not the result.

use serde_json::{Value, json};

use super::{choices, rows};
use crate::cluster::harness::Node;
use crate::support::{Postgres, Sandbox};

const FLOW: &str = "
name: sales
warehouse: out
nodes:
  sale: {op: read, from: sale.csv}
  product: {op: read, from: product.csv}
  priced: {op: function, input: sale, set: {amount: quantity * 3}, trace: ['task: Price', 'rule: List price']}
  named: {op: lookup, input: [priced, product], on: {product: id}, take: [name], missing: 'null'}
  large: {op: filter, input: named, where: quantity > 5}
  total: {op: aggregate, input: large, by: [name], set: {amount: sum(amount)}}
tables:
  revenue: {input: total, key: name}
  sales: {from: sale.csv, key: id}
";

fn sales() -> Sandbox {
    let sandbox = Sandbox::new();
    let sales: String = (0..12_000).map(|id| format!("{id},{},{}\n", id % 50, id % 7)).collect();
    let products: String = (0..12_000).map(|id| format!("{id},item {id}\n")).collect();
    sandbox.write("sale.csv", format!("id,product,quantity\n{sales}"));
    sandbox.write("product.csv", format!("id,name\n{products}"));
    sandbox
}

fn aim(sandbox: &Sandbox, objectives: &str) {
    sandbox.write("plan.yaml", format!("{FLOW}objectives: {objectives}\n"));
}

#[test]
fn every_objective_changes_the_physical_plan_and_not_the_result() {
    let sandbox = sales();
    let coordinator = Node::server(&sandbox, "coordinator", &[]);
    let flags = ["--cores", "2", "--coordinator", &coordinator.url];
    let workers = [(); 2].map(|()| Node::server(&sandbox, "worker", &flags));
    workers.iter().for_each(|worker| worker.wait_for("attached"));
    let run = |objectives: &str, out: &str| {
        aim(&sandbox, objectives);
        let report = sandbox.json(&[
            "run",
            "plan.yaml",
            "--warehouse",
            out,
            "--coordinator",
            &coordinator.url,
        ]);
        let sql = "select *, (select sum(quantity) from sales) as sold from revenue order by name";
        (report, rows(&sandbox, out, sql))
    };
    let loose = "{freshness: 1d, mttr: 1h, execution_window: 1h, memory: 1GiB, cost: 1h}";
    let (plain, expected) = run(loose, "plain");
    assert_eq!(expected.as_array().unwrap().len(), 50);
    assert!(plain["objectives"].as_array().unwrap().iter().all(|it| it["state"] == "met"));

    let cases: [(&str, &[&str]); 7] = [
        ("{freshness: 1min}", &["schedule"]),
        ("{cycle: 10s}", &["schedule"]),
        ("{mttr: 1ms}", &["recovery point"]),
        ("{tolerated_failures: 9}", &["attempts"]),
        ("{failure_probability: 1e-30}", &["attempts", "redundancy"]),
        ("{execution_window: 1ms}", &["order", "partitions"]),
        ("{memory: 1MiB, cpus: 1}", &["memory", "lookup", "cores"]),
    ];
    for (case, (objectives, topics)) in cases.into_iter().enumerate() {
        let (report, result) = run(objectives, &format!("out{case}"));
        for topic in topics {
            let chosen = choices(&report, topic);
            assert!(!chosen.is_empty() && chosen != choices(&plain, topic), "{topic}: {report:#}");
        }
        assert_eq!(result, expected, "{objectives}");
    }
    let database = Postgres::shared().database();
    let (report, result) = run("{failure_probability: 1e-30}", &database.url);
    assert_eq!((choices(&report, "redundancy").len(), result), (1, expected));
    assert!(coordinator.http("GET /metrics").contains(r#"missed_total{metric="mttr"} 1"#));
}

#[test]
fn explain_gives_reasons_traces_and_the_nearest_objective_and_a_run_its_verdicts() {
    let sandbox = sales();
    aim(&sandbox, "[mttr <= 1ms, cpus <= 1, maintainability = high]\ntrace: ['event: Delivery']");
    let text = sandbox.run(&["explain", "plan.yaml"]).success();
    for words in [
        "mttr <= 1ms (plan): a failure in",
        "cannot hold; the nearest that can is mttr <= ",
        "should hold",
        "has no measure",
        "cpus <= 1 (plan) <- event: Delivery",
        "priced <- task: Price <- rule: List price <- event: Delivery",
        "by a rough model",
    ] {
        assert!(text.contains(words), "no `{words}` in:\n{text}");
    }
    let report = sandbox.json(&["run", "plan.yaml"]);
    let states = report["objectives"].as_array().unwrap().iter().map(|it| it["state"].clone());
    assert_eq!(states.collect::<Value>(), json!(["missed", "met", "no_measure"]));
    assert_eq!(sandbox.json(&["explain", "plan.yaml"])["measured_runs"], 1);
}
