"""Times whole processes."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_mib: float
    stdout: str

    @property
    def report(self) -> dict[str, Any]:
        """What the process printed for `--json`."""
        return dict(json.loads(self.stdout))

    def __str__(self) -> str:
        return f"{self.seconds:.{2 if self.seconds >= 0.1 else 3}f} s, {self.peak_mib:.0f} MiB"


def measure(command: Sequence[object]) -> Measured:
    """Wall time, and the peak resident memory that GNU time reports."""
    words = [str(word) for word in command]
    with tempfile.TemporaryDirectory() as state:
        started = time.perf_counter()
        done = subprocess.run(
            ["/usr/bin/time", "-f", "%M", *words],
            capture_output=True,
            text=True,
            env=os.environ | {"LOCKSTEP_STATE": state},
            check=False,
        )
        seconds = time.perf_counter() - started
    if done.returncode != 0:
        sys.exit(f"{' '.join(words)} failed: {done.stderr[-600:]}")
    return Measured(seconds, int(done.stderr.split()[-1]) / 1024, done.stdout)


def typical(runs: Sequence[Measured]) -> Measured:
    """The median time, and the highest peak."""
    seconds = statistics.median(run.seconds for run in runs)
    return Measured(seconds, max(run.peak_mib for run in runs), runs[-1].stdout)
