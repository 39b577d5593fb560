"""Times every algorithm under one memory budget, at two sizes that are tenfold apart."""

import argparse
from pathlib import Path

from measure import measure, typical
from snapshots import Shape


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lockstep", required=True, help="a release binary")
    parser.add_argument("--data", type=Path, required=True, help="where snapshots are kept")
    parser.add_argument("--rows", type=int, default=10_000_000, help="the larger size")
    parser.add_argument("--memory", default="512MiB")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    sizes = (args.rows // 10, args.rows)
    print(f"| Algorithm | {sizes[0]:,} rows | {sizes[1]:,} rows | Spilled | Ratio of times |")
    print("|---|--:|--:|--:|--:|")
    for algorithm in ("auto", "hash", "merge", "window", "fingerprint"):
        flags = ["--key", "id", "--algorithm", algorithm, "--memory", args.memory, "--json"]
        pairs = [Shape(rows, layout="shuffled").files(args.data) for rows in sizes]
        small, large = (
            typical([measure([args.lockstep, "diff", *pair, *flags]) for _ in range(args.runs)])
            for pair in pairs
        )
        spilled, ratio = large.report["bytes_spilled"] / 2**30, large.seconds / small.seconds
        print(f"| {algorithm} | {small} | {large} | {spilled:.1f} GiB | {ratio:.1f} |", flush=True)


if __name__ == "__main__":
    main()
