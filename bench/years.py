"""Checks that a run costs no more after thousands of runs, in time and in storage.

Before each run, a few events are pushed and one row of an export changes. The run loads that
export into a table with history, and the totals of all events into another table.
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

from load import execute

CUSTOMERS, PRODUCTS, EVENTS_PER_PUSH, SAMPLE = 100, 10, 3, 100
PLAN = {
    "name": "years",
    "source": ".",
    "nodes": {
        "orders": {
            "op": "events",
            "stream": "orders",
            "columns": {"product": "text", "amount": "decimal(9,2)"},
        },
        "total": {
            "op": "aggregate",
            "input": "orders",
            "by": ["product"],
            "set": {"orders": "count(*)", "revenue": "sum(amount)"},
        },
    },
    "tables": {
        "customer": {"key": ["id"], "history": "all"},
        "revenue": {"input": "total", "key": ["product"]},
    },
}
RELATIONS = """from pg_class c join pg_namespace n on n.oid = c.relnamespace
    where nspname !~ '^pg_' and nspname <> 'information_schema'"""


@dataclass(frozen=True)
class Shop:
    lockstep: Path
    folder: Path
    warehouse: str

    def call(self, *words: str, stdin: str = "") -> tuple[float, str]:
        """The seconds that a command takes, and what it prints."""
        command = [str(self.lockstep), *words, "--json"]
        env = os.environ | {"LOCKSTEP_STATE": str(self.folder / "state")}
        started = time.perf_counter()
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=env,
            input=stdin,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            sys.exit(f"lockstep {words[0]} failed: {done.stderr[-600:]}")
        return time.perf_counter() - started, done.stdout

    def push(self, run: int) -> float:
        ids = range(run * EVENTS_PER_PUSH, (run + 1) * EVENTS_PER_PUSH)
        events = ({"id": i, "product": f"p{i % PRODUCTS}", "amount": i % 97 + 0.5} for i in ids)
        lines = "".join(json.dumps(event) + "\n" for event in events)
        return self.call("push", "plan.yaml", "orders", stdin=lines)[0]

    def run(self, run: int) -> float:
        # Each run raises one customer's visits, in turn.
        rows = (f"{i},{(run + i) // CUSTOMERS}\n" for i in range(CUSTOMERS))
        (self.folder / "customer.csv").write_text("id,visits\n" + "".join(rows))
        return self.call("run", "plan.yaml")[0]

    def check(self, runs: int) -> None:
        sql = """select (select sum(orders) from revenue) as events,
            (select count(*) from customer) as versions"""
        found = json.loads(self.call("query", self.warehouse, sql)[1])["rows"]
        expected = [{"events": runs * EVENTS_PER_PUSH, "versions": CUSTOMERS + runs - 1}]
        if found != expected:
            sys.exit(f"the warehouse holds {found}, expected {expected}")

    def storage(self) -> str:
        if "://" in self.warehouse:
            tables = "sum(pg_total_relation_size(c.oid)) filter (where relkind = 'r')"
            [(size, count)] = execute(self.warehouse, f"select {tables}, count(*) {RELATIONS}")
            return f"{int(str(size)) / 2**20:.1f} MiB, {count:,} relations"
        files = [path for path in Path(self.warehouse).rglob("*") if path.is_file()]
        return f"{sum(file.stat().st_size for file in files) / 2**20:.1f} MiB, {len(files):,} files"


def growth(seconds: list[float]) -> str:
    """The second hundred, the last hundred, and their ratio."""
    early, late = sum(seconds[SAMPLE : 2 * SAMPLE]), sum(seconds[-SAMPLE:])
    return f"{early:.2f} s | {late:.2f} s | {late / early:.2f}"


def report(lockstep: Path, url: str | None, runs: int) -> None:
    name = "PostgreSQL" if url else "Delta"
    with tempfile.TemporaryDirectory() as work:
        shop = Shop(lockstep, Path(work), url or f"{work}/warehouse")
        Path(work, "plan.yaml").write_text(json.dumps(PLAN | {"warehouse": shop.warehouse}))
        pushes, loads, stored = [], [], []
        for run in range(runs):
            pushes.append(shop.push(run))
            loads.append(shop.run(run))
            if run + 1 in (runs // 10, runs):
                stored.append(shop.storage())
            if (run + 1) % 1000 == 0:
                last = sum(loads[-SAMPLE:])
                print(
                    f"{name}: {run + 1:,} runs, the last hundred in {last:.2f} s", file=sys.stderr
                )
        shop.check(runs)
    print(f"| {name}, runs | {growth(loads)} | {' | '.join(stored)} |")
    print(f"| {name}, pushes | {growth(pushes)} | | |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lockstep", type=Path, required=True, help="a release binary")
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--postgres", help="the URL of an empty database; without it, only Delta")
    parser.add_argument("--no-delta", action="store_true", help="only PostgreSQL")
    args = parser.parse_args()
    if args.runs < 2 * SAMPLE:
        parser.error(f"--runs must be at least {2 * SAMPLE}")
    print("| Warehouse | Second hundred | Last hundred | Ratio (goal: 1.5 at most) ", end="")
    print(f"| After {args.runs // 10:,} runs | After {args.runs:,} runs |")
    print("|---|--:|--:|--:|--:|--:|", flush=True)
    if not args.no_delta:
        report(args.lockstep.resolve(), None, args.runs)
    if args.postgres:
        report(args.lockstep.resolve(), args.postgres, args.runs)


if __name__ == "__main__":
    main()
