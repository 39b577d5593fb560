"""Times examples/daily-revenue beside DuckDB running the same logic as SQL.

Both start from nothing, read the same exports, and write the three tables: Lockstep to a Delta
warehouse, and DuckDB to Parquet files. DuckDB's time leaves out starting Python.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from measure import measure, typical

PLAN = Path(__file__).parent.parent / "examples" / "daily-revenue" / "plan.yaml"
PRODUCTS, DAYS, LINES_PER_ORDER = 1000, 365, 4


def exports(items: int) -> dict[str, str]:
    """Each export as a query. One product in a hundred is unknown, and as many are aliases."""
    ordered = f"date '2025-01-01' + (n * {DAYS - 10} // {items // LINES_PER_ORDER})::int"
    states = "['CA', 'NY', 'OR', 'TX']"
    days = f"(select date '2025-01-01' + range::int as day from range({DAYS}))"
    return {
        "orders": f"""select n as order_id,
            case when hash(n, 1) % 10 = 0 then 'open' else 'completed' end as status,
            case when hash(n, 2) % 20 > 0 then n % 997 || ' Market Street' end as ship_address,
            {states}[(hash(n, 3) % 6)::int + 1] as state,
            case when state is null then 'EUR' else 'USD' end as currency,
            {ordered} as ordered_on,
            case when status = 'completed' then ordered_on + 5 + (hash(n, 4) % 3)::int end
                as completed_on
            from range({items // LINES_PER_ORDER}) t(n)""",
        "line_items": f"""select n as order_id, i % {LINES_PER_ORDER} + 1 as line_no,
            (hash(i, 5) % {PRODUCTS + 20})::bigint as product_no,
            (hash(i, 6) % 9 + 1)::bigint as quantity,
            ((hash(i, 7) % 20000) / 100)::decimal(10, 2) as unit_price,
            {ordered} + (hash(i, 8) % 6)::int as shipped_on
            from (select range as i, range // {LINES_PER_ORDER} as n from range({items}))""",
        "product": f"""select range as product_no, 'Product ' || range as name,
            'Category ' || range % 20 as category from range({PRODUCTS})""",
        "aliases": f"select {PRODUCTS} + range as alias_no, range as product_no from range(10)",
        "sales_tax": f"""select {states}[range + 1] as state,
            (range * 0.0225)::decimal(5, 4) as tax_rate from range(4)""",
        "rates": f"""select day, 'EUR' as currency,
            (1.05 + dayofyear(day) % 50 / 1000)::decimal(6, 4) as rate from {days}""",
        "calendar": f"select day, isodow(day) as weekday from {days}",
    }


BY_HAND = """
create temp table revenue as
with sold as (
    select completed_on, product_no, currency, sum(quantity) as quantity,
        sum(quantity * unit_price * (1 + coalesce(tax_rate, 0))) as amount,
        sum(shipped_on - ordered_on) as days, count(shipped_on - ordered_on) as lines
    from line_items join orders using (order_id) left join sales_tax using (state)
    where status = 'completed' and ship_address is not null group by all)
select completed_on, coalesce(a.product_no, s.product_no) as product_no, quantity, days, lines,
    amount * case when s.currency = 'USD' then 1 else coalesce(rate, error('no rate')) end
        as revenue
from sold s left join rates r on r.day = completed_on and r.currency = s.currency
left join aliases a on alias_no = s.product_no;
create temp table dates as select *, row_number() over (order by day) as date_key from calendar;
create temp table products as select *, row_number() over (order by product_no) as product_key
from (from product union all by name
    select distinct product_no from revenue anti join product using (product_no));
copy dates to '{out}/calendar.parquet';
copy products to '{out}/product.parquet';
copy (select date_key, product_key, sum(quantity) as quantity_total,
        round(sum(revenue), 2) as revenue_total, round(sum(days) / sum(lines), 2) as time_avg
    from revenue join dates on day = completed_on join products using (product_no) group by all)
to '{out}/daily_revenue.parquet'"""

TOTALS = """select count(*), sum(quantity_total * date_key)::bigint as weighted,
    sum(revenue_total * product_key)::varchar, round(avg(time_avg), 3) from daily_revenue"""


def run_duckdb(folder: Path, suffix: str, out: Path) -> float:
    import duckdb

    started = time.perf_counter()
    with duckdb.connect() as db:
        for name in exports(LINES_PER_ORDER):
            exact = {"line_items": "unit_price", "rates": "rate", "sales_tax": "tax_rate"}.get(name)
            source = f"'{folder / name}.{suffix}'"
            if exact and suffix == "csv":
                source = f"read_csv({source}, types = {{'{exact}': 'decimal(10,4)'}})"
            db.execute(f"create view {name} as from {source}")
        db.execute(BY_HAND.format(out=out))
    return time.perf_counter() - started


def main() -> None:
    import duckdb

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lockstep", help="the binary")
    parser.add_argument("--items", type=int, default=10_000_000, help="how many line items")
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--data", type=Path, help="a folder that keeps the exports between calls")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        folder = (options.data or work).absolute() / f"revenue-{options.items}-{options.format}"
        folder.mkdir(parents=True, exist_ok=True)
        for name, query in exports(options.items).items():
            if not (file := folder / f"{name}.{options.format}").exists():
                duckdb.sql(f"copy ({query}) to '{file}'")
        os.environ["EXPORTS"] = str(folder)
        warehouse, ours, theirs = work / "warehouse", [], []
        for _ in range(options.runs):
            shutil.rmtree(warehouse, ignore_errors=True)
            ours.append(measure([options.lockstep, "run", PLAN, "--warehouse", warehouse]))
            theirs.append(run_duckdb(folder, options.format, work))
        loaded = measure([options.lockstep, "query", warehouse, TOTALS, "--json"]).report["rows"]
        duckdb.sql(f"create view daily_revenue as from '{work}/daily_revenue.parquet'")
        if tuple(loaded[0].values()) != (expected := duckdb.execute(TOTALS).fetchall()[0]):
            sys.exit(f"the results differ: {loaded[0]} and {expected}")
    lockstep, peer = typical(ours), statistics.median(theirs)
    print(f"{options.items} line items in {options.format}, {expected[0]} rows loaded")
    print(f"Lockstep {lockstep}; DuckDB {duckdb.__version__} {peer:.2f} s")
    print(f"{lockstep.seconds / peer:.2f} times as long")


if __name__ == "__main__":
    main()
