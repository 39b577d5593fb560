"""Times the restatement of a middle night of ten, beside an ordinary night.

Each night, 1% of the rows change, and half a percent come and go. The table keeps history and has a
surrogate key. Night 5 first comes late, then wrong, then right again, and at last is taken out.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import duckdb
from measure import Measured, measure, typical
from snapshots import Shape

NIGHTS = 10
LATE = 5
MOST_TIMES = 3
MOST_MIB = 1024


def write_night(base: Path, night: int, path: Path, wrong: bool = False) -> None:
    """The rows of `base`, with the changes of every night up to this one."""
    changed = " + ".join(f"(hash(id, {n}) % 100 = 0)::int" for n in range(1, night + 1))
    if wrong:
        changed += " + (hash(id, 'wrong') % 100 = 0)::int * 7"
    fate = "(hash(id, 'fate') % 200)::int"
    has_gone, is_to_come = f"{fate} < {night}", f"{fate} - {NIGHTS} between {night} and {NIGHTS}"
    with duckdb.connect() as db:
        db.sql("set enable_progress_bar = false")
        db.execute(f"""copy (
            select * replace ((amount + {changed})::decimal(12, 2) as amount) from '{base}'
            where not ({has_gone}) and not ({is_to_come})
        ) to '{path}'""")


class Site:
    def __init__(self, work: Path, args: argparse.Namespace) -> None:
        self.lockstep, self.base = args.lockstep, Shape(args.rows).files(args.data)[0]
        self.snapshot, self.plan = work / "orders.parquet", work / "plan.yaml"
        self.warehouse = args.postgres or str(work / "warehouse")
        table = {"from": str(self.snapshot), "key": ["id"], "history": "all", "surrogate_key": "sk"}
        plan = {"name": "bench", "warehouse": self.warehouse, "tables": {"orders": table}}
        self.plan.write_text(json.dumps(plan))

    def load(self, night: int, *flags: str, wrong: bool = False) -> Measured:
        write_night(self.base, night, self.snapshot, wrong)
        as_of = f"2031-01-{night:02}"
        return measure([self.lockstep, "run", self.plan, "--json", "--as-of", as_of, *flags])

    def remove(self, load: Measured) -> Measured:
        return measure([self.lockstep, "undo", self.plan, "--json", "--run", load.report["entry"]])

    def history(self) -> object:
        sums = "select count(*), sum(amount), count(_valid_to), sum(extract(day from _valid_from))"
        query = [self.lockstep, "query", self.warehouse, f"{sums} from orders", "--json"]
        return measure(query).report["rows"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lockstep", required=True, help="a release binary")
    parser.add_argument("--data", type=Path, required=True, help="where snapshots are kept")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--postgres", help="the URL of an empty database, in place of Delta")
    args = parser.parse_args()
    args.data.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.data) as work:
        site = Site(Path(work).resolve(), args)
        loads = [site.load(night) for night in range(1, NIGHTS + 1) if night != LATE]
        ordinary, without = typical(loads[1:]), site.history()
        runs = {"Slot the late night in": site.load(LATE, "--restate")}
        whole = site.history()
        runs["Replace it with a wrong one"] = site.load(LATE, "--restate", wrong=True)
        runs["Replace the wrong one"] = right = site.load(LATE, "--restate")
        is_restored = site.history() == whole
        runs["Take it out"] = site.remove(right)
        if whole == without or not is_restored or site.history() != without:
            sys.exit("the repairs did not lead back to the same history")
    print("| Run | Time and peak memory | Times an ordinary night |\n|---|--:|--:|")
    for name, run in ({"An ordinary night": ordinary} | runs).items():
        print(f"| {name} | {run} | {run.seconds / ordinary.seconds:.1f} |")
    slowest = max(run.seconds for run in runs.values())
    if slowest > MOST_TIMES * ordinary.seconds or typical([*runs.values()]).peak_mib > MOST_MIB:
        sys.exit(f"a repair took over {MOST_TIMES} times an ordinary night, or {MOST_MIB} MiB")


if __name__ == "__main__":
    main()
