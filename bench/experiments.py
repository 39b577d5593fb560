"""Runs the experiments that the differential paper leaves open, and draws a plot of each."""

import argparse
import json
import sys
from collections.abc import Mapping
from pathlib import Path

from matplotlib import ticker
from measure import Measured, measure, typical
from plots import new_figure, save
from snapshots import Shape

ALGORITHMS = ("hash", "merge", "window", "fingerprint")
MIB = 2**20
# Series by name, each a value for each x.
Lines = Mapping[str, Mapping[float, float]]


class Lab:
    def __init__(self, args: argparse.Namespace) -> None:
        self.lockstep, self.data, self.rows = args.lockstep, args.data, args.rows
        self.runs, self.plots = args.runs, args.plots

    def diff(self, shape: Shape, *flags: object, runs: int = 1) -> Measured:
        command = [self.lockstep, "diff", *shape.files(self.data), "--key", "id", "--json", *flags]
        return typical([measure(command) for _ in range(runs)])

    def plot(self, name: str, x_label: str, panels: Mapping[str, Lines]) -> None:
        print(json.dumps({name: panels}), flush=True)
        figure, axes = new_figure(len(panels))
        for panel, (y_label, lines) in zip(axes, panels.items(), strict=True):
            for (label, points), marker in zip(lines.items(), "os^Dvx", strict=False):
                panel.plot(list(points), list(points.values()), marker=marker, label=label)
            panel.set(xlabel=x_label, ylabel=y_label, xscale="log", ylim=(0, None))
            panel.set_xticks(sorted({x for points in lines.values() for x in points}))
            panel.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
            panel.minorticks_off()
            panel.grid(alpha=0.3)
        figure.legend(handles=axes[0].lines, frameon=False, loc="outside upper center", ncols=4)
        save(figure, self.plots / f"{name}.svg")


def io_against_size(lab: Lab) -> None:
    """The paper's figure 3. The budget is about a tenth of the largest pair."""
    read: dict[str, dict[float, float]] = {name: {} for name in ALGORITHMS}
    written: dict[str, dict[float, float]] = {name: {} for name in ALGORITHMS}
    for rows in (lab.rows // 8, lab.rows // 4, lab.rows // 2, lab.rows):
        shape = Shape(rows, "csv")
        size = sum(path.stat().st_size for path in shape.files(lab.data))
        for algorithm in ALGORITHMS:
            report = lab.diff(shape, "--algorithm", algorithm, "--memory", 32 * lab.rows).report
            spilled = report["bytes_spilled"]
            read[algorithm][round(size / MIB)] = round((report["bytes_read"] + spilled) / size, 2)
            written[algorithm][round(size / MIB)] = round(spilled / size, 2)
    panels = {"bytes read per byte of input": read, "bytes written per byte of input": written}
    lab.plot("io", "both snapshots, MiB", panels)


def needless_pairs(lab: Lab) -> None:
    """The paper's figure 4. Reversed order stands at a distance of all the rows."""
    rows = lab.rows // 2
    shapes = {rows // part: Shape(rows, distance=rows // part) for part in (1000, 100, 30, 10, 3)}
    shapes[rows] = Shape(rows, layout="reversed")
    lines: dict[str, dict[float, float]] = {}
    for window in (1, 4, 16, 64):
        line = lines[f"{window} MiB aging buffers"] = {}
        for distance, shape in shapes.items():
            flags = ("--algorithm", "window", "--window-overflow", "emit", "--window", window * MIB)
            needless = lab.diff(shape, *flags).report["deleted"] - shape.expected()["delete"]
            line[distance] = round(100 * needless / rows, 1)
    x_label = "how far a row may move, in rows (the last is reversed order)"
    lab.plot("needless-pairs", x_label, {"needless delete-insert pairs, % of rows": lines})


def sorting_first(lab: Lab) -> None:
    """What each algorithm gains from sorted snapshots, and what the sort costs."""
    layouts = ("shuffled", "heap", "sorted")
    seconds = {
        layout: [
            round(
                lab.diff(
                    Shape(lab.rows, layout=layout), "--algorithm", name, runs=lab.runs
                ).seconds,
                2,
            )
            for name in ALGORITHMS
        ]
        for layout in layouts
    }
    new = Shape(lab.rows, layout="shuffled").files(lab.data)[1]
    sort = f"copy (from '{new}' order by id) to '{new.with_name('resorted.parquet')}'"
    sorting = measure([sys.executable, "-c", "import duckdb, sys; duckdb.sql(sys.argv[1])", sort])
    print(json.dumps({"sorting": seconds, "sorting one snapshot": sorting.seconds}), flush=True)
    figure, [panel] = new_figure(1)
    for index, layout in enumerate(layouts):
        places = [place + (index - 1) / 4 for place in range(len(ALGORITHMS))]
        panel.bar(places, seconds[layout], width=0.25, label=layout)
    panel.axhline(sorting.seconds, color="black", linestyle="--", label="DuckDB sorts one snapshot")
    panel.set_xticks(range(len(ALGORITHMS)), ALGORITHMS)
    panel.set_ylabel("seconds")
    panel.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    save(figure, lab.plots / "sorting.svg")


def buffer_sizes(lab: Lab) -> None:
    """The exact window's time and memory, by the size of its aging buffers."""
    seconds: dict[str, dict[float, float]] = {}
    peaks: dict[str, dict[float, float]] = {}
    for distance in (lab.rows // 200, lab.rows // 20, lab.rows // 4):
        label, shape = f"rows move up to {distance:,} places", Shape(lab.rows, distance=distance)
        results = {
            size: lab.diff(shape, "--algorithm", "window", "--window", size * MIB, runs=lab.runs)
            for size in (1, 4, 16, 64, 256)
        }
        seconds[label] = {size: round(result.seconds, 2) for size, result in results.items()}
        peaks[label] = {size: round(result.peak_mib) for size, result in results.items()}
    lab.plot("buffers", "each aging buffer, MiB", {"seconds": seconds, "peak memory, MiB": peaks})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lockstep", required=True, help="a release binary")
    parser.add_argument("--data", type=Path, required=True, help="where snapshots are kept")
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--plots", type=Path, default=Path(__file__).parent.parent / "docs/plots")
    lab = Lab(parser.parse_args())
    for experiment in (io_against_size, needless_pairs, sorting_first, buffer_sizes):
        experiment(lab)


if __name__ == "__main__":
    main()
