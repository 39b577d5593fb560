"""Times whole nights of `lockstep run`, beside reloading the table in the quickest way we know.

The snapshots have the heap layout. Lockstep keeps history in Delta, and a reload keeps none.
A night's floor is the one step that no loader can leave out, timed on its own.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from measure import Measured, measure, typical
from snapshots import Shape

COLUMNS = Shape(0).types
TOTALS = "select count(*) as n, sum(id) as ids, sum(amount * 100)::bigint as cents from orders"


@dataclass(frozen=True)
class Route:
    nights: tuple[str, ...]
    from_server: bool = False
    into_server: bool = False
    deletion_vectors: bool = False


ROUTES = {
    "csv-delta": Route(("first", "second", "same")),
    "csv-delta-vectors": Route(("first", "second"), deletion_vectors=True),
    "csv-postgres": Route(("first", "second"), into_server=True),
    "postgres-delta": Route(("first", "second"), from_server=True),
}


def reload(source: str, warehouse: str) -> None:
    """Replaces the table `orders`. Each peer is imported late, to pay only for its own start."""
    if "://" in warehouse:
        import psycopg

        columns = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())
        with psycopg.connect(warehouse) as db, open(source, "rb") as file:
            db.execute(f"drop table if exists orders; create table orders ({columns})")
            with db.cursor().copy("copy orders from stdin (format csv, header, freeze)") as copy:
                for block in iter(lambda: file.read(1 << 20), b""):
                    copy.write(block)
            db.execute("alter table orders add primary key (id); analyze orders")
        return
    from deltalake import write_deltalake

    if "://" in source:
        from connectorx import read_sql

        query = "select * from orders"
        rows = read_sql(source, query, return_type="arrow", partition_on="id", partition_num=2)
    else:
        import duckdb

        rows = duckdb.read_csv(source, header=True, columns=COLUMNS)
    write_deltalake(f"{warehouse}/orders", rows, mode="overwrite")


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def floor(export: Path, server: str | None, written: int, work: Path) -> float:
    """The longer of reading the source, and of writing as many bytes as the night did."""
    copy = "copy orders to stdout (format binary)"
    read = ["psql", "-Xqc", copy, server] if server else ["wc", "-l", str(export)]
    write = ["dd", "if=/dev/zero", f"of={work}/floor", "bs=1M", f"count={written >> 20}"]
    seconds = []
    for command in (read, [*write, "conv=fsync", "status=none"]):
        started = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        seconds.append(time.perf_counter() - started)
    (work / "floor").unlink()
    return max(seconds)


@dataclass(frozen=True)
class Night:
    peer: Measured
    ours: Measured
    written: int
    floor: float


def nights(route: Route, args: argparse.Namespace, work: Path) -> list[Night]:
    from load import execute

    old, new = Shape(args.rows, "csv").files(args.data)
    ours, theirs = args.postgres if route.into_server else (f"{work}/ours", f"{work}/theirs")
    server, plan, found = args.postgres[1] if route.from_server else None, work / "plan.yaml", []
    if route.into_server:
        execute(ours, "drop table if exists orders; drop schema if exists _lockstep cascade")
    for night in route.nights:
        export = old if night == "first" else new
        if server:
            reload(str(export), server)
        table = {"key": ["id"]} | ({"source": server} if server else {"from": str(export)})
        if not route.into_server:
            table |= {"history": "all"}
        settings = {"warehouse": ours, "deletion_vectors": route.deletion_vectors}
        plan.write_text(json.dumps(settings | {"tables": {"orders": table}}))

        peer = [sys.executable, __file__, "--as-peer", server or export, theirs]
        before, times = folder_bytes(work / "ours"), []
        for command in (
            ["cksum", export] if night == "same" else peer,
            [args.lockstep, "run", plan],
        ):
            measure(["cksum", export])
            os.sync()
            times.append(measure(command))
        written = folder_bytes(work / "ours") - before
        found.append(Night(times[0], times[1], written, floor(export, server, written, work)))

        current = TOTALS if route.into_server else f"{TOTALS} where _valid_to is null"
        check(export, measure([args.lockstep, "query", ours, current, "--json"]).report["rows"])
    return found


def check(export: Path, totals: list[dict[str, object]]) -> None:
    import duckdb

    twin = f"'{export.with_suffix('.parquet')}' as orders"
    expected = duckdb.execute(TOTALS.replace("orders", twin)).fetchall()
    if [tuple(int(str(value)) for value in row.values()) for row in totals] != expected:
        sys.exit(f"after {export.name} the warehouse holds {totals}, expected {expected}")


def main() -> None:
    if sys.argv[1:2] == ["--as-peer"]:
        return reload(*sys.argv[2:])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lockstep", required=True, help="a release binary")
    parser.add_argument("--data", type=Path, required=True, help="where snapshots are kept")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--routes", nargs="+", default=list(ROUTES), choices=ROUTES)
    parser.add_argument("--postgres", nargs=2, metavar="URL", help="two databases for scratch")
    args = parser.parse_args()
    if not args.postgres and any("postgres" in name for name in args.routes):
        parser.error("give --postgres, or --routes csv-delta csv-delta-vectors")
    Shape(args.rows).files(args.data)
    print("| Route | Night | Reload | Lockstep | Times as fast | Written | Floor |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in args.routes:
        rounds = []
        for _ in range(args.runs):
            with tempfile.TemporaryDirectory() as work:
                rounds.append(nights(ROUTES[name], args, Path(work)))
        for night, runs in zip(ROUTES[name].nights, zip(*rounds, strict=True), strict=True):
            peer, ours = typical([it.peer for it in runs]), typical([it.ours for it in runs])
            cells = [name, night, peer, ours, f"{peer.seconds / ours.seconds:.1f}"]
            costs = [f"{runs[0].written >> 20} MiB", f"{min(it.floor for it in runs):.2f} s"]
            # What a server writes, and so its floor, is not measured.
            cells += ["", ""] if ROUTES[name].into_server else costs
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
