//! The rules of SQL that hold alike in `query`, in a flow and in a table's `where`.

use serde_json::{Value, json};

use crate::support::{Finished, Sandbox, counts, python_script};

fn python(sandbox: &Sandbox, code: &str) -> String {
    let code = format!("import pyarrow as pa, pyarrow.parquet as pq, datetime as dt\n{code}");
    let output = python_script(&code).current_dir(sandbox.root()).output().unwrap();
    Finished::from(output).success()
}

/// With the table `item`, whose integers have 32 bits.
fn warehouse(settings: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    python(
        &sandbox,
        "pq.write_table(pa.table({'id': [1, 2, 3], 'n': pa.array([65536, 1, -2**31], 'int32'),\n\
         'day': [dt.date(2031, 1, 15), dt.date(2031, 2, 15), dt.date(2031, 3, 15)],\n\
         'at': [dt.datetime(2031, 1, 15, 14, 5, 9)] * 3, 'mask': ['YYYY-MM', 'dd/MM', '%Y']}), 'item.parquet')",
    );
    plan(&sandbox, settings);
    sandbox.json(&["run", "plan.yaml"]);
    sandbox
}

fn plan(sandbox: &Sandbox, settings: &str) {
    let table = format!("item: {{key: id, {settings}}}");
    sandbox.write("plan.yaml", format!("source: .\nwarehouse: out\ntables:\n  {table}"));
}

fn ask(sandbox: &Sandbox, values: &str) -> Finished {
    sandbox.run(&["query", "out", &format!("select {values} from item where id = 1"), "--json"])
}

#[track_caller]
fn assert_values(sandbox: &Sandbox, cases: &[(&str, Value)]) {
    let values: Vec<_> =
        cases.iter().zip(0..).map(|((sql, _), at)| format!("{sql} as c{at}")).collect();
    let row = ask(sandbox, &values.join(", ")).json()["rows"][0].take();
    for (at, (sql, expected)) in cases.iter().enumerate() {
        assert_eq!(row[format!("c{at}")], *expected, "{sql}");
    }
}

#[test]
fn a_date_pattern_is_translated_or_refused_and_never_echoed() {
    let sandbox = warehouse("");
    assert_values(
        &sandbox,
        &[
            ("to_char(day, 'YYYYMMDD')", json!("20310115")),
            ("to_char(day, 'dd.mm.yyyy')", json!("15.01.2031")),
            ("to_char(day, 'Dy, DD Mon YY \"Q\"Q')", json!("Wed, 15 Jan 31 Q1")),
            ("to_char(at, 'YYYY-MM-DD HH24:MI:SS')", json!("2031-01-15 14:05:09")),
            ("to_char(at, 'HH:MI AM')", json!("02:05 PM")),
            ("date_format(at, 'yyyy-MM-dd''T''HH:mm:ss.SSS')", json!("2031-01-15T14:05:09.000")),
            ("date_format(day, 'dd MMMM yyyy')", json!("15 January 2031")),
            ("to_char(at, 'week %V of %G, %Hh')", json!("week 03 of 2031, 14h")),
            ("to_char(day, mask)", json!("2031-01")),
            ("to_date('15-JAN-2031', 'DD-MON-YYYY') = day", json!(true)),
            ("to_date(20310115, 'YYYYMMDD') = day", json!(true)),
            ("to_timestamp('15/01/2031 14:05:09', 'dd/MM/yyyy HH:mm:ss') = at", json!(true)),
        ],
    );
    for (sql, words) in [
        ("to_char(day, 'Month')", "`Month` is not understood"),
        ("to_char(at, 'yyyy-MM-dd HH')", "in Java"),
        ("to_char(at, 'YYYY-MM-DD HH:mm')", "not understood"),
        ("to_char(day, mask || 'x')", "`YYYY-MMx`"),
        ("to_char(day, '%Y-MM')", "two styles"),
        ("date_format(day, '%d %M %Y')", "minutes"),
        ("to_timestamp('2031-01-15 02:05', '%Y-%m-%d %I:%M')", "AM or PM"),
        ("to_timestamp('2031-01-15 14', 'YYYY-MM-DD HH24')", "without minutes"),
    ] {
        ask(&sandbox, sql).refused(&[words, "%Y"]);
    }
}

