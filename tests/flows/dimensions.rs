//! Flows see tables as they will be, in every kind of warehouse.

use crate::support::counts;
use crate::warehouse::{Maker, Site};

const TABLES: &str = "
  customer: {key: id, history: [tier], previous: [tier], surrogate_key: customer_sk},
  sale: {input: resolved, key: n},
  summary: {input: tiers, key: tier}";
const NODES: &str = "
nodes:
  sales: {op: read}
  aliases: {op: values, columns: {old: integer, id: integer}, rows: [[91, 1]]}
  resolved:
    {op: id_resolve, input: [sales, aliases], table: customer, on: {buyer: id}, alias: {from: old, to: id}, at: day}
  keyed: {op: surrogate_key, input: resolved, table: customer, on: {buyer: id}, as: latest}
  customers: {op: warehouse, table: customer}
  tiers: {op: aggregate, input: customers, by: [tier], set: {members: count(*)}}
";

pub fn facts_meet_the_version_of_their_time(maker: Maker) {
    let site = Site::new(maker, TABLES);
    site.sandbox.write("plan.yaml", site.sandbox.read("plan.yaml") + NODES);
    let sales = || site.lines("select n, id, tier from sale join customer using (customer_sk)");
    site.export("customer", "id,tier\n1,low\n2,low");
    site.export("sales", "n,buyer,day\n1,1,2030-06-01\n2,91,2031-01-01\n3,7,2031-01-01");
    let dry = site.run(1, &["--dry-run"]).json();
    assert_eq!(counts(&dry["tables"]["customer"]), [3, 0, 0]);
    site.run(1, &[]).success();
    assert_eq!(sales(), ["1|1|low", "2|1|low", "3|7|"]);

    site.export("customer", "id,tier\n1,high\n2,low\n7,new");
    site.export(
        "sales",
        "n,buyer,day\n1,1,2030-06-01\n2,91,2031-01-01\n3,7,2031-01-01\n4,91,2031-01-05\n5,7,",
    );
    site.run(5, &["--node", "keyed", "--out", "keyed.csv"]).success();
    let report = site.run(5, &[]).json();
    assert_eq!(counts(&report["tables"]["sale"]), [2, 0, 0]);
    assert_eq!(sales(), ["1|1|low", "2|1|low", "3|7|", "4|1|high", "5|7|new"]);
    assert_eq!(site.lines("select tier, members from summary"), ["high|1", "low|1", "new|1"]);

    // What --node foresaw is what the run then did.
    let current =
        "select n, c.customer_sk from sale join customer c on id = buyer and _valid_to is null";
    let foreseen = site.sandbox.read("keyed.csv");
    let key = |line: &str| format!("{}|{}", &line[..1], line.rsplit(',').next().unwrap());
    assert_eq!(foreseen.lines().skip(1).map(key).collect::<Vec<_>>(), site.lines(current));
    let again = site.run(6, &[]).json();
    assert!(again["tables"].as_object().unwrap().values().all(|it| counts(it) == [0; 3]));
}
