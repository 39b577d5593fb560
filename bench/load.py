"""Times a second night's `lockstep run` beside what an expert would write by hand.

The snapshots have the heap layout, and the first night is not timed.
delta: Parquet into a table with history, beside a DuckDB diff that feeds a delta-rs MERGE.
postgres: CSV into a table with a primary key, beside COPY to staging, MERGE and DELETE.
"""

import argparse
import datetime
import json
import sys
import tempfile
from pathlib import Path

from measure import Measured, measure
from peers import changes_sql
from snapshots import VALUES, Shape

COLUMNS = Shape(0).types


def load_delta(snapshot: str, warehouse: str) -> None:
    import duckdb
    from deltalake import DeltaTable, write_deltalake

    path, now = f"{warehouse}/orders", datetime.datetime.now(datetime.UTC).isoformat()
    validity = f"timestamptz '{now}' as _valid_from, null::timestamptz as _valid_to"
    versions = f"{', '.join(COLUMNS)}, {validity}"
    duckdb.sql("set timezone = 'UTC'")
    if not DeltaTable.is_deltatable(path):
        rows = duckdb.execute(f"select {versions} from '{snapshot}'").to_arrow_reader()
        assert rows is not None
        write_deltalake(path, rows)
        return
    table = DeltaTable(path)
    current = f"(from read_parquet({table.file_uris()}) where _valid_to is null)"
    changes = duckdb.execute(f"""
        with changed as materialized ({changes_sql(current, repr(snapshot), ["id"], [*COLUMNS])})
        select id as closes, {versions} from changed where _op <> 'insert'
        union all select null, {versions} from changed where _op <> 'delete'""").to_arrow_table()
    assert changes is not None
    closes = "t.id = s.closes and t._valid_to is null"
    merge = table.merge(changes, closes, source_alias="s", target_alias="t")
    merge = merge.when_matched_update({"_valid_to": "s._valid_from"})
    merge.when_not_matched_insert_all(except_cols=["closes"]).execute()


def load_postgres(snapshot: str, warehouse: str) -> None:
    import psycopg

    old, new = (", ".join(f"{alias}.{column}" for column in VALUES) for alias in "ts")
    with psycopg.connect(warehouse) as db, open(snapshot, "rb") as file:
        db.execute("set work_mem = '512MB'; create temp table staged (like orders)")
        with db.cursor().copy("copy staged from stdin (format csv, header)") as copy:
            while block := file.read(1 << 20):
                copy.write(block)
        db.execute(f"""analyze staged;
            merge into orders t using staged s on t.id = s.id
            when matched and ({old}) is distinct from ({new})
                then update set ({", ".join(VALUES)}) = ({new})
            when not matched then insert values (s.id, {new});
            delete from orders t where not exists (select from staged s where s.id = t.id)""")


def execute(url: str, sql: str) -> list[tuple[object, ...]]:
    import psycopg

    with psycopg.connect(url) as db:
        cursor = db.execute(sql)
        return cursor.fetchall() if cursor.description else []


def totals(warehouse: str, is_delta: bool) -> list[tuple[object, ...]]:
    import duckdb
    from deltalake import DeltaTable

    sums = "select count(*), sum(id), sum(amount)"
    if not is_delta:
        return execute(warehouse, f"{sums} from orders")
    files = DeltaTable(f"{warehouse}/orders").file_uris()
    return duckdb.execute(f"{sums}, count(_valid_to) from read_parquet({files})").fetchall()


def second_night(tool: str, url: str | None, args: argparse.Namespace) -> tuple[Measured, object]:
    with tempfile.TemporaryDirectory() as work:
        warehouse, plan = url or f"{work}/warehouse", Path(work, "plan.yaml")
        if url:
            columns = ", ".join(f"{column} {kind}" for column, kind in COLUMNS.items())
            execute(url, f"create table orders ({columns}, primary key (id))")
        for snapshot in Shape(args.rows, "csv" if url else "parquet").files(args.data):
            table = {"from": str(snapshot), "key": ["id"]} | ({} if url else {"history": "all"})
            plan.write_text(json.dumps({"name": "bench", "tables": {"orders": table}}))
            ours = [args.lockstep, "run", plan, "--warehouse", warehouse]
            peer = [sys.executable, __file__, "--as-peer", snapshot, warehouse]
            measured = measure(ours if tool == "lockstep" else peer)
            if url:
                execute(url, "analyze orders")
        found = totals(warehouse, url is None)
        if url:
            execute(url, "drop table orders")
        return measured, found


def main() -> None:
    if sys.argv[1:2] == ["--as-peer"]:
        snapshot, warehouse = sys.argv[2:]
        return (load_postgres if "://" in warehouse else load_delta)(snapshot, warehouse)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lockstep", required=True, help="a release binary")
    parser.add_argument("--data", type=Path, required=True, help="where snapshots are kept")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--postgres", help="the URL of an empty database; without it, only Delta")
    args = parser.parse_args()
    print("| Warehouse | By hand | Lockstep | Times as fast |\n|---|--:|--:|--:|")
    for url in [None, *filter(None, [args.postgres])]:
        (peer, expected), (ours, found) = (second_night(t, url, args) for t in ("peer", "lockstep"))
        if found != expected:
            sys.exit(f"the warehouses differ: {found}, expected {expected}")
        name, speedup = "PostgreSQL" if url else "Delta", peer.seconds / ours.seconds
        print(f"| {name} | {peer} | {ours} | {speedup:.1f} |", flush=True)


if __name__ == "__main__":
    main()
