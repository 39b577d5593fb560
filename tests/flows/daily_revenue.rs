//! The example of daily revenue, beside the same rules as one query that PostgreSQL answers.

use std::path::Path;

use serde_json::Value;

use crate::cluster::harness::Node;
use crate::support::{Database, Postgres, Sandbox, counts};

const NIGHTS: [(&str, &str); 2] = [("night1", "2025-03-07"), ("night2", "2025-03-08")];
const TABLES: [(&str, &str); 5] = [
    (
        "orders",
        "order_id int, status text, ship_address text, state text, currency text, ordered_on date, completed_on date",
    ),
    (
        "line_items",
        "order_id int, line_no int, product_no int, quantity int, unit_price numeric, shipped_on date",
    ),
    ("rates", "day date, currency text, rate numeric"),
    ("sales_tax", "state text, tax_rate numeric"),
    ("aliases", "alias_no int, product_no int"),
];
const BY_HAND: &str = "
    select completed_on, coalesce(a.product_no, l.product_no), sum(quantity),
        round(sum(quantity * unit_price * (1 + coalesce(tax_rate, 0)) * coalesce(rate, 1)), 2),
        round(avg(shipped_on - ordered_on), 2)
    from line_items l join orders o using (order_id) left join sales_tax using (state)
    left join rates r on (r.day, r.currency) = (completed_on, o.currency)
    left join aliases a on alias_no = l.product_no
    where status = 'completed' and ship_address is not null group by 1, 2 order by 1, 2";
const LOADED: &str = "
    select concat_ws('|', day, product_no, quantity_total, revenue_total, cast(time_avg as decimal(9,2))) as line
    from daily_revenue join calendar using (date_key) join product using (product_key)
    order by day, product_no";

fn example() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/daily-revenue"))
}

fn with_plan() -> Sandbox {
    let sandbox = Sandbox::new();
    std::fs::copy(example().join("plan.yaml"), sandbox.path("plan.yaml")).unwrap();
    sandbox
}

fn by_hand(exports: &Path) -> Vec<String> {
    let database: Database = Postgres::shared().database();
    for (table, columns) in TABLES {
        database.execute(&format!("create table {table} ({columns})"));
        let file = exports.join(format!("{table}.csv"));
        database.execute(&format!("\\copy {table} from '{}' csv header", file.display()));
    }
    database.rows(BY_HAND)
}

fn loaded(sandbox: &Sandbox, warehouse: &str) -> Vec<String> {
    let answer = sandbox.json(&["query", warehouse, LOADED]);
    let line = |row: &Value| row["line"].as_str().unwrap().to_owned();
    answer["rows"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn each_night_equals_the_query_and_applies_only_its_difference() {
    let mut sandbox = with_plan();
    sandbox.run(&["convert", "plan.yaml", "plan.xlm"]).success();
    let mut before = Vec::new();
    for (night, as_of) in NIGHTS {
        let exports = example().join("data").join(night);
        sandbox.set("EXPORTS", exports.to_str().unwrap());
        let expected = by_hand(&exports);
        assert!(before.iter().all(|row| expected.contains(row)) && expected.len() > before.len());
        for (plan, warehouse) in [("plan.yaml", "from-yaml"), ("plan.xlm", "from-xlm")] {
            let report = sandbox.json(&["run", plan, "--warehouse", warehouse, "--as-of", as_of]);
            let added = (expected.len() - before.len()) as u64;
            assert_eq!(counts(&report["tables"]["daily_revenue"]), [added, 0, 0]);
            assert_eq!(loaded(&sandbox, warehouse), expected);
        }
        let again =
            sandbox.json(&["run", "plan.yaml", "--warehouse", "from-yaml", "--as-of", as_of]);
        assert!(again["tables"].as_object().unwrap().values().all(|it| counts(it) == [0; 3]));
        before = expected;
    }
}

#[test]
fn three_workers_get_the_same_table() {
    let mut sandbox = with_plan();
    let night = example().join("data/night1");
    for file in std::fs::read_dir(&night).unwrap().map(Result::unwrap) {
        let name = file.file_name().into_string().unwrap();
        sandbox.write(&format!("exports/{name}"), std::fs::read(file.path()).unwrap());
    }
    sandbox.set("EXPORTS", "exports");
    let expected = by_hand(&night);
    // Enough line items of no order to be worth spreading, in parts that each have real ones too.
    let items = sandbox.read("exports/line_items.csv");
    let (header, rows) = items.split_once('\n').unwrap();
    std::fs::remove_file(sandbox.path("exports/line_items.csv")).unwrap();
    for part in 0..6 {
        let own: String = rows.split_inclusive('\n').skip(part).step_by(6).collect();
        let filler = "0,,,,,\n".repeat(90_000);
        sandbox
            .write(&format!("exports/line_items/{part}.csv"), format!("{header}\n{own}{filler}"));
    }
    sandbox.run(&["convert", "plan.yaml", "plan.xlm"]).success();
    let coordinator = Node::server(&sandbox, "coordinator", &[]);
    let _workers = [(); 3].map(|()| Node::worker(&sandbox, &coordinator.url, &[]));
    for plan in ["plan.yaml", "plan.xlm"] {
        let warehouse = plan.replace('.', "-");
        sandbox.json(&["run", plan, "--warehouse", &warehouse, "--coordinator", &coordinator.url]);
        assert_eq!(loaded(&sandbox, &warehouse), expected);
    }
}
