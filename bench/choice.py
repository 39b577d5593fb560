"""Checks that `auto` is about as fast as the best algorithm, at every size, format and layout."""

import argparse
import itertools
import sys
from pathlib import Path

from measure import measure
from snapshots import Shape

ALGORITHMS = ("auto", "hash", "merge", "window", "fingerprint")
GOAL = 1.2


def quickest(shape: Shape, args: argparse.Namespace) -> tuple[dict[str, float], str]:
    """Each algorithm's least time, since noise only adds to it, and what `auto` chose."""
    diff = [args.lockstep, "diff", *shape.files(args.data), "--key", "id", "--json", "--algorithm"]
    rounds = [{name: measure([*diff, name]) for name in ALGORITHMS} for _ in range(args.runs)]
    seconds = {name: min(runs[name].seconds for runs in rounds) for name in ALGORITHMS}
    return seconds, rounds[0]["auto"].report["algorithm"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lockstep", required=True, help="a release binary")
    parser.add_argument("--data", type=Path, required=True, help="where snapshots are kept")
    parser.add_argument("--rows", type=int, nargs="+", default=[10**4, 10**5, 10**6, 10**7])
    parser.add_argument("--runs", type=int, default=5)
    args, worst = parser.parse_args(), 0.0
    print("| Rows | Format | Layout | `auto` chose | Its time | The best | Its time | Ratio |")
    print("|--:|---|---|---|--:|---|--:|--:|")
    cases = itertools.product(args.rows, ("parquet", "csv"), ("sorted", "heap", "shuffled"))
    for rows, kind, layout in cases:
        seconds, chosen = quickest(Shape(rows, kind, layout), args)
        best = min(ALGORITHMS[1:], key=seconds.__getitem__)
        ratio = seconds["auto"] / seconds[best]
        worst = max(worst, ratio)
        times = f"{chosen} | {seconds['auto']:.3f} s | {best} | {seconds[best]:.3f} s"
        print(f"| {rows:,} | {kind} | {layout} | {times} | {ratio:.2f} |", flush=True)
    if worst > GOAL:
        sys.exit(f"`auto` took up to {worst:.2f} times as long as the best; the goal is {GOAL}")


if __name__ == "__main__":
    main()
