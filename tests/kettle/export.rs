//! A plan that is exported and read back gives the same rows.

use itertools::Itertools;

use super::{rows, table};
use crate::support::Sandbox;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/daily-revenue");

const SOURCES: &str = "
nodes:
  a:
    op: values
    columns: {k: integer, s: text, x: 'decimal(6,2)', d: date}
    rows: [[1, ab, 1.25, 2025-03-01], [2, B, -3.50, 2025-04-09], [null, a.c, null, null], [2, null, 4.00, 2025-01-01]]
  b: {op: values, columns: {k: integer, s: text}, rows: [[2, two], [3, three], [null, none]]}
";

/// In any order, and with no zeros at the end of a decimal.
fn settled(rows: &str) -> Vec<String> {
    let cell = |cell: &str| match cell.parse::<f64>() {
        Ok(number) => number.to_string(),
        Err(_) => cell.to_owned(),
    };
    rows.split(' ').map(|row| row.split(',').map(cell).join(",")).sorted().collect()
}

#[test]
fn daily_revenue_read_back_gives_the_same_table() {
    let (mut sandbox, plan) = (Sandbox::new(), format!("{EXAMPLE}/plan.yaml"));
    let written = sandbox.json(&["convert", &plan, "revenue.kjb"]);
    for file in written["files"].as_array().unwrap() {
        let text = sandbox.read(file.as_str().unwrap());
        assert!(!text.contains("Script") && !text.contains("op:"), "{file} is not native");
    }
    for (night, day) in [("night1", "2025-03-07"), ("night2", "2025-03-08")] {
        let [own, read_back] =
            [(&*plan, "own"), ("revenue.kjb", "back")].map(|(plan, warehouse)| {
                sandbox.run(&["run", plan, "--warehouse", warehouse, "--as-of", day]).success();
                table(&sandbox, warehouse, "select * from daily_revenue order by 1, 2")
            });
        assert!(own.split(' ').count() > 10, "{own}");
        assert_eq!(own, read_back, "{night}");
        sandbox.set("EXPORTS", format!("{EXAMPLE}/data/night2"));
    }
}

#[test]
fn so_does_the_plan_that_its_requirements_give() {
    let (sandbox, requirements) = (Sandbox::new(), format!("{EXAMPLE}/requirements.yaml"));
    sandbox.run(&["convert", &requirements, "revenue.kjb"]).success();
    let [own, read_back] = [(&*requirements, "own"), ("revenue.kjb", "back")].map(|(plan, to)| {
        sandbox.run(&["run", plan, "--warehouse", to, "--as-of", "2025-03-07"]).success();
        table(&sandbox, to, "select * from daily_revenue order by 1, 2")
    });
    assert_eq!(own, read_back);
}

#[test]
fn each_operator_survives() {
    let nodes = [
        "op: filter, input: a, where: \"not (k = 1 or x > 3) or s like 'a._'\"",
        "op: filter, input: a, where: \"k not in (1, 5) and d between date '2025-01-01' and '2025-03-31'\"",
        "op: function, input: a, set: {k: k * x + 1, n: \"upper(s) || '!'\", m: \"date_part('month', d)\", big: x > 0}",
        "op: project, input: a, columns: {c: \"case when x < 0 then 1.5 when k = 2 then 0.5 end\", r: 'round(x, 1)', z: 'coalesce(k, x, -1)', h: k / 2}",
        "op: aggregate, input: a, by: [k], set: {x: sum(x) * 2, n: count(*), s: count(s), m: avg(k), top: max(d)}",
        "op: join, input: [a, b], on: [k], kind: full",
        "op: join, input: [a, b], on: {k: k}, kind: left, suffix: _b",
        "op: join, input: [a, b], on: [k], kind: anti",
        "op: join, input: [b, b], kind: cross",
        "op: lookup, input: [a, b], on: [k], take: {word: s}, default: {word: \"'?'\"}",
        "op: project, input: a, columns: {s: \"nullif(s, '')\", k: 'nullif(k, 2)'}",
        "op: union, input: [a, b, a]",
        "op: distinct, input: a, by: [k]",
        "op: number, input: sorted, column: place",
        "op: unpivot, input: counted, columns: {i: one}, name: label, value: v",
        "op: splitter, input: checked.rejected",
        "op: splitter, input: routed.second",
        "op: project, input: a, columns: {c: 'ceil(x) + floor(x)', d: 'k::double / -4', e: 'case k when 1 then 10 else -k end'}",
        "op: filter, input: a, where: \"(k is not distinct from 2) and s not like 'a%' /* why */ or x not between 0 and 3\"",
        "op: aggregate, input: a, by: [s], set: {n: count(distinct k)}",
        "op: number, input: backwards, column: place",
        "op: slice, input: a, at: {k: 2}, columns: [x]",
    ];
    let helpers = "  sorted: {op: sort, input: a, by: [k desc, x]}
  backwards: {op: sort, input: a, by: [x * 2 desc nulls last]}
  counted: {op: series, column: i, count: 3}
  checked: {op: validate, input: a, rules: {no key: k is not null, negative: x >= 0}}
  routed: {op: router, input: a, routes: {first: x > 3, second: k > 0}}\n";
    let listed = nodes.iter().enumerate().map(|(at, node)| format!("  n{at}: {{{node}}}\n"));
    let sandbox = Sandbox::new();
    sandbox.write("plan.yaml", format!("{SOURCES}{helpers}{}", listed.format("")));
    sandbox.run(&["convert", "plan.yaml", "plan.ktr"]).success();
    for (at, node) in nodes.iter().enumerate() {
        let [own, read_back] =
            ["plan.yaml", "plan.ktr"].map(|plan| settled(&rows(&sandbox, plan, &format!("n{at}"))));
        assert!(own.len() > 1, "{node}");
        assert_eq!(own, read_back, "{node}");
    }
}

