"""Measures what a tight MTTR buys when a worker dies late in a long flow, and what it costs.

    bench/recovery.py --lockstep BINARY [--rows N] [--mttr TIME] [--runs N]

Two one-core workers share the flow. One is killed when four fifths of a clean run's time have
passed, and another is started in its place. It needs `taskset` and two cores.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import Any

from cluster import Cluster, wait_for

PARTS = 8
STEPS = 12
LATE = 0.8


def write_ids(folder: Path, rows: int) -> None:
    """In several files, so that both workers have a share from the start."""
    folder.mkdir()
    for part in range(PARTS):
        ids = "".join(f"{row}\n" for row in range(part, rows, PARTS))
        (folder / f"{part}.csv").write_text(f"id\n{ids}")


def plan(objectives: str) -> str:
    """A chain of costly functions over generated rows, rolled up into a small table."""
    lines = [
        "warehouse: out",
        f"objectives: {{{objectives}}}",
        "nodes:",
        "  ids: {op: read, from: ids}",
        "  step0: {op: function, input: ids, set: {code: 'cast(id * 7919 as text)'}}",
    ]
    for step in range(1, STEPS + 1):
        code = f"regexp_replace(code, '([0-9])([0-{step % 9}])', '\\2\\1', 'g')"
        settings = json.dumps({"code": code})
        lines.append(f"  step{step}: {{op: function, input: step{step - 1}, set: {settings}}}")
    lines += [
        f"  cut: {{op: function, input: step{STEPS}, set: {{head: 'left(code, 3)'}}}}",
        "  total: {op: aggregate, input: cut, by: [head], set: {ids: sum(id)}}",
        "tables:",
        "  totals: {input: total, key: head}",
    ]
    return "\n".join(lines)


class Trial:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.url = cluster.coordinator()[1]
        wait_for(self.url, "lockstep_leader", 1)
        self.cores = sorted(os.sched_getaffinity(0))[:2]
        self.workers: list[subprocess.Popen[bytes]] = [
            cluster.worker(core, self.url) for core in self.cores
        ]

    def replace_a_worker(self) -> None:
        self.workers[0].kill()
        self.workers[0] = self.cluster.worker(self.cores[0], self.url)

    def clean(self) -> dict[str, Any]:
        wait_for(self.url, "lockstep_workers", 2)
        return self.cluster.run("--coordinator", self.url)

    def killed(self, after: float) -> dict[str, Any]:
        """A kill that falls between two stages costs nothing, and does not count."""
        for _ in range(3):
            wait_for(self.url, "lockstep_workers", 2)
            timer = threading.Timer(after, self.replace_a_worker)
            timer.start()
            report = self.cluster.run("--coordinator", self.url)
            timer.cancel()
            if any(stage["attempts"] > 1 for stage in report["stages"]):
                return report
        raise RuntimeError("the kill never struck a stage; give more --rows")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lockstep", type=Path, required=True, help="a release binary")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--mttr", default="1500ms")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()

    print("| Objective | Flow stages | Clean run | Longest stage | With the kill | Time lost |")
    print("|---|--:|--:|--:|--:|--:|")
    with Cluster(options.lockstep.resolve(), Path(tempfile.gettempdir())) as cluster:
        trial, file = Trial(cluster), cluster.folder / "plan.yaml"
        write_ids(cluster.folder / "ids", options.rows)
        # The first run loads the table and measures the costs. No later one may change a row.
        file.write_text(plan(""))
        trial.clean()
        for objective in ("mttr: 1h", f"mttr: {options.mttr}"):
            file.write_text(plan(objective))
            clean = [trial.clean() for _ in range(options.runs)]
            seconds = statistics.median(run["seconds"] for run in clean)
            killed = [trial.killed(seconds * LATE) for _ in range(options.runs)]
            for counts in (run["tables"]["totals"] for run in clean + killed):
                if counts["inserted"] + counts["updated"] + counts["deleted"]:
                    raise RuntimeError(f"the result changed: {counts}")
            stages = sum(stage["kind"] == "flow" for stage in clean[-1]["stages"])
            longest = statistics.median(run["objectives"][0]["measured"] for run in clean)
            failed = statistics.median(run["seconds"] for run in killed)
            print(
                f"| `{objective}` | {stages} | {seconds:.1f} s | {longest:.1f} s "
                f"| {failed:.1f} s | {failed - seconds:.1f} s |",
                flush=True,
            )


if __name__ == "__main__":
    main()
