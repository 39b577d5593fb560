"""Measures a cluster on one machine: scaling, the coordinator's cost, and failover.

    bench/cluster.py --lockstep BINARY --data FOLDER [scaling] [parts] [tables] [failover]

It needs a binary built with `--features etcd`, `etcd`, `taskset` and two cores.
"""

import argparse
import contextlib
import json
import os
import signal
import socket
import statistics
import subprocess
import tempfile
import threading
import time
import urllib.request
from pathlib import Path
from typing import Any

from snapshots import Shape

MIB = 2**20


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def metric(url: str, name: str) -> float:
    """Zero while the server does not answer."""
    with contextlib.suppress(OSError), urllib.request.urlopen(f"{url}/metrics", timeout=1) as page:
        lines = page.read().decode().splitlines()
        return sum(float(line.split()[1]) for line in lines if line.startswith(f"{name} "))
    return 0


def wait_for(url: str, name: str, value: int) -> None:
    deadline = time.monotonic() + 60
    while metric(url, name) != value:
        if time.monotonic() > deadline:
            raise TimeoutError("the cluster did not settle")
        time.sleep(0.02)


class Meter:
    """A TCP relay that counts the bytes to and from a loopback URL."""

    def __init__(self, url: str) -> None:
        self.target = ("127.0.0.1", int(url.rsplit(":", 1)[1]))
        self.server = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.server.getsockname()[1]}"
        self.sizes: list[int] = []
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                ends = (self.server.accept()[0], socket.create_connection(self.target))
                for pair in (ends, ends[::-1]):
                    pair[1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._relay, args=pair, daemon=True).start()

    def _relay(self, source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(MIB):
                self.sizes.append(len(data))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


class Cluster(contextlib.ExitStack[None]):
    """Processes on loopback, in a folder of their own. All end with it."""

    def __init__(self, binary: Path, data: Path) -> None:
        super().__init__()
        self.binary = binary
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir=data)))
        self.environment = os.environ | {"LOCKSTEP_STATE": str(self.folder / "state")}

    def start(self, *words: object) -> subprocess.Popen[bytes]:
        command = [str(word) for word in words]
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(
            command, cwd=self.folder, env=self.environment, stdout=quiet, stderr=quiet
        )
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def etcd(self) -> list[str]:
        """The flags that point a coordinator at a new etcd."""
        url, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        urls = ["--listen-client-urls", url, "--advertise-client-urls", url]
        self.start("etcd", *urls, "--listen-peer-urls", peer)
        return ["--etcd", url]

    def coordinator(self, *flags: str) -> tuple[subprocess.Popen[bytes], str]:
        address = f"127.0.0.1:{free_port()}"
        process = self.start(self.binary, "coordinator", "--listen", address, *flags)
        return process, f"http://{address}"

    def worker(self, core: int, coordinators: str) -> subprocess.Popen[bytes]:
        flags = ["--coordinator", coordinators, "--cores", "1"]
        return self.start("taskset", "--cpu-list", core, self.binary, "worker", *flags)

    def run(self, *flags: str) -> dict[str, Any]:
        command = [str(self.binary), "run", "plan.yaml", "--json", *flags]
        output = subprocess.check_output(command, cwd=self.folder, env=self.environment)
        return dict(json.loads(output))