#[test]
fn a_failed_lookup_still_fails() {
    let sandbox = Sandbox::new();
    let rest = "  n: {op: lookup, input: [a, b], on: [k], take: {word: s}}\ntables: {t: {input: n, key: [x]}}";
    sandbox.write("plan.yaml", format!("{SOURCES}{rest}"));
    sandbox.run(&["convert", "plan.yaml", "job.kjb"]).success();
    sandbox.run(&["run", "job.kjb", "--warehouse", "w"]).refused(&["no match"]);
}

#[test]
fn what_kettle_cannot_express_names_its_node() {
    let nested = format!("{}k{}", "(".repeat(35), " in (1, 2))".repeat(35));
    let nested = format!("  odd: {{op: filter, input: a, where: '{nested}'}}");
    let cases = [
        (&*nested, "too long"),
        ("  odd: {op: aggregate, input: a, set: {n: sum(x) filter (where k = 1)}}", "FILTER"),
        ("  odd: {op: filter, input: a, where: k > 1 k}", "cannot read"),
        ("  odd: {op: sql, input: a, query: select 1}", "no step"),
        ("  odd: {op: function, input: a, set: {h: md5(s)}}", "`md5`"),
        (
            "  odd: {op: rollup, input: a, by: [k], set: {n: count(*)}, subtotals: true}",
            "`subtotals`",
        ),
        ("  all: {op: union, input: [a, b]}\n  odd: {op: number, input: all, column: n}", "order"),
        ("  odd: {op: filter, input: a, where: 'k > ${LEAST}'}", "variable"),
        ("tables: {odd: {input: a, key: [x], previous: [s]}}", "`previous`"),
    ];
    let sandbox = Sandbox::new();
    for (node, reason) in cases {
        sandbox.write("plan.yaml", format!("{SOURCES}{node}"));
        sandbox.run(&["convert", "plan.yaml", "job.kjb"]).refused(&[
            "plan.yaml, line",
            "node `odd",
            reason,
        ]);
        assert!(!sandbox.path("job.kjb").exists());
    }
}

#[test]
fn connections_copies_partitions_and_positions_are_written() {
    let plan = "
warehouse: postgres://loader:hunter2@db.invalid/dw
schedule: 30 2 * * *
nodes:
  sale: {op: read, from: ./sale.csv, layout: {x: 10, y: 20}}
  sums:
    op: aggregate
    input: {node: sale, partitioning: hash(shop)}
    by: [shop]
    set: {total: sum(amount * 2)}
    resources: {cpus: 3}
    layout: {x: 210, y: 20}
tables: {sums: {input: sums, key: [shop], layout: {x: 410, y: 20}}}";
    let sandbox = Sandbox::new();
    sandbox.write("sale.csv", "shop;amount\n1;2.50\n");
    sandbox.write("plan.yaml", plan);
    sandbox.run(&["convert", "plan.yaml", "job.kjb"]).success();
    let text = sandbox.read("job.kjb") + &sandbox.read("job-main.ktr");
    let wanted = "<server>db.invalid< <password>${WAREHOUSE_PASSWORD}< <separator>;< <copies>3< \
        <method>ModPartitioner< <field_name>shop< <id>P3< <xloc>210< <schedulerType>2< <minutes>30<";
    wanted.split(' ').for_each(|part| assert!(text.contains(part), "no {part} in {text}"));
    assert!(!text.contains("hunter2"));
    assert_eq!(settled(&rows(&sandbox, "job.kjb", "sums")), ["1,5", "shop,total"]);
}