#[test]
fn integers_never_wrap_and_fractions_are_never_cut() {
    let sandbox = warehouse("");
    let half = "case when id = 0 then 1 else 0.5 end";
    assert_values(
        &sandbox,
        &[
            ("n * n", json!(1_u64 << 32)),
            ("row_number() over () - rank() over () - row_number() over ()", json!(-1)),
            (&format!("{half} * 3"), json!(1.5)),
            (&format!("(select sum({half}) from item)"), json!(1.5)),
            ("(select sum(x * 3) from (select 1 as x union all select 0.5))", json!(4.5)),
        ],
    );
    ask(&sandbox, "n * n * n * n").refused(&["verflow"]);
    sandbox.run(&["query", "out", "select -n from item"]).refused(&["2147483648"]);
}

#[test]
fn a_tables_where_follows_the_same_rules() {
    // Wrapped, the first row's square would be 0. Echoed, no month would match.
    for covered in ["n * n > 1", "to_char(day, 'YYYYMM') in ('203101', '203103')"] {
        let sandbox = warehouse(&format!("where: \"{covered}\""));
        python(&sandbox, "pq.write_table(pq.read_table('item.parquet').slice(2), 'item.parquet')");
        assert_eq!(counts(&sandbox.json(&["run", "plan.yaml"])["tables"]["item"]), [0, 0, 1]);
        let left = sandbox.json(&["query", "out", "select id from item order by id"]);
        assert_eq!(left["rows"], json!([{"id": 2}, {"id": 3}]));
    }
}

#[test]
fn statistics_of_floats_are_exact_in_any_order() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "plan.yaml",
        "source: .\nwarehouse: out\nnodes:\n  item: {op: read}
  totals: {op: aggregate, input: item, by: [g], set: {
    total: sum(x), mean: avg(x), once: sum(distinct x), variance: var(x), spread: stddev_pop(x),
    covariance: 'covar_samp(y, x)', r: 'corr(y, x)', slope: 'regr_slope(y, x)',
    intercept: 'regr_intercept(y, x)', middle: approx_median(x)}}
  windows: {op: sql, input: item, query: 'select id, sum(x) over (partition by g) as total,
    sum(x) over (order by id rows 2 preceding) as recent from item'}
tables: {totals: {input: totals, key: g}, windows: {input: windows, key: id}}",
    );
    let rows = "import random\nrandom.seed(1)\n\
        rows = [dict(id=i, g=i % 3, x=random.uniform(-1, 1) * 10.0 ** random.randint(-30 * (i % 3), 30 * (i % 3)),\n\
                     y=random.random()) for i in range(3000)]\n";
    for seed in 0..2 {
        let write = "for part in range(4): pq.write_table(pa.Table.from_pylist(rows[part::4]), f'item/{part}.parquet')";
        std::fs::create_dir_all(sandbox.path("item")).unwrap();
        python(&sandbox, &format!("{rows}random.Random({seed}).shuffle(rows)\n{write}"));
        let tables = sandbox.json(&["run", "plan.yaml"])["tables"].take();
        assert_eq!([&tables["totals"], &tables["windows"]].map(|it| counts(it)[1]), [0, 0]);
    }
    let check = "import math, statistics as st\nfrom deltalake import DeltaTable\n\
        read = lambda name: DeltaTable('out/' + name).to_pyarrow_table().to_pylist()\n\
        totals = {it['g']: it for it in read('totals')}\n\
        for g, it in totals.items():\n\
        \x20 x, y = ([row[name] for row in rows[g::3]] for name in 'xy')\n\
        \x20 assert it['total'] == it['once'] == math.fsum(x) and it['mean'] == st.fmean(x), it\n\
        \x20 assert it['variance'] == st.variance(x) and it['middle'] == st.median(x), it\n\
        \x20 near = dict(spread=st.pstdev(x), covariance=st.covariance(x, y), r=st.correlation(x, y),\n\
        \x20   **st.linear_regression(x, y)._asdict())\n\
        \x20 assert all(math.isclose(it[name], near[name], rel_tol=1e-11) for name in near), (it, near)\n\
        for it in read('windows'):\n\
        \x20 recent = math.fsum(row['x'] for row in rows[max(0, it['id'] - 2):it['id'] + 1])\n\
        \x20 assert (it['total'], it['recent']) == (totals[it['id'] % 3]['total'], recent), it\n\
        print(len(totals), len(read('windows')))";
    assert_eq!(python(&sandbox, &format!("{rows}{check}")), "3 3000\n");
}