def processor_seconds(process: subprocess.Popen[bytes]) -> float:
    ticks = Path(f"/proc/{process.pid}/stat").read_text().split()[13:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def scaling(cluster: Cluster, options: argparse.Namespace) -> None:
    """The second night of the heap pair as a dry run, in turn on one one-core worker and on two."""
    dry_runs(cluster, options, *Shape(options.rows).files(options.data))


def parts(cluster: Cluster, options: argparse.Namespace) -> None:
    """The same, when the night arrives as eight parts of CSV, each compressed with gzip."""
    old, new = Shape(options.rows, "csv").files(options.data)
    folder = cluster.folder / "parts"
    folder.mkdir()
    header = ",".join(Shape(0).types)
    pack = f'{{ echo {header}; grep -vx {header}; }} | gzip -1 > "$FILE.csv.gz"'
    subprocess.run(["split", "--number=l/8", "--filter", pack, new, f"{folder}/"], check=True)
    dry_runs(cluster, options, old, folder)


def dry_runs(cluster: Cluster, options: argparse.Namespace, old: Path, new: Path) -> None:
    plan = "warehouse: out\ntables:\n  orders: {{key: id, from: '{}'}}\n"
    (cluster.folder / "plan.yaml").write_text(plan.format(old))
    cluster.run()
    os.sync()
    (cluster.folder / "plan.yaml").write_text(plan.format(new))

    etcd, cores = cluster.etcd(), sorted(os.sched_getaffinity(0))
    meters, workers = {}, {}
    for count in (1, 2):
        url = cluster.coordinator(*etcd, "--etcd-prefix", str(count))[1]
        wait_for(url, "lockstep_leader", 1)
        meters[count] = Meter(url)
        workers[count] = [cluster.worker(core, meters[count].url) for core in cores[:count]]
        wait_for(url, "lockstep_workers", count)

    def once(count: int) -> tuple[float, ...]:
        meters[count].sizes.clear()
        before = sum(map(processor_seconds, workers[count]))
        run = cluster.run("--dry-run", "--coordinator", meters[count].url)
        processor = sum(map(processor_seconds, workers[count])) - before
        shuffled = sum(share["bytes_shuffled"] for share in run["tables"]["orders"]["shares"])
        return run["seconds"], processor, shuffled, sum(meters[count].sizes)

    # The first round only warms the caches.
    rounds = [[once(count) for count in meters] for _ in range(options.runs + 1)][1:]
    alone = statistics.median(pair[0][0] for pair in rounds)
    print("| Workers | Run | Range | Speed-up | Processor | Shuffled | Through the coordinator |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    for count, runs in zip(meters, zip(*rounds, strict=True), strict=True):
        seconds, processor, shuffled, control = map(statistics.median, zip(*runs, strict=True))
        print(
            f"| {count} | {seconds:.2f} s | {min(runs)[0]:.2f} to {max(runs)[0]:.2f} s "
            f"| {alone / seconds:.2f} | {processor:.2f} s "
            f"| {shuffled / MIB:.0f} MiB | {control / 1024:.0f} KiB |"
        )


def tables(cluster: Cluster, options: argparse.Namespace) -> None:
    """A first load of small tables, each referring to an earlier one, with the state in etcd."""
    plan = "source: in\nwarehouse: out\ntables:\n"
    (cluster.folder / "in").mkdir()
    for table in range(options.tables):
        rows = "".join(f"{row},{row}\n" for row in range(10))
        (cluster.folder / "in" / f"t{table}.csv").write_text(f"id,parent\n{rows}")
        plan += f"  t{table}: {{key: id, references: {{parent: t{table // 2}}}}}\n"
    (cluster.folder / "plan.yaml").write_text(plan)
    process, url = cluster.coordinator(*cluster.etcd())
    for core in sorted(os.sched_getaffinity(0))[:2]:
        cluster.worker(core, url)
    wait_for(url, "lockstep_workers", 2)
    report = cluster.run("--coordinator", url)
    stages = len(report["stages"])
    processor = processor_seconds(process)
    deciding = metric(url, "lockstep_scheduling_seconds_total")
    print(
        f"{options.tables} tables, {stages} stages, {report['seconds']:.1f} s. For each stage the "
        f"leader spent {deciding / stages * 1000:.2f} ms deciding and waiting for etcd, and "
        f"{processor / stages * 1000:.2f} ms of processor time in all."
    )


def failover(cluster: Cluster, _: argparse.Namespace) -> None:
    """From the fault until another coordinator leads and the worker takes work from it."""
    etcd = cluster.etcd()
    faults = {"stopped": signal.SIGTERM, "killed": signal.SIGKILL, "frozen": signal.SIGSTOP}
    for name, fault in faults.items():
        leader, first = cluster.coordinator(*etcd, "--etcd-prefix", name)
        wait_for(first, "lockstep_leader", 1)
        second = cluster.coordinator(*etcd, "--etcd-prefix", name)[1]
        cluster.worker(min(os.sched_getaffinity(0)), f"{first},{second}")
        wait_for(first, "lockstep_workers", 1)
        started = time.monotonic()
        leader.send_signal(fault)
        wait_for(second, "lockstep_workers", 1)
        print(f"Leader {name}: failover in {time.monotonic() - started:.1f} s", flush=True)


def main() -> None:
    known = {part.__name__: part for part in (scaling, parts, tables, failover)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lockstep", type=Path, required=True, help="a release binary")
    parser.add_argument("sections", nargs="*", default=list(known))
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--tables", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--data", type=Path, required=True, help="where snapshots are kept")
    options = parser.parse_args()
    options.data.mkdir(parents=True, exist_ok=True)
    for section in options.sections:
        with Cluster(options.lockstep.resolve(), options.data.resolve()) as cluster:
            known[section](cluster, options)


if __name__ == "__main__":
    main()
