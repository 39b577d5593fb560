"""Times `lockstep diff` beside its peers, and prints a Markdown table.

Every tool is a whole process that reads two snapshots and writes the changed rows to a Parquet
file. The counts must be the generator's, and all tools must write the same rows.
compara writes CSV files instead, whose rows are only counted.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import duckdb
from measure import Measured, measure, typical
from peers import PEERS
from plots import new_figure, save
from snapshots import Shape

FORMATS = ("parquet", "csv")
LAYOUTS = ("sorted", "heap", "shuffled")
CASES = (*LAYOUTS, "text-key", "composite-key", "half-changed")
NAMES = {
    name.lower(): name for name in ("Lockstep", "DuckDB", "Polars", "compara", "Parquet", "CSV")
}
COLOURS = ("#2563eb", "#8b95a5", "#a8b0bd", "#c5cbd5")
ALL_PEERS = (*PEERS, "compara")


def shape_of(case: str, rows: int, kind: str) -> Shape:
    if case.endswith("-key"):
        return Shape(rows, kind, key=case.removesuffix("-key"))
    if case == "half-changed":
        return Shape(rows, kind, updated_per_mille=500)
    return Shape(rows, kind, layout=case)


def contents(out: Path, shape: Shape) -> tuple[dict[str, int], int]:
    """The rows of each operation, and a checksum of them all."""
    typed = ", ".join(f"{column}::{kind}" for column, kind in shape.types.items())
    query = f"select _op::text, count(*), sum(hash(_op::text, {typed})) from '{out}' group by 1"
    found = duckdb.execute(query).fetchall()
    return {op: rows for op, rows, _ in found}, sum(checksum for _, _, checksum in found)


def with_compara(old: Path, new: Path, key: str, expected: dict[str, int]) -> Measured:
    program = Path(sys.executable).with_name("compara")
    with tempfile.TemporaryDirectory() as out:
        flags = ["--key", key, "--export-dir", out, "--exit-zero"]
        measured = measure([program, "compare", old, new, *flags])
        for operation, name in (("insert", "added"), ("update", "changed"), ("delete", "removed")):
            rows = len(Path(out, f"{name}.csv").read_bytes().splitlines()) - 1
            if rows != expected[operation]:
                sys.exit(f"compara on {old.name}: {rows} rows {name}, of {expected}")
    return measured


def compare(shape: Shape, args: argparse.Namespace) -> dict[str, Measured]:
    old, new = shape.files(args.data)
    out, key = old.with_name("changes.parquet"), ",".join(shape.key_columns)
    script, types = Path(__file__).with_name("peers.py"), json.dumps(shape.types)
    commands = {
        peer: [sys.executable, script, peer, old, new, out, key, types] for peer in args.peers
    }
    commands["lockstep"] = [args.lockstep, "diff", old, new, "--key", key, "--out", out, "--json"]
    runs: dict[str, list[Measured]] = {tool: [] for tool in commands}
    expected, checksums = shape.expected(), set()
    for _ in range(args.runs):
        for tool, command in commands.items():
            if tool == "compara":
                runs[tool].append(with_compara(old, new, key, expected))
                continue
            out.unlink(missing_ok=True)
            runs[tool].append(measure(command))
            counts, checksum = contents(out, shape)
            checksums.add(checksum)
            if counts != expected or len(checksums) > 1:
                sys.exit(f"{tool} on {old.name}: other rows; it found {counts}, of {expected}")
    return {tool: typical(measured) for tool, measured in runs.items()}


def draw(results: dict[tuple[str, str], dict[str, Measured]], args: argparse.Namespace) -> None:
    """A bar for each tool, in a panel for each format."""
    cases, tools = [case for case in args.cases if case in LAYOUTS], ["lockstep", *args.peers]
    figure, panels = new_figure(len(args.formats))
    for panel, kind in zip(panels, args.formats, strict=True):
        for index, (tool, colour) in enumerate(zip(tools, COLOURS, strict=False)):
            places = [place + index / (len(tools) + 1) for place in range(len(cases))]
            seconds = [results[kind, case][tool].seconds for case in cases]
            bars = panel.barh(places, seconds, 0.9 / (len(tools) + 1), color=colour)
            panel.bar_label(bars, [f"{NAMES[tool]} {time:.1f} s" for time in seconds], padding=3)
        panel.set_yticks(
            [place + (len(tools) - 1) / (2 * len(tools) + 2) for place in range(len(cases))], cases
        )
        panel.set(title=f"Diff of {args.rows:,} rows in {NAMES[kind]}", xticks=[])
        panel.margins(x=0.35)
        panel.invert_yaxis()
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    save(figure, args.chart)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lockstep", required=True, help="a release binary")
    parser.add_argument("--data", type=Path, required=True, help="where snapshots are kept")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--formats", nargs="+", default=FORMATS, choices=FORMATS)
    parser.add_argument("--cases", nargs="+", default=CASES, choices=CASES)
    parser.add_argument("--peers", nargs="+", default=ALL_PEERS, choices=ALL_PEERS)
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the times in")
    args, table = parser.parse_args(), {}
    print(f"| Format | Case | {' | '.join(args.peers)} | Lockstep | Algorithm | Times as fast |")
    print("|---|---|" + "--:|" * (len(args.peers) + 1) + "---|--:|")
    for kind in args.formats:
        for case in args.cases:
            results = table[kind, case] = compare(shape_of(case, args.rows, kind), args)
            ours = results["lockstep"]
            speedup = min(results[peer].seconds for peer in args.peers) / ours.seconds
            cells = [kind, case, *results.values(), ours.report["algorithm"], f"{speedup:.1f}"]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
    if args.chart:
        draw(table, args)


if __name__ == "__main__":
    main()
