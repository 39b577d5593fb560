"""Times the least that any diff must do: read both snapshots, and compare nothing.

Parquet is decoded by the quicker of PyArrow and Polars. CSV is only searched for line ends.
"""

import argparse
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars
from pyarrow import parquet
from snapshots import Shape


def decode_with_pyarrow(path: Path) -> None:
    for _ in parquet.ParquetFile(path).iter_batches(batch_size=4096, use_threads=False):
        pass


def decode_with_polars(path: Path) -> None:
    polars.scan_parquet(path).sink_batches(lambda _: None, maintain_order=False)


def count_lines(path: Path) -> None:
    subprocess.run(["wc", "-l", path], check=True, capture_output=True)


def seconds(read: Callable[[Path], None], files: tuple[Path, Path]) -> float:
    started = time.perf_counter()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        list(threads.map(read, files))
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="where snapshots are kept")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    readers = {"parquet": [decode_with_pyarrow, decode_with_polars], "csv": [count_lines]}
    for kind, reads in readers.items():
        files = Shape(args.rows, kind).files(args.data)
        for read in reads:
            median = statistics.median(seconds(read, files) for _ in range(args.runs))
            print(f"{kind}, {read.__name__}: {median:.2f} s", flush=True)


if __name__ == "__main__":
    main()
